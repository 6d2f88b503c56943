"""Counts of values, and their places among sorted boundaries."""

from typing import Any

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Dim, Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait, UntraceableError
from tensorlet.ops.loops import loop
from tensorlet.ops.traceable import is_traced, primitive, violated

_MANY_VALUES = 4096
_FEWEST_COUNTED = 8
_FEW_EDGES = 128
"""Comparing many values with each of so few is quicker than searching, whose branches miss."""


def _bin_count(values: Spec, size: Spec, weights: Spec) -> Dim:
    size.require_rank(0, "the size")
    if weights.size:
        shapes.merge(values.shape, weights.shape, "the shapes of the values and the weights")
    count = size.item()
    if count is not None and count < 0:
        raise InvalidArgumentError(f"the size must not be negative, but is {count}")
    return count


@loop()
def _count(values: Array, weights: Any, counts: Array) -> int:
    """0 if a value is negative."""
    for row in range(len(values)):
        items, own = values[row], counts[row]
        for column in range(len(items)):
            if 0 <= items[column] < len(own):
                own[items[column]] += 1 if weights is None else weights[row, column]
            elif items[column] < 0:
                return 0
    return 1


def _count_rows(values: Array, size: int, weights: Array) -> Array:
    """Counts each row of a matrix by itself, leaving out values of `size` and above."""
    if weights.itemsize >= 4:
        counts: Array = np.zeros((len(values), size), weights.dtype if weights.size else np.int64)
        given = weights.reshape(values.shape) if weights.size else None
        if _count.natively(values, given, counts):
            return counts.astype(weights.dtype, copy=False)
    if (values < 0).any():
        raise InvalidArgumentError(f"the values must not be negative, but one is {values.min()}")
    total = len(values) * size
    places = values if len(values) == 1 else values + size * np.arange(len(values))[:, None]
    places = np.where(values < size, places, np.int64(total)).ravel()
    if not weights.size:
        counts = count_places(places, total + 1)
    else:
        counts = np.zeros(total + 1, weights.dtype)
        np.add.at(counts, places, weights.ravel())
    return counts[:total].astype(weights.dtype).reshape(len(values), size)


def count_places(places: Array, count: int) -> Array:
    if is_traced(places):
        return primitive("UnsortedSegmentSum", np.ones_like(places, dtype=np.int32), places, count)
    return np.bincount(places, minlength=count)


def _is_ordered(row: Array) -> bool:
    """Whether it is sorted and has no NaN, so that any way of searching finds the same."""
    return row.dtype.kind in "iuf" and np.count_nonzero(row[:-1] <= row[1:]) == len(row) - 1 > 0


def _rises(row: Array) -> bool:
    place = 1
    while place < len(row) and row[place - 1] <= row[place]:
        place += 1
    return place == len(row)


def _passes(values: Array, edge: Any, after: bool) -> Array:
    return ~(values < edge) if after else edge < values


@loop()
def _search(rows: Array, values: Array, places: Array, lengths: Array, after: bool) -> None:
    """A row's searches take each step together, so that none waits for its last."""
    for row in range(len(rows)):
        known, own, firsts, most = rows[row], values[row], places[row], rows.shape[1]
        if most <= _FEW_EDGES and len(own) >= _FEWEST_COUNTED and _rises(known):
            lengths[:] = 0
            for place in range(0, most - 3, 4):
                a, b = _passes(own, known[place], after), _passes(own, known[place + 1], after)
                c, d = _passes(own, known[place + 2], after), _passes(own, known[place + 3], after)
                lengths[:] = lengths + a + b + c + d
            for place in range(most & -4, most):
                lengths[:] += _passes(own, known[place], after)
            firsts[:] = lengths
            continue
        lengths[:] = most
        while most:
            for column in range(len(own)):
                length, first = int(lengths[column]), int(firsts[column])
                middle = known[min(first + (length >> 1), len(known) - 1)]
                is_later = not own[column] < middle if after else middle < own[column]
                later = int(is_later & (length > 0))
                firsts[column] = first + ((length >> 1) + 1 & -later)
                lengths[column] = length - later >> 1
            most >>= 1


def search_rows(rows: Array, values: Array, *, after: bool) -> Array:
    """Where each value belongs in its own sorted row: before its equals, or after them."""
    if len(rows) == 1 and _is_ordered(rows[0]) and not np.count_nonzero(values != values):
        return rows[0].searchsorted(values, "right" if after else "left")
    # A binary search of all rows at once, with the comparisons of C++, which decide for NaN.
    first = np.zeros(values.shape, np.intp)
    lengths = np.empty(values.shape[1], np.int32 if rows.shape[1] < 2**31 else np.int64)
    if _search.natively(rows, values, first, lengths, after) is not None:
        return first
    length = np.full(values.shape, rows.shape[1])
    for _ in range(rows.shape[1].bit_length()):
        half = length // 2
        middle = np.take_along_axis(rows, np.minimum(first + half, rows.shape[1] - 1), 1)
        is_later = (~(values < middle) if after else middle < values) & (length > 0)
        first += is_later * (half + 1)
        length = np.where(is_later, length - half - 1, half)
    return first


@op("Bincount")
class Bincount(Op):
    def infer(self, values: Spec, size: Spec, weights: Spec) -> Shape:
        return (_bin_count(values, size, weights),)

    def run(self, values: Array, size: Array, weights: Array) -> Array:
        return _count_rows(values.reshape(1, values.size), size.item(), weights)[0]


@op("DenseBincount")
class DenseBincount(Op):
    binary_output: bool

    def infer(self, values: Spec, size: Spec, weights: Spec) -> Shape:
        count = _bin_count(values, size, weights)
        if values.shape is None:
            return None
        if len(values.shape) > 2:
            found = shapes.describe(values.shape)
            raise InvalidArgumentError(f"the values must have rank 2 or less, not shape {found}")
        return (*values.shape[:-1], count)

    def run(self, values: Array, size: Array, weights: Array) -> Array:
        if self.binary_output:
            weights = np.empty(0, weights.dtype)
        counts = _count_rows(
            values.reshape(1, values.size) if values.ndim < 2 else values, size.item(), weights
        )
        counts = counts.reshape(*values.shape[:-1], size.item())
        return counts > 0 if self.binary_output else counts


@op("HistogramFixedWidth", traits=Trait.TRACEABLE)
class HistogramFixedWidth(Op):
    def infer(self, values: Spec, limits: Spec, bins: Spec) -> Shape:
        shapes.merge(limits.shape, (2,), "the shape of the range and that of a pair")
        bins.require_rank(0, "the number of bins")
        count = bins.item()
        if count is not None and count <= 0:
            raise InvalidArgumentError(f"the number of bins must be positive, but is {count}")
        return (count,)

    def run(self, values: Array, limits: Array, bins: Array) -> Array:
        low, high = limits
        if violated(~(low < high), "the range must rise"):
            raise InvalidArgumentError(f"the range must rise, but is {limits.tolist()}")
        if violated(np.isnan(values), "the values must not hold NaN"):
            raise InvalidArgumentError("the values must not hold NaN")
        count, start = bins.item(), low.astype(np.float64)
        width = high.astype(np.float64) / count - start / count
        offsets = np.maximum(values.ravel(), low).astype(np.float64) - start
        places = np.minimum(offsets / width, count - 1).astype(np.int64)
        if violated(places < 0, "the range must be finite"):
            raise InvalidArgumentError(f"the range must be finite, but is {limits.tolist()}")
        return count_places(places, count)


@op("Bucketize", traits=Trait.IRREGULAR | Trait.TRACEABLE)
class Bucketize(Op):
    T: DType
    boundaries: tuple[float, ...]

    def __post_init__(self) -> None:
        self.edges = np.array(self.boundaries, np.float32)

    def infer(self, x: Spec) -> Shape:
        if (self.edges[1:] < self.edges[:-1]).any():
            raise InvalidArgumentError(f"the boundaries must be sorted, but are {self.edges}")
        return x.shape

    def run(self, x: Array) -> Array:
        # TensorFlow compares an integer with a boundary in single precision.
        x = x.astype("f") if self.T.is_integer else x
        if x.size < _MANY_VALUES or len(self.edges) > _FEW_EDGES:
            return np.searchsorted(self.edges, x, "right")
        above = np.zeros(x.shape, np.uint8)
        for edge in self.edges:
            above += (x < edge).view(np.uint8)
        return len(self.edges) - above

    def traced(self, x: Any) -> Any:
        x = x.astype("f") if self.T.is_integer else x
        if not 0 < len(self.edges) <= _FEW_EDGES or np.isnan(self.edges).any():
            raise UntraceableError("its boundaries")
        places: Any = np.int32(len(self.edges))
        for place in reversed(range(len(self.edges))):
            places = np.where(x < self.edges[place], np.int32(place), places)
        return places


@op("LowerBound", "UpperBound", traits=Trait.COSTLY)
class Bound(Op):
    widens = True

    def infer(self, rows: Spec, values: Spec) -> Shape:
        count = rows.require_rank(2, "the sorted input")[0]
        other_count, width = values.require_rank(2, "the values")
        return shapes.merge_dims(count, other_count, "the numbers of rows"), width

    def run(self, rows: Array, values: Array) -> Array:
        return search_rows(rows, values, after=self.op_type == "UpperBound")
