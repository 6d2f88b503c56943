"""Assignments of a variable's own value, which every export of Keras on JAX makes."""

import pytest

import tensorlet as tl
from tensorlet import raw_ops as raw
from tensorlet.passes.inline import inline
from tensorlet.runtime.runtime import Runtime
from tests.support.engines import body_of, normal


@pytest.mark.parametrize(("changes", "assignments"), [(False, 0), (True, 2)])
def test_a_write_back_is_dropped_unless_the_variable_has_changed(changes, assignments):
    def function():
        handle = raw.VarHandleOp(dtype=tl.float32, shape=[], shared_name="state")
        old = raw.ReadVariableOp(handle, dtype=tl.float32)
        add, last = old.graph.add_operation, old.op
        for value in [old + 1, old] if changes else [old]:
            last = add("AssignVariableOp", [handle, value], control_inputs=[last])
        return add("Identity", [old], control_inputs=[last]).outputs[0]

    linear = inline(body_of(function), Runtime().context)
    assert [op.type for op in linear.targets].count("AssignVariableOp") == assignments


@pytest.mark.parametrize(("assigns", "assignments"), [(False, 0), (True, 1)])
def test_a_loop_in_between_matters_only_if_it_assigns(assigns, assignments):
    state = tl.Variable(1.0)

    def step(x):
        if assigns:
            state.assign(x)
        return (x + 1,)

    @tl.function
    def write_back(x):
        old = state.read_value()
        (y,) = tl.while_loop(lambda x: x < 5, step, (x,))
        state.assign(old)
        return y

    linear = inline(body_of(write_back, normal()), Runtime().context)
    assert [op.type for op in linear.targets].count("AssignVariableOp") == assignments
