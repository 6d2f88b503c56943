"""Turns the frames of TensorFlow 1 into While nodes.

A loop's nodes fall into three parts, each of which is what some of them need: the condition (what
LoopCond needs), the body (the NextIteration nodes) and the tail (the Exit nodes). A Switch on the
loop's condition just passes its value on in the body and in the tail. Every other Switch and Merge
stays as it is.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tensorlet.core import registry
from tensorlet.core.attrs import FunctionRef
from tensorlet.core.binding import complete_attrs
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.spec import Spec
from tensorlet.graph.body import ENTERS, EXITS, NEXT_ITERATIONS, Body, topological_order
from tensorlet.graph.function import Function
from tensorlet.graph.graph import Graph
from tensorlet.graph.operation import Operation, Output
from tensorlet.graph.tracing import READERS
from tensorlet.passes.frame_finder import Frame, Frames

_FRAME_OPS = ENTERS | EXITS | NEXT_ITERATIONS


def structure_frames(body: Body) -> Body:
    """`body` itself if it needs no frame; else an acyclic copy of the nodes that it needs."""
    nodes = body.nodes_in_order()
    if not any(op.type in _FRAME_OPS for op in nodes):
        return body
    frames = Frames(body, nodes)
    graph = _new_graph()
    inputs = [graph.insert_placeholder(Spec(x.dtype), x.op.name) for x in body.inputs]
    part = _Part(frames, frames.root, graph)
    part.tensors.update(zip(body.inputs, inputs))
    part.fed.update(body.inputs)
    needed = set(nodes)
    part.copies.update({x.op: new.op for x, new in zip(body.inputs, inputs) if x.op not in needed})
    part.copy([*(y.op for y in body.outputs if y not in part.tensors), *body.targets])
    outputs = [part.tensors[y] for y in body.outputs]
    return Body(graph, inputs, outputs, [part.copies[op] for op in body.targets])


@dataclass(frozen=True)
class _Carried:
    """One argument of a While node. A reference variable travels as a handle."""

    head: Operation
    """The Merge of a loop variable, or the Enter of a value that stays the same."""
    is_handle: bool

    def pack(self, graph: Graph, value: Output) -> Output:
        if not self.is_handle:
            return value
        return _add(graph, "_RefToHandle", self.head.name, [value], T=value.dtype).outputs[0]

    def unpack(self, graph: Graph, value: Output) -> Output:
        if not self.is_handle:
            return value
        dtype = self.head.outputs[0].dtype
        return _add(graph, "_HandleToRef", self.head.name, [value], T=dtype).outputs[0]


class _Part:
    """Copies nodes of one frame into a graph, and the frames within it as While nodes."""

    def __init__(
        self,
        frames: Frames,
        frame: Frame,
        graph: Graph,
        heads: Mapping[Operation, Output] | None = None,
        *,
        side: int | None = None,
        condition: "_Part | None" = None,
    ) -> None:
        """`heads` has the values of the Enter and loop Merge nodes. `side` is the output of the
        loop's Switch nodes that is live here; `condition` is the part that has run just before."""
        self.frames = frames
        self.frame = frame
        self.graph = graph
        self.heads = heads or {}
        self.side = side
        self.already_run = set() if condition is None else set(condition.copies)
        self.tensors: dict[Output, Output] = {}
        self.copies: dict[Operation, Operation] = {}
        self.fed: set[Output] = set()

    def copy(self, roots: Iterable[Operation]) -> None:
        for op in topological_order(roots, self._predecessors):
            if op not in self.copies:
                self._copy_node(op)

    def _sources(self, op: Operation) -> Sequence[Output]:
        if op in self.frames.exited:
            frame = self.frames.exited[op]
            return [self._entering(frame, enter) for enter in frame.enters]
        if op.type in ENTERS or op in self.frame.variables:
            return []
        return op.inputs[:1] if self.frame.is_loop_switch(op) else op.inputs

    def _entering(self, frame: Frame, enter: Operation) -> Output:
        """What an Enter brings in. In TensorFlow a variable's `read` shares its memory, so a loop
        that assigns the variable finds the new value there on its next iteration."""
        source = enter.inputs[0]
        if not enter.attrs["is_constant"] or source.op.type != "Identity" or source in self.fed:
            return source
        variable = source.op.inputs[0]
        is_assigned = any(x.type == "RefEnter" and x.inputs[0] is variable for x in frame.enters)
        return variable if is_assigned and not source.op.control_inputs else source

    def _controls(self, op: Operation) -> Sequence[Operation]:
        if op.type in ENTERS:
            return []
        waiting = self.frames.exited[op].enters if op in self.frames.exited else [op]
        controls = [other for node in waiting for other in node.control_inputs]
        if op in self.already_run and op not in self.frame.variables:
            return controls
        return [other for other in controls if other not in self.already_run]

    def _predecessors(self, op: Operation) -> list[Operation]:
        if op in self.copies:
            return []
        if op in self.frames.exited and op is not self.frames.exited[op].exits[0]:
            return self.frames.exited[op].exits[:1]
        return [*(x.op for x in self._sources(op) if x not in self.tensors), *self._controls(op)]

    def _value(self, source: Output) -> Output:
        if source not in self.tensors:
            is_switch = self.frame.is_loop_switch(source.op)
            reason = "is used on the wrong side of the condition" if is_switch else "is not known"
            raise self.frame.fault(source.op, f"{source.name!r} {reason}")
        return self.tensors[source]

    def _copy_node(self, op: Operation) -> None:
        inputs = [self._value(source) for source in self._sources(op)]
        controls = [self.copies[other] for other in self._controls(op)]
        if op in self.frames.exited:
            self._copy_frame(self.frames.exited[op], inputs, controls)
        elif op.type in ENTERS or op in self.frame.variables:
            if op not in self.heads:
                raise self.frame.fault(op, "it feeds only the first iteration, and not a Merge")
            self._forward(op.outputs[0], self.heads[op], controls)
        elif self.frame.is_loop_switch(op):
            if self.side is None:
                raise self.frame.fault(op, "the loop's condition depends on itself")
            self._forward(op.outputs[self.side], inputs[0], controls)
        elif op.type in NEXT_ITERATIONS or op.type == "LoopCond":
            self._forward(op.outputs[0], inputs[0], controls)
        else:
            if op in self.already_run and _must_run_once(op):
                raise self.frame.fault(op, "both the condition and the rest use its result")
            new = self.copies[op] = self.graph.insert_like(op)
            new.connect(inputs, controls)
            for output, value in zip(op.outputs, new.outputs):
                self.tensors.setdefault(output, value)

    def _forward(self, output: Output, value: Output, controls: Sequence[Operation]) -> None:
        op_type = "RefIdentity" if output.is_ref and value.is_ref else "Identity"
        new = _add(self.graph, op_type, output.op.name, [value], controls, T=value.dtype)
        self.copies[output.op] = new
        self.tensors.setdefault(output, new.outputs[0])

    def _copy_frame(self, frame: Frame, inputs: list[Output], controls: list[Operation]) -> None:
        entered = dict(zip(frame.enters, inputs))
        if frame.variables:
            tail = self._add_while(frame, entered, controls)
        else:
            tail = _Part(self.frames, frame, self.graph)
            for enter, value in entered.items():
                tail._forward(
                    enter.outputs[0], value, [self.copies[c] for c in enter.control_inputs]
                )
        for op in frame.exits:
            waits_for = [other for other in op.control_inputs if other not in tail.already_run]
            tail.copy([op.inputs[0].op, *waits_for])
            value = tail._value(op.inputs[0])
            self._forward(op.outputs[0], value, [tail.copies[other] for other in waits_for])

    def _add_while(
        self, frame: Frame, entered: Mapping[Operation, Output], controls: list[Operation]
    ) -> "_Part":
        """Adds the node, and returns the part that goes on from its results."""
        if len(frame.conditions) != 1:
            found = len(frame.conditions)
            raise frame.fault(next(iter(frame.variables)), f"it has {found} LoopCond nodes, not 1")
        initial = {merge: entered[enter] for merge, (enter, _) in frame.variables.items()}
        initial |= {enter: x for enter, x in entered.items() if enter.attrs["is_constant"]}
        aliased = {op for op in frame.enters if self._entering(frame, op) is not op.inputs[0]}
        carried = [
            _Carried(op, x.is_ref and (op.outputs[0].is_ref or op in aliased))
            for op, x in initial.items()
        ]
        inputs = [item.pack(self.graph, initial[item.head]) for item in carried]

        def start(graph: Graph, values: Sequence[Output], **options: Any) -> _Part:
            heads = {item.head: item.unpack(graph, x) for item, x in zip(carried, values)}
            return _Part(self.frames, frame, graph, heads, **options)

        graph, arguments = _function_graph(inputs)
        condition = start(graph, arguments)
        condition.copy(frame.conditions)
        proceeds = condition.tensors[frame.conditions[0].outputs[0]]
        test = Function(f"{frame.name}/cond", Body(graph, arguments, [proceeds]))

        graph, arguments = _function_graph(inputs)
        iteration = start(graph, arguments, side=1, condition=condition)
        ends = [next_iteration for _, next_iteration in frame.variables.values()]
        iteration.copy(ends)
        updated = [
            item.pack(graph, iteration.tensors[end.outputs[0]]) for item, end in zip(carried, ends)
        ]
        body = Function(
            f"{frame.name}/body", Body(graph, arguments, updated + arguments[len(ends) :])
        )

        is_stateful = test.signature.is_stateful or body.signature.is_stateful
        loop = _add(
            self.graph,
            "While" if is_stateful else "StatelessWhile",
            frame.name,
            inputs,
            controls,
            T=tuple(x.dtype for x in inputs),
            cond=FunctionRef(test.name, function=test),
            body=FunctionRef(body.name, function=body),
        )
        return start(self.graph, loop.outputs, side=0, condition=condition)


def _new_graph() -> Graph:
    graph = Graph()
    graph.checks_shapes = False
    return graph


def _function_graph(inputs: Sequence[Output]) -> tuple[Graph, list[Output]]:
    graph = _new_graph()
    return graph, [graph.insert_placeholder(Spec(x.dtype), "argument") for x in inputs]


def _add(
    graph: Graph,
    op_type: str,
    name: str,
    inputs: Sequence[Output],
    controls: Sequence[Operation] = (),
    **attrs: Any,
) -> Operation:
    signature = registry.signature_of(op_type)
    complete_attrs(signature, attrs)
    return graph.insert(signature, attrs, name, inputs, controls)


def _must_run_once(op: Operation) -> bool:
    if op.type in READERS or op.type.startswith("Ref"):
        return False
    return op.signature.is_stateful or op.signature.has_ref
