"""The rest of `tf.linalg`."""

from typing import Any

import numpy as np

import tensorlet as tl
from tensorlet.core import dtypes
from tensorlet.core.dispatch import convert, raw

Name = str | None


def adjoint(matrix: Any, name: Name = None) -> Any:
    return tl.linalg.matrix_transpose(matrix, conjugate=True)


def tensor_diag_part(input: Any, name: Name = None) -> Any:
    return raw.DiagPart(input, name=name)


def normalize(tensor: Any, ord: Any = "euclidean", axis: Any = None, name: Name = None) -> Any:
    norm = tl.norm(tensor, ord, axis, keepdims=True)
    return tensor / norm, norm


def cholesky_solve(chol: Any, rhs: Any, name: Name = None) -> Any:
    halfway = tl.linalg.triangular_solve(chol, rhs)
    return tl.linalg.triangular_solve(chol, halfway, adjoint=True, name=name)


def logdet(matrix: Any, name: Name = None) -> Any:
    diagonal = tl.math.real(tl.linalg.diag_part(tl.linalg.cholesky(matrix)))
    return 2 * tl.reduce_sum(tl.math.log(diagonal), -1)


def lstsq(
    matrix: Any, rhs: Any, l2_regularizer: float = 0.0, fast: bool = True, name: Name = None
) -> Any:
    return raw.MatrixSolveLs(matrix, rhs, np.float64(l2_regularizer), fast=fast, name=name)


def eigvalsh(tensor: Any, name: Name = None) -> Any:
    return raw.SelfAdjointEigV2(tensor, compute_v=False, name=name)[0]


def eig(tensor: Any, name: Name = None) -> tuple[Any, Any]:
    x = convert(tensor)
    dtype = dtypes.complex64 if x.dtype.real_dtype is dtypes.float32 else dtypes.complex128
    return tuple(raw.Eig(x, Tout=dtype, name=name))


def eigvals(tensor: Any, name: Name = None) -> Any:
    return eig(tensor, name)[0]


def _tolerance(a: Any) -> Any:
    longest = tl.cast(tl.reduce_max(tl.shape(a)[-2:]), a.dtype)
    return longest * np.finfo(a.dtype.dtype).eps


def matrix_rank(a: Any, tol: Any = None, validate_args: bool = False, name: Name = None) -> Any:
    a = convert(a)
    values = tl.linalg.svd(a, compute_uv=False)
    tol = _tolerance(a) * tl.reduce_max(values, -1, keepdims=True) if tol is None else tol
    return tl.reduce_sum(tl.cast(values > tol, dtypes.int32), -1, name=name)


def pinv(a: Any, rcond: Any = None, validate_args: bool = False, name: Name = None) -> Any:
    a = convert(a)
    values, left, right = tl.linalg.svd(a)
    rcond = 10 * _tolerance(a) if rcond is None else convert(rcond, a.dtype)
    cutoff = (rcond * tl.reduce_max(values, -1))[..., None]
    values = tl.where(values > cutoff, values, np.inf)
    return tl.matmul(right / values[..., None, :], left, adjoint_b=True, name=name)


def expm(input: Any, name: Name = None) -> Any:
    return raw.MatrixExponential(input, name=name)
