"""Sums, maxima and softmax over the entries of a sparse tensor."""

from typing import Any

import numpy as np

from tensorlet.core import dtypes, shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Dims, Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.ops.array.scattering import flat_positions
from tensorlet.ops.gradient_support import Gradients, size_of
from tensorlet.ops.sparse.coordinates import (
    check_parts,
    group,
    max_groups,
    part_shapes,
    row_major_order,
    sum_groups,
)


def _is_kept(axes: Array, rank: int) -> Array:
    kept = np.ones(rank, bool)
    kept[[shapes.checked_axis(axis, rank) for axis in axes.ravel()]] = False
    return kept


class _SparseReduction(Op):
    keep_dims: bool
    widens = True

    def reduced_shape(self, indices: Spec, values: Spec, shape: Spec, axes: Spec) -> Shape:
        check_parts(indices, values, shape)
        if axes.rank != 0:
            axes.require_rank(1, "reduction_axes")
        dims = shape.as_shape()
        if dims is None or axes.value is None:
            return None
        return self.shrink(dims, _is_kept(axes.value, len(dims)))

    def shrink(self, dims: Dims, kept: Array) -> Any:
        if self.keep_dims:
            return tuple(dim if is_kept else 1 for dim, is_kept in zip(dims, kept))
        return tuple(dim for dim, is_kept in zip(dims, kept) if is_kept)

    def reduce(self, indices: Array, values: Array, shape: Array, axes: Array) -> list[Any]:
        """The three parts of the result."""
        kept = _is_kept(axes, len(shape))
        distinct, groups = group(indices * kept if self.keep_dims else indices[:, kept])
        combine = max_groups if "Max" in self.op_type else sum_groups
        return [distinct, combine(values, groups, len(distinct)), self.shrink(shape.tolist(), kept)]


@op("SparseReduceSumSparse", "SparseReduceMaxSparse")
class SparseReduceSparse(_SparseReduction):
    def infer(self, indices: Spec, values: Spec, shape: Spec, axes: Spec) -> list[Shape]:
        dims = self.reduced_shape(indices, values, shape, axes)
        return part_shapes(None if dims is None else len(dims))

    def run(self, indices: Array, values: Array, shape: Array, axes: Array) -> list[Any]:
        return self.reduce(indices, values, shape, axes)


@op("SparseReduceMax")
class SparseReduceDense(_SparseReduction):
    def infer(self, indices: Spec, values: Spec, shape: Spec, axes: Spec) -> Shape:
        return self.reduced_shape(indices, values, shape, axes)

    def run(self, indices: Array, values: Array, shape: Array, axes: Array) -> Array:
        places, results, dims = self.reduce(indices, values, shape, axes)
        dense = np.zeros(dims, values.dtype)
        dense.reshape(-1)[flat_positions(places, dims)[0]] = results
        return dense


@op("SparseReduceSum")
class SparseReduceSum(SparseReduceDense):
    def gradient(
        self, dy: Any, y: Any, indices: Any, values: Any, shape: Any, axes: Any
    ) -> Gradients:
        if not self.keep_dims:
            reduced = raw.Reshape(axes, [-1, 1]) % size_of(shape)
            ones = raw.OnesLike(raw.Cast(reduced[:, 0], DstT=dtypes.int64))
            dy = raw.Reshape(dy, raw.TensorScatterUpdate(shape, reduced, ones))
        return None, raw.SparseDenseCwiseAdd(indices, raw.ZerosLike(values), shape, dy), None, None


def softmax_of_rows(indices: Array, values: Array) -> Array:
    rows, groups = group(indices[:, :-1])
    powers = np.exp(values - max_groups(values, groups, len(rows))[groups])
    return powers / sum_groups(powers, groups, len(rows))[groups]


@op("SparseSoftmax")
class SparseSoftmax(Op):
    """The results come in row-major order, whatever the order of the entries."""

    widens = True

    def infer(self, indices: Spec, values: Spec, shape: Spec) -> Shape:
        count, rank = check_parts(indices, values, shape)
        shape.as_shape()
        if rank is not None and rank < 2:
            raise InvalidArgumentError(f"the input must have rank 2 or more, but has rank {rank}")
        return (count,)

    def run(self, indices: Array, values: Array, shape: Array) -> Array:
        return softmax_of_rows(indices, values)[row_major_order(indices)]

    def gradient(self, dy: Any, y: Any, indices: Any, values: Any, shape: Any) -> Gradients:
        ordered, order = raw.SparseReorder(indices, raw.Range(0, size_of(values), 1), shape)
        sums = raw.SparseReduceSum(ordered, dy * y, shape, [-1], keep_dims=True)
        dx = raw.SparseDenseCwiseAdd(ordered, dy, shape, -sums) * y
        return None, raw.GatherV2(dx, raw.InvertPermutation(order), 0), None
