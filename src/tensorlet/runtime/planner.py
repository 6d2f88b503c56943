"""Makes the plan of a linear body, for inputs of which something is known."""

from collections.abc import Callable, Container, Mapping, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any, Protocol

from tensorlet.core.resources import Cell
from tensorlet.core.spec import Array, Spec
from tensorlet.graph.body import Body
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.derived import DerivedNodes, DerivedValues
from tensorlet.passes.fold import Folder, stored_cell
from tensorlet.passes.guards import Guards
from tensorlet.passes.rewriter import guards_of, schedule
from tensorlet.runtime.plan import Plan, Step
from tensorlet.runtime.splitting import Split, split
from tensorlet.runtime.steps import FetchStep, GuardedStep, LoadStep, NodeStep, StoreStep
from tensorlet.runtime.support import check_runnable
from tensorlet.runtime.weights import Recipe, Source, Weights

if TYPE_CHECKING:
    from tensorlet.passes.staging import Stage
    from tensorlet.runtime.runtime import Runtime

_BYTES_PER_NODE = 2000


class BackEnd(Protocol):
    """What turns runs of nodes into single calls: the compiler, or XLA."""

    @property
    def fetch(self) -> Callable[[Any], Any] | None:
        """Brings a value to the host, if the back end's regions leave their results elsewhere."""

    @property
    def load(self) -> Callable[[Cell], Any] | None:
        """Gives the value of a variable, if that may be elsewhere too."""

    def lowerer(self) -> Folder: ...

    def partition(
        self, body: Body, nodes: Sequence[Operation], derived: Container[Operation]
    ) -> tuple[list["Stage"], dict[Operation, str]]: ...

    def step(
        self,
        nodes: Sequence[Operation],
        inputs: Sequence[Output],
        outputs: Sequence[Output],
        derived: DerivedValues,
        make_fallback: Callable[[], Plan],
    ) -> Any:
        """An Action whose `region` has `needs` and `set_weights`."""


def make_plan(
    runtime: "Runtime", body: Body, specs: Sequence[Spec], back_end: BackEnd | None
) -> tuple[Plan, Split | None]:
    """The plan, and what it leaves to be planned from its results. Without `back_end`: NumPy."""
    if back_end is None:
        folder = Folder(runtime.context)
        body = folder.rewrite(body, specs)
    else:
        from tensorlet.passes.simplify import Simplifier
        from tensorlet.passes.sparse_features import shorten_sparse_features
        from tensorlet.passes.subsample import subsample

        folder = back_end.lowerer()
        body = shorten_sparse_features(folder.rewrite(body, specs))
        body = subsample(Simplifier().rewrite(body))
    nodes, guards = schedule(body), guards_of(body)
    check_runnable(nodes, guards)
    derived = DerivedNodes(guards, folder.variables.written)
    derived.update(nodes)
    cut = None
    if back_end is not None and not folder.variables.may_write_any:
        cut = split(body, nodes, derived)
    if cut is not None:
        body = cut.head
        nodes = schedule(body)

    recipes: dict[Operation, Recipe] = {}
    for op in nodes:
        if op in derived:
            recipes[op] = runtime.weights.recipe(op, [(recipes[x.op], x.index) for x in op.inputs])
    fetch = None if back_end is None else back_end.fetch
    builder = _PlanBuilder(runtime.weights, recipes, guards, body.inputs, fetch)
    builder.plan.nbytes = _BYTES_PER_NODE * len(body.graph.nodes)
    builder.plan.cell_shapes = folder.variables.shapes
    builder.plan.writes_variables = bool(folder.variables.written or folder.variables.may_write_any)
    for op in body.targets:
        if op in recipes and op.outputs:
            builder.slot(op.outputs[0])  # It must run once, though nothing reads it.
    # Variables that the run writes are read before any effect.
    reads = [op for op in nodes if op.type == "_CellValue" and op not in derived]
    builder.add_reads(reads, None if back_end is None else back_end.load)
    work = [op for op in nodes if op.type != "_CellValue" and op not in derived]
    if back_end is None:
        builder.add_nodes(work)
    else:
        _add_stages(builder, back_end, body, work)
    return builder.finish(body.outputs), cut


def _add_stages(
    builder: "_PlanBuilder", back_end: BackEnd, body: Body, nodes: Sequence[Operation]
) -> None:
    stages, reasons = back_end.partition(body, nodes, builder.recipes)
    builder.plan.reasons = reasons
    stage_of = {op: stage for stage in stages for op in stage.nodes}
    crossing = {x for op in nodes for x in op.inputs if stage_of.get(x.op) is not stage_of[op]}
    crossing.update(body.outputs)
    for stage in stages:
        if not stage.is_compiled:
            builder.add_nodes(stage.nodes)
            continue
        read = dict.fromkeys(x for op in stage.nodes for x in op.inputs)
        inputs = [
            x for x in read if stage_of.get(x.op) is not stage and x.op not in builder.recipes
        ]
        outputs = [y for op in stage.nodes for y in op.outputs if y in crossing]
        builder.add_region(back_end, stage.nodes, inputs, outputs)


class _PlanBuilder:
    def __init__(
        self,
        weights: Weights,
        recipes: Mapping[Operation, Recipe],
        guards: Guards,
        inputs: Sequence[Output],
        fetch: Callable[[Any], Any] | None = None,
    ) -> None:
        self.plan = Plan(weights, inputs)
        self.recipes = recipes
        self.guards = guards
        self._weights = weights
        self._fetch = fetch
        self._from_outside = set(inputs)
        """The inputs and the regions' results, which may be on a device."""
        self._fetched: dict[Output, int] = {}
        self._fresh: set[Output] = set()
        """The results of regions on the host, which nothing outside the run holds."""
        self._stored: set[Output] = set()

    def __contains__(self, op: object) -> bool:
        return op in self.recipes

    def passes(self, test: Callable[[Array], Array], tensor: Output) -> bool:
        source = self._weights.transformed(test, [self._source(tensor)]), 0
        answer = self.plan.assumptions[source] = bool(self._weights.values([source])[0])
        return answer

    def add_nodes(self, nodes: Sequence[Operation]) -> None:
        def is_store(op: Operation) -> bool:
            return stored_cell(op) is not None and not self.guards.touches(op)

        for are_stores, group in groupby(nodes, is_store):
            (self._add_stores if are_stores else self._add_kernels)(list(group))

    def _add_stores(self, nodes: Sequence[Operation]) -> None:
        inputs = [self._host_slot(op.inputs[1]) for op in nodes]
        self.plan.steps.append(Step(StoreStep(nodes, self._fresh), inputs, []))
        self._stored.update(op.inputs[1] for op in nodes)

    def _add_kernels(self, nodes: Sequence[Operation]) -> None:
        plan = self.plan
        for op in nodes:
            plan.uses_numpy = True
            inputs = [self._host_slot(source) for source in op.inputs]
            outputs = [plan.slot(output) for output in op.outputs]
            if self.guards.touches(op):
                inputs += [plan.slot(other) for other in op.control_inputs]
                plan.steps.append(Step(GuardedStep(op), inputs, [*outputs, plan.slot(op)]))
            else:
                plan.steps.append(Step(NodeStep(op), inputs, outputs))

    def add_reads(self, nodes: Sequence[Operation], load: Callable[[Cell], Any] | None) -> None:
        values = [op.outputs[0] for op in nodes]
        if nodes:
            step = LoadStep(nodes, load or Cell.read)
            self.plan.steps.append(Step(step, [], list(map(self.slot, values))))
        self._from_outside.update(values)

    def add_region(
        self,
        back_end: BackEnd,
        nodes: Sequence[Operation],
        inputs: Sequence[Output],
        outputs: Sequence[Output],
    ) -> None:
        weights, recipes, guards = self._weights, self.recipes, self.guards

        def make_fallback() -> Plan:
            builder = _PlanBuilder(weights, recipes, guards, inputs)
            builder.add_nodes(nodes)
            return builder.finish(outputs)

        step = back_end.step(nodes, inputs, outputs, self, make_fallback)
        needed = [
            (weights.transformed(need.transform, [self._source(x) for x in need.sources]), 0)
            for need in step.region.needs
        ]
        self.plan.nbytes += getattr(step.region, "nbytes", 0)
        self.plan.subscribe(step.region.set_weights, needed)
        slots = [self.slot(x) for x in inputs], [self.plan.slot(y) for y in outputs]
        self.plan.steps.append(Step(step, *slots))
        self._from_outside.update(outputs)
        self._fresh.update(outputs if self._fetch is None else ())

    def finish(self, results: Sequence[Output]) -> Plan:
        plan = self.plan
        plan.finish([self.slot(output) for output in results])
        unshared = self._fresh.intersection(results) - self._stored
        plan.gives_fresh_results = len(unshared) == len(results) and not plan.uses_numpy
        return plan

    def slot(self, output: Output) -> int:
        if output.op in self.recipes:
            return self.plan.derived_slot(self._source(output))
        return self.plan.slot(output)

    def _host_slot(self, output: Output) -> int:
        if self._fetch is None or output not in self._from_outside:
            return self.slot(output)
        if output not in self._fetched:
            slot = self._fetched[output] = self.plan.slot((output, "on the host"))
            self.plan.steps.append(Step(FetchStep(self._fetch), [self.slot(output)], [slot]))
        return self._fetched[output]

    def _source(self, output: Output) -> Source:
        return self.recipes[output.op], output.index
