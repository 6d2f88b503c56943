"""Ops that find the elements that are set, distinct or missing."""

from typing import Any

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.ops.array.support import with_dim
from tensorlet.ops.loops import loop

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_FEWEST_HASHED = 16


def _are_equal(a: Array, b: Array) -> bool:
    at = 0
    while at < len(a) and a[at] == b[at]:
        at += 1
    return at == len(a)


@loop(narrow=("rows", "bits"))
def _hash_rows(rows: Array, bits: Array, table: Array, first: Array, numbers: Array) -> int:
    """Each slot of the table holds a row's place plus one."""
    count = 0
    for place in range(len(rows)):
        mixed = np.uint64(0)
        for column in range(bits.shape[1]):
            mixed = (mixed ^ mixed >> 29 ^ bits[place, column]) * _GOLDEN
        slot = int((mixed >> 32) * np.uint64(len(table)) >> 32)
        while table[slot] and not _are_equal(rows[table[slot] - 1], rows[place]):
            slot = slot + 1 & len(table) - 1
        if table[slot]:
            numbers[place] = numbers[table[slot] - 1]
        else:
            if _are_equal(rows[place], rows[place]):
                table[slot] = place + 1
            first[count], numbers[place] = place, count
            count += 1
    return count


def _hashed(rows: Array) -> tuple[Array, Array] | None:
    if rows.dtype.kind not in "iuf" or not _FEWEST_HASHED <= len(rows) < 2**30:
        return None
    bits = (rows + 0 if rows.dtype.kind == "f" else rows).view(f"u{rows.itemsize}")
    table = np.zeros(1 << (len(rows) * 3 // 2).bit_length(), np.int32)
    first, numbers = np.empty(len(rows), np.intp), np.empty(len(rows), np.intp)
    count = _hash_rows.natively(rows, bits, table, first, numbers)
    return None if count is None else (first[:count], numbers)


def number_distinct(x: Array) -> tuple[Array, Array]:
    """Numbers a vector's values as they first appear; each NaN is a new value.

    Gives where each value first appears, and the number of each element.
    """
    if x.dtype.hasobject:
        seen: dict[Any, int] = {}
        x = np.array([seen.setdefault(item, len(seen)) for item in x.tolist()], np.int64)
    elif x.dtype.kind not in "biufc":
        x = x.astype(np.float32)
    if (found := _hashed(x[:, None])) is not None:
        return found
    _, first, inverse = np.unique(x, return_index=True, return_inverse=True, equal_nan=False)
    order = np.argsort(first)
    return first[order], np.argsort(order)[inverse]


def _number_distinct_slices(x: Array, axis: int) -> tuple[Array, Array]:
    if x.ndim == 1:
        return number_distinct(x)
    if not x.size:
        return number_distinct(np.zeros(x.shape[axis]))
    rows = np.moveaxis(x, axis, 0).reshape(x.shape[axis], -1)
    if (found := _hashed(rows)) is not None:
        return found
    _, numbers = number_distinct(rows.ravel())
    _, kinds = np.unique(numbers.reshape(x.shape[axis], -1), axis=0, return_inverse=True)
    return number_distinct(kinds.ravel())


@loop(narrow=("corner", "out"))
def _unravel(places: Array, lengths: Array, corner: Array, out: Array) -> None:
    """The places rise, so most are in the row of the one before."""
    start = stop = 0
    last = len(corner) - 1
    for i in range(len(places)):
        place = int(places[i])
        if place >= stop:
            rest = place
            for axis in range(last, -1, -1):
                rest, corner[axis] = divmod(rest, int(lengths[axis]))
            start = place - int(corner[last])
            stop = start + int(lengths[last])
        out[i] = corner
        out[i, last] = place - start


@op("Where")
class Where(Op):
    differentiable = False
    has_small_result = True

    def infer(self, x: Spec) -> Shape:
        return (None, x.rank)

    def run(self, x: Array) -> Array:
        if not x.ndim:
            return np.argwhere(x)
        # NumPy searches a flat array of bools many times more quickly than any other.
        rest = np.flatnonzero(x.astype(bool, copy=False))
        coordinates = np.empty((len(rest), x.ndim), np.int64)
        corner = np.zeros(x.ndim, np.int64)
        if _unravel.natively(rest, np.array(x.shape), corner, coordinates) is not None:
            return coordinates
        for axis in range(x.ndim - 1, 0, -1):
            outer = rest // (x.shape[axis] or 1)
            coordinates[:, axis], rest = rest - outer * x.shape[axis], outer
        coordinates[:, 0] = rest
        return coordinates


@op("Unique", "UniqueV2", "UniqueWithCounts", "UniqueWithCountsV2")
class Unique(Op):
    has_small_result = True

    def __post_init__(self) -> None:
        self.output_count = 3 if "Counts" in self.op_type else 2

    def infer(self, x: Spec, axis: Spec | None = None) -> list[Shape]:
        count = 0 if axis is None else axis.require_rank(1, "axis")[0]
        if count is not None and count > 1:
            raise InvalidArgumentError(f"axis must hold one item or none, but holds {count}")
        found: list[Shape]
        if axis is None or count == 0:
            found = [(None,), x.require_rank(1)]
        elif axis.value is None or x.shape is None:
            found = [shapes.unknown(x.rank), (None,)]
        else:
            position = shapes.checked_axis(axis.item(), len(x.shape))
            found = [with_dim(x.shape, position, None), (x.shape[position],)]
        return [*found, (None,)][: self.output_count]

    def run(self, x: Array, axis: Array | None = None) -> list[Array]:
        position = axis.item() if axis is not None and axis.size else 0
        first, numbers = _number_distinct_slices(x, position)
        return [
            x.take(first, position),
            numbers,
            *(np.bincount(numbers) for _ in range(2, self.output_count)),
        ]


@op("ListDiff")
class ListDiff(Op):
    has_small_result = True

    def infer(self, x: Spec, y: Spec) -> list[Shape]:
        x.require_rank(1, "x")
        y.require_rank(1, "y")
        return [(None,), (None,)]

    def run(self, x: Array, y: Array) -> list[Array]:
        first, numbers = number_distinct(np.concatenate([y, x]))
        (kept,) = np.nonzero(first[numbers[len(y) :]] >= len(y))
        return [x[kept], kept]
