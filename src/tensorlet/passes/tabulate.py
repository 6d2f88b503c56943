"""Turns 8-bit arithmetic on one tensor, such as a swish, into a single look-up."""

from collections.abc import Sequence

import numpy as np

from tensorlet.core.dispatch import raw
from tensorlet.graph.operation import Operation, Output

TABULATED = ("_LiteAdd", "_LiteMul", "_LiteRequantize", "_LiteLookup")
_FEWEST_ELEMENTS = 1024
"""More than a table has, so the nodes that compute one are left alone."""


def tabulated(op: Operation) -> Output | None:
    """f(x, g(x)) = table[x], where the table is what the same nodes make of every value."""
    result, is_look_up = op.outputs[0], op.type == "_LiteLookup"
    operands = op.inputs[:1] if is_look_up else op.inputs
    varying = [x for x in operands if not (x.op.type == "Const" and x.spec.size == 1)]
    sources = {_source_of(x) for x in varying}
    if len(sources) != 1 or (result.spec.size or 0) < _FEWEST_ELEMENTS or result.dtype.size > 1:
        return None
    (source,) = sources
    if not source.dtype.is_integer or source.dtype.size > 1:
        return None
    if source.spec.shape != result.spec.shape or (is_look_up and source is operands[0]):
        return None

    def on_every_value(x: Output) -> Output | np.ndarray:
        if x is source:
            return np.arange(source.dtype.min, source.dtype.max + 1).astype(source.dtype.dtype)
        return x.op.inputs[1] if x in varying else raw.Reshape(x, [1])

    inputs: Sequence[object] = [*map(on_every_value, operands), *op.inputs[len(operands) :]]
    attrs = {name: op.attrs[name] for name in op.signature.attrs if not name.startswith("T")}
    return raw._LiteLookup(source, getattr(raw, op.type)(*inputs, **attrs))


def _source_of(x: Output) -> Output:
    return x.op.inputs[0] if x.op.type == "_LiteLookup" else x
