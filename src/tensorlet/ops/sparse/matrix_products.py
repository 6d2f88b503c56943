"""Products of a `CSRSparseMatrix` with a dense or a sparse matrix."""

import math
from typing import Any

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.limits import require_memory
from tensorlet.core.registry import Op, op
from tensorlet.core.resources import box
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.ops.gradient_support import Gradients, conj, rank_of
from tensorlet.ops.ragged.partitions import steps_within
from tensorlet.ops.sparse.arithmetic import multiply_dense
from tensorlet.ops.sparse.matrices import SparseMatrix, entries, pruned, unbox_matrix


class _Product(Op):
    transpose_a: bool
    transpose_b: bool
    adjoint_a: bool
    adjoint_b: bool

    def __post_init__(self) -> None:
        if (self.transpose_a and self.adjoint_a) or (self.transpose_b and self.adjoint_b):
            raise InvalidArgumentError("an operand may be transposed or adjoint, but not both")
        self.turn_a = (self.transpose_a or self.adjoint_a, self.adjoint_a)
        self.turn_b = (self.transpose_b or self.adjoint_b, self.adjoint_b)


def _operand(handle: Array, dtype: DType, transpose: bool, conjugate: bool) -> SparseMatrix:
    matrix = unbox_matrix(handle, dtype)
    return matrix.transposed(conjugate) if transpose else matrix


def _product_shape(a: tuple[int, ...], b: tuple[int, ...]) -> tuple[int, ...]:
    if len(a) != len(b) or a[:-2] != b[:-2] or a[-1] != b[-2]:
        raise InvalidArgumentError(
            f"shapes {shapes.describe(a)} and {shapes.describe(b)} cannot be multiplied"
        )
    return (*a[:-1], b[-1])


def _turned_sparse(matrix: Any, dtype: DType, transpose: bool, conjugate: bool) -> Any:
    if not transpose:
        return matrix
    return raw.SparseMatrixTranspose(matrix, type=dtype, conjugate=conjugate)


def _turned_dense(x: Any, transpose: bool, conjugate: bool) -> Any:
    if transpose:
        rank = rank_of(x)
        x = raw.Transpose(x, raw.ConcatV2([raw.Range(0, rank - 2, 1), [rank - 1, rank - 2]], 0))
    return conj(x) if conjugate else x


@op("SparseMatrixMatMul")
class SparseMatrixMatMul(_Product):
    T: DType
    transpose_output: bool
    conjugate_output: bool

    def infer(self, a: Spec, b: Spec) -> Shape:
        b.require_min_rank(2, "b")
        return shapes.unknown(b.rank)

    def run(self, a: Array, b: Array) -> Array:
        left = _operand(a, self.T, *self.turn_a)
        right = b.conj().mT if self.adjoint_b else b.mT if self.transpose_b else b
        shape = _product_shape(left.shape, right.shape)
        require_memory(math.prod(shape) * b.itemsize)
        # A batch is one block-diagonal matrix.
        height, depth = left.shape[-2:]
        rows = left.owners * height + left.indices[:, -2]
        columns = left.owners * depth + left.indices[:, -1]
        stacked = right.reshape(left.batch_size * depth, shape[-1])
        y = multiply_dense(rows, columns, left.values, left.batch_size * height, stacked)
        y = y.reshape(shape).mT if self.transpose_output else y.reshape(shape)
        return y.conj() if self.conjugate_output else y

    def gradient(self, dy: Any, y: Any, a: Any, b: Any) -> Gradients:
        dy = _turned_dense(dy, self.transpose_output, self.conjugate_output)
        left = _turned_sparse(a, self.T, *self.turn_a)

        def of_a() -> Any:
            indices, _, shape = entries(left, self.T)
            columns = raw.ConcatV2([indices[:, :-2], indices[:, -1:]], 1)
            right = conj(_turned_dense(b, *self.turn_b))
            values = raw.Sum(raw.GatherNd(dy, indices[:, :-1]) * raw.GatherNd(right, columns), 1)
            of_left = raw.SparseTensorToCSRSparseMatrix(indices, values, shape)
            return _turned_sparse(of_left, self.T, *self.turn_a)

        def of_b() -> Any:
            return _turned_dense(raw.SparseMatrixMatMul(left, dy, adjoint_a=True), *self.turn_b)

        return of_a, of_b


def _repeated(matrix: SparseMatrix, other: SparseMatrix) -> SparseMatrix:
    """A batch of one matrix stands for as many as the other batch has."""
    count = other.batch_size
    if matrix.shape[:-2] != (1,) or count == 1:
        return matrix
    require_memory(count * max(matrix.indices.nbytes, 8))
    indices = np.tile(matrix.indices, (count, 1))
    indices[:, 0] = np.arange(count).repeat(len(matrix.values))
    return SparseMatrix(indices, np.tile(matrix.values, count), (count, *matrix.shape[1:]))


@op("SparseMatrixSparseMatMul")
class SparseMatrixSparseMatMul(_Product):
    type: DType

    def infer(self, a: Spec, b: Spec) -> Shape:
        return ()

    def run(self, a: Array, b: Array) -> Array:
        left, right = _operand(a, self.type, *self.turn_a), _operand(b, self.type, *self.turn_b)
        left, right = _repeated(left, right), _repeated(right, left)
        shape, depth = _product_shape(left.shape, right.shape), left.shape[-1]
        # Each entry on the left meets the run of entries in one row on the right.
        wanted = left.owners * depth + left.indices[:, -1]
        rows = right.owners * depth + right.indices[:, -2]
        starts = np.searchsorted(rows, wanted)
        counts = np.searchsorted(rows, wanted, "right") - starts
        require_memory(int(counts.sum()) * left.indices.itemsize * len(shape))
        i, j = np.arange(len(wanted)).repeat(counts), starts.repeat(counts) + steps_within(counts)
        indices = np.column_stack([left.indices[i, :-1], right.indices[j, -1]])
        return box(SparseMatrix.of(indices, left.values[i] * right.values[j], shape))

    def gradient(self, dy: Any, y: Any, a: Any, b: Any) -> Gradients:
        def of_a() -> Any:
            right = _turned_sparse(b, self.type, *self.turn_b)
            of_left = raw.SparseMatrixSparseMatMul(dy, right, type=self.type, adjoint_b=True)
            return self._folded(_turned_sparse(of_left, self.type, *self.turn_a), a)

        def of_b() -> Any:
            left = _turned_sparse(a, self.type, *self.turn_a)
            of_right = raw.SparseMatrixSparseMatMul(left, dy, type=self.type, adjoint_a=True)
            return self._folded(_turned_sparse(of_right, self.type, *self.turn_b), b)

        return of_a, of_b

    def _folded(self, gradient: Any, operand: Any) -> Any:
        """Sums the gradient over a batch for which the operand was repeated."""
        indices, values, _ = entries(gradient, self.type)
        shape = entries(operand, self.type)[2]
        summed = raw.SparseTensorToCSRSparseMatrix(indices % shape, values, shape)
        return pruned(summed, operand, self.type)
