"""The QR, eigenvalue and singular value decompositions.

Vectors are determined only up to sign or phase, and may differ from TensorFlow's by that.
"""

from functools import partial
from typing import Any

import numpy as np

from tensorlet.core.dispatch import raw
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError, UnimplementedError
from tensorlet.core.registry import op
from tensorlet.core.shapes import Dim, Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.ops.gradient_support import Gradients, cast, conj
from tensorlet.ops.math.linalg.matrices import (
    MatrixOp,
    adjoint_of,
    as_column,
    as_row,
    lower_half,
    matmul,
    split_shape,
    square_shape,
    stacked,
    with_nan_for_non_finite,
)
from tensorlet.ops.math.products import adjoint

_UNUSED = np.zeros(0)
"""The value of an output that the attrs turn off."""


def _least(rows: Dim, columns: Dim) -> Dim:
    return None if rows is None or columns is None else min(rows, columns)


def _known_size(x: Any) -> tuple[int, int]:
    rows, columns = x.spec.dim(-2), x.spec.dim(-1)
    if rows is None or columns is None:
        raise UnimplementedError("its gradient needs matrices of known size")
    return rows, columns


def _safe_reciprocal(x: Any) -> Any:
    """Zero for zero, where a repeated value would otherwise make a gradient NaN."""
    return conj(x) / (x * conj(x) + 1e-20)


def _inverse_gaps(values: Any) -> Any:
    return _safe_reciprocal(as_row(values) - as_column(values))


def _real_part(x: Any) -> Any:
    return (x + raw.Conj(x)) / 2 if x.dtype.is_complex else x


@op("Qr")
class Qr(MatrixOp):
    full_matrices: bool

    def infer(self, x: Spec) -> list[Shape]:
        batch, rows, columns = split_shape(x)
        inner = rows if self.full_matrices else _least(rows, columns)
        return [stacked(batch, rows, inner), stacked(batch, inner, columns)]

    def run(self, x: Array) -> list[Array]:
        return list(np.linalg.qr(x, "complete" if self.full_matrices else "reduced"))

    def gradient(self, dy: list[Any], y: list[Any], x: Any) -> Gradients:
        (dq, dr), (q, r) = dy, y
        rows, columns = _known_size(x)
        if rows >= columns:
            if self.full_matrices and rows > columns:
                raise UnimplementedError("its gradient for a tall matrix with full_matrices")
            return (self._tall_gradient(dq, dr, q, r),)
        dq += matmul(x[..., rows:], dr[..., rows:], adjoint_b=True)
        left = self._tall_gradient(dq, dr[..., :rows], q, r[..., :rows])
        return (raw.ConcatV2([left, matmul(q, dr[..., rows:])], -1),)

    @staticmethod
    def _tall_gradient(dq: Any, dr: Any, q: Any, r: Any) -> Any:
        half = lower_half(matmul(r, dr, adjoint_b=True) - matmul(dq, q, adjoint_a=True))
        product = dq + matmul(q, half + adjoint_of(half))
        return adjoint_of(raw.MatrixTriangularSolve(r, adjoint_of(product), lower=False))


def _hermitian_eigen(x: Array, *, with_vectors: bool = True) -> list[Array]:
    if not (np.isfinite(x).all() or np.isfinite(np.tril(x)).all()):
        raise InvalidArgumentError("the matrix holds a value that is not finite")
    return list(np.linalg.eigh(x)) if with_vectors else [np.linalg.eigvalsh(x), _UNUSED]


class _Eigen(MatrixOp):
    compute_v: bool

    def infer(self, x: Spec) -> list[Shape]:
        batch, size = square_shape(x)
        return [stacked(batch, size), stacked(batch, size, size) if self.compute_v else (0,)]


@op("SelfAdjointEigV2", "BatchSelfAdjointEigV2")
class SelfAdjointEigV2(_Eigen):
    def run(self, x: Array) -> list[Array]:
        return _hermitian_eigen(x, with_vectors=self.compute_v)

    def gradient(self, dy: list[Any], y: list[Any], x: Any) -> Gradients:
        values, vectors = y if self.compute_v else raw.SelfAdjointEigV2(x)
        middle = raw.MatrixDiag(dy[0])
        if self.compute_v:
            middle += _inverse_gaps(values) * matmul(vectors, dy[1], adjoint_a=True)
        whole = matmul(vectors, matmul(middle, vectors, adjoint_b=True))
        return (lower_half(whole + adjoint_of(whole)),)  # Only the lower triangle is read.


@op("SelfAdjointEig", "BatchSelfAdjointEig")
class SelfAdjointEig(MatrixOp):
    """One row of values, then one row for each vector."""

    def infer(self, x: Spec) -> Shape:
        batch, size = square_shape(x)
        return stacked(batch, None if size is None else size + 1, size)

    def run(self, x: Array) -> Array:
        values, vectors = _hermitian_eigen(x)
        return np.concatenate([values[..., None, :], vectors.mT], axis=-2)


@op("Eig")
class Eig(_Eigen):
    Tout: DType

    def run(self, x: Array) -> list[Array]:
        values, vectors = np.linalg.eig(x)
        if x.dtype.kind == "c":  # TensorFlow leaves those of a real matrix as they come.
            order = np.argsort(np.abs(values), kind="stable")
            values = np.take_along_axis(values, order, -1)
            vectors = np.take_along_axis(vectors, order[..., None, :], -1)
        return [values, vectors if self.compute_v else _UNUSED]

    def gradient(self, dy: list[Any], y: list[Any], x: Any) -> Gradients:
        values, vectors = y if self.compute_v else raw.Eig(x, Tout=self.Tout)
        middle = raw.MatrixDiag(dy[0])
        if self.compute_v:
            along = matmul(vectors, dy[1], adjoint_a=True)
            stretch = _real_part(raw.MatrixDiagPart(along))  # The vectors keep unit length.
            along -= matmul(vectors, vectors, adjoint_a=True) * as_row(stretch)
            middle += conj(_inverse_gaps(values)) * along
        whole = raw.MatrixSolve(vectors, matmul(middle, vectors, adjoint_b=True), adjoint=True)
        return (cast(whole, x.dtype),)


@op("Svd", "BatchSvd")
class Svd(MatrixOp):
    compute_uv: bool
    full_matrices: bool

    def infer(self, x: Spec) -> list[Shape]:
        batch, rows, columns = split_shape(x)
        least = _least(rows, columns)
        if not self.compute_uv:
            return [stacked(batch, least), (0,), (0,)]
        bases = [stacked(batch, n, n if self.full_matrices else least) for n in (rows, columns)]
        return [stacked(batch, least), *bases]

    def run(self, x: Array) -> list[Array]:
        svd = partial(np.linalg.svd, full_matrices=self.full_matrices, compute_uv=self.compute_uv)
        if not self.compute_uv:
            return [*with_nan_for_non_finite(svd, x), _UNUSED, _UNUSED]
        u, s, v = with_nan_for_non_finite(svd, x)
        return [s, u, adjoint(v)]

    def gradient(self, dy: list[Any], y: list[Any], x: Any) -> Gradients:
        if not self.compute_uv:
            _, u, v = raw.Svd(x)
            return (matmul(u * as_row(_real_part(dy[0])), v, adjoint_b=True),)
        (ds, du, dv), (s, u, v) = dy, y
        if not self.full_matrices:
            return (self._thin_gradient(ds, du, dv, s, u, v),)
        rows, columns = _known_size(x)
        if abs(rows - columns) > 1:
            raise UnimplementedError(
                "its gradient with full_matrices, whose extra vectors are free"
            )
        if rows > columns:
            return (adjoint_of(self._full_gradient(ds, dv, du, s, v, u, columns)),)
        return (self._full_gradient(ds, du, dv, s, u, v, rows),)

    def _full_gradient(self, ds: Any, du: Any, dv: Any, s: Any, u: Any, v: Any, size: int) -> Any:
        """For a wide matrix: the extra vectors of `v` turn only to stay normal to the others."""
        turn = matmul(dv[..., size:], v[..., :size], adjoint_a=True)
        dv_thin = dv[..., :size] - matmul(v[..., size:], turn)
        return self._thin_gradient(ds, du, dv_thin, s, u, v[..., :size])

    @staticmethod
    def _thin_gradient(ds: Any, du: Any, dv: Any, s: Any, u: Any, v: Any) -> Any:
        along_u, along_v = matmul(u, du, adjoint_a=True), matmul(v, dv, adjoint_a=True)
        skew_u, skew_v = (along - adjoint_of(along) for along in (along_u, along_v))
        inverse = _safe_reciprocal(s)
        middle = _inverse_gaps(s * s) * (skew_u * as_row(s) + as_column(s) * skew_v)
        if s.dtype.is_complex:
            ds = _real_part(ds) + raw.MatrixDiagPart(skew_u - skew_v) * inverse / 4
        left = matmul(u, middle + raw.MatrixDiag(ds)) + (du - matmul(u, along_u)) * as_row(inverse)
        beyond_v = (dv - matmul(v, along_v)) * as_row(inverse)
        return matmul(left, v, adjoint_b=True) + matmul(u, beyond_v, adjoint_b=True)
