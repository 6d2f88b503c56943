import numpy as np
import pytest

from tensorlet import raw_ops as raw
from tests.support.engines import assert_compiles_right, normal


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
@pytest.mark.parametrize("suffix", ["", "3D"])
def test_a_compiled_pick_takes_the_first_of_equal_maxima(suffix, padding):
    depth = [2] if suffix else []
    attrs = {"ksize": [1, *depth, 3, 2, 1], "strides": [1, *depth, 2, 1, 1], "padding": padding}
    x, values = np.minimum(normal(2, 2, *depth, 7, 6, 5).round(), 0)
    y = getattr(raw, f"MaxPool{suffix}")(x, **attrs).numpy()
    x.flat[::11] = np.nan
    pick = getattr(raw, f"MaxPool{suffix}GradGrad")
    assert_compiles_right(lambda *inputs: pick(*inputs, **attrs), x, y, values + normal(*x.shape))
