"""Programs for an XLA device. This is imported only when a device is asked for."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorlet.backends.xla.device import Buffer
from tensorlet.core.context import KernelContext
from tensorlet.core.limits import current_run
from tensorlet.core.properties import cached_property
from tensorlet.core.resources import Cell, Resident
from tensorlet.core.spec import SMALL, Array
from tensorlet.executable.schema import Tail
from tensorlet.executable.store import Store
from tensorlet.executable.target import Target
from tensorlet.graph.body import Body
from tensorlet.graph.operation import Operation
from tensorlet.planner.xla import XlaBackEnd
from tensorlet.runtime import devices
from tensorlet.runtime.placement import present_device
from tensorlet.runtime.plan import Machinery, Plan
from tensorlet.runtime.program import Program, Shared


class DeviceProgram(Program):
    """A program for its runtime's device. In a forked child, which has lost that, for the CPU."""

    def __init__(
        self,
        runtime: Shared,
        body: Body,
        keyed_by_value: Sequence[int] = (),
        *,
        is_inner: bool = False,
    ) -> None:
        """An inner one is called by a loop on the host, which keeps light work to itself."""
        super().__init__(runtime, body, keyed_by_value)
        self._given_body = body
        # Dynamic regions are for the CPU.
        compiles_from = self.policy.compiles_from if is_inner else 0
        self.policy = self.policy._replace(compiles_from=compiles_from, is_irregular=False)
        self.device = runtime.device
        self._device = devices.accelerator(runtime.device)
        self._on_host: set[Cell] = set()
        """The variables from which plans precompute weights, since they found them on the host."""
        self._seen_write = -1

    def run(self, inputs: Sequence[Array], timeout: float | None = None) -> list[Array]:
        if self._device.is_lost:
            return self._on_cpu.run(inputs, timeout)
        results = self.run_resident(inputs, timeout)
        arrays = list(map(self._device.fetch, results))
        for array, result in zip(arrays, results):
            if isinstance(result, Buffer):
                array.flags.writeable = True
        return arrays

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

    def _new_plan(self, key: tuple[Any, ...], inputs: Sequence[Any], *, may_load: bool) -> Plan:
        # A plan may be specialised on the values of small inputs.
        inputs = [self._device.fetch(x) if x.size <= SMALL else x for x in inputs]
        return super()._new_plan(key, inputs, may_load=may_load)

    def _back_end(self, kind: str, target: Target | None) -> XlaBackEnd:
        runtime = self._runtime

        def is_placed_on_cpu(op: Operation) -> bool:
            return runtime.follows_nodes and present_device(op.device) == devices.CPU

        return XlaBackEnd(runtime.context, self._device, self._is_resident, is_placed_on_cpu)

    def _machinery(self) -> Machinery:
        return super()._machinery()._replace(device=self._device)

    def _continuation(self, tail: Tail, store: Store | None) -> Program:
        return DeviceProgram(self._runtime, tail.body, tail.keyed_by_value)
