import numpy as np
import pytest

from tensorlet import raw_ops as raw
from tensorlet.compiler.kernels.reductions import RequireFinite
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
    assert RequireFinite() in kernels_of(plan)


@pytest.mark.parametrize("special", [np.inf, np.nan])
def test_a_special_value_reaches_only_its_own_windows(special):
    x = normal(1, 2, 32, 3)
    x[0, 0, 17, 1] = special
    (y,) = Runtime(engine="compiled").prepare(body_of(convolution(1, 1, "VALID"), x)).run([x])
    assert np.isfinite(np.delete(y, range(9, 18), 2)).all()
    assert not np.isfinite(y).all()
