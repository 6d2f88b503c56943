"""The attributes that each VHLO op has by definition.

From bytecode version 5 on they are stored without their names, in alphabetical order.
"""

_CONVOLUTION = """
    window_strides lhs_dilation rhs_dilation window_reversal feature_group_count batch_group_count
    input_batch_dimension input_feature_dimension input_spatial_dimensions
    kernel_input_feature_dimension kernel_output_feature_dimension kernel_spatial_dimensions
    output_batch_dimension output_feature_dimension output_spatial_dimensions precision_config
"""
_CUSTOM_CALL = """
    call_target_name has_side_effect backend_config api_version called_computations
    operand_layouts result_layouts output_operand_aliases
"""
_DOT = """
    lhs_batching_dimensions rhs_batching_dimensions lhs_contracting_dimensions
    rhs_contracting_dimensions precision_config
"""
_ALGORITHM = """
    lhs_precision_type rhs_precision_type accumulation_type lhs_component_count
    rhs_component_count num_primitive_operations allow_imprecise_accumulation
"""
_GATHER = "offset_dims collapsed_slice_dims start_index_map index_vector_dim indices_are_sorted"
_GATHER_V2 = f"{_GATHER} operand_batching_dims start_indices_batching_dims"
_SCATTER = """
    update_window_dims inserted_window_dims scatter_dims_to_operand_dims index_vector_dim
    indices_are_sorted unique_indices
"""
_GROUPS = "replica_groups channel_id"
_GLOBAL_GROUPS = f"{_GROUPS} use_global_device_ids"
_CHANNEL = "channel_id channel_type is_host_transfer"
_WINDOW = "window_dimensions window_strides padding"

_WITHOUT_ATTRIBUTES = """
    abs add after_all and async_done async_start atan2 bitcast_convert case cbrt ceil clamp complex
    convert cosine count_leading_zeros create_token divide dynamic_pad dynamic_reshape
    dynamic_update_slice exponential exponential_minus_one floor if imag is_finite log log_plus_one
    logistic maximum minimum multiply negate not optimization_barrier or partition_id popcnt power
    real real_dynamic_slice remainder replica_id reshape return round_nearest_afz
    round_nearest_even rsqrt select shift_left shift_right_arithmetic shift_right_logical sign sine
    sqrt subtract tan tanh tuple uniform_dequantize uniform_quantize while xor
"""
_WITH_ACCURACY = """
    cbrt cosine exponential exponential_minus_one log log_plus_one logistic rsqrt sine sqrt tan tanh
"""

_BY_OPS = {
    " ".join(f"{name}_v1" for name in _WITHOUT_ATTRIBUTES.split()): "",
    " ".join(f"{name}_v2" for name in _WITH_ACCURACY.split()): "result_accuracy",
    "all_gather_v1 all_gather_v2": f"{_GLOBAL_GROUPS} all_gather_dim",
    "all_reduce_v1 all_reduce_v2": _GLOBAL_GROUPS,
    "all_to_all_v1 all_to_all_v2": f"{_GROUPS} split_dimension concat_dimension split_count",
    "batch_norm_grad_v1 batch_norm_inference_v1 batch_norm_training_v1": "epsilon feature_index",
    "broadcast_in_dim_v1": "broadcast_dimensions",
    "broadcast_v1": "broadcast_sizes",
    "call_v1": "callee",
    "cholesky_v1": "lower",
    "collective_broadcast_v1": _GROUPS,
    "collective_broadcast_v2": f"{_GROUPS} has_dynamic_root",
    "collective_permute_v1": "source_target_pairs channel_id",
    "collective_reduce_v1": f"{_GLOBAL_GROUPS} has_dynamic_root",
    "compare_v1": "comparison_direction compare_type",
    "composite_v1 composite_v2": "name composite_attributes decomposition version",
    "concatenate_v1 get_dimension_size_v1 set_dimension_size_v1": "dimension",
    "constant_v1": "value",
    "convolution_v1 dynamic_conv_v1": f"{_CONVOLUTION} padding",
    "cross-replica-sum_v1": "replica_groups",
    "custom_call_v1": _CUSTOM_CALL,
    "custom_call_v2": f"{_CUSTOM_CALL} result_tilings",
    "dot_general_v1": _DOT,
    "dot_general_v2": f"{_DOT} {_ALGORITHM}",
    "dot_v1": "precision_config",
    "dynamic_broadcast_in_dim_v1": (
        "broadcast_dimensions known_expanding_dimensions known_nonexpanding_dimensions"
    ),
    "dynamic_conv_v2": _CONVOLUTION,
    "dynamic_gather_v1": _GATHER,
    "dynamic_gather_v2": _GATHER_V2,
    "dynamic_iota_v1 iota_v1": "iota_dimension",
    "dynamic_slice_v1": "slice_sizes",
    "einsum_v1 unary_einsum_v1": "einsum_config",
    "fft_v1": "fft_type fft_length",
    "func_v1": "sym_name function_type sym_visibility arg_attrs res_attrs",
    "gather_v1": f"{_GATHER} slice_sizes",
    "gather_v2": f"{_GATHER_V2} slice_sizes",
    "get_tuple_element_v1": "index",
    "infeed_v1": "infeed_config layout",
    "map_v1 reduce_v1 reverse_v1": "dimensions",
    "outfeed_v1": "outfeed_config",
    "pad_v1": "edge_padding_low edge_padding_high interior_padding",
    "recv_v1 send_v1": _CHANNEL,
    "recv_v2 send_v2": f"{_CHANNEL} source_target_pairs",
    "reduce_precision_v1": "exponent_bits mantissa_bits",
    "reduce_scatter_v1": f"{_GLOBAL_GROUPS} scatter_dimension",
    "reduce_window_v1": f"{_WINDOW} base_dilations window_dilations",
    "rng_bit_generator_v1": "rng_algorithm",
    "rng_v1": "rng_distribution",
    "scatter_v1": _SCATTER,
    "scatter_v2": f"{_SCATTER} input_batching_dims scatter_indices_batching_dims",
    "select_and_scatter_v1": _WINDOW,
    "slice_v1": "start_indices limit_indices strides",
    "sort_v1": "dimension is_stable",
    "torch_index_select_v1": "dim batch_dims",
    "transpose_v1": "permutation",
    "triangular_solve_v1": "left_side lower unit_diagonal transpose_a",
}

OP_ATTRIBUTES = {op: sorted(names.split()) for ops, names in _BY_OPS.items() for op in ops.split()}
