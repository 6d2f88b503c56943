"""The custom calls of LAPACK that `jax.numpy.linalg` leaves in a module for the CPU.

Those that end in `_ffi` have their settings as attributes, in LAPACK's letters. The older ones
begin with scalar operands for those and for the sizes, and end in results that are only workspace.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import UnimplementedError
from tensorlet.formats.stablehlo.program import TUPLE
from tensorlet.ops.stablehlo import linalg
from tensorlet.ops.stablehlo.arithmetic import apply, compare, convert
from tensorlet.ops.stablehlo.control import unspecified
from tensorlet.ops.stablehlo.instruction import Instruction, integer_number
from tensorlet.ops.stablehlo.reductions import reduced
from tensorlet.ops.stablehlo.values import Value, filled, value_of

_NAME = re.compile(r"(?:lapack|blas)_[sdcz]([a-z0-9]+)(_ffi)?")
_FORMS = ("NO_TRANSPOSE", "TRANSPOSE", "ADJOINT")
_MOST_WORKSPACES = 3


class _Call:
    def __init__(self, op: Instruction, operands: Sequence[Value], *, is_old: bool) -> None:
        self.op, self.is_old = op, is_old
        self.scalars = [x for x in operands if not x.rank]
        self.matrices = [x for x in operands if x.rank]
        self.success = filled(0, dtypes.int32, self.matrices[-1].dims[:-2])
        """LAPACK's `info`. A failure here gives NaN anyway, as JAX makes of any other value."""

    def letter(self, name: str, place: int, letters: str = "") -> str:
        """An older call has this setting at `place`, as the letter or its index in `letters`."""
        if not self.is_old:
            return chr(self.op.backend_config[name])
        number = integer_number(self.scalars[place])
        return letters[number] if letters else chr(number)


def _potrf(call: _Call) -> list[Any]:
    factor = linalg.cholesky(*call.matrices, is_lower=call.letter("uplo", 0, "UL") == "L")
    has_failed = reduced(
        "maximum", compare("NE", factor, factor), [factor.rank - 2, factor.rank - 1]
    )
    return [factor, convert(has_failed, dtypes.int32)]


def _getrf(call: _Call) -> list[Any]:
    factors, pivots, _ = linalg.lu(*call.matrices)
    return [factors, apply("add", pivots, filled(1, pivots.dtype)), call.success]


def _geqrf(call: _Call) -> list[Any]:
    return [*linalg.householder(*call.matrices), call.success]


def _orgqr(call: _Call) -> list[Any]:
    packed, tau = call.matrices
    return [linalg.householder_product(packed, tau), filled(0, dtypes.int32, tau.dims[:-1])]


def _syevd(call: _Call) -> list[Any]:
    return [
        *linalg.eigh(*call.matrices, is_lower=call.letter("uplo", 0, "UL") == "L"),
        call.success,
    ]


def _geev(call: _Call) -> list[Any]:
    if call.letter("compute_left", 2) == "V":
        raise UnimplementedError("it asks for left eigenvectors")
    (x,) = call.matrices
    values, vectors = linalg.eig(x)
    parts = [values] if x.dtype.is_complex else [apply("real", values), apply("imag", values)]
    workspace = (2 if x.dtype.is_complex else 3) * call.is_old
    return [*[None] * workspace, *parts, None, vectors, call.success]


def _gesdd(call: _Call) -> list[Any]:
    mode = call.letter("mode", 0, "SA")
    s, u, v = linalg.svd(*call.matrices, is_full=mode == "A")
    has_vectors = integer_number(call.scalars[1]) if call.is_old else mode != "N"
    return [None, s, *([u, linalg.adjoint(v)] if has_vectors else [None, None]), call.success]


def _trsm(call: _Call) -> list[Any]:
    a, b = call.matrices
    is_scaled = call.scalars and call.scalars[-1].dtype is b.dtype
    solution = linalg.triangular_solve(
        a,
        apply("multiply", b, call.scalars[-1]) if is_scaled else b,
        is_left=call.letter("side", 0, "RL") == "L",
        is_lower=call.letter("uplo", 1, "UL") == "L",
        form=_FORMS["NTC".index(call.letter("trans_x", 2, "NTC"))],
        has_unit_diagonal=call.letter("diag", 3, "NU") == "U",
    )
    return [solution]


def _gtsv(call: _Call) -> list[Any]:
    below, diagonal, above, b = call.matrices
    bands = raw.Pack([x.tensor for x in (above, diagonal, below)], axis=-2)
    return [None, None, None, value_of(raw.TridiagonalSolve(bands, b.tensor), b.dims), call.success]


_ROUTINES: dict[str, Callable[[_Call], list[Any]]] = {
    "geev": _geev,
    "geqrf": _geqrf,
    "gesdd": _gesdd,
    "gesvd": _gesdd,
    "getrf": _getrf,
    "gtsv": _gtsv,
    "heevd": _syevd,
    "orgqr": _orgqr,
    "potrf": _potrf,
    "syevd": _syevd,
    "trsm": _trsm,
    "ungqr": _orgqr,
}


def lapack_call(op: Instruction, target: str, operands: Sequence[Value]) -> list[Any] | None:
    """None if the target is not one of these."""
    match = _NAME.fullmatch(target)
    if match is None or match[1] not in _ROUTINES:
        return None
    results = _ROUTINES[match[1]](_Call(op, operands, is_old=not match[2]))
    if list(op.types) == [TUPLE]:
        return [(*results, *[None] * _MOST_WORKSPACES)]
    results += [None] * len(op.types)
    return [
        unspecified(op, index) if y is None else y
        for index, y in enumerate(results[: len(op.types)])
    ]
