"""Runs a region's table of steps, as one native call."""

import copy
import math
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.context import KernelContext
from tensorlet.core.errors import InternalError
from tensorlet.core.spec import Array
from tensorlet.executable import schema
from tensorlet.executable.driver import (
    ARENA_BASE,
    FAULT_BASE,
    SLICE_NANOSECONDS,
    Fault,
    FaultCode,
    Sharing,
    State,
)
from tensorlet.executable.frames import address_of
from tensorlet.executable.layouts import aligned_zeros, as_dense
from tensorlet.executable.schema import Port, Sized, resolved
from tensorlet.runtime.native import code, threads
from tensorlet.runtime.native.arenas import Arenas
from tensorlet.runtime.native.trial import Trial

_OWN_ARENA_BYTES = 256 << 10
"""A larger arena is borrowed for each call, so that idle plans hold little memory."""
_STEP, _FAULT, _POOL, _BASES = int(State.STEP), int(State.FAULT), int(State.POOL), int(State.BASES)


class _Bases(NamedTuple):
    """The words of a call's state that hold the addresses of its table and its weights."""

    slots: Array
    addresses: Array
    owners: Any


class Region:
    def __init__(
        self, region: schema.Region, thread_count: int, arenas: Arenas, *, is_open: bool
    ) -> None:
        """With open lengths it only serves to make the regions `at` their values."""
        self.table = table = region.table
        self._region = region
        self._thread_count, self._arenas = thread_count, arenas
        self._code = list(map(code.load, [*table.relocations, region.driver]))
        self._drive = code.callable_of(self._code[-1])
        self._words = table.words.copy()
        for places, loaded in zip(table.relocations.values(), self._code):
            self._words[places] = loaded.address
        self._idle: list[_Workspace] = []
        self._open = self
        self._open_places = np.array(list(table.open_words), np.intp)
        self._registers = {x: i for i, x in enumerate(dict.fromkeys(table.open_words.values()))}
        self._picks = np.array([self._registers[x] for x in table.open_words.values()], np.intp)
        self._sized_data = [(i, x) for i, (_, x) in enumerate(region.data) if isinstance(x, Sized)]
        self._made: list[tuple[int, Array]] = []
        if not is_open:
            self._take_sizes(())

    def at(self, values: Sequence[int]) -> "Region":
        """For the registers of the executable's formulas. It shares the code and the workspaces."""
        region = copy.copy(self)
        if self.table.open_words:
            region._words = self._words.copy()
            sizes = np.array([values[at] for at in self._registers], np.int64)
            region._words[self._open_places] = sizes[self._picks]
        region._made = [(place, sized.array(values)) for place, sized in self._sized_data]
        region._take_sizes(values)
        return region

    def _take_sizes(self, values: Sequence[int]) -> None:
        table, self.values = self.table, values
        self.arena_bytes: int = resolved(table.arena_bytes, values)
        self._is_shared = resolved(table.is_shared, values)
        self._trial = Trial() if resolved(table.is_on_trial, values) else None
        self._input_shapes, self._output_shapes = (
            [tuple([resolved(length, values) for length in port.shape]) for port in ports]
            for ports in (self._region.inputs, self._region.outputs)
        )

    @property
    def peak_bytes(self) -> int:
        """What a call takes, or its largest weight if that is more."""
        outputs = zip(self._output_shapes, self._region.outputs)
        working = self.arena_bytes + sum([math.prod(shape) * y.dtype.size for shape, y in outputs])
        sizes = (resolved(nbytes, self.values) for _, nbytes in self._region.weights)
        return max(working, max(sizes, default=0)) if self._open is self else working

    @property
    def nbytes(self) -> int:
        """Roughly what it holds between calls, apart from the weights."""
        if self._open is not self:
            return self._words.nbytes + sum([array.nbytes for _, array in self._made])
        data = sum(getattr(array, "nbytes", 0) for _, array in self._region.data)
        return 2 * self._words.nbytes + data + (self._own_arena_bytes or 0)

    @property
    def _own_arena_bytes(self) -> int | None:
        nbytes = self.table.arena_bytes
        return nbytes if isinstance(nbytes, int) and nbytes <= _OWN_ARENA_BYTES else None

    def set_weights(self, arrays: Sequence[Array | None]) -> None:
        """Must be called before the first run. None stands for one that depends on the lengths."""
        weights, data = self._region.weights, self._region.data
        for (_, nbytes), array in zip(weights, arrays, strict=True):
            if array is not None:
                _check_weight(array, nbytes)
        owners = [self._words, *(array for _, array in data), *arrays]
        addresses = [x.ctypes.data if isinstance(x, np.ndarray) else 0 for x in owners]
        slots = [State.TABLE, *(_BASES + base for base, _ in (*data, *weights))]
        self._bases = _Bases(np.array(slots), np.array(addresses, np.int64), owners)

    def set_sized_weights(self, arrays: Mapping[int, Array]) -> None:
        """The same for a region `at` some lengths, which has the other weights from its origin."""
        for index, array in arrays.items():
            _check_weight(array, resolved(self._region.weights[index][1], self.values))
        slots, addresses, owners = self._open._bases
        addresses, first = addresses.copy(), len(self._region.data)
        own = [(-1, self._words), *self._made, *((first + i, x) for i, x in arrays.items())]
        for place, array in own:
            addresses[1 + place] = array.ctypes.data
        self._bases = _Bases(slots, addresses, (owners, own))

    def run(
        self,
        context: KernelContext,
        inputs: Sequence[Array],
        after_step: Callable[[int], None] | None = None,
        reused: Mapping[int, Array] | None = None,
    ) -> list[Array] | Fault:
        """The outputs. Some may be given the memory of their old values, as `reused`.

        With `after_step`, steps run one by one, and it is told the number of each.
        """
        try:
            space = self._idle.pop()
        except IndexError:
            space = _Workspace(self)
        words = space.words
        bases = self._bases
        if space.bases is not bases:
            space.array[bases.slots] = bases.addresses
            space.bases = bases
        held = []
        for array, shape, (dtype, slot, staging) in zip(inputs, self._input_shapes, space.inputs):
            if array.shape != shape:
                return Fault()  # Another thread has reshaped a variable.
            if staging is not None:
                staging[...] = array
            elif array.dtype != dtype:
                return Fault()  # Native code would read past its end.
            else:
                held.append(as_dense(array))
                words[slot] = address_of(held[-1])
        results = space.staged_outputs
        if space.direct_outputs:
            results = list(results)
            for index, port in space.direct_outputs:
                is_reused = reused is not None and index in reused
                shape, dtype = self._output_shapes[index], port.dtype.dtype
                results[index] = reused[index] if is_reused else np.empty(shape, dtype)  # type: ignore[index]
                words[_BASES + port.base] = address_of(results[index])
        words[_STEP] = 0
        if space.arena is not None and not self._is_shared and after_step is None:
            self._drive(space.address)
        if words[_STEP] < space.step_count:
            self._run_with_care(context, space, after_step)
        if words[_FAULT]:
            ops, node, _ = self.table.labels[words[_STEP]]
            has_written = bool(reused) and words[_STEP] >= self._region.safe_steps
            return Fault(FaultCode(words[_FAULT]), ops, node, has_written)
        results = [array if array.base is None else array.copy() for array in results]
        self._idle.append(space)
        return results

    def _run_with_care(
        self, context: KernelContext, space: "_Workspace", after_step: Callable[[int], None] | None
    ) -> None:
        """For a region that needs a large arena, the threads, or more than one slice of time."""
        words, table = space.words, self.table
        arena = None
        if space.arena is None:
            arena = self._arenas.borrow(self.arena_bytes)
            words[_BASES + ARENA_BASE] = arena.address
        worker = self._region.worker if self._is_shared else None
        pool = None if worker is None else threads.pool_of(self._thread_count, worker)
        try:
            has_pool = pool is not None and pool.enter(space)
            words[_POOL] = pool.address if pool is not None and has_pool else 0
            words[State.SLICE] = SLICE_NANOSECONDS if after_step is None else 1
            trial = self._trial if has_pool else None
            if trial is not None:
                shares, started = trial.shares(), time.perf_counter()
                words[State.LEAST_SHARING] = Sharing.ON_TRIAL if shares else Sharing.ALWAYS
            while (step := words[_STEP]) < len(table.labels) and not words[_FAULT]:
                context.check_deadline()
                self._drive(space.address)
                if after_step is not None:
                    after_step(step)
            if trial is not None and not words[_FAULT]:
                trial.record(shares, time.perf_counter() - started)
        finally:
            words[State.SLICE] = SLICE_NANOSECONDS
            if pool is not None:
                pool.leave(space)
            if arena is not None:
                self._arenas.give_back(arena)


class _Workspace:
    """What one running call of a region has to itself. After a fault it is thrown away."""

    def __init__(self, region: Region) -> None:
        table, layout = region.table, region._region
        self.array = np.zeros(_BASES + layout.base_count, np.int64)
        self.words = self.array.data.cast("B").cast("q")
        self.address = self.array.ctypes.data
        self.bases: _Bases | None = None
        self.step_count = self.words[State.STOP] = len(table.labels)
        self.words[State.SLICE] = SLICE_NANOSECONDS
        self.words[_BASES + FAULT_BASE] = self.address + 8 * State.FAULT
        self.arena = None
        if region._own_arena_bytes is not None:
            self.arena = aligned_zeros((region._own_arena_bytes,), dtypes.uint8)
            self.words[_BASES + ARENA_BASE] = self.arena.ctypes.data
        self.inputs = [(x.dtype.dtype, _BASES + x.base, self._staging(x)) for x in layout.inputs]
        self.staged_outputs: list[Array] = [self._staging(y) for y in layout.outputs]  # type: ignore[misc]
        pairs = zip(enumerate(layout.outputs), self.staged_outputs)
        self.direct_outputs = [output for output, staging in pairs if staging is None]

    def _staging(self, port: Port) -> Array | None:
        if not port.is_small:
            return None
        array = aligned_zeros(port.shape, port.dtype)  # type: ignore[arg-type]
        self.words[_BASES + port.base] = array.ctypes.data
        return array


def _check_weight(array: Array, nbytes: Any) -> None:
    if array.nbytes != nbytes or not array.flags.c_contiguous:
        raise InternalError(f"a weight of shape {array.shape} does not fit its plan")
