"""Makes the plan of a linear body, for inputs of which something is known."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from tensorlet.core.spec import Spec
from tensorlet.graph.body import Body
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.derived import DerivedNodes
from tensorlet.passes.fold import Folder
from tensorlet.passes.guards import Guards
from tensorlet.passes.rewriter import guards_of, schedule
from tensorlet.runtime.compiled import RegionStep
from tensorlet.runtime.plan import Plan, Step
from tensorlet.runtime.splitting import Split, split
from tensorlet.runtime.steps import GuardedStep, NodeStep
from tensorlet.runtime.support import check_runnable
from tensorlet.runtime.weights import Recipe, Source, Weights

if TYPE_CHECKING:
    from tensorlet.compiler.native.target import Target
    from tensorlet.compiler.region import Region
    from tensorlet.runtime.runtime import Runtime


def make_plan(
    runtime: "Runtime", body: Body, specs: Sequence[Spec], target: "Target | None"
) -> tuple[Plan, Split | None]:
    """The plan, and what it leaves to be planned from its results. No target: no compiling."""
    if target is None:
        folder = Folder(runtime.context)
        body = folder.rewrite(body, specs)
    else:
        from tensorlet.compiler.partition import compiles_as_loop
        from tensorlet.passes.loops import LoopLowerer
        from tensorlet.passes.simplify import Simplifier
        from tensorlet.passes.sparse_features import shorten_sparse_features
        from tensorlet.passes.subsample import subsample

        folder = LoopLowerer(runtime.context, compiles_as_loop)
        body = shorten_sparse_features(folder.rewrite(body, specs))
        body = subsample(Simplifier().rewrite(body))
    nodes, guards = schedule(body), guards_of(body)
    check_runnable(nodes, guards)
    derived = DerivedNodes(guards, folder.variables.written)
    derived.update(nodes)
    cut = None
    if target is not None and not folder.variables.may_write_any:
        cut = split(body, nodes, derived)
    if cut is not None:
        body = cut.head
        nodes = schedule(body)

    recipes: dict[Operation, Recipe] = {}
    for op in nodes:
        if op in derived:
            recipes[op] = runtime.weights.recipe(op, [(recipes[x.op], x.index) for x in op.inputs])
    builder = _PlanBuilder(runtime.weights, recipes, guards, body.inputs)
    builder.plan.cell_shapes = folder.variables.shapes
    builder.plan.writes_variables = bool(folder.variables.written or folder.variables.may_write_any)
    for op in body.targets:
        if op in recipes and op.outputs:
            builder.slot(op.outputs[0])  # It must run once, though nothing reads it.
    # Variables that the run writes are read before any effect.
    builder.add_nodes([op for op in nodes if op.type == "_CellValue" and op not in derived])
    work = [op for op in nodes if op.type != "_CellValue" and op not in derived]
    if target is None:
        builder.add_nodes(work)
    else:
        _add_stages(builder, runtime, target, body, work)
    return builder.finish(body.outputs), cut


def _add_stages(
    builder: "_PlanBuilder",
    runtime: "Runtime",
    target: "Target",
    body: Body,
    nodes: Sequence[Operation],
) -> None:
    from tensorlet.compiler.partition import partition
    from tensorlet.compiler.region import Region

    compiles_all = runtime.engine == "compiled"
    stages, reasons = partition(body, nodes, builder.recipes, compiles_all=compiles_all)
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
        region = Region(
            stage.nodes,
            inputs,
            outputs,
            builder.recipes,
            target=target,
            thread_count=runtime.threads,
            arenas=runtime.arenas,
            max_memory=runtime.max_memory,
        )
        builder.add_region(region, stage.nodes, inputs, outputs)


class _PlanBuilder:
    def __init__(
        self,
        weights: Weights,
        recipes: Mapping[Operation, Recipe],
        guards: Guards,
        inputs: Sequence[Output],
    ) -> None:
        self.plan = Plan(weights, inputs)
        self.recipes = recipes
        self.guards = guards
        self._weights = weights

    def add_nodes(self, nodes: Sequence[Operation]) -> None:
        plan = self.plan
        for op in nodes:
            plan.uses_numpy = True
            inputs = [self.slot(source) for source in op.inputs]
            outputs = [plan.slot(output) for output in op.outputs]
            if self.guards.touches(op):
                inputs += [plan.slot(other) for other in op.control_inputs]
                plan.steps.append(Step(GuardedStep(op), inputs, [*outputs, plan.slot(op)]))
            else:
                plan.steps.append(Step(NodeStep(op), inputs, outputs))

    def add_region(
        self,
        region: "Region",
        nodes: Sequence[Operation],
        inputs: Sequence[Output],
        outputs: Sequence[Output],
    ) -> None:
        needed = [
            (self._weights.transformed(need.transform, [self._source(x) for x in need.sources]), 0)
            for need in region.needs
        ]
        self.plan.subscribe(region.set_weights, needed)
        weights, recipes, guards = self._weights, self.recipes, self.guards

        def make_fallback() -> Plan:
            builder = _PlanBuilder(weights, recipes, guards, inputs)
            builder.add_nodes(nodes)
            return builder.finish(outputs)

        slots = [self.slot(x) for x in inputs], [self.plan.slot(y) for y in outputs]
        self.plan.steps.append(Step(RegionStep(region, make_fallback), *slots))

    def finish(self, results: Sequence[Output]) -> Plan:
        self.plan.finish([self.slot(output) for output in results])
        return self.plan

    def slot(self, output: Output) -> int:
        if output.op in self.recipes:
            return self.plan.derived_slot(self._source(output))
        return self.plan.slot(output)

    def _source(self, output: Output) -> Source:
        return self.recipes[output.op], output.index
