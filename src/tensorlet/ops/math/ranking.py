"""The largest elements along the last axis, and order-preserving fits."""

import math
from typing import Any

import numpy as np

from tensorlet.core import dtypes, shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidArgumentError, UnimplementedError
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Dim, Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait
from tensorlet.ops.gradient_support import (
    Gradients,
    cast,
    dim_of,
    reshape_like,
    shape_of,
    size_of,
)
from tensorlet.ops.loops import loop

_MANY_KEYS = 512
_SHORT_ROW = 64
"""Rows up to this length are sorted whole, which is quicker than selecting first."""


def _rows(x: Array) -> Array:
    return x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


def _descending(x: Array) -> Array:
    """Keys that sort in the opposite order to `x`."""
    return ~x if x.dtype.kind in "iu" else -x


def _picked(x: Array, places: Array) -> Array:
    """Each row's elements at its own places."""
    if x.size != x.shape[-1] and places.size:
        places = places + np.arange(0, x.size, x.shape[-1]).reshape(*x.shape[:-1], 1)
    return x.take(places)


def _numbered(keys: Array) -> Array:
    """Each key above its index, in an int64 of the same order. NumPy sorts those with vectors."""
    if keys.dtype.kind == "f":
        bits = (keys.astype(np.float32, copy=False) + 0).view(np.int32)  # The zeros are equal.
        ordered = bits ^ (bits >> 31 & 2**31 - 1)
        ordered[np.isnan(keys)] = 2**31 - 1
    else:
        ordered = (keys ^ 2**31).view(np.int32) if keys.dtype == np.uint32 else keys
    numbered = np.left_shift(ordered, 32, dtype=np.int64, order="C")
    numbered |= np.arange(keys.shape[-1])
    return numbered


def _first_places(keys: Array, k: int) -> Array:
    """The indices of the `k` least keys of each row, in order, the earlier first among equals."""
    if keys.size >= _MANY_KEYS and keys.itemsize <= 4 and keys.shape[-1] < 2**32 and k:
        numbered = _numbered(keys)
        if 2 * k < keys.shape[-1] > _SHORT_ROW:
            numbered.partition(k - 1)
            numbered = numbered[..., :k]
        numbered.sort()
        return numbered[..., :k] & 2**32 - 1
    if keys.shape[-1] <= max(_SHORT_ROW, 2 * k) or not k or np.isnan(keys).any():
        return np.argsort(keys, kind="stable")[..., :k]
    last = np.partition(keys, k - 1)[..., k - 1 : k]
    is_taken = keys <= last
    if np.count_nonzero(is_taken) > last.size * k:
        is_less, is_tie = keys < last, keys == last
        room = k - np.count_nonzero(is_less, -1, keepdims=True)
        is_taken = is_less | (is_tie & (is_tie.cumsum(-1) <= room))
    places = np.nonzero(is_taken)[-1].reshape(*keys.shape[:-1], k)
    order = np.argsort(_picked(keys, places), kind="stable")
    return _picked(places, order)


def _top_shape(x: Spec, k: Dim, axis: int = -1) -> Shape:
    shape = x.require_min_rank(1)
    if k is not None and k < 0:
        raise InvalidArgumentError(f"k must not be negative, but is {k}")
    if shape is None:
        return None
    axis = shapes.checked_axis(axis, len(shape))
    length = shape[axis]
    if k is not None and length is not None and length < k:
        raise InvalidArgumentError(f"k is {k}, but there are only {length} elements to choose from")
    return (*shape[:axis], k, *shape[axis + 1 :])


def _flat_places(places: Any, x: Any) -> Any:
    """Indices along the last axis of `x` as indices into all its elements."""
    leading = shape_of(x)[:-1]
    starts = raw.Range(0, raw.Prod(leading, 0), 1) * dim_of(x, -1)
    return cast(places, dtypes.int32) + raw.Reshape(starts, raw.ConcatV2([leading, [1]], 0))


@op("TopK", "TopKV2", traits=Trait.COSTLY)
class TopK(Op):
    """The results are always sorted, which is one of the orders that `sorted=False` allows."""

    k: int
    ignored = ("sorted",)
    widens = True

    def infer(self, x: Spec, k: Spec | None = None) -> list[Shape]:
        if k is not None:
            k.require_rank(0, "k")
        return [_top_shape(x, self.k if k is None else k.item())] * 2

    def run(self, x: Array, k: Array | None = None) -> list[Array]:
        places = _first_places(_descending(x), self.k if k is None else k.item())
        return [_picked(x, places), places]

    def gradient(self, dy: list[Any], y: list[Any], x: Any, *k: Any) -> Gradients:
        flat = raw.UnsortedSegmentSum(dy[0], _flat_places(y[1], x), size_of(x))
        return reshape_like(flat, x), *[None] * len(k)


@op("ApproxTopK", traits=Trait.COSTLY)
class ApproxTopK(Op):
    """The exact answer, which meets any recall target."""

    k: int
    reduction_dimension: int
    is_max_k: bool
    aggregate_to_topk: bool
    ignored = ("recall_target", "reduction_input_size_override")
    widens = True

    def infer(self, x: Spec) -> list[Shape]:
        shape = _top_shape(x, self.k, self.reduction_dimension)
        return [shape if self.aggregate_to_topk else shapes.unknown(x.rank)] * 2

    def run(self, x: Array) -> list[Array]:
        if not self.aggregate_to_topk:
            raise UnimplementedError("aggregate_to_topk=False, whose size follows a TPU's tiling")
        rows = np.moveaxis(x, self.reduction_dimension, -1)
        places = _first_places(_descending(rows) if self.is_max_k else rows, self.k)
        places = np.moveaxis(places, -1, self.reduction_dimension)
        return [np.take_along_axis(x, places, self.reduction_dimension), places]

    def decompose(self, x: Any) -> Any:
        is_last = self.reduction_dimension in (-1, x.rank - 1)
        return raw.TopKV2(x, self.k) if is_last and self.is_max_k else None

    def gradient(self, dy: list[Any], y: list[Any], x: Any) -> Gradients:
        if x.rank is None:
            raise UnimplementedError("its gradient needs an input of known rank")
        axis = self.reduction_dimension % x.rank
        # The axis of the k results stays where it is; the one of `x` comes after it.
        one_hot = raw.OneHot(y[1], dim_of(x, axis), *cast([1, 0], x.dtype), axis=axis + 1)
        return (raw.Sum(raw.ExpandDims(dy[0], axis + 1) * one_hot, axis),)


@op("InTopK", "InTopKV2", traits=Trait.TRACEABLE)
class InTopK(Op):
    k: int

    def infer(self, predictions: Spec, targets: Spec, k: Spec | None = None) -> Shape:
        if k is not None:
            k.require_rank(0, "k")
        rows = predictions.require_rank(2, "the predictions")[0]
        (count,) = targets.require_rank(1, "the targets")
        return (shapes.merge_dims(rows, count, "the numbers of predictions and targets"),)

    def run(self, predictions: Array, targets: Array, k: Array | None = None) -> Array:
        classes = predictions.shape[1]
        is_valid = (targets >= 0) & (targets < classes)
        if not classes:
            return is_valid
        own = np.take_along_axis(predictions, np.where(is_valid, targets, 0)[:, None], 1)
        # A prediction that is not finite makes the count NaN.
        better = ((predictions > own) + predictions * 0).sum(
            1, np.float64 if classes >> 24 else None
        )
        return is_valid & (better < (self.k if k is None else k))


@op("NthElement")
class NthElement(Op):
    reverse: bool
    widens = True

    def infer(self, x: Spec, n: Spec) -> Shape:
        n.require_rank(0, "n")
        shape, place = x.require_min_rank(1), n.item()
        length = x.dim(-1)
        if place is not None and not 0 <= place < (math.inf if length is None else length):
            raise InvalidArgumentError(f"n is {place}, which is outside [0, {length})")
        return None if shape is None else shape[:-1]

    def run(self, x: Array, n: Array) -> Array:
        place = -1 - n.item() if self.reverse else n.item()
        return np.partition(x, place)[..., place]

    def gradient(self, dy: Any, y: Any, x: Any, n: Any) -> Gradients:
        is_chosen = cast(raw.Equal(x, raw.ExpandDims(y, -1)), dy.dtype)
        return is_chosen * raw.ExpandDims(dy / raw.Sum(is_chosen, -1), -1), None


@loop()
def _pool_violators(x: Array, sums: Array, sizes: Array, fits: Array, pools: Array) -> None:
    for row in range(len(x)):
        count = 0
        for place in range(x.shape[1]):
            total, size = np.float64(x[row, place]), 1
            while count and total / size > sums[count - 1] / sizes[count - 1]:
                count -= 1
                total, size = total + sums[count], size + int(sizes[count])
            sums[count], sizes[count] = total, size
            count += 1
        start = 0
        for pool in range(count):
            mean, stop = sums[pool] / sizes[pool], start + int(sizes[pool])
            for place in range(start, stop):
                fits[row, place], pools[row, place] = mean, pool
            start = stop


@op("IsotonicRegression")
class IsotonicRegression(Op):
    """The nearest falling sequence to each row, and which run of it each element is in."""

    widens = True

    def infer(self, x: Spec) -> list[Shape]:
        return [x.shape, x.shape]

    def run(self, x: Array) -> list[Array]:
        rows = _rows(np.atleast_1d(x))
        fits, pools = np.empty(rows.shape), np.empty(rows.shape, np.int32)
        _pool_violators(
            rows, np.empty(rows.shape[1]), np.empty(rows.shape[1], np.int64), fits, pools
        )
        return [fits.reshape(x.shape), pools.reshape(x.shape)]

    def gradient(self, dy: list[Any], y: list[Any], x: Any) -> Gradients:
        pools = _flat_places(y[1], x)
        totals, sizes = (
            raw.UnsortedSegmentSum(values, pools, size_of(x))
            for values in (dy[0], raw.OnesLike(dy[0]))
        )
        return (raw.GatherV2(raw.DivNoNan(totals, sizes), pools, 0),)


@op("NearestNeighbors")
class NearestNeighbors(Op):
    """For each point, the indices of the `k` nearest centres and their squared distances."""

    def infer(self, points: Spec, centres: Spec, k: Spec) -> list[Shape]:
        rows, width = points.require_rank(2, "the points")
        count, other_width = centres.require_rank(2, "the centres")
        shapes.merge_dims(width, other_width, "the widths of the points and the centres")
        k.require_rank(0, "k")
        wanted = k.item()
        if wanted is not None and wanted < 0:
            raise InvalidArgumentError(f"k must not be negative, but is {wanted}")
        return [(rows, None if count is None or wanted is None else min(count, wanted))] * 2

    def run(self, points: Array, centres: Array, k: Array) -> list[Array]:
        distances = (points**2).sum(1, keepdims=True) + (centres**2).sum(1) - 2 * points @ centres.T
        places = _first_places(distances, k.item())
        return [places, np.take_along_axis(distances, places, 1)]
