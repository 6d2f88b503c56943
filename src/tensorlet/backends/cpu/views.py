"""Memory as a plan sees it: buffers, and strided views that cannot reach outside them."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from tensorlet.core.dataclasses import dataclass
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InternalError
from tensorlet.core.lengths import example_of, is_open, larger, smaller
from tensorlet.executable.driver import Coordinate
from tensorlet.executable.layouts import ceil_div


@dataclass(eq=False)
class Buffer:
    nbytes: int
    slot: int | None = None
    """Which base address it lies at, if the caller or a weight supplies it; else it is planned."""
    is_per_worker: bool = False
    """Whether it is scratch space within one step, of which each thread has its own."""


class Blocks(NamedTuple):
    """`count` neighbouring blocks of `size` along an axis, one for each task of a group."""

    start: int
    size: int
    count: int = 1  # type: ignore[assignment]
    along: Coordinate = Coordinate.INNER
    """The axis of the group's grid that counts them."""


def blocks_of(total: int, size: int, along: Coordinate = Coordinate.INNER) -> list[Blocks]:
    """Cuts `total` into whole blocks and a shorter one. Of open lengths there may be no whole."""
    if is_open(total) or is_open(size):
        count = ceil_div(total, size) - 1
        if is_open(count) or count:
            last = larger(total - count * size, 1) if is_open(total) else total - count * size
            return [Blocks(0, size, count, along), Blocks(count * size, last, 1, along)]
        return [Blocks(0, total, 1, along)]
    count, rest = divmod(total, size)
    cuts = Blocks(0, size, count, along), Blocks(total - rest, rest, 1, along)
    return [blocks for blocks in cuts if blocks.count and blocks.size]


NO_MOVES = (0, 0, 0)


def dense_strides(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


@dataclass(frozen=True)
class View:
    """Offsets and strides count elements."""

    buffer: Buffer
    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0
    per_task: tuple[int, ...] = NO_MOVES
    """How far it moves from one task to the next, along each axis of a group's grid."""
    per_iteration: int = 0
    """How far it moves from one iteration of a loop to the next."""

    def __hash__(self) -> int:
        """Without its numbers, since hashing would fix those that are open."""
        return hash((self.buffer, len(self.shape), example_of(self.offset)))

    @classmethod
    def dense(cls, buffer: Buffer, dtype: DType, shape: Sequence[int]) -> "View":
        return cls(buffer, dtype, tuple(shape), dense_strides(shape))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_dense(self) -> bool:
        pairs = zip(self.shape, self.strides, dense_strides(self.shape))
        return all(length == 1 or stride == dense for length, stride, dense in pairs)

    @property
    def is_whole_intermediate(self) -> bool:
        """Whether it is all of a planned buffer, in order."""
        is_all = self.size * self.dtype.size == self.buffer.nbytes
        return is_all and self.is_dense and self.buffer.slot is None

    def is_same(self, other: "View") -> bool:
        """Whether both show the same elements; the strides of axes of length 1 do not count."""
        return self.broadcast(self.shape) == other.broadcast(other.shape)

    def restrided(self, shape: Sequence[int], strides: Sequence[int], skip: int = 0) -> "View":
        offset = self.offset + skip
        moves = self.per_task, self.per_iteration
        return View(self.buffer, self.dtype, tuple(shape), tuple(strides), offset, *moves)

    def narrow(self, axis: int, start: int, length: int, step: int = 1) -> "View":
        shape, strides = list(self.shape), list(self.strides)
        shape[axis], strides[axis] = length, strides[axis] * step
        return self.restrided(shape, strides, start * self.strides[axis])

    def split(self, axis: int, blocks: Blocks) -> "View":
        """One of the blocks for each task."""
        first = self.narrow(axis, blocks.start, blocks.size)
        if not is_open(blocks.count) and blocks.count == 1:
            return first
        moves = list(self.per_task)
        moves[blocks.along] += blocks.size * self.strides[axis]
        return replace(first, per_task=tuple(moves))

    def pick(self, axis: int, index: int) -> "View":
        """Takes one index along an axis, and drops the axis."""
        kept = [i for i in range(len(self.shape)) if i != axis % len(self.shape)]
        return self.narrow(axis, index, 1).transposed(kept)

    def transposed(self, order: Sequence[int]) -> "View":
        return self.restrided([self.shape[i] for i in order], [self.strides[i] for i in order])

    def broadcast(self, shape: Sequence[int]) -> "View":
        pairs = zip(reversed(self.shape), reversed(shape))
        if len(self.shape) > len(shape) or any(own not in (1, length) for own, length in pairs):
            raise InternalError(f"{self} does not broadcast to {shape}")
        own = [0 if length == 1 else stride for length, stride in zip(self.shape, self.strides)]
        return self.restrided(shape, [0] * (len(shape) - len(own)) + own)

    def reshaped(self, shape: Sequence[int]) -> "View | None":
        """The same elements in the same order, or None if that needs a copy."""
        (lengths, (steps,)) = merged_axes(self.shape, [self.strides])
        strides: list[int] = []
        remaining, stride = 1, 1
        for length in reversed(shape):
            if remaining == 1 and length > 1:
                remaining, stride = lengths.pop(), steps.pop()
            if remaining % length:
                return None
            strides.append(stride)
            remaining, stride = remaining // length, stride * length
        return self.restrided(shape, strides[::-1])

    def reshape(self, *shape: int) -> "View":
        """Like `reshaped`, where the caller knows that no copy is needed."""
        view = self.reshaped(shape)
        if view is None:
            raise InternalError(f"{self} cannot be seen as {shape}")
        return view

    def as_words(self, dtype: DType) -> "View":
        """A dense view, with its last axis regrouped into elements of a wider dtype."""
        ratio = dtype.size // self.dtype.size
        numbers = (self.shape[-1], self.offset, self.per_iteration, *self.per_task)
        if not self.is_dense or any(number % ratio for number in numbers):
            raise InternalError(f"{self} cannot be seen as {dtype.name}")
        last, offset, per_iteration, *moves = (number // ratio for number in numbers)
        shape = (*self.shape[:-1], last)
        return View(
            self.buffer, dtype, shape, dense_strides(shape), offset, tuple(moves), per_iteration
        )

    def verify(self, grid: Sequence[int], iterations: int) -> None:
        """Makes sure that it stays inside its buffer, in every task and on every iteration."""
        lengths = (*self.shape, *grid, iterations)
        low = high = self.offset
        for length, stride in zip(lengths, (*self.strides, *self.per_task, self.per_iteration)):
            if stride > 0:
                high += larger(length - 1, 0) * stride
            elif stride < 0:
                low += larger(length - 1, 0) * stride
        room = smaller(low, self.buffer.nbytes - (high + 1) * self.dtype.size)
        if room * math.prod(grid) < 0:
            raise InternalError(f"{self} reaches outside its buffer")


def merged_axes(
    shape: Sequence[int], strides: Sequence[Sequence[int]]
) -> tuple[list[int], list[list[int]]]:
    """The fewest axes that walk several views of one shape in the same order."""
    lengths: list[int] = []
    merged: list[list[int]] = [[] for _ in strides]
    for axis, length in enumerate(shape):
        if length == 1:
            continue
        if lengths and all(new[-1] == old[axis] * length for new, old in zip(merged, strides)):
            length *= lengths.pop()
            for new in merged:
                new.pop()
        lengths.append(length)
        for new, old in zip(merged, strides):
            new.append(old[axis])
    return lengths, merged
