"""Selecting, sorting and searching."""

import math
from collections.abc import Sequence
from typing import Any

import tensorlet as tl
from keras_tensorlet.src.ops.numpy.arranging import flat_unless_along, moveaxis, ravel, reshape
from keras_tensorlet.src.ops.numpy.elementwise import isnan
from keras_tensorlet.src.ops.tensors import (
    apply,
    as_number,
    cast,
    convert_to_tensor,
    promote,
    shape,
    vector,
    widened,
)
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidValueError


def where(condition: Any, x1: Any = None, x2: Any = None) -> Any:
    if x1 is None and x2 is None:
        return nonzero(condition)
    if x1 is None or x2 is None:
        raise InvalidValueError("`x1` and `x2` either both should be `None` or both have values")
    return raw.SelectV2(cast(condition, "bool"), *promote(x1, x2))


def select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Any:
    for condition, choice in zip(reversed(condlist), reversed(choicelist), strict=True):
        default = where(condition, choice, default)
    return default


def nonzero(x: Any) -> tuple[Any, ...]:
    return tuple(tl.unstack(cast(raw.Where(cast(x, "bool")), "int32"), axis=1))


def _from_start(indices: Any, length: Any) -> Any:
    indices = convert_to_tensor(indices)
    indices = indices if indices.dtype is tl.int64 else cast(indices, "int32")
    return tl.where(indices < 0, indices + cast(length, indices.dtype), indices)


def take(x: Any, indices: Any, axis: int | None = None) -> Any:
    x, axis = flat_unless_along(x, axis)
    return raw.GatherV2(x, _from_start(indices, shape(x)[axis]), axis)


def take_along_axis(x: Any, indices: Any, axis: int | None = None) -> Any:
    x, axis = flat_unless_along(x, axis)
    indices = _from_start(indices, shape(x)[axis])
    if indices.ndim != x.ndim:
        raise InvalidValueError(
            f"`x` and `indices` must have the same number of dimensions: {x.spec}, {indices.spec}"
        )
    x, indices = moveaxis(x, axis, -1), moveaxis(indices, axis, -1)
    outer = tl.unstack(raw.BroadcastArgs(tl.shape(x)[:-1], tl.shape(indices)[:-1]), x.ndim - 1)
    x, indices = (raw.BroadcastTo(y, vector([*outer, shape(y)[-1]])) for y in (x, indices))
    return moveaxis(raw.GatherV2(x, indices, x.ndim - 1, batch_dims=x.ndim - 1), -1, axis)


def unravel_index(indices: Any, shape: Sequence[Any]) -> tuple[Any, ...]:
    if any(length is None for length in shape):
        raise InvalidValueError(f"`shape` argument cannot contain `None`. Received: shape={shape}")
    indices = convert_to_tensor(indices)
    wide = cast(indices, "int64")
    strides = (cast(math.prod(shape[axis + 1 :]), "int64") for axis in range(len(shape)))
    places = (wide // stride % cast(length, "int64") for stride, length in zip(strides, shape))
    return tuple(cast(place, indices.dtype) for place in places)


def diagonal(x: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    x = moveaxis(x, (axis1, axis2), (-2, -1))
    return raw.MatrixDiagPart(x[..., offset:] if offset >= 0 else x[..., -offset:, :])


def diag(x: Any, k: int = 0) -> Any:
    x = convert_to_tensor(x)
    if x.ndim not in (1, 2):
        raise InvalidValueError(f"`x` must be 1d or 2d, but is {x.spec}")
    if x.ndim == 2:
        return diagonal(x, k)
    above, below = max(k, 0), max(-k, 0)
    return raw.Pad(raw.MatrixDiag(x), [[below, above], [above, below]])


def _ascending_order(x: Any) -> Any:
    """The stable order of the last axis, with NaN at the end."""
    if not x.dtype.is_floating:
        return tl.argsort(as_number(x), stable=True)
    # As integers, the bits of floats are in order once the negative ones are turned around.
    x = widened(x)
    bits = tl.bitcast(tl.stop_gradient(x), f"int{x.dtype.size * 8}")
    keys = tl.where(bits < 0, -(bits & bits.dtype.max), bits)
    return tl.argsort(tl.where(isnan(x), bits.dtype.max, keys), stable=True)


def argsort(x: Any, axis: int | None = -1) -> Any:
    x = convert_to_tensor(x)
    x, axis = flat_unless_along(x, axis if x.ndim else None)
    return moveaxis(_ascending_order(moveaxis(x, axis, -1)), -1, axis)


def sort(x: Any, axis: int | None = -1) -> Any:
    x, axis = flat_unless_along(x, axis)
    x = moveaxis(x, axis, -1)
    return moveaxis(tl.gather(x, _ascending_order(x), batch_dims=x.ndim - 1), -1, axis)


def searchsorted(sorted_sequence: Any, values: Any, side: str = "left") -> Any:
    sequence, values = promote(sorted_sequence, values)
    if sequence.ndim != 1:
        raise InvalidValueError(
            f"`searchsorted` only supports 1-D sorted sequences, not {sequence.spec}"
        )
    return reshape(tl.searchsorted(sequence, ravel(values), side), shape(values))


def digitize(x: Any, bins: Any) -> Any:
    bins = convert_to_tensor(bins)
    falls = tl.reduce_any(apply("Greater", [bins[:1], bins[-1:]]))
    from_end = tl.size(bins) - searchsorted(bins[::-1], x, "right")
    return tl.where(falls, from_end, searchsorted(bins, x, "right"))


def isin(x1: Any, x2: Any, assume_unique: bool = False, invert: bool = False) -> Any:
    x1, x2 = promote(x1, x2)
    found = tl.reduce_any(tl.equal(x1[..., None], ravel(x2)), -1)
    return ~found if invert else found


def bincount(x: Any, weights: Any = None, minlength: int = 0, sparse: bool = False) -> Any:
    x = convert_to_tensor(x, "int32", sparse=sparse)
    weights = tl.ones_like(x) if weights is None else convert_to_tensor(weights)
    count = tl.maximum(tl.reduce_max(x) + 1, minlength or 0)
    rows = shape(x)[:-1]
    if rows:
        x = x + count * tl.range(rows[0])[:, None]
    sums = apply("UnsortedSegmentSum", [as_number(weights)], x, count * math.prod(rows))
    return cast(reshape(sums, [*rows, count]), weights.dtype)


def unique(
    x: Any,
    sorted: bool = True,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    size: int | None = None,
    fill_value: Any = None,
) -> Any:
    given = convert_to_tensor(x)
    x, along = flat_unless_along(given, axis)
    items = moveaxis(x, along, 0)
    count = shape(items)[0]
    rows = reshape(items, [count, math.prod(shape(items)[1:])])

    def by_column(column: Any, order: Any) -> Any:
        return column - 1, tl.gather(order, _ascending_order(tl.gather(rows[:, column], order)))

    start = (shape(rows)[1] - 1, tl.range(count))
    _, order = tl.while_loop(lambda column, _: column >= 0, by_column, start)
    ordered = tl.gather(rows, order)
    same = tl.equal(ordered[1:], ordered[:-1])
    is_first = tl.concat([[True], ~tl.reduce_all(same, 1)], 0)[:count]
    groups = tl.cumsum(cast(is_first, "int32")) - 1
    firsts = tl.boolean_mask(order, is_first)
    if not sorted:
        groups, firsts = tl.gather(tl.argsort(tl.argsort(firsts)), groups), tl.sort(firsts)
    counts = raw.UnsortedSegmentSum(tl.ones_like(groups), groups, tl.size(firsts))
    inverse = tl.gather(groups, raw.InvertPermutation(order))
    values = tl.gather(items, firsts)
    if size is not None:
        fill = 0 if fill_value is None else fill_value
        values, firsts, counts = (
            _sized(values, size, fill),
            _sized(firsts, size, 1),
            _sized(counts, size, 0),
        )
    inverse = reshape(inverse, shape(given)) if axis is None else inverse
    asked = zip((firsts, inverse, counts), (return_index, return_inverse, return_counts))
    extras = [result for result, is_asked in asked if is_asked]
    values = moveaxis(values, 0, along)
    return (values, *extras) if extras else values


def _sized(x: Any, size: int, fill: Any) -> Any:
    widths = [[0, size], *[[0, 0]] * (x.ndim - 1)]
    padded = raw.PadV2(x, widths, cast(fill, x.dtype))[:size]
    return tl.ensure_shape(padded, [size, *x.shape[1:]])
