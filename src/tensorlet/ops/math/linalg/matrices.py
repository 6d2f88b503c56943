"""Shape checks and small steps that the matrix ops share."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.registry import Op
from tensorlet.core.shapes import Dim, Dims, Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.ops.gradient_support import conj


class MatrixOp(Op):
    widens = True


def split_shape(x: Spec, what: str = "the input") -> tuple[Shape, Dim, Dim]:
    """The shape of the stack, the number of rows and the number of columns."""
    shape = x.require_min_rank(2, what)
    return (None, None, None) if shape is None else (shape[:-2], shape[-2], shape[-1])


def square_shape(x: Spec, what: str = "the input") -> tuple[Shape, Dim]:
    batch, rows, columns = split_shape(x, what)
    return batch, shapes.merge_dims(rows, columns, f"the numbers of rows and columns of {what}")


def stacked(batch: Shape, *dims: Dim) -> Dims | None:
    return None if batch is None else batch + dims


def not_invertible() -> InvalidArgumentError:
    return InvalidArgumentError("the matrix is not invertible")


def diagonal(x: Array) -> Array:
    return x.diagonal(0, -2, -1)


def tril(x: Array, k: int = 0) -> Array:
    """`np.tril`, which is slow to start."""
    rows, columns = x.shape[-2:]
    return np.where(np.arange(k, rows + k)[:, None] >= np.arange(columns), x, 0)


def with_nan_for_non_finite(function: Callable[[Array], Any], x: Array) -> list[Array]:
    """The results of `function`, all NaN for each matrix on which LAPACK would give up."""
    are_finite = np.count_nonzero(np.isfinite(x)) == x.size
    is_finite = np.asarray(are_finite or np.isfinite(x).all((-2, -1)))
    results = function(x if are_finite else np.where(is_finite[..., None, None], x, 0))
    results = list(results) if isinstance(results, tuple) else [results]
    for result in () if are_finite else results:
        result[~is_finite] = np.nan
    return results


def matmul(a: Any, b: Any, *, adjoint_a: bool = False, adjoint_b: bool = False) -> Any:
    return raw.BatchMatMulV2(a, b, adj_x=adjoint_a, adj_y=adjoint_b)


def adjoint_of(x: Any) -> Any:
    if x.rank is not None:
        return conj(raw.Transpose(x, [*range(x.rank - 2), x.rank - 1, x.rank - 2]))
    return raw.Einsum([conj(x)], equation="...ab->...ba")


def lower_triangle(x: Any) -> Any:
    return raw.MatrixBandPart(x, -1, 0)


def lower_half(x: Any) -> Any:
    """The lower triangle with its diagonal halved, so that it and its adjoint make a whole."""
    return lower_triangle(x) - raw.MatrixBandPart(x, 0, 0) / 2


def as_row(vectors: Any) -> Any:
    return raw.ExpandDims(vectors, -2)


def as_column(vectors: Any) -> Any:
    return raw.ExpandDims(vectors, -1)
