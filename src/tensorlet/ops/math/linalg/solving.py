"""Determinants, inverses and general linear systems."""

from typing import Any

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidArgumentError, UnimplementedError
from tensorlet.core.registry import op
from tensorlet.core.shapes import Dim, Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.ops.gradient_support import Gradients, cast, conj
from tensorlet.ops.math.linalg.matrices import (
    MatrixOp,
    as_column,
    matmul,
    not_invertible,
    split_shape,
    square_shape,
    stacked,
    with_nan_for_non_finite,
)
from tensorlet.ops.math.linalg.triangular import cholesky, factor_lu, solve, substitute
from tensorlet.ops.math.products import adjoint

_SMALL_MATRIX = 16


def _solve(matrix: Array, rhs: Array) -> Array:
    is_small = matrix.shape[-1] <= _SMALL_MATRIX
    if matrix.dtype == np.float32 and rhs.size:
        try:
            return solve(matrix, rhs)
        except InvalidArgumentError:
            if is_small or np.isfinite(matrix).all():
                raise
    if is_small:
        # NumPy works in double precision, where a pivot that is zero in the dtype may not be.
        factor_lu(matrix)
    try:
        return np.linalg.solve(matrix, rhs)
    except np.linalg.LinAlgError:
        raise not_invertible() from None


def _solution_shape(batch: Shape, rows: Dim, columns: Dim, rhs: Spec) -> Shape:
    rhs_batch, rhs_rows, count = split_shape(rhs, "the right-hand side")
    shapes.merge_dims(rows, rhs_rows, "the numbers of rows of the matrix and the right-hand side")
    return stacked(shapes.merge(batch, rhs_batch, "the batch shapes"), columns, count)


def _scaled_inverse(scales: Any, x: Any) -> Any:
    return as_column(as_column(scales)) * raw.MatrixInverse(x, adjoint=True)


@op("MatrixDeterminant", "BatchMatrixDeterminant")
class MatrixDeterminant(MatrixOp):
    def infer(self, x: Spec) -> Shape:
        return square_shape(x)[0]

    def run(self, x: Array) -> Array:
        return np.where(np.isnan(x).any((-2, -1)), np.nan, np.linalg.det(x))

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        return (_scaled_inverse(dy * conj(y), x),)


@op("LogMatrixDeterminant")
class LogMatrixDeterminant(MatrixOp):
    def infer(self, x: Spec) -> list[Shape]:
        return [square_shape(x)[0]] * 2

    def run(self, x: Array) -> list[Array]:
        return [np.where(np.isnan(x).any((-2, -1)), np.nan, y) for y in np.linalg.slogdet(x)]

    def gradient(self, dy: list[Any], y: list[Any], x: Any) -> Gradients:
        return (_scaled_inverse(dy[1], x),)


@op("MatrixInverse", "BatchMatrixInverse")
class MatrixInverse(MatrixOp):
    adjoint: bool

    def infer(self, x: Spec) -> Shape:
        batch, size = square_shape(x)
        return stacked(batch, size, size)

    def run(self, x: Array) -> Array:
        identity, places = np.zeros(x.shape, x.dtype), np.arange(x.shape[-1])
        identity[..., places, places] = 1
        return _solve(adjoint(x) if self.adjoint else x, identity)

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        right = matmul(dy, y, adjoint_a=self.adjoint, adjoint_b=not self.adjoint)
        return (-matmul(y, right, adjoint_a=not self.adjoint),)


@op("MatrixSolve", "BatchMatrixSolve")
class MatrixSolve(MatrixOp):
    adjoint: bool

    def infer(self, matrix: Spec, rhs: Spec) -> Shape:
        batch, size = square_shape(matrix, "the matrix")
        return _solution_shape(batch, size, size, rhs)

    def run(self, matrix: Array, rhs: Array) -> Array:
        return _solve(adjoint(matrix) if self.adjoint else matrix, rhs) if rhs.size else rhs

    def gradient(self, dy: Any, y: Any, matrix: Any, rhs: Any) -> Gradients:
        by_rhs = raw.MatrixSolve(matrix, dy, adjoint=not self.adjoint)
        pair = (y, by_rhs) if self.adjoint else (by_rhs, y)
        return lambda: -matmul(*pair, adjoint_b=True), by_rhs


@op("MatrixSolveLs", "BatchMatrixSolveLs")
class MatrixSolveLs(MatrixOp):
    """Least squares: by the normal equations if `fast`, else of least norm, unregularised."""

    fast: bool

    def infer(self, matrix: Spec, rhs: Spec, penalty: Spec) -> Shape:
        penalty.require_rank(0, "the regulariser")
        return _solution_shape(*split_shape(matrix, "the matrix"), rhs)

    def run(self, matrix: Array, rhs: Array, penalty: Array) -> Array:
        if penalty < 0:
            raise InvalidArgumentError(f"the regulariser must not be negative, but is {penalty}")
        if not (matrix.size and rhs.size):
            return adjoint(matrix) @ rhs
        size = min(matrix.shape[-2:])
        if not self.fast:
            cutoff = size * np.finfo(matrix.dtype).eps
            return with_nan_for_non_finite(lambda x: np.linalg.pinv(x, cutoff), matrix)[0] @ rhs
        is_tall = size == matrix.shape[-1]
        gram = adjoint(matrix) @ matrix if is_tall else matrix @ adjoint(matrix)
        factor = cholesky(gram + penalty * np.eye(size))
        if np.isnan(factor).any() and not np.isnan(gram).any():
            raise InvalidArgumentError("the matrix is rank deficient; regularise or unset `fast`")
        halfway = substitute(factor, adjoint(matrix) @ rhs if is_tall else rhs, lower=True)
        solution = substitute(adjoint(factor), halfway, lower=False)
        return solution if is_tall else adjoint(matrix) @ solution

    def gradient(self, dy: Any, y: Any, matrix: Any, rhs: Any, penalty: Any) -> Gradients:
        rows, columns = matrix.spec.dim(-2), matrix.spec.dim(-1)
        if not self.fast or rows is None or columns is None:
            raise UnimplementedError("its gradient needs `fast`, and a matrix of known size")
        is_tall = rows >= columns
        gram = matmul(matrix, matrix, adjoint_a=is_tall, adjoint_b=not is_tall)
        gram += cast(penalty, gram.dtype) * np.eye(min(rows, columns), dtype=gram.dtype)
        if is_tall:
            z = raw.MatrixSolve(gram, dy)
            by_rhs = matmul(matrix, z)
            left, right = rhs - matmul(matrix, y), z
        else:
            by_rhs = raw.MatrixSolve(gram, matmul(matrix, dy))
            left, right = raw.MatrixSolve(gram, rhs), dy - matmul(matrix, by_rhs, adjoint_a=True)
        by_matrix = matmul(left, right, adjoint_b=True) - matmul(by_rhs, y, adjoint_b=True)
        return by_matrix, by_rhs, None
