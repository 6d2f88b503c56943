"""Cross-entropies, and the encodings of their targets."""

from typing import Any

from keras.src.backend import config

import tensorlet as tl
from keras_tensorlet.src.ops import numpy as knp
from keras_tensorlet.src.ops.nn.activations import log_softmax
from keras_tensorlet.src.ops.tensors import as_float, axes_of, cast, convert_to_tensor, promote
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidValueError


def one_hot(
    x: Any, num_classes: Any, axis: int = -1, dtype: Any = None, sparse: bool = False
) -> Any:
    x = convert_to_tensor(x, sparse=sparse)
    x = x if x.dtype is tl.int64 else cast(x, "int32")
    hot = raw.OneHot(x, cast(num_classes, "int32"), cast(1, dtype), cast(0, dtype))
    return knp.moveaxis(hot, -1, axis)


def multi_hot(
    x: Any, num_classes: Any, axis: int = -1, dtype: Any = None, sparse: bool = False
) -> Any:
    x = convert_to_tensor(x)
    return knp.max(one_hot(x, num_classes, axis, dtype, sparse), 1 if x.ndim > 1 else 0, initial=0)


def _require_same_shape(target: Any, dims: Any, output: Any, exception: str = "") -> None:
    if target.ndim != len(dims):
        what = "rank (ndim)"
    elif not target.shape.is_compatible_with(dims):
        what = "shape"
    else:
        return
    raise InvalidValueError(
        f"Arguments `target` and `output` must have the same {what}{exception}. "
        f"Received: target.shape={tuple(target.shape)}, output.shape={tuple(output.shape)}"
    )


def _logits(output: Any, from_logits: bool, axis: int) -> Any:
    """What a softmax along `axis` would turn into these probabilities, if that is known."""
    if not output.ndim:
        raise InvalidValueError("Argument `output` must be at least rank 1, but is a scalar")
    logits, axes = getattr(output, "_softmax_of", (None, None))
    if axes == axes_of(output, axis):
        return logits
    return output if from_logits else None


def _clipped(probabilities: Any) -> Any:
    return tl.clip_by_value(probabilities, config.epsilon(), 1 - config.epsilon())


def categorical_crossentropy(
    target: Any, output: Any, from_logits: bool = False, axis: int = -1
) -> Any:
    output = as_float(output)
    target, logits = cast(target, output.dtype), _logits(output, from_logits, axis)
    _require_same_shape(target, output.shape, output)
    if logits is not None:
        return -knp.sum(target * log_softmax(logits, axis), axis)
    probabilities = _clipped(output / knp.sum(output, axis, keepdims=True))
    return -knp.sum(target * tl.math.log(probabilities), axis)


def sparse_categorical_crossentropy(
    target: Any, output: Any, from_logits: bool = False, axis: int = -1
) -> Any:
    output, target = as_float(output), cast(target, "int64")
    logits = _logits(output, from_logits, axis)
    logits = knp.moveaxis(tl.math.log(_clipped(output)) if logits is None else logits, axis, -1)
    if target.ndim == output.ndim and target.shape[axis] == 1:
        target = tl.squeeze(target, axis)
    _require_same_shape(target, logits.shape[:-1], output, " up until the last dimension")
    return tl.nn.sparse_softmax_cross_entropy_with_logits(target, logits)


def binary_crossentropy(target: Any, output: Any, from_logits: bool = False) -> Any:
    output = as_float(output)
    target = cast(target, output.dtype)
    _require_same_shape(target, output.shape, output)
    logits = getattr(output, "_sigmoid_of", output if from_logits else None)
    if logits is not None:
        return tl.nn.sigmoid_cross_entropy_with_logits(target, logits)
    output = _clipped(output)
    return -(target * tl.math.log(output) + (1 - target) * tl.math.log(1 - output))


def psnr(x1: Any, x2: Any, max_val: Any) -> Any:
    x1, x2 = promote(x1, x2, floating=True)
    if not x1.shape.is_compatible_with(x2.shape):
        raise InvalidValueError(f"Input shapes {x1.shape} and {x2.shape} must match for PSNR")
    return 20 * knp.log10(cast(max_val, x1.dtype)) - 10 * knp.log10(knp.mean(tl.square(x1 - x2)))
