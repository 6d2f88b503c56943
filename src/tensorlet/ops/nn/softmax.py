"""Softmax, and the losses of classifiers."""

from typing import Any

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait
from tensorlet.ops.gradient_support import Gradients
from tensorlet.ops.traceable import primitive, refuse_if


def _shifted(logits: Array) -> Array:
    return logits - logits.max(axis=-1, keepdims=True, initial=-np.inf)


def softmax(logits: Array) -> Array:
    powers = np.exp(_shifted(logits))
    powers /= powers.sum(axis=-1, keepdims=True)
    return powers


def log_softmax(logits: Array) -> Array:
    shifted = _shifted(logits)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def _row_sums(x: Any) -> Any:
    return raw.Sum(x, -1, keep_dims=True)


def _softmax_gradient(dy: Any, probabilities: Any) -> Any:
    return (dy - _row_sums(dy * probabilities)) * probabilities


@op("Softmax", traits=Trait.BATCHED | Trait.ROUNDS_ONCE | Trait.COSTLY)
class Softmax(Op):
    widens = True

    def infer(self, logits: Spec) -> Shape:
        return logits.require_min_rank(1, "the logits")

    def run(self, logits: Array) -> Array:
        return softmax(logits)

    def gradient(self, dy: Any, y: Any, logits: Any) -> Gradients:
        return (_softmax_gradient(dy, y),)


@op("LogSoftmax", traits=Trait.COSTLY)
class LogSoftmax(Softmax):
    def run(self, logits: Array) -> Array:
        return log_softmax(logits)

    def gradient(self, dy: Any, y: Any, logits: Any) -> Gradients:
        return (dy - _row_sums(dy) * raw.Exp(y),)

    def decompose(self, logits: Any) -> Any:
        shifted = logits - raw.Max(logits, -1, keep_dims=True)
        return shifted - raw.Log(_row_sums(raw.Exp(shifted)))


def _logits_gradient(dy: list[Any], y: list[Any], logits: Any) -> Any:
    """Through both outputs of a cross entropy: the loss, and its own gradient."""
    through_loss = raw.ExpandDims(dy[0], -1) * y[1]
    known = dy[1].spec.value
    if known is not None and not known.any():
        return through_loss
    return through_loss + _softmax_gradient(dy[1], raw.Softmax(logits))


@op("SoftmaxCrossEntropyWithLogits", traits=Trait.COSTLY)
class SoftmaxCrossEntropy(Op):
    widens = True

    def infer(self, logits: Spec, labels: Spec) -> list[Shape]:
        both = Spec(logits.dtype, shapes.broadcast(logits.shape, labels.shape))
        dims = both.require_rank(2, "the broadcast of the logits and the labels")
        return [dims[:1], dims]

    def run(self, logits: Array, labels: Array) -> list[Array]:
        logs = log_softmax(np.broadcast_arrays(logits, labels)[0])
        return [(labels * -logs).sum(axis=-1), np.exp(logs) - labels]

    def gradient(self, dy: list[Any], y: list[Any], logits: Any, labels: Any) -> Gradients:
        return (
            lambda: _logits_gradient(dy, y, logits),
            lambda: raw.ExpandDims(dy[0], -1) * -raw.LogSoftmax(logits),
        )

    def decompose(self, logits: Any, labels: Any) -> Any:
        if logits.spec.shape != labels.spec.shape:
            return None
        logs = raw.LogSoftmax(logits)
        return [raw.Sum(labels * -logs, -1), raw.Exp(logs) - labels]


@op("SparseSoftmaxCrossEntropyWithLogits", traits=Trait.TRACEABLE)
class SparseSoftmaxCrossEntropy(Op):
    widens = True

    def infer(self, logits: Spec, labels: Spec) -> list[Shape]:
        rows, classes = logits.require_rank(2, "the logits")
        (count,) = labels.require_rank(1, "the labels")
        if classes == 0:
            raise InvalidArgumentError("the logits must have at least one class")
        rows = shapes.merge_dims(rows, count, "the numbers of logit rows and of labels")
        return [(rows,), (rows, classes)]

    def run(self, logits: Array, labels: Array) -> list[Array]:
        rows, classes = logits.shape
        outside = (labels < 0) | (labels >= classes)
        if outside.any():
            raise InvalidArgumentError(f"label {labels[outside][0]} is outside [0, {classes})")
        logs = log_softmax(logits)
        backprop = np.exp(logs)
        backprop[np.arange(rows), labels] -= 1
        return [-logs[np.arange(rows), labels], backprop]

    def traced(self, logits: Any, labels: Any) -> list[Any]:
        classes, labels = logits.shape[1], labels[:, None]
        refuse_if((labels < 0) | (labels >= classes), f"a label is outside [0, {classes})")
        logs = primitive("LogSoftmax", logits)
        loss = -np.take_along_axis(logs, labels, 1)[:, 0]
        return [loss, np.exp(logs) - (labels == np.arange(classes, dtype=labels.dtype))]

    def gradient(self, dy: list[Any], y: list[Any], logits: Any, labels: Any) -> Gradients:
        return _logits_gradient(dy, y, logits), None


@op("L2Loss", traits=Trait.BULK)
class L2Loss(Op):
    widens = True

    def infer(self, x: Spec) -> Shape:
        return ()

    def run(self, x: Array) -> Array:
        return np.square(x).sum() / 2

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        return (x * dy,)

    def decompose(self, x: Any) -> Any:
        return raw.Sum(raw.Square(raw.Reshape(x, [-1])), 0) * 0.5
