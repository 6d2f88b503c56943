"""The transforms that lay weights out as the kernels want them. Recipes name these."""

from collections.abc import Callable

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.dtypes import DType
from tensorlet.core.spec import Array
from tensorlet.executable.layouts import (
    BYTE_FACTOR,
    WEIGHTS_PER_WORD,
    aligned_zeros,
    as_dense,
    ceil_div,
    round_up,
)

_SAMPLED_FILTERS = 16
_SAMPLED_WEIGHTS = 1000
_PRUNED_SHARE = 0.35
_FEW_MAGNITUDES = 4
_GRID_BITS = 12
"""Sums of multiples of one unit, none above 2**12 of it, are exact for inputs of as many bits."""
_SPARSE_SHARE = 1 / 16
"""No more is filled of a filter that treats each of its 16 or more channels by itself."""


@dataclass(frozen=True)
class Packing:
    """Lays [items, depth, columns] out panel by panel, so a tile reads its weights in order."""

    width: int
    lanes: int

    def item_size(self, depth: int, columns: int) -> int:
        return depth * round_up(columns, self.lanes)

    def __call__(self, matrices: Array, packed: Array | None = None) -> Array:
        """Fills `packed`, which holds zeros, or else a new array."""
        items, depth, columns = matrices.shape
        if packed is None:
            shape = items, self.item_size(depth, columns)
            packed = aligned_zeros(shape, dtypes.of_numpy(matrices.dtype))
        panels, rest = divmod(columns, self.width)
        whole = panels * self.width
        source = matrices[:, :, :whole].reshape(items, depth, panels, self.width)
        target = np.reshape(
            packed[:, : whole * depth], (items, panels, depth, self.width), copy=False
        )
        target[...] = source.transpose(0, 2, 1, 3)
        if rest:
            last = np.reshape(packed[:, whole * depth :], (items, depth, -1), copy=False)
            last[:, :, :rest] = matrices[:, :, whole:]
        return packed


@dataclass(frozen=True)
class PackMatrices:
    packing: Packing
    is_transposed: bool

    def __call__(self, matrices: Array) -> Array:
        stacked = matrices.reshape(-1, *matrices.shape[-2:])
        return self.packing(stacked.mT if self.is_transposed else stacked)


@dataclass(frozen=True)
class PackFilter:
    packing: Packing
    groups: int

    def __call__(self, filter: Array) -> Array:
        matrix = filter.reshape(-1, self.groups, filter.shape[-1] // self.groups)
        return self.packing(matrix.transpose(1, 0, 2))


@dataclass(frozen=True)
class SpreadFilter:
    pack: Callable[[Array], Array]
    pixels: int
    stride: int

    def __call__(self, filter: Array) -> Array:
        height, width, depth, filters = filter.shape
        wide = width + (self.pixels - 1) * self.stride
        spread = np.zeros((height, wide, depth, self.pixels, filters), filter.dtype)
        for pixel in range(self.pixels):
            start = pixel * self.stride
            spread[:, start : start + width, :, pixel] = filter
        return self.pack(spread.reshape(height, wide, depth, -1))


@dataclass(frozen=True)
class TransformFilter:
    """Takes a filter to the points of Winograd's algorithm."""

    matrices: tuple[tuple[tuple[float, ...], ...], ...]
    """G, down and across."""
    packing: Packing

    @property
    def matrix(self) -> Array:
        """From the taps to the points."""
        return np.kron(*map(np.array, self.matrices)).astype(np.float32)

    def __call__(self, filter: Array) -> Array:
        down, across, depth, filters = filter.shape
        both = self.matrix
        # Packing first moves the fewest numbers, and the product keeps their order.
        packed = self.packing(filter.reshape(down * across, depth, filters))
        points = aligned_zeros((len(both), packed.shape[1]), dtypes.float32)
        return np.matmul(both, packed, out=points)


@dataclass(frozen=True)
class PackBlocks:
    width: int
    factor_bytes: int

    def __call__(self, weights: Array, scales: Array) -> Array:
        units, blocks, size = weights.shape
        panels, words = ceil_div(units, self.width), size // WEIGHTS_PER_WORD
        # [unit, block, word, which word of the inputs, which input of that word]
        nibbles = (weights.view(np.uint8) & 15).reshape(
            units, blocks, words, -1, 4 // self.factor_bytes
        )
        parts = np.zeros_like(nibbles[..., 0, :], f"u{self.factor_bytes}", order="C")
        for index in range(nibbles.shape[3]):
            parts |= nibbles[..., index, :].astype(parts.dtype) << 4 * index
        factor = BYTE_FACTOR if self.factor_bytes == 1 else 1
        by_unit = np.zeros((panels * self.width, blocks, 2 + words), np.int32)
        by_unit[:units, :, 0] = (scales / factor).view(np.int32)
        by_unit[:units, :, 1] = (weights << 4 >> 4).sum(2, np.int32) * factor
        by_unit[:units, :, 2:] = parts.view(np.int32)[..., 0]
        packed = aligned_zeros((panels, blocks * (2 + words), self.width), dtypes.int32)
        packed[...] = by_unit.reshape(panels, self.width, -1).mT
        return packed


@dataclass(frozen=True)
class ByOutput:
    """A matrix of weights with a row for each output."""

    is_transposed: bool

    def __call__(self, weights: Array) -> Array:
        matrix = weights.reshape(weights.shape[-2:])
        return as_dense(matrix if self.is_transposed else matrix.T)


def is_pruned(weights: Array) -> Array:
    flat = weights.ravel("K")
    return np.array(np.mean(flat[:: flat.size // _SAMPLED_WEIGHTS | 1] != 0) <= _PRUNED_SHARE)


def is_finite(weights: Array) -> Array:
    """It may also say no for huge numbers. One dot product is the quickest look at them all."""
    flat = weights.ravel("K")
    return np.isfinite([flat @ flat]).reshape(())


def is_coarse(filter: Array) -> Array:
    """Whether it was designed or quantised, as opposed to left as training made it."""
    sample = np.abs(filter[..., :: max(filter.shape[3] // _SAMPLED_FILTERS, 1)])
    if not sample.any(axis=(2, 3)).all() or np.mean(sample != 0) <= _SPARSE_SHARE:
        return np.array(True)
    columns = np.sort(sample.reshape(-1, sample.shape[3]), axis=0)
    magnitudes = 1 + np.count_nonzero(np.diff(columns, axis=0), axis=0)
    units = np.ldexp(columns, _GRID_BITS - np.frexp(columns[-1])[1])
    return np.array(magnitudes.max() <= _FEW_MAGNITUDES or (units == np.rint(units)).all())


@dataclass(frozen=True)
class CentreFilter:
    zero_point: int

    def __call__(self, filter: Array) -> Array:
        return np.subtract(filter, self.zero_point, dtype=np.float32, order="C")


@dataclass(frozen=True)
class FourRowsInEachWord:
    """Lays a depthwise filter out for `ByteWindows`."""

    lanes: int

    def __call__(self, filter: Array) -> Array:
        rows, taps, _, filters = filter.shape
        shape = ceil_div(rows, 4), taps, round_up(filters, self.lanes)
        words = aligned_zeros(shape, dtypes.int32)
        for row in range(rows):
            words.view(np.int8)[row // 4, :, row % 4 :: 4][:, :filters] = filter[row, :, 0]
        return words


@dataclass(frozen=True)
class PackWords:
    """Packs a filter whose neighbouring input channels share a word."""

    pack: PackFilter
    dtype: DType
    word: DType
    zero_point: int
    is_transposed: bool
    is_joined: bool = False
    """Whether the taps of a row count as channels of one."""

    def __call__(self, filter: Array) -> Array:
        filter = filter.T if self.is_transposed else filter
        if self.is_joined:
            filter = filter.reshape(len(filter), -1, filter.shape[-1])
        *taps, depth, filters = filter.shape
        per_word = self.word.size // self.dtype.size
        rows = np.zeros((filters, *taps, round_up(depth, per_word)), self.dtype.dtype)
        rows[..., :depth] = np.moveaxis(filter, -1, 0).astype(np.int16) - self.zero_point
        return self.pack(np.moveaxis(rows.view(self.word.dtype), 0, -1))


@dataclass(frozen=True)
class OffsetBias:
    """The bias, less what the input's zero point adds to each sum."""

    zero_point: int
    is_transposed: bool
    dtype: DType

    def __call__(self, bias: Array, filter: Array) -> Array:
        filter = filter.T if self.is_transposed else filter
        totals = filter.sum(tuple(range(filter.ndim - 1)), np.int64)
        return (bias - self.zero_point * totals).astype(self.dtype.dtype)


def fits_int8(weights: Array) -> Array:
    return np.array((weights == weights.astype(np.int8)).all())


def filter_sums(filter: Array) -> Array:
    return filter.sum((0, 1, 2)).astype(np.int32)


def row_sums(weights: Array) -> Array:
    return weights.sum(1, np.int32)
