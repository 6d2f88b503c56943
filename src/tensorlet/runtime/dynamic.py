"""The back end that adds dynamic regions to a plan."""

from collections.abc import Callable, Container, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from tensorlet.compiler import primitives
from tensorlet.compiler.dynamic.machine import can_read_objects
from tensorlet.compiler.dynamic.partition import dynamic_stages
from tensorlet.compiler.dynamic.region import DynamicRegion
from tensorlet.core.context import KernelContext
from tensorlet.core.spec import Array
from tensorlet.graph.body import Body
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.derived import DerivedValues
from tensorlet.passes.fold import Folder
from tensorlet.passes.staging import Stage
from tensorlet.runtime.compiled import NativeBackEnd, run_reference
from tensorlet.runtime.plan import Plan

if TYPE_CHECKING:
    from tensorlet.compiler.native.target import Target
    from tensorlet.runtime.runtime import Runtime


class DynamicBackEnd(NativeBackEnd):
    def __init__(self, runtime: "Runtime", target: "Target", *, has_shapes: bool) -> None:
        """Without `has_shapes`, the plan is for any lengths, and has no other regions."""
        super().__init__(runtime, target)
        self._has_shapes = has_shapes
        self._dynamic: set[Operation] = set()

    def lowerer(self) -> Any:
        return super().lowerer() if self._has_shapes else Folder(self._runtime.context)

    def partition(
        self, body: Body, nodes: Sequence[Operation], derived: Container[Operation]
    ) -> tuple[list[Stage], dict[Operation, str]]:
        fusable = {
            op for op in nodes if self._has_shapes and primitives.objection(op, derived) is None
        }
        stages: list[Stage] = []
        reasons: dict[Operation, str] = {}
        outline = (
            dynamic_stages(body, nodes, fusable) if can_read_objects() else [Stage(False, [*nodes])]
        )
        for stage in outline:
            if stage.is_compiled:
                self._dynamic.update(stage.nodes)
            if stage.is_compiled or not self._has_shapes:
                stages.append(stage)
            else:
                inner, inner_reasons = super().partition(body, stage.nodes, derived)
                stages += inner
                reasons |= inner_reasons
        return stages, reasons

    def step(
        self,
        nodes: Sequence[Operation],
        inputs: Sequence[Output],
        outputs: Sequence[Output],
        derived: DerivedValues,
        make_fallback: Callable[[], Plan],
    ) -> Any:
        if nodes[0] not in self._dynamic:
            return super().step(nodes, inputs, outputs, derived, make_fallback)
        region = DynamicRegion(nodes, inputs, outputs, derived, self._target)
        return DynamicStep(region, make_fallback)


class DynamicStep:
    """Runs a dynamic region. On wrong or unusual data, the reference kernels run the same nodes."""

    def __init__(self, region: DynamicRegion, make_fallback: Callable[[], Plan]) -> None:
        self.region = region
        self._fallback = cache(make_fallback)

    def __call__(self, context: KernelContext, inputs: Sequence[Array]) -> Sequence[Any]:
        results = self.region.run(context, inputs)
        return run_reference(self._fallback(), context, inputs) if results is None else results
