"""The runtime's side of XLA, which is imported only when a device is asked for."""

from collections.abc import Callable, Container, Sequence
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.context import KernelContext
from tensorlet.core.limits import current_run
from tensorlet.core.resources import Cell, Resident
from tensorlet.core.spec import SMALL, Array, Spec
from tensorlet.graph.body import Body
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.assignments import AssignmentLowerer
from tensorlet.passes.fold import STORE
from tensorlet.passes.staging import VIEWS, Stage, into_stages
from tensorlet.runtime import devices
from tensorlet.runtime.compiled import run_reference
from tensorlet.runtime.placement import present_device
from tensorlet.runtime.plan import Plan
from tensorlet.runtime.program import Program
from tensorlet.xla import primitives
from tensorlet.xla.device import Buffer
from tensorlet.xla.region import Region

if TYPE_CHECKING:
    from tensorlet.runtime.runtime import Runtime


class _XlaLowerer(AssignmentLowerer):
    lowered_dtypes = AssignmentLowerer.lowered_dtypes | {
        *(dtypes.float16, dtypes.bfloat16, dtypes.float64),
        *(dtypes.uint16, dtypes.uint32, dtypes.uint64),
    }

    def __init__(
        self,
        context: KernelContext,
        takes: Callable[[Operation], bool],
        is_resident: Callable[[Cell], bool],
    ) -> None:
        super().__init__(context, takes)
        self._is_resident = is_resident

    def rewrite(self, body: Body, specs: Sequence[Spec] | None = None) -> Body:
        body = super().rewrite(body, specs)
        # Values are derived on the host. A variable on the device is read anew, as if written.
        only_read = self.variables.shapes.keys() - self.variables.written
        self.variables.written.update(filter(self._is_resident, only_read))
        return body


class XlaBackEnd:
    def __init__(self, runtime: "Runtime", is_resident: Callable[[Cell], bool]) -> None:
        self._runtime = runtime
        self._is_resident = is_resident
        self._device = devices.accelerator(runtime.device)
        self.fetch = self._device.fetch
        self.load = self._device.load

    def lowerer(self) -> AssignmentLowerer:
        return _XlaLowerer(
            self._runtime.context, lambda op: self._objection(op) is None, self._is_resident
        )

    def partition(
        self, body: Body, nodes: Sequence[Operation], derived: Container[Operation]
    ) -> tuple[list[Stage], dict[Operation, str]]:
        inputs = set(body.inputs)

        def is_work(op: Operation) -> bool:
            if op.type not in VIEWS and op.type != STORE:
                return True
            # An input or a variable may be on the device already; what the host computed is not.
            source = op.inputs[op.type == STORE]
            return source in inputs or source.op.type == "_CellValue"

        def is_worth_moving(stage: Sequence[Operation]) -> bool:
            return any(map(is_work, stage))

        return into_stages(body, nodes, self._objection, is_worth_moving)

    def step(
        self,
        nodes: Sequence[Operation],
        inputs: Sequence[Output],
        outputs: Sequence[Output],
        derived: Container[Operation],
        make_fallback: Callable[[], Plan],
    ) -> "DeviceStep":
        return DeviceStep(Region(nodes, inputs, outputs, derived, self._device), make_fallback)

    def _objection(self, op: Operation) -> str | None:
        if self._runtime.follows_nodes and present_device(op.device) == devices.CPU:
            return "it is placed on the CPU"
        return primitives.objection(op, self._runtime.max_memory)


class DeviceStep:
    """Runs a region. If its data is at fault, the reference kernels run the same nodes."""

    def __init__(self, region: Region, make_fallback: Callable[[], Plan]) -> None:
        self.region = region
        self._fallback = cache(make_fallback)

    def __call__(self, context: KernelContext, inputs: Sequence[Any]) -> Sequence[Any]:
        results = self.region.run(inputs)
        if results is not None:
            return results
        arrays = list(map(self.region.device.fetch, inputs))
        return run_reference(self._fallback(), context, arrays)


class DeviceProgram(Program):
    """A program for its runtime's device. In a forked child, which has lost that, for the CPU."""

    def __init__(
        self,
        runtime: "Runtime",
        body: Body,
        keyed_by_value: Sequence[int] = (),
        *,
        is_inner: bool = False,
    ) -> None:
        """An inner one is called by a loop on the host, which keeps light work to itself."""
        super().__init__(runtime, body, keyed_by_value)
        self._given_body = body
        self._always_compiles |= not is_inner
        self._is_irregular = False  # Dynamic regions are for the CPU.
        self.device = runtime.device
        self._device = devices.accelerator(runtime.device)
        self._on_host: set[Cell] = set()
        """The variables from which plans derive values, since they found them on the host."""
        self._seen_write = -1

    def run(self, inputs: Sequence[Array], timeout: float | None = None) -> list[Array]:
        if self._device.is_lost:
            return self._on_cpu.run(inputs, timeout)
        results = self.run_resident(inputs, timeout)
        return [self._device.fetch(x).copy() if isinstance(x, Buffer) else x for x in results]

    def run_resident(self, inputs: Sequence[Any], timeout: float | None = None) -> list[Any]:
        """Like `run`, but inputs may be on the device, and results stay where they are."""
        return super().run(inputs, timeout)

    def call(self, context: KernelContext, inputs: Sequence[Array]) -> list[Any]:
        if self._device.is_lost:
            return self._on_cpu.call(context, inputs)
        outer_run = current_run.set(context)
        try:
            return list(map(self._device.fetch, super().call(context, inputs)))
        finally:
            current_run.reset(outer_run)

    def plan_for(self, inputs: Sequence[Any]) -> Plan:
        if Cell.latest_write != self._seen_write:
            with self._lock:
                self._seen_write = Cell.latest_write
                if any(isinstance(cell.value, Resident) for cell in self._on_host):
                    self._plans.clear()
                    self._on_host.clear()
        return super().plan_for(inputs)

    def _is_resident(self, cell: Cell) -> bool:
        if not isinstance(cell.value, Resident):
            self._on_host.add(cell)
        return cell not in self._on_host

    @cached_property
    def _on_cpu(self) -> Program:
        return Program(self._runtime.on(devices.CPU), self._given_body)

    def _owned(self, results: list[Any], inputs: Sequence[Any]) -> list[Any]:
        """A buffer never changes, so only the results on the host may need a copy."""
        arrays = [np.empty(0) if isinstance(x, Buffer) else x for x in results]
        owned = super()._owned(arrays, inputs)
        return [x if isinstance(x, Buffer) else y for x, y in zip(results, owned)]

    def _make_plan(self, inputs: Sequence[Any], compiles: bool, by_rank: bool) -> Plan:
        # A plan may be specialised on the values of small inputs.
        inputs = [self._device.fetch(x) if x.size <= SMALL else x for x in inputs]
        return super()._make_plan(inputs, compiles, by_rank)

    def _back_end(self, has_shapes: bool) -> XlaBackEnd:
        return XlaBackEnd(self._runtime, self._is_resident)
