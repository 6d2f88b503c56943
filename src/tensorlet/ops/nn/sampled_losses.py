"""What losses over sampled classes need beside the samplers."""

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec


@op("ComputeAccidentalHits")
class ComputeAccidentalHits(Op):
    """Where a true class is also among the samples, with a weight that rules that sample out."""

    ignored = ("seed", "seed2")

    num_true: int

    def infer(self, true_classes: Spec, sampled: Spec) -> list[Shape]:
        _, count = true_classes.require_rank(2, "the true classes")
        shapes.merge_dims(count, self.num_true, "the true classes in a row and attr 'num_true'")
        sampled.require_rank(1, "the sampled candidates")
        return [(None,)] * 3

    def run(self, true_classes: Array, sampled: Array) -> list[Array]:
        rows, columns = np.nonzero(np.isin(true_classes, sampled))
        order = np.argsort(sampled, kind="stable")
        last = np.searchsorted(sampled[order], true_classes[rows, columns], side="right") - 1
        return [rows, order[last], np.full(len(rows), np.finfo(np.float32).min)]
