"""Zeros, sums and rows of tensors of any dtype, for the containers that hold them."""

from collections.abc import Sequence

import numpy as np

from tensorlet.core import dtypes, shapes
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.spec import Array


def zeros(shape: tuple[int, ...], dtype: DType) -> Array:
    if dtype.dtype.hasobject:
        return np.full(shape, b"" if dtype is dtypes.string else None, object)
    return np.zeros(shape, dtype.dtype)


def zeros_like(x: Array) -> Array:
    result = np.zeros_like(x)
    if x.dtype.hasobject:
        for index, item in np.ndenumerate(x):
            result[index] = _zero_of(item)
    return result


def _zero_of(item: object) -> object:
    if isinstance(item, bytes):
        return b""
    return item.zeros_like() if hasattr(item, "zeros_like") else None


def add(a: Array, b: Array) -> Array:
    shapes.merge(a.shape, b.shape, "the shapes of the tensors to add")
    if not a.dtype.hasobject:
        return np.asarray(a + b)
    result = np.empty_like(a)
    for index, item in np.ndenumerate(a):
        other = b[index]
        if item is None or other is None:
            result[index] = other if item is None else item
        elif hasattr(item, "add"):
            result[index] = item.add(other)
        else:
            raise InvalidArgumentError(f"values of type {type(item).__name__} cannot be added")
    return result


def rows_of(x: Array) -> list[Array]:
    """The slices along the first axis; those of a vector are arrays too."""
    return list(x) if x.ndim > 1 else [x[index, ...] for index in range(len(x))]


def stack(items: Sequence[Array | None], shape: tuple[int, ...], dtype: DType) -> Array:
    """Tensors of one shape along a new first axis, with zeros for each None."""
    result = zeros((len(items), *shape), dtype)
    for index, item in enumerate(items):
        if item is not None:
            result[index, ...] = item
    return result


def split_rows(x: Array, lengths: Array) -> list[Array]:
    """Runs of rows that use up `x`."""
    counts = lengths.tolist()
    if min(counts, default=0) < 0 or sum(counts) != len(x):
        raise InvalidArgumentError(f"the lengths {lengths} do not divide up {len(x)} rows")
    return np.split(x, np.cumsum(lengths)[:-1]) if counts else []
