"""Counts of values, and their places among sorted boundaries."""

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Dim, Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait


def _bin_count(values: Spec, size: Spec, weights: Spec) -> Dim:
    size.require_rank(0, "the size")
    if weights.size:
        shapes.merge(values.shape, weights.shape, "the shapes of the values and the weights")
    count = size.item()
    if count is not None and count < 0:
        raise InvalidArgumentError(f"the size must not be negative, but is {count}")
    return count


def _count_rows(values: Array, size: int, weights: Array) -> Array:
    """Counts each row of a matrix by itself, leaving out values of `size` and above."""
    if values.size and values.min() < 0:
        raise InvalidArgumentError(f"the values must not be negative, but one is {values.min()}")
    is_counted = values < size
    places = (values + size * np.arange(len(values))[:, None])[is_counted]
    counts = np.zeros(len(values) * size, weights.dtype)
    np.add.at(counts, places, weights.reshape(values.shape)[is_counted] if weights.size else 1)
    return counts.reshape(len(values), size)


def _is_ordered(row: Array) -> bool:
    """Whether it is sorted and has no NaN, so that any way of searching finds the same."""
    return row.dtype.kind in "iuf" and np.count_nonzero(row[:-1] <= row[1:]) == len(row) - 1 > 0


def search_rows(rows: Array, values: Array, *, after: bool) -> Array:
    """Where each value belongs in its own sorted row: before its equals, or after them."""
    if len(rows) == 1 and _is_ordered(rows[0]) and not np.count_nonzero(values != values):
        return rows[0].searchsorted(values, "right" if after else "left")
    # A binary search of all rows at once, with the comparisons of C++, which decide for NaN.
    first = np.zeros(values.shape, np.intp)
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
        counts = _count_rows(np.atleast_2d(values), size.item(), weights)
        counts = counts.reshape(*values.shape[:-1], size.item())
        return counts > 0 if self.binary_output else counts


@op("HistogramFixedWidth")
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
        if not low < high:
            raise InvalidArgumentError(f"the range must rise, but is {limits.tolist()}")
        if np.isnan(values).any():
            raise InvalidArgumentError("the values must not hold NaN")
        count = bins.item()
        width = float(high) / count - float(low) / count
        offsets = np.maximum(values.ravel(), low).astype(np.float64) - float(low)
        places = np.minimum(offsets / width, count - 1).astype(np.int64)
        return np.bincount(places, minlength=count)


@op("Bucketize", traits=Trait.IRREGULAR)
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
        return np.searchsorted(self.edges, x.astype("f") if self.T.is_integer else x, "right")


@op("LowerBound", "UpperBound")
class Bound(Op):
    widens = True

    def infer(self, rows: Spec, values: Spec) -> Shape:
        count = rows.require_rank(2, "the sorted input")[0]
        other_count, width = values.require_rank(2, "the values")
        return shapes.merge_dims(count, other_count, "the numbers of rows"), width

    def run(self, rows: Array, values: Array) -> Array:
        return search_rows(rows, values, after=self.op_type == "UpperBound")
