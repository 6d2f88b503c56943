"""The back ends, as the planner sees them. Each is imported only when a plan needs it."""

from collections.abc import Container, Mapping, Sequence
from typing import Any, Protocol

from tensorlet.core.context import KernelContext
from tensorlet.core.spec import Spec
from tensorlet.executable.policy import Choices
from tensorlet.executable.target import Target
from tensorlet.graph.body import Body
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.constant_folding import Specialized, fold_constants
from tensorlet.passes.precomputed import PrecomputedValues, Weight
from tensorlet.passes.staging import Stage

Partition = tuple[list[Stage], dict[Operation, str]]
"""The stages, and why each node is left to NumPy."""


class BackEnd(Protocol):
    """What turns runs of nodes into single calls: the compiler for the CPU, or XLA."""

    @property
    def target(self) -> Target | None:
        """None if its regions leave their results on a device."""

    def lower(self, body: Body, specs: Sequence[Spec]) -> Specialized: ...

    def partition(
        self, body: Body, nodes: Sequence[Operation], precomputed: Container[Operation]
    ) -> Partition: ...

    def region(
        self,
        nodes: Sequence[Operation],
        inputs: Sequence[Output],
        outputs: Sequence[Output],
        precomputed: PrecomputedValues,
        old_values: Mapping[Output, Output],
    ) -> tuple[Any, Sequence[Weight]]: ...


class CpuBackEnd:
    def __init__(
        self,
        context: KernelContext,
        target: Target,
        threads: int,
        *,
        compiles_all: bool,
        is_reused: bool,
        precision: str,
        choices: Choices,
    ) -> None:
        from tensorlet.backends.cpu.schedule.budget import KernelBudget

        self.target = target
        self._context, self._threads, self._precision = context, threads, precision
        self._compiles_all, self._is_reused = compiles_all, is_reused
        self._budget, self._choices = KernelBudget(), choices

    def lower(self, body: Body, specs: Sequence[Spec]) -> Specialized:
        from tensorlet.backends.cpu.lowerer import capabilities
        from tensorlet.passes.lower import lower

        return lower(body, specs, self._context, capabilities(body))

    def partition(
        self, body: Body, nodes: Sequence[Operation], precomputed: Container[Operation]
    ) -> Partition:
        from tensorlet.backends.cpu.schedule.partition import partition

        return partition(
            body, nodes, precomputed, compiles_all=self._compiles_all, is_reused=self._is_reused
        )

    def region(
        self,
        nodes: Sequence[Operation],
        inputs: Sequence[Output],
        outputs: Sequence[Output],
        precomputed: PrecomputedValues,
        old_values: Mapping[Output, Output],
    ) -> tuple[Any, Sequence[Weight]]:
        from tensorlet.backends.cpu.builder import Builder
        from tensorlet.backends.cpu.region import compile_region

        builder = Builder(
            self.target, self._threads, precomputed, self._budget, self._precision, self._choices
        )
        return compile_region(builder, nodes, inputs, outputs, old_values)


class DynamicBackEnd:
    """Adds dynamic regions to the CPU's. Without `has_shapes`, a plan has no others."""

    def __init__(self, context: KernelContext, static: CpuBackEnd, *, has_shapes: bool) -> None:
        self.target = static.target
        self._context, self._static, self._has_shapes = context, static, has_shapes
        self._dynamic: set[Operation] = set()

    def lower(self, body: Body, specs: Sequence[Spec]) -> Specialized:
        if self._has_shapes:
            return self._static.lower(body, specs)
        return fold_constants(body, specs, self._context)

    def partition(
        self, body: Body, nodes: Sequence[Operation], precomputed: Container[Operation]
    ) -> Partition:
        from tensorlet.backends.cpu.dynamic.partition import dynamic_stages
        from tensorlet.backends.cpu.primitives import unsupported_reason

        fusable = {
            op for op in nodes if self._has_shapes and not unsupported_reason(op, precomputed)
        }
        stages: list[Stage] = []
        reasons: dict[Operation, str] = {}
        for stage in dynamic_stages(body, nodes, fusable):
            if stage.is_compiled:
                self._dynamic.update(stage.nodes)
            if stage.is_compiled or not self._has_shapes:
                stages.append(stage)
            else:
                inner, inner_reasons = self._static.partition(body, stage.nodes, precomputed)
                stages += inner
                reasons |= inner_reasons
        return stages, reasons

    def region(
        self,
        nodes: Sequence[Operation],
        inputs: Sequence[Output],
        outputs: Sequence[Output],
        precomputed: PrecomputedValues,
        old_values: Mapping[Output, Output],
    ) -> tuple[Any, Sequence[Weight]]:
        from tensorlet.backends.cpu.dynamic.region import compile_region

        if nodes[0] not in self._dynamic:
            return self._static.region(nodes, inputs, outputs, precomputed, old_values)
        return compile_region(nodes, inputs, outputs, precomputed, self.target)
