"""Checks what every pass must keep true."""

from tensorlet.core import shapes
from tensorlet.core.errors import InternalError
from tensorlet.graph.body import Body
from tensorlet.passes.rewriter import guards_of, has_effect, schedule


def verify(before: Body, after: Body) -> None:
    """`after` is linear and well typed, and takes and gives what `before` does."""
    for side in "inputs", "outputs":
        if [x.dtype for x in getattr(before, side)] != [x.dtype for x in getattr(after, side)]:
            raise InternalError(f"the dtypes of the {side} have changed")
    if before.graph.checks_shapes is after.graph.checks_shapes:
        for old, new in zip(before.outputs, after.outputs):
            if not shapes.are_compatible(old.spec.shape, new.spec.shape):
                raise InternalError(f"the result {old.name!r} was {old.spec}, and is {new.spec}")
    ordered, guards = set(after.targets), guards_of(after)
    for op in schedule(after):
        fault = None
        if any(other.graph is not after.graph for other in (op, *op.predecessors())):
            fault = "it reads a node of another graph"
        elif [x.dtype for x in op.inputs] != list(op.signature.input_dtypes(op.attrs)):
            fault = "its inputs do not have the dtypes that its attrs state"
        elif has_effect(op) and op not in ordered:
            fault = "it has an effect, but no place in the order of effects"
        elif op.control_inputs and not guards.touches(op):
            fault = "it has a control input that cannot be dead"
        if fault is not None:
            raise op.blame(InternalError(fault))
