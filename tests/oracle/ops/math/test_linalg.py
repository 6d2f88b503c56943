import itertools

import numpy as np
import pytest

from tests.oracle.compare import run_in_tensorflow
from tests.support.ops import assert_close, run_op

BOTH = (False, True)
KINDS = ("float32", "float64", "complex128")
SQUARE = [(1, 1), (2, 3, 3), (20, 20), (0, 2, 2), (2, 0, 0)]
AWKWARD = [
    [[1, 2], [2, 4]],
    [[0, 0], [0, 0]],
    [[1, 0, -1], [-1, 1, 0], [0, -1, 1]],
    [[0, 2], [3, 0]],
    [[2, 1, 0], [-1, 4, 0], [1, 1, 3]],
    [[1, 2, 3], [4, 5, 6]],
    [1, 2],
]


@pytest.mark.parametrize(
    "op_type", ["MatrixDeterminant", "LogMatrixDeterminant", "MatrixInverse", "Lu", "Cholesky"]
)
def test_square(op_type, agrees, numbers):
    make = numbers.positive_definite if op_type == "Cholesky" else numbers.well_conditioned
    for shape, dtype in itertools.product(SQUARE, KINDS):
        x = make(*shape, dtype=dtype)
        agrees(op_type, x if op_type == "Cholesky" else x[..., ::-1, :])
    if op_type != "Cholesky":  # On failure TensorFlow leaves the upper triangle unset.
        for x in [*AWKWARD, [[np.nan, 1], [1, 1]]]:
            agrees(op_type, np.array(x, "f"))


def test_matrix_functions(agrees, numbers):
    for shape, dtype in itertools.product(SQUARE, KINDS):
        agrees("MatrixSquareRoot", numbers.well_conditioned(*shape, dtype=dtype))
        agrees("MatrixLogarithm", numbers(*shape, dtype="complex128"))
    for x in (AWKWARD[4], [[4, 1], [0, 4]], [[0, -1], [1, 0]]):
        agrees("MatrixSquareRoot", np.array(x, "d"), tolerance=1e-7)
        agrees("MatrixLogarithm", np.array(x, "D"), tolerance=1e-7)


def test_systems(agrees, numbers):
    for shape, dtype, adjoint in itertools.product(SQUARE, KINDS[::2], BOTH):
        matrix = numbers.well_conditioned(*shape, dtype=dtype)
        rhs = numbers(*shape[:-1], 2, dtype=dtype)
        agrees("MatrixSolve", matrix, rhs, adjoint=adjoint)
        for lower in BOTH:
            agrees("MatrixTriangularSolve", matrix, rhs[None], lower=lower, adjoint=adjoint)
            bands = numbers(*shape[:-2], min(shape[-1], 3), shape[-1], dtype=dtype, low=1)
            if 0 not in shape[:-2]:
                agrees("BandedTriangularSolve", bands, rhs[None], lower=lower, adjoint=adjoint)
    for x, op_type in itertools.product(AWKWARD, ("MatrixSolve", "MatrixTriangularSolve")):
        agrees(op_type, np.array(x, "f"), np.ones((len(x), 1), "f"))
    agrees("BandedTriangularSolve", np.zeros((1, 2)), np.ones((2, 1)))
    shapes = [(5, 3), (2, 3, 5), (3, 3), (2, 0)]
    for shape, fast, penalty in itertools.product(shapes, BOTH, (0, 0.5)):
        matrix, rhs = (numbers(*s, dtype="complex128") for s in (shape, (*shape[:-1], 2)))
        agrees("MatrixSolveLs", matrix, rhs, penalty, fast=fast)
        agrees("MatrixSolveLs", np.ones((4, 2)), numbers(4, 1), penalty, fast=fast)
    factor = np.linalg.cholesky(numbers.positive_definite(2, 4, 4))
    agrees("CholeskyGrad", factor, numbers(2, 4, 4))


def test_tridiagonal(agrees, numbers):
    for size, dtype in itertools.product((0, 1, 2, 7), KINDS[1:]):
        diagonals, rhs = numbers(2, 3, size, dtype=dtype), numbers(2, size, 3, dtype=dtype)
        agrees("TridiagonalMatMul", *np.split(diagonals, 3, axis=1), rhs)
        for pivots, perturbs in itertools.product(BOTH, BOTH):
            attrs = {"partial_pivoting": pivots, "perturb_singular": perturbs}
            agrees("TridiagonalSolve", diagonals, rhs, **attrs)
    for diagonals, pivots in itertools.product((np.ones((3, 2)), np.zeros((3, 1))), BOTH):
        agrees("TridiagonalSolve", diagonals, diagonals[:1].T + 1, partial_pivoting=pivots)


def test_qr(agrees, numbers):
    shapes = [(2, 4, 3), (3, 5), (3, 3), (1, 1), (0, 2, 2), (0, 2)]
    for shape, dtype, full in itertools.product(shapes, KINDS, BOTH):
        agrees("Qr", numbers(*shape, dtype=dtype), full_matrices=full)


@pytest.mark.parametrize("dtype", KINDS[1:])
def test_spectra_agree_up_to_phase(dtype, numbers):
    cases = []
    for vectors in BOTH:
        for shape in [(2, 4, 4), (1, 1), (0, 0)]:
            cases.append(("SelfAdjointEigV2", shape, {"compute_v": vectors}))
            if dtype == "complex128":  # TensorFlow leaves those of a real matrix unsorted.
                cases.append(("Eig", shape, {"compute_v": vectors, "Tout": dtype}))
        for shape, full in itertools.product([(2, 4, 3), (3, 4)], BOTH):
            cases.append(("Svd", shape, {"compute_uv": vectors, "full_matrices": full}))
    for op_type, shape, attrs in cases:
        x = numbers(*shape, dtype=dtype)
        got, want = run_op(op_type, x, **attrs), run_in_tensorflow(op_type, x, **attrs)
        has_vectors = attrs.get("compute_v") or attrs.get("compute_uv")
        for ours, theirs in zip(got, want if has_vectors else want[:1]):
            assert_close(abs(ours), abs(theirs))
