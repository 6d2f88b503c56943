import numpy as np
import pytest

import tensorlet as tl
from tests.support.decomposition import assert_decomposes
from tests.support.numbers import Numbers
from tests.support.ops import assert_close, check_gradient, run_op

X, DY = Numbers()(2, 2, 3, 2, 3, dtype="float32")
SCALE, OFFSET, MEAN, VARIANCE = Numbers(1)(4, 3, dtype="float32", low=0.5)
VECTORS = (SCALE, OFFSET, MEAN, VARIANCE)
NORMALIZED = (X - MEAN) / np.sqrt(VARIANCE + 1e-4) * SCALE + OFFSET


@pytest.mark.parametrize("version", ["", "V2", "V3"])
def test_batch_norm(version):
    name = f"FusedBatchNorm{version}"
    assert_close(run_op(name, X, *VECTORS, is_training=False)[0], NORMALIZED)
    y, mean, variance, *_ = run_op(name, X, *VECTORS, exponential_avg_factor=0.25)
    rows = X.reshape(-1, 3)
    assert_close(y, (X - rows.mean(0)) / np.sqrt(rows.var(0) + 1e-4) * SCALE + OFFSET)
    assert_close(mean, 0.75 * MEAN + 0.25 * rows.mean(0))
    assert_close(variance, 0.75 * VARIANCE + 0.25 * rows.var(0, ddof=1))
    check_gradient(name, X, *VECTORS, wrt=(0, 1, 2))


@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
@pytest.mark.parametrize("is_training", [False, True])
def test_batch_norm_gradients_and_decompositions(layout, is_training):
    attrs = {"data_format": layout, "is_training": is_training}
    check_gradient("FusedBatchNormV3", X, *VECTORS, wrt=(0, 1, 2), **attrs)
    assert_decomposes("FusedBatchNormV3", X, *VECTORS, exponential_avg_factor=0.5, **attrs)
    inputs = (DY, X, SCALE, *run_op("FusedBatchNormV3", X, *VECTORS, **attrs)[3:])
    assert_decomposes("FusedBatchNormGradV3", *inputs, **attrs)
    wrt = (0, 2) if is_training else (0, 1, 2)
    check_gradient("FusedBatchNormGradV3", *inputs, wrt=wrt, outputs=(0, 1, 2), **attrs)


def test_second_derivative_in_training_follows_the_statistics():
    graph = tl.Graph()
    x, scale = graph.placeholder(tl.float32, X.shape), graph.constant(SCALE)
    y = tl.raw_ops.FusedBatchNormV3(x, scale, OFFSET, MEAN, VARIANCE)[0]
    slopes = tl.gradients(y * DY, [x, scale])
    [curvature] = tl.gradients([slopes[0] * X, slopes[1]], [x])
    with tl.Session(graph, engine="reference") as session:
        up, down = (session.run(slopes, {x: X + step * DY[::-1]}) for step in (0.01, -0.01))
        change = np.vdot(up[0] - down[0], X) + (up[1] - down[1]).sum()
        claimed = np.vdot(session.run(curvature, {x: X}), DY[::-1])
    assert claimed == pytest.approx(change / 0.02, rel=1e-2)


def test_global_normalization():
    name, inputs = "BatchNormWithGlobalNormalization", (X, MEAN, VARIANCE, OFFSET, SCALE)
    attrs = {"variance_epsilon": 1e-4, "scale_after_normalization": True}
    assert_close(run_op(name, *inputs, **attrs), NORMALIZED)
    check_gradient(name, *inputs, wrt=range(5), **attrs)
    assert_decomposes(name, *inputs, **attrs)


@pytest.mark.parametrize("beta", [0.5, 0.75, 1.0])
def test_local_response(beta):
    attrs = {"depth_radius": 1, "bias": 2.0, "alpha": 0.5, "beta": beta}
    x = np.float32([[[[1, 2, 3]]]])
    assert_close(run_op("LRN", x, **attrs), x / np.array([4.5, 9, 8.5]) ** beta)
    check_gradient("LRN", X, **attrs)
    assert_decomposes("LRN", X, **attrs)


def test_batch_norm_with_a_side_input_and_an_activation():
    attrs = {"is_training": False, "activation_mode": "Relu"}
    y = run_op("_FusedBatchNormEx", X, *VECTORS, [DY], **attrs)[0]
    assert_close(y, np.maximum(NORMALIZED + DY, 0))
    assert_decomposes("_FusedBatchNormEx", X, *VECTORS, [DY], **attrs)
