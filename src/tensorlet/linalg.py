"""Matrix products and decompositions, with the names and arguments of `tf.linalg`.

All take the last two axes as the matrix, and any others as a batch.
"""

import numbers
import string
from typing import Any

from tensorlet import math as _math
from tensorlet.core import shapes
from tensorlet.core.dispatch import convert, raw
from tensorlet.core.errors import InvalidValueError
from tensorlet.everyday import support as _support
from tensorlet.everyday.clipping import global_norm as global_norm
from tensorlet.everyday.creation import eye as eye
from tensorlet.ops.gradient_support import conj as _conj


def matmul(
    a: Any,
    b: Any,
    transpose_a: bool = False,
    transpose_b: bool = False,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
    *,
    name: str | None = None,
) -> Any:
    """The matrix product. Batch axes broadcast."""
    if (transpose_a and adjoint_a) or (transpose_b and adjoint_b):
        raise InvalidValueError("an operand can be transposed or adjoint, but not both")
    a, b = _support.operands(a, b)
    flip_a, flip_b = bool(transpose_a or adjoint_a), bool(transpose_b or adjoint_b)
    if a.rank == 2 and b.rank == 2:
        a, b = _conj(a) if adjoint_a else a, _conj(b) if adjoint_b else b
        return raw.MatMul(a, b, transpose_a=flip_a, transpose_b=flip_b, name=name)
    a, b = _conj(a) if transpose_a else a, _conj(b) if transpose_b else b
    return raw.BatchMatMulV2(a, b, adj_x=flip_a, adj_y=flip_b, name=name)


def matvec(
    a: Any, b: Any, transpose_a: bool = False, adjoint_a: bool = False, *, name: str | None = None
) -> Any:
    """Matrices times vectors."""
    a, b = _support.operands(a, b)
    column = matmul(a, raw.ExpandDims(b, -1), transpose_a=transpose_a, adjoint_a=adjoint_a)
    return raw.Squeeze(column, squeeze_dims=[-1], name=name)


def tensordot(a: Any, b: Any, axes: Any, name: str | None = None) -> Any:
    """Sums products over the last `axes` axes of `a` and the first of `b`, or a pair of lists."""
    a, b = _support.operands(a, b)
    a_dims, b_dims = _support.lengths(a, "tensordot"), _support.lengths(b, "tensordot")
    if isinstance(axes, numbers.Integral):
        count = int(axes)
        if not 0 <= count <= min(a.rank, b.rank):
            raise InvalidValueError(f"cannot contract {count} axes of {a.spec} and {b.spec}")
        axes = range(a.rank - count, a.rank), range(count)
    a_axes, b_axes = (
        [shapes.checked_axis(axis, x.rank) for axis in ([side] if isinstance(side, int) else side)]
        for x, side in zip((a, b), axes, strict=True)
    )
    shapes.merge(
        tuple(map(a.spec.dim, a_axes)), tuple(map(b.spec.dim, b_axes)), "the contracted lengths"
    )

    def as_matrix(x: Any, dims: list[Any], rows: list[int], columns: list[int]) -> Any:
        sizes = [_support.product([dims[axis] for axis in side]) for side in (rows, columns)]
        return raw.Reshape(raw.Transpose(x, _support.as_vector(rows + columns)), sizes)

    a_free = [axis for axis in range(a.rank) if axis not in a_axes]
    b_free = [axis for axis in range(b.rank) if axis not in b_axes]
    flat = raw.MatMul(as_matrix(a, a_dims, a_free, a_axes), as_matrix(b, b_dims, b_axes, b_free))
    shape = [a_dims[axis] for axis in a_free] + [b_dims[axis] for axis in b_free]
    return raw.Reshape(flat, _support.as_vector(shape), name=name)


def einsum(equation: str, *inputs: Any, name: str | None = None) -> Any:
    """A sum of products in index notation, such as "bij,bjk->bik". Operands go left to right."""
    left, arrow, result = "".join(equation.split()).partition("->")
    terms = left.split(",")
    if len(terms) != len(inputs):
        raise InvalidValueError(f"{equation!r} has {len(terms)} operands, but got {len(inputs)}")
    if not arrow:
        once = sorted(label for label in string.ascii_letters if left.count(label) == 1)
        result = "..." * ("..." in left) + "".join(once)
    tensors = _support.operands(*inputs)
    while len(terms) > 2:
        pair, later = terms[0] + terms[1], "".join(terms[2:]) + result
        kept = [label for label in dict.fromkeys(pair) if label != "." and label in later]
        partial = "..." * ("..." in pair) + "".join(kept)
        tensors[:2] = [raw.Einsum(tensors[:2], equation=f"{terms[0]},{terms[1]}->{partial}")]
        terms[:2] = [partial]
    return raw.Einsum(tensors, equation=f"{','.join(terms)}->{result}", name=name)


def matrix_transpose(a: Any, name: str | None = None, conjugate: bool = False) -> Any:
    """Swaps the last two axes."""
    a = convert(a)
    a.spec.require_min_rank(2)
    rank = _support.known_rank(a, "matrix_transpose")
    order = [*range(rank - 2), rank - 1, rank - 2]
    return raw.Transpose(_conj(a) if conjugate else a, order, name=name)


def norm(
    tensor: Any,
    ord: Any = "euclidean",
    axis: Any = None,
    keepdims: bool | None = None,
    name: str | None = None,
) -> Any:
    """The p-norm of all elements or along an axis; with a pair of axes, a matrix norm."""
    x, infinity = convert(tensor), float("inf")
    axes = [axis] if isinstance(axis, numbers.Integral) else axis
    is_matrix = axes is not None and len(axes) == 2
    if axes is not None and len(axes) not in (1, 2):
        raise InvalidValueError(f"axis is None, one axis or a pair, not {axis!r}")
    if is_matrix:
        _support.require_choice("a matrix norm's ord", ord, ("euclidean", "fro", 1, 2, infinity))
    elif ord != "euclidean" and not (isinstance(ord, numbers.Real) and float(ord) > 0):
        raise InvalidValueError(f"a vector norm's ord is 'euclidean' or positive, not {ord!r}")

    if is_matrix and ord == 2:
        result = _spectral_norm(x, axes)
    elif ord in ("euclidean", "fro", 2):
        result = raw.Sqrt(_math.reduce_sum(_math.real(x * _conj(x)), axes, keepdims=True))
    elif is_matrix:
        summed, compared = axes if ord == 1 else axes[::-1]
        result = _math.reduce_max(_math.reduce_sum(abs(x), summed, True), compared, True)
    elif ord == infinity:
        result = _math.reduce_max(abs(x), axes, keepdims=True)
    elif ord == 1:
        result = _math.reduce_sum(abs(x), axes, keepdims=True)
    else:
        result = _math.reduce_sum(abs(x) ** ord, axes, keepdims=True) ** (1 / ord)
    if x.dtype.is_complex:
        result = raw.Cast(result, DstT=x.dtype)
    return (
        _support.named(result, name)
        if keepdims
        else raw.Squeeze(result, squeeze_dims=axes, name=name)
    )


def _spectral_norm(x: Any, axes: Any) -> Any:
    rank = _support.known_rank(x, "the spectral norm")
    axes = [shapes.checked_axis(axis, rank) for axis in axes]
    order = [axis for axis in range(rank) if axis not in axes] + axes
    largest = svd(raw.Transpose(x, order), compute_uv=False)[..., :1, None]
    return raw.Transpose(largest, [order.index(axis) for axis in range(rank)])


def diag(
    diagonal: Any,
    name: str | None = None,
    k: Any = 0,
    num_rows: Any = -1,
    num_cols: Any = -1,
    padding_value: Any = 0,
    align: str = "RIGHT_LEFT",
) -> Any:
    """Matrices with these vectors on diagonal `k`."""
    diagonal = convert(diagonal)
    padding = bool(padding_value) if diagonal.dtype.is_bool else padding_value
    return raw.MatrixDiagV3(diagonal, k, num_rows, num_cols, padding, align=align, name=name)


def diag_part(
    input: Any,
    name: str | None = None,
    k: Any = 0,
    padding_value: Any = 0,
    align: str = "RIGHT_LEFT",
) -> Any:
    """Diagonal `k` of each matrix."""
    x = convert(input)
    padding = bool(padding_value) if x.dtype.is_bool else padding_value
    return raw.MatrixDiagPartV3(x, k, padding, align=align, name=name)


def set_diag(
    input: Any, diagonal: Any, name: str | None = None, k: Any = 0, align: str = "RIGHT_LEFT"
) -> Any:
    """The matrices with diagonal `k` replaced."""
    return raw.MatrixSetDiagV3(input, diagonal, k, align=align, name=name)


def band_part(input: Any, num_lower: Any, num_upper: Any, name: str | None = None) -> Any:
    """Zeros outside this many diagonals below and above the main one; -1 keeps all."""
    return raw.MatrixBandPart(input, num_lower, num_upper, name=name)


def trace(x: Any, name: str | None = None) -> Any:
    """The sum of the main diagonal."""
    return raw.Sum(diag_part(x), -1, name=name)


def det(input: Any, name: str | None = None) -> Any:
    """The determinant."""
    return raw.MatrixDeterminant(input, name=name)


def slogdet(input: Any, name: str | None = None) -> Any:
    """The determinant's sign, and the logarithm of its magnitude."""
    return raw.LogMatrixDeterminant(input, name=name)


def inv(input: Any, adjoint: bool = False, name: str | None = None) -> Any:
    """The inverse. A singular matrix is an error."""
    return raw.MatrixInverse(input, adjoint=adjoint, name=name)


def solve(matrix: Any, rhs: Any, adjoint: bool = False, name: str | None = None) -> Any:
    """The `x` for which `matrix @ x == rhs`."""
    return raw.MatrixSolve(matrix, rhs, adjoint=adjoint, name=name)


def triangular_solve(
    matrix: Any, rhs: Any, lower: bool = True, adjoint: bool = False, name: str | None = None
) -> Any:
    """Like `solve`, reading only the lower or upper triangle of `matrix`."""
    return raw.MatrixTriangularSolve(matrix, rhs, lower=lower, adjoint=adjoint, name=name)


def cholesky(input: Any, name: str | None = None) -> Any:
    """The lower triangle `l` for which `l @ adjoint(l)` is this positive definite matrix."""
    return raw.Cholesky(input, name=name)


def qr(input: Any, full_matrices: bool = False, name: str | None = None) -> Any:
    """`q`, with orthonormal columns, and the upper triangle `r`."""
    return raw.Qr(input, full_matrices=full_matrices, name=name)


def svd(
    tensor: Any, full_matrices: bool = False, compute_uv: bool = True, name: str | None = None
) -> Any:
    """The singular values `s`, largest first, then `u` and `v`; or `s` alone."""
    s, u, v = raw.Svd(tensor, compute_uv=compute_uv, full_matrices=full_matrices, name=name)
    return (_math.real(s), u, v) if compute_uv else _math.real(s)


def eigh(tensor: Any, name: str | None = None) -> Any:
    """The eigenvalues, ascending, and eigenvectors of a self-adjoint matrix."""
    return raw.SelfAdjointEigV2(tensor, compute_v=True, name=name)


def cross(a: Any, b: Any, name: str | None = None) -> Any:
    """The cross product of 3-vectors."""
    return raw.Cross(a, b, name=name)
