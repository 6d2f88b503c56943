"""The rules of `fft`, `cholesky` and `triangular_solve`, and the factorisations of matrices."""

from collections.abc import Sequence
from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.ops.gradient_support import conj
from tensorlet.ops.stablehlo.arithmetic import apply, compare, convert
from tensorlet.ops.stablehlo.dims import Dim, smaller, vector_of
from tensorlet.ops.stablehlo.instruction import Instruction, rule
from tensorlet.ops.stablehlo.values import Value, elementwise, filled, iota, select, value_of


@rule("fft")
def _fft(op: Instruction, x: Value) -> Value:
    return fourier(op.attrs["fft_type"], x, op.integers("fft_length"))


def fourier(kind: str, x: Value, lengths: Sequence[Dim]) -> Value:
    if not 1 <= len(lengths) <= min(x.rank, 3):
        raise InvalidArgumentError(f"{x} has no transform over {len(lengths)} axes")
    transform = getattr(raw, kind + ("", "2D", "3D")[len(lengths) - 1])
    if kind in ("FFT", "IFFT"):
        return value_of(transform(x.tensor), x.dims)
    if kind == "IRFFT":
        y = transform(x.tensor, vector_of(lengths), Treal=x.dtype.real_dtype)
        return value_of(y, [*x.dims[:-1], lengths[-1]])
    dtype = dtypes.complex128 if x.dtype is dtypes.float64 else dtypes.complex64
    y = transform(x.tensor, vector_of(lengths), Tcomplex=dtype)
    return value_of(y, [*x.dims[:-1], 0 if lengths[-1] == 0 else lengths[-1] // 2 + 1])


def flipped(x: Value) -> Value:
    return x.transposed([*range(x.rank - 2), x.rank - 1, x.rank - 2])


def adjoint(x: Value) -> Value:
    return flipped(elementwise(conj, x))


def _in_single_or_more(apply_op: Any, *operands: Value) -> Value:
    """For an op whose result is like its last operand."""
    last = operands[-1]
    dtype = dtypes.float32 if last.dtype.size < 4 else last.dtype
    result = apply_op(*(convert(x, dtype).tensor for x in operands))
    return convert(value_of(result, last.dims), last.dtype)


def _is_on_diagonal(x: Value) -> Value:
    return compare("EQ", iota(x.dims, x.rank - 2), iota(x.dims, x.rank - 1))


def cholesky(x: Value, *, is_lower: bool) -> Value:
    """NaN where the matrix is not positive definite."""
    factor = _in_single_or_more(raw.Cholesky, x if is_lower else adjoint(x))
    return factor if is_lower else adjoint(factor)


@rule("cholesky")
def _cholesky(op: Instruction, x: Value) -> Value:
    return cholesky(x, is_lower=op.attrs["lower"])


def triangular_solve(
    a: Value, b: Value, *, is_left: bool, is_lower: bool, has_unit_diagonal: bool, form: str
) -> Value:
    if has_unit_diagonal:
        a = select(_is_on_diagonal(a), filled(1, a.dtype), a)
    if form != "NO_TRANSPOSE":
        a, is_lower = {"TRANSPOSE": flipped, "ADJOINT": adjoint}[form](a), not is_lower
    if not is_left:
        a, b, is_lower = flipped(a), flipped(b), not is_lower
    x = _in_single_or_more(lambda *both: raw.MatrixTriangularSolve(*both, lower=is_lower), a, b)
    return x if is_left else flipped(x)


@rule("triangular_solve")
def _triangular_solve(op: Instruction, a: Value, b: Value) -> Value:
    return triangular_solve(
        a,
        b,
        is_left=op.attrs["left_side"],
        is_lower=op.attrs["lower"],
        has_unit_diagonal=op.attrs["unit_diagonal"],
        form=op.attrs["transpose_a"],
    )


def _step_dims(x: Value) -> list[Dim]:
    return [*x.dims[:-2], smaller(*x.dims[-2:])]


def lu(x: Value) -> list[Value]:
    """The factors, the pivots from 0 on, and the order of the rows."""
    return list(map(value_of, raw._LuWithPivots(x.tensor), (x.dims, _step_dims(x), x.dims[:-1])))


def householder(x: Value) -> list[Value]:
    return list(map(value_of, raw._Householder(x.tensor), (x.dims, _step_dims(x))))


def householder_product(packed: Value, tau: Value) -> Value:
    return value_of(raw._HouseholderProduct(packed.tensor, tau.tensor), packed.dims)


def eigh(x: Value, *, is_lower: bool) -> list[Value]:
    """The vectors, and the values."""
    values, vectors = raw.SelfAdjointEigV2((x if is_lower else adjoint(x)).tensor)
    return [value_of(vectors, x.dims), apply("real", value_of(values, x.dims[:-1]))]


def eig(x: Value) -> list[Value]:
    """The values, and the right vectors."""
    dtype = dtypes.complex128 if x.dtype.real_dtype is dtypes.float64 else dtypes.complex64
    return list(map(value_of, raw.Eig(x.tensor, Tout=dtype), (x.dims[:-1], x.dims)))


def svd(x: Value, *, is_full: bool) -> list[Value]:
    """s, u and v."""
    *batch, rows, columns = x.dims
    steps = _step_dims(x)
    s, u, v = raw.Svd(x.tensor, full_matrices=is_full)
    sides = (
        value_of(y, [*batch, n, n if is_full else steps[-1]]) for y, n in ((u, rows), (v, columns))
    )
    return [apply("real", value_of(s, steps)), *sides]
