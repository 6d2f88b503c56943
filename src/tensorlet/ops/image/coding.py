"""Decoding and encoding image files."""

import math
from functools import partial

import numpy as np

from tensorlet.core import dtypes, shapes
from tensorlet.core.context import KernelContext
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError, ResourceExhaustedError, UnimplementedError
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.formats.images import bmp, gif, jpeg, png, webp

MAX_PIXELS = 2**28
"""The most that one file may decode to, over all its frames. A small file can claim any size."""

_MAGIC = {"JPEG": b"\xff\xd8\xff", "PNG": png.MAGIC, "GIF": b"GIF8", "BMP": b"BM"}
_JPEG_XL = (b"\xff\x0a", b"\0\0\0\x0cJXL ")


def _format_of(data: bytes) -> str:
    for name, magic in _MAGIC.items():
        if data.startswith(magic):
            return name
    if data.startswith(b"RIFF") and data.startswith(b"WEBP", 8):
        return "WebP"
    if data.startswith(_JPEG_XL):
        raise UnimplementedError("JPEG XL files cannot be decoded")
    found = f"it starts with {data[:12]!r}" if data else "it is empty"
    raise InvalidArgumentError(f"the data is not a JPEG, PNG, GIF, BMP or WebP file: {found}")


def _check_size(max_bytes: int, itemsize: int, *shape: int) -> None:
    frames, height, width, _ = shape
    if frames * height * width > MAX_PIXELS:
        raise InvalidArgumentError(
            f"the image has {frames * height * width:,} pixels; the limit is {MAX_PIXELS:,}"
        )
    size = math.prod(shape) * itemsize
    if size > max_bytes:
        raise ResourceExhaustedError(f"the image takes {size:,} bytes; the limit is {max_bytes:,}")


@op("DecodePng")
class Decode(Op):
    """The contents decide the format, not the op's name. The defaults stand for absent attrs."""

    needs_context = True
    formats: tuple[str, ...] = ("JPEG", "PNG", "GIF", "WebP")
    jpeg_options = jpeg.Options()

    channels: int = 3
    dtype: DType = dtypes.uint8
    expand_animations: bool = True

    def __post_init__(self) -> None:
        if self.channels not in (0, 1, 3, 4):
            raise InvalidArgumentError(f"channels must be 0, 1, 3 or 4, but is {self.channels}")

    def infer(self, contents: Spec) -> Shape:
        contents.require_rank(0, "the contents")
        return (None, None, self.channels or None)

    def run(self, context: KernelContext, contents: Array) -> Array:
        frames = self.frames(context, contents.item())
        if len(frames) > 1:
            raise InvalidArgumentError(
                f"the file has {len(frames)} frames; DecodeGif and DecodeImage take animations"
            )
        return frames[0]

    def frames(self, context: KernelContext, data: bytes) -> Array:
        kind = _format_of(data)
        if kind not in self.formats:
            raise InvalidArgumentError(f"the data is a {kind} file; DecodeImage takes those")
        request = (data, self.channels, partial(_check_size, context.max_memory, self.dtype.size))
        match kind:
            case "JPEG":
                frames = jpeg.decode(*request, self.jpeg_options)
            case "PNG":
                frames = png.decode(*request, wide=self.dtype is not dtypes.uint8)
            case "GIF":
                frames = gif.decode(*request, all_frames=self.expand_animations)
            case "BMP":
                frames = bmp.decode(*request)
            case _:
                if self.dtype is not dtypes.uint8:
                    raise InvalidArgumentError(f"a WebP file cannot be decoded to {self.dtype}")
                frames = webp.decode(*request, all_frames=self.expand_animations)
        if self.dtype is dtypes.float32:
            return frames * np.float32(1 / np.iinfo(frames.dtype).max)
        return frames if frames.dtype == self.dtype.dtype else frames.astype(np.uint16) << 8


@op("DecodeBmp")
class DecodeBmp(Decode):
    formats = ("BMP",)


@op("DecodeGif", "DecodeWebP")
class DecodeAnimation(Decode):
    def infer(self, contents: Spec) -> Shape:
        contents.require_rank(0, "the contents")
        return (None, None, None, self.channels or None)

    def run(self, context: KernelContext, contents: Array) -> Array:
        return self.frames(context, contents.item())


@op("DecodeImage")
class DecodeImage(Decode):
    formats = (*Decode.formats, "BMP")

    def infer(self, contents: Spec) -> Shape:
        shape = super().infer(contents)
        return None if self.expand_animations else shape

    def run(self, context: KernelContext, contents: Array) -> Array:
        frames = self.frames(context, contents.item())
        may_move = _format_of(contents.item()) in ("GIF", "WebP")
        return frames if may_move and self.expand_animations else frames[0]


@op("DecodeJpeg")
class DecodeJpeg(Decode):
    ratio: int
    fancy_upscaling: bool
    try_recover_truncated: bool
    acceptable_fraction: float
    dct_method: bytes

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.ratio not in (1, 2, 4, 8):
            raise InvalidArgumentError(f"ratio must be 1, 2, 4 or 8, but is {self.ratio}")
        if self.dct_method not in (b"", b"INTEGER_FAST", b"INTEGER_ACCURATE"):
            raise InvalidArgumentError(
                f"dct_method must be INTEGER_FAST or INTEGER_ACCURATE, but is {self.dct_method!r}"
            )
        self.jpeg_options = jpeg.Options(
            ratio=self.ratio,
            fancy_upscaling=self.fancy_upscaling,
            fast_dct=self.dct_method != b"INTEGER_ACCURATE",
            recover_truncated=self.try_recover_truncated,
            acceptable_fraction=self.acceptable_fraction,
        )


@op("DecodeAndCropJpeg")
class DecodeAndCropJpeg(DecodeJpeg):
    formats = ("JPEG",)

    def infer(self, contents: Spec, window: Spec) -> Shape:  # type: ignore[override]
        contents.require_rank(0, "the contents")
        shapes.merge(window.shape, (4,), "the shapes of the window and of [y, x, height, width]")
        size = (window.as_shape("the window") or (None,) * 4)[2:]
        return (*size, self.channels or None)

    def run(self, context: KernelContext, contents: Array, window: Array) -> Array:  # type: ignore[override]
        image = super().run(context, contents)
        top, left, height, width = window.tolist()
        crop = image[top : top + height, left : left + width]
        if crop.shape[:2] != (height, width) or crop.size == 0:
            raise InvalidArgumentError(
                f"the window {window.tolist()} is empty or not inside the {image.shape[0]} by "
                f"{image.shape[1]} image"
            )
        return crop


@op("ExtractJpegShape")
class ExtractJpegShape(Op):
    def infer(self, contents: Spec) -> Shape:
        contents.require_rank(0, "the contents")
        return (3,)

    def run(self, contents: Array) -> Array:
        header = jpeg.read_header(contents.item())
        return np.array([header.height, header.width, header.components])


def _check_channels(image: Spec, allowed: tuple[int, ...]) -> None:
    if image.dim(-1) not in (None, *allowed):
        raise InvalidArgumentError(
            f"the image has {image.dim(-1)} channels, but must have one of {list(allowed)}"
        )


@op("EncodeJpeg")
class EncodeJpeg(Op):
    format: str
    quality: int
    progressive: bool
    optimize_size: bool
    chroma_downsampling: bool
    density_unit: str
    x_density: int
    y_density: int
    xmp_metadata: bytes

    def infer(self, image: Spec) -> Shape:
        image.require_rank(3, "the image")
        _check_channels(image, {"": (1, 3), "grayscale": (1,), "rgb": (3,)}[self.format])
        return ()

    def run(self, image: Array) -> bytes:
        return jpeg.encode(
            image,
            self.quality,
            progressive=self.progressive,
            optimize=self.optimize_size,
            chroma_downsampling=self.chroma_downsampling,
            density=(1 if self.density_unit == "in" else 2, self.x_density, self.y_density),
            xmp=self.xmp_metadata,
        )


@op("EncodeJpegVariableQuality")
class EncodeJpegVariableQuality(Op):
    def infer(self, image: Spec, quality: Spec) -> Shape:
        image.require_rank(3, "the image")
        _check_channels(image, (1, 3))
        return quality.require_rank(0, "the quality")

    def run(self, image: Array, quality: Array) -> bytes:
        return jpeg.encode(image, int(quality))


@op("EncodePng")
class EncodePng(Op):
    compression: int

    def __post_init__(self) -> None:
        if not -1 <= self.compression <= 9:
            raise InvalidArgumentError(f"compression must be in [-1, 9], but is {self.compression}")

    def infer(self, images: Spec) -> Shape:
        shape = images.require_min_rank(3, "the images")
        _check_channels(images, (1, 2, 3, 4))
        if shape is not None and 0 in shape[-3:]:
            raise InvalidArgumentError(f"the images have no pixels: {shapes.describe(shape)}")
        return None if shape is None else shape[:-3]

    def run(self, images: Array) -> Array:
        files = np.empty(images.shape[:-3], object)
        for index in np.ndindex(files.shape):
            files[index] = png.encode(images[index], self.compression)
        return files
