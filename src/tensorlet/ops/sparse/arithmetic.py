"""Arithmetic between sparse tensors, and between sparse and dense ones."""

from typing import Any, ClassVar

import numpy as np

from tensorlet.core import dtypes, shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Dim, Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.ops.array.combining import combine_at
from tensorlet.ops.array.scattering import scatter_nd
from tensorlet.ops.gradient_support import Gradients, conj, reshape_like, size_of
from tensorlet.ops.sparse.coordinates import (
    check_bounds,
    check_parts,
    find_rows,
    merge,
    part_shapes,
)


def _common_rank(parts: tuple[Spec, ...]) -> Dim:
    """Checks the parts of two sparse tensors that must have one shape."""
    a, b = parts[:3], parts[3:6]
    ranks = check_parts(a[0], a[1], a[2], "a's")[1], check_parts(b[0], b[1], b[2], "b's")[1]
    shapes.merge(a[2].as_shape(), b[2].as_shape(), "the operands' shapes")
    rank = shapes.merge_dims(*ranks, "the operands' ranks")
    if rank == 0:
        raise InvalidArgumentError("the operands must not be scalars")
    return rank


def _spread(values: Array, places: Array, count: int) -> Array:
    spread = np.zeros(count, values.dtype)
    spread[places] = values
    return spread


@op("SparseAdd")
class SparseAdd(Op):
    """Takes the three parts of each operand, then the magnitude below which a sum is dropped."""

    def infer(self, *inputs: Spec) -> list[Shape]:
        inputs[6].require_rank(0, "thresh")
        return part_shapes(_common_rank(inputs))

    def run(self, *inputs: Array) -> list[Array]:
        a_indices, a_values, shape, b_indices, b_values, _, threshold = inputs
        indices, a_places, b_places = merge(a_indices, b_indices)
        sums = _spread(a_values, a_places, len(indices))
        sums[b_places] += b_values
        in_both = b_places[_spread(np.ones(len(a_places), bool), a_places, len(indices))[b_places]]
        kept = np.ones(len(indices), bool)
        wide = sums[in_both].astype(np.int64) if sums.dtype.kind == "i" else sums[in_both]
        kept[in_both] = np.abs(wide) >= threshold
        return [indices.compress(kept, 0), sums[kept], shape]

    def gradient(self, dy: list[Any], y: list[Any], *inputs: Any) -> Gradients:
        da, db = raw.SparseAddGrad(dy[1], inputs[0], inputs[3], y[0])
        return None, da, None, None, db, None, None


@op("SparseAddGrad")
class SparseAddGrad(Op):
    differentiable = False

    def infer(self, dy: Spec, a_indices: Spec, b_indices: Spec, indices: Spec) -> list[Shape]:
        _, rank = check_parts(indices, dy, None, "the sum's")
        operands = [
            side.require_rank(2, "the operands' indices") for side in (a_indices, b_indices)
        ]
        for dims in operands:
            rank = shapes.merge_dims(rank, dims[1], "the ranks of the operands and the sum")
        return [dims[:1] for dims in operands]

    def run(self, dy: Array, a_indices: Array, b_indices: Array, indices: Array) -> list[Array]:
        then_zero = np.concatenate([dy, np.zeros(1, dy.dtype)])
        both = then_zero[find_rows(np.concatenate([a_indices, b_indices]), indices)]
        return [both[: len(a_indices)], both[len(a_indices) :]]


@op("SparseSparseMaximum")
class SparseSparseMaximum(Op):
    choose: ClassVar[np.ufunc] = np.maximum

    def infer(self, *inputs: Spec) -> list[Shape]:
        return part_shapes(_common_rank(inputs))[:2]

    def run(self, *inputs: Array) -> list[Array]:
        a_indices, a_values, _, b_indices, b_values, _ = inputs
        indices, a_places, b_places = merge(a_indices, b_indices)
        a, b = _spread(a_values, a_places, len(indices)), _spread(b_values, b_places, len(indices))
        return [indices, self.choose(a, b)]


@op("SparseSparseMinimum")
class SparseSparseMinimum(SparseSparseMaximum):
    choose = np.minimum


class _SparseDense(Op):
    """Combines each entry with the element that a dense tensor, broadcast, has in its place."""

    def infer(self, indices: Spec, values: Spec, shape: Spec, dense: Spec) -> Shape:
        count, rank = check_parts(indices, values, shape)
        dims = shape.as_shape()
        if rank == 0 or not shapes.are_compatible(shapes.broadcast(dims, dense.shape), dims):
            raise InvalidArgumentError(
                f"the dense shape, {shapes.describe(dense.shape)}, "
                f"must broadcast to the sparse one, {shapes.describe(dims)}"
            )
        return (count,)

    def partners(self, indices: Array, shape: Array, dense: Array) -> Array:
        check_bounds(indices, shape)
        positions = np.zeros(len(indices), np.int64)
        for column, length in zip(indices.T[len(shape) - dense.ndim :], dense.shape):
            if length != 1:
                positions *= length
                positions += column
        return dense.take(positions)

    def sum_partners(self, terms: Any, indices: Any, shape: Any, dense: Any) -> Any:
        """Adds each entry's term to the dense element that it met."""
        numbers = reshape_like(raw.Range(0, size_of(dense), 1), dense)
        blank = raw.Fill(raw.Shape(terms), 0)
        met = raw.SparseDenseCwiseAdd(indices, blank, shape, numbers)
        return reshape_like(raw.UnsortedSegmentSum(terms, met, size_of(dense)), dense)


@op("SparseDenseCwiseAdd")
class SparseDenseCwiseAdd(_SparseDense):
    def run(self, indices: Array, values: Array, shape: Array, dense: Array) -> Array:
        return values + self.partners(indices, shape, dense)

    def gradient(
        self, dy: Any, y: Any, indices: Any, values: Any, shape: Any, dense: Any
    ) -> Gradients:
        return None, dy, None, lambda: self.sum_partners(dy, indices, shape, dense)


@op("SparseDenseCwiseMul")
class SparseDenseCwiseMul(_SparseDense):
    def run(self, indices: Array, values: Array, shape: Array, dense: Array) -> Array:
        return values * self.partners(indices, shape, dense)

    def gradient(
        self, dy: Any, y: Any, indices: Any, values: Any, shape: Any, dense: Any
    ) -> Gradients:
        return (
            None,
            lambda: raw.SparseDenseCwiseMul(indices, dy, shape, conj(dense)),
            None,
            lambda: self.sum_partners(dy * conj(values), indices, shape, dense),
        )


@op("SparseDenseCwiseDiv")
class SparseDenseCwiseDiv(_SparseDense):
    def run(self, indices: Array, values: Array, shape: Array, dense: Array) -> Array:
        divisors = self.partners(indices, shape, dense)
        if values.dtype.kind not in "iu":
            return values / divisors
        if not divisors.all():
            raise InvalidArgumentError("integer division by zero")
        return (values - np.fmod(values, divisors)) // divisors

    def gradient(
        self, dy: Any, y: Any, indices: Any, values: Any, shape: Any, dense: Any
    ) -> Gradients:
        dx = raw.SparseDenseCwiseDiv(indices, dy, shape, conj(dense))
        return None, dx, None, lambda: self.sum_partners(-dx * conj(y), indices, shape, dense)


@op("SparseTensorDenseAdd")
class SparseTensorDenseAdd(Op):
    def infer(self, indices: Spec, values: Spec, shape: Spec, dense: Spec) -> Shape:
        check_parts(indices, values, shape)
        dense.require_min_rank(1, "b")
        return shapes.merge(shape.as_shape(), dense.shape, "the operands' shapes")

    def run(self, indices: Array, values: Array, shape: Array, dense: Array) -> Array:
        return scatter_nd(dense, indices, values, np.add)

    def gradient(
        self, dy: Any, y: Any, indices: Any, values: Any, shape: Any, dense: Any
    ) -> Gradients:
        return None, lambda: raw.GatherNd(dy, indices), None, dy


def multiply_dense(rows: Array, columns: Array, values: Array, height: int, dense: Array) -> Array:
    """The product of the sparse matrix with these entries and a dense matrix."""
    product = np.zeros((height, dense.shape[1]), dense.dtype)
    combine_at(np.add, product, rows, dense, columns, values)
    return product


@op("SparseTensorDenseMatMul")
class SparseTensorDenseMatMul(Op):
    adjoint_a: bool
    adjoint_b: bool
    widens = True

    def infer(self, indices: Spec, values: Spec, shape: Spec, b: Spec) -> Shape:
        check_parts(indices, values, shape, "a's")
        a_dims = Spec(dtypes.int64, shape.as_shape()).require_rank(2, "a")
        b_dims = b.require_rank(2, "b")
        height, depth = a_dims[::-1] if self.adjoint_a else a_dims
        other_depth, width = b_dims[::-1] if self.adjoint_b else b_dims
        shapes.merge_dims(depth, other_depth, "the inner dimensions")
        return (height, width)

    def run(self, indices: Array, values: Array, shape: Array, b: Array) -> Array:
        check_bounds(indices, shape)
        if self.adjoint_a:
            indices, values, shape = indices[:, ::-1], values.conj(), shape[::-1]
        right = b.conj().T if self.adjoint_b else b
        return multiply_dense(indices[:, 0], indices[:, 1], values, shape[0], right)

    def gradient(self, dy: Any, y: Any, indices: Any, values: Any, shape: Any, b: Any) -> Gradients:
        def of_values() -> Any:
            rows, columns = raw.Unpack(indices, num=2, axis=1)[:: -1 if self.adjoint_a else 1]
            right = raw.Transpose(b, [1, 0]) if self.adjoint_b else conj(b)
            sums = raw.Sum(raw.GatherV2(dy, rows, 0) * raw.GatherV2(right, columns, 0), 1)
            return conj(sums) if self.adjoint_a else sums

        def of_b() -> Any:
            db = raw.SparseTensorDenseMatMul(
                indices, values, shape, dy, adjoint_a=not self.adjoint_a
            )
            return raw.ConjugateTranspose(db, [1, 0]) if self.adjoint_b else db

        return None, of_values, None, of_b
