"""The driver of every pass: it copies a body into a new graph, node by node.

A pass's result is *linear*: its `targets` are the nodes with effects, in the order in which they
must run. That order replaces control edges, so pure nodes are free to be folded, moved and fused.
The only control edges left are those that can carry a dead signal.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from tensorlet.core import dispatch, dtypes, registry
from tensorlet.core.binding import bind
from tensorlet.core.dispatch import raw
from tensorlet.core.dtypes import DType
from tensorlet.core.lengths import array_of, holds_open
from tensorlet.core.spec import Array, Spec
from tensorlet.graph.body import Body
from tensorlet.graph.graph import Graph
from tensorlet.graph.guards import MERGES, SWITCHES, Guards
from tensorlet.graph.operation import Operation, Output

Values = Sequence[Any]
"""New Outputs, with None for one that is known to be dead."""

_INERT = frozenset({"NoOp", "ControlTrigger", "Const", "_Handle", "_RefHandle", "_CellValue"})
"""Ops that do nothing, and cannot fail, when they run for no result."""


class PlanGraph(Graph):
    """A graph that a pass builds. Shape faults wait for the run, which may never reach them."""

    checks_shapes = False

    def __init__(self) -> None:
        super().__init__()
        self.guards = Guards()
        self.settle: Callable[[Operation], Values] | None = None
        """While a pass runs: what stands for a node that one of its rules has just added."""
        self.device = ""
        """The placement of the node that is being visited, which new nodes take on."""
        self._default_name: str | None = None

    @contextmanager
    def naming(self, name: str) -> Iterator[None]:
        """New nodes take the name of the one that they replace, which errors then give."""
        outer, self._default_name = self._default_name, name
        try:
            yield
        finally:
            self._default_name = outer

    def convert(self, value: Any, dtype: DType | None = None) -> Output:
        """A constant may hold open lengths, as objects in an array."""
        if not holds_open(value) or dispatch.first_symbol(value) is not None:
            return super().convert(value, dtype)
        dtype = dtype or dtypes.int32
        if not dtype.is_integer:
            return raw.Cast(self.convert(value, dtypes.int64), DstT=dtype)
        return self.insert_constant(array_of(value, dtype.dtype), dtype)

    def add_operation(self, type: str, inputs: Any = (), attrs: Any = None, **_: Any) -> Any:
        signature = self.signature_of(type)
        sources, bound = bind(signature, inputs, attrs, self.convert)
        op = self.insert(signature, bound, self._default_name or type, sources)
        assert self.settle is not None
        return _Settled(op.attrs, self.settle(op))


class _Settled(NamedTuple):
    attrs: Mapping[str, Any]
    outputs: Values


def has_effect(op: Operation) -> bool:
    """Whether it matters when, and how often, this node runs."""
    if op.type in _INERT:
        return False
    if op.signature.is_stateful or op.signature.has_ref:
        return True
    rules = None if op.function else registry.find_rules(op.type)
    return rules is None or rules.needs_context


def schedule(body: Body) -> list[Operation]:
    """The needed nodes of a linear body, in an order in which they may run."""
    return list(body.nodes_with_targets_first)


def guards_of(body: Body) -> Guards:
    assert isinstance(body.graph, PlanGraph)
    return body.graph.guards


class Rewriter:
    """Subclasses override `visit`."""

    def __init__(self) -> None:
        self.graph = PlanGraph()
        self.effects: list[Operation] = []
        self.prefix = ""
        """What goes before the names of the nodes that are being inlined."""

    def rewrite(self, body: Body, specs: Sequence[Spec] | None = None) -> Body:
        """A linear body that computes the same, for inputs of which `specs` is known."""
        if specs is None:
            specs = [source.spec for source in body.inputs]
        self.graph.settle = lambda op: self.settle(self.adopt(op))
        with dispatch.isolated(self.graph):
            inputs = [
                self.graph.insert_placeholder(spec, source.op.name)
                for source, spec in zip(body.inputs, specs, strict=True)
            ]
            results = self.splice(body, [self.visit_input(*item) for item in enumerate(inputs)])
            outputs = [self.or_dead(new, old.dtype) for new, old in zip(results, body.outputs)]
        self.graph.settle = None
        return Body(self.graph, inputs, outputs, self.effects)

    def visit_input(self, index: int, placeholder: Output) -> Output:
        return placeholder

    def visit(self, op: Operation, inputs: Sequence[Output]) -> Values:
        """What stands for the outputs of a node that is sure to run."""
        return self.settle(self.copy(op, inputs))

    def settle(self, op: Operation) -> Values:
        """What stands for the outputs of a node of the new graph."""
        return op.outputs

    def splice(self, body: Body, inputs: Sequence[Output]) -> Values:
        """Adds the nodes of `body`, reading from `inputs`, and returns its results."""
        is_linear = isinstance(body.graph, PlanGraph)
        values: dict[Output, Any] = dict(zip(body.inputs, inputs, strict=True))
        # For nodes that may be dead: the new node, or None if it is known to be.
        doubtful: dict[Operation, Operation | None] = {}
        nodes = body.nodes_with_targets_first if is_linear else body.needed_nodes()
        awaited = {*body.targets, *(other for op in nodes for other in op.control_inputs)}
        graph, outer_device = self.graph, self.graph.device
        for op in nodes:
            graph.device = op.device or outer_device
            sources = [values[source] for source in op.inputs]
            controls = [doubtful[x] for x in op.control_inputs if x in doubtful] if doubtful else ()
            if controls or op.type in SWITCHES or not self.are_sure(sources):
                results = self._visit_branch(op, sources, controls, doubtful)
            elif op.type in MERGES:
                results = self._merged(op, sources[0], 0)
            else:
                results = self.visit(op, sources)
            if len(results) == len(op.outputs) == 1:
                values.setdefault(op.outputs[0], results[0])
            else:
                for old, new in zip(op.outputs, results, strict=True):
                    values.setdefault(old, new)
            if op in awaited and op.callee is None and not has_effect(op):
                self._keep_alive(results)
        self.graph.device = outer_device
        return [self.read(values[output]) for output in body.outputs]

    def copy(
        self, op: Operation, inputs: Sequence[Output], controls: Sequence[Operation] = ()
    ) -> Operation:
        new = self.graph.insert(op.signature, op.attrs, self.prefix + op.name, inputs, controls)
        new.origin = op.origin
        if isinstance(op.graph, PlanGraph):
            new.learn_from(op)
        return self.adopt(new)

    def adopt(self, op: Operation) -> Operation:
        """Takes note of a node that was just added to the new graph."""
        op.device = self.graph.device
        self.graph.guards.add(op)
        if has_effect(op):
            self.effects.append(op)
        return op

    def emit(self, op_type: str, name: str, inputs: Sequence[Output] = (), **attrs: Any) -> Output:
        """Adds a node of one output, with attrs that are whole and in their inner form."""
        signature = registry.signature_of(op_type)
        return self.adopt(self.graph.insert(signature, attrs, name, inputs)).outputs[0]

    def constant(self, value: Array, dtype: DType, name: str) -> Output:
        return self.graph.insert_constant(value, dtype, self.prefix + name)

    def read(self, source: Any) -> Any:
        """The value of a tensor that may be a reference variable."""
        if source is None or not source.is_ref:
            return source
        return self.emit("_ReadRef", source.op.name, [source], T=source.dtype)

    def or_dead(self, source: Output | None, dtype: DType) -> Output:
        return self.emit("_Dead", "dead", T=dtype) if source is None else source

    def _is_sure(self, source: Output | None) -> bool:
        guards = self.graph.guards
        return source is not None and (guards.is_empty or not guards.of_output(source))

    def are_sure(self, sources: Values) -> bool:
        if not self.graph.guards.is_empty:
            return all(map(self._is_sure, sources))
        return id(None) not in map(id, sources)

    def _keep_alive(self, results: Values) -> None:
        """A pure node that must run still can fail, so it counts as an effect."""
        for op in dict.fromkeys(result.op for result in results if result is not None):
            if op.inputs and not has_effect(op):
                self.effects.append(op)

    def _visit_branch(
        self,
        op: Operation,
        sources: Values,
        controls: Sequence[Any],
        doubtful: dict[Operation, Operation | None],
    ) -> Values:
        """Visits a Switch, or a node that a dead value may reach."""
        if op.type == "ControlTrigger":
            return []
        if op.type in MERGES:
            for index, source in enumerate(sources):
                if self._is_sure(source):
                    return self._merged(op, source, index)
            is_dead = all(source is None for source in sources)
            sources, controls = [self.or_dead(x, op.inputs[0].dtype) for x in sources], []
        else:
            is_dead = any(item is None for item in (*sources, *controls))
        if is_dead:
            doubtful[op] = None
            return [None] * len(op.outputs)

        sources = self.read_inputs(op, sources)
        if op.type in SWITCHES and not controls and self.are_sure(sources):
            predicate = sources[1].spec.value
            if predicate is not None and predicate.shape == ():
                return [None, sources[0]] if predicate else [sources[0], None]
        new = self.visit_guarded(op, sources, controls)
        if self.graph.guards.of_node(new):
            doubtful[op] = new
        return new.outputs

    def visit_guarded(
        self, op: Operation, inputs: Sequence[Output], controls: Sequence[Operation]
    ) -> Operation:
        return self.copy(op, inputs, controls)

    def read_inputs(self, op: Operation, sources: Values) -> Values:
        """The inputs as this node takes them; only the first pass has anything to do here."""
        return sources

    def _merged(self, op: Operation, source: Output, index: int) -> Values:
        chosen = source if op.outputs[0].is_ref else self.read(source)
        return [chosen, self.graph.convert(index, op.outputs[1].dtype)]
