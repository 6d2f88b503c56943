"""The transforms that round weights to fewer bits, and pack them."""

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.dtypes import DType
from tensorlet.core.spec import Array
from tensorlet.executable.layouts import aligned_zeros
from tensorlet.executable.packing import Packing

_SAMPLED_COLUMNS = 32
_LARGEST_ERROR = 0.05
"""Of rounded weights, as a share of their root mean square."""
_PIECE = 1 << 16
"""So many numbers stay in cache from one step of NumPy to the next."""


def _matrix(weights: Array, is_transposed: bool) -> Array:
    """[depth, columns]"""
    matrix = weights.reshape(-1, weights.shape[-1])
    return matrix.T if is_transposed else matrix


def _words(matrix: Array) -> Array:
    """With the neighbours in depth that fill 32 bits side by side."""
    count = 4 // matrix.itemsize
    words = np.empty((len(matrix) // count, matrix.shape[1], count), matrix.dtype)
    for index in range(count):
        words[..., index] = matrix[index::count]
    return words.view(np.int32)[None, ..., 0]


def _scales(matrix: Array, largest: int) -> Array:
    extent = np.maximum(matrix.max(0), -matrix.min(0))
    return np.maximum(extent / largest, np.finfo(np.float32).tiny)


@dataclass(frozen=True)
class RoundsWell:
    """Whether no outlier makes the steps too coarse for the other weights, judging by a sample."""

    largest: int
    is_transposed: bool

    def __call__(self, weights: Array) -> Array:
        matrix = _matrix(weights, self.is_transposed)
        sample = matrix[:, :: max(matrix.shape[1] // _SAMPLED_COLUMNS, 1)]
        scales = _scales(sample, self.largest)
        error = np.linalg.norm(sample - np.rint(sample / scales) * scales)
        return np.array(error <= _LARGEST_ERROR * np.linalg.norm(sample))


@dataclass(frozen=True)
class PackInt8:
    """The packed steps. Then, as float32, each column's scale and the negated sum of its steps."""

    packing: Packing
    largest: int
    is_transposed: bool

    def __call__(self, weights: Array) -> Array:
        matrix = _matrix(weights, self.is_transposed)
        scales, steps = _scales(matrix, self.largest), np.empty(matrix.shape, np.int8)
        totals, rows = np.zeros_like(scales), max(_PIECE // len(scales), 1)
        for start in range(0, len(matrix), rows):
            steps[start : start + rows] = piece = np.rint(matrix[start : start + rows] / scales)
            totals -= piece.sum(0)
        parts = [self.packing(_words(steps))[0], scales.view(np.int32), totals.view(np.int32)]
        return np.concatenate(parts, out=aligned_zeros((sum(map(len, parts)),), dtypes.int32))


@dataclass(frozen=True)
class PackBfloat16:
    packing: Packing
    is_transposed: bool

    def __call__(self, weights: Array) -> Array:
        matrix = _matrix(weights, self.is_transposed).astype(dtypes.bfloat16.dtype)
        return self.packing(_words(matrix.view(np.int16)))


@dataclass(frozen=True)
class PackNarrow:
    """For a float32 GEMM that widens each weight as it loads it."""

    packing: Packing
    dtype: DType
    is_transposed: bool

    def __call__(self, weights: Array) -> Array:
        matrix = _matrix(weights, self.is_transposed).astype(self.dtype.dtype)
        return self.packing(matrix.view(np.int16)[None])


@dataclass(frozen=True)
class FitsExactly:
    dtype: DType

    def __call__(self, weights: Array) -> Array:
        flat = weights.ravel("K")
        pieces = (flat[start : start + _PIECE] for start in range(0, flat.size, _PIECE))
        narrow = self.dtype.dtype
        return np.array(all((x.astype(narrow).astype(x.dtype) == x).all() for x in pieces))
