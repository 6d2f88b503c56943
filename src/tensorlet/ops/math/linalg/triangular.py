"""Triangular and banded systems, and the factorisations that lead to them."""

import math
from typing import Any

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.registry import op
from tensorlet.core.shapes import Dim, Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.ops.gradient_support import Gradients, dim_of
from tensorlet.ops.math.linalg.matrices import (
    MatrixOp,
    adjoint_of,
    lower_half,
    lower_triangle,
    matmul,
    not_invertible,
    split_shape,
    square_shape,
    stacked,
)
from tensorlet.ops.math.products import adjoint, unbroadcast_batch


def substitute(matrix: Array, rhs: Array, *, lower: bool) -> Array:
    """Solves a system of which only the lower or upper triangle is read."""
    if not lower:
        return substitute(matrix[..., ::-1, ::-1], rhs[..., ::-1, :], lower=True)[..., ::-1, :]
    matrix = np.ascontiguousarray(matrix)
    batch = np.broadcast_shapes(matrix.shape[:-2], rhs.shape[:-2])
    x = np.empty(batch + rhs.shape[-2:], np.result_type(matrix, rhs))
    for i in range(matrix.shape[-1]):
        row = slice(i, i + 1)
        known = matrix[..., row, :i] @ x[..., :i, :]
        x[..., row, :] = (rhs[..., row, :] - known) / matrix[..., row, row]
    return x


def factor_lu(x: Array) -> tuple[Array, Array]:
    """Both triangles in one matrix, and the order of the rows. A zero pivot is an error."""
    size, count = x.shape[-1], math.prod(x.shape[:-2])
    lu, order = x.reshape(count, size, size).copy(), np.tile(np.arange(size), (count, 1))
    each = np.arange(count)
    for k in range(size):
        pivots = k + np.abs(lu[:, k:, k]).argmax(1)
        for rows in (lu, order):
            rows[each, k], rows[each, pivots] = rows[each, pivots], rows[each, k]
        if not (np.abs(lu[:, k, k]) > 0).all():
            raise not_invertible()
        lu[:, k + 1 :, k] /= lu[:, k, k, None]
        lu[:, k + 1 :, k + 1 :] -= lu[:, k + 1 :, k, None] * lu[:, k, None, k + 1 :]
    return lu.reshape(x.shape), order.reshape(x.shape[:-1])


def cholesky(x: Array) -> Array:
    """The lower factor; its triangle is NaN where the matrix is not positive definite."""
    try:
        return np.linalg.cholesky(x)
    except np.linalg.LinAlgError:
        if x.ndim == 2:
            return np.tril(np.full_like(x, np.nan))
        return np.stack([cholesky(part) for part in x])


@op("Lu")
class Lu(MatrixOp):
    def infer(self, x: Spec) -> list[Shape]:
        batch, size = square_shape(x)
        return [stacked(batch, size, size), stacked(batch, size)]

    def run(self, x: Array) -> list[Array]:
        return list(factor_lu(x))


def _cholesky_gradient(factor: Any, dy: Any) -> Any:
    """The gradient, shared evenly between the two triangles."""
    middle = lower_half(matmul(factor, dy, adjoint_a=True))
    left = raw.MatrixTriangularSolve(factor, middle + adjoint_of(middle), adjoint=True)
    return raw.MatrixTriangularSolve(factor, adjoint_of(left), adjoint=True) / 2


@op("Cholesky", "BatchCholesky")
class Cholesky(MatrixOp):
    def infer(self, x: Spec) -> Shape:
        batch, size = square_shape(x)
        return stacked(batch, size, size)

    def run(self, x: Array) -> Array:
        return cholesky(x)

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        return (_cholesky_gradient(y, dy),)


@op("CholeskyGrad", "BatchCholeskyGrad")
class CholeskyGrad(MatrixOp):
    def infer(self, factor: Spec, dy: Spec) -> Shape:
        square_shape(factor, "the factor")
        return shapes.merge(factor.shape, dy.shape, "the shapes of the factor and the gradient")

    def run(self, factor: Array, dy: Array) -> Array:
        upper = np.tril(factor).mT
        middle = np.tril(upper @ np.tril(dy))
        left = substitute(upper, middle + np.tril(middle, -1).mT, lower=False)
        return substitute(upper, left.mT, lower=False) / 2


class _TriangularSolve(MatrixOp):
    lower: bool
    adjoint: bool

    def solution_shape(self, batch: Shape, size: Dim, rhs: Spec) -> Shape:
        rhs_batch, rows, columns = split_shape(rhs, "the right-hand side")
        rows = shapes.merge_dims(size, rows, "the sizes of the matrix and the right-hand side")
        return stacked(shapes.broadcast(batch, rhs_batch), rows, columns)

    def stored_part(self, square: Any, matrix: Any) -> Any:
        """The elements of a square matrix that the op reads, laid out as `matrix` is."""
        raise NotImplementedError

    def gradient(self, dy: Any, y: Any, matrix: Any, rhs: Any) -> Gradients:
        solve = getattr(raw, self.op_type.removeprefix("Batch"))
        by_rhs = solve(matrix, dy, lower=self.lower, adjoint=not self.adjoint)

        def by_matrix() -> Any:
            pair = (y, by_rhs) if self.adjoint else (by_rhs, y)
            stored = self.stored_part(-matmul(*pair, adjoint_b=True), matrix)
            return unbroadcast_batch(stored, matrix, rhs)

        return by_matrix, lambda: unbroadcast_batch(by_rhs, rhs, matrix)


@op("MatrixTriangularSolve", "BatchMatrixTriangularSolve")
class MatrixTriangularSolve(_TriangularSolve):
    def infer(self, matrix: Spec, rhs: Spec) -> Shape:
        return self.solution_shape(*square_shape(matrix, "the matrix"), rhs)

    def run(self, matrix: Array, rhs: Array) -> Array:
        matrix = adjoint(matrix) if self.adjoint else matrix
        return substitute(matrix, rhs, lower=self.lower != self.adjoint)

    def stored_part(self, square: Any, matrix: Any) -> Any:
        return lower_triangle(square) if self.lower else raw.MatrixBandPart(square, 0, -1)


@op("BandedTriangularSolve")
class BandedTriangularSolve(_TriangularSolve):
    """The rows of `bands` are diagonals, top first; each element is in its own row's column."""

    def infer(self, bands: Spec, rhs: Spec) -> Shape:
        batch, count, size = split_shape(bands, "the bands")
        if count == 0 or (count and size is not None and count > size):
            raise InvalidArgumentError(f"a matrix of size {size} cannot have {count} bands")
        return self.solution_shape(batch, size, rhs)

    def run(self, bands: Array, rhs: Array) -> Array:
        # Reversing both axes makes an upper matrix lower; so does taking the adjoint.
        if not self.lower:
            bands = bands[..., ::-1, ::-1]
        count, size = bands.shape[-2:]
        if not bands[..., 0, :].all():
            raise not_invertible()
        if self.adjoint:
            moved = [np.roll(bands[..., k, ::-1], k, axis=-1) for k in range(count)]
            bands = np.stack(moved, axis=-2).conj()
        step = 1 if self.lower != self.adjoint else -1
        batch = np.broadcast_shapes(bands.shape[:-2], rhs.shape[:-2])
        x = np.array(np.broadcast_to(rhs[..., ::step, :], batch + rhs.shape[-2:]))
        for i in range(size):
            reach = min(i, count - 1)
            known = bands[..., None, reach:0:-1, i] @ x[..., i - reach : i, :]
            x[..., i, :] = (x[..., i, :] - known[..., 0, :]) / bands[..., :1, i]
        return x[..., ::step, :]

    def stored_part(self, square: Any, matrix: Any) -> Any:
        last = dim_of(matrix, -2) - 1
        diagonals = [-last, 0] if self.lower else [0, last]
        part = raw.MatrixDiagPartV3(square, diagonals, 0, align="LEFT_RIGHT")
        leading = raw.Shape(square)[:-2]
        return raw.Reshape(part, raw.ConcatV2([leading, raw.Shape(matrix)[-2:]], 0))
