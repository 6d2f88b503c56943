"""Ops on images, with the names and arguments of `tf.image`.

An image is [height, width, channels]; a batch has one more axis in front.
"""

from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.dispatch import convert, raw
from tensorlet.core.errors import InvalidTypeError, InvalidValueError
from tensorlet.everyday import support as _support
from tensorlet.io import decode_image as decode_image
from tensorlet.io import decode_jpeg as decode_jpeg
from tensorlet.io import decode_png as decode_png
from tensorlet.io import encode_jpeg as encode_jpeg
from tensorlet.io import encode_png as encode_png
from tensorlet.ops.gradient_support import cast as _cast
from tensorlet.ops.gradient_support import dim_of as _dim_of

_HEIGHT, _WIDTH, _CHANNELS = -3, -2, -1

_FILTER_KERNELS = {"bilinear": "triangle", "bicubic": "keyscubic"}


class ResizeMethod:
    """The values of `method`."""

    BILINEAR = "bilinear"
    NEAREST_NEIGHBOR = "nearest"
    BICUBIC = "bicubic"
    AREA = "area"
    LANCZOS3 = "lanczos3"
    LANCZOS5 = "lanczos5"
    GAUSSIAN = "gaussian"
    MITCHELLCUBIC = "mitchellcubic"


def _images(value: Any) -> Any:
    x = convert(value)
    if x.rank not in (3, 4):
        raise InvalidValueError(
            f"expected an image of rank 3 or a batch of rank 4, not {x.spec}"
            + ("; tl.ensure_shape can state the rank" if x.rank is None else "")
        )
    return x


def _extent(x: Any) -> tuple[Any, Any]:
    return _dim_of(x, _HEIGHT), _dim_of(x, _WIDTH)


def _float_vector(values: Any) -> Any:
    return _cast(convert(list(values)), dtypes.float32)


def resize(
    images: Any,
    size: Any,
    method: str = ResizeMethod.BILINEAR,
    preserve_aspect_ratio: bool = False,
    antialias: bool = False,
    name: str | None = None,
) -> Any:
    """Images of `size` (height, width), in float32 unless the method is "nearest".

    With `preserve_aspect_ratio`, they are as large as fits within `size`.
    """
    methods = [value for key, value in vars(ResizeMethod).items() if key.isupper()]
    _support.require_choice("method", method, methods)
    x, size = _images_and_size(images, size, preserve_aspect_ratio)
    if x.rank == 3:
        resized = _resize_batch(raw.ExpandDims(x, 0), size, method, antialias)
        return raw.Squeeze(resized, squeeze_dims=[0], name=name)
    return _support.named(_resize_batch(x, size, method, antialias), name)


def _images_and_size(images: Any, size: Any, preserve_aspect_ratio: bool) -> tuple[Any, Any]:
    x = _images(images)
    size = _cast(convert(_support.as_vector(size), dtypes.int32, beside=x), dtypes.int32)
    if size.spec.shape not in (None, (None,), (2,)):
        raise InvalidValueError(f"size is a height and a width, not {size.spec}")
    if preserve_aspect_ratio:
        extent = _float_vector(_extent(x))
        scale = raw.Min(_cast(size, dtypes.float32) / extent, 0)
        size = raw.Maximum(_cast(raw.Round(scale * extent), dtypes.int32), 1)
    return x, size


def _resize_batch(x: Any, size: Any, method: str, antialias: bool) -> Any:
    if method == "nearest":
        return raw.ResizeNearestNeighbor(x, size, half_pixel_centers=True)
    if method == "area":
        return raw.ResizeArea(x, size)
    if method in _FILTER_KERNELS and not antialias:
        op = raw.ResizeBilinear if method == "bilinear" else raw.ResizeBicubic
        return op(x, size, half_pixel_centers=True)
    scale = _cast(size, dtypes.float32) / _float_vector(_extent(x))
    kernel = _FILTER_KERNELS.get(method, method)
    return raw.ScaleAndTranslate(
        x, size, scale, [0.0, 0.0], kernel_type=kernel, antialias=antialias
    )


def resize_with_pad(
    image: Any,
    target_height: Any,
    target_width: Any,
    method: str = ResizeMethod.BILINEAR,
    antialias: bool = False,
) -> Any:
    """Resizes to fit the target without distortion, and centres the result on zeros."""
    x = _images(image)
    extent, target = _float_vector(_extent(x)), _float_vector((target_height, target_width))
    fitted = extent / raw.Max(extent / target, 0)
    offsets = raw.Maximum(_cast(raw.Floor((target - fitted) / 2), dtypes.int32), 0)
    resized = resize(x, _cast(raw.Floor(fitted), dtypes.int32), method, antialias=antialias)
    return pad_to_bounding_box(resized, offsets[0], offsets[1], target_height, target_width)


def crop_to_bounding_box(
    image: Any, offset_height: Any, offset_width: Any, target_height: Any, target_width: Any
) -> Any:
    """The box with this top left corner and size, which must lie inside the image."""
    x = _images(image)
    if any(isinstance(length, int) and length < 1 for length in (target_height, target_width)):
        raise InvalidValueError(f"cannot crop to {target_height} by {target_width} pixels")
    begin, size = [0, offset_height, offset_width, 0], [-1, target_height, target_width, -1]
    return raw.Slice(x, begin[-x.rank :], size[-x.rank :])


def pad_to_bounding_box(
    image: Any, offset_height: Any, offset_width: Any, target_height: Any, target_width: Any
) -> Any:
    """The image at this offset, on zeros of the target size."""
    x = _images(image)
    height, width = _extent(x)
    rows = [offset_height, target_height - offset_height - height]
    columns = [offset_width, target_width - offset_width - width]
    return raw.Pad(x, [[0, 0], rows, columns, [0, 0]][-x.rank :])


def resize_with_crop_or_pad(image: Any, target_height: Any, target_width: Any) -> Any:
    """The middle of the image, or the image in the middle of zeros, at the target size."""
    x = _images(image)
    extent, target = convert(list(_extent(x))), convert([target_height, target_width])
    cut, added = (
        raw.Maximum(difference // 2, 0) for difference in (extent - target, target - extent)
    )
    kept = raw.Minimum(extent, target)
    x = crop_to_bounding_box(x, cut[0], cut[1], kept[0], kept[1])
    return pad_to_bounding_box(x, added[0], added[1], target_height, target_width)


def central_crop(image: Any, central_fraction: float) -> Any:
    """This fraction of the height and of the width, from the middle."""
    if not 0 < central_fraction <= 1:
        raise InvalidValueError(f"central_fraction must be in (0, 1], but is {central_fraction}")
    x = _images(image)
    extent = convert(list(_extent(x)))
    exact = _cast(extent, dtypes.float64)
    start = _cast((exact - exact * central_fraction) / 2, dtypes.int32)
    size = extent - 2 * start
    return crop_to_bounding_box(x, start[0], start[1], size[0], size[1])


def crop_and_resize(
    image: Any,
    boxes: Any,
    box_indices: Any,
    crop_size: Any,
    method: str = "bilinear",
    extrapolation_value: float = 0.0,
    name: str | None = None,
) -> Any:
    """Each box [top, left, bottom, right], in fractions, of its image in a batch, resized."""
    attrs = {"method": method, "extrapolation_value": extrapolation_value}
    return raw.CropAndResize(image, boxes, box_indices, crop_size, **attrs, name=name)


def flip_left_right(image: Any) -> Any:
    """Reverses the columns."""
    return raw.ReverseV2(_images(image), [_WIDTH])


def flip_up_down(image: Any) -> Any:
    """Reverses the rows."""
    return raw.ReverseV2(_images(image), [_HEIGHT])


def transpose(image: Any, name: str | None = None) -> Any:
    """Swaps rows and columns."""
    x = _images(image)
    return raw.Transpose(x, [1, 0, 2] if x.rank == 3 else [0, 2, 1, 3], name=name)


def rot90(image: Any, k: int = 1, name: str | None = None) -> Any:
    """Turns anticlockwise by `k` quarters."""
    turns = int(k) % 4
    x = raw.ReverseV2(_images(image), [[], [_WIDTH], [_HEIGHT, _WIDTH], [_HEIGHT]][turns])
    return transpose(x, name) if turns % 2 else _support.named(x, name)


def convert_image_dtype(
    image: Any, dtype: Any, saturate: bool = False, name: str | None = None
) -> Any:
    """Casts and rescales: floats run from 0 to 1, and integers from 0 to their largest value."""
    x, dtype = convert(image), dtypes.as_dtype(dtype)
    if not all(kind.is_floating or kind.is_integer for kind in (x.dtype, dtype)):
        raise InvalidTypeError(f"cannot convert an image from {x.dtype.name} to {dtype.name}")
    if x.dtype is dtype or (x.dtype.is_floating and dtype.is_floating):
        result = _cast(x, dtype)
    elif dtype.is_floating:
        result = _cast(x, dtype) * (1 / int(x.dtype.max))
    elif x.dtype.is_floating:
        result = _narrowed(x * (int(dtype.max) + 0.5), dtype, saturate)
    elif x.dtype.max > dtype.max:
        result = _narrowed(x // ((int(x.dtype.max) + 1) // (int(dtype.max) + 1)), dtype, saturate)
    else:
        result = _narrowed(x, dtype, saturate) * ((int(dtype.max) + 1) // (int(x.dtype.max) + 1))
    return _support.named(result, name)


def _narrowed(x: Any, dtype: dtypes.DType, saturate: bool) -> Any:
    if saturate:
        if x.dtype.is_floating:
            # In float64, so that rounding cannot move an int32's limit out of range.
            x = _cast(x, dtypes.float64)
        if x.dtype.min < dtype.min:
            x = raw.Maximum(x, int(dtype.min))
        if x.dtype.max > dtype.max:
            x = raw.Minimum(x, int(dtype.max))
    return _cast(x, dtype)


def _as_floats(image: Any) -> tuple[Any, dtypes.DType]:
    x = convert(image)
    return (x if x.dtype.is_floating else convert_image_dtype(x, dtypes.float32)), x.dtype


def rgb_to_grayscale(images: Any, name: str | None = None) -> Any:
    """The luma, as one channel."""
    x, dtype = _as_floats(images)
    _require_channels(x, 3)
    luma = raw.Sum(x * [0.2989, 0.5870, 0.1140], _CHANNELS, keep_dims=True)
    return convert_image_dtype(luma, dtype, name=name)


def grayscale_to_rgb(images: Any, name: str | None = None) -> Any:
    """The one channel, three times."""
    x = convert(images)
    _require_channels(x, 1)
    return raw.ConcatV2([x] * 3, _CHANNELS, name=name)


def _require_channels(x: Any, count: int) -> None:
    if x.spec.dim(_CHANNELS) not in (None, count):
        raise InvalidValueError(f"the last axis of {x.spec} must have length {count}")


def rgb_to_hsv(images: Any, name: str | None = None) -> Any:
    """Hue, saturation and value, each from 0 to 1."""
    return raw.RGBToHSV(images, name=name)


def hsv_to_rgb(images: Any, name: str | None = None) -> Any:
    """The inverse of `rgb_to_hsv`."""
    return raw.HSVToRGB(images, name=name)


def adjust_brightness(image: Any, delta: Any) -> Any:
    """Adds `delta`, on the scale from 0 to 1."""
    x, dtype = _as_floats(image)
    return convert_image_dtype(x + delta, dtype, saturate=True)


def adjust_contrast(images: Any, contrast_factor: Any) -> Any:
    """Scales each channel's distances from its mean."""
    x, dtype = _as_floats(images)
    return convert_image_dtype(raw.AdjustContrastv2(x, contrast_factor), dtype, saturate=True)


def per_image_standardization(image: Any) -> Any:
    """Each image in float32, with a mean of 0 and a variance of 1."""
    x = _cast(convert(image), dtypes.float32)
    x.spec.require_min_rank(3, "an image")
    axes = [_HEIGHT, _WIDTH, _CHANNELS]
    centred = x - raw.Mean(x, axes, keep_dims=True)
    deviation = raw.Sqrt(raw.Mean(raw.Square(centred), axes, keep_dims=True))
    count = _cast(raw.Prod(raw.Shape(x)[_HEIGHT:], 0), dtypes.float32)
    return centred / raw.Maximum(deviation, raw.Rsqrt(count))


def non_max_suppression(
    boxes: Any,
    scores: Any,
    max_output_size: Any,
    iou_threshold: Any = 0.5,
    score_threshold: Any = float("-inf"),
    name: str | None = None,
) -> Any:
    """The indices of the best boxes, without those that overlap a better one too much."""
    return raw.NonMaxSuppressionV3(
        boxes, scores, max_output_size, iou_threshold, score_threshold, name=name
    )
