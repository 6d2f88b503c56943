"""Runs eager ops on a device other than the CPU."""

import weakref
from collections.abc import Hashable, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorlet.backends.xla.primitives import settings_of
from tensorlet.core import dispatch, dtypes
from tensorlet.core.context import KernelContext
from tensorlet.core.dispatch import raw
from tensorlet.core.dtypes import DType
from tensorlet.core.kernel import Kernel
from tensorlet.core.resources import Cell
from tensorlet.core.spec import SMALL
from tensorlet.eager.compiling import body_of
from tensorlet.eager.tensor import DeviceTensor, Tensor, wrap
from tensorlet.runtime import devices
from tensorlet.runtime.offloading import DeviceProgram
from tensorlet.runtime.program import Program

if TYPE_CHECKING:
    from tensorlet.runtime.runtime import Runtime

_READS = ("ReadVariableOp", "ResourceGather")


class DeviceRunner:
    """An op is a program of one node, so it is lowered, checked and cached as any graph is."""

    def __init__(self, runtime: "Runtime") -> None:
        self._runtime = runtime
        self._device = devices.accelerator(runtime.device)
        self._programs: weakref.WeakKeyDictionary[Kernel, dict[Hashable, DeviceProgram]] = (
            weakref.WeakKeyDictionary()
        )

    def apply(
        self, kernel: Kernel, context: KernelContext, inputs: Sequence[Tensor]
    ) -> list[Tensor]:
        """An op that XLA lacks runs on the host, with `context`; its results move even so."""
        if not self._needs_host(kernel):
            return self.run(self._program(kernel, inputs), inputs, kernel.output_dtypes)
        if (done := self._apply_to_variables(kernel, inputs)) is not None:
            return done
        with np.errstate(all="ignore"):
            results = kernel(context, [x.array for x in inputs])
        return list(map(self.tensor, results, kernel.output_dtypes))

    def run(
        self, program: Program, inputs: Sequence[Tensor], output_dtypes: Sequence[DType]
    ) -> list[Tensor]:
        assert isinstance(program, DeviceProgram)
        results = program.run_resident(list(map(self._value, inputs)))
        return list(map(self.tensor, results, output_dtypes))

    def tensor(self, value: Any, dtype: DType) -> Tensor:
        """A Tensor of this array or buffer: on the device, if that can hold its dtype."""
        device = self._device
        if not device.holds(dtype):
            return wrap(value, dtype)
        # A read-only array, such as a variable's value, is likely to come again.
        is_shared = isinstance(value, np.ndarray) and not value.flags.writeable
        buffer = device.put_once(value) if is_shared else device.put(value)
        return DeviceTensor(buffer, dtype, device)

    def _apply_to_variables(self, kernel: Kernel, inputs: Sequence[Tensor]) -> list[Tensor] | None:
        """Reads or changes variables without a trip through the host. None if that cannot be."""
        name = kernel.signature.name
        if name not in _READS and not hasattr(kernel.rules, "assigned"):
            return None
        handles = [x for x in inputs if x.dtype is dtypes.resource]
        cells = list(dict.fromkeys(x.array.item() for x in handles if x.array.size == 1))
        if len(cells) < len(handles) or not all(map(self._can_keep, cells)):
            return None
        operands = inputs[len(cells) :]
        with ExitStack() as held, dispatch.isolated(None), dispatch.placed(self._device.name):
            for cell in sorted(cells, key=id):  # One order for all, so that none waits for ever.
                held.enter_context(cell.lock)
            values = [self.tensor(self._device.load(cell), cell.dtype) for cell in cells]
            if name in _READS:
                if values[0].dtype is not kernel.output_dtypes[0] or kernel.attrs.get("batch_dims"):
                    return None
                return [raw.GatherV2(*values, *operands, 0)] if operands else values
            found = kernel.rules.assigned(*values, *operands)
            for cell, value in zip(cells, found or ()):
                self._device.store(cell, self._device.put(self._value(value)))
        return None if found is None else []

    def _can_keep(self, item: Any) -> bool:
        return isinstance(item, Cell) and item.value is not None and self._device.holds(item.dtype)

    def _value(self, tensor: Tensor) -> Any:
        if isinstance(tensor, DeviceTensor):
            return self._device.put(tensor.buffer)
        array = tensor.array
        is_weighty = array.size > SMALL and self._device.holds(tensor.dtype)
        return self._device.put_once(array) if is_weighty else array

    def _needs_host(self, kernel: Kernel) -> bool:
        signature = kernel.signature
        if kernel.is_call:
            return False
        if signature.is_stateful or signature.has_ref or kernel.rules.needs_context:
            return True
        return not all(map(self._device.holds, (*kernel.input_dtypes, *kernel.output_dtypes)))

    def _program(self, kernel: Kernel, inputs: Sequence[Tensor]) -> DeviceProgram:
        programs = self._programs.setdefault(kernel, {})
        candidates = tuple(index for index, x in enumerate(inputs) if _may_be_setting(x))
        if candidates not in programs:
            known = {index: inputs[index].array for index in candidates}
            settings = kernel.values_read([x.shape.dims for x in inputs], known)
            settings |= settings_of(kernel.signature.name, len(inputs)) & set(candidates)
            programs[candidates] = DeviceProgram(self._runtime, body_of(kernel), sorted(settings))
        return programs[candidates]


def _may_be_setting(tensor: Tensor) -> bool:
    """Whether it could be a shape or an axis, whose value XLA needs when it compiles."""
    if not tensor.dtype.is_integer:
        return False
    return (tensor.buffer if isinstance(tensor, DeviceTensor) else tensor.array).size <= SMALL
