import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tensorlet as tl
from tensorlet import raw_ops as raw
from tensorlet.backends.cpu.kernels.winograd_filters import WinogradGradient
from tests.support.engines import assert_compiles_right, kernels_of, normal, targets

SAME = {"strides": [1] * 4, "padding": "SAME"}


def operands(x_shape, shape, **attrs):
    x = np.maximum(normal(*x_shape), 0)
    return x, normal(*raw.Conv2D(x, np.zeros(shape, "f"), **attrs).shape, seed=1) / 64


def is_transformed(plan):
    return any(isinstance(kernel, WinogradGradient) for kernel in kernels_of(plan))


def check(x, dy, shape, target=None, threads=(1,), **attrs):
    def step(x, dy, speed):
        return 0.9 * speed + raw.Conv2DBackpropFilter(x, shape, dy, **attrs)

    plan = assert_compiles_right(step, x, dy, normal(*shape), target=target, threads=threads)
    assert is_transformed(plan)


@settings(max_examples=3)
@given(
    targets,
    st.sampled_from([(3, 3), (1, 5), (5, 3), (3, 1)]),
    st.sampled_from([(1, 1), (2, 1)]),
    st.sampled_from(["SAME", "VALID"]),
    st.sampled_from([35, 80]),
    st.sampled_from([32, 70]),
)
def test_any_window(target, taps, dilations, padding, channels, filters):
    attrs = {"strides": [1] * 4, "padding": padding, "dilations": [1, *dilations, 1]}
    shape = (*taps, channels, filters)
    check(*operands((2, 29, 23, channels), shape, **attrs), shape, target, **attrs)


@pytest.mark.parametrize(("x_shape", "filters"), [((5, 31, 30, 24), 40), ((3, 7, 7, 150), 200)])
def test_the_bits_are_the_same_on_any_threads(x_shape, filters):
    shape = (3, 3, x_shape[3], filters)
    check(*operands(x_shape, shape, **SAME), shape, threads=(1, 2, 3), **SAME)


@pytest.mark.parametrize("value", [np.inf, np.nan, 1e30])
@pytest.mark.parametrize("is_input", [True, False])
def test_an_extreme_value_in_a_corner_reaches_only_its_own_taps(value, is_input):
    shape = (3, 3, 24, 40)
    x, dy = operands((5, 31, 30, 24), shape, **SAME)
    x = x + 1
    (x if is_input else dy)[1, 0, 0, 3] = value
    check(x, dy, shape, **SAME)


def test_a_huge_value_that_meets_only_zeros_leaves_no_trace():
    shape = (3, 3, 24, 40)
    x, dy = operands((5, 31, 30, 24), shape, **SAME)
    x[:, :, 26:], dy[:, :, 25:] = -1e9, 0
    check(x, dy, shape, **SAME)


def test_a_gradient_whose_sign_is_taken_has_direct_sums():
    shape = (3, 3, 24, 40)
    x, dy = (np.round(64 * x) for x in operands((5, 31, 30, 24), shape, **SAME))

    def step(x, dy):
        return raw.Sign(raw.Conv2DBackpropFilter(x, shape, dy, **SAME))

    assert not is_transformed(assert_compiles_right(step, x, dy))


def test_ordinary_data_is_not_summed_again():
    shape = (3, 3, 24, 40)
    x, dy = (np.round(64 * x) for x in operands((5, 31, 30, 24), shape, **SAME))
    gradient = tl.function(lambda x, dy: raw.Conv2DBackpropFilter(x, shape, dy, **SAME))(x, dy)
    assert (gradient.numpy() % 1).any()  # Direct sums would be whole numbers.
