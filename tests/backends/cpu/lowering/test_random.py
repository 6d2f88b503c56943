import numpy as np
import pytest

from tensorlet import raw_ops as raw
from tensorlet.runtime.runtime import Runtime
from tests.support.engines import FLOAT_TARGETS, assert_compiles_right


@pytest.mark.parametrize("target", FLOAT_TARGETS, ids=lambda target: target.name)
@pytest.mark.parametrize("seed", [np.int32([-3, 7]), np.int64([2**40 + 1, -(2**50)])])
@pytest.mark.parametrize("shape", [[1], [3, 67], [300, 301]])
def test_uniform_numbers_are_those_of_the_reference(shape, seed, target):
    def draw(seed):
        return raw.StatelessRandomUniform(shape, seed)

    plan = assert_compiles_right(draw, seed, target=target, threads=(1, 3))
    np.testing.assert_array_equal(plan.sole_action(Runtime().context, [seed])[0], draw(seed))
