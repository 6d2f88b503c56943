"""Colour spaces and small filters."""

from typing import Any

import numpy as np

import tensorlet as tl
from keras_tensorlet.src.ops import numpy as knp
from keras_tensorlet.src.ops.layout import image_batch
from keras_tensorlet.src.ops.tensors import apply, as_float, cast, shape
from tensorlet.core.errors import InvalidValueError

_LUMA = (0.2989, 0.5870, 0.1140)
_SOBEL_DOWN = np.outer([-1, 0, 1], [1, 2, 1])


def rgb_to_grayscale(images: Any, data_format: str | None = None) -> Any:
    x, restore = image_batch(images, data_format)
    if x.shape[-1] not in (1, 3):
        raise InvalidValueError(
            f"Invalid channel size: expected 3 (RGB) or 1 (Grayscale). The images are {x.spec}"
        )
    if x.shape[-1] == 1:
        return restore(x)
    colours = as_float(x)
    return restore(cast(knp.sum(colours * cast(_LUMA, colours.dtype), -1, keepdims=True), x.dtype))


def _in_other_space(op_type: str, images: Any, data_format: str | None) -> Any:
    x, restore = image_batch(images, data_format)
    if not x.dtype.is_floating:
        raise InvalidValueError(f"Invalid images dtype: expected float dtype, not {x.dtype}")
    return restore(apply(op_type, [x]))


def rgb_to_hsv(images: Any, data_format: str | None = None) -> Any:
    return _in_other_space("RGBToHSV", images, data_format)


def hsv_to_rgb(images: Any, data_format: str | None = None) -> Any:
    return _in_other_space("HSVToRGB", images, data_format)


def _filtered(x: Any, kernel: Any, padding: str) -> Any:
    """Every channel under the same [height, width] filter."""
    filters = knp.tile(cast(kernel, x.dtype)[:, :, None, None], [1, 1, shape(x)[-1], 1])
    return tl.nn.depthwise_conv2d(x, filters, [1, 1, 1, 1], padding)


def gaussian_blur(
    images: Any, kernel_size: Any = (3, 3), sigma: Any = (1.0, 1.0), data_format: str | None = None
) -> Any:
    x, restore = image_batch(images, data_format)
    y = as_float(x)
    for axis in (0, 1):
        size = cast(kernel_size[axis], "float32")
        distances = (tl.range(size) - (size - 1) / 2) / cast(sigma[axis], "float32")
        y = _filtered(y, tl.expand_dims(tl.nn.softmax(-tl.square(distances) / 2), 1 - axis), "SAME")
    return restore(cast(y, x.dtype))


def sobel_edges(images: Any, data_format: str | None = None) -> Any:
    x, restore = image_batch(images, data_format)
    x = knp.pad(as_float(x), [[0, 0], [1, 1], [1, 1], [0, 0]], "reflect")
    return tl.stack([restore(_filtered(x, k, "VALID")) for k in (_SOBEL_DOWN, _SOBEL_DOWN.T)], -1)
