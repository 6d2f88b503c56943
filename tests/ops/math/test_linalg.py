import itertools

import numpy as np
import pytest

import tensorlet as tl
from tensorlet.core.dispatch import raw
from tests.support.numbers import Numbers
from tests.support.ops import assert_close, check_gradient, run_op

BOTH = (False, True)
both_kinds = pytest.mark.parametrize("dtype", ["float64", "complex128"])


def adjoint(x):
    return x.conj().mT


def check_composite_gradient(function, x):
    """For results that are fixed only up to phase, and for rules that need static shapes."""
    graph = tl.Graph()
    source = graph.placeholder(x.dtype, x.shape)
    y = function(source)
    weights = Numbers(5)(*y.shape, dtype=y.dtype)
    direction = Numbers(6)(*x.shape, dtype=x.dtype)
    with tl.Session(graph, engine="reference") as session:
        (gradient,) = session.run(
            tl.gradients([y], [source], [graph.constant(weights)]), {source: x}
        )
        up, down = (session.run(y, {source: x + step * direction}) for step in (1e-6, -1e-6))
    slope = np.vdot(weights, up - down).real / 2e-6
    assert np.vdot(gradient, direction).real == pytest.approx(slope, rel=1e-5)


@pytest.mark.parametrize("prefix", ["", "Batch"])
def test_small_known_results(prefix):
    x, rhs = np.array([[4.0, 2.0], [2.0, 10.0]]), np.array([[8.0], [22.0]])
    assert_close(run_op(f"{prefix}MatrixDeterminant", x), 36)
    assert_close(run_op(f"{prefix}MatrixInverse", x), np.array([[10, -2], [-2, 4]]) / 36)
    assert_close(run_op(f"{prefix}Cholesky", x), [[2, 0], [1, 3]])
    assert_close(run_op(f"{prefix}CholeskyGrad", 2 * np.eye(2), np.eye(2)), np.eye(2) / 4)
    assert_close(run_op(f"{prefix}MatrixSolve", x, rhs), [[1], [2]])
    assert_close(run_op(f"{prefix}MatrixSolveLs", x, rhs, 0), [[1], [2]])
    assert_close(run_op(f"{prefix}MatrixTriangularSolve", x, rhs), [[2], [1.8]])
    values = 7 + np.array([-1, 1]) * 13**0.5
    assert_close(run_op(f"{prefix}SelfAdjointEigV2", x, compute_v=False)[0], values)
    assert_close(run_op(f"{prefix}Svd", x, compute_uv=False)[0], values[::-1])
    packed = run_op(f"{prefix}SelfAdjointEig", x)
    assert_close(packed[1:] @ x, values[:, None] * packed[1:])
    assert_close(packed[0], values)


def test_singular_matrices():
    x = np.array([[1, 2], [2, 4]], "f")
    for op_type, inputs in [("MatrixInverse", [x]), ("Lu", [x]), ("MatrixSolve", [x, x])]:
        with pytest.raises(tl.errors.InvalidArgumentError, match="not invertible"):
            run_op(op_type, *inputs)
    assert_close(run_op("Cholesky", [-x, np.eye(2)])[:, 1], [[np.nan, np.nan], [0, 1]])
    assert_close(run_op("MatrixSolveLs", x, x[:, :1], 0, fast=False), [[0.2], [0.4]])
    assert np.isnan(run_op("TridiagonalSolve", np.ones((3, 2)), np.ones((2, 1)))).all()
    assert np.isfinite(run_op("TridiagonalSolve", np.ones((3, 2)), x, perturb_singular=True)).all()
    assert np.isnan(run_op("Svd", x * np.nan)[0]).all()


@both_kinds
def test_factors_multiply_back(dtype):
    x = Numbers()(2, 4, 4, dtype=dtype)
    lu, order = run_op("Lu", x)
    permuted = np.take_along_axis(x, order[..., None], 1)
    assert_close((np.tril(lu, -1) + np.eye(4)) @ np.triu(lu), permuted)
    sign, log = run_op("LogMatrixDeterminant", x)
    assert_close(sign * np.exp(log), np.linalg.det(x))
    values, vectors = run_op("Eig", x, Tout="complex128")
    assert_close(x @ vectors, vectors * values[:, None])
    for part in (x[:, :3], x[..., :3]):
        q, r = run_op("Qr", part, full_matrices=True)
        assert_close(q @ np.triu(r), part)
        s, u, v = run_op("Svd", part)
        assert_close(u * s[:, None] @ adjoint(v), part)


@pytest.mark.parametrize(
    "x", [Numbers().well_conditioned(2, 5, 5), np.array([[3.0, 1, 0], [-1, 5, 0], [1, 1, 4]])]
)
def test_matrix_functions(x):
    root = run_op("MatrixSquareRoot", x)
    assert_close(root @ root, x)
    assert_close(run_op("MatrixExponential", run_op("MatrixLogarithm", x + 0j)), x)
    turn = run_op("MatrixExponential", np.array([[0, -7.0], [7, 0]]))
    assert_close(turn[:, 0], [np.cos(7), np.sin(7)])


@both_kinds
@pytest.mark.parametrize(("lower", "flip"), list(itertools.product(BOTH, BOTH)))
def test_triangular_systems(dtype, lower, flip):
    bands, rhs = Numbers()(2, 4, dtype=dtype, low=1), Numbers(1)(2, 4, 3, dtype=dtype)
    if lower:
        matrix = np.diag(bands[0]) + np.diag(bands[1, 1:], -1)
    else:
        matrix = np.diag(bands[1]) + np.diag(bands[0, :-1], 1)
    for op_type, stored in (("MatrixTriangularSolve", matrix), ("BandedTriangularSolve", bands)):
        solution = run_op(op_type, stored, rhs, lower=lower, adjoint=flip)
        assert_close((adjoint(matrix) if flip else matrix) @ solution, rhs)
        check_gradient(op_type, stored, rhs, wrt=(0, 1), lower=lower, adjoint=flip)


@both_kinds
def test_tridiagonal(dtype):
    diagonals, x = Numbers()(3, 5, dtype=dtype), Numbers(1)(5, 2, dtype=dtype)
    upper, main, lower = diagonals
    product = (np.diag(upper[:-1], 1) + np.diag(main) + np.diag(lower[1:], -1)) @ x
    assert_close(run_op("TridiagonalMatMul", *diagonals[:, None], x), product)
    for pivots in BOTH:
        assert_close(run_op("TridiagonalSolve", diagonals, product, partial_pivoting=pivots), x)
    check_gradient("TridiagonalMatMul", *diagonals[:, None], x, wrt=range(4))
    check_gradient("TridiagonalSolve", diagonals, x, wrt=(0, 1))


@both_kinds
def test_gradients(dtype):
    numbers = Numbers()
    x, rhs = numbers.well_conditioned(2, 3, 3, dtype=dtype), numbers(2, 3, 2, dtype=dtype)
    check_gradient("MatrixDeterminant", x)
    check_gradient("MatrixSquareRoot", x)
    check_gradient("SelfAdjointEigV2", x, compute_v=False)
    check_gradient("Svd", rhs, compute_uv=False)
    check_gradient("Eig", x + np.diag([0, 4, 8]), compute_v=False, Tout="complex128")
    for flip in BOTH:
        check_gradient("MatrixInverse", x, adjoint=flip)
        check_gradient("MatrixSolve", x, rhs, wrt=(0, 1), adjoint=flip)
    check_composite_gradient(lambda a: raw.LogMatrixDeterminant(a * raw.Square(a))[1], x.real)
    check_composite_gradient(lambda a: raw.Cholesky(raw.BatchMatMulV2(a, a, adj_y=True)), x)


@both_kinds
@pytest.mark.parametrize("shape", [(4, 3), (3, 3), (3, 4)])
def test_gradients_of_factors(dtype, shape):
    x = Numbers()(*shape, dtype=dtype)

    def size(vectors):
        return raw.Sum(raw.Square(abs(vectors)), 1) + raw.Square(abs(vectors[:, 0]))

    def coupled(a):
        s, u, v = raw.Svd(a)
        return raw.BatchMatMulV2(u * s * s, v, adj_y=True)

    check_composite_gradient(coupled, x)
    for index in (0, 1):
        check_composite_gradient(lambda a, i=index: raw.Qr(a)[i], x)
        check_composite_gradient(lambda a, i=index: abs(raw.Svd(a, full_matrices=True)[i + 1]), x)
    check_composite_gradient(lambda a: size(raw.SelfAdjointEigV2(a[:3, :3])[1]), x)
    shifted = x + 9 * np.eye(*shape) * np.arange(shape[1])
    check_composite_gradient(lambda a: size(raw.Eig(a[:3, :3], Tout="complex128")[1]), shifted)
    check_composite_gradient(lambda a: raw.MatrixSolveLs(a, a[:, :2] * a[:, 1:3], 0.3), x)


def test_each_matrix_of_a_batch_takes_its_own_way_to_a_root():
    symmetric, general, defective = [[2, 1], [1, 3]], [[2, -1], [1, 3]], [[4, 1], [0, 4]]
    x = np.array([symmetric, general, defective, [[0, 0], [0, 1]], [[-1, 0], [0, 1]]], float)
    roots = run_op("MatrixSquareRoot", x)
    assert_close(roots[:4] @ roots[:4], x[:4])
    assert np.isnan(roots[4]).all()
    for root, alone in zip(roots, x):
        np.testing.assert_array_equal(root, run_op("MatrixSquareRoot", alone))


def test_large_matrices_in_single_precision_go_by_blocks():
    x = np.random.default_rng(0).normal(size=(2, 101, 101)).astype(np.float32)
    gram = x @ x.mT / 101 + np.eye(101, dtype=np.float32)
    lu, order = run_op("Lu", x)
    product = (np.tril(lu, -1) + np.eye(101)) @ np.triu(lu)
    np.testing.assert_allclose(product, np.take_along_axis(x, order[..., None], 1), atol=1e-4)
    np.testing.assert_allclose(
        gram @ run_op("MatrixSolve", gram, x[..., :3]), x[..., :3], atol=1e-4
    )
    expected = np.linalg.cholesky(gram)
    np.testing.assert_allclose(run_op("Cholesky", np.tril(gram)), expected, atol=1e-5)
    for place in (3, 70):
        spoiled = gram.copy()
        spoiled[1, place, place] = -1
        expected[1] = np.tril(np.full((101, 101), np.nan))
        np.testing.assert_allclose(run_op("Cholesky", spoiled), expected, atol=1e-5)
    x[1, :, 50] = 0
    with pytest.raises(tl.errors.InvalidArgumentError, match="not invertible"):
        run_op("MatrixInverse", x)
