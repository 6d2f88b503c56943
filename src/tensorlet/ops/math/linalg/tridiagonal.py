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
from tensorlet.ops.loops import loop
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


@loop(narrow=("x", "out"))
def _multiply(upper: Array, main: Array, lower: Array, x: Array, out: Array) -> None:
    for item in range(len(x)):
        for i in range(x.shape[1]):
            out[item, i] = main[item, i] * x[item, i]
            if i + 1 < x.shape[1]:
                out[item, i] += upper[item, i] * x[item, i + 1]
            if i:
                out[item, i] += lower[item, i] * x[item, i - 1]


@op("TridiagonalMatMul")
class TridiagonalMatMul(MatrixOp):
    def infer(self, upper: Spec, main: Spec, lower: Spec, rhs: Spec) -> Shape:
        return _result_shape([upper, main, lower], 1, rhs)

    def run(self, upper: Array, main: Array, lower: Array, rhs: Array) -> Array:
        result = np.empty(rhs.shape, rhs.dtype)
        if rhs.size:
            diagonals = (x.reshape(-1, x.shape[-1]) for x in (upper, main, lower))
            _multiply(*diagonals, *(x.reshape(-1, *x.shape[-2:]) for x in (rhs, result)))
        return result

    def gradient(self, dy: Any, y: Any, upper: Any, main: Any, lower: Any, rhs: Any) -> Gradients:
        by_rhs = raw.TridiagonalMatMul(*_adjoint_diagonals(upper, main, lower), dy)
        return *_diagonal_gradients(dy, rhs), by_rhs


@loop(narrow=("x", "spare"))
def _solve(bands: Array, x: Array, spare: Array, pivots: bool, smallest: Any) -> None:
    """In place. Once it is eliminated, the lower diagonal holds the one above the upper."""
    size, zero = x.shape[1], x.dtype.type(0)
    for item in range(len(x)):
        upper, main, lower, rows = bands[item, 0], bands[item, 1], bands[item, 2], x[item]
        for i in range(size - 1):
            a, b, c, d, e, f = main[i], upper[i], zero, lower[i + 1], main[i + 1], upper[i + 1]
            if pivots and abs(a) < abs(d):
                a, b, c, d, e, f = d, e, f, a, b, c
                spare[:] = rows[i]
                rows[i] = rows[i + 1]
                rows[i + 1] = spare
            factor = zero if d == 0 else d / a
            main[i], upper[i], lower[i] = a, b, c
            main[i + 1], upper[i + 1] = e - factor * b, f - factor * c
            rows[i + 1] -= factor * rows[i]
        for i in range(size - 1, -1, -1):
            pivot = main[i]
            if smallest is not None and abs(pivot) < smallest[item]:
                pivot += -smallest[item] if pivot.real < 0 else smallest[item]
            if pivot == 0:
                for j in range(size):
                    rows[j] = np.nan
                break
            if i + 2 < size:
                rows[i] -= upper[i] * rows[i + 1] + lower[i] * rows[i + 2]
            elif i + 1 < size:
                rows[i] -= upper[i] * rows[i + 1]
            rows[i] /= pivot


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
        if not rhs.size:
            return rhs
        size = rhs.shape[-2]
        x, bands = rhs.reshape(-1, *rhs.shape[-2:]).copy(), diagonals.reshape(-1, 3, size).copy()
        bands[:, 0, -1] = bands[:, 2, 0] = 0
        smallest = None
        if self.perturb_singular:
            epsilon = np.finfo(rhs.dtype).eps
            smallest = np.maximum(epsilon * np.abs(bands).max((1, 2)), epsilon**2)
        _solve(bands, x, np.empty(x.shape[2], x.dtype), self.partial_pivoting, smallest)
        return x.reshape(rhs.shape)

    def gradient(self, dy: Any, y: Any, diagonals: Any, rhs: Any) -> Gradients:
        parts = (diagonals[..., i : i + 1, :] for i in range(3))
        by_rhs = raw.TridiagonalSolve(
            raw.ConcatV2(_adjoint_diagonals(*parts), -2),
            dy,
            partial_pivoting=self.partial_pivoting,
            perturb_singular=self.perturb_singular,
        )
        return lambda: -raw.ConcatV2(_diagonal_gradients(by_rhs, y), -2), by_rhs
