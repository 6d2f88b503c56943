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
from tensorlet.ops.loops import loop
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
    tril,
)
from tensorlet.ops.math.products import adjoint, unbroadcast_batch

_BLOCK = 64
"""Larger matrices are halved, so that most of the work is matmuls."""


def _stack(x: Array, batch: tuple[int, ...]) -> Array:
    """A copy with one batch axis."""
    copy = np.empty(batch + x.shape[-2:], x.dtype)
    copy[...] = x
    return copy.reshape(math.prod(batch), *x.shape[-2:])


def substitute(matrix: Array, rhs: Array, *, lower: bool, is_unit: bool = False) -> Array:
    """Solves a system of which only the lower or upper triangle is read, or only its inside."""
    batch = rhs.shape[:-2]
    if matrix.shape[:-2] != batch:
        batch = np.broadcast_shapes(matrix.shape[:-2], batch)
        matrix = np.broadcast_to(matrix, batch + matrix.shape[-2:])
    x = _stack(rhs.astype(np.result_type(matrix, rhs), copy=False), batch)
    matrix = np.ascontiguousarray(matrix, x.dtype).reshape(len(x), *matrix.shape[-2:])
    _substitute(matrix, x, 0, x.shape[1], 0, x.shape[2], lower, is_unit)
    return x.reshape(batch + x.shape[1:])


def _substitute(
    matrix: Array,
    x: Array,
    start: int,
    stop: int,
    left: int,
    right: int,
    lower: bool,
    is_unit: bool,
) -> None:
    """In place, for these rows and columns of `x`."""
    if stop - start > _BLOCK:
        middle = (start + stop) // 2
        first, second = (slice(start, middle), slice(middle, stop))[:: 1 if lower else -1]
        _substitute(matrix, x, first.start, first.stop, left, right, lower, is_unit)
        x[:, second, left:right] -= matrix[:, second, first] @ x[:, first, left:right]
        _substitute(matrix, x, second.start, second.stop, left, right, lower, is_unit)
    elif _substitute_rows.natively(matrix, x, start, stop, left, right, lower, is_unit) is None:
        x = x[..., left:right]
        for i in range(start, stop)[:: 1 if lower else -1]:
            if not is_unit:
                x[:, i] /= matrix[:, i, i, None]
            rest = slice(i + 1, stop) if lower else slice(start, i)
            x[:, rest] -= matrix[:, rest, i, None] * x[:, i, None]


@loop()
def _substitute_rows(
    matrix: Array,
    x: Array,
    start: int,
    stop: int,
    left: int,
    right: int,
    lower: bool,
    is_unit: bool,
) -> None:
    for item in range(len(x)):
        factors, rows = matrix[item], x[item]
        for step in range(stop - start):
            i = start + step if lower else stop - 1 - step
            if right - left == 1:
                if not is_unit:
                    rows[i, left] /= factors[i, i]
                for j in range(i + 1 if lower else start, stop if lower else i):
                    rows[j, left] -= factors[j, i] * rows[i, left]
                continue
            known = rows[i, left:right]
            if not is_unit:
                known[:] /= factors[i, i]
            for j in range(i + 1 if lower else start, stop if lower else i):
                rows[j, left:right] -= factors[j, i] * known


def factor_lu(x: Array) -> tuple[Array, Array]:
    """Both triangles in one matrix, and the order of the rows. A zero pivot is an error."""
    lu = _stack(x, x.shape[:-2])
    order = np.empty(lu.shape[:2], np.int64)
    order[:] = np.arange(x.shape[-1])
    _factor(lu, order, 0, x.shape[-1])
    return lu.reshape(x.shape), order.reshape(x.shape[:-1])


def _factor(lu: Array, order: Array, start: int, stop: int) -> None:
    """Eliminates within these columns, and swaps whole rows."""
    if stop - start > _BLOCK:
        middle = (start + stop) // 2
        _factor(lu, order, start, middle)
        _substitute(lu, lu, start, middle, middle, stop, lower=True, is_unit=True)
        lu[:, middle:, middle:stop] -= (
            lu[:, middle:, start:middle] @ lu[:, start:middle, middle:stop]
        )
        _factor(lu, order, middle, stop)
        return
    columns = np.empty((stop - start, lu.shape[1]), lu.dtype)
    is_singular = _eliminate.natively(lu, order, start, columns, np.empty(lu.shape[1], lu.dtype))
    if is_singular:
        raise not_invertible()
    each = np.arange(len(lu))
    for k in range(start, stop) if is_singular is None else ():
        pivots = k + np.abs(lu[:, k:, k]).argmax(1)
        for rows in (lu, order):
            rows[each, k], rows[each, pivots] = rows[each, pivots], rows[each, k]
        if not (np.abs(lu[:, k, k]) > 0).all():
            raise not_invertible()
        lu[:, k + 1 :, k] /= lu[:, k, k, None]
        lu[:, k + 1 :, k + 1 : stop] -= lu[:, k + 1 :, k, None] * lu[:, k, None, k + 1 : stop]


@loop()
def _eliminate(lu: Array, order: Array, start: int, columns: Array, spare: Array) -> int:
    """It works on a transposed copy of the columns, whose rows are long. 1 if it is singular."""
    size = lu.shape[1]
    for item in range(len(lu)):
        rows, numbers = lu[item], order[item]
        for i in range(start, size):
            for j in range(len(columns)):
                columns[j, i] = rows[i, start + j]
        for step in range(len(columns)):
            own, k = columns[step], start + step
            pivot, largest = k, lu.dtype.type(0)
            for i in range(k, size):
                if own[i] != own[i]:
                    return 1
                if abs(own[i]) > largest:
                    pivot, largest = i, abs(own[i])
            if largest == 0:
                return 1
            if pivot != k:
                spare[:] = rows[k]
                rows[k] = rows[pivot]
                rows[pivot] = spare
                numbers[k], numbers[pivot] = numbers[pivot], numbers[k]
                for j in range(len(columns)):
                    columns[j, k], columns[j, pivot] = columns[j, pivot], columns[j, k]
            own[k + 1 :] /= own[k]
            for j in range(step + 1, len(columns)):
                columns[j, k + 1 :] -= own[k + 1 :] * columns[j, k]
        for i in range(start, size):
            for j in range(len(columns)):
                rows[i, start + j] = columns[j, i]
    return 0


def solve(matrix: Array, rhs: Array) -> Array:
    """By `factor_lu`, for stacks of one batch shape that are not empty."""
    size, batch = matrix.shape[-1], matrix.shape[:-2]
    if size <= _BLOCK:
        lu, sides = matrix.reshape(-1, size, size).copy(), rhs.reshape(-1, *rhs.shape[-2:])
        order, columns = np.empty(lu.shape[:2], np.int64), np.empty((size + 1, size), lu.dtype)
        is_singular = _solve_small.natively(
            lu, order, columns, sides, x := np.empty(sides.shape, lu.dtype)
        )
        if is_singular is not None:
            if is_singular:
                raise not_invertible()
            return x.reshape(rhs.shape)
    lu, order = factor_lu(matrix)
    starts = np.arange(0, order.size, size).reshape(*batch, 1)
    rows = rhs.reshape(order.size, -1).take(order + starts, 0)
    return substitute(lu, substitute(lu, rows, lower=True, is_unit=True), lower=False)


@loop()
def _solve_small(lu: Array, order: Array, columns: Array, rhs: Array, x: Array) -> int:
    size = lu.shape[1]
    for item in range(len(lu)):
        for i in range(size):
            order[item, i] = i
    if _eliminate.function(lu, order, 0, columns[:size], columns[size]):
        return 1
    for item in range(len(lu)):
        for i in range(size):
            x[item, i] = rhs[item, order[item, i]]
    _substitute_rows.function(lu, x, 0, size, 0, x.shape[2], True, True)
    _substitute_rows.function(lu, x, 0, size, 0, x.shape[2], False, False)
    return 0


def cholesky(x: Array) -> Array:
    """The lower factor; its triangle is NaN where the matrix is not positive definite."""
    size = x.shape[-1]
    if x.dtype == np.float32 and size > _BLOCK:  # NumPy would work in double precision.
        first, rest, factor = slice(size // 2), slice(size // 2, None), np.zeros_like(x)
        corner = factor[..., first, first] = cholesky(x[..., first, first])
        side = substitute(corner, x[..., rest, first].mT, lower=True)
        factor[..., rest, first] = side.mT
        factor[..., rest, rest] = cholesky(x[..., rest, rest] - side.mT.copy() @ side)
        has_failed = np.isnan(factor[..., -1:, -1:])
        return (
            np.where(has_failed & np.tri(size, dtype=bool), np.nan, factor)
            if has_failed.any()
            else factor
        )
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
        upper = np.ascontiguousarray(tril(factor).mT)
        middle = upper @ tril(dy)
        left = substitute(upper, tril(middle) + tril(middle, -1).mT, lower=False)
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


@loop(narrow=("x",))
def _substitute_bands(bands: Array, x: Array) -> None:
    for item in range(len(x)):
        for i in range(x.shape[1]):
            x[item, i] /= bands[item, 0, i]
            for reach in range(1, min(bands.shape[1], x.shape[1] - i)):
                x[item, i + reach] -= bands[item, reach, i + reach] * x[item, i]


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
        x, bands = _stack(rhs[..., ::step, :], batch), _stack(bands, batch)
        if _substitute_bands.natively(bands, x) is None:
            for i in range(size):
                x[:, i] /= bands[:, :1, i]
                reach = np.arange(1, min(count, size - i))
                x[:, i + 1 : i + count] -= bands[:, reach, i + reach, None] * x[:, i, None]
        x = x.reshape(batch + x.shape[1:])
        return x[..., ::step, :]

    def stored_part(self, square: Any, matrix: Any) -> Any:
        last = dim_of(matrix, -2) - 1
        diagonals = [-last, 0] if self.lower else [0, last]
        part = raw.MatrixDiagPartV3(square, diagonals, 0, align="LEFT_RIGHT")
        leading = raw.Shape(square)[:-2]
        return raw.Reshape(part, raw.ConcatV2([leading, raw.Shape(matrix)[-2:]], 0))
