import pytest

import tensorlet as tl
from tensorlet import raw_ops as raw
from tests.support.engines import assert_compiles_right, normal, regions_of, steps_of


def gelu_and_gradient(x, dy):
    y = 0.5 * x * raw.Erfc(-x * 0.7071)
    return y, *tl.gradients(y, [x], dy)


@pytest.mark.parametrize(("rows", "kernels"), [(300, 3), (3, 5)])
def test_multiples_of_a_large_tensor_are_not_stored(rows, kernels):
    plan = assert_compiles_right(gelu_and_gradient, normal(rows, 256), normal(rows, 256, seed=1))
    assert len(steps_of(regions_of(plan)[0])) == kernels
