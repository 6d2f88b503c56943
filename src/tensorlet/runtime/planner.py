"""Makes the plan of a linear body, for inputs of which something is known."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tensorlet.core.spec import Spec
from tensorlet.graph.body import Body
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.derived import DerivedNodes
from tensorlet.passes.fold import Folder
from tensorlet.passes.rewriter import guards_of, schedule
from tensorlet.runtime.plan import Plan, Step
from tensorlet.runtime.steps import GuardedStep, NodeStep
from tensorlet.runtime.support import check_runnable
from tensorlet.runtime.weights import Recipe, Source

if TYPE_CHECKING:
    from tensorlet.runtime.runtime import Runtime


def make_plan(runtime: "Runtime", body: Body, specs: Sequence[Spec]) -> Plan:
    folder = Folder(runtime.context)
    body = folder.rewrite(body, specs)
    nodes = schedule(body)
    guards = guards_of(body)
    check_runnable(nodes, guards)
    derived = DerivedNodes(guards, folder.variables.written)
    derived.update(nodes)

    builder = _PlanBuilder(runtime, body, derived)
    builder.plan.cell_shapes = folder.variables.shapes
    builder.add_sources(nodes)
    for op in nodes:
        if op not in derived and op.type != "_CellValue":
            builder.add_node(op)
    return builder.finish(body.outputs)


class _PlanBuilder:
    def __init__(self, runtime: "Runtime", body: Body, derived: DerivedNodes) -> None:
        self.plan = Plan(runtime.weights, body.inputs)
        self._weights = runtime.weights
        self._guards = guards_of(body)
        self._targets = body.targets
        self._derived = derived
        self._recipes: dict[Operation, Recipe] = {}

    def add_sources(self, nodes: Sequence[Operation]) -> None:
        """Adds what comes before every effect: derived nodes, and the first reads of variables."""
        for op in nodes:
            if op in self._derived:
                self._recipes[op] = self._weights.recipe(op, [self._source(x) for x in op.inputs])
            elif op.type == "_CellValue":
                self.add_node(op)
        for op in self._targets:
            if op in self._recipes and op.outputs:
                self._slot(op.outputs[0])

    def add_node(self, op: Operation) -> None:
        plan = self.plan
        plan.uses_numpy = True
        inputs = [self._slot(source) for source in op.inputs]
        outputs = [plan.slot(output) for output in op.outputs]
        if self._guards.touches(op):
            signals = [plan.slot(other) for other in op.control_inputs]
            plan.steps.append(Step(GuardedStep(op), inputs + signals, [*outputs, plan.slot(op)]))
        else:
            plan.steps.append(Step(NodeStep(op), inputs, outputs))

    def finish(self, results: Sequence[Output]) -> Plan:
        self.plan.finish([self._slot(output) for output in results])
        return self.plan

    def _source(self, output: Output) -> Source:
        return self._recipes[output.op], output.index

    def _slot(self, output: Output) -> int:
        if output.op in self._recipes:
            return self.plan.derived_slot(self._source(output))
        return self.plan.slot(output)
