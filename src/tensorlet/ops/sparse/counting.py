"""Ops that count how often each row of a sparse or ragged tensor holds each number."""

from typing import Any

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Dim, Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait
from tensorlet.ops.array.support import check_indices
from tensorlet.ops.ragged.partitions import check_splits, row_count, row_ids
from tensorlet.ops.sparse.coordinates import (
    check_bounds,
    check_parts,
    group,
    part_shapes,
    sum_groups,
    with_column,
)


class _Counting(Op):
    binary_output: bool

    def check_weights(self, values: Spec, weights: Spec) -> None:
        if weights.size:
            shapes.merge(values.shape, weights.shape, "the shapes of the values and weights")

    def entries(self, rows: Array, values: Array, weights: Array, limit: int) -> tuple[Array, ...]:
        """The row, value and weight of each value below the limit (-1: none)."""
        values = values.ravel()
        if np.count_nonzero(values < 0):
            raise InvalidArgumentError(
                f"the values must not be negative, but one is {values.min()}"
            )
        weights = weights.ravel() if weights.size else np.ones(len(values), weights.dtype)
        if limit < 0 or np.count_nonzero(kept := values < limit) == len(values):
            return rows, values, weights
        return rows[kept], values[kept], weights[kept]

    def totals(self, weights: Array, bins: Array, count: int) -> Array:
        if self.binary_output:
            return np.bincount(bins, minlength=count) > 0
        return sum_groups(weights, bins, count)


class _Bincount(_Counting):
    def bin_count(self, size: Spec) -> Dim:
        size.require_rank(0, "size")
        count = size.item()
        if count is not None and count < 0:
            raise InvalidArgumentError(f"size must not be negative, but is {count}")
        return count

    def table(self, rows: Array, values: Array, weights: Array, height: int, width: int) -> Array:
        rows, values, weights = self.entries(rows, values, weights, width)
        return self.totals(weights, rows * width + values, height * width).reshape(height, width)


@op("SparseBincount")
class SparseBincount(_Bincount):
    def infer(self, indices: Spec, values: Spec, shape: Spec, size: Spec, weights: Spec) -> Shape:
        check_parts(indices, values, shape)
        self.check_weights(values, weights)
        dims, width = shape.as_shape(), self.bin_count(size)
        if dims == ():
            raise InvalidArgumentError("the input must not be a scalar")
        if dims is None:
            return None
        return (width,) if len(dims) == 1 else (dims[0], width)

    def run(
        self, indices: Array, values: Array, shape: Array, size: Array, weights: Array
    ) -> Array:
        if len(shape) == 1:
            return self.table(np.zeros(len(values), np.int64), values, weights, 1, size.item())[0]
        check_indices(indices[:, 0], shape[0], "the row of indices")
        return self.table(indices[:, 0], values, weights, int(shape[0]), size.item())


@op("RaggedBincount", traits=Trait.IRREGULAR)
class RaggedBincount(_Bincount):
    def infer(self, splits: Spec, values: Spec, size: Spec, weights: Spec) -> Shape:
        self.check_weights(values, weights)
        return (row_count(splits), self.bin_count(size))

    def run(self, splits: Array, values: Array, size: Array, weights: Array) -> Array:
        check_splits(splits, values.size)
        return self.table(row_ids(splits), values, weights, len(splits) - 1, size.item())


class _CountSparseOutput(_Counting):
    minlength: int
    maxlength: int

    def count(self, rows: Array, values: Array, weights: Array, height: int | None) -> list[Any]:
        """The parts of the result, which is a vector if there is no height."""
        if height == 0:
            raise InvalidArgumentError("the input must have at least one row")
        rows, values, weights = self.entries(rows, values, weights, self.maxlength)
        indices, bins = group(with_column(rows[:, None], values))
        totals = self.totals(weights, bins, len(indices))
        width = self.maxlength
        if width < 0:
            width = max(int(values.max(initial=0)) + 1, self.minlength)
        if height is None:
            return [indices[:, 1:], totals, [width]]
        return [indices, totals, [height, width]]


@op("DenseCountSparseOutput")
class DenseCountSparseOutput(_CountSparseOutput):
    def infer(self, values: Spec, weights: Spec) -> list[Shape]:
        if values.rank != 1:
            values.require_rank(2, "values, unless it is a vector,")
        self.check_weights(values, weights)
        return part_shapes(values.rank)

    def run(self, values: Array, weights: Array) -> list[Any]:
        height = len(values) if values.ndim == 2 else None
        return self.count(np.arange(height or 1).repeat(values.shape[-1]), values, weights, height)


@op("SparseCountSparseOutput")
class SparseCountSparseOutput(_CountSparseOutput):
    def infer(self, indices: Spec, values: Spec, shape: Spec, weights: Spec) -> list[Shape]:
        _, rank = check_parts(indices, values, shape)
        if rank == 0:
            raise InvalidArgumentError("the input must not be a scalar")
        self.check_weights(values, weights)
        return part_shapes(None if rank is None else min(rank, 2))

    def run(self, indices: Array, values: Array, shape: Array, weights: Array) -> list[Any]:
        check_bounds(indices, shape)
        if len(shape) == 1:
            return self.count(np.zeros(len(values), np.int64), values, weights, None)
        return self.count(indices[:, 0], values, weights, int(shape[0]))


@op("RaggedCountSparseOutput", traits=Trait.IRREGULAR)
class RaggedCountSparseOutput(_CountSparseOutput):
    def infer(self, splits: Spec, values: Spec, weights: Spec) -> list[Shape]:
        row_count(splits)
        self.check_weights(values, weights)
        return part_shapes(2)

    def run(self, splits: Array, values: Array, weights: Array) -> list[Any]:
        check_splits(splits, values.size)
        return self.count(row_ids(splits), values, weights, len(splits) - 1)
