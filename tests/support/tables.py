"""Tables of op calls, and the checks that run over them."""

import numpy as np
import pytest

import tensorlet as tl
from tests.support.ops import INPUT_FORMS, assert_close, bind_arrays, build, run_op


class Call:
    """An op with its inputs and attrs."""

    def __init__(self, op_type, *inputs, **attrs):
        self.op_type, self.inputs, self.attrs = op_type, inputs, attrs

    def run(self):
        return run_op(self.op_type, *self.inputs, **self.attrs)


def over(names, rows):
    """Parametrises a test by rows that each begin with a Call."""
    return pytest.mark.parametrize(names, rows, ids=[row[0].op_type for row in rows])


def longs(values):
    return np.array(values, np.int64)


def noise(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def assert_gives(call, expected):
    """`expected` is a tuple if the op has several results."""
    results = call.run()
    if not isinstance(expected, tuple):
        results, expected = [results], [expected]
    for got, want in zip(results, expected, strict=True):
        assert_close(got, want)


def assert_rejects(call, message):
    with pytest.raises(tl.errors.InvalidArgumentError, match=message):
        call.run()


def assert_decomposes(call):
    """The op's decomposition has the static shapes and the values of the op itself."""
    flat, attrs = bind_arrays(call.op_type, call.inputs, call.attrs)
    op = build(call.op_type, flat, attrs, lambda graph, x: graph.constant(x.value, x.dtype))
    with op.graph.as_default():
        parts = op.rules.decompose(*op.signature.group_inputs(op.inputs, attrs))
    parts = [parts] if op.signature.has_single_output else parts
    assert [y.spec.shape for y in parts] == [y.spec.shape for y in op.outputs]
    with tl.Session(op.graph, engine="reference") as session:
        for got, want in zip(session.run(parts), session.run(op.outputs), strict=True):
            assert_close(got, want)


def assert_gradient_needs_no_static_facts(call, wrt, output=0):
    """The gradient is the same whether everything about the inputs is known, or nothing."""
    flat, attrs = bind_arrays(call.op_type, call.inputs, call.attrs)
    found = []
    for form in ("values", "dtypes"):
        op = build(call.op_type, flat, attrs, INPUT_FORMS[form])
        y = op.outputs[output]
        gradients = tl.gradients(y * y, [op.inputs[index] for index in wrt])
        feeds = {source: x.value for source, x in zip(op.inputs, flat) if form == "dtypes"}
        with tl.Session(op.graph, engine="reference") as session:
            found.append(session.run([op.graph.convert(g) for g in gradients], feeds))
    for got, want in zip(*found, strict=True):
        assert_close(got, want)
