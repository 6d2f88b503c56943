"""Ops that make the rows of a ragged tensor, or pick from them."""

from typing import Any

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.limits import require_memory
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait
from tensorlet.ops.array.gathering import sparse_gradient
from tensorlet.ops.array.support import add_dims, check_indices, shape_vector
from tensorlet.ops.gradient_support import Gradients, dim_of
from tensorlet.ops.ragged.partitions import row_count, splits_of, steps_within, uniform_splits


@op("RaggedRange", traits=Trait.IRREGULAR)
class RaggedRange(Op):
    Tsplits: DType
    differentiable = False

    def infer(self, starts: Spec, limits: Spec, deltas: Spec) -> list[Shape]:
        bounds = {"starts": starts, "limits": limits, "deltas": deltas}
        rows = 1 if all(bound.rank == 0 for bound in bounds.values()) else None
        for what, bound in bounds.items():
            if bound.rank != 0:
                (length,) = bound.require_rank(1, f"{what}, unless it is a scalar,")
                rows = shapes.merge_dims(rows, length, "the lengths of starts, limits and deltas")
        return [(add_dims(rows, 1),), (None,)]

    def run(self, starts: Array, limits: Array, deltas: Array) -> list[Array]:
        starts, limits, deltas = np.broadcast_arrays(*np.atleast_1d(starts, limits, deltas))
        if (deltas == 0).any():
            raise InvalidArgumentError("deltas must not be 0")
        is_integer = starts.dtype.kind == "i"
        if is_integer:
            # Python's integers cannot overflow.
            lengths = -((starts.astype(object) - limits) // deltas)
        else:
            lengths = np.ceil((limits - starts) / deltas).astype(np.float64)
        lengths = np.maximum(lengths, 0)
        if not lengths.sum() <= self.Tsplits.max:
            raise InvalidArgumentError(f"{self.Tsplits.name} cannot count {lengths.sum()} values")
        lengths = lengths.astype(np.int64)
        require_memory(int(lengths.sum()) * starts.itemsize)
        splits = splits_of(lengths)
        if is_integer:
            return [splits, starts.repeat(lengths) + steps_within(lengths) * deltas.repeat(lengths)]
        # Each float is the last one plus the delta, with the rounding that this gathers.
        values = deltas.repeat(lengths)
        for row in np.flatnonzero(lengths):
            span = values[splits[row] : splits[row + 1]]
            span[0] = starts[row]
            np.add.accumulate(span, out=span)
        return [splits, values]


@op("RaggedGather", traits=Trait.IRREGULAR)
class RaggedGather(Op):
    OUTPUT_RAGGED_RANK: int

    def infer(self, nested: list[Spec], values: Spec, indices: Spec) -> list[Shape]:
        for splits in nested:
            row_count(splits)
        indices.require_rank(self.OUTPUT_RAGGED_RANK - len(nested) + 1, "indices")
        dims = values.require_min_rank(1, "the values")
        return [*[(None,)] * self.OUTPUT_RAGGED_RANK, None if dims is None else (None, *dims[1:])]

    def run(self, nested: list[Array], values: Array, indices: Array) -> list[Array]:
        check_indices(indices, len(nested[0]) - 1)
        totals = [len(splits) - 1 for splits in nested[1:]] + [len(values)]
        picked, results = indices.ravel(), uniform_splits(indices.shape)
        for splits, total in zip(nested, totals):
            if splits[0] < 0 or splits[-1] > total or (splits[1:] < splits[:-1]).any():
                raise InvalidArgumentError(f"the row splits must rise within [0, {total}]")
            lengths = splits[picked + 1] - splits[picked]
            results.append(splits_of(lengths))
            require_memory(8 * int(results[-1][-1]))
            picked = splits[picked].repeat(lengths) + steps_within(lengths)
        require_memory(len(picked) * values[:1].nbytes)
        # A scalar index gives one row, which needs no splits.
        return [*results[indices.ndim == 0 :], values[picked]]

    def gradient(self, dy: Any, y: Any, nested: list[Any], values: Any, indices: Any) -> Gradients:
        places = raw.Range(0, dim_of(values, 0), 1)
        rank = self.OUTPUT_RAGGED_RANK
        _, picked = raw.RaggedGather(nested, places, indices, OUTPUT_RAGGED_RANK=rank)
        return None, sparse_gradient(dy[-1], picked, shape_vector(values)), None
