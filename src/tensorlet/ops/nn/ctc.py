"""Connectionist temporal classification: the loss and the decoders.

Logits are [time, batch, classes], and the blank is the last class unless the op says otherwise.
"""

from typing import Any, ClassVar

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import FailedPreconditionError, InvalidArgumentError
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Dims, Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.ops.array.combining import combine_at
from tensorlet.ops.gradient_support import Gradients
from tensorlet.ops.loops import log_add, loop
from tensorlet.ops.nn.beam_search import search
from tensorlet.ops.nn.softmax import log_softmax


class Temporal(Op):
    length_error: ClassVar[type[Exception]] = FailedPreconditionError

    def logit_dims(self, logits: Spec, lengths: Spec) -> Dims:
        time, batch, classes = logits.require_rank(3, "the logits")
        if logits.size == 0:
            raise InvalidArgumentError(f"the logits are empty: {shapes.describe(logits.shape)}")
        (count,) = lengths.require_rank(1, "the sequence lengths")
        if None not in (batch, count) and batch != count:
            raise self.length_error(f"there are {count} sequence lengths for a batch of {batch}")
        return time, count if batch is None else batch, classes

    def sequences(self, logits: Array, lengths: Array) -> list[Array]:
        """The [time, classes] logits of each example, cut to its length."""
        if lengths.max(initial=0) > len(logits):
            raise self.length_error(f"a length of {lengths.max()} is above the {len(logits)} steps")
        return [logits[: max(length, 0), index] for index, length in enumerate(lengths.tolist())]


def _without_repeats(labels: Array) -> Array:
    is_new = np.ones(len(labels), bool)
    np.not_equal(labels[1:], labels[:-1], out=is_new[1:])
    return labels[is_new]


@loop()
def _arrive(emissions: Array, states: Array, merges: bool, arrivals: Array) -> None:
    """The log probability of coming to each state at each step, before it emits."""
    for step in range(1, len(emissions)):
        nearer = further = np.float64(-np.inf)
        for state in range(len(states)):
            own, total = arrivals[step - 1, state] + emissions[step - 1, state], nearer
            if state % 2 == 0 or merges:
                total = log_add(own, total)
            if state % 2 and state > 1 and not (merges and states[state] == states[state - 2]):
                total = log_add(total, further)
            arrivals[step, state], nearer, further = total, own, nearer


@op("CTCLoss")
class CTCLoss(Temporal):
    length_error = InvalidArgumentError

    preprocess_collapse_repeated: bool
    ctc_merge_repeated: bool
    ignore_longer_outputs_than_inputs: bool

    def infer(self, logits: Spec, indices: Spec, values: Spec, lengths: Spec) -> list[Shape]:
        dims = self.logit_dims(logits, lengths)
        (count,) = values.require_rank(1, "the label values")
        shapes.merge(indices.shape, (count, 2), "the label indices' shape and the one expected")
        return [dims[1:2], dims]

    def run(self, logits: Array, indices: Array, values: Array, lengths: Array) -> list[Array]:
        _, batch, classes = logits.shape
        _check_label_indices(indices, batch)
        if (lengths < 0).any():
            raise InvalidArgumentError(f"a sequence length is negative: {lengths.min()}")
        losses, gradient = np.zeros(batch), np.zeros_like(logits)
        rows = np.split(values, np.searchsorted(indices[:, 0], np.arange(1, batch)))
        for index, (sequence, row) in enumerate(zip(self.sequences(logits, lengths), rows)):
            steps, labels = len(sequence), self._checked_labels(row, classes - 1)
            if len(row) > steps and self.ignore_longer_outputs_than_inputs:
                continue
            if len(row) > steps:
                raise InvalidArgumentError(
                    f"example {index} has {len(row)} labels but only {steps} steps; "
                    "ignore_longer_outputs_than_inputs skips such examples"
                )
            logs = log_softmax(sequence.astype(np.float64))
            losses[index], gradient[:steps, index] = self._loss(logs, labels)
        return [losses, gradient]

    def _checked_labels(self, row: Array, blank: int) -> Array:
        """Labels from the blank up are padding, and may only come last."""
        if len(row) == 0:
            raise InvalidArgumentError("an example has no labels")
        labels = row[row < blank]
        if (labels < 0).any() or (row[: len(labels)] >= blank).any():
            raise InvalidArgumentError(f"labels must be in [0, {blank}), but are {row}")
        return _without_repeats(labels) if self.preprocess_collapse_repeated else labels

    def _loss(self, logs: Array, labels: Array) -> tuple[float, Array]:
        states = np.full(2 * len(labels) + 1, logs.shape[1] - 1)
        states[1::2] = labels
        emissions = logs[:, states]
        forward = self._arrivals(emissions, states) + emissions
        backward = self._arrivals(emissions[::-1, ::-1], states[::-1])[::-1, ::-1]
        total = np.logaddexp.reduce(forward[-1, -2:])
        gradient = np.exp(logs)
        if total > -np.inf:
            by_class = gradient.T.copy()
            combine_at(np.subtract, by_class, states, np.exp(forward + backward - total).T)
            gradient = by_class.T
        return -total, gradient

    def _arrivals(self, emissions: Array, states: Array) -> Array:
        arrivals = np.full(emissions.shape, -np.inf)
        arrivals[0, :2] = 0
        _arrive(emissions, states, self.ctc_merge_repeated, arrivals)
        return arrivals

    def gradient(self, dy: list[Any], y: list[Any], *inputs: Any) -> Gradients:
        slope = raw.PreventGradient(y[1], message="the CTC loss has no second derivative")
        return raw.ExpandDims(dy[0], -1) * slope, None, None, None


def _check_label_indices(indices: Array, batch: int) -> None:
    rows, columns = np.diff(indices, axis=0).T
    is_sorted = ((rows > 0) | ((rows == 0) & (columns > 0))).all()
    if not is_sorted or (indices < 0).any() or (indices[:, 0] >= batch).any():
        raise InvalidArgumentError(f"the label indices must be in order, in rows below {batch}")


def _to_sparse(values: Array, lengths: Array) -> list[Array]:
    width = lengths.max(initial=0)
    indices = np.argwhere(np.arange(width) < lengths[:, None])
    return [indices, values, np.array([len(lengths), width])]


@op("CTCGreedyDecoder")
class CTCGreedyDecoder(Temporal):
    differentiable = False

    merge_repeated: bool
    blank_index: int

    def infer(self, logits: Spec, lengths: Spec) -> list[Shape]:
        _, batch, _ = self.logit_dims(logits, lengths)
        return [(None, 2), (None,), (2,), (batch, 1)]

    def run(self, logits: Array, lengths: Array) -> list[Array]:
        self.sequences(logits, lengths)
        blank = shapes.checked_axis(self.blank_index, logits.shape[2], "blank_index")
        best = logits.argmax(axis=2)
        scores = logits.take(best + np.arange(0, logits.size, logits.shape[2]).reshape(best.shape))
        is_real = np.arange(len(logits))[:, None] < lengths
        is_kept = is_real & (best != blank)
        if self.merge_repeated:
            is_kept[1:] &= best[1:] != best[:-1]
        sparse = _to_sparse(best.T[is_kept.T], is_kept.sum(axis=0))
        return [*sparse, -scores.sum(axis=0, where=is_real)[:, None]]


@op("CTCBeamSearchDecoder")
class CTCBeamSearchDecoder(Temporal):
    differentiable = False

    beam_width: int
    top_paths: int
    merge_repeated: bool

    def infer(self, logits: Spec, lengths: Spec) -> list[Shape]:
        parts: list[Shape] = [(None, 2), (None,), (2,)]
        batch = self.logit_dims(logits, lengths)[1]
        return [*(part for part in parts for _ in range(self.top_paths)), (batch, self.top_paths)]

    def run(self, logits: Array, lengths: Array) -> list[Array]:
        paths: list[list[Array]] = [[] for _ in range(self.top_paths)]
        scores = np.zeros((len(lengths), self.top_paths))
        for index, sequence in enumerate(self.sequences(logits, lengths)):
            beams = search(
                log_softmax(sequence.astype(np.float64)), self.beam_width, self.top_paths
            )
            if len(beams) < self.top_paths:
                raise InvalidArgumentError(
                    f"top_paths is {self.top_paths}, but the search kept {len(beams)}"
                )
            for rank, (labels, scores[index, rank]) in enumerate(beams):
                paths[rank].append(_without_repeats(labels) if self.merge_repeated else labels)
        by_part = zip(*(_to_sparse(np.concatenate(x), np.array(list(map(len, x)))) for x in paths))
        return [*(array for part in by_part for array in part), scores]
