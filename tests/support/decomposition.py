"""Holds an op's decomposition against its kernel."""

import tensorlet as tl
from tests.support.ops import INPUT_FORMS, assert_close, bind_arrays, build


def assert_decomposes(op_type, *inputs, **attrs):
    """The op does not decline, and its spelling has the same static shapes and values."""
    flat, attrs = bind_arrays(op_type, inputs, attrs)
    op = build(op_type, flat, attrs, INPUT_FORMS["values"])
    with op.graph.as_default():
        found = op.rules.decompose(*op.signature.group_inputs(op.inputs, op.attrs))
    assert found is not None, "it declined"
    spelled = [found] if op.signature.has_single_output else found
    with tl.Session(op.graph, engine="reference") as session:
        for new, old in zip(spelled, op.outputs, strict=True):
            assert (new.dtype, new.spec.shape) == (old.dtype, old.spec.shape)
            assert_close(*session.run([new, old]))
