"""The transforms that round weights to fewer bits, and pack them."""

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.dtypes import DType
from tensorlet.core.spec import Array
from tensorlet.executable.layouts import aligned_zeros
from tensorlet.executable.packing import Packing, is_finite

_SAMPLED_COLUMNS = 128
_LARGEST_ERROR = 0.04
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


def _scales(matrix: Array, *, bounds_pairs: bool = False) -> Array:
    parts = [matrix, matrix[::2] + matrix[1::2]] if bounds_pairs else [matrix]
    extent = np.max([bound for x in parts for bound in (x.max(0), -x.min(0))], 0)
    return np.maximum(extent / 127, np.finfo(np.float32).tiny)


def _sample(matrix: Array) -> Array:
    return matrix[:, :: max(matrix.shape[1] // _SAMPLED_COLUMNS, 1)]


def _importances(matrix: Array) -> Array:
    """A factor for each input. Training gives small weights to the inputs that have outliers."""
    sample = _sample(matrix)
    relative = sample / np.maximum(np.linalg.norm(sample, axis=0), np.finfo(np.float32).tiny)
    sizes = np.linalg.norm(relative, axis=1)
    return np.clip(sizes / (np.median(sizes) or 1), 1 / 16, 16) ** np.float32(0.75)


@dataclass(frozen=True)
class RoundsWell:
    """Whether no outlier makes the steps too coarse for the other weights, judging by a sample."""

    is_transposed: bool

    def __call__(self, weights: Array) -> Array:
        sample = _sample(_matrix(weights, self.is_transposed))
        scales = _scales(sample)
        error = np.linalg.norm(sample - np.rint(sample / scales) * scales)
        return np.array(error <= _LARGEST_ERROR * np.linalg.norm(sample) and is_finite(weights))


@dataclass(frozen=True)
class PackInt8:
    """The packed steps. Then, as float32, each column's scale and the negated sum of its steps."""

    packing: Packing
    is_transposed: bool
    bounds_pairs: bool
    """Whether two neighbouring steps must also fit in 8 bits together."""
    equalizes: bool
    """Whether each input is to be multiplied by a factor first. Those then come last."""

    def __call__(self, weights: Array) -> Array:
        matrix = _matrix(weights, self.is_transposed)
        factors = _importances(matrix) if self.equalizes else np.empty(0, np.float32)
        matrix = matrix / factors[:, None] if self.equalizes else matrix
        scales = _scales(matrix, bounds_pairs=self.bounds_pairs)
        steps, totals = np.empty(matrix.shape, np.int8), np.zeros_like(scales)
        rows = max(_PIECE // len(scales), 1)
        for start in range(0, len(matrix), rows):
            steps[start : start + rows] = piece = np.rint(matrix[start : start + rows] / scales)
            totals -= piece.sum(0)
        parts = [
            x.view(np.int32) for x in (self.packing(_words(steps))[0], scales, totals, factors)
        ]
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
        if self.dtype is dtypes.bfloat16:  # By its bits, since ml_dtypes takes long to import.
            return np.array(not any((x.view(np.uint32) << 16).any() for x in pieces))
        narrow = self.dtype.dtype
        return np.array(all((x.astype(narrow).astype(x.dtype) == x).all() for x in pieces))
