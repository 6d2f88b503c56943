import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tensorlet import raw_ops as raw
from tests.support.engines import assert_compiles_right, kernels_of, normal, targets

pairs = st.tuples(st.integers(1, 3), st.integers(1, 3))


def check(x_shape, shape, target=None, threads=(1,), **attrs):
    forward, backward = raw.Conv2D, raw.Conv2DBackpropFilter
    if len(shape) == 5:
        forward, backward = raw.Conv3D, raw.Conv3DBackpropFilterV2
    x = np.round(4 * normal(*x_shape))
    dy = np.round(4 * normal(*forward(x, np.zeros(shape, "f"), **attrs).shape, seed=1))

    def step(x, dy):
        return normal(shape[-1]) - 2 * backward(x, shape, dy, **attrs)

    plan = assert_compiles_right(step, x, dy, target=target, threads=threads)
    assert any(getattr(kernel, "has_step", False) for kernel in kernels_of(plan))


@settings(max_examples=8)
@given(
    targets, pairs, pairs, st.booleans(), st.sampled_from([1, 3, 20]), st.sampled_from([1, 16, 70])
)
def test_any_window(target, taps, steps, dilates, channels, filters):
    attrs = {"strides": [1] * 4, "padding": "VALID" if dilates else "SAME"}
    attrs["dilations" if dilates else "strides"] = [1, *steps, 1]
    check((2, 7, 9, channels), (*taps, channels, filters), target, **attrs)


@pytest.mark.parametrize("filters", [16, 100])
def test_many_pixels_are_summed_in_parts_with_the_same_bits_on_any_threads(filters):
    check((1, 67, 61, 8), (3, 3, 8, filters), threads=(1, 3), strides=[1] * 4, padding="SAME")


def test_three_dimensions():
    check((2, 9, 8, 11, 3), (3, 2, 3, 3, 5), strides=[1, 2, 1, 1, 1], padding="SAME")
