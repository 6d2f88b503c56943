"""A compiled part of a graph: one table of steps, which one native call runs."""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tensorlet.compiler.arenas import Arenas
from tensorlet.compiler.attention import fuse_attention
from tensorlet.compiler.budget import KernelBudget
from tensorlet.compiler.builder import Builder, aligned_zeros, as_dense
from tensorlet.compiler.chunks import add_chunks
from tensorlet.compiler.native import jit, threads
from tensorlet.compiler.native.driver import SLICE_NANOSECONDS, Driver, Sharing, State
from tensorlet.compiler.native.target import Target
from tensorlet.compiler.native.trial import Trial
from tensorlet.compiler.strips import fuse_strips
from tensorlet.compiler.table import ARENA_BASE, FAULT_BASE, encode
from tensorlet.compiler.translation import translate
from tensorlet.compiler.views import View
from tensorlet.core import dtypes
from tensorlet.core.context import KernelContext
from tensorlet.core.errors import InternalError, ResourceExhaustedError
from tensorlet.core.spec import Array
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.derived import DerivedValues
from tensorlet.passes.static import shape_of

_COPIED_BYTES = 16 << 10
"""Up to this size, copying an input or a result is quicker than asking NumPy for its address."""
_OWN_ARENA_BYTES = 256 << 10
"""A larger arena is borrowed for each call, so that idle plans hold little memory."""
_BYTES_PER_TABLE_WORD = 40
"""With the steps from which it was encoded."""

_STEP, _FAULT, _POOL, _BASES = int(State.STEP), int(State.FAULT), int(State.POOL), int(State.BASES)


class _Weights(NamedTuple):
    arrays: list[Array]
    slots: list[int]
    addresses: list[int]


class Region:
    def __init__(
        self,
        nodes: Sequence[Operation],
        inputs: Sequence[Output],
        outputs: Sequence[Output],
        derived: DerivedValues,
        *,
        target: Target,
        thread_count: int,
        arenas: Arenas,
        budget: KernelBudget,
        max_memory: int,
    ) -> None:
        builder = Builder(target, thread_count, derived, budget)
        self._inputs = [builder.external(shape_of(x), x.dtype) for x in inputs]
        self._outputs = [builder.external(shape_of(y), y.dtype) for y in outputs]
        builder.views.update(zip(inputs, self._inputs))
        builder.destinations.update(zip(outputs, self._outputs))
        translate(builder, add_chunks(builder, nodes, outputs), set(outputs))
        fuse_strips(builder)
        fuse_attention(builder)
        budget.share_kernels(builder.steps, builder.constant)

        for step in builder.steps:
            step.banded = step.rowwise = None  # They would keep the builder alive.
        self.table = encode(builder.steps, target, thread_count)
        self.needs = list(builder.weights.values())
        """The weights that `set_weights` must supply, before the first run."""
        self._data = builder.data
        self._base_count = builder.base_count
        self._target, self._thread_count, self._arenas = target, thread_count, arenas
        self._driver = jit.load(Driver(), target)
        self._drive = threads.callable_of(self._driver)
        self._weights = _Weights([], [], [])
        self._idle: list[_Workspace] = []
        self._trial = Trial() if self.table.is_on_trial else None
        working = self.table.arena_bytes + sum(y.buffer.nbytes for y in self._outputs)
        nbytes = max([working, *(need.buffer.nbytes for need in self.needs)])
        if nbytes > max_memory:
            raise ResourceExhaustedError(
                f"the nodes from {nodes[0].name!r} to {nodes[-1].name!r} take {nbytes:,} bytes; "
                f"the limit is {max_memory:,}"
            )

    @property
    def nbytes(self) -> int:
        """Roughly what it holds between calls, apart from the weights."""
        own_arena = self.table.arena_bytes if self.table.arena_bytes <= _OWN_ARENA_BYTES else 0
        data = sum(array.nbytes for _, array in self._data)
        return _BYTES_PER_TABLE_WORD * len(self.table.words) + own_arena + data

    def set_weights(self, arrays: list[Array]) -> None:
        pairs = [*zip((need.buffer for need in self.needs), arrays, strict=True), *self._data]
        for buffer, array in pairs:
            if array.nbytes != buffer.nbytes or not array.flags.c_contiguous:
                raise InternalError(f"a weight of shape {array.shape} does not fit its plan")
        slots = [_BASES + (buffer.slot or 0) for buffer, _ in pairs]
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
            for index, view in space.direct_outputs:
                results[index] = np.empty(view.shape, view.dtype.dtype)
                words[_BASES + (view.buffer.slot or 0)] = results[index].ctypes.data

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
        pool = threads.pool_of(self._thread_count, self._target) if table.is_shared else None
        try:
            has_pool = pool is not None and pool.enter(space)
            words[_POOL] = pool.address if pool is not None and has_pool else 0
            words[State.SLICE] = SLICE_NANOSECONDS if after_step is None else 1
            trial = self._trial if has_pool else None
            if trial is not None:
                shares, started = trial.shares(), time.perf_counter()
                words[State.LEAST_SHARING] = Sharing.ON_TRIAL if shares else Sharing.ALWAYS
            while (step := words[_STEP]) < len(table.steps) and not words[_FAULT]:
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
        table = region.table
        self.array = np.zeros(_BASES + region._base_count, np.int64)
        self.words = self.array.data.cast("B").cast("q")
        self.address = self.array.ctypes.data
        self.weights: _Weights | None = None
        self.step_count = self.words[State.STOP] = len(table.steps)
        self.words[State.SLICE] = SLICE_NANOSECONDS
        self.words[State.TABLE] = table.words.ctypes.data
        self.words[_BASES + FAULT_BASE] = self.address + 8 * State.FAULT
        self.arena = None
        if table.arena_bytes <= _OWN_ARENA_BYTES:
            self.arena = aligned_zeros((table.arena_bytes,), dtypes.uint8)
            self.words[_BASES + ARENA_BASE] = self.arena.ctypes.data
        self.is_plain = self.arena is not None and not table.is_shared
        self.inputs = [
            (view.shape, view.dtype.dtype, _BASES + (view.buffer.slot or 0), self._staging(view))
            for view in region._inputs
        ]
        self.staged_outputs: list[Array] = [self._staging(view) for view in region._outputs]  # type: ignore[misc]
        pairs = zip(enumerate(region._outputs), self.staged_outputs)
        self.direct_outputs = [output for output, staging in pairs if staging is None]

    def _staging(self, view: View) -> Array | None:
        if view.buffer.nbytes > _COPIED_BYTES:
            return None
        array = aligned_zeros(view.shape, view.dtype)
        self.words[_BASES + (view.buffer.slot or 0)] = array.ctypes.data
        return array
