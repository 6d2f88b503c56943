"""The step of a plan that runs a compiled region."""

from collections.abc import Callable, Sequence
from typing import Any

from tensorlet.core.context import KernelContext
from tensorlet.core.errors import InvalidArgumentError, ResourceExhaustedError
from tensorlet.core.spec import Array
from tensorlet.executable.driver import Fault
from tensorlet.executable.schema import Update

Reference = Callable[[KernelContext, Sequence[Array]], list[Array]]
"""Runs a region's nodes on NumPy."""


class RegionStep:
    """After a fault the reference kernels run the same nodes, to word the error as they do.

    Where the fault is `UNUSUAL`, they may give results instead.
    """

    def __init__(
        self, region: Any, reference: Reference, updates: Sequence[Update], device: Any
    ) -> None:
        self.region, self.updates = region, updates
        self._reference, self._device = reference, device

    def __call__(self, context: KernelContext, inputs: Sequence[Any]) -> Sequence[Any]:
        try:
            run = self._run_in_place if self.updates else self.region.run
            results = run(context, inputs)
        except MemoryError as error:
            raise ResourceExhaustedError(str(error) or "out of memory") from None
        return self.recover(results, context, inputs) if type(results) is Fault else results

    def with_state(self, inputs: Sequence[Any]) -> list[Any]:
        return [*inputs, *(cell.read() for cell, _ in self.updates)]

    def recover(self, fault: Fault, context: KernelContext, inputs: Sequence[Any]) -> list[Array]:
        if fault.has_changed_state:
            raise InvalidArgumentError(fault.code.meaning).at_node(fault.op_type, fault.node)
        arrays = inputs if self._device is None else list(map(self._device.fetch, inputs))
        return self._reference(context, self.with_state(arrays))

    def _run_in_place(self, context: KernelContext, inputs: Sequence[Any]) -> Any:
        """The plan holds the locks of these variables."""
        reused: dict[int, Array] = {}
        inputs = list(inputs)
        try:
            for cell, output in self.updates:
                if (array := cell.lend()) is not None:
                    reused[output] = array
                inputs.append(cell.read() if array is None else array)
            return self.region.run(context, inputs, reused=reused)
        finally:
            for cell, _ in self.updates:
                cell.take_back()
