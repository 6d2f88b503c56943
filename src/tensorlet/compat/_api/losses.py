"""TensorFlow 1's `tf.losses`, which add each loss to a collection."""

from collections.abc import Callable
from typing import Any

import tensorlet as tl
from tensorlet.compat._default_graph import add_to_collection, executing_eagerly, get_collection
from tensorlet.compat._graphs import GraphKeys
from tensorlet.everyday.support import require_choice


class Reduction:
    NONE = "none"
    SUM = "weighted_sum"
    SUM_OVER_BATCH_SIZE = "weighted_sum_over_batch_size"
    MEAN = "weighted_mean"
    SUM_BY_NONZERO_WEIGHTS = SUM_OVER_NONZERO_WEIGHTS = "weighted_sum_by_nonzero_weights"


_DIVISORS: dict[str, Callable[[Any], Any]] = {
    Reduction.SUM: lambda weights: 1,
    Reduction.SUM_OVER_BATCH_SIZE: tl.size,
    Reduction.MEAN: tl.reduce_sum,
    Reduction.SUM_BY_NONZERO_WEIGHTS: tl.math.count_nonzero,
}


def compute_weighted_loss(
    losses: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: str | None = GraphKeys.LOSSES,
    reduction: str = Reduction.SUM_BY_NONZERO_WEIGHTS,
) -> Any:
    require_choice("reduction", reduction, (Reduction.NONE, *_DIVISORS))
    losses = tl.convert_to_tensor(losses)
    weights = tl.cast(weights, losses.dtype) * tl.ones_like(losses)
    loss = losses * weights
    if reduction != Reduction.NONE:
        divisor = tl.cast(_DIVISORS[reduction](weights), loss.dtype)
        loss = tl.math.divide_no_nan(tl.reduce_sum(loss), divisor)
    add_loss(loss, loss_collection)
    return loss


def add_loss(loss: Any, loss_collection: str | None = GraphKeys.LOSSES) -> None:
    if loss_collection and not executing_eagerly():
        add_to_collection(loss_collection, loss)


def _floats(labels: Any, like: Any) -> Any:
    return tl.cast(labels, tl.convert_to_tensor(like).dtype)


def absolute_difference(labels: Any, predictions: Any, *args: Any, **kwargs: Any) -> Any:
    return compute_weighted_loss(abs(predictions - _floats(labels, predictions)), *args, **kwargs)


def mean_squared_error(labels: Any, predictions: Any, *args: Any, **kwargs: Any) -> Any:
    errors = tl.square(predictions - _floats(labels, predictions))
    return compute_weighted_loss(errors, *args, **kwargs)


def sparse_softmax_cross_entropy(labels: Any, logits: Any, *args: Any, **kwargs: Any) -> Any:
    labels = tl.reshape(labels, tl.shape(logits)[:-1])
    losses = tl.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)
    return compute_weighted_loss(losses, *args, **kwargs)


def softmax_cross_entropy(
    onehot_labels: Any, logits: Any, weights: Any = 1.0, label_smoothing: float = 0, **kwargs: Any
) -> Any:
    labels = tl.stop_gradient(_floats(onehot_labels, logits))
    labels += label_smoothing * (1 / _floats(tl.shape(labels)[-1], logits) - labels)
    losses = tl.nn.softmax_cross_entropy_with_logits(labels, logits)
    return compute_weighted_loss(losses, weights, **kwargs)


def sigmoid_cross_entropy(
    multi_class_labels: Any,
    logits: Any,
    weights: Any = 1.0,
    label_smoothing: float = 0,
    **kwargs: Any,
) -> Any:
    labels = _floats(multi_class_labels, logits)
    labels += label_smoothing * (0.5 - labels)
    losses = tl.nn.sigmoid_cross_entropy_with_logits(labels, logits)
    return compute_weighted_loss(losses, weights, **kwargs)


def get_losses(scope: str | None = None, loss_collection: str = GraphKeys.LOSSES) -> list[Any]:
    return get_collection(loss_collection, scope)


def get_regularization_losses(scope: str | None = None) -> list[Any]:
    return get_collection(GraphKeys.REGULARIZATION_LOSSES, scope)


def get_regularization_loss(scope: str | None = None) -> Any:
    return tl.add_n(get_regularization_losses(scope) or [0.0])


def get_total_loss(add_regularization_losses: bool = True, scope: str | None = None) -> Any:
    penalties = get_regularization_losses(scope) if add_regularization_losses else []
    return tl.add_n(get_losses(scope) + penalties)
