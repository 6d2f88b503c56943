"""Cuts a body loose from its session, so that a tape or another graph can take it in."""

from collections.abc import Sequence
from dataclasses import dataclass

from tensorlet.autodiff.backprop import CUSTOM_GRADIENT
from tensorlet.core import registry
from tensorlet.core.context import KernelContext
from tensorlet.core.resources import Cell
from tensorlet.core.spec import Array, Spec
from tensorlet.eager.variable import Variable
from tensorlet.graph.body import Body
from tensorlet.graph.operation import Operation, Output
from tensorlet.graph.saved_gradients import has_saved_gradient
from tensorlet.graph.support import check_runnable
from tensorlet.passes.frames import structure_frames
from tensorlet.passes.inline import Inliner
from tensorlet.passes.rewriter import Values, guards_of, schedule

_GRADIENT_BARRIERS = frozenset({"StopGradient", "PreventGradient"})


@dataclass(frozen=True)
class Lifted:
    body: Body
    """A linear body whose last inputs are the handles of `variables`."""
    variables: Sequence[Variable]
    nodes: Sequence[Operation]
    """The body's nodes, in the order in which they run."""


def lift(body: Body, context: KernelContext) -> Lifted:
    """`body` with its calls inlined, and its variables of both kinds made into inputs."""
    lifter = _Lifter(context)
    linear = lifter.rewrite(structure_frames(body), [Spec(x.dtype) for x in body.inputs])
    inputs = [*linear.inputs, *lifter.handles.values()]
    variables = [Variable.of_cell(cell) for cell in lifter.handles]
    lifted = Body(linear.graph, inputs, linear.outputs, linear.targets)
    nodes = schedule(lifted)
    check_runnable(nodes, guards_of(lifted))
    return Lifted(lifted, variables, nodes)


class _Lifter(Inliner):
    def __init__(self, context: KernelContext) -> None:
        super().__init__(context)
        self.handles: dict[Cell, Output] = {}

    def visit(self, op: Operation, inputs: Sequence[Output]) -> Values:
        if op.type in _GRADIENT_BARRIERS or CUSTOM_GRADIENT in op.attrs or has_saved_gradient(op):
            return self.copy(op, self.read_inputs(op, inputs)).outputs
        if op.type == "PlaceholderWithDefault":
            # It is not fed, so the branch that a flag such as `is_training` rules out can go.
            return self.read_inputs(op, inputs)
        if op.type == "_RefToHandle" and inputs[0].op.type == "_HandleToRef":
            return inputs[0].op.inputs
        return super().visit(op, inputs)

    def handle(self, resource: Array, like: Output) -> Output:
        cell = resource.flat[0] if resource.size else None
        if not isinstance(cell, Cell):
            return super().handle(resource, like)
        if cell not in self.handles:
            spec = Variable.of_cell(cell).handle.spec
            self.handles[cell] = self.graph.insert_placeholder(spec, like.op.name)
        if not like.is_ref:
            return self.handles[cell]
        signature = registry.signature_of("_HandleToRef")
        attrs = {"T": like.dtype}
        return self.graph.insert(signature, attrs, like.op.name, [self.handles[cell]]).outputs[0]

    def read(self, source: Output | None) -> Output | None:
        if source is None or source.op.type != "_HandleToRef":
            return super().read(source)
        (handle,) = source.op.inputs
        return self.emit("ReadVariableOp", source.op.name, [handle], dtype=source.dtype)
