import numpy as np
import pytest

import tensorlet as tl
from tensorlet.backends.cpu.kernels.winograd import WinogradInput
from tensorlet.runtime.runtime import Runtime
from tests.support.engines import assert_compiles_right, body_of, kernels_of, normal, plan_of

X = normal(1, 32, 32, 32)
TRAINED = normal(3, 3, 32, 32)


def conv(x, filter):
    return tl.nn.conv2d(x, filter, 1, "SAME")


def uses_winograd(plan):
    return any(isinstance(kernel, WinogradInput) for kernel in kernels_of(plan))


@pytest.mark.parametrize(
    "filter", [np.ones_like(TRAINED), np.sign(TRAINED), np.round(TRAINED * 20) / 64]
)
def test_sums_of_whole_numbers_are_exact(filter):
    assert_compiles_right(lambda x: conv(x, filter), np.round(X * 3), tolerance=0)


@pytest.mark.parametrize(
    "filter",
    [
        np.sign(TRAINED) * normal(32),
        TRAINED * (np.arange(9) < 5).reshape(3, 3, 1, 1),
        TRAINED * np.eye(32, dtype="f"),
    ],
    ids=["binary with a scale for each filter", "causal", "diagonal"],
)
def test_a_designed_filter_is_summed_directly(filter):
    assert not uses_winograd(plan_of(lambda x: conv(x, filter), X))


@pytest.mark.parametrize(
    "consumer",
    [
        lambda y: y > 0,
        lambda y: tl.where(y * 2 + 1 >= 0, 1.0, -1.0),
        lambda y: tl.sign(tl.nn.max_pool2d(y, 2, 2, "VALID")),
        lambda y: tl.round(tl.reshape(y, [-1])),
        lambda y: tl.cast(tl.nn.relu(y), tl.int32),
    ],
)
def test_what_reaches_a_step_function_is_summed_directly(consumer):
    assert not uses_winograd(plan_of(lambda x: consumer(conv(x, TRAINED)), X))


@pytest.mark.parametrize(
    "consumer",
    [
        *(tl.nn.relu, tl.nn.relu6, tl.nn.elu, tl.nn.selu, tl.nn.gelu, tl.nn.silu),
        *(tl.nn.leaky_relu, tl.nn.softplus, lambda y: tl.reduce_mean(y, [1, 2]) > 0),
    ],
)
def test_an_ordinary_layer_keeps_winograd(consumer):
    assert uses_winograd(plan_of(lambda x: consumer(conv(x, TRAINED)), X))


@pytest.mark.parametrize(
    "filter",
    [TRAINED.astype("f2").astype("f"), np.round(TRAINED * 30) * 0.0123, TRAINED * (TRAINED > 0.7)],
    ids=["float16", "int8", "pruned"],
)
def test_a_compressed_filter_keeps_winograd(filter):
    assert uses_winograd(plan_of(lambda x: conv(x, filter), X))


def test_the_choice_follows_an_assigned_filter():
    filter, x = tl.Variable(TRAINED), np.round(X)
    layer = tl.function(lambda x: conv(x, filter))
    layer(x)
    filter.assign(np.sign(TRAINED))
    reference = Runtime(engine="reference").prepare(body_of(lambda x: conv(x, np.sign(TRAINED)), x))
    np.testing.assert_array_equal(layer(x), reference.run([x])[0])


@pytest.mark.parametrize("depth, filters", [(32, 32), (17, 70)])
def test_a_filter_that_is_fed_takes_winograd_too(depth, filters):
    x, filter = normal(2, 30, 32, depth), normal(3, 3, depth, filters)
    assert uses_winograd(plan_of(conv, x, filter))
    assert_compiles_right(conv, x, filter)
    filter[1, 1, 9, 3], filter[0, 2, 8, 5] = np.inf, np.nan
    assert_compiles_right(conv, x, filter)


@pytest.mark.parametrize(
    "filter",
    [np.ones_like(TRAINED), np.round(TRAINED * 20) / 64, TRAINED * np.eye(32, dtype="f")[:, ::-1]],
    ids=["ones", "whole numbers", "one channel each"],
)
def test_a_designed_filter_that_is_fed_is_summed_exactly(filter):
    x = np.zeros_like(X)
    x[:, ::3, ::3] = np.round(X[:, ::3, ::3] * 3)
    assert_compiles_right(conv, x, filter, tolerance=0)


def test_the_gradient_of_a_relu_keeps_winograd():
    def masked(x):
        return tl.raw_ops.ReluGrad(x * 2, tl.nn.relu(conv(x, TRAINED)))

    assert uses_winograd(plan_of(masked, X))
