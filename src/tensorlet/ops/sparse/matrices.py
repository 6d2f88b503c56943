"""The `CSRSparseMatrix` ops: a sparse matrix, or a batch of them, in a variant."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from tensorlet.core import dtypes, shapes
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.dispatch import raw
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.limits import require_memory
from tensorlet.core.registry import Op, op
from tensorlet.core.resources import box, unbox
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.ops.gradient_support import Gradients, conj
from tensorlet.ops.ragged.partitions import splits_of
from tensorlet.ops.sparse.coordinates import (
    check_bounds,
    check_parts,
    find_rows,
    group,
    part_shapes,
    sum_groups,
)
from tensorlet.ops.sparse.reductions import softmax_of_rows


@dataclass(frozen=True, eq=False)
class SparseMatrix:
    """Its indices are in row-major order, without repeats."""

    indices: Array
    values: Array
    shape: tuple[int, ...]

    @classmethod
    def of(cls, indices: Array, values: Array, shape: Any) -> "SparseMatrix":
        """From entries in any order; those that repeat add up."""
        if len(shape) not in (2, 3):
            raise InvalidArgumentError(f"a sparse matrix has rank 2 or 3, not {len(shape)}")
        check_bounds(indices, np.array(shape))
        distinct, groups = group(indices)
        return cls(distinct, sum_groups(values, groups, len(distinct)), tuple(map(int, shape)))

    @property
    def batch_size(self) -> int:
        return self.shape[0] if len(self.shape) == 3 else 1

    @property
    def owners(self) -> Array:
        """The matrix of the batch that holds each entry."""
        return self.indices[:, 0] if len(self.shape) == 3 else np.zeros(len(self.values), np.int64)

    def transposed(self, conjugate: bool) -> "SparseMatrix":
        order = [*range(len(self.shape) - 2), -1, -2]
        values = self.values.conj() if conjugate else self.values
        return SparseMatrix.of(self.indices[:, order], values, [self.shape[i] for i in order])

    def zeros_like(self) -> "SparseMatrix":
        return replace(self, indices=self.indices[:0], values=self.values[:0])

    def __add__(self, other: object) -> "SparseMatrix":
        if not isinstance(other, SparseMatrix):
            return NotImplemented
        shapes.merge(self.shape, other.shape, "the matrices' shapes")
        indices = np.concatenate([self.indices, other.indices])
        return SparseMatrix.of(indices, np.concatenate([self.values, other.values]), self.shape)


def unbox_matrix(handle: Array, dtype: DType) -> SparseMatrix:
    matrix = unbox(handle, SparseMatrix)
    if matrix.values.dtype != dtype.dtype:
        raise InvalidArgumentError(f"the matrix holds {matrix.values.dtype}, not {dtype.name}")
    return matrix


def entries(matrix: Any, dtype: DType) -> Any:
    """For gradient rules: the indices, values and shape."""
    return raw.CSRSparseMatrixToSparseTensor(matrix, type=dtype)


def _values_at(indices: Any, matrix: Any, dtype: DType) -> Any:
    own_indices, values, _ = entries(matrix, dtype)
    return raw.SparseAddGrad(values, indices, indices, own_indices)[0]


def pruned(gradient: Any, matrix: Any, dtype: DType) -> Any:
    """The gradient, with the entries of `matrix` and no others."""
    indices, _, shape = entries(matrix, dtype)
    return raw.SparseTensorToCSRSparseMatrix(indices, _values_at(indices, gradient, dtype), shape)


class MatrixOp(Op):
    """The base of the ops that give one sparse matrix."""

    def infer(self, *inputs: Spec) -> Shape:
        return ()


@op("SparseTensorToCSRSparseMatrix")
class SparseTensorToCSRSparseMatrix(Op):
    def infer(self, indices: Spec, values: Spec, shape: Spec) -> Shape:
        check_parts(indices, values, shape)
        return ()

    def run(self, indices: Array, values: Array, shape: Array) -> Array:
        return box(SparseMatrix.of(indices, values, shape))

    def gradient(self, dy: Any, y: Any, indices: Any, values: Any, shape: Any) -> Gradients:
        return None, _values_at(indices, dy, values.dtype), None


@op("DenseToCSRSparseMatrix")
class DenseToCSRSparseMatrix(Op):
    def infer(self, dense: Spec, indices: Spec) -> Shape:
        _, rank = indices.require_rank(2, "indices")
        shapes.merge_dims(dense.rank, rank, "the ranks of the input and its indices")
        return ()

    def run(self, dense: Array, indices: Array) -> Array:
        check_bounds(indices, np.array(dense.shape))
        return box(SparseMatrix.of(indices, dense[tuple(indices.T)], dense.shape))

    def gradient(self, dy: Any, y: Any, dense: Any, indices: Any) -> Gradients:
        return raw.CSRSparseMatrixToDense(pruned(dy, y, dense.dtype), type=dense.dtype), None


@op("SparseMatrixZeros")
class SparseMatrixZeros(Op):
    type: DType
    differentiable = False

    def infer(self, shape: Spec) -> Shape:
        shape.as_shape()
        return ()

    def run(self, shape: Array) -> Array:
        indices = np.zeros((0, len(shape)), np.int64)
        return box(SparseMatrix.of(indices, np.zeros(0, self.type.dtype), shape))


@op("CSRSparseMatrixToSparseTensor")
class CSRSparseMatrixToSparseTensor(Op):
    type: DType

    def infer(self, handle: Spec) -> list[Shape]:
        return part_shapes(None)

    def run(self, handle: Array) -> list[Any]:
        matrix = unbox_matrix(handle, self.type)
        return [matrix.indices, matrix.values, matrix.shape]

    def gradient(self, dy: list[Any], y: list[Any], handle: Any) -> Gradients:
        return (raw.SparseTensorToCSRSparseMatrix(y[0], dy[1], y[2]),)


@op("CSRSparseMatrixToDense")
class CSRSparseMatrixToDense(Op):
    type: DType

    def infer(self, handle: Spec) -> Shape:
        return None

    def run(self, handle: Array) -> Array:
        matrix = unbox_matrix(handle, self.type)
        require_memory(math.prod(matrix.shape) * self.type.size)
        dense = np.zeros(matrix.shape, self.type.dtype)
        dense[tuple(matrix.indices.T)] = matrix.values
        return dense

    def gradient(self, dy: Any, y: Any, handle: Any) -> Gradients:
        return (raw.DenseToCSRSparseMatrix(dy, entries(handle, self.type)[0]),)


@op("CSRSparseMatrixComponents")
class CSRSparseMatrixComponents(Op):
    type: DType
    differentiable = False

    def infer(self, handle: Spec, index: Spec) -> list[Shape]:
        index.require_rank(0, "index")
        return [(None,)] * 3

    def run(self, handle: Array, index: Array) -> list[Array]:
        matrix = unbox_matrix(handle, self.type)
        if not 0 <= index < matrix.batch_size:
            raise InvalidArgumentError(f"index {index} is not in [0, {matrix.batch_size})")
        own = matrix.owners == index
        rows, columns = matrix.indices[own, -2:].T
        require_memory(4 * matrix.shape[-2])
        row_splits = splits_of(np.bincount(rows, minlength=matrix.shape[-2]))
        return [row_splits, columns, matrix.values[own]]


@op("SparseMatrixNNZ")
class SparseMatrixNNZ(Op):
    differentiable = False

    def infer(self, handle: Spec) -> Shape:
        return None

    def run(self, handle: Array) -> Array:
        matrix = unbox(handle, SparseMatrix)
        require_memory(4 * matrix.batch_size)
        return np.bincount(matrix.owners, minlength=matrix.batch_size).reshape(matrix.shape[:-2])


@op("SparseMatrixTranspose")
class SparseMatrixTranspose(MatrixOp):
    type: DType
    conjugate: bool

    def run(self, handle: Array) -> Array:
        return box(unbox_matrix(handle, self.type).transposed(self.conjugate))

    def gradient(self, dy: Any, y: Any, handle: Any) -> Gradients:
        return (raw.SparseMatrixTranspose(dy, type=self.type, conjugate=self.conjugate),)


def _scaled(handle: Array, factor: Array) -> SparseMatrix:
    matrix = unbox_matrix(handle, dtypes.of_numpy(factor.dtype))
    if factor.ndim and (len(matrix.shape) != 3 or factor.shape != (matrix.batch_size, 1, 1)):
        raise InvalidArgumentError(
            "the factor must be a scalar, or one for each matrix with shape [batch,1,1], "
            f"but has shape {shapes.describe(factor.shape)}"
        )
    factors = factor.ravel()[matrix.owners] if factor.ndim else factor
    return replace(matrix, values=matrix.values * factors)


@op("SparseMatrixMul")
class SparseMatrixMul(MatrixOp):
    def run(self, handle: Array, factor: Array) -> Array:
        return box(_scaled(handle, factor))


@op("SparseMatrixAdd")
class SparseMatrixAdd(Op):
    T: DType

    def infer(self, a: Spec, b: Spec, alpha: Spec, beta: Spec) -> Shape:
        alpha.require_rank(0, "alpha")
        beta.require_rank(0, "beta")
        return ()

    def run(self, a: Array, b: Array, alpha: Array, beta: Array) -> Array:
        return box(_scaled(a, alpha) + _scaled(b, beta))

    def gradient(self, dy: Any, y: Any, a: Any, b: Any, alpha: Any, beta: Any) -> Gradients:
        return (
            lambda: raw.SparseMatrixMul(pruned(dy, a, self.T), conj(alpha)),
            lambda: raw.SparseMatrixMul(pruned(dy, b, self.T), conj(beta)),
            None,
            None,
        )


@op("SparseMatrixSoftmax")
class SparseMatrixSoftmax(MatrixOp):
    type: DType

    def run(self, handle: Array) -> Array:
        matrix = unbox_matrix(handle, self.type)
        return box(replace(matrix, values=softmax_of_rows(matrix.indices, matrix.values)))

    def gradient(self, dy: Any, y: Any, handle: Any) -> Gradients:
        return (raw.SparseMatrixSoftmaxGrad(y, dy, type=self.type),)


@op("SparseMatrixSoftmaxGrad")
class SparseMatrixSoftmaxGrad(MatrixOp):
    type: DType

    def run(self, softmax: Array, gradient: Array) -> Array:
        y, dy = unbox_matrix(softmax, self.type), unbox_matrix(gradient, self.type)
        shapes.merge(y.shape, dy.shape, "the shapes of the softmax and its gradient")
        slopes = np.append(dy.values, self.type.as_numpy_dtype(0))[find_rows(y.indices, dy.indices)]
        rows, groups = group(y.indices[:, :-1])
        means = sum_groups(slopes * y.values, groups, len(rows))
        return box(replace(y, values=(slopes - means[groups]) * y.values))
