"""Keras's `data_format` and other options, for ops that take channels last."""

from collections.abc import Callable, Collection
from typing import Any

from keras.src.backend.common.standardization import standardize_data_format

from keras_tensorlet.src.ops.numpy import moveaxis
from keras_tensorlet.src.ops.tensors import convert_to_tensor
from tensorlet.core.errors import InvalidValueError


def channels_last(x: Any, data_format: Any, axis: int = 1) -> tuple[Any, Callable[[Any], Any]]:
    """`x` with its channels last, and what puts a result's back. `axis` is their other place."""
    if standardize_data_format(data_format) == "channels_last":
        return convert_to_tensor(x), lambda y: y
    return moveaxis(x, axis, -1), lambda y: moveaxis(y, -1, axis)


def image_batch(images: Any, data_format: Any) -> tuple[Any, Callable[[Any], Any]]:
    """One image or several as a batch with channels last, and what undoes that for a result."""
    images = convert_to_tensor(images)
    if images.ndim not in (3, 4):
        raise InvalidValueError(
            "Invalid images rank: expected rank 3 (single image) or rank 4 (batch of images). "
            f"Received input with shape: images.shape={tuple(images.shape)}"
        )
    if images.ndim == 4:
        return channels_last(images, data_format)
    batch, restore = channels_last(images[None], data_format)
    return batch, lambda y: restore(y)[0]


def require_one_of(name: str, value: Any, choices: Collection[str]) -> None:
    if value not in choices:
        raise InvalidValueError(
            f"Invalid value for argument `{name}`. Expected one of {tuple(choices)}. "
            f"Received: {name}={value}"
        )
