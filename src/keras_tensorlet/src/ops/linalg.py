"""Linear algebra on the last two axes."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import ml_dtypes
from keras.src import tree

import tensorlet as tl
from keras_tensorlet.src.ops import numpy as knp
from keras_tensorlet.src.ops.tensors import as_float, axes_of, cast, promote, shape, widened
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidValueError


def _adjoint(x: Any) -> Any:
    return tl.linalg.matrix_transpose(x, conjugate=x.dtype.is_complex)


def cholesky(a: Any, upper: bool = False) -> Any:
    lower = tl.linalg.cholesky(as_float(a))
    if lower.graph is None and knp.any(knp.isnan(lower)):
        raise InvalidValueError(
            "Cholesky decomposition failed: the matrix is not positive definite"
        )
    return _adjoint(lower) if upper else lower


def cholesky_inverse(a: Any, upper: bool = False) -> Any:
    lower = _adjoint(as_float(a)) if upper else as_float(a)
    inverse = tl.linalg.triangular_solve(lower, knp.eye(shape(lower)[-1], dtype=lower.dtype))
    return _adjoint(inverse) @ inverse


def det(a: Any) -> Any:
    return tl.linalg.det(as_float(a))


def inv(a: Any) -> Any:
    return tl.linalg.inv(as_float(a))


def eig(x: Any) -> tuple[Any, Any]:
    x = as_float(x)
    return tuple(raw.Eig(x, Tout=f"complex{x.dtype.real_dtype.size * 16}"))


def eigh(x: Any) -> tuple[Any, Any]:
    values, vectors = tl.linalg.eigh(as_float(x))
    return knp.real(values), vectors


def lu_factor(x: Any) -> tuple[Any, Any]:
    """Gaussian elimination with LAPACK's row swaps. The Lu op takes only square matrices."""
    x = as_float(x)
    height, width = x.shape[-2:]
    rows, columns = tl.range(height), tl.range(width)
    swaps = []
    for k in range(min(height, width)):
        swaps.append(k + knp.argmax(tl.abs(x[..., k:, k]), -1))
        swap = swaps[-1][..., None]
        order = tl.where(tl.equal(rows, k), swap, tl.where(tl.equal(rows, swap), k, rows))
        x = knp.take_along_axis(x, order[..., None], -2)
        pivot_row, is_below = x[..., k : k + 1, :], rows[:, None] > k
        factors = tl.math.divide_no_nan(x[..., k : k + 1], pivot_row[..., k : k + 1])
        eliminated = tl.where(tl.equal(columns, k), factors, x - factors * pivot_row)
        x = tl.where(is_below & (columns >= k), eliminated, x)
    return x, tl.stack(swaps, -1)


def qr(x: Any, mode: str = "reduced") -> tuple[Any, Any]:
    if mode not in ("reduced", "complete"):
        raise InvalidValueError(
            "`mode` argument value not supported. Expected one of {'reduced', 'complete'}. "
            f"Received: mode={mode}"
        )
    return tuple(tl.linalg.qr(as_float(x), full_matrices=mode == "complete"))


def svd(x: Any, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    values, left, right = raw.Svd(as_float(x), full_matrices=full_matrices, compute_uv=compute_uv)
    return (left, knp.real(values), _adjoint(right)) if compute_uv else knp.real(values)


def _for_columns(solver: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    """`b` may be a vector for each matrix."""
    a, b = promote(a, b, floating=True)
    return solver(a, b[..., None])[..., 0] if b.ndim == a.ndim - 1 else solver(a, b)


def solve(a: Any, b: Any) -> Any:
    return _for_columns(tl.linalg.solve, a, b)


def solve_triangular(a: Any, b: Any, lower: bool = False) -> Any:
    return _for_columns(lambda a, b: tl.linalg.triangular_solve(a, b, lower), a, b)


def lstsq(a: Any, b: Any, rcond: Any = None) -> Any:
    return _for_columns(lambda a, b: pinv(a, _rounding(a) if rcond is None else rcond) @ b, a, b)


def _rounding(x: Any) -> Any:
    """The share of the largest singular value below which the others are noise."""
    epsilon = float(ml_dtypes.finfo(x.dtype.real_dtype.dtype).eps)
    return cast(tl.maximum(*shape(x)[-2:]), x.dtype.real_dtype) * epsilon


def pinv(x: Any, rcond: Any = None) -> Any:
    x = as_float(x)
    left, values, right = svd(x, full_matrices=False)
    share = cast(_rounding(x) if rcond is None else rcond, values.dtype)
    counts = values > share[..., None] * values[..., :1]
    inverted = cast(tl.where(counts, 1 / tl.where(counts, values, 1), 0), x.dtype)
    return _adjoint(right) @ (inverted[..., None] * _adjoint(left))


def matrix_rank(x: Any, tol: Any = None) -> Any:
    x = as_float(x)
    if x.ndim < 2:
        raise InvalidValueError(f"Expected input to have rank >= 2, but it is {x.spec}")
    values = svd(x, compute_uv=False)
    limit = values[..., 0] * _rounding(x) if tol is None else cast(tol, values.dtype)
    return knp.sum(values > limit[..., None], -1)


def matrix_power(a: Any, n: int) -> Any:
    (a,) = promote(a, floating=n < 0)
    if n < 0:
        return matrix_power(inv(a), -n)
    if n < 2:
        return a if n else knp.broadcast_to(knp.eye(shape(a)[-1], dtype=a.dtype), shape(a))
    even = matrix_power(cast(knp.matmul(a, a), a.dtype), n // 2)
    return cast(knp.matmul(even, a), a.dtype) if n % 2 else even


def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = as_float(x)
    axes = axes_of(x, axis)
    if ord is None or (ord == "fro" and len(axes) == 2):
        result = tl.sqrt(knp.sum(tl.square(tl.abs(widened(x))), axes, keepdims=True))
    elif len(axes) == 1:
        result = _vector_norm(tl.abs(widened(x)), ord, axes[0])
    elif len(axes) == 2:
        result = _matrix_norm(widened(x), ord, *axes)
    else:
        raise InvalidValueError(f"Invalid axis values: a norm is over one or two axes, not {axes}")
    return cast(result if keepdims else knp.squeeze(result, axes), x.dtype.real_dtype)


def _vector_norm(sizes: Any, ord: Any, axis: int) -> Any:
    if isinstance(ord, str):
        raise InvalidValueError(f"Invalid `ord` argument for vector norm. Received: ord={ord}")
    if math.isinf(ord):
        return (knp.max if ord > 0 else knp.min)(sizes, axis, keepdims=True)
    if ord == 0:
        return knp.sum(tl.sign(sizes), axis, keepdims=True)
    return knp.sum(sizes**ord, axis, keepdims=True) ** (1 / ord)


def _matrix_norm(x: Any, ord: Any, rows: int, columns: int) -> Any:
    if ord not in ("nuc", 1, -1, 2, -2, math.inf, -math.inf):
        raise InvalidValueError(f"Invalid `ord` argument for matrix norm. Received: ord={ord}")
    combine: Any = knp.sum if ord == "nuc" else knp.max if ord > 0 else knp.min
    if ord in ("nuc", 2, -2):
        values = svd(knp.moveaxis(x, (rows, columns), (-2, -1)), compute_uv=False)
        return knp.expand_dims(combine(values, -1), (rows, columns))
    sums = knp.sum(tl.abs(x), columns if math.isinf(ord) else rows, keepdims=True)
    return combine(sums, (rows, columns), keepdims=True)


def jvp(
    fun: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> tuple[Any, ...]:
    """The pullback is linear in its cotangent, so its own pullback pushes tangents forward."""
    primals, tangents = (tree.map_structure(as_float, tuple(x)) for x in (primals, tangents))
    extras: list[Any] = []

    def without_aux(*args: Any) -> Any:
        result = fun(*args)
        extras.extend(result[1:] if has_aux else ())
        return result[0] if has_aux else result

    value, pull_back = tl.value_with_pullback(without_aux, *primals)
    _, push_forward = tl.value_with_pullback(pull_back, tree.map_structure(tl.zeros_like, value))
    return value, push_forward(tangents)[0], *extras
