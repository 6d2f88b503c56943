"""Differentiates the body of a function that a node calls.

The gradient needs values from inside the call, its *residuals*. Running the function again could
give others, since it may draw random numbers or assign variables. So, as in TensorFlow, the node
is given a copy of its function that returns them too.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from tensorlet.autodiff.backprop import backpropagate
from tensorlet.autodiff.cotangents import cotangent_spec
from tensorlet.core import dispatch, dtypes
from tensorlet.core.binding import complete_attrs, normalize_attrs
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import NotFoundError, UnimplementedError
from tensorlet.core.signature import OpSignature
from tensorlet.core.spec import Spec
from tensorlet.graph import attr_values
from tensorlet.graph.body import Body, topological_order
from tensorlet.graph.function import Function
from tensorlet.graph.graph import Graph
from tensorlet.graph.guards import SWITCHES, Guards
from tensorlet.graph.operation import Operation, Output
from tensorlet.graph.tracing import fresh_name
from tensorlet.passes.frames import structure_frames
from tensorlet.passes.rewriter import PlanGraph, has_effect

_HARMLESS = frozenset(
    {
        "Assert",
        "LookupTableFindV2",
        "ReadVariableOp",
        "ResourceGather",
        "VariableShape",
        "_HandleToRef",
    }
)


def can_run_again(op: Operation) -> bool:
    """Whether a second run changes nothing, and gives the same unless something is assigned."""
    assigns = op.signature.has_ref and op.type.startswith(("Assign", "Scatter", "Apply"))
    return op.type in _HARMLESS or not (op.signature.is_stateful or assigns)


class _LinearGraph(PlanGraph):
    """Keeps a linear body's order of effects, but takes new nodes as any graph does."""

    add_operation = Graph.add_operation  # type: ignore[assignment]


class BodyCopy:
    """A private copy of a function's body, for arguments of which `specs` is known."""

    def __init__(self, function: Function | None, specs: Sequence[Spec]) -> None:
        if function is None:
            raise NotFoundError("its function is not in the graph")
        body = structure_frames(function.body)
        self.graph = _LinearGraph() if isinstance(body.graph, PlanGraph) else Graph()
        self.graph.checks_shapes = False
        self.inputs = [
            self.graph.insert_placeholder(spec, x.op.name)
            for x, spec in zip(body.inputs, specs, strict=True)
        ]
        values = dict(zip(body.inputs, self.inputs))
        copies: dict[Operation, Operation] = {}
        self.guards = Guards()
        self.stand_ins: dict[Output, Output] = {}
        """For results on a Switch's branch that cannot be computed again: `_via_live_copy`."""
        self.live_copies: set[Operation] = set()
        """Merge nodes that always have a value: that of a node on a Switch's branch, or a dummy."""
        for op in body.needed_nodes():
            copy = _copy_node(self.graph, op, values, copies)
            self.guards.add(copy)
            if op.type == "Identity" and op.inputs[0].dtype.is_bool and not op.control_inputs:
                # Guards know two Switch nodes for sides of one branch by their common predicate.
                values[op.outputs[0]] = copy.inputs[0]
            if self.guards.of_node(copy) and not can_run_again(op):
                self.stand_ins |= {y: self._via_live_copy(y) for y in copy.outputs}
                values |= {old: self.stand_ins[y] for old, y in zip(op.outputs, copy.outputs)}
        self.outputs = [values[y] for y in body.outputs]
        self.targets = [copies[op] for op in body.targets if op in copies]

    def _via_live_copy(self, y: Output) -> Output:
        """`y`, by way of a tensor that the function can return though the branch is not taken."""
        guard: Any = self.guards.of_output(y)
        if y.is_ref or not all(isinstance(predicate, Output) for predicate, _ in guard):
            return y
        first = len(self.graph.nodes)
        outermost_first = sorted(guard, key=lambda pair: (pair[0].op.index, pair[1]))
        with dispatch.isolated(self.graph):
            dummy = raw.FakeParam(dtype=y.dtype, shape=y.shape)
            others = [raw.Switch(dummy, test)[1 - side] for test, side in outermost_first]
            y = raw.Merge([y, *others])[0]
            self.live_copies.add(y.op)
            for test, side in outermost_first:
                y = raw.Switch(y, test)[side]
        for op in self.graph.nodes[first:]:
            self.guards.add(op)
        return y

    def needed_nodes(self) -> list[Operation]:
        return Body(self.graph, self.inputs, self.outputs, self.targets).needed_nodes()

    def function(self, more_inputs: Sequence[Output], more_outputs: Sequence[Output]) -> Function:
        inputs, outputs = [*self.inputs, *more_inputs], [*self.outputs, *more_outputs]
        return Function(fresh_name("forward"), Body(self.graph, inputs, outputs, self.targets))


class BodyDerivative(BodyCopy):
    """The copy, with the nodes of its gradient beside it. `replay` copies those to their place."""

    def differentiate(self, seeded: Sequence[int], wanted: Sequence[int]) -> list[Any]:
        """The cotangents of the inputs `wanted`, from new placeholders for the outputs `seeded`."""
        ys = [self.outputs[index] for index in seeded]
        self.dys = [self.graph.insert_placeholder(cotangent_spec(y), "dy") for y in ys]
        with dispatch.isolated(self.graph):
            xs = [self.inputs[index] for index in wanted]
            return backpropagate(self.needed_nodes(), zip(ys, self.dys), xs)

    def cut(self, results: Sequence[Output], steady: Collection[Output] = ()) -> list[Output]:
        """Settles what `replay` computes, and returns the forward tensors that it needs.

        What follows from constants and `steady` inputs alone is computed again instead.
        """
        guards, kept = self.guards, set(self.inputs)
        constant = set(steady)
        for op in self.needed_nodes():
            if op in self.live_copies:
                kept.update(op.outputs)
            elif guards.of_node(op) or op.type in SWITCHES:
                continue  # It may have no value, and then no function could return it.
            elif not has_effect(op) and constant.issuperset(op.inputs):
                constant.update(op.outputs)
            elif not _passes_handle_on(op):
                kept.update(op.outputs)
        given = kept.union(self.dys)

        def sources_of(tensors: Iterable[Output]) -> list[Output]:
            return [self.stand_ins.get(x, x) for x in tensors]

        def predecessors(op: Operation) -> list[Operation]:
            sources = [x.op for x in sources_of(op.inputs) if x not in given]
            return sources + [
                other
                for other in op.control_inputs
                if guards.of_node(other) and can_run_again(other)
            ]

        self._results = results = sources_of(results)
        self._nodes = topological_order((y.op for y in results if y not in given), predecessors)
        for op in self._nodes:
            if guards.of_node(op) and not can_run_again(op):
                message = "the gradient of a call cannot use its result from a Switch's branch"
                raise op.blame(UnimplementedError(message))
        used = [*results, *(x for op in self._nodes for x in op.inputs)]
        return [x for x in dict.fromkeys(used) if x in kept]

    def replay(self, forward: Mapping[Output, Any], dys: Sequence[Any]) -> list[Output]:
        """Adds the gradient to the current graph, given the values that `cut` asked for."""
        given = {**forward, **dict(zip(self.dys, dys, strict=True))}
        graph: Any = dispatch.builder_for(list(given.values()))
        needed = {*self._results, *(x for op in self._nodes for x in op.inputs)}
        values = {x: graph.convert(value) for x, value in given.items() if x in needed}
        copies: dict[Operation, Operation] = {}
        for op in self._nodes:
            for x in op.inputs:
                if x in self.stand_ins:
                    values[x] = values[self.stand_ins[x]]
            copy = _copy_node(graph, op, values, copies)
            for recorder in dispatch.state.recorders:
                recorder.record(copy)
        return [values[y] for y in self._results]


def _passes_handle_on(op: Operation) -> bool:
    is_identity = op.type == "Identity" and op.inputs[0].dtype is dtypes.resource
    return is_identity or op.type == "_HandleToRef"


def _copy_node(
    graph: Graph, op: Operation, values: dict[Output, Output], copies: dict[Operation, Operation]
) -> Operation:
    """Copies a node whose inputs are in `values`, and enters it there and in `copies`."""
    copy = copies[op] = graph.insert_like(op)
    controls = [copies[other] for other in op.control_inputs if other in copies]
    copy.connect([values[x] for x in op.inputs], controls)
    for old, new in zip(op.outputs, copy.outputs):
        values.setdefault(old, new)
    return copy


def extend_node(
    op: Operation,
    attrs: Mapping[str, Any],
    output_specs: Sequence[Spec],
    inputs: Sequence[Output] = (),
    signature: OpSignature | None = None,
) -> list[Output]:
    """Changes these attrs of a node, appends inputs and outputs, and returns the new outputs."""
    op.infer_specs()
    kept = op.attrs if signature is None else {}
    op.signature = signature or op.signature
    op.type = op.signature.name
    merged = {name: value for name, value in kept.items() if name != "_output_shapes"}
    merged |= normalize_attrs(op.signature, attrs)
    complete_attrs(op.signature, merged)
    op.attrs = merged
    op.forget_rules()
    op.connect(inputs)
    for name in op.signature.function_attrs:
        for ref in attr_values.function_refs(op.attrs[name]):
            op.graph.add_function(ref.function)

    first = len(op.outputs)
    added = [Output(op, first + index, spec.dtype) for index, spec in enumerate(output_specs)]
    op.outputs = [*op.outputs, *added]
    for output, spec in zip(added, output_specs):
        output.spec = spec.without_value()
    return added
