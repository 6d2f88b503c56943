"""Resampling to another size."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorlet as tl
from keras_tensorlet.src.ops import numpy as knp
from keras_tensorlet.src.ops.layout import image_batch, require_one_of
from keras_tensorlet.src.ops.tensors import (
    as_float,
    cast,
    convert_to_tensor,
    shape,
    vector,
    widened,
)
from tensorlet.core.errors import InvalidValueError

_INTERPOLATIONS = ("bilinear", "nearest", "lanczos3", "lanczos5", "bicubic", "area")
_LEAST_TOTAL_WEIGHT = 1000 * 2.0**-23


def resize(
    images: Any,
    size: Any,
    interpolation: str = "bilinear",
    antialias: bool = False,
    crop_to_aspect_ratio: bool = False,
    pad_to_aspect_ratio: bool = False,
    fill_mode: str = "constant",
    fill_value: Any = 0.0,
    data_format: str | None = None,
) -> Any:
    require_one_of("interpolation", interpolation, _INTERPOLATIONS)
    require_one_of("fill_mode", fill_mode, ["constant"])
    if crop_to_aspect_ratio and pad_to_aspect_ratio:
        raise InvalidValueError(
            "Only one of `pad_to_aspect_ratio` & `crop_to_aspect_ratio` can be `True`."
        )
    if len(size) != 2:
        raise InvalidValueError(f"`size` must be a tuple of two elements, not {size}")
    x, restore = image_batch(images, data_format)
    size = cast(vector(size), "int32")
    if crop_to_aspect_ratio or pad_to_aspect_ratio:
        own = tl.shape(x)[1:3]
        fitting = own[::-1] * size // size[::-1]
        if crop_to_aspect_ratio:
            kept = tl.maximum(tl.minimum(own, fitting), 1)
            start = (own - kept) // 2
            x = x[:, start[0] : start[0] + kept[0], start[1] : start[1] + kept[1]]
        else:
            margins = tl.pad(tl.maximum(fitting - own, 0) // 2, [[1, 1]])
            x = knp.pad(x, margins[:, None], constant_values=fill_value)
    return restore(tl.image.resize(x, size, interpolation, antialias=antialias))


def _triangle(distance: Any) -> Any:
    return tl.maximum(1 - distance, 0)


def _keys_cubic(d: Any) -> Any:
    near, far = (1.5 * d - 2.5) * d * d + 1, ((2.5 - 0.5 * d) * d - 4) * d + 2
    return tl.where(d < 1, near, tl.where(d < 2, far, 0))


def _lanczos(radius: int) -> Callable[[Any], Any]:
    return lambda d: tl.where(d > radius, 0, knp.sinc(d) * knp.sinc(d / radius))


_KERNELS = {
    **dict.fromkeys(("linear", "bilinear", "trilinear"), _triangle),
    **dict.fromkeys(("cubic", "bicubic", "tricubic"), _keys_cubic),
    "lanczos3": _lanczos(3),
    "lanczos5": _lanczos(5),
}


def scale_and_translate(
    images: Any,
    output_shape: Sequence[int],
    scale: Any,
    translation: Any,
    spatial_dims: Sequence[int],
    method: str,
    antialias: bool = True,
) -> Any:
    """One matrix of weights for each axis, since the op of this name resamples just two."""
    require_one_of("method", method, _KERNELS)
    images = convert_to_tensor(images)
    x = widened(as_float(images))
    for axis, factor, shift in zip(spatial_dims, cast(scale, x.dtype), cast(translation, x.dtype)):
        length = cast(shape(x)[axis], x.dtype)
        sampled = (knp.arange(output_shape[axis], dtype=x.dtype) + 0.5 - shift) / factor
        distances = tl.abs(sampled - (tl.range(length)[:, None] + 0.5))
        weights = _KERNELS[method](distances * tl.minimum(factor, 1) if antialias else distances)
        total = knp.sum(weights, 0)
        counts = (tl.abs(total) > _LEAST_TOTAL_WEIGHT) & (sampled >= 0) & (sampled <= length)
        weights = tl.where(counts, tl.math.divide_no_nan(weights, total), 0)
        x = knp.moveaxis(knp.matmul(knp.moveaxis(x, axis, -1), weights), -1, axis)
    return cast(x, as_float(images).dtype)
