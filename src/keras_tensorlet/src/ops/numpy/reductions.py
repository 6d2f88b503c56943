"""Sums, extremes and statistics along axes."""

import math
from typing import Any

from keras.src.backend.common.backend_utils import slice_along_axis

import tensorlet as tl
from keras_tensorlet.src.ops.numpy.arranging import flat_unless_along, moveaxis, reshape
from keras_tensorlet.src.ops.numpy.elementwise import isnan, not_equal, subtract
from keras_tensorlet.src.ops.numpy.indexing import diagonal, sort
from keras_tensorlet.src.ops.tensors import (
    apply,
    as_float,
    as_number,
    axes_of,
    cast,
    convert_to_tensor,
    promote,
    shape,
    vector,
    widened,
)
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidValueError


def _reduce(op_type: str, x: Any, axis: Any, keepdims: bool) -> Any:
    axes = vector(axes_of(x, axis))
    return cast(apply(op_type, [widened(x)], axes, keep_dims=keepdims), x.dtype)


def _summable(x: Any) -> Any:
    x = as_number(x)
    is_narrow = x.dtype.is_integer and x.dtype.size < 4
    return cast(x, "uint32" if x.dtype.is_unsigned else "int32") if is_narrow else x


def sum(x: Any, axis: Any = None, keepdims: bool = False) -> Any:
    return _reduce("Sum", _summable(x), axis, keepdims)


def prod(x: Any, axis: Any = None, keepdims: bool = False, dtype: Any = None) -> Any:
    return _reduce("Prod", _summable(x) if dtype is None else cast(x, dtype), axis, keepdims)


def mean(x: Any, axis: Any = None, keepdims: bool = False) -> Any:
    return _reduce("Mean", as_float(x), axis, keepdims)


def all(x: Any, axis: Any = None, keepdims: bool = False) -> Any:
    x = cast(x, "bool")
    return raw.All(x, vector(axes_of(x, axis)), keep_dims=keepdims)


def any(x: Any, axis: Any = None, keepdims: bool = False) -> Any:
    x = cast(x, "bool")
    return raw.Any(x, vector(axes_of(x, axis)), keep_dims=keepdims)


def _extreme(op_type: str, x: Any, axis: Any, keepdims: bool, initial: Any) -> Any:
    x = convert_to_tensor(x)
    if initial is None and 0 in (x.shape[a] for a in axes_of(x, axis)):
        raise InvalidValueError(f"Cannot compute the {op_type.lower()} of an empty tensor.")
    y = _reduce(op_type, as_number(x), axis, keepdims)
    if initial is not None:
        y = apply(f"{op_type}imum", [y, cast(initial, y.dtype)])
    return cast(y, x.dtype)


def max(x: Any, axis: Any = None, keepdims: bool = False, initial: Any = None) -> Any:
    return _extreme("Max", x, axis, keepdims, initial)


def min(x: Any, axis: Any = None, keepdims: bool = False, initial: Any = None) -> Any:
    return _extreme("Min", x, axis, keepdims, initial)


def ptp(x: Any, axis: Any = None, keepdims: bool = False) -> Any:
    return subtract(max(x, axis, keepdims), min(x, axis, keepdims))


def _place_of(op_type: str, x: Any, axis: int | None, keepdims: bool) -> Any:
    x = as_number(x)
    flat, along = flat_unless_along(x, axis)
    place = getattr(raw, op_type)(flat, along, output_type=tl.int32)
    return reshape(place, _kept(x, axis)) if keepdims else place


def _kept(x: Any, axis: Any) -> list[Any]:
    axes = axes_of(x, axis)
    return [1 if a in axes else length for a, length in enumerate(shape(x))]


def argmax(x: Any, axis: int | None = None, keepdims: bool = False) -> Any:
    return _place_of("ArgMax", x, axis, keepdims)


def argmin(x: Any, axis: int | None = None, keepdims: bool = False) -> Any:
    return _place_of("ArgMin", x, axis, keepdims)


def count_nonzero(x: Any, axis: Any = None) -> Any:
    return sum(cast(x, "bool"), axis)


def var(x: Any, axis: Any = None, keepdims: bool = False) -> Any:
    x = as_float(x)
    deviations = widened(x) - mean(widened(x), axis, keepdims=True)
    deviations = tl.abs(deviations) if x.dtype.is_complex else deviations
    return cast(mean(tl.square(deviations), axis, keepdims), x.dtype.real_dtype)


def std(x: Any, axis: Any = None, keepdims: bool = False) -> Any:
    x = as_float(x)
    return cast(tl.sqrt(var(widened(x), axis, keepdims)), x.dtype.real_dtype)


def average(x: Any, axis: Any = None, weights: Any = None) -> Any:
    if weights is None:
        return mean(x, axis)
    x, weights = promote(x, weights, floating=True)
    if weights.ndim != x.ndim:
        axes = axes_of(x, axis)
        if not weights.shape.is_compatible_with([x.shape[a] for a in axes]):
            raise InvalidValueError(f"{weights.spec} cannot weigh the axis {axis} of {x.spec}")
        weights = reshape(weights, [*shape(weights), *[1] * (x.ndim - len(axes))])
        weights = moveaxis(weights, list(range(len(axes))), axes)
    return sum(x * weights, axis) / sum(weights, axis)


def _running(op_type: str, x: Any, axis: int | None, dtype: Any) -> Any:
    x, axis = flat_unless_along(as_number(convert_to_tensor(x, dtype)), axis)
    return apply(op_type, [x], axis)


def cumsum(x: Any, axis: int | None = None, dtype: Any = None) -> Any:
    return _running("Cumsum", x, axis, dtype)


def cumprod(x: Any, axis: int | None = None, dtype: Any = None) -> Any:
    return _running("Cumprod", x, axis, dtype)


def _neighbours(x: Any, axis: int) -> tuple[Any, Any]:
    return slice_along_axis(x, 1, None, axis=axis), slice_along_axis(x, 0, -1, axis=axis)


def diff(a: Any, n: int = 1, axis: int = -1) -> Any:
    a = convert_to_tensor(a)
    if n < 0:
        raise InvalidValueError(f"Order `n` must be non-negative. Received n={n}")
    for _ in range(n):
        a = (not_equal if a.dtype.is_bool else subtract)(*_neighbours(a, axis))
    return a


def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y = moveaxis(as_float(y), axis, -1)
    if x is not None:
        x = cast(x, y.dtype)
        dx = diff(x if x.ndim == 1 else moveaxis(x, axis, -1))
    return sum(tl.add(*_neighbours(y, -1)) * cast(dx, y.dtype), -1) / 2


def trace(x: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    return sum(diagonal(x, offset, axis1, axis2), -1)


def quantile(
    x: Any, q: Any, axis: Any = None, method: str = "linear", keepdims: bool = False
) -> Any:
    x, q = as_float(x), cast(q, "float64")
    axes, dims = axes_of(x, axis), shape(x)
    others = [length for a, length in enumerate(dims) if a not in axes]
    count = math.prod(dims[a] for a in axes)
    ordered = sort(reshape(moveaxis(x, axes, list(range(len(axes)))), [count, *others]), 0)
    place = q * cast(count - 1, "float64")
    below, above = tl.floor(place), tl.math.ceil(place)
    shares = {
        "linear": place - below,
        "midpoint": tl.ones_like(place) / 2,
        "lower": tl.zeros_like(place),
        "higher": tl.ones_like(place),
        "nearest": tl.round(place) - below,
    }
    if method not in shares:
        raise InvalidValueError(f"`method` must be one of {list(shares)}, not {method!r}")
    low, high = (widened(tl.gather(ordered, cast(at, "int32"))) for at in (below, above))
    share = reshape(cast(shares[method], low.dtype), [*shape(q), *[1] * len(others)])
    y = tl.math.multiply_no_nan(low, 1 - share) + tl.math.multiply_no_nan(high, share)
    y = tl.where(
        isnan(ordered[-1]), ordered[-1], cast(tl.where(tl.equal(low, high), low, y), x.dtype)
    )
    return reshape(y, [*shape(q), *_kept(x, axis)]) if keepdims else y


def percentile(
    x: Any, q: Any, axis: Any = None, method: str = "linear", keepdims: bool = False
) -> Any:
    return quantile(x, cast(q, "float64") / 100, axis, method, keepdims)


def median(x: Any, axis: Any = None, keepdims: bool = False) -> Any:
    return quantile(x, 0.5, axis, keepdims=keepdims)
