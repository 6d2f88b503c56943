"""The rest of `tf.image`: colours, random augmentation, and measures."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

import tensorlet as tl
from tensorlet.core import dtypes
from tensorlet.core.dispatch import convert, raw
from tensorlet.core.errors import InvalidValueError
from tensorlet.image import _as_floats, _images, convert_image_dtype
from tensorlet.models.objects.ragged import require
from tensorlet.random import _seed_pair

Name = str | None
Uniform = Callable[..., Any]

_PIXEL_AXES = [-3, -2, -1]
_TO_YUV = [
    [0.299, -0.14714119, 0.61497538],
    [0.587, -0.28886916, -0.51496512],
    [0.114, 0.43601035, -0.10001026],
]
_TO_YIQ = [
    [0.299, 0.59590059, 0.2115],
    [0.587, -0.27455667, -0.52273617],
    [0.114, -0.32134392, 0.31119955],
]
_FROM_YIQ = [
    [1, 1, 1],
    [0.95598634, -0.27201283, -1.10674021],
    [0.6208248, -0.64720424, 1.70423049],
]
"""TensorFlow's, which is the inverse only to four digits."""


def _recolored(matrix: Any) -> Callable[[Any], Any]:
    def recolor(images: Any) -> Any:
        x = convert(images)
        return tl.tensordot(x, np.asarray(matrix, x.dtype.dtype), 1)

    return recolor


rgb_to_yuv, yuv_to_rgb = _recolored(_TO_YUV), _recolored(np.linalg.inv(_TO_YUV))
rgb_to_yiq, yiq_to_rgb = _recolored(_TO_YIQ), _recolored(_FROM_YIQ)


def adjust_hue(image: Any, delta: Any, name: Name = None) -> Any:
    x, dtype = _as_floats(image)
    return convert_image_dtype(raw.AdjustHue(x, delta), dtype, name=name)


def adjust_saturation(image: Any, saturation_factor: Any, name: Name = None) -> Any:
    x, dtype = _as_floats(image)
    return convert_image_dtype(raw.AdjustSaturation(x, saturation_factor), dtype, name=name)


def adjust_gamma(image: Any, gamma: Any = 1, gain: Any = 1) -> Any:
    x, dtype = _as_floats(image)
    return convert_image_dtype(gain * x**gamma, dtype, saturate=True)


def adjust_jpeg_quality(
    image: Any, jpeg_quality: Any, dct_method: str = "", name: Name = None
) -> Any:
    x = convert(image)
    pixels = convert_image_dtype(x, dtypes.uint8, saturate=True)
    encoded = raw.EncodeJpegVariableQuality(pixels, jpeg_quality)
    decoded = tl.image.decode_jpeg(encoded, x.shape[-1] or 0, dct_method=dct_method)
    return convert_image_dtype(decoded, x.dtype, saturate=True)


def _augmentation(change: Callable[..., Any]) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """The stateful and the stateless form of `change(uniform, ...)`. Each takes a seed last."""
    own = list(inspect.signature(change).parameters.values())[1:]
    seed = inspect.Parameter("seed", inspect.Parameter.POSITIONAL_OR_KEYWORD, default=None)
    signature = inspect.Signature([*own, seed])

    def form(uniform: Uniform) -> Callable[..., Any]:
        def augment(*args: Any, **kwargs: Any) -> Any:
            given = signature.bind(*args, **kwargs).arguments
            return change(functools.partial(uniform, seed=given.pop("seed", None)), **given)

        augment.__signature__ = signature  # type: ignore[attr-defined]
        return augment

    return form(tl.random.uniform), form(tl.random.stateless_uniform)


def _between(uniform: Uniform, lower: Any, upper: Any, dtype: Any = dtypes.float32) -> Any:
    if isinstance(lower, int | float) and isinstance(upper, int | float) and lower > upper:
        raise InvalidValueError(f"the range from {lower} to {upper} is empty")
    return uniform([], minval=lower, maxval=upper, dtype=dtype)


def _brightness(uniform: Uniform, image: Any, max_delta: Any) -> Any:
    return tl.image.adjust_brightness(image, _between(uniform, -max_delta, max_delta))


def _contrast(uniform: Uniform, image: Any, lower: Any, upper: Any) -> Any:
    return tl.image.adjust_contrast(image, _between(uniform, lower, upper))


def _hue(uniform: Uniform, image: Any, max_delta: Any) -> Any:
    return adjust_hue(image, _between(uniform, -max_delta, max_delta))


def _saturation(uniform: Uniform, image: Any, lower: Any, upper: Any) -> Any:
    return adjust_saturation(image, _between(uniform, lower, upper))


def _quality(uniform: Uniform, image: Any, min_jpeg_quality: int, max_jpeg_quality: int) -> Any:
    quality = _between(uniform, min_jpeg_quality, max_jpeg_quality, dtypes.int32)
    return adjust_jpeg_quality(image, quality)


def _flip(axis: int, uniform: Uniform, image: Any) -> Any:
    x = convert(image)
    if x.rank == 4:
        is_flipped = (uniform([tl.shape(x)[0]]) > 0.5)[:, None, None, None]
    else:
        is_flipped = uniform([]) < 0.5
    return tl.where(is_flipped, tl.reverse(x, [axis]), x)


def _crop(uniform: Uniform, value: Any, size: Any) -> Any:
    size = convert(list(size) if isinstance(size, tl.TensorShape) else size, dtypes.int32)
    places = tl.shape(value) - size + 1
    require(places > 0, "the crop is larger than the tensor")
    offsets = uniform(tl.shape(size), maxval=dtypes.int32.max, dtype=dtypes.int32) % places
    return tl.slice(value, offsets, size)


random_brightness, stateless_random_brightness = _augmentation(_brightness)
random_contrast, stateless_random_contrast = _augmentation(_contrast)
random_crop, stateless_random_crop = _augmentation(_crop)
random_hue, stateless_random_hue = _augmentation(_hue)
random_jpeg_quality, stateless_random_jpeg_quality = _augmentation(_quality)
random_saturation, stateless_random_saturation = _augmentation(_saturation)
random_flip_left_right, stateless_random_flip_left_right = _augmentation(
    functools.partial(_flip, -2)
)
random_flip_up_down, stateless_random_flip_up_down = _augmentation(functools.partial(_flip, -3))


def sample_distorted_bounding_box(
    image_size: Any, bounding_boxes: Any, seed: int = 0, min_object_covered: Any = 0.1, **attrs: Any
) -> Any:
    attrs["seed"], attrs["seed2"] = _seed_pair(seed) if seed else (0, 0)
    return raw.SampleDistortedBoundingBoxV2(image_size, bounding_boxes, min_object_covered, **attrs)


def stateless_sample_distorted_bounding_box(
    image_size: Any, bounding_boxes: Any, seed: Any, min_object_covered: Any = 0.1, **attrs: Any
) -> Any:
    inputs = image_size, bounding_boxes, min_object_covered, seed
    return raw.StatelessSampleDistortedBoundingBox(*inputs, **attrs)


def extract_patches(
    images: Any, sizes: Any, strides: Any, rates: Any, padding: str, name: Name = None
) -> Any:
    attrs = {"ksizes": sizes, "strides": strides, "rates": rates, "padding": padding}
    return raw.ExtractImagePatches(images, **attrs, name=name)


def extract_image_patches(
    images: Any, ksizes: Any, strides: Any, rates: Any, padding: str, name: Name = None
) -> Any:
    return extract_patches(images, ksizes, strides, rates, padding, name)


def draw_bounding_boxes(images: Any, boxes: Any, colors: Any = None, name: Name = None) -> Any:
    if colors is None:
        return raw.DrawBoundingBoxes(images, boxes, name=name)
    return raw.DrawBoundingBoxesV2(images, boxes, colors, name=name)


def non_max_suppression_overlaps(
    overlaps: Any,
    scores: Any,
    max_output_size: Any,
    overlap_threshold: Any = 0.5,
    score_threshold: Any = float("-inf"),
    name: Name = None,
) -> Any:
    limits = max_output_size, overlap_threshold, score_threshold
    return raw.NonMaxSuppressionWithOverlaps(overlaps, scores, *limits, name=name)


def image_gradients(image: Any) -> tuple[Any, Any]:
    x = convert(image)
    down = tl.pad(x[:, 1:] - x[:, :-1], [[0, 0], [0, 1], [0, 0], [0, 0]])
    return down, tl.pad(x[:, :, 1:] - x[:, :, :-1], [[0, 0], [0, 0], [0, 1], [0, 0]])


def sobel_edges(image: Any) -> Any:
    x = tl.pad(image, [[0, 0], [1, 1], [1, 1], [0, 0]], "REFLECT")
    down, right = x[:, 2:] - x[:, :-2], x[:, :, 2:] - x[:, :, :-2]
    down = down[:, :, :-2] + 2 * down[:, :, 1:-1] + down[:, :, 2:]
    return tl.stack([down, right[:, :-2] + 2 * right[:, 1:-1] + right[:, 2:]], -1)


def total_variation(images: Any, name: Name = None) -> Any:
    x = _images(images)
    steps = x[..., 1:, :, :] - x[..., :-1, :, :], x[..., 1:, :] - x[..., :-1, :]
    return tl.add_n([tl.reduce_sum(abs(step), _PIXEL_AXES) for step in steps], name)


def _comparable(a: Any, b: Any, max_val: Any) -> list[Any]:
    a = convert(a)
    return [convert_image_dtype(x, dtypes.float32) for x in (a, b, tl.cast(max_val, a.dtype))]


def psnr(a: Any, b: Any, max_val: Any, name: Name = None) -> Any:
    a, b, peak = _comparable(a, b, max_val)
    error = tl.reduce_mean(tl.square(a - b), _PIXEL_AXES)
    return (20 * tl.math.log(peak) - 10 * tl.math.log(error)) / float(np.log(10))


def ssim(
    img1: Any,
    img2: Any,
    max_val: Any,
    filter_size: int = 11,
    filter_sigma: float = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
    return_index_map: bool = False,
) -> Any:
    a, b, peak = _comparable(img1, img2, max_val)
    bell = np.exp(-0.5 * ((np.arange(filter_size) - (filter_size - 1) / 2) / filter_sigma) ** 2)
    window = (np.outer(bell, bell) / bell.sum() ** 2).astype(np.float32)[..., None, None]

    def local_mean(x: Any) -> Any:
        shape = tl.shape(x)
        batch = tl.reshape(x, [-1, shape[-3], shape[-2], shape[-1]])
        means = tl.nn.depthwise_conv2d(batch, tl.tile(window, [1, 1, shape[-1], 1]), 1, "VALID")
        return tl.reshape(means, tl.concat([shape[:-3], tl.shape(means)[1:]], 0))

    mean_a, mean_b = local_mean(a), local_mean(b)
    product, squares = 2 * mean_a * mean_b, tl.square(mean_a) + tl.square(mean_b)
    c1, c2 = tl.square(k1 * peak), tl.square(k2 * peak)
    covariance = 2 * local_mean(a * b) - product
    variances = local_mean(tl.square(a) + tl.square(b)) - squares
    index = (product + c1) / (squares + c1) * (covariance + c2) / (variances + c2)
    return tl.reduce_mean(index, -1 if return_index_map else _PIXEL_AXES)
