import numpy as np
import pytest

import tensorlet as tl
from tensorlet import raw_ops as raw
from tensorlet.runtime.runtime import Runtime
from tests.support.engines import assert_compiles_right, body_of, integer, normal, repeat, steps_of

W = normal(8, 8)


def reshaped(x, n):
    return tl.reshape(x @ W, [n, 8]) @ W


def reshaped_twice(x, n):
    return tl.reshape(tl.reshape(x @ W, [n, 4, 2]), [6, 8]) @ W


def reshaped_constant(x, n):
    return x @ W + tl.reshape(np.arange(6, dtype="f"), [n, 1])


def measured(x, n):
    return x @ W * tl.cast(tl.size(raw.Relu(tl.gather(x, n - 1) + 1)), tl.float32)


def zeroed(x, n):
    return x @ W + tl.zeros_like(tl.gather(x, n - 1))


def empty(x, n):
    return x @ W + tl.cast(tl.reduce_sum(tl.gather(tl.cast(x, tl.int32), n - 1)[:0]), tl.float32)


def measured_in_a_loop(x, n):
    return repeat(20, lambda i, y: [tl.tanh(measured(y, n) / 50)], x)[0]


@pytest.mark.parametrize("engine", ["reference", "compiled"])
@pytest.mark.parametrize(
    "function",
    [reshaped, reshaped_twice, reshaped_constant, measured, zeroed, empty, measured_in_a_loop],
)
def test_a_check_is_kept_though_the_result_is_known(function, engine):
    x = normal(6, 8)
    program = Runtime(engine=engine).prepare(body_of(function, x, integer(6)))
    assert program.run([x, integer(6)])[0].shape == (6, 8)
    with pytest.raises(tl.errors.InvalidArgumentError):
        program.run([x, integer(7)])


def test_what_cannot_fail_is_not_computed_only_to_be_measured():
    def function(x, ids):
        return x * tl.cast(tl.size(x @ W) + tl.size(ids + 1), tl.float32)

    plan = assert_compiles_right(function, normal(6, 8), np.arange(3))
    assert [step.label.ops for step in steps_of(plan.actions[0].region)] == ["Mul"]


def test_a_placeholder_that_is_only_measured_needs_no_value():
    graph = tl.Graph()
    ids = graph.placeholder(tl.int32, [5])
    assert tl.Session(graph).run(raw.Size(tl.gather(W, ids))) == 40
