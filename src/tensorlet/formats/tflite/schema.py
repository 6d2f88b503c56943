"""The numbers of the .tflite schema: operators, tensor types, and where each option is stored."""

from typing import Any, NamedTuple

_OPERATOR_NAMES = """
    ADD AVERAGE_POOL_2D CONCATENATION CONV_2D DEPTHWISE_CONV_2D DEPTH_TO_SPACE DEQUANTIZE
    EMBEDDING_LOOKUP FLOOR FULLY_CONNECTED HASHTABLE_LOOKUP L2_NORMALIZATION L2_POOL_2D
    LOCAL_RESPONSE_NORMALIZATION LOGISTIC LSH_PROJECTION LSTM MAX_POOL_2D MUL RELU RELU_N1_TO_1
    RELU6 RESHAPE RESIZE_BILINEAR RNN SOFTMAX SPACE_TO_DEPTH SVDF TANH CONCAT_EMBEDDINGS SKIP_GRAM
    CALL CUSTOM EMBEDDING_LOOKUP_SPARSE PAD UNIDIRECTIONAL_SEQUENCE_RNN GATHER BATCH_TO_SPACE_ND
    SPACE_TO_BATCH_ND TRANSPOSE MEAN SUB DIV SQUEEZE UNIDIRECTIONAL_SEQUENCE_LSTM STRIDED_SLICE
    BIDIRECTIONAL_SEQUENCE_RNN EXP TOPK_V2 SPLIT LOG_SOFTMAX DELEGATE BIDIRECTIONAL_SEQUENCE_LSTM
    CAST PRELU MAXIMUM ARG_MAX MINIMUM LESS NEG PADV2 GREATER GREATER_EQUAL LESS_EQUAL SELECT SLICE
    SIN TRANSPOSE_CONV SPARSE_TO_DENSE TILE EXPAND_DIMS EQUAL NOT_EQUAL LOG SUM SQRT RSQRT SHAPE
    POW ARG_MIN FAKE_QUANT REDUCE_PROD REDUCE_MAX PACK LOGICAL_OR ONE_HOT LOGICAL_AND LOGICAL_NOT
    UNPACK REDUCE_MIN FLOOR_DIV REDUCE_ANY SQUARE ZEROS_LIKE FILL FLOOR_MOD RANGE
    RESIZE_NEAREST_NEIGHBOR LEAKY_RELU SQUARED_DIFFERENCE MIRROR_PAD ABS SPLIT_V UNIQUE CEIL
    REVERSE_V2 ADD_N GATHER_ND COS WHERE RANK ELU REVERSE_SEQUENCE MATRIX_DIAG QUANTIZE
    MATRIX_SET_DIAG ROUND HARD_SWISH IF WHILE NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5
    SCATTER_ND SELECT_V2 DENSIFY SEGMENT_SUM BATCH_MATMUL PLACEHOLDER_FOR_GREATER_OP_CODES CUMSUM
    CALL_ONCE BROADCAST_TO RFFT2D CONV_3D IMAG REAL COMPLEX_ABS HASHTABLE HASHTABLE_FIND
    HASHTABLE_IMPORT HASHTABLE_SIZE REDUCE_ALL CONV_3D_TRANSPOSE VAR_HANDLE READ_VARIABLE
    ASSIGN_VARIABLE BROADCAST_ARGS RANDOM_STANDARD_NORMAL BUCKETIZE RANDOM_UNIFORM MULTINOMIAL GELU
    DYNAMIC_UPDATE_SLICE RELU_0_TO_1 UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX
    UNSORTED_SEGMENT_SUM ATAN2 UNSORTED_SEGMENT_MIN SIGN BITCAST BITWISE_XOR RIGHT_SHIFT
    STABLEHLO_LOGISTIC STABLEHLO_ADD STABLEHLO_DIVIDE STABLEHLO_MULTIPLY STABLEHLO_MAXIMUM
    STABLEHLO_RESHAPE STABLEHLO_CLAMP STABLEHLO_CONCATENATE STABLEHLO_BROADCAST_IN_DIM
    STABLEHLO_CONVOLUTION STABLEHLO_SLICE STABLEHLO_CUSTOM_CALL STABLEHLO_REDUCE STABLEHLO_ABS
    STABLEHLO_AND STABLEHLO_COSINE STABLEHLO_EXPONENTIAL STABLEHLO_FLOOR STABLEHLO_LOG
    STABLEHLO_MINIMUM STABLEHLO_NEGATE STABLEHLO_OR STABLEHLO_POWER STABLEHLO_REMAINDER
    STABLEHLO_RSQRT STABLEHLO_SELECT STABLEHLO_SUBTRACT STABLEHLO_TANH STABLEHLO_SCATTER
    STABLEHLO_COMPARE STABLEHLO_CONVERT STABLEHLO_DYNAMIC_SLICE STABLEHLO_DYNAMIC_UPDATE_SLICE
    STABLEHLO_PAD STABLEHLO_IOTA STABLEHLO_DOT_GENERAL STABLEHLO_REDUCE_WINDOW STABLEHLO_SORT
    STABLEHLO_WHILE STABLEHLO_GATHER STABLEHLO_TRANSPOSE DILATE STABLEHLO_RNG_BIT_GENERATOR
    REDUCE_WINDOW STABLEHLO_COMPOSITE STABLEHLO_SHIFT_LEFT STABLEHLO_CBRT STABLEHLO_CASE
"""
OPERATORS = tuple(_OPERATOR_NAMES.split())
"""The builtin operators, indexed by opcode."""

_TYPE_NAMES = """
    float32 float16 int32 uint8 int64 string bool int16 complex64 int8 float64 complex128 uint64
    resource variant uint32 uint16 int4 bfloat16 int2 uint4 float8_e4m3fn float8_e5m2
"""
TYPES = tuple(_TYPE_NAMES.split())
"""The name of each tensor type's dtype, indexed by its number in the file."""

PACKED_BITS = {"int4": 4, "uint4": 4, "int2": 2}
"""The types that hold several values in a byte, lowest bits first."""

SLOT_COUNTS = {
    "BlockwiseQuantization": 4,
    "Buffer": 3,
    "DimensionMetadata": 6,
    "ExternalBuffer": 5,
    "ExternalBufferGroup": 1,
    "Int32Vector": 1,
    "Metadata": 2,
    "Model": 10,
    "Operator": 14,
    "OperatorCode": 4,
    "QuantizationParameters": 7,
    "SignatureDef": 5,
    "SparsityParameters": 3,
    "SubGraph": 6,
    "Tensor": 11,
    "TensorMap": 2,
    "Uint16Vector": 1,
    "Uint8Vector": 1,
}
"""How many fields we know of each table. A later one may change what a model computes."""


class Field(NamedTuple):
    """An option. Its type is a `struct` code, "text", "bytes", or "[code]" for a vector."""

    name: str
    type: str
    default: Any = 0
    choices: tuple[str, ...] = ()
    """For an enum, the name of each number."""


class Options(NamedTuple):
    """A table of options: its number in the union that holds it, and its fields by slot."""

    number: int
    fields: tuple[Field, ...]
    in_second_union: bool = False


def _options(number: int, *fields: Field) -> Options:
    return Options(number, fields)


def _hlo_options(number: int, *fields: Field) -> Options:
    """Their fields have the names of StableHLO's attributes."""
    return Options(number, fields, in_second_union=True)


def _longs(*names: str) -> tuple[Field, ...]:
    return tuple(Field(name, "q") for name in names)


def _long_lists(*names: str) -> tuple[Field, ...]:
    return tuple(Field(name, "[q]", ()) for name in names)


def _ints(*names: str, default: int = 0) -> tuple[Field, ...]:
    return tuple(Field(name, "i", default) for name in names)


def _floats(*names: str) -> tuple[Field, ...]:
    return tuple(Field(name, "f", 0.0) for name in names)


def _flags(*names: str, default: bool = False) -> tuple[Field, ...]:
    return tuple(Field(name, "?", default) for name in names)


def _enum(name: str, *choices: str, default: int = 0) -> Field:
    return Field(name, "b", default, choices)


_INT32 = TYPES.index("int32")
_PADDING = _enum("padding", "SAME", "VALID")
_ACTIVATION = _enum("activation", "NONE", "RELU", "RELU_N1_TO_1", "RELU6", "TANH", "SIGN_BIT")
_BIAS_TYPE = _enum("quantized_bias_type", *TYPES)
_ASYMMETRIC = Field("asymmetric_quantize_inputs", "?", False)
_STRIDES = _ints("stride_w", "stride_h")
_DILATIONS = _ints("dilation_w", "dilation_h", default=1)
_CLIPS = _floats("cell_clip", "proj_clip")
_POWER_OF_TWO = Field("pot_scale_int16", "?", True)
_CORNERS = _flags("align_corners", "half_pixel_centers")
_POOL = _options(5, _PADDING, *_STRIDES, *_ints("filter_w", "filter_h"), _ACTIVATION)
_REDUCER = _options(27, *_flags("keep_dims"))
_RANDOM = _options(114, Field("seed", "q"), Field("seed2", "q"))
_CONV_3D = _options(
    106,
    _PADDING,
    *_ints("stride_d", "stride_w", "stride_h"),
    _ACTIVATION,
    *_ints("dilation_d", "dilation_w", "dilation_h", default=1),
)
_REDUCTIONS = ("UNSUPPORTED", "ADD", "MUL", "MINIMUM", "MAXIMUM", "ALL", "ANY")

OPTIONS = {
    "ADD": _options(11, _ACTIVATION, _POWER_OF_TWO),
    "ARG_MAX": _options(40, _enum("output_type", *TYPES)),
    "ARG_MIN": _options(57, _enum("output_type", *TYPES)),
    "AVERAGE_POOL_2D": _POOL,
    "BATCH_MATMUL": _options(101, *_flags("adj_x", "adj_y"), _ASYMMETRIC),
    "BIDIRECTIONAL_SEQUENCE_LSTM": _options(
        69,
        _ACTIVATION,
        *_CLIPS,
        *_flags("merge_outputs"),
        *_flags("time_major", default=True),
        _ASYMMETRIC,
    ),
    "BIDIRECTIONAL_SEQUENCE_RNN": _options(
        70, *_flags("time_major"), _ACTIVATION, *_flags("merge_outputs"), _ASYMMETRIC
    ),
    "BUCKETIZE": _options(115, Field("boundaries", "[f]", ())),
    "CALL_ONCE": _options(103, *_ints("init_subgraph")),
    "CAST": _options(37, Field("in_data_type", "b"), Field("out_data_type", "b")),
    "CONCATENATION": _options(10, *_ints("axis"), _ACTIVATION),
    "CONV_2D": _options(1, _PADDING, *_STRIDES, _ACTIVATION, *_DILATIONS, _BIAS_TYPE),
    "CONV_3D": _CONV_3D,
    "CONV_3D_TRANSPOSE": _CONV_3D,
    "CUMSUM": _options(102, *_flags("exclusive", "reverse")),
    "DEPTHWISE_CONV_2D": _options(
        2, _PADDING, *_STRIDES, *_ints("depth_multiplier"), _ACTIVATION, *_DILATIONS
    ),
    "DEPTH_TO_SPACE": _options(94, *_ints("block_size")),
    "DIV": _options(29, _ACTIVATION),
    "EMBEDDING_LOOKUP_SPARSE": _options(20, _enum("combiner", "SUM", "MEAN", "SQRTN")),
    "FAKE_QUANT": _options(58, *_floats("min", "max"), *_ints("num_bits"), *_flags("narrow_range")),
    "FULLY_CONNECTED": _options(
        8,
        _ACTIVATION,
        _enum("weights_format", "DEFAULT", "SHUFFLED4x16INT8"),
        *_flags("keep_num_dims"),
        _ASYMMETRIC,
        _BIAS_TYPE,
        Field("quant_spec", "bytes", b""),
    ),
    "GATHER": _options(23, *_ints("axis", "batch_dims")),
    "GELU": _options(116, *_flags("approximate")),
    "HASHTABLE": _options(
        107, *_ints("table_id"), _enum("key_dtype", *TYPES), _enum("value_dtype", *TYPES)
    ),
    "IF": _options(92, *_ints("then_subgraph", "else_subgraph")),
    "L2_NORMALIZATION": _options(12, _ACTIVATION),
    "L2_POOL_2D": _POOL,
    "LEAKY_RELU": _options(75, *_floats("alpha")),
    "LOCAL_RESPONSE_NORMALIZATION": _options(
        13, *_ints("radius"), *_floats("bias", "alpha", "beta")
    ),
    "LSH_PROJECTION": _options(4, _enum("type", "UNKNOWN", "SPARSE", "DENSE")),
    "LSTM": _options(14, _ACTIVATION, *_CLIPS, _enum("kernel_type", "FULL", "BASIC"), _ASYMMETRIC),
    "MAX_POOL_2D": _POOL,
    "MEAN": _REDUCER,
    "MIRROR_PAD": _options(77, _enum("mode", "REFLECT", "SYMMETRIC")),
    "MUL": _options(21, _ACTIVATION),
    "MULTINOMIAL": _RANDOM,
    "ONE_HOT": _options(61, *_ints("axis")),
    "PACK": _options(59, *_ints("values_count", "axis")),
    "RANDOM_STANDARD_NORMAL": _RANDOM,
    "RANDOM_UNIFORM": _RANDOM,
    "REDUCE_ALL": _REDUCER,
    "REDUCE_ANY": _REDUCER,
    "REDUCE_MAX": _REDUCER,
    "REDUCE_MIN": _REDUCER,
    "REDUCE_PROD": _REDUCER,
    "REDUCE_WINDOW": Options(20, (Field("function", "i", 0, _REDUCTIONS),), in_second_union=True),
    "RESHAPE": _options(17, Field("new_shape", "[i]", ())),
    "RESIZE_BILINEAR": _options(15, *_ints("new_height", "new_width"), *_CORNERS),
    "RESIZE_NEAREST_NEIGHBOR": _options(74, *_CORNERS),
    "REVERSE_SEQUENCE": _options(87, *_ints("seq_dim", "batch_dim")),
    "RNN": _options(7, _ACTIVATION, _ASYMMETRIC),
    "SHAPE": _options(55, _enum("out_type", *TYPES, default=_INT32)),
    "SKIP_GRAM": _options(18, *_ints("ngram_size", "max_skip_size"), *_flags("include_all_ngrams")),
    "SOFTMAX": _options(9, *_floats("beta")),
    "SPACE_TO_DEPTH": _options(19, *_ints("block_size")),
    "SPARSE_TO_DENSE": _options(50, *_flags("validate_indices")),
    "SPLIT": _options(35, *_ints("num_splits")),
    "SPLIT_V": _options(79, *_ints("num_splits")),
    "SQUEEZE": _options(30, Field("squeeze_dims", "[i]", ())),
    "STABLEHLO_BROADCAST_IN_DIM": _hlo_options(2, *_long_lists("broadcast_dimensions")),
    "STABLEHLO_CASE": _hlo_options(23, Field("branch_subgraphs", "[i]", ())),
    "STABLEHLO_COMPARE": _hlo_options(
        8,
        Field("comparison_direction", "i", 0, ("EQ", "NE", "GE", "GT", "LE", "LT")),
        Field("compare_type", "i", 0, ("NOTYPE", "FLOAT", "TOTALORDER", "SIGNED", "UNSIGNED")),
    ),
    "STABLEHLO_COMPOSITE": _hlo_options(
        21,
        Field("name", "text", ""),
        *_ints("decomposition_subgraph"),
        Field("attributes", "bytes", b""),
        Field("attributes_format", "b"),
        *_ints("version"),
    ),
    "STABLEHLO_CONCATENATE": _hlo_options(1, *_longs("dimension")),
    "STABLEHLO_CONVOLUTION": _hlo_options(
        4,
        *_long_lists("window_strides", "padding", "lhs_dilation", "rhs_dilation"),
        Field("window_reversal", "[B]", ()),
        *_longs("input_batch_dimension", "input_feature_dimension"),
        *_long_lists("input_spatial_dimensions"),
        *_longs("kernel_input_feature_dimension", "kernel_output_feature_dimension"),
        *_long_lists("kernel_spatial_dimensions"),
        *_longs("output_batch_dimension", "output_feature_dimension"),
        *_long_lists("output_spatial_dimensions"),
        *_longs("feature_group_count", "batch_group_count"),
        Field("precision_config", "[i]", ()),
    ),
    "STABLEHLO_CUSTOM_CALL": _hlo_options(
        5,
        Field("call_target_name", "text", ""),
        *_flags("has_side_effect"),
        Field("backend_config", "bytes", b""),
        *_ints("api_version"),
        Field("called_computations", "[i]", ()),
        Field("custom_attributes", "bytes", b""),
    ),
    "STABLEHLO_DOT_GENERAL": _hlo_options(
        12,
        *_long_lists("lhs_batching_dimensions", "rhs_batching_dimensions"),
        *_long_lists("lhs_contracting_dimensions", "rhs_contracting_dimensions"),
        Field("precision_config", "[i]", ()),
    ),
    "STABLEHLO_DYNAMIC_SLICE": _hlo_options(9, *_long_lists("slice_sizes")),
    "STABLEHLO_GATHER": _hlo_options(
        16,
        *_long_lists("offset_dims", "collapsed_slice_dims", "start_index_map"),
        *_longs("index_vector_dim"),
        *_long_lists("slice_sizes"),
        *_flags("indices_are_sorted"),
    ),
    "STABLEHLO_IOTA": _hlo_options(11, *_longs("iota_dimension")),
    "STABLEHLO_PAD": _hlo_options(
        10, *_long_lists("edge_padding_low", "edge_padding_high", "interior_padding")
    ),
    "STABLEHLO_REDUCE": _hlo_options(6, *_long_lists("dimensions"), *_ints("body_subgraph")),
    "STABLEHLO_REDUCE_WINDOW": _hlo_options(
        13,
        *_long_lists("window_dimensions", "window_strides", "base_dilations", "window_dilations"),
        *_long_lists("padding"),
        *_ints("body_subgraph"),
    ),
    "STABLEHLO_RNG_BIT_GENERATOR": _hlo_options(
        19, _enum("rng_algorithm", "DEFAULT", "PHILOX", "THREE_FRY")
    ),
    "STABLEHLO_SCATTER": _hlo_options(
        7,
        *_flags("indices_are_sorted"),
        *_long_lists("update_window_dims", "inserted_window_dims", "scatter_dims_to_operand_dims"),
        *_longs("index_vector_dim"),
        *_flags("unique_indices"),
        *_ints("body_subgraph"),
    ),
    "STABLEHLO_SLICE": _hlo_options(3, *_long_lists("start_indices", "limit_indices", "strides")),
    "STABLEHLO_SORT": _hlo_options(
        14, *_longs("dimension"), *_flags("is_stable"), *_ints("body_subgraph")
    ),
    "STABLEHLO_TRANSPOSE": _hlo_options(17, *_long_lists("permutation")),
    "STABLEHLO_WHILE": _hlo_options(15, *_ints("cond_subgraph", "body_subgraph")),
    "STRIDED_SLICE": _options(
        32,
        *_ints("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"),
        *_flags("offset"),
    ),
    "SUB": _options(28, _ACTIVATION, _POWER_OF_TWO),
    "SUM": _REDUCER,
    "SVDF": _options(6, *_ints("rank"), _ACTIVATION, _ASYMMETRIC),
    "TRANSPOSE_CONV": _options(49, _PADDING, *_STRIDES, _ACTIVATION, _BIAS_TYPE),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": _options(
        71, _ACTIVATION, *_CLIPS, *_flags("time_major"), _ASYMMETRIC, *_flags("diagonal_recurrent")
    ),
    "UNIDIRECTIONAL_SEQUENCE_RNN": _options(31, *_flags("time_major"), _ACTIVATION, _ASYMMETRIC),
    "UNIQUE": _options(80, _enum("out_idx", *TYPES, default=_INT32)),
    "UNPACK": _options(64, *_ints("num", "axis")),
    "VAR_HANDLE": _options(111, Field("container", "text", ""), Field("shared_name", "text", "")),
    "WHILE": _options(93, *_ints("cond_subgraph", "body_subgraph")),
}
"""The options of each operator that has any and that we run."""

OPTION_COUNTS = {(x.in_second_union, x.number): len(x.fields) for x in OPTIONS.values()}
"""How many fields we know of each member of the two unions of options; of the others, none."""
