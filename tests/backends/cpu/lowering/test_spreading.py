import numpy as np
import pytest

from tensorlet import raw_ops as raw
from tensorlet.backends.cpu.kernels.reductions import FlagUnlessFinite
from tensorlet.runtime.runtime import Runtime
from tests.support.engines import assert_compiles_right, body_of, kernels_of, normal


def convolution(filters, stride, padding):
    def function(x):
        y = raw.Conv2D(x, normal(2, 9, 3, filters), strides=[1, 1, stride, 1], padding=padding)
        return raw.Relu(y + normal(filters))

    return function


@pytest.mark.parametrize(
    ("filters", "stride", "padding"), [(1, 1, "SAME"), (3, 1, "VALID"), (2, 2, "SAME")]
)
def test_few_filters_make_several_pixels_at_once(filters, stride, padding):
    function = convolution(filters, stride, padding)
    plan = assert_compiles_right(function, normal(2, 5, 32, 3), threads=(1, 2))
    assert FlagUnlessFinite() in kernels_of(plan)


@pytest.mark.parametrize("special", [np.inf, np.nan])
def test_a_special_value_reaches_only_its_own_windows(special):
    x = normal(1, 2, 32, 3)
    x[0, 0, 17, 1] = special
    (y,) = Runtime(engine="compiled").prepare(body_of(convolution(1, 1, "VALID"), x)).run([x])
    assert np.isfinite(np.delete(y, range(9, 18), 2)).all()
    assert not np.isfinite(y).all()


@pytest.mark.parametrize("op", [raw.Conv2DBackpropInput, raw.DepthwiseConv2dNativeBackpropInput])
@pytest.mark.parametrize("special", [np.inf, np.nan])
@pytest.mark.parametrize(("taps", "stride"), [(3, 2), (1, 2), (4, 3)])
def test_a_transposed_convolution_keeps_a_special_value_in_its_window(op, special, taps, stride):
    length = 4 * stride + taps
    filter = np.abs(normal(taps, taps, 2, 4 if op is raw.Conv2DBackpropInput else 2))

    def function(dy):
        return op(
            [1, length, length, 2], filter, dy, strides=[1, stride, stride, 1], padding="VALID"
        )

    dy = normal(1, 5, 5, 4)
    assert_compiles_right(function, dy)
    dy[0, 2, 2] = special
    (dx,) = Runtime(engine="compiled").prepare(body_of(function, dy)).run([dy])
    (expected,) = Runtime(engine="reference").prepare(body_of(function, dy)).run([dy])
    window = slice(2 * stride, 2 * stride + taps)
    np.testing.assert_array_equal(dx[0, window, window], special)
    np.testing.assert_allclose(dx, expected, atol=1e-5)
