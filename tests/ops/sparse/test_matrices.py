"""Sparse matrices give what their dense forms give, and so do their gradients."""

import numpy as np
import pytest

import tensorlet as tl
from tensorlet import raw_ops
from tests.support.graphs import evaluate
from tests.support.ops import assert_close
from tests.support.tables import noise

C = tl.complex128


def with_holes(*shape):
    x = noise(*shape) + 1j * noise(*shape)[::-1]
    return x * (x.real > -0.3)


def sparse(x, pattern):
    return raw_ops.DenseToCSRSparseMatrix(x, np.argwhere(pattern))


def dense(matrix, dtype=C):
    return raw_ops.CSRSparseMatrixToDense(matrix, type=dtype)


A, B, ONE = with_holes(2, 3, 4), with_holes(2, 5, 4), with_holes(1, 3, 2)
PLAIN = A[0] + 1

# The operands, a function of them by way of sparse matrices, and the same function in NumPy.
CASES = {
    "transpose": (
        [A],
        lambda a: dense(raw_ops.SparseMatrixTranspose(sparse(a, A), type=C, conjugate=True)),
        lambda a: a.conj().mT,
    ),
    "add": (
        [A[0], A[1]],
        lambda a, b: dense(
            raw_ops.SparseMatrixAdd(sparse(a, A[0]), sparse(b, A[1]), *np.array([2j, 3]))
        ),
        lambda a, b: 2j * a + 3 * b,
    ),
    "dense product": (
        [A, B + 1],
        lambda a, b: raw_ops.SparseMatrixMatMul(sparse(a, A), b, adjoint_b=True),
        lambda a, b: a @ b.conj().mT,
    ),
    "turned dense product": (
        [A[1], PLAIN],
        lambda a, b: raw_ops.SparseMatrixMatMul(
            sparse(a, A[1]), b, transpose_a=True, transpose_output=True, conjugate_output=True
        ),
        lambda a, b: (a.T @ b).conj().T,
    ),
    "sparse product": (
        [ONE, A],
        lambda a, b: dense(
            raw_ops.SparseMatrixSparseMatMul(sparse(a, ONE), sparse(b, A), type=C, adjoint_a=True)
        ),
        lambda a, b: a.conj().mT @ b,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_the_dense_form(name):
    operands, build, reference = CASES[name]
    expected = reference(*operands)
    weights = noise(*expected.shape) * (1 + 2j)
    graph = tl.Graph()
    xs = [graph.constant(x) for x in operands]
    y = build(*xs)
    assert_close(evaluate(y), expected)
    for i, gradient in enumerate(evaluate(tl.gradients([y], xs, [graph.constant(weights)]))):
        step = noise(*gradient.shape) * (2 - 1j) * (operands[i] != 0)
        moved = reference(*(x + step if i == j else x for j, x in enumerate(operands)))
        assert np.vdot(gradient, step).real == pytest.approx(
            np.vdot(weights, moved - expected).real
        )


def test_the_parts_of_a_batch():
    indices = [[0, 1, 2], [1, 0, 1], [1, 1, 0]]
    with tl.Graph().as_default():
        matrix = raw_ops.SparseTensorToCSRSparseMatrix(indices, [1.0, 2.0, 3.0], [2, 2, 3])
        scaled = raw_ops.SparseMatrixMul(matrix, [[[1.0]], [[10.0]]])
        parts = raw_ops.CSRSparseMatrixComponents(scaled, 1, type=tl.float32)
        assert [part.tolist() for part in evaluate(list(parts))] == [[0, 1, 2], [1, 0], [20, 30]]
        assert evaluate(raw_ops.SparseMatrixNNZ(matrix)).tolist() == [1, 2]
        back = raw_ops.CSRSparseMatrixToSparseTensor(matrix, type=tl.float32)
        assert evaluate(back[0]).tolist() == indices
        assert_close(evaluate(dense(raw_ops.SparseMatrixZeros([1, 2], type=C))), [[0, 0]])
        with pytest.raises(tl.errors.InvalidArgumentError, match="holds float32, not complex128"):
            evaluate(dense(matrix))


def test_softmax_passes_over_the_holes():
    x = tl.Graph().constant(np.log([[1.0, 7.0, 3.0]]))
    y = dense(raw_ops.SparseMatrixSoftmax(sparse(x, [[1, 0, 1]]), type=x.dtype), x.dtype)
    assert_close(evaluate(y), [[0.25, 0, 0.75]])
    assert_close(evaluate(tl.gradients(y[0, 0], [x])[0]), [[3 / 16, 0, -3 / 16]])
