"""Random one-operator .tflite models, for every builtin operator in every scheme that it has.

The oracle tests run them in LiteRT beside tensorlet. LiteRT's results for seed 0 are recorded in
RECORDING, so that the ordinary tests need no LiteRT.
"""

import itertools
from functools import partial
from pathlib import Path

import numpy as np
from flatbuffers import flexbuffers

from tests.support.ops import assert_close
from tests.support.tflite import Blocks, Tensor, constant, one_operator

RECORDING = Path(__file__).parents[1] / "data" / "litert_results.npz"
STEPS = 2
"""Each model runs this often on the same inputs, so that its state shows."""

CASES = {}
QUANTIZED = ("int8", "uint8", "int16")
WEIGHT_LIMITS = {"int8": 127, "int4": 7, "int2": 1}


class Maker:
    """Makes the tensors of one model, and remembers what to feed it."""

    def __init__(self, seed, length):
        # RandomState's streams never change, so the recording stays valid.
        self.random = np.random.RandomState(seed)
        self.length = length
        """Of the axis that can be long: rare roundings show only among many values."""
        self.feeds = []

    def choice(self, *items):
        return items[self.random.randint(len(items))]

    def activation(self):
        return self.choice("NONE", "RELU", "RELU6", "RELU_N1_TO_1")

    def tensor(self, dtype, shape=(), extent=3.0, **details):
        """If it is quantised, it spans about this much on either side of zero."""
        if dtype in QUANTIZED and "scale" not in details:
            limits = np.iinfo(dtype)
            middle = (limits.min + limits.max + 1) // 2
            details["scale"] = extent * self.random.uniform(0.7, 1.4) / (limits.max - middle)
            details.setdefault(
                "zero_point", middle + self.random.randint(-30, 30) * (dtype != "int16")
            )
        return Tensor(dtype, tuple(shape), **details)

    def values(self, dtype, shape, low=None):
        if dtype == "bool":
            return self.random.rand(*shape) < 0.5
        if dtype.startswith(("float", "complex")):
            return self.random.uniform(-3 if low is None else low, 3, shape).astype(dtype)
        limits = np.iinfo(dtype)
        high = limits.max + 1 if dtype in QUANTIZED else 50
        low = max(limits.min, -high) if low is None else low
        return self.random.randint(low, high, shape).astype(dtype)

    def fed(self, dtype, shape, positive=False, **details):
        tensor = self.tensor(dtype, shape, **details)
        low = (0.1 if dtype.startswith("float") else tensor.zero_point + 9) if positive else None
        self.feeds.append(self.values(dtype, shape, low))
        return tensor

    def like(self, tensor, shape=()):
        return Tensor(tensor.dtype, shape, tensor.scale, tensor.zero_point)

    def weights(self, dtype, shape, axis=None, extent=0.5):
        """With an `axis`, they have a scale for each index of it."""
        if dtype == "float32":
            return constant(self.random.uniform(-extent, extent, shape), dtype)
        if dtype == "uint8":
            scale = extent * self.random.uniform(0.7, 1.4) / 127
            return constant(self.values(dtype, shape), scale=scale, zero_point=121)
        limit = WEIGHT_LIMITS.get(dtype, 32767)
        scale = extent / limit * self.random.uniform(0.5, 1.5, () if axis is None else shape[axis])
        stored = self.random.randint(-limit, limit + 1, shape)
        return constant(stored, dtype, scale=scale, axis=axis or 0)

    def bias(self, dtype, count, scale=None):
        if dtype == "float32":
            return self.weights(dtype, [count])
        stored = self.random.uniform(-0.5, 0.5, count) / scale
        return constant(np.round(stored), dtype, scale=scale)


def case(name, *variants):
    """Registers `build(make, name, *variant)` once for each variant."""

    def register(build):
        for operator, variant in itertools.product(name.split(), variants):
            arguments = variant.split()
            CASES["-".join([operator, *arguments])] = partial(_build, build, operator, arguments)
        return build

    return register


def _build(build, operator, arguments, seed=0, length=6):
    make = Maker(seed, length)
    inputs, outputs, *options = build(make, operator, *arguments)
    return one_operator(operator, inputs, outputs, **dict(*options)), make.feeds


def run_case(interpreter, feeds):
    """All outputs of all steps, from LiteRT's interpreter or ours."""
    interpreter.allocate_tensors()
    results = []
    for _ in range(STEPS):
        for details, value in zip(interpreter.get_input_details(), feeds, strict=True):
            interpreter.set_tensor(details["index"], value)
        interpreter.invoke()
        results += [interpreter.get_tensor(y["index"]) for y in interpreter.get_output_details()]
    return [np.asarray(result) for result in results]


def assert_same_results(results, expected):
    """Integers must be equal; floats may differ by rounding."""
    for got, want in zip(results, expected, strict=True):
        assert got.dtype == want.dtype
        assert_close(got, want)


@case("ELU", "float32", "int8")
@case("ABS EXP LOG SQRT RSQRT", "float32", "int8", "int16")
@case("HARD_SWISH RELU_0_TO_1 RELU_N1_TO_1", "float32", "int8", "uint8")
@case("RELU RELU6", "float32", *QUANTIZED)
@case("SIN COS CEIL FLOOR ROUND NEG SIGN SQUARE", "float32")
def unary(make, name, dtype):
    x = make.fed(dtype, [5, make.length], positive=name in ("LOG", "SQRT", "RSQRT"))
    return [x], [make.tensor(dtype)]


@case("LEAKY_RELU", "float32", *QUANTIZED)
def leaky_relu(make, name, dtype):
    return *unary(make, name, dtype), {"alpha": make.random.uniform(0.01, 1.5)}


@case("GELU", "float32 exact", "float32 tanh", "int8 exact", "uint8 tanh")
def gelu(make, name, dtype, form):
    return *unary(make, name, dtype), {"approximate": form == "tanh"}


def unit_range(dtype, signed=False):
    """The result's quantisation that LiteRT demands of a function within [0, 1] or [-1, 1]."""
    if dtype == "float32":
        return Tensor()
    if dtype == "int16":
        return Tensor(dtype, scale=2**-15)
    lowest = np.iinfo(dtype).min
    return Tensor(dtype, (), 2**-7, lowest + 128) if signed else Tensor(dtype, (), 2**-8, lowest)


@case("LOGISTIC TANH", "float32", *QUANTIZED, "int16 -12", "int16 -11")
def squashing(make, name, dtype, exponent=None):
    details = {"extent": 12} if exponent is None else {"scale": 2.0 ** int(exponent)}
    return [make.fed(dtype, [5, make.length], **details)], [unit_range(dtype, name == "TANH")]


@case("SOFTMAX", "float32", *QUANTIZED, "int8 int16")
def softmax(make, name, dtype, result=None):
    x = make.fed(dtype, [make.length, 7], extent=make.choice(1, 4, 30))
    y = unit_range(dtype) if result is None else Tensor(result, (), 2**-16, -32768)
    return [x], [y], {"beta": make.choice(1.0, 0.7)}


@case("LOG_SOFTMAX", "float32", "int8", "uint8")
def log_softmax(make, name, dtype):
    y = Tensor() if dtype == "float32" else Tensor(dtype, (), 1 / 16, np.iinfo(dtype).max)
    return [make.fed(dtype, [make.length, 7], extent=make.choice(1, 4, 30))], [y]


@case("L2_NORMALIZATION", "float32", "int8", "uint8")
def l2_normalization(make, name, dtype):
    return [make.fed(dtype, [make.length, 5])], [unit_range(dtype, signed=True)]


@case("ADD SUB MUL", "float32", "int32", *QUANTIZED)
@case("DIV", "float32", "int32", "int8", "uint8")
def arithmetic(make, name, dtype):
    x = make.fed(dtype, [3, make.length], positive=name == "DIV")
    y = make.fed(dtype, make.choice([3, make.length], [3, 1]), positive=name == "DIV")
    return [x, y], [make.tensor(dtype, extent=5)], {"activation": make.activation()}


@case("ADD SUB", "int16 power_of_two")
def shifting_arithmetic(make, name, dtype, _):
    x, y = (make.fed(dtype, [make.length], scale=2.0**power) for power in (-12, -15))
    return [x, y], [make.like(x)], {"pot_scale_int16": True}


@case("SQUARED_DIFFERENCE", "float32", "int8")
@case("PRELU", "float32", "int8", "uint8")
@case("ATAN2 POW FLOOR_DIV FLOOR_MOD", "float32")
def binary(make, name, dtype):
    x = make.fed(dtype, [3, make.length], positive=name == "POW")
    return [x, make.fed(dtype, [3, make.length])], [make.tensor(dtype, extent=9)]


@case("PRELU", "int16 int8")
def prelu(make, name, dtype, alpha_dtype):
    return [make.fed(dtype, [make.length, 4]), make.weights(alpha_dtype, [4])], [make.tensor(dtype)]


@case("EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL", "int32", "int8", "uint8")
@case("EQUAL LESS GREATER_EQUAL", "int16")
def comparison(make, name, dtype):
    return [make.fed(dtype, [9, 1]), make.fed(dtype, [make.length])], [Tensor("bool")]


@case("DEQUANTIZE", "int8 float32", "uint8 float32", "int16 float32", "float16 float32")
@case("QUANTIZE", *(f"{x} {y}" for x in ("float32", "int8") for y in QUANTIZED))
@case("QUANTIZE", "uint8 int8", "uint8 uint8", "int16 int8", "int16 int16")
@case("CAST", "float32 int32", "int32 float32", "int64 bool", "float32 float16")
def conversion(make, name, source, result):
    return [make.fed(source, [5, make.length])], [make.tensor(result)]


@case("DEQUANTIZE", "int8 channel", "int4 channel", "int2 channel")
def dequantize_weights(make, name, dtype, _):
    return [make.weights(dtype, [3, 4, 2], axis=make.choice(0, 1, 2))], [Tensor()]


@case("MEAN SUM", "float32", "int32", *QUANTIZED, "int8 same")
@case("REDUCE_PROD", "float32", "int8", "int16")
@case("REDUCE_MAX REDUCE_MIN", "float32", "int8 same")
def reduction(make, name, dtype, same=None):
    x = make.fed(dtype, [make.length, 2, 3, 2])
    axes = constant(make.choice([1, 2], [-1], [2, -2, 1]))
    y = make.like(x) if same else make.tensor(dtype, extent=6)
    return [x, axes], [y], {"keep_dims": make.choice(True, False)}


def window_options(make, dilated=True):
    options = {"padding": make.choice("SAME", "VALID"), "activation": make.activation()}
    options |= {"stride_h": make.choice(1, 2), "stride_w": make.choice(1, 2, 3)}
    return options | ({"dilation_h": make.choice(1, 2)} if dilated else {})


@case("AVERAGE_POOL_2D MAX_POOL_2D", "float32", *QUANTIZED)
@case("L2_POOL_2D", "float32")
def pool(make, name, dtype):
    x = make.fed(dtype, [1, 5, make.length, 2])
    return [x], [make.like(x)], window_options(make, False) | {"filter_h": 2, "filter_w": 3}


@case("RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR", "float32", *QUANTIZED)
def resize(make, name, dtype):
    x = make.fed(dtype, [1, 3, make.length, 2])
    size = constant([make.choice(1, 2, 7), make.choice(4, 9)])
    flags = [{}, {"align_corners": True}, {"half_pixel_centers": True}]
    if name == "RESIZE_NEAREST_NEIGHBOR":
        flags.append(flags[1] | flags[2])
    return [x, size], [make.like(x)], make.choice(*flags)


SCHEMES = (
    "float32 float32 float32",
    "float32 int8 float32 channel",
    "uint8 uint8 int32",
    "int8 int8 int32",
    "int8 int8 int32 channel",
    "int16 int8 int64 channel",
)
"""The types of the input, the weights and the bias, and whether scales are per channel."""


def product(make, x_shape, shape, axis, dtype, weight_dtype, bias_dtype, channel=None):
    x = make.fed(dtype, x_shape)
    weights = make.weights(weight_dtype, shape, axis if channel else None)
    scale = np.float32(x.scale or 1) * np.float32(1 if weights.scale is None else weights.scale)
    return [x, weights, make.bias(bias_dtype, shape[axis], scale)], [make.tensor(dtype)]


@case("CONV_2D", *SCHEMES, "float32 int8 float32", "int16 int8 int32 channel")
@case("CONV_2D", "int8 int4 int32 channel")
def convolution(make, name, *scheme):
    depth = 4 if "float32 int8" in " ".join(scheme) or "uint8" in scheme else make.choice(4, 2)
    return *product(make, [2, 5, make.length, 4], [2, 2, 3, depth], 0, *scheme), window_options(
        make
    )


@case("DEPTHWISE_CONV_2D", *SCHEMES, "int8 int4 int32 channel")
def depthwise(make, name, *scheme):
    multiplier = make.choice(1, 2)
    options = window_options(make) | {"depth_multiplier": multiplier}
    return *product(make, [2, 5, make.length, 2], [1, 2, 3, 2 * multiplier], 3, *scheme), options


@case("TRANSPOSE_CONV", *SCHEMES)
def transposed(make, name, *scheme):
    options = window_options(make, dilated=False)
    (x, weights, bias), outputs = product(make, [1, 2, make.length, 3], [2, 2, 3, 3], 0, *scheme)
    size = np.array([2, make.length]) * [options["stride_h"], options["stride_w"]]
    if options["padding"] == "VALID":
        size += [2 - options["stride_h"], 3 - options["stride_w"]]
    return [constant([1, *size.tolist(), 2], "int32"), weights, x, bias], outputs, options


@case("CONV_3D", "float32")
def convolution_3d(make, name, dtype):
    inputs, outputs = product(make, [1, 3, 4, make.length, 2], [2, 2, 2, 2, 3], 4, *[dtype] * 3)
    return inputs, outputs, window_options(make)


@case("FULLY_CONNECTED", *SCHEMES, "float32 int8 float32", "float32 int4 float32 channel")
@case(
    "FULLY_CONNECTED", "int8 int4 int32", "int8 int2 int32", "int16 int8 int32", "int16 int8 int64"
)
def fully_connected(make, name, *scheme):
    options = {"activation": make.activation(), "keep_num_dims": make.choice(True, False)}
    options["asymmetric_quantize_inputs"] = make.choice(True, False)
    return *product(make, [2, make.length, 8], [4, 8], 0, *scheme), options


@case("FULLY_CONNECTED TRANSPOSE_CONV", *(f"unbiased {x}" for x in ("float32", "int32", "int64")))
def sums_of_the_bias_type(make, name, _, bias_type):
    """Without a bias, an option says how wide the sums of 16-bit inputs are."""
    build = fully_connected if name == "FULLY_CONNECTED" else transposed
    inputs, outputs, options = build(make, name, "int16", "int8", "int64", "channel")
    absent = [None] * (name == "FULLY_CONNECTED")
    return inputs[:-1] + absent, outputs, options | {"quantized_bias_type": bias_type}


@case("BATCH_MATMUL", "float32 float32", "float32 int8", "int8 int8", "int16 int16")
def batch_matmul(make, name, dtype, weight_dtype):
    adj_x, adj_y = make.choice(True, False), make.choice(True, False)
    x = make.fed(dtype, [2, 4, make.length] if adj_x else [2, make.length, 4])
    y = make.weights(weight_dtype, [3, 4] if adj_y else [4, 3])
    return [x, y], [make.tensor(dtype)], {"adj_x": adj_x, "adj_y": adj_y}


@case("EMBEDDING_LOOKUP", "float32", "int8", "int8 channel", "int4 channel")
def embedding(make, name, dtype, channel=None):
    return [constant([3, 0, 3]), make.weights(dtype, [5, 4], 0 if channel else None)], [Tensor()]


def in_blocks(make, dtype, shape, form):
    """Weights in blocks that are parts of rows, tiles that overhang, or tiles that share values."""
    block = [1] * (len(shape) - 1) + [32] if form == "rows" else [2, 2, 5][-len(shape) :]
    counts = [-(-size // length) for size, length in zip(shape, block)]
    limit = WEIGHT_LIMITS.get(dtype, 7)
    stored = make.random.randint(0 if dtype.startswith("u") else -limit, limit + 1, shape)
    scales = make.random.uniform(0.1, 0.3, [1, *counts[1:]] if form == "shared" else counts) / limit
    zero_points = {
        "tiles": constant(make.random.randint(-2, 3, counts), "int8"),
        "shared": constant(np.full([1] * len(shape), -0.5), "float32"),
    }
    scales = constant(scales, "float16" if form == "rows" else "float32")
    return constant(stored, dtype, blocks=Blocks(tuple(block), scales, zero_points.get(form)))


BLOCKWISE = ("int4 rows", "int2 shared", "int8 tiles", "uint4 tiles")


@case("FULLY_CONNECTED", *(f"{x} {w}" for x in ("float32", "int8") for w in BLOCKWISE))
def blockwise_fully_connected(make, name, dtype, weight_dtype, form):
    x, weights = make.fed(dtype, [make.length, 64]), in_blocks(make, weight_dtype, [5, 64], form)
    bias = make.bias("float32", 5) if dtype == "float32" else make.bias("int32", 5, 0.003)
    options = {"activation": make.activation()}
    options["asymmetric_quantize_inputs"] = make.choice(True, False)
    return [x, weights, bias], [make.tensor(dtype)], options


@case("BATCH_MATMUL", *(f"int8 {w}" for w in BLOCKWISE))
def blockwise_batch_matmul(make, name, dtype, weight_dtype, form):
    adj_y = make.choice(True, False)
    y = in_blocks(make, weight_dtype, [3, 7, 32] if adj_y else [3, 32, 7], form)
    return [make.fed(dtype, [3, make.length, 32]), y], [make.tensor(dtype)], {"adj_y": adj_y}


@case("DEQUANTIZE EMBEDDING_LOOKUP", *BLOCKWISE)
def blockwise_values(make, name, dtype, form):
    if name == "DEQUANTIZE":
        return [in_blocks(make, dtype, [3, 5, 64], form)], [Tensor()]
    return [constant([4, 0, 3]), in_blocks(make, dtype, [5, 64], form)], [Tensor()]


@case("FULLY_CONNECTED", "quant_spec")
def four_bit_inputs(make, name, _):
    x = make.fed("float32", [make.length, 64])
    # Rows of zeros, of halves, and with a largest value just above 7 times a power of two.
    values, dilation = make.feeds[0], make.choice(0.0, 1.5)
    values[0], values[1] = 0, np.round(values[1] * 4) / 4
    values[2:3, ::32] = np.nextafter(np.float32(4 * (7 + dilation)), np.inf)
    weights = constant(make.random.randint(-2, 2, [4, 64]), "int2", scale=make.random.rand(4))
    spec = flexbuffers.Dumps({"spec": "cint2_fp32_int4_e8m0_drq", "act_dilation": dilation})
    options = {"quant_spec": bytes(spec), "activation": make.choice("NONE", "RELU")}
    return [x, weights, make.bias("float32", 4)], [Tensor()], options


def state(dtype, shape, **details):
    return Tensor(dtype, tuple(shape), variable=True, **details)


def recurrent_options(make, name):
    options = {"activation": "TANH", "asymmetric_quantize_inputs": make.choice(True, False)}
    return options | ({"time_major": make.choice(True, False)} if "SEQUENCE" in name else {})


@case("RNN UNIDIRECTIONAL_SEQUENCE_RNN", "float32", "int8")
@case("BIDIRECTIONAL_SEQUENCE_RNN", "float32")
def rnn(make, name, dtype):
    def direction():
        weights = [make.weights(dtype, [3, 4]), make.weights(dtype, [3, 3])]
        return [*weights, make.bias("float32", 3), state("float32", [2, 3])]

    inputs = [make.fed("float32", [2, 4] if name == "RNN" else [2, 2, 4]), *direction()]
    if not name.startswith("BI"):
        return inputs, [Tensor()], recurrent_options(make, name)
    aux = [make.fed("float32", [2, 2, 4]), *(make.weights(dtype, [3, 4]) for _ in range(2))]
    aux = make.choice(aux, [aux[0], None, None])
    return inputs + direction() + aux, [Tensor(), Tensor()], recurrent_options(make, name)


@case("SVDF", "float32 float32", "float32 int8", "int8 int8")
def svdf(make, name, dtype, weight_dtype):
    x, features = make.fed(dtype, [make.length, 5]), make.weights(weight_dtype, [6, 5])
    if dtype == "float32":
        times, memory = make.weights(weight_dtype, [6, 3]), state(dtype, [make.length, 18])
        bias = make.bias(dtype, 3)
    else:
        times, memory = make.weights("int16", [6, 3]), state("int16", [make.length, 18], scale=2e-3)
        bias = make.bias("int32", 3, times.scale * memory.scale)
    y = make.tensor(dtype, **({"zero_point": -128} if dtype == "int8" else {}))
    return [x, features, times, bias, memory], [y], {"rank": 2, "activation": "RELU"}


def lstm_direction(make, x, dtype, features):
    """The 17 weights, the two states and the four normalisations of one direction."""
    is_integer, cells = x.dtype == "int8", 4
    batch = x.shape[0]
    outputs = 3 if "projection" in features else cells
    gates = [not (gate == 0 and "coupled" in features) for gate in range(4)]

    def by_gate(build, wanted=True):
        return [build() if is_present and wanted else None for is_present in gates]

    bias = partial(make.bias, "int32" if is_integer else "float32", scale=1e-4)
    peepholes = by_gate(
        partial(make.weights, "int16" if is_integer else dtype, [cells]), "peephole" in features
    )
    projection = [make.weights(dtype, [outputs, cells]), bias(outputs)]
    weights = [
        *by_gate(partial(make.weights, dtype, [cells, x.shape[-1]])),
        *by_gate(partial(make.weights, dtype, [cells, outputs])),
        *peepholes[:2],
        peepholes[3],
        *by_gate(partial(bias, cells)),
        *(projection if "projection" in features else [None, None]),
    ]
    states = [state("float32", [batch, outputs]), state("float32", [batch, cells])]
    if is_integer:
        hidden = state("int8", [batch, outputs], scale=0.007, zero_point=make.choice(-9, 4))
        states = [hidden, state("int16", [batch, cells], scale=2.0 ** make.choice(-9, -11, -15))]
    norm = partial(make.weights, "int16" if is_integer else "float32", [cells], extent=1)
    return weights, states, by_gate(norm, "norm" in features)


LSTM_VARIANTS = [
    f"{types} {features}"
    for types in ("float32 float32", "float32 int8", "int8 int8")
    for features in ("", "coupled norm", "peephole projection")
]


@case("LSTM UNIDIRECTIONAL_SEQUENCE_LSTM", *LSTM_VARIANTS)
def lstm(make, name, dtype, weight_dtype, *features):
    x = make.fed(dtype, [make.length, 5] if name == "LSTM" else [2, 2, 5])
    weights, states, norms = lstm_direction(make, x, weight_dtype, features)
    options = recurrent_options(make, name) | {"cell_clip": make.choice(0, 0.8), "proj_clip": 0.4}
    if dtype == "int8":
        gates = [make.tensor("int16", [0], extent=8) for _ in range(4)]
        options["intermediates"] = [*gates, make.like(states[0], [0])]
    return [x, *weights, *states, *norms], [make.like(states[0])], options


@case("BIDIRECTIONAL_SEQUENCE_LSTM", "float32", "float32 aux", "int8 projection")
def bidirectional_lstm(make, name, dtype, *features):
    x = make.fed("float32", [2, 2, 5])
    weights, states, _ = zip(*(lstm_direction(make, x, dtype, features) for _ in range(2)))
    aux = [None] * 9
    if "aux" in features:
        aux = [make.fed("float32", [2, 2, 5]), *(make.weights(dtype, [4, 5]) for _ in range(8))]
    inputs = [x, *itertools.chain(*weights, *states), *aux]
    return inputs, [Tensor(), Tensor()], recurrent_options(make, name)


@case("LSTM", "float32 basic", "uint8 basic")
def basic_lstm(make, name, dtype, _):
    weights = make.weights(dtype, [12, 7])
    if dtype == "float32":
        x, hidden, cell = make.fed(dtype, [2, 4]), state(dtype, [2, 3]), state(dtype, [2, 3])
        bias, sums = make.bias(dtype, 12), Tensor()
    else:
        x = make.fed(dtype, [2, 4], scale=2**-7, zero_point=128)
        hidden = state(dtype, [2, 3], scale=2**-7, zero_point=128)
        cell = state("int16", [2, 3], scale=2**-11)
        bias, sums = make.bias("int32", 12, weights.scale / 128), Tensor("int16", scale=2**-12)
    outputs = [make.like(hidden), make.like(cell), make.like(x), sums]
    return [x, hidden, weights, bias, cell], outputs, {"kernel_type": "BASIC", "activation": "TANH"}


MOVEMENTS = {
    "BATCH_TO_SPACE_ND": ([[2, 1], [[1, 0], [0, 1]]], {}),
    "BROADCAST_TO": ([[2, 2, 4, 2, 4]], {}),
    "DEPTH_TO_SPACE": ([], {"block_size": 2}),
    "EXPAND_DIMS": ([[-2]], {}),
    "GATHER": ([[3, 0]], {"axis": -1}),
    "GATHER_ND": ([[[1, 3], [0, 2]]], {}),
    "MATRIX_DIAG": ([], {}),
    "MIRROR_PAD": ([[[0, 0], [2, 1], [0, 1], [0, 0]]], {"mode": "SYMMETRIC"}),
    "PAD": ([[[0, 0], [1, 0], [0, 1], [0, 0]]], {}),
    "RESHAPE": ([], {"new_shape": [-1, 8]}),
    "REVERSE_V2": ([[1]], {}),
    "SLICE": ([[1, 1, 0, 2], [1, -1, 2, 1]], {}),
    "SPACE_TO_BATCH_ND": ([[3, 1], [[1, 1], [0, 1]]], {}),
    "SPACE_TO_DEPTH": ([], {"block_size": 2}),
    "STRIDED_SLICE": (
        [[1, -3, 1, 0], [1, 2, 1, 3], [1, 1, 1, 2]],
        {"offset": True, "begin_mask": 4},
    ),
    "TILE": ([[1, 1, 2, 1]], {}),
    "TRANSPOSE": ([[3, 0, 2, 1]], {}),
    "ZEROS_LIKE": ([], {}),
}
"""The constant inputs and the options of operators that take one tensor of shape [2, 4, 2, 4]."""


@case(" ".join(MOVEMENTS), "float32")
@case("PAD SPACE_TO_BATCH_ND GATHER", "int8", "uint8")
def movement(make, name, dtype):
    x, (arguments, options) = make.fed(dtype, [2, 4, 2, 4]), MOVEMENTS[name]
    return [x, *map(constant, arguments)], [make.like(x)], options


@case("CONCATENATION", "float32", "uint8")
@case("PACK", "float32")
def joining(make, name, dtype):
    options = {"axis": -1} | ({"values_count": 2} if name == "PACK" else {})
    return [make.fed(dtype, [make.length, 2]) for _ in range(2)], [make.tensor(dtype)], options


def typed(*dtypes):
    return [Tensor(dtype) for dtype in dtypes]


def boxes(make):
    corners = make.random.uniform(0, 1, (12, 2))
    return constant(np.hstack([corners, corners + 0.6]), "float32")


def detection_options(regular):
    scales = {"y_scale": 10.0, "x_scale": 10.0, "h_scale": 5.0, "w_scale": 5.0}
    counts = {"num_classes": 3, "max_detections": 3, "max_classes_per_detection": 1}
    thresholds = {"nms_score_threshold": 0.3, "nms_iou_threshold": 0.4}
    return {"custom": scales | counts | thresholds | {"use_regular_nms": regular}}


@case("TFLite_Detection_PostProcess", "fast", "regular")
def detection(make, name, kind):
    inputs = [make.fed("float32", [1, 12, 4]), make.fed("float32", [1, 12, 4]), boxes(make)]
    return inputs, typed(*["float32"] * 4), detection_options(kind == "regular")


@case("NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5", "float32")
def suppression(make, name, dtype):
    inputs = [boxes(make), make.fed(dtype, [12]), constant(7), constant(0.4), constant(0.1)]
    if name.endswith("V4"):
        return inputs, typed("int32", "int32")
    return [*inputs, constant(0.5)], typed("int32", dtype, "int32")


I64 = partial(constant, dtype="int64")
OTHERS = {
    "ADD_N": (["x", "x"], ["float32"], {}),
    "ARG_MAX": (["x", constant([1])], ["int64"], {"output_type": "int64"}),
    "ARG_MIN": (["x", constant(0)], ["int32"], {"output_type": "int32"}),
    "BITCAST": (["x"], ["int32"], {}),
    "BUCKETIZE": (["x"], ["int32"], {"boundaries": [-1, 0.5]}),
    "CUMSUM": (["x", constant(1)], ["float32"], {"exclusive": True, "reverse": True}),
    "DILATE": (["x", constant([2, 3]), constant(9.0)], ["float32"], {}),
    "DYNAMIC_UPDATE_SLICE": (["x", constant([[1.0, 2.0]]), constant([1, 9])], ["float32"], {}),
    "EMBEDDING_LOOKUP_SPARSE": (
        [*map(constant, ([2, 0, 1], [[0, 0], [2, 0], [2, 1]], [3, 2], [1.0, 2.0, 0.5])), "x"],
        ["float32"],
        {"combiner": "SQRTN"},
    ),
    "FAKE_QUANT": (["x"], ["float32"], {"min": -1, "max": 2.5, "num_bits": 5}),
    "FILL": ([constant([2, 1]), constant(1.5)], ["float32"], {}),
    "HASHTABLE_LOOKUP": (
        [constant([7, 0, 99, -2]), constant([-2, 3, 7]), "x"],
        ["float32", "uint8"],
        {},
    ),
    "LSH_PROJECTION": (
        ["x", constant([[5, 6], [7, 8]]), constant([1.0, -0.5])],
        ["int32"],
        {"type": "SPARSE"},
    ),
    "MATRIX_SET_DIAG": (["x", constant([1.0, 2.0, 3.0])], ["float32"], {}),
    "MAXIMUM": (["x", "x"], ["float32"], {}),
    "ONE_HOT": (list(map(constant, ([2, 0], 3, 5.0, -1.0))), ["float32"], {"axis": 0}),
    "RANGE": (list(map(constant, (9, 2, -3))), ["int32"], {}),
    "RANK": (["x"], ["int32"], {}),
    "REDUCE_WINDOW": (
        ["x", constant(0.5), I64([2, 2]), I64([1, 1]), I64([1, 2])],
        ["float32"],
        {"function": "ADD"},
    ),
    "REVERSE_SEQUENCE": (["x", constant([4, 1, 3])], ["float32"], {"seq_dim": 1}),
    "RFFT2D": (["x", constant([4, 4])], ["complex64"], {}),
    "SCATTER_ND": ([constant([[4], [0], [4]]), "x", constant([5, 4])], ["float32"], {}),
    "SEGMENT_SUM": (["x", constant([0, 0, 1])], ["float32"], {}),
    "SELECT": ([constant([True, False, True]), "x", "x"], ["float32"], {}),
    "SHAPE": (["x"], ["int64"], {"out_type": "int64"}),
    "SPARSE_TO_DENSE": (list(map(constant, ([3, 1], [5], [1.0, 2.0], 7.0))), ["float32"], {}),
    "SPLIT": ([constant(1), "x"], ["float32"] * 2, {"num_splits": 2}),
    "SPLIT_V": (["x", constant([-1, 1]), constant([0])], ["float32"] * 2, {"num_splits": 2}),
    "TOPK_V2": (["x", constant(2)], ["float32", "int32"], {}),
    "UNIQUE": ([constant([4, 1, 4, 0])], ["int32", "int32"], {"out_idx": "int32"}),
    "UNPACK": (["x"], ["float32"] * 3, {"num": 3}),
    "UNSORTED_SEGMENT_MAX": (["x", constant([1, -1, 1]), constant([2])], ["float32"], {}),
    "WHERE": (["x"], ["int64"], {}),
}
"""Inputs, where "x" is a fed [3, 4] matrix; the outputs' dtypes; and options."""


@case(" ".join(OTHERS), "float32")
def other(make, name, dtype):
    inputs, results, options = OTHERS[name]
    return [make.fed(dtype, [3, 4]) if x == "x" else x for x in inputs], typed(*results), options
