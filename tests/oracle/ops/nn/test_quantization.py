import itertools

import numpy as np
import pytest

import tensorlet as tl
from tests.support.quantization import scheme_attrs

f32 = np.float32
BOTH = (False, True)
RANGES = [tuple(map(f32, pair)) for pair in [(-1.3, 2.1), (0, 6), (0.5, 3), (-4, -1), (-8, 8)]]
MODES = ("MIN_COMBINED", "MIN_FIRST", "SCALED")


@pytest.fixture
def normal():
    rng = np.random.default_rng(0)
    return lambda *shape: 2 * rng.normal(size=shape).astype(f32)


@pytest.fixture
def codes():
    rng = np.random.default_rng(0)
    return lambda dtype, *shape: rng.integers(dtype.min, dtype.max, shape).astype(dtype.dtype)


@pytest.mark.parametrize("dtype", [tl.quint8, tl.qint8, tl.quint16, tl.qint16])
def test_quantize_and_dequantize(agrees, normal, codes, dtype):
    for mode, bounds, narrow in itertools.product(MODES, [*RANGES, (f32(0), f32(0))], BOTH):
        attrs = {"T": dtype, "mode": mode, "narrow_range": narrow}
        agrees("QuantizeV2", normal(50), *bounds, **attrs)
        agrees("Dequantize", codes(dtype, 50), *bounds, **attrs)
    for mode in MODES:
        agrees("QuantizeV2", normal(2, 5, 3), *f32(RANGES).T, T=dtype, mode=mode, axis=1)
        agrees("Dequantize", codes(dtype, 2, 5, 3), *f32(RANGES).T, T=dtype, mode=mode, axis=1)
        agrees("QuantizeV2", normal(9), *RANGES[0], T=dtype, mode=mode, round_mode="HALF_TO_EVEN")
        agrees("QuantizeV2", normal(9), *RANGES[0][::-1], T=dtype, mode=mode)


def test_requantize(agrees, codes):
    x = codes(tl.qint32, 200)
    for old, new in itertools.product(RANGES, RANGES):
        agrees("Requantize", x, *old, *new, Tinput=tl.qint32, out_type=tl.quint8)
    for bounds in RANGES:
        agrees("RequantizationRange", x // 99, *bounds, Tinput=tl.qint32)
        agrees("QuantizeDownAndShrinkRange", x // 99, *bounds, Tinput=tl.qint32, out_type=tl.quint8)


def test_layers_of_two_operands(agrees, codes):
    u8 = tl.quint8
    x, pair = codes(u8, 2, 5, 6, 3), {"T1": u8, "T2": u8}
    for first, second in itertools.combinations(RANGES, 2):
        bounds = (*first, *second)
        for other in (codes(u8, 2, 5, 6, 3), codes(u8, 3), codes(u8, 1)):
            agrees("QuantizedAdd", x, other, *bounds, **pair)
            agrees("QuantizedMul", x, other, *bounds, **pair)
        agrees("QuantizedBiasAdd", x, codes(u8, 3), *bounds, out_type=tl.qint32, **pair)
        agrees("QuantizedMatMul", x[0, 0], x[1, 1], *bounds, transpose_b=True, **pair)
        attrs = {"Tinput": u8, "Tfilter": u8, "strides": [1, 2, 2, 1], "padding": "SAME"}
        if first[1] >= 0:  # Else TensorFlow pads with a code that has wrapped round.
            agrees("QuantizedConv2D", x, codes(u8, 3, 3, 3, 2), *bounds, **attrs)
        agrees("QuantizedConcat", 1, [x, x[::-1]], list(bounds[::2]), list(bounds[1::2]), T=u8)


def test_layers_of_one_operand(agrees, codes):
    u8 = tl.quint8
    x, window = codes(u8, 2, 5, 6, 3), {"ksize": [1, 3, 2, 1], "strides": [1, 2, 1, 1]}
    for bounds in RANGES:
        for name in ("QuantizedRelu", "QuantizedRelu6"):
            agrees(name, x, *bounds, Tinput=u8)
        for name in ("QuantizedMaxPool", "QuantizedAvgPool"):
            agrees(name, x, *bounds, T=u8, padding="SAME", **window)
        agrees("QuantizedReshape", x, [-1, 9], *bounds, T=u8)
        agrees("QuantizedInstanceNorm", x, *bounds, T=u8)
        inputs = [x, *bounds, *(y for _ in range(4) for y in (codes(u8, 3), *RANGES[2]))]
        attrs = {"variance_epsilon": 0.001, "scale_after_normalization": True}
        name = "QuantizedBatchNormWithGlobalNormalization"
        agrees(name, *inputs, Tinput=u8, out_type=tl.qint32, **attrs)
    for dtype, half in itertools.product((u8, tl.qint32), BOTH):
        inputs = [codes(dtype, 2, 5, 6, 3), [7, 4], *RANGES[0]]
        agrees("QuantizedResizeBilinear", *inputs, T=dtype, half_pixel_centers=half)


def test_fake_quantization(agrees, normal):
    x, dy = normal(2, 40, 5)
    for bits, narrow in itertools.product((1, 4, 8), BOTH):
        attrs = {"num_bits": bits, "narrow_range": narrow}
        for low, high in [*RANGES, (f32(0), f32(0))]:
            agrees("FakeQuantWithMinMaxArgs", x, min=low, max=high, **attrs)
            agrees("FakeQuantWithMinMaxArgsGradient", dy, x, min=low, max=high, **attrs)
            agrees("FakeQuantWithMinMaxVars", x, low, high, **attrs)
            agrees("FakeQuantWithMinMaxVarsGradient", dy, x, low, high, **attrs)
        agrees("FakeQuantWithMinMaxVarsPerChannel", x, *f32(RANGES).T, **attrs)
        agrees("FakeQuantWithMinMaxVarsPerChannelGradient", dy, x, *f32(RANGES).T, **attrs)


def test_round_trips(agrees, normal):
    x = normal(9, 5)
    for signed, given, narrow in itertools.product(BOTH, BOTH, BOTH):
        attrs = {"signed_input": signed, "range_given": given, "narrow_range": narrow}
        for bounds in RANGES:
            agrees("QuantizeAndDequantizeV2", x, *bounds, round_mode="HALF_UP", **attrs)
            agrees("QuantizeAndDequantizeV3", x, *bounds, 5, **attrs)
        if not given:  # TensorFlow takes given bounds only as scalars.
            agrees("QuantizeAndDequantizeV4", x, *f32(RANGES).T, axis=1, **attrs)
        agrees("QuantizeAndDequantizeV4", x * 0, *RANGES[0], **attrs)
    agrees("QuantizeAndDequantizeV4Grad", normal(9, 5), x, *f32(RANGES).T, axis=1)


@pytest.mark.parametrize("axis", [-1, 1])
def test_uniform_schemes(agrees, normal, codes, axis):
    single, other = (f32(0.031), -5), (f32(0.4), 3)
    own = single if axis == -1 else (f32([0.02, 0.7, 0.11]), [0, 9, -4])
    x, wide = codes(tl.qint8, 40, 3), codes(tl.qint8, 40, 3).astype(np.int32) * 7
    attrs = scheme_attrs("", axis)
    agrees("UniformQuantize", normal(40, 3), *own, Tout=tl.qint8, **attrs)
    agrees("UniformDequantize", x, *own, Tin=tl.qint8, Tout=f32, **attrs)
    agrees(
        "UniformQuantizedClipByValue",
        wide,
        own[1],
        np.int32(own[1]) + 70,
        *own,
        T=tl.qint32,
        **attrs,
    )
    attrs = scheme_attrs("input_", axis) | scheme_attrs("output_")
    agrees("UniformRequantize", wide, *own, *other, Tin=tl.qint32, Tout=tl.qint8, **attrs)
    attrs = scheme_attrs("lhs_") | scheme_attrs("rhs_", axis) | scheme_attrs("output_", axis, 2**31)
    agrees("UniformQuantizedDot", x.T, x, *other, *own, *own, Tin=tl.qint8, Tout=tl.qint32, **attrs)
    attrs |= scheme_attrs("lhs_", axis)
    agrees(
        "UniformQuantizedAdd",
        wide,
        wide[::-1],
        *own,
        *own,
        own[0] * f32(1.7),
        own[1],
        T=tl.qint32,
        **attrs,
    )
