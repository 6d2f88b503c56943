import pytest

from tensorlet import raw_ops as raw
from tests.support.engines import assert_compiles_right, normal, regions_of, steps_of


def count_steps(function, *arrays):
    (region,) = regions_of(assert_compiles_right(function, *arrays))
    return len(steps_of(region))


def test_an_activation_joins_its_product_across_a_reshape():
    def function(x, other):
        y = raw.MatMul(x, normal(8, 24)) * normal(6, 1) + normal(24)
        return raw.Erf(raw.Reshape(y, [2, 3, 24])) + other

    assert count_steps(function, normal(6, 8), normal(2, 3, 24)) == 1


@pytest.mark.parametrize("shape", [(6, 24), (3, 2, 24), (1, 6, 1, 24), (12, 12), (144,)])
def test_operands_keep_their_places_across_a_reshape(shape):
    def function(x, y):
        z = raw.Transpose(x, [1, 0, 2]) * normal(2, 1, 1) + y - normal(3, 24) * normal(1, 1, 1)
        return raw.Reshape(z, shape) * normal(shape[0], *[1] * (len(shape) - 1))

    assert_compiles_right(function, normal(3, 2, 24), normal(2, 1, 24))


def test_a_norm_before_a_reshape():
    def function(x):
        return raw.Tanh(raw.Reshape(x - raw.Mean(x, [2], keep_dims=True), [6, 24])) * normal(6, 1)

    assert count_steps(function, normal(2, 3, 24)) == 1
