"""Runs a region's table of steps, as one native call."""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.context import KernelContext
from tensorlet.core.errors import InternalError
from tensorlet.core.spec import Array
from tensorlet.executable import schema
from tensorlet.executable.driver import ARENA_BASE, FAULT_BASE, SLICE_NANOSECONDS, Sharing, State
from tensorlet.executable.layouts import aligned_zeros, as_dense
from tensorlet.executable.schema import Port
from tensorlet.runtime.native import code, threads
from tensorlet.runtime.native.arenas import Arenas
from tensorlet.runtime.native.trial import Trial

_COPIED_BYTES = 16 << 10
"""Up to this size, copying an input or a result is quicker than asking NumPy for its address."""
_OWN_ARENA_BYTES = 256 << 10
"""A larger arena is borrowed for each call, so that idle plans hold little memory."""

_STEP, _FAULT, _POOL, _BASES = int(State.STEP), int(State.FAULT), int(State.POOL), int(State.BASES)


class _Weights(NamedTuple):
    arrays: list[Array]
    slots: list[int]
    addresses: list[int]


class Region:
    def __init__(self, region: schema.Region, thread_count: int, arenas: Arenas) -> None:
        self.table = table = region.table
        self._region = region
        self._data = region.data
        self._thread_count, self._arenas = thread_count, arenas
        self._code = list(map(code.load, [*table.relocations, region.driver]))
        self._drive = code.callable_of(self._code[-1])
        self._words = table.words.copy()
        for places, loaded in zip(table.relocations.values(), self._code):
            self._words[places] = loaded.address
        self._weights = _Weights([], [], [])
        self._idle: list[_Workspace] = []
        self._trial = Trial() if table.is_on_trial else None

    @property
    def peak_bytes(self) -> int:
        """What a call takes, or its largest weight if that is more."""
        working = self.table.arena_bytes + sum(y.nbytes for y in self._region.outputs)
        return max([working, *(nbytes for _, nbytes in self._region.weights)])

    @property
    def nbytes(self) -> int:
        """Roughly what it holds between calls, apart from the weights."""
        own_arena = self.table.arena_bytes if self.table.arena_bytes <= _OWN_ARENA_BYTES else 0
        return 2 * self._words.nbytes + own_arena + sum(array.nbytes for _, array in self._data)

    def set_weights(self, arrays: list[Array]) -> None:
        """Must be called before the first run."""
        pairs = list(self._data)
        for (base, nbytes), array in zip(self._region.weights, arrays, strict=True):
            if array.nbytes != nbytes or not array.flags.c_contiguous:
                raise InternalError(f"a weight of shape {array.shape} does not fit its plan")
            pairs.append((base, array))
        slots = [_BASES + base for base, _ in pairs]
        self._weights = _Weights(arrays, slots, [array.ctypes.data for _, array in pairs])

    def run(
        self,
        context: KernelContext,
        inputs: Sequence[Array],
        after_step: Callable[[int], None] | None = None,
    ) -> list[Array] | None:
        """The outputs; None if the data needs the reference kernels.

        With `after_step`, steps run one by one, and it is told the number of each.
        """
        try:
            space = self._idle.pop()
        except IndexError:
            space = _Workspace(self)
        words = space.words
        weights = self._weights
        if space.weights is not weights:
            space.array[weights.slots] = weights.addresses
            space.weights = weights

        held = []
        for array, (shape, dtype, slot, staging) in zip(inputs, space.inputs):
            if array.shape != shape:
                return None  # Another thread has reshaped a variable.
            if staging is not None:
                staging[...] = array
            elif array.dtype != dtype:
                return None  # Native code would read past its end.
            else:
                held.append(as_dense(array))
                words[slot] = held[-1].ctypes.data
        results = space.staged_outputs
        if space.direct_outputs:
            results = list(results)
            for index, port in space.direct_outputs:
                results[index] = np.empty(port.shape, port.dtype.dtype)
                words[_BASES + port.base] = results[index].ctypes.data

        words[_STEP] = 0
        if space.is_plain and after_step is None:
            self._drive(space.address)
        if words[_STEP] < space.step_count:
            self._run_with_care(context, space, after_step)
        if words[_FAULT]:
            return None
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
            arena = self._arenas.borrow(table.arena_bytes)
            words[_BASES + ARENA_BASE] = arena.address
        worker = self._region.worker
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
        self.weights: _Weights | None = None
        self.step_count = self.words[State.STOP] = len(table.labels)
        self.words[State.SLICE] = SLICE_NANOSECONDS
        self.words[State.TABLE] = region._words.ctypes.data
        self.words[_BASES + FAULT_BASE] = self.address + 8 * State.FAULT
        self.arena = None
        if table.arena_bytes <= _OWN_ARENA_BYTES:
            self.arena = aligned_zeros((table.arena_bytes,), dtypes.uint8)
            self.words[_BASES + ARENA_BASE] = self.arena.ctypes.data
        self.is_plain = self.arena is not None and not table.is_shared
        self.inputs = [
            (x.shape, x.dtype.dtype, _BASES + x.base, self._staging(x)) for x in layout.inputs
        ]
        self.staged_outputs: list[Array] = [self._staging(y) for y in layout.outputs]  # type: ignore[misc]
        pairs = zip(enumerate(layout.outputs), self.staged_outputs)
        self.direct_outputs = [output for output, staging in pairs if staging is None]

    def _staging(self, port: Port) -> Array | None:
        if port.nbytes > _COPIED_BYTES:
            return None
        array = aligned_zeros(port.shape, port.dtype)
        self.words[_BASES + port.base] = array.ctypes.data
        return array
