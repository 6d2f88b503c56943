"""What a paired GEMM needs of its weights. It adds inputs to weights, so their sizes must match."""

from typing import NamedTuple

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.spec import Array
from tensorlet.executable.layouts import ALIGNMENT, aligned_zeros, round_up
from tensorlet.executable.packing import Packing, is_coarse

PERIOD = 6
"""Of the steps of depth: a pair, a plain step, a negated pair and another plain step."""

_PAIRS = (0, -1), (3, 1)
"""Where each begins in a period, and the sign of its terms."""
_SAMPLES = 32
SPREAD = 12
"""How far the size of a row or a column may lie from that of all. Errors grow by up to as much."""
MOST_ZEROS = 1 / 16
"""More may be a mask, which must keep some inputs from some results altogether."""
SIZE_RANGE = 2.0**20
_LEAST_SCALE = 2.0**-100


class Terms(NamedTuple):
    """The arrays that come with the weights. They lie side by side, each from a cache line on."""

    gain: int
    factors: int
    signs: int
    column_starts: int
    column_scales: int
    end: int

    @classmethod
    def places(cls, depth: int, columns: int) -> "Terms":
        sizes = [round_up(n, ALIGNMENT // 4) for n in (0, 1, depth, depth, columns, columns)]
        return cls(*np.cumsum(sizes).tolist())


def _matrix(weights: Array, is_transposed: bool) -> Array:
    matrix = weights.reshape(-1, weights.shape[-1])
    return matrix.T if is_transposed else matrix


def _mean_square(matrix: Array) -> float:
    flat = matrix.ravel("K")
    return float(flat @ flat) / flat.size


def _is_even(matrix: Array) -> bool:
    size = _mean_square(matrix) ** 0.5
    if not 1 / SIZE_RANGE < size < SIZE_RANGE:
        return False
    samples = [np.abs(x[:: max(len(x) // _SAMPLES, 1)]) for x in (matrix, matrix.T)]
    ratios = np.concatenate([x.mean(0) for x in samples]) / size
    is_dense = all(np.count_nonzero(x) >= (1 - MOST_ZEROS) * x.size for x in samples)
    return is_dense and bool(ratios.min() > 1 / SPREAD and ratios.max() < SPREAD)


def _evened(matrix: Array) -> tuple[Array, Array, Array]:
    """An even matrix, and the powers of two or zeros by which its rows and columns give this."""

    def scales(means: Array) -> Array:
        return np.exp2(np.rint(np.log2(np.maximum(means, _LEAST_SCALE)))) * (means != 0)

    def inverse(scales: Array) -> Array:
        return 1 / np.where(scales, scales, 1)

    sizes, rows = np.abs(matrix), np.ones(len(matrix), np.float32)
    for _ in range(2):
        rows = sizes @ inverse(scales(inverse(rows) @ sizes))
        rows = scales(rows / rows.max())  # None is above 1, so that no input overflows.
    columns = scales(inverse(rows) @ sizes / len(rows))
    evened = np.multiply(matrix, inverse(columns), out=sizes)
    evened *= inverse(rows)[:, None]
    return evened, rows, columns


@dataclass(frozen=True)
class SuitsPairs:
    """Whether they are trained, dense, and even as they are or once they are scaled."""

    is_transposed: bool
    is_scaled: bool

    def __call__(self, weights: Array) -> Array:
        matrix = _matrix(weights, self.is_transposed)
        if is_coarse(
            weights if weights.ndim == 4 and not self.is_transposed else matrix[None, None]
        ):
            return np.array(False)
        if self.is_scaled:
            matrix, rows, columns = _evened(matrix)
            if not (rows.all() and columns.all()):
                matrix = matrix[rows != 0][:, columns != 0]
        return np.array(_is_even(matrix))


@dataclass(frozen=True)
class PairTerms:
    """With a `packing`, the weights are scaled to be even, and follow their terms."""

    is_transposed: bool
    packing: Packing | None

    def __call__(self, weights: Array) -> Array:
        matrix = _matrix(weights, self.is_transposed)
        if self.packing is None:
            return _terms(matrix)
        matrix, rows, columns = _evened(matrix)
        start = Terms.places(*matrix.shape).end
        both = aligned_zeros([start + self.packing.item_size(*matrix.shape)], dtypes.float32)
        both[:start] = _terms(matrix, rows, columns)
        self.packing(matrix[None], both[None, start:])
        return both


def fixed_terms(
    depth: int, columns: int, factors: Array | int = 1, scales: Array | int = 1
) -> Array:
    """All but the gain and the columns' starts, which follow from the weights."""
    places, paired = Terms.places(depth, columns), depth - depth % PERIOD
    terms = aligned_zeros([places.end], dtypes.float32)
    terms[places.factors :][:depth] = factors
    terms[places.column_scales :][:columns] = scales
    for first, sign in _PAIRS:
        terms[places.signs :][first + 1 : paired : PERIOD] = sign
    return terms


def _terms(matrix: Array, factors: Array | int = 1, scales: Array | int = 1) -> Array:
    depth, columns = matrix.shape
    places, paired = Terms.places(depth, columns), depth - depth % PERIOD
    terms = fixed_terms(depth, columns, factors, scales)
    terms[places.gain] = np.exp2(-np.rint(np.log2(depth * _mean_square(matrix))))
    for first, sign in _PAIRS:
        pairs = matrix[first:paired:PERIOD], matrix[first + 1 : paired : PERIOD]
        terms[places.column_starts :][:columns] += sign * np.einsum("kc,kc->c", *pairs)
    return terms
