"""Products and systems with a matrix of three diagonals."""

from typing import Any

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.registry import op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.ops.gradient_support import Gradients, conj
from tensorlet.ops.math.linalg.matrices import MatrixOp, as_row, split_shape, stacked


def _result_shape(diagonals: list[Spec], rows: int, rhs: Spec) -> Shape:
    batch, size, columns = split_shape(rhs, "the right-hand side")
    for x in diagonals:
        own_batch, own_rows, length = split_shape(x, "the diagonals")
        shapes.merge_dims(own_rows, rows, "the number of diagonals and the one expected")
        batch = shapes.merge(batch, own_batch, "the batch shapes")
        size = shapes.merge_dims(size, length, "the sizes of the matrix and the right-hand side")
    return stacked(batch, size, columns)


def _neighbours(x: Any, axis: int) -> tuple[Any, Any]:
    """For each place along the last or last but one axis, the next and the previous element."""
    rest = (slice(None),) * (-1 - axis)
    zero = raw.ZerosLike(x[(..., slice(1), *rest)])
    after, before = x[(..., slice(1, None), *rest)], x[(..., slice(-1), *rest)]
    return raw.ConcatV2([after, zero], axis), raw.ConcatV2([zero, before], axis)


def _adjoint_diagonals(upper: Any, main: Any, lower: Any) -> list[Any]:
    return [conj(x) for x in (_neighbours(lower, -1)[0], main, _neighbours(upper, -1)[1])]


def _diagonal_gradients(dy: Any, x: Any) -> list[Any]:
    """The gradients of the three diagonals of `A` in `y = A x`."""
    after, before = _neighbours(x, -2)
    return [as_row(raw.Sum(dy * conj(rows), -1)) for rows in (after, x, before)]


@op("TridiagonalMatMul")
class TridiagonalMatMul(MatrixOp):
    def infer(self, upper: Spec, main: Spec, lower: Spec, rhs: Spec) -> Shape:
        return _result_shape([upper, main, lower], 1, rhs)

    def run(self, upper: Array, main: Array, lower: Array, rhs: Array) -> Array:
        result = main.mT * rhs
        result[..., :-1, :] += upper.mT[..., :-1, :] * rhs[..., 1:, :]
        result[..., 1:, :] += lower.mT[..., 1:, :] * rhs[..., :-1, :]
        return result

    def gradient(self, dy: Any, y: Any, upper: Any, main: Any, lower: Any, rhs: Any) -> Gradients:
        by_rhs = raw.TridiagonalMatMul(*_adjoint_diagonals(upper, main, lower), dy)
        return *_diagonal_gradients(dy, rhs), by_rhs


@op("TridiagonalSolve")
class TridiagonalSolve(MatrixOp):
    """A singular system gives NaN, unless its small pivots may be perturbed."""

    partial_pivoting: bool
    perturb_singular: bool

    def infer(self, diagonals: Spec, rhs: Spec) -> Shape:
        if self.perturb_singular and not self.partial_pivoting:
            raise InvalidArgumentError("perturb_singular needs partial_pivoting")
        return _result_shape([diagonals], 3, rhs)

    def run(self, diagonals: Array, rhs: Array) -> Array:
        size = rhs.shape[-2]
        if not rhs.size:
            return rhs
        # An equation holds the factors of three successive unknowns, then its right-hand sides.
        rows = np.moveaxis(np.concatenate([diagonals.mT[..., ::-1], rhs], axis=-1), -2, 0)
        rows[0, ..., 0] = rows[-1, ..., 2] = 0
        smallest = np.finfo(rhs.dtype).eps * np.abs(rows[..., :3]).max((0, -1))
        rows[0] = self._without_first(rows[0])
        for i in range(size - 1):
            pair = rows[i : i + 2]
            if self.partial_pivoting:
                swaps = np.abs(pair[0, ..., :1]) < np.abs(pair[1, ..., :1])
                pair[:] = np.where(swaps, pair[::-1], pair)
            factor = np.where(pair[1, ..., :1] == 0, 0, pair[1, ..., :1] / pair[0, ..., :1])
            pair[1] = self._without_first(pair[1] - factor * pair[0])

        pivots = rows[..., 0]
        if self.perturb_singular:
            smallest = np.maximum(smallest, np.finfo(rhs.dtype).eps ** 2)
            nudges = np.where(pivots.real < 0, -smallest, smallest)
            pivots = np.where(np.abs(pivots) < smallest, pivots + nudges, pivots)
        x = np.zeros((size + 2, *rows.shape[1:-1], rhs.shape[-1]), rhs.dtype)
        for i in reversed(range(size)):
            known = rows[i, ..., 1:2] * x[i + 1] + rows[i, ..., 2:3] * x[i + 2]
            x[i] = (rows[i, ..., 3:] - known) / pivots[i, ..., None]
        is_singular = (pivots == 0).any(0)
        return np.where(is_singular[..., None, None], np.nan, np.moveaxis(x[:size], 0, -2))

    @staticmethod
    def _without_first(equation: Array) -> Array:
        zero = np.zeros_like(equation[..., :1])
        return np.concatenate([equation[..., 1:3], zero, equation[..., 3:]], axis=-1)

    def gradient(self, dy: Any, y: Any, diagonals: Any, rhs: Any) -> Gradients:
        parts = (diagonals[..., i : i + 1, :] for i in range(3))
        by_rhs = raw.TridiagonalSolve(
            raw.ConcatV2(_adjoint_diagonals(*parts), -2),
            dy,
            partial_pivoting=self.partial_pivoting,
            perturb_singular=self.perturb_singular,
        )
        return lambda: -raw.ConcatV2(_diagonal_gradients(by_rhs, y), -2), by_rhs
