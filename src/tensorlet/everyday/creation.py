"""Making tensors, and changing their dtype."""

import math
from typing import Any

import numpy as np

from tensorlet.core import dispatch, dtypes, shapes
from tensorlet.core.binding import natural_dtype
from tensorlet.core.conversion import KIND_ORDER, to_array
from tensorlet.core.dispatch import convert, first_symbol, raw
from tensorlet.core.dtypes import DType, as_dtype
from tensorlet.core.errors import InvalidTypeError, InvalidValueError
from tensorlet.core.indexed_slices import IndexedSlices
from tensorlet.everyday.support import as_vector, known_rank, named, operands
from tensorlet.graph.graph import Graph
from tensorlet.ops import gradient_support


def constant(value: Any, dtype: Any = None, shape: Any = None, name: str | None = None) -> Any:
    """A tensor of a number, string, array or nested list, which may hold tensors.

    With `shape`, `value` has its elements in order, or is one element to fill it with.
    """
    dtype = None if dtype is None else as_dtype(dtype)
    if first_symbol(value) is not None:
        tensor = convert_to_tensor(value, dtype)
        if shape is not None:
            tensor = (raw.BroadcastTo if tensor.rank == 0 else raw.Reshape)(
                tensor, as_vector(shape)
            )
        return named(tensor, name)

    if hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
        value = np.from_dlpack(value)
    builder = dispatch.builder_for(())
    if shape is not None or isinstance(builder, Graph):
        dtype = dtype or natural_dtype([value])
        value = to_array(value, dtype)
    if shape is not None:
        value = _with_shape(value, shapes.as_shape(shape))
    if isinstance(builder, Graph):
        return builder.constant(value, dtype, name=name)
    tensor = builder.convert(value, dtype)
    return tensor.to(dispatch.state.device) if dispatch.state.device else tensor


def _with_shape(array: Any, shape: shapes.Shape) -> Any:
    if not shapes.is_static(shape):
        raise InvalidValueError(f"a constant needs a known shape, not {shapes.describe(shape)}")
    if array.size == math.prod(shape):
        return array.reshape(shape)
    if array.size != 1:
        raise InvalidValueError(
            f"shape {shapes.describe(shape)} takes {math.prod(shape)} values, not {array.size}"
        )
    return np.broadcast_to(array.reshape(()), shape).copy()


def convert_to_tensor(
    value: Any, dtype: Any = None, dtype_hint: Any = None, name: str | None = None
) -> Any:
    """`value` as a tensor. A tensor must have `dtype` already; `dtype_hint` is used if it fits."""
    if dtype is None and dtype_hint is not None:
        try:
            return convert_to_tensor(value, dtype_hint, name=name)
        except InvalidTypeError:
            pass
    dtype = None if dtype is None else as_dtype(dtype)
    tensor = convert(value, dtype)
    if dtype is not None and tensor.dtype is not dtype:
        raise InvalidTypeError(f"expected {dtype.name}, but got {tensor.spec}; tl.cast converts")
    return named(tensor, name)


def from_dlpack(source: Any) -> Any:
    """A copy of another library's array in host memory, by way of its `__dlpack__`."""
    if not hasattr(source, "__dlpack__"):
        raise InvalidTypeError(f"a {type(source).__name__} has no __dlpack__ method")
    return convert(np.from_dlpack(source))


def cast(x: Any, dtype: Any, name: str | None = None) -> Any:
    """`x` in another dtype. Floats round toward zero, and complex numbers keep the real part."""
    dtype = as_dtype(dtype)
    if isinstance(x, IndexedSlices):
        return IndexedSlices(cast(x.values, dtype, name), x.indices, x.dense_shape)
    x = convert(x)
    return x if x.dtype is dtype else raw.Cast(x, DstT=dtype, name=name)


def bitcast(input: Any, type: Any, name: str | None = None) -> Any:
    """The same bytes as another dtype."""
    return raw.Bitcast(input, type=type, name=name)


def fill(dims: Any, value: Any, name: str | None = None) -> Any:
    """A tensor of shape `dims`, with `value` everywhere."""
    return raw.Fill(as_vector(dims), value, name=name)


def zeros(shape: Any, dtype: Any = dtypes.float32, name: str | None = None) -> Any:
    """Zeros, False or empty strings."""
    dtype = as_dtype(dtype)
    zero = b"" if dtype is dtypes.string else np.zeros((), dtype.dtype)
    return raw.Fill(as_vector(shape), zero, T=dtype, name=name)


def ones(shape: Any, dtype: Any = dtypes.float32, name: str | None = None) -> Any:
    """Ones, or True."""
    dtype = as_dtype(dtype)
    return raw.Fill(as_vector(shape), np.ones((), dtype.dtype), T=dtype, name=name)


def zeros_like(input: Any, dtype: Any = None, name: str | None = None) -> Any:
    """Zeros of the shape of `input`, and by default of its dtype."""
    if dtype is None:
        return raw.ZerosLike(input, name=name)
    return zeros(raw.Shape(input), dtype, name)


def ones_like(input: Any, dtype: Any = None, name: str | None = None) -> Any:
    """Ones of the shape of `input`, and by default of its dtype."""
    if dtype is None:
        return raw.OnesLike(input, name=name)
    return ones(raw.Shape(input), dtype, name)


def range(
    start: Any, limit: Any = None, delta: Any = 1, dtype: Any = None, name: str | None = None
) -> Any:
    """`start`, `start + delta`, ... before `limit`. With one argument, from 0 up to that."""
    bounds = (0, start, delta) if limit is None else (start, limit, delta)
    if dtype is None:
        found = [natural_dtype([bound]) for bound in bounds]
        dtype = max(found, key=lambda d: (KIND_ORDER.get(d.kind, 0), d.size))
    return raw.Range(*(_number(bound, as_dtype(dtype)) for bound in bounds), name=name)


def _number(value: Any, dtype: DType) -> Any:
    return gradient_support.cast(convert(value, dtype, beside=value), dtype)


def linspace(start: Any, stop: Any, num: Any, name: str | None = None, axis: int = 0) -> Any:
    """`num` evenly spaced values from `start` to `stop`, both included, along a new axis."""
    start, stop = operands(start, stop)
    if start.dtype.is_integer:
        start, stop = cast(start, dtypes.float64), cast(stop, dtypes.float64)
    step = raw.ExpandDims(stop - start, axis)
    rank = known_rank(step, "linspace")
    along_axis = [1] * rank
    along_axis[shapes.checked_axis(axis, rank)] = -1
    last = raw.Maximum(cast(num, dtypes.int32) - 1, 1)
    index = raw.Reshape(range(num, dtype=dtypes.int32), along_axis)
    first, final = (
        raw.ExpandDims(raw.BroadcastTo(x, raw.Shape(stop - start)), axis) for x in (start, stop)
    )
    values = first + step / cast(last, step.dtype) * cast(index, step.dtype)
    return raw.SelectV2(raw.Equal(index, last), final, values, name=name)


def eye(
    num_rows: Any,
    num_columns: Any = None,
    batch_shape: Any = None,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Any:
    """Identity matrices."""
    num_columns = num_rows if num_columns is None else num_columns
    matrix = one_hot(range(num_rows), num_columns, dtype=dtype)
    if batch_shape is not None:
        matrix = raw.BroadcastTo(
            matrix, raw.ConcatV2([as_vector(batch_shape), raw.Shape(matrix)], 0)
        )
    return named(matrix, name)


def one_hot(
    indices: Any,
    depth: Any,
    on_value: Any = None,
    off_value: Any = None,
    axis: int | None = None,
    dtype: Any = None,
    name: str | None = None,
) -> Any:
    """`on_value` (1) at each index along a new axis of length `depth`, else `off_value` (0)."""
    given = [value for value in (on_value, off_value) if value is not None]
    dtype = natural_dtype(given) if dtype is None else as_dtype(dtype)
    on = np.ones((), dtype.dtype) if on_value is None else on_value
    off = np.zeros((), dtype.dtype) if off_value is None else off_value
    return raw.OneHot(indices, depth, on, off, axis=axis, T=dtype, name=name)


def sequence_mask(
    lengths: Any, maxlen: Any = None, dtype: Any = dtypes.bool, name: str | None = None
) -> Any:
    """For each length, a row that is true in that many first places."""
    lengths = convert(lengths)
    if maxlen is None:
        maxlen = raw.Maximum(raw.Max(raw.Reshape(lengths, [-1]), 0), 0)
    places = range(maxlen, dtype=lengths.dtype)
    return named(cast(places < raw.ExpandDims(lengths, -1), dtype), name)


def meshgrid(*args: Any, indexing: str = "xy", name: str | None = None) -> list[Any]:
    """Each vector, broadcast over the grid of all. "xy" swaps the first two axes; "ij" does not."""
    if indexing not in ("xy", "ij"):
        raise InvalidValueError(f"indexing is 'xy' or 'ij', not {indexing!r}")
    axes = [axis for axis, _ in enumerate(args)]
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    grid = [raw.Size(args[index]) for index in axes]
    spread = [
        raw.Reshape(x, [-1 if other == index else 1 for other in axes])
        for index, x in enumerate(args)
    ]
    return [raw.BroadcastTo(x, grid, name=name) for x in spread]
