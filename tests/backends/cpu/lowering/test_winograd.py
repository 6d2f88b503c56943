import numpy as np
import pytest

from tensorlet import raw_ops as raw
from tensorlet.backends.cpu.kernels.winograd_filters import WinogradFilter
from tests.support.engines import assert_compiles_right, kernels_of, normal


@pytest.mark.parametrize(
    ("x_shape", "shape"),
    [
        ((2, 21, 19, 35), (3, 3, 35, 70)),
        ((2, 20, 12, 40), (5, 1, 40, 33)),
        ((3, 8, 7, 200), (3, 3, 200, 203)),  # Too large to keep at all points.
    ],
)
def test_a_filter_that_is_fed_is_transformed_in_each_run(x_shape, shape):
    def layer(x, filter):
        return raw.Relu(raw.Conv2D(x, filter, strides=[1] * 4, padding="SAME"))

    x = normal(*x_shape)
    x[0, 0, 0, 0], x[1, 3, 3, 1] = np.inf, np.nan
    plan = assert_compiles_right(layer, x, normal(*shape, seed=1), threads=(1, 2))
    assert any(isinstance(kernel, WinogradFilter) for kernel in kernels_of(plan))
