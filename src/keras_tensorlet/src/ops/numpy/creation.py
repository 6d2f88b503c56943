"""New tensors: constants, ranges and windows."""

import math
from typing import Any

import tensorlet as tl
from keras_tensorlet.src.ops.numpy.arranging import moveaxis
from keras_tensorlet.src.ops.tensors import (
    as_dtype,
    cast,
    convert_to_tensor,
    promote,
    vector,
    widened,
)
from tensorlet.core.dispatch import raw


def array(x: Any, dtype: Any = None) -> Any:
    return convert_to_tensor(x, dtype)


def copy(x: Any) -> Any:
    return raw.Identity(convert_to_tensor(x))


def full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    value = cast(fill_value, dtype)
    return raw.BroadcastTo(value, vector(shape)) if value.ndim else raw.Fill(vector(shape), value)


def zeros(shape: Any, dtype: Any = None) -> Any:
    return full(shape, "" if dtype == "string" else 0, dtype)


def ones(shape: Any, dtype: Any = None) -> Any:
    return full(shape, 1, dtype)


empty = zeros


def full_like(x: Any, fill_value: Any, dtype: Any = None) -> Any:
    x = convert_to_tensor(x)
    return full(tl.shape(x), fill_value, dtype or x.dtype)


def zeros_like(x: Any, dtype: Any = None) -> Any:
    x = convert_to_tensor(x)
    return tl.zeros_like(x, as_dtype(dtype or x.dtype))


def ones_like(x: Any, dtype: Any = None) -> Any:
    return full_like(x, 1, dtype)


def _rows_and_columns(rows: Any, columns: Any) -> tuple[Any, Any]:
    columns = rows if columns is None else columns
    return tl.range(cast(rows, "int32"))[:, None], tl.range(cast(columns, "int32"))


def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = None) -> Any:
    rows, columns = _rows_and_columns(N, M)
    return cast(tl.equal(columns - rows, cast(k, "int32")), dtype)


def identity(n: Any, dtype: Any = None) -> Any:
    return eye(n, dtype=dtype)


def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = None) -> Any:
    rows, columns = _rows_and_columns(N, M)
    return cast(columns - rows <= cast(k, "int32"), dtype)


def tril(x: Any, k: Any = 0) -> Any:
    x = convert_to_tensor(x)
    return tl.where(tri(tl.shape(x)[-2], tl.shape(x)[-1], k, "bool"), x, zeros((), x.dtype))


def triu(x: Any, k: Any = 0) -> Any:
    x = convert_to_tensor(x)
    return tl.where(tri(tl.shape(x)[-2], tl.shape(x)[-1], k - 1, "bool"), zeros((), x.dtype), x)


def arange(start: Any, stop: Any = None, step: Any = None, dtype: Any = None) -> Any:
    limits = (0, start) if stop is None else (start, stop)
    given = (*limits, 1 if step is None else step)
    natural = promote(*given)[0].dtype
    # In float64 the count is NumPy's, where float32 may round up to one more.
    working = "float64" if natural.is_floating else f"int{max(natural.size * 8, 32)}"
    return cast(raw.Range(*(cast(x, working) for x in given)), dtype or natural)


def linspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    natural = promote(start, stop, floating=True)[0].dtype
    working = natural if natural.is_complex else tl.float64
    start, stop, num = cast(start, working), cast(stop, working), cast(num, "int32")
    intervals = num - 1 if endpoint else num
    step = (stop - start) / cast(tl.maximum(intervals, 1), working)
    counts = tl.reshape(tl.range(num), [-1, *[1] * step.ndim])
    values = start + cast(counts, working) * step
    values = tl.where(tl.equal(counts, tl.maximum(intervals, 1)), stop, values)
    if dtype is not None and as_dtype(dtype).is_integer:
        values = tl.floor(values)
    values = cast(moveaxis(values, 0, axis), dtype or natural)
    return (values, cast(tl.where(intervals > 0, step, math.nan), natural)) if retstep else values


def logspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    base: Any = 10,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    natural = promote(start, stop, floating=True)[0].dtype
    exponents = linspace(start, stop, num, endpoint, dtype="float64", axis=axis)
    return cast(cast(base, "float64") ** exponents, dtype or natural)


def meshgrid(*x: Any, indexing: str = "xy") -> list[Any]:
    return list(tl.meshgrid(*map(convert_to_tensor, x), indexing=indexing))


def vander(x: Any, N: Any = None, increasing: bool = False) -> Any:
    x = convert_to_tensor(x)
    exponents = tl.range(tl.shape(x)[0] if N is None else N)
    base = widened(x) if x.dtype.is_floating else cast(x, "int64")
    powers = base[:, None] ** cast(exponents if increasing else exponents[::-1], base.dtype)
    return cast(powers, x.dtype)


def _across_window(length: Any) -> Any:
    """Even steps from -1 to 1; a window of one sample is its middle."""
    return linspace(-1.0, 1.0, length, dtype="float64") * cast(cast(length, "int32") > 1, "float64")


def bartlett(x: Any) -> Any:
    return cast(1 - tl.abs(_across_window(x)), None)


def kaiser(x: Any, beta: Any) -> Any:
    beta = cast(beta, "float64")
    return cast(raw.BesselI0(beta * tl.sqrt(1 - _across_window(x) ** 2)) / raw.BesselI0(beta), None)
