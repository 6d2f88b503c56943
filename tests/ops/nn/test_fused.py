import math

import numpy as np
import pytest

import tensorlet as tl
from tests.support.decomposition import assert_decomposes
from tests.support.numbers import Numbers
from tests.support.ops import assert_close, run_op

X = Numbers()(1, 4, 4, 2, dtype="float32")
W = Numbers(1)(2, 2, 2, 2, dtype="float32")
UNIT = {"strides": [1, 1, 1, 1], "padding": "VALID"}


@pytest.mark.parametrize(
    ("activation", "meaning"),
    [
        ("Relu6", lambda y: y.clip(0, 6)),
        ("LeakyRelu", lambda y: np.maximum(y, 0.1 * y)),
        ("GeluExact", np.vectorize(lambda y: y * (1 + math.erf(y / 2**0.5)) / 2)),
        ("GeluApproximate", lambda y: y / (1 + np.exp(-1.5957691 * (y + 0.044715 * y**3)))),
    ],
)
def test_matrix_product(activation, meaning):
    a, b, bias = X[0, 0], X[0, 1], X[0, 2, :, 0]
    attrs = {"fused_ops": ["BiasAdd", activation], "leakyrelu_alpha": 0.1, "transpose_b": True}
    assert_close(run_op("_FusedMatMul", a, b, [bias], **attrs), meaning(a @ b.T + bias))
    assert_decomposes("_FusedMatMul", a, b, [bias], **attrs)


def test_convolutions():
    scale, offset, mean, variance = vectors = list(abs(X[0, 0]))
    y = run_op("Conv2D", X, W, **UNIT)
    attrs = {"fused_ops": ["FusedBatchNorm"], "num_args": 4, **UNIT}
    expected = (y - mean) / np.sqrt(variance + 1e-4) * scale + offset
    assert_close(run_op("_FusedConv2D", X, W, vectors, [], **attrs), expected)
    assert_decomposes("_FusedConv2D", X, W, vectors, [], **attrs)
    attrs = {"fused_ops": ["BiasAdd", "Add"], "strides": [1] * 5, "padding": "VALID"}
    assert_close(
        run_op("_FusedConv3D", X[None], W[None], [offset, y[None]], **attrs)[0], 2 * y + offset
    )
    y = run_op(
        "_FusedDepthwiseConv2dNative", X, W[..., :1], [offset], fused_ops=["BiasAdd"], **UNIT
    )
    assert_close(y, run_op("DepthwiseConv2dNative", X, W[..., :1], **UNIT) + offset)


def test_an_unknown_step_is_refused_by_name():
    with pytest.raises(tl.errors.UnimplementedError, match="Mish"):
        run_op("_FusedMatMul", X[0, 0], W[0, 0], [W[0, 0, 0]], fused_ops=["BiasAdd", "Mish"])


def test_padding_and_resizing():
    pads, attrs = [[0, 0], [1, 2], [0, 1], [0, 0]], {"mode": "REFLECT", **UNIT}
    resized = run_op("ResizeBilinear", X, [6, 5])
    expected = run_op("Conv2D", np.pad(resized, pads, "reflect"), W, **UNIT)
    assert_close(run_op("FusedPadConv2D", resized, pads, W, **attrs), expected)
    assert_close(run_op("FusedResizeAndPadConv2D", X, [6, 5], pads, W, **attrs), expected)
    assert_decomposes("FusedResizeAndPadConv2D", X, [6, 5], pads, W, **attrs)
