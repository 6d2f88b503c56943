"""The square root, logarithm and exponential of a matrix."""

from typing import Any

import numpy as np

from tensorlet.core.dispatch import raw
from tensorlet.core.limits import check_deadline
from tensorlet.core.registry import op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.ops.gradient_support import Gradients, dim_of
from tensorlet.ops.math.linalg.matrices import (
    MatrixOp,
    adjoint_of,
    diagonal,
    square_shape,
    stacked,
    with_nan_for_non_finite,
)
from tensorlet.ops.math.linalg.triangular import substitute
from tensorlet.ops.math.products import adjoint

_ROUNDING = 1e-14
_MOST_ROOTS = 64
_NEAR_CUT = 1e-5
_MOST_AMPLIFIED = {False: 1e6, True: 1e2}
"""The factor by which rounding errors may grow, by whether the result is in double precision."""


def _norm(x: Array) -> Array:
    return np.abs(x).sum(-1).max(-1)


def _schur(x: Array) -> tuple[Array, Array]:
    """An upper triangular `t` and a unitary `z` with `x = z t z*`.

    Orthogonalising the eigenvectors does it, unless some are nearly parallel. The first is always
    right, so the rest of the matrix is treated again for as long as it is not triangular.
    """
    size = x.shape[-1]
    t = x.astype(np.complex128)
    z = np.broadcast_to(np.eye(size), x.shape).astype(np.complex128)
    negligible = _ROUNDING * _norm(t)[..., None]
    for k in range(size - 1):
        if (np.abs(t[..., k + 1 :, k]) > negligible).any():
            turn = np.linalg.qr(np.linalg.eig(t[..., k:, k:])[1])[0]
            t[..., k:, :] = adjoint(turn) @ t[..., k:, :]
            t[..., k:], z[..., k:] = t[..., k:] @ turn, z[..., k:] @ turn
    return np.triu(t), z


def _triangular_root(t: Array) -> Array:
    size = t.shape[-1]
    roots = np.sqrt(diagonal(t))
    root = roots[..., None] * np.eye(size)
    for distance in range(1, size):
        check_deadline()
        i = np.arange(size - distance)
        j = i + distance
        rest = t[..., i, j] - (root[..., i, :] * root.mT[..., j, :]).sum(-1)
        root[..., i, j] = np.where(rest == 0, 0, rest / (roots[..., i] + roots[..., j]))
    return root


class _MatrixFunction(MatrixOp):
    def infer(self, x: Spec) -> Shape:
        batch, size = square_shape(x)
        return stacked(batch, size, size)

    def compute(self, x: Array) -> Array:
        raise NotImplementedError

    def run(self, x: Array) -> Array:
        return with_nan_for_non_finite(self.compute, x)[0] if x.size else x


class _PrincipalBranch(_MatrixFunction):
    """Most matrices take the function of their eigenvalues, and the others their Schur form."""

    of_numbers: np.ufunc

    def by_schur(self, x: Array) -> Array:
        raise NotImplementedError

    def compute(self, x: Array) -> Array:
        wide = x.reshape(-1, *x.shape[-2:]).astype(np.result_type(x, np.float64))
        is_double = wide.dtype == x.dtype
        is_hermitian = (wide == adjoint(wide)).all((1, 2))
        result = np.empty_like(wide)
        for kind in set(is_hermitian.tolist()):
            own = is_hermitian == kind
            result[own] = self._by_eigenvalues(wide[own], is_hermitian=kind, is_double=is_double)
        if np.count_nonzero(failed := np.isnan(result[:, 0, 0])):
            result[failed] = self.by_schur(wide[failed])
        return result.reshape(x.shape)

    def _by_eigenvalues(self, x: Array, *, is_hermitian: bool, is_double: bool) -> Any:
        """NaN where the eigenvectors are nearly parallel, or a value is near the branch cut."""
        if is_hermitian:
            values, vectors = np.linalg.eigh(x)
            inverse, is_safe = adjoint(vectors), values[:, 0] > _NEAR_CUT * values[:, -1]
        else:
            try:
                values, vectors = (part.astype(complex) for part in np.linalg.eig(x))
                inverse = np.linalg.inv(vectors)
            except np.linalg.LinAlgError:
                return np.nan
            sizes = np.abs(values)
            is_safe = (values.real + sizes).min(1) > _NEAR_CUT * sizes.max(1)
            is_safe &= _norm(inverse) < _MOST_AMPLIFIED[is_double]
        found = (vectors * self.of_numbers(values)[:, None]) @ inverse
        found[~is_safe] = np.nan
        return found if x.dtype.kind == "c" else found.real


@op("MatrixSquareRoot")
class MatrixSquareRoot(_PrincipalBranch):
    of_numbers = np.sqrt

    def by_schur(self, x: Array) -> Array:
        t, z = _schur(x)
        root = z @ _triangular_root(t) @ adjoint(z)
        if x.dtype.kind == "c":
            return root
        is_real = _norm(root.imag) <= 1e-6 * _norm(root.real)
        return np.where(is_real[..., None, None], root.real, np.nan)

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        # A function of [[a, e], [0, a]] holds its derivative along `e` in the upper right corner.
        a, size = adjoint_of(x), dim_of(x, -1)
        rows = [raw.ConcatV2(pair, -1) for pair in ([a, dy], [raw.ZerosLike(a), a])]
        return (raw.MatrixSquareRoot(raw.ConcatV2(rows, -2))[..., :size, size:],)


@op("MatrixLogarithm")
class MatrixLogarithm(_PrincipalBranch):
    of_numbers = np.log

    def by_schur(self, x: Array) -> Array:
        t, z = _schur(x)
        identity = np.eye(x.shape[-1])
        is_singular = (diagonal(t) == 0).any(-1)[..., None, None]
        t = np.where(is_singular, identity, t)
        # Roots bring the matrix near the identity, where quadrature of the logarithm is exact.
        roots = 0
        while roots < _MOST_ROOTS and (_norm(t - identity) > 0.25).any():
            t, roots = _triangular_root(t), roots + 1
        nodes, weights = np.polynomial.legendre.leggauss(8)
        log = sum(
            weight / 2 * substitute(identity + node * (t - identity), t - identity, lower=False)
            for node, weight in zip((nodes + 1) / 2, weights)
        )
        return np.where(is_singular, np.nan, z @ (2.0**roots * log) @ adjoint(z))


@op("MatrixExponential")
class MatrixExponential(_MatrixFunction):
    def compute(self, x: Array) -> Array:
        halvings = np.maximum(np.frexp(_norm(x))[1], 0)[..., None, None]
        small, identity = x / 2.0**halvings, np.eye(x.shape[-1])
        result = identity
        for k in range(20, 0, -1):
            result = identity + small @ result / k
        for step in range(halvings.max()):
            result = np.where(step < halvings, result @ result, result)
        return result
