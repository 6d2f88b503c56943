import numpy as np
import pytest

from tensorlet import raw_ops as raw
from tensorlet.passes.rewriter import schedule
from tensorlet.passes.simplify import Simplifier
from tensorlet.runtime.runtime import Runtime
from tests.support.engines import body_of


def large_nodes_after(function, x):
    """The types of the nodes that still work on a whole tensor; the result must be the same."""
    runtime, body = Runtime(engine="reference"), body_of(function, x)
    simple = Simplifier().rewrite(body)
    np.testing.assert_array_equal(*(runtime.prepare(each).run([x])[0] for each in (simple, body)))
    return [op.type for op in schedule(simple) if op.inputs and op.outputs[0].spec.size > 256]


def multiply(x, y):
    limits = np.iinfo(x.dtype.dtype)
    attrs = {"out_type": x.dtype, "output_min": limits.min, "output_max": limits.max - 9}
    attrs |= {"x_zero_point": 3, "y_zero_point": 20, "output_zero_point": 11}
    return raw._LiteMul(x, y, multiplier=2**30 + 99, shift=-6, **attrs)


def values(dtype, *shape):
    return np.random.default_rng(shape).integers(0, 256, shape, np.uint8).view(dtype)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_a_chain_on_one_tensor_is_one_look_up(dtype):
    def function(x):
        swish = multiply(x, raw._LiteLookup(x, values(dtype, 256)))
        return raw._LiteLookup(multiply(swish, values(dtype, 1, 1)), values(dtype, 256)[::-1])

    assert large_nodes_after(function, values(dtype, 40, 50)) == ["_LiteLookup"]


def test_an_operand_that_varies_by_channel_is_no_table():
    x, gate = values(np.int8, 40, 50), values(np.int8, 50)
    assert large_nodes_after(lambda x: multiply(x, gate), x) == ["_LiteMul"]
