"""What kernels assume of the arrays that they are given."""

import math
from collections.abc import Sequence

import numpy as np

from tensorlet.core.dataclasses import dataclass
from tensorlet.core.dtypes import DType
from tensorlet.core.spec import Array
from tensorlet.executable.pages import Pages

WEIGHTS_PER_WORD = 8
BYTE_FACTOR = 16
"""A weight that meets bytes lies in the high half of one, and so counts this many times."""
ALIGNMENT = 64
LARGE_BYTES = 4 << 20
"""From this size on, NumPy would ask for huge pages, however slowly they came."""


def ceil_div(number: int, divisor: int) -> int:
    return -(-number // divisor)


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


def aligned_zeros(shape: Sequence[int], dtype: DType) -> Array:
    """An array that begins on a cache line."""
    nbytes = math.prod(shape) * dtype.size
    if nbytes >= LARGE_BYTES and (pages := Pages.of(nbytes)) is not None:
        return pages.take(nbytes).view(dtype.dtype).reshape(shape)
    raw = np.zeros(nbytes + ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % ALIGNMENT
    return raw[start : start + nbytes].view(dtype.dtype).reshape(shape)


def as_dense(array: Array) -> Array:
    flags = array.flags
    if flags.c_contiguous and flags.aligned:
        return array
    return np.require(array, requirements=["C_CONTIGUOUS", "ALIGNED"])


def seldom_read(array: Array) -> Array:
    """Like `as_dense`, for a weight that may stay in its file and so takes no memory."""
    return as_dense(array)


def as_float(number: int) -> Array:
    return np.array(number, np.float32)


def multiples(count: int, step: int) -> Array:
    return np.arange(count, dtype=np.int64) * step


def grid_offsets(*counts_and_steps: int) -> Array:
    """The offset of every point of a grid."""
    offsets = np.zeros(1, np.int64)
    for count, step in zip(counts_and_steps[::2], counts_and_steps[1::2]):
        offsets = np.add.outer(offsets, multiples(count, step)).ravel()
    return offsets.astype(np.int32)


@dataclass(frozen=True)
class IntegerArray:
    shape: tuple[int, ...]
    dtype: DType

    def __call__(self, *items: int) -> Array:
        return np.array(items, self.dtype.dtype).reshape(self.shape)
