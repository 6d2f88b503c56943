import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tensorlet import raw_ops as raw
from tests.support.engines import assert_compiles_right, left_to_numpy, normal, plan_of, targets

pairs = st.tuples(st.integers(1, 4), st.integers(1, 4))
paddings = st.sampled_from(["SAME", "VALID"])
channel_counts = st.sampled_from([1, 3, 16, 37, 70])


def of_maximum(x, **attrs):
    y = raw.MaxPool(x, **attrs)
    return raw.MaxPoolGrad(x, y, normal(*y.shape, seed=1), **attrs)


def of_filter(x, shape, **attrs):
    y = raw.DepthwiseConv2dNative(x, np.zeros(shape, "f"), **attrs)
    return raw.DepthwiseConv2dNativeBackpropFilter(x, shape, normal(*y.shape, seed=1), **attrs)


@settings(max_examples=25)
@given(targets, pairs, pairs, paddings, channel_counts)
def test_the_first_of_equal_maxima_takes_the_gradient(target, taps, strides, padding, channels):
    attrs = {"ksize": [1, *taps, 1], "strides": [1, *strides, 1], "padding": padding}
    x = np.round(normal(2, 7, 9, channels))
    assert_compiles_right(lambda x: of_maximum(x, **attrs), x, target=target)


@settings(max_examples=25)
@given(targets, pairs, st.integers(1, 3), paddings, channel_counts, st.booleans(), st.booleans())
def test_depthwise_filters(target, taps, step, padding, channels, dilates, doubles):
    attrs = {"strides": [1] * 4, "dilations" if dilates else "strides": [1, step, step, 1]}
    x, shape = normal(2, 10, 13, channels), [*taps, channels, 1 + doubles]
    assert_compiles_right(lambda x: of_filter(x, shape, padding=padding, **attrs), x, target=target)


def test_large_gradients_have_the_same_bits_on_any_threads():
    attrs = {"strides": [1, 2, 2, 1], "padding": "SAME"}

    def function(x):
        return of_maximum(x, ksize=[1, 3, 3, 1], **attrs), of_filter(x, [3, 3, 200, 1], **attrs)

    for batch in (1, 3):
        assert_compiles_right(function, normal(batch, 40, 40, 200), threads=(1, 2, 5))


def test_the_gradient_of_an_average_over_three_dimensions():
    attrs = {"ksize": [1, 3, 2, 3, 1], "strides": [1, 2, 1, 2, 1], "padding": "SAME"}
    shape, dy = [2, 5, 4, 6, 3], normal(2, 3, 4, 3, 3)
    assert_compiles_right(lambda dy: raw.AvgPool3DGrad(shape, dy, **attrs), dy)


def test_the_gradient_of_a_filter_repays_compiling_alone():
    attrs, x = {"strides": [1] * 4, "padding": "SAME"}, normal(1, 9, 9, 2)
    for backward, outputs in (
        (raw.DepthwiseConv2dNativeBackpropFilter, 1),
        (raw.Conv2DBackpropFilter, 2),
    ):
        plan = plan_of(
            lambda x, f=backward, n=outputs: f(x, [3, 3, 2, n], x, **attrs), x, engine="auto"
        )
        assert not left_to_numpy(plan)
