"""How each family of Keras applications prepares pixels that run from 0 to 255."""

from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.dispatch import Symbol, raw
from tensorlet.core.errors import InvalidValueError
from tensorlet.models.objects.tensors import as_tensorflow

# The divisor, then each channel's mean and deviation on ImageNet. Caffe's are in BGR order.
_MODES: dict[str, tuple[float, list[float], list[float]]] = {
    "caffe": (1, [103.939, 116.779, 123.68], [1]),
    "tf": (127.5, [1], [1]),
    "torch": (255, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
}


def preprocess_input(x: Any, data_format: str | None = None, mode: str = "caffe") -> Any:
    """As in Keras, an array of floats is changed in place."""
    if mode not in _MODES:
        raise InvalidValueError(f"mode must be 'caffe', 'tf' or 'torch', not {mode!r}")
    divisor, mean, deviation = _MODES[mode]
    axis = channel_axis(data_format)
    shape = (-1, 1, 1) if axis == -3 else (-1,)
    if isinstance(x, Symbol):
        x = x if x.dtype.is_floating else raw.Cast(x, DstT=dtypes.float32)
        x = raw.ReverseV2(x, [axis]) if mode == "caffe" else x
        scaled: Any = raw.RealDiv(x, divisor)
        return as_tensorflow((scaled - np.reshape(mean, shape)) / np.reshape(deviation, shape))
    x = np.asarray(x)
    if x.dtype.kind != "f" or not x.flags.writeable:
        x = x.astype(x.dtype if x.dtype.kind == "f" else np.float32)
    x = np.flip(x, axis) if mode == "caffe" else x
    x /= divisor
    x -= np.array(mean, x.dtype).reshape(shape)
    x /= np.array(deviation, x.dtype).reshape(shape)
    return x


def channel_axis(data_format: str | None) -> int:
    if data_format not in (None, "channels_last", "channels_first"):
        raise InvalidValueError(f"{data_format!r} is not channels_last or channels_first")
    return -3 if data_format == "channels_first" else -1


def like_caffe(x: Any, data_format: str | None = None) -> Any:
    return preprocess_input(x, data_format, "caffe")


def like_inception(x: Any, data_format: str | None = None) -> Any:
    return preprocess_input(x, data_format, "tf")


def like_torch(x: Any, data_format: str | None = None) -> Any:
    return preprocess_input(x, data_format, "torch")


def unchanged(x: Any, data_format: str | None = None) -> Any:
    """These models scale their pixels themselves."""
    return x
