"""The layouts that quantised products want of their filters and biases."""

import numpy as np

from tensorlet.compiler.builder import aligned_zeros
from tensorlet.compiler.kernels.windows import lanes_of_channels
from tensorlet.compiler.layers.convolution import PackFilter
from tensorlet.compiler.views import round_up
from tensorlet.core import dtypes
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.dtypes import DType
from tensorlet.core.spec import Array


@dataclass(frozen=True)
class CentreFilter:
    zero_point: int

    def __call__(self, filter: Array) -> Array:
        return np.subtract(filter, self.zero_point, dtype=np.float32, order="C")


@dataclass(frozen=True)
class OneByteInEachWord:
    """Lays a depthwise filter out for the `bytes` mode of `Windows`."""

    lanes: int

    def __call__(self, filter: Array) -> Array:
        *taps, _, filters = filter.shape
        words = aligned_zeros((*taps, round_up(filters, self.lanes)), dtypes.int32)
        channels = np.arange(filters)
        lanes = np.take(lanes_of_channels(self.lanes), channels % self.lanes)
        places = 4 * (channels - channels % self.lanes + lanes) + channels % 4
        words.view(np.int8)[..., places] = filter[:, :, 0]
        return words


@dataclass(frozen=True)
class PackWords:
    """Packs a filter whose neighbouring input channels share a word."""

    pack: PackFilter
    dtype: DType
    word: DType
    zero_point: int
    is_transposed: bool

    def __call__(self, filter: Array) -> Array:
        filter = filter.T if self.is_transposed else filter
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


def row_sums(weights: Array) -> Array:
    return weights.sum(1, np.int32)
