"""Addons' ops on sequences: bags of embeddings, and the paths of a beam search."""

from typing import Any

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.limits import check_deadline
from tensorlet.core.registry import Op, private_op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.ops.addons.activations import FLOAT_TYPE
from tensorlet.ops.gradient_support import Gradients, cast, shape_of


@private_op(
    "Addons>EmbeddingBag",
    inputs=["indices: Tindices", "params: T", "weights: T"],
    outputs=["output: T"],
    attrs=[FLOAT_TYPE, "Tindices: {int32, int64}", "combiner: {'SUM', 'MEAN'} = 'SUM'"],
)
class EmbeddingBag(Op):
    combiner: str
    widens = True

    def infer(self, ids: Spec, table: Spec, weights: Spec) -> Shape:
        shapes.merge(ids.require_rank(2, "the ids"), weights.shape, "the shapes of ids and weights")
        return ids.dim(0), table.require_rank(2, "the table")[1]

    def run(self, ids: Array, table: Array, weights: Array) -> Array:
        if (wrong := ids[(ids < 0) | (ids >= len(table))]).size:
            raise InvalidArgumentError(f"the id {wrong[0]} is not in [0, {len(table)})")
        total = np.zeros((len(ids), table.shape[1]), table.dtype)
        for column in range(ids.shape[1] if total.size else 0):
            check_deadline()
            total += table[ids[:, column]] * weights[:, column, None]
        return total / ids.shape[1] if self.combiner == "MEAN" else total

    def _averaged(self, x: Any, ids: Any) -> Any:
        return x / cast(shape_of(ids)[1], x.dtype) if self.combiner == "MEAN" else x

    def decompose(self, ids: Any, table: Any, weights: Any) -> Any:
        return self._averaged(raw.Sum(raw.GatherV2(table, ids, 0) * weights[:, :, None], 1), ids)

    def gradient(self, dy: Any, y: Any, ids: Any, table: Any, weights: Any) -> Gradients:
        dy = self._averaged(dy, ids)[:, None]
        return (
            None,
            lambda: raw.UnsortedSegmentSum(dy * weights[:, :, None], ids, shape_of(table)[0]),
            lambda: raw.Sum(dy * raw.GatherV2(table, ids, 0), 2),
        )


_GATHERING: dict[str, Any] = {
    "inputs": ["step_ids: T", "parent_ids: T", "max_sequence_lengths: int32", "end_token: T"],
    "outputs": ["beams: T"],
    "attrs": ["T: {int32}"],
}


@private_op("Addons>GatherTree", **_GATHERING)
@private_op("GatherTree", **_GATHERING)
class GatherTree(Op):
    """Follows each beam back from its last step. The axes are time, batch and beam."""

    differentiable = False

    def infer(self, tokens: Spec, parents: Spec, lengths: Spec, end: Spec) -> Shape:
        end.require_rank(0, "the end token")
        shapes.merge(tokens.require_rank(3, "the tokens")[1:2], lengths.shape, "the batch sizes")
        return shapes.merge(tokens.shape, parents.shape, "the shapes of the tokens and the parents")

    def run(self, tokens: Array, parents: Array, lengths: Array, end: Array) -> Array:
        result = np.full_like(tokens, end)
        if not result.size:
            return result
        beams = np.tile(np.arange(tokens.shape[2]), (tokens.shape[1], 1))
        for step in reversed(range(len(tokens))):
            check_deadline()
            rows = np.flatnonzero(step < lengths)[:, None]
            chosen = beams[rows[:, 0]]
            if (wrong := chosen[(chosen < 0) | (chosen >= tokens.shape[2])]).size:
                raise InvalidArgumentError(f"step {step + 1} has the invalid parent {wrong[0]}")
            result[step, rows[:, 0]] = tokens[step, rows, chosen]
            beams[rows[:, 0]] = parents[step, rows, chosen]
        return np.where(np.logical_or.accumulate(result == end), end, result)
