"""Images as inputs: upright, in the model's colours and size, and scaled."""

import io
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from tensorlet.core import dtypes
from tensorlet.core.errors import DataLossError, InvalidValueError, ResourceExhaustedError
from tensorlet.core.spec import Array
from tensorlet.inputs.ports import Port
from tensorlet.inputs.usage import likely_shape
from tensorlet.inputs.values import Preparation, Value

# Pillow knows more, but some of them start other programs.
_FORMATS = ("PNG", "JPEG", "GIF", "BMP", "WEBP", "TIFF", "PPM")
_COLOURS = {1: "grey", 3: "RGB", 4: "RGBA"}
_SIXTEEN_TO_EIGHT_BITS = 257


@dataclass(frozen=True)
class Layout:
    """How an input holds an image. An open height, width or depth is None."""

    height: int | None
    width: int | None
    channels: int | None
    batch_axes: int = 1
    order: str = "HWC"
    """Also "CHW", "HW" without an axis for the one channel, or "flat"."""


def open_image(data: bytes) -> Image.Image | None:
    """The image, or None if this is some other kind of file."""
    try:
        image = Image.open(io.BytesIO(data), formats=_FORMATS)
        image.load()
    except UnidentifiedImageError:
        return None
    except Image.DecompressionBombError as error:
        raise ResourceExhaustedError(f"the image is too large ({error})") from None
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        raise DataLossError(f"the image is damaged ({error})") from None
    return image


def prepare_image(image: Image.Image, port: Port, preparation: Preparation) -> Value:
    layout = layout_of(likely_shape(port))
    if layout is None or not (port.dtype.is_floating or port.dtype.is_integer):
        raise InvalidValueError(f"{port.key!r} takes {port.type}, which is not an image")
    steps = [f"{image.width}x{image.height} image"]
    if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
        image = ImageOps.exif_transpose(image)
        steps.append("turned upright")
    pixels = pixels_of(image, layout.channels or 3, steps)
    size = (layout.width or image.width, layout.height or image.height)
    if size != image.size:
        pixels = _resized(pixels, size)
        steps.append(f"resized to {size[0]}x{size[1]}")
    elif layout.height is None:
        steps.append("kept at that size (--shape sets another)")
    if preparation.bgr and pixels.shape[2] >= 3:
        pixels[..., :3] = pixels[..., [2, 1, 0]]
        steps.append("reordered to BGR")
    array = _scaled(pixels, port, preparation, steps)
    if layout.order == "CHW":
        array = array.transpose(2, 0, 1)
    elif layout.order != "HWC":
        array = array[..., 0] if layout.order == "HW" else array.ravel()
    return Value(array.reshape((1,) * layout.batch_axes + array.shape), steps, image=image)


def layout_of(shape: tuple[int | None, ...] | None) -> Layout | None:
    if shape is None:
        return Layout(None, None, None)
    if len(shape) in (3, 4):
        first, second, third = shape[-3:]
        batch_axes = len(shape) - 3
        is_batch_of_grey = len(shape) == 3 and first in (1, None) and second is not None
        if third in _COLOURS or (third is None and first not in _COLOURS):
            return Layout(first, second, third, batch_axes)
        if is_batch_of_grey:
            return Layout(second, third, 1, 1, "HW")
        if first in _COLOURS:
            return Layout(second, third, first, batch_axes, "CHW")
    elif len(shape) == 2 and shape[0] not in (1, None):
        return Layout(shape[0], shape[1], 1, 0, "HW")
    elif len(shape) in (1, 2) and shape[-1]:
        for channels in 1, 3:
            side = math.isqrt(shape[-1] // channels)
            if side >= 8 and side * side * channels == shape[-1]:
                return Layout(side, side, channels, len(shape) - 1, "flat")
    return None


def pixels_of(image: Image.Image, channels: int, steps: list[str]) -> Array:
    """float32 [height, width, channels] from 0 to 255."""
    if image.mode.startswith("I") or image.mode == "F":
        grey = np.asarray(image, np.float32)
        if image.mode != "F":
            grey = grey / np.float32(_SIXTEEN_TO_EIGHT_BITS)
            steps.append("16 bits brought to 0..255")
        planes = [grey] * min(channels, 3) + [np.full_like(grey, 255)] * (channels == 4)
        return np.stack(planes, axis=-1)
    if image.has_transparency_data:
        image = image.convert("RGBA")
        if channels < 4 and np.asarray(image)[..., 3].min() < 255:
            image = _on_background(image, steps)
    mode = "L" if channels == 1 else _COLOURS[channels]
    if image.mode != mode:
        image = image.convert(mode)
        steps.append(f"made {_COLOURS[channels]}")
    return np.array(image, np.float32).reshape(image.height, image.width, channels)


def _on_background(image: Image.Image, steps: list[str]) -> Image.Image:
    """Lays it on white, as viewers do, unless all that shows is white itself."""
    pixels = np.asarray(image)
    is_white = bool((pixels[pixels[..., 3] > 0, :3] > 240).all())
    colour = "black" if is_white else "white"
    steps.append(f"laid on {colour}")
    return Image.alpha_composite(Image.new("RGBA", image.size, colour), image).convert("RGB")


def _resized(pixels: Array, size: tuple[int, int]) -> Array:
    planes = (Image.fromarray(np.ascontiguousarray(plane)) for plane in np.moveaxis(pixels, 2, 0))
    resized = [np.asarray(plane.resize(size, Image.Resampling.BILINEAR)) for plane in planes]
    return np.stack(resized, axis=-1)


def _scaled(pixels: Array, port: Port, preparation: Preparation, steps: list[str]) -> Array:
    dtype, metadata = port.dtype, port.metadata
    mean: Any
    scale: Any
    if preparation.mean or preparation.scale:
        mean, scale, source = preparation.mean or (0,), preparation.scale or (1,), ""
    elif dtype is dtypes.uint8 or (dtype.size > 1 and dtype.is_integer and not port.quantization):
        steps.append("pixels kept as 0..255")
        return np.rint(pixels).astype(dtype)
    elif metadata.mean and metadata.std and all(metadata.std):
        mean, scale, source = metadata.mean, metadata.std, ", as the model's metadata says"
    elif dtype is dtypes.int8:
        steps.append("pixels shifted to -128..127")
        return np.rint(pixels - 128).astype(dtype)
    else:
        mean, scale, source = (0,), (255,), " (--mean and --scale change that)"
    channels = pixels.shape[2]
    if not {len(mean), len(scale)} <= {1, channels}:
        raise InvalidValueError(
            f"the mean and the scale need one number each, or one per channel ({channels})"
        )
    mean, scale = np.array(mean, np.float32), np.array(scale, np.float32)
    steps.append(f"scaled to {(-mean / scale).min() + 0:.4g}..{((255 - mean) / scale).max():.4g}")
    steps[-1] += source
    real = (pixels - mean) / scale
    if port.quantization is not None:
        steps.append(f"quantised with {port.quantization}")
        return port.quantization.to_stored(real, dtype)
    return (np.rint(real).clip(dtype.min, dtype.max) if dtype.is_integer else real).astype(dtype)
