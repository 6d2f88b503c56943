import numpy as np
import pytest

import tensorlet as tl
from tests.support.decomposition import assert_decomposes
from tests.support.ops import assert_close, run_op
from tests.support.quantization import scheme_attrs

f32 = np.float32
U8, I32 = tl.quint8, tl.qint32
CODES = np.uint8([[0, 60], [130, 255]])
BOUNDS = (f32(-2), f32(8.2))
"""A step of 0.04, with zero at code 50."""
REAL = (CODES - 50.0) * 0.04
IMAGE = CODES.reshape(1, 2, 2, 1)
WHOLE = {"ksize": [1, 2, 2, 1], "strides": [1] * 4, "padding": "VALID"}


def assert_means(results, expected, slack):
    codes, low, high = (np.float64(result) for result in results)
    limits = np.iinfo(results[0].dtype)
    real = low + (codes - limits.min) * (high - low) / (limits.max - limits.min)
    np.testing.assert_allclose(real.ravel(), np.ravel(expected), atol=slack)


@pytest.mark.parametrize("dtype", [tl.quint8, tl.qint8, tl.qint16])
@pytest.mark.parametrize("mode", ["MIN_COMBINED", "MIN_FIRST", "SCALED"])
def test_round_trip_is_within_half_a_step(mode, dtype):
    x = np.linspace(0, 8, 23, dtype=f32)
    quantized = run_op("QuantizeV2", x, *BOUNDS, T=dtype, mode=mode)
    np.testing.assert_allclose(run_op("Dequantize", *quantized, T=dtype, mode=mode), x, atol=0.033)


@pytest.mark.parametrize(
    ("name", "other", "attrs", "expected"),
    [
        ("QuantizedAdd", CODES.T, {}, REAL + REAL.T),
        ("QuantizedMul", CODES.T, {}, REAL * REAL.T),
        ("QuantizedMatMul", CODES, {}, REAL @ REAL),
        ("QuantizedBiasAdd", CODES[1], {"out_type": I32}, REAL + REAL[1]),
    ],
)
def test_arithmetic(name, other, attrs, expected):
    assert_means(run_op(name, CODES, other, *BOUNDS * 2, T1=U8, T2=U8, **attrs), expected, 0.02)


@pytest.mark.parametrize(
    ("name", "shape", "attrs", "expected"),
    [
        ("QuantizedRelu", [], {"Tinput": U8}, REAL.clip(0)),
        ("QuantizedRelu6", [], {"Tinput": U8}, REAL.clip(0, 6)),
        ("QuantizedMaxPool", [], {"T": U8, **WHOLE}, REAL.max()),
        ("QuantizedAvgPool", [], {"T": U8, **WHOLE}, REAL.mean()),
        ("QuantizedReshape", [[4]], {"T": U8}, REAL),
        ("QuantizedResizeBilinear", [[1, 4]], {"T": U8}, [-2, -0.8, 0.4, 0.4]),
        ("QuantizedInstanceNorm", [], {"T": U8}, (REAL - REAL.mean()) / REAL.std()),
    ],
)
def test_layers(name, shape, attrs, expected):
    assert_means(run_op(name, IMAGE, *shape, *BOUNDS, **attrs), expected, 0.02)


def test_convolution_then_requantization():
    attrs = {"Tinput": U8, "Tfilter": U8, "strides": [1] * 4, "padding": "SAME"}
    wide = run_op("QuantizedConv2D", IMAGE, np.uint8([[[[100]]]]), *BOUNDS * 2, **attrs)
    assert_means(wide, REAL * 2, 0.01)
    used = run_op("RequantizationRange", *wide, Tinput=I32)
    assert_close(np.stack(used), [-4, 16.4], tolerance=1e-3)
    assert_means(run_op("Requantize", *wide, *used, Tinput=I32, out_type=U8), REAL * 2, 0.05)
    assert_means(
        run_op("QuantizeDownAndShrinkRange", *wide, Tinput=I32, out_type=U8), REAL * 2, 0.05
    )


def test_concat_brings_the_parts_into_one_range():
    results = run_op(
        "QuantizedConcat", 0, [CODES, CODES], [f32(-2), f32(0)], [f32(8.2), f32(2.55)], T=U8
    )
    assert_means(results, [REAL, CODES / 100], 0.021)


def test_batch_norm():
    vectors = [item for code in (75, 150, 100, 125) for item in (np.uint8([code]), *BOUNDS)]
    attrs = {
        "Tinput": U8,
        "out_type": I32,
        "variance_epsilon": 0.0,
        "scale_after_normalization": True,
    }
    results = run_op("QuantizedBatchNormWithGlobalNormalization", IMAGE, *BOUNDS, *vectors, **attrs)
    assert_means(results, (REAL - 1) / 2 * 3 + 2, 0.01)


@pytest.mark.parametrize(
    ("form", "bounds", "attrs"),
    [
        ("Args", [], {"min": -0.9, "max": 2.1}),
        ("Vars", [f32(-0.9), f32(2.1)], {}),
        ("VarsPerChannel", [f32([-0.9]), f32([2.1])], {}),
    ],
)
def test_fake_quantization_nudges_the_range_onto_zero(form, bounds, attrs):
    name, x = f"FakeQuantWithMinMax{form}", f32([[-1.5], [-0.95], [0.5], [2.05]])
    assert_close(run_op(name, x, *bounds, num_bits=2, **attrs).ravel(), [-1, -1, 1, 2])
    assert_decomposes(name, x, *bounds, num_bits=2, **attrs)
    inputs = [tl.Graph().constant(x)]
    inputs += [inputs[0].graph.constant(bound) for bound in bounds]
    y = getattr(tl.raw_ops, name)(*inputs, num_bits=2, **attrs)
    with tl.Session(y.graph, engine="reference") as session:
        dx, *d_bounds = session.run(tl.gradients(y, inputs, inputs[0]))
    assert_close(dx.ravel(), [0, -0.95, 0.5, 0])
    assert [d.item() for d in d_bounds] == pytest.approx([-1.5, 2.05][: len(bounds)])


def test_quantize_and_dequantize():
    x, bounds, expected = f32([-5, -0.5, 0.6, 1.5, 9]), (f32(-4), f32(4)), [-4, 0, 1, 2, 3]
    attrs = {"range_given": True, "num_bits": 3}
    assert_close(
        run_op("QuantizeAndDequantize", x, input_min=-4.0, input_max=3.0, **attrs), expected
    )
    assert_close(run_op("QuantizeAndDequantizeV2", x, f32(-4), f32(3), **attrs), expected)
    assert_close(run_op("QuantizeAndDequantizeV3", x, f32(-4), f32(3), 3), expected)
    assert_close(run_op("QuantizeAndDequantizeV4", x, f32(-4), f32(3), **attrs), expected)
    assert_close(run_op("QuantizeAndDequantizeV4Grad", x, x, *bounds)[0], [0, -0.5, 0.6, 1.5, 0])


def test_uniform_conversions():
    halves, attrs = (f32(0.5), 3), scheme_attrs("")
    codes = run_op("UniformQuantize", f32([-99, -1.2, 4]), *halves, Tout=tl.qint8, **attrs)
    assert_close(codes, [-128, 1, 11])
    assert_close(
        run_op("UniformDequantize", codes, *halves, Tin=tl.qint8, Tout=f32, **attrs), [-65.5, -1, 4]
    )
    assert_close(
        run_op("UniformQuantizedClipByValue", np.int32(codes), 0, 9, *halves, T=I32, **attrs),
        [0, 1, 9],
    )
    attrs = {"Tin": tl.qint8, "Tout": tl.qint8} | scheme_attrs("input_") | scheme_attrs("output_")
    assert_close(run_op("UniformRequantize", codes, *halves, f32(0.25), 0, **attrs), [-128, -4, 16])


def test_uniform_arithmetic():
    codes, halves, quarters = np.int8([[1, 11]]), (f32(0.5), 3), (f32(0.25), 0)
    attrs = scheme_attrs("lhs_") | scheme_attrs("rhs_") | scheme_attrs("output_")
    dot = run_op(
        "UniformQuantizedDot",
        codes,
        codes.T,
        *halves * 2,
        *quarters,
        Tin=tl.qint8,
        Tout=I32,
        **attrs,
    )
    assert_close(dot, [[17 * 4]])
    total = run_op(
        "UniformQuantizedAdd", *[np.int32(codes)] * 2, *halves * 2, *quarters, T=I32, **attrs
    )
    assert_close(total, [[-2 * 4, 8 * 4]])
