"""Keras's helpers between picture files, Pillow's images and arrays."""

import io
from pathlib import Path
from typing import Any

import numpy as np

from tensorlet.compat._keras.applications import channel_axis
from tensorlet.core.errors import InvalidValueError, listing

_MODES = {"grayscale": ("L", "I;16", "I"), "rgb": ("RGB",), "rgba": ("RGBA",)}
"""Pillow's modes that need no conversion; any other is converted to the first."""
_FILTERS = ("nearest", "bilinear", "bicubic", "hamming", "box", "lanczos")


def load_img(
    path: Any,
    color_mode: Any = "rgb",
    target_size: Any = None,
    interpolation: str = "nearest",
    keep_aspect_ratio: bool = False,
    *,
    grayscale: bool = False,
) -> Any:
    """A Pillow image, resized to `target_size` (height, width)."""
    from PIL import Image

    color_mode = "grayscale" if grayscale or color_mode is True else color_mode or "rgb"
    for value, choices in (color_mode, _MODES), (interpolation, _FILTERS):
        if value not in choices:
            raise InvalidValueError(f"{value!r} is not one of {listing(choices)}")
    picture: Any = Image.open(
        path if hasattr(path, "read") else io.BytesIO(Path(path).read_bytes())
    )
    if picture.mode not in _MODES[color_mode]:
        picture = picture.convert(_MODES[color_mode][0])
    size = picture.size if target_size is None else (target_size[1], target_size[0])
    if picture.size == size:
        return picture
    box = _middle(picture.size, size) if keep_aspect_ratio else None
    return picture.resize(size, Image.Resampling[interpolation.upper()], box)


def _middle(size: tuple[int, int], target: tuple[int, int]) -> tuple[int, ...]:
    """The largest centred box with the target's proportions."""
    width = min(size[0], size[1] * target[0] // target[1])
    height = min(size[1], size[0] * target[1] // target[0])
    left, top = (size[0] - width) // 2, (size[1] - height) // 2
    return left, top, left + width, top + height


def img_to_array(img: Any, data_format: str | None = None, dtype: Any = None) -> Any:
    """An array of rank 3, by default in float32 with the channels last."""
    array = np.asarray(img, dtype or np.float32)
    if array.ndim not in (2, 3):
        raise InvalidValueError(f"a picture has two or three axes, not the shape {array.shape}")
    return np.moveaxis(np.atleast_3d(array), -1, channel_axis(data_format))


def array_to_img(
    x: Any, data_format: str | None = None, scale: bool = True, dtype: Any = None
) -> Any:
    """A Pillow image. With `scale`, the values are stretched to run from 0 to 255."""
    from PIL import Image

    array = np.array(x, dtype or np.float32)
    if array.ndim != 3 or array.shape[channel_axis(data_format)] not in (1, 3, 4):
        raise InvalidValueError(f"the shape {array.shape} is not of 1, 3 or 4 channels of pixels")
    array = np.moveaxis(array, channel_axis(data_format), -1)
    if scale:
        array = array - array.min()
        array = array / (array.max() or 1) * 255
    if array.shape[-1] > 1:
        return Image.fromarray(array.astype(np.uint8))
    return Image.fromarray(array[..., 0].astype(np.int32 if array.max() > 255 else np.uint8))
