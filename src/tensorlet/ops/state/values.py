"""Zeros, sums and rows of tensors of any dtype, for the containers that hold them."""

import math
from collections.abc import Sequence

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.limits import require_memory
from tensorlet.core.spec import Array
from tensorlet.ops.array import support
from tensorlet.ops.text.arrays import map_strings


class BlankVariant:
    """The zero of the variant dtype, which is what an unset list inside a list reads as."""

    def zeros_like(self) -> "BlankVariant":
        return self

    def __add__(self, other: object) -> object:
        return other

    __radd__ = __add__


def zeros(shape: tuple[int, ...], dtype: DType) -> Array:
    require_memory(math.prod(shape) * dtype.dtype.itemsize)
    if dtype.kind == "handle":
        return np.full(shape, BlankVariant(), object)
    return support.zeros(shape, dtype.dtype)


def zeros_like(x: Array) -> Array:
    if not x.dtype.hasobject:
        return np.zeros_like(x)
    return map_strings(_zero_of, x)


def _zero_of(item: object) -> object:
    if isinstance(item, bytes):
        return b""
    return item.zeros_like() if hasattr(item, "zeros_like") else BlankVariant()


def add(a: Array, b: Array) -> Array:
    shapes.merge(a.shape, b.shape, "the shapes of the tensors to add")
    return np.add(a, b, out=np.empty_like(a))


def rows_of(x: Array) -> list[Array]:
    """The slices along the first axis; those of a vector are arrays too."""
    return list(x) if x.ndim > 1 else [x[index, ...] for index in range(len(x))]


def stack(items: Sequence[Array | None], shape: tuple[int, ...], dtype: DType) -> Array:
    """Tensors of one shape along a new first axis, with zeros for each None."""
    is_whole = all(item is not None for item in items)
    stacked = (len(items), *shape)
    result = np.empty(stacked, dtype.dtype) if is_whole else zeros(stacked, dtype)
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
