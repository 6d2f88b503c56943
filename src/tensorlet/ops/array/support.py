"""What the array ops share: blank arrays, partly known shape vectors, and index checks."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from tensorlet.core import dtypes, shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.lengths import array_of, is_open
from tensorlet.core.shapes import Dim, Dims, Shape
from tensorlet.core.spec import Array, Spec

_MANY_ITEMS = 1024
FEW = 32
"""Python looks through this many numbers sooner than NumPy can start."""


def zeros(shape: Sequence[int], dtype: np.dtype[Any]) -> Array:
    """Zeros, or empty strings."""
    return np.full(shape, b"", object) if dtype.hasobject else np.zeros(shape, dtype)


def take_rows(x: Array, indices: Array) -> Array:
    """`x[indices]`. `take` is several times quicker, but would first copy a strided array."""
    return x.take(indices, 0) if x.flags.c_contiguous else x[indices]


def put_rows(y: Array, indices: Array, rows: Array) -> None:
    """`y[indices] = rows`, for a vector of indices in range. NumPy is quicker on whole records."""
    is_plain = y.flags.c_contiguous and y.dtype == rows.dtype and not y.dtype.hasobject
    if is_plain and y.ndim == rows.ndim > 1 and rows.size > _MANY_ITEMS:
        record = f"V{y.strides[0] if len(y) > 1 else y.nbytes}"
        y.reshape(-1).view(record).put(indices, rows.ravel().view(record))
    else:
        y[indices] = rows


def stable_order(keys: Array, limit: int) -> Array:
    """Sorts keys in [0, limit). NumPy takes 16 bits by radix."""
    return (keys.astype(np.uint16) if limit <= 1 << 16 else keys).argsort(kind="stable")


def add_dims(*dims: Dim) -> Dim:
    return None if None in dims else sum(dim or 0 for dim in dims)


def multiply_dims(*dims: Dim) -> Dim:
    return shapes.size_of(dims)


def divide_dim(dim: Dim, divisor: Dim, what: str) -> Dim:
    if dim is None or divisor is None:
        return None
    if dim % divisor:
        raise InvalidArgumentError(f"{what}, {dim}, is not a multiple of {divisor}")
    return dim // divisor


def with_dim(dims: Dims, axis: int, dim: Dim) -> Dims:
    return (*dims[:axis], dim, *dims[axis + 1 :])


def vector_items(vector: Spec, length: Dim, what: str) -> Dims | None:
    """The items of a vector that must have `length` of them; None if their number is unknown."""
    (found,) = vector.require_rank(1, what)
    if None not in (found, length) and found != length:
        raise InvalidArgumentError(f"{what} must have {length} items, but has {found}")
    items = vector.items()
    return shapes.unknown(length) if items is None else items


def lenient_shape(vector: Spec, what: str) -> Shape:
    """The shape that a vector spells; old graphs give a scalar for one length."""
    if vector.rank == 0:
        vector = Spec.of_items(vector.dtype, vector.items() or (None,))
    return vector.as_shape(what)


def with_known_items(
    shape: Shape, inputs: Sequence[Spec], rearrange: Callable[..., Any]
) -> Shape | Spec:
    """The result of moving about the items of partly known shape vectors, or else just `shape`.

    `rearrange` gets one object array per input, with None for each unknown item.
    """
    dtype = inputs[0].dtype
    if dtype is not dtypes.int32 and dtype is not dtypes.int64:
        return shape
    if not all(map(_may_spell_a_shape, (shape, *(x.shape for x in inputs)))):
        return shape
    if all(x.value is not None for x in inputs):
        return shape  # The kernel works the whole value out.
    known = [np.array(x.items(), object).reshape(() if x.rank == 0 else -1) for x in inputs]
    result = np.asarray(rearrange(*known), object)
    return Spec.of_items(dtype, result.ravel().tolist(), scalar=shape == ())


def _may_spell_a_shape(shape: Shape) -> bool:
    if not shapes.is_static(shape) or len(shape) > 1 or any(map(is_open, shape)):
        return False
    return math.prod(shape) <= shapes.MAX_RANK


def are_in_range(indices: Array, limit: int) -> bool:
    if indices.size > FEW:
        # `argmax` starts in a fraction of the time that `max` takes.
        return indices.item(indices.argmin()) >= 0 and indices.item(indices.argmax()) < limit
    items = indices.ravel().tolist()
    return not items or (min(items) >= 0 and max(items) < limit)


def check_indices(indices: Array, limit: int, what: str = "indices") -> None:
    if not are_in_range(indices, limit):
        position = np.argwhere((indices < 0) | (indices >= limit))[0].tolist()
        where = shapes.describe(tuple(position)) if position else ""
        found = indices[tuple(position)]
        raise InvalidArgumentError(f"{what}{where} = {found} is not in [0, {limit})")


# Gradient rules do their sums on shapes in NumPy where they can, and with ops where they must.


def known(tensor: Any) -> Any:
    """The tensor's value as an array if it is known, else the tensor."""
    value = tensor.spec.value
    return tensor if value is None else value


def is_known(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.generic | int | list)


def shape_vector(x: Any, dtype: DType = dtypes.int32) -> Any:
    shape = x.spec.shape
    return array_of(shape, dtype.dtype) if shapes.is_static(shape) else raw.Shape(x, out_type=dtype)


def as_int32(tensor: Any) -> Any:
    value = known(tensor)
    if is_known(value):
        return value.astype(np.int32)
    return tensor if tensor.dtype is dtypes.int32 else raw.Cast(tensor, DstT=dtypes.int32)


def product(vector: Any) -> Any:
    return vector.prod(dtype=vector.dtype) if is_known(vector) else raw.Prod(vector, 0)


def stack(items: Iterable[Any]) -> Any:
    """An int32 vector of scalars."""
    items = list(items)
    return array_of(items, np.int32) if all(map(is_known, items)) else raw.Pack(items)


def join(*vectors: Any) -> Any:
    """An int32 vector of vectors."""
    if all(map(is_known, vectors)):
        return array_of(np.concatenate(vectors), np.int32)
    return raw.ConcatV2(list(vectors), 0)


def part(vector: Any, start: Any = None, stop: Any = None) -> Any:
    """`vector[start:stop]`, where any of the three may be a tensor."""
    if all(item is None or is_known(item) for item in (vector, start, stop)):
        return vector[start:stop]
    begin, end = (stack([0 if item is None else item]) for item in (start, stop))
    return raw.StridedSlice(vector, begin, end, [1], end_mask=int(stop is None))


def stated_count(count: Spec, what: str) -> Dim:
    """The value of a scalar that counts something, if it is known."""
    count.require_rank(0, what)
    value = count.item()
    if value is not None and value < 0:
        raise InvalidArgumentError(f"{what} must not be negative, but is {value}")
    return value
