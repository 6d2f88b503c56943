"""Ops that find the elements that are set, distinct or missing."""

from typing import Any

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.ops.array.support import with_dim


def number_distinct(x: Array) -> tuple[Array, Array]:
    """Numbers a vector's values as they first appear; each NaN is a new value.

    Gives where each value first appears, and the number of each element.
    """
    if x.dtype.hasobject:
        seen: dict[Any, int] = {}
        x = np.array([seen.setdefault(item, len(seen)) for item in x.tolist()], np.int64)
    elif x.dtype.kind not in "biufc":
        x = x.astype(np.float32)
    if x.dtype.kind == "i" and x.size and int(x.max()) - int(x.min()) < 4 * x.size:
        # A table of all values in the range needs no sort.
        offsets, places = x.astype(np.intp) - int(x.min()), np.arange(x.size)
        table = np.full(offsets.max() + 1, x.size)
        np.minimum.at(table, offsets, places)
        first = np.flatnonzero(table[offsets] == places)
        table[offsets[first]] = places[: len(first)]
        return first, table[offsets]
    _, first, inverse = np.unique(x, return_index=True, return_inverse=True, equal_nan=False)
    order = np.argsort(first)
    return first[order], np.argsort(order)[inverse]


def _number_distinct_slices(x: Array, axis: int) -> tuple[Array, Array]:
    if x.ndim == 1:
        return number_distinct(x)
    if not x.size:
        return number_distinct(np.zeros(x.shape[axis]))
    _, numbers = number_distinct(np.moveaxis(x, axis, 0).ravel())
    _, kinds = np.unique(numbers.reshape(x.shape[axis], -1), axis=0, return_inverse=True)
    return number_distinct(kinds.ravel())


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
        return [x.take(first, position), numbers, np.bincount(numbers)][: self.output_count]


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
