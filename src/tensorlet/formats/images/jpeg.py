"""JPEG files."""

import io
import struct

import numpy as np

from tensorlet.core.dataclasses import dataclass
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.spec import Array
from tensorlet.formats.images import SizeCheck

_FRAME_MARKERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_START_OF_SCAN, _JFIF, _ADOBE = 0xDA, 0xE0, 0xEE
_XMP_NAMESPACE = b"http://ns.adobe.com/xap/1.0/\0"
_DENSITY_AT, _JFIF_END = 13, 20
_START, _END = b"\xff\xd8", b"\xff\xd9"
_FILLER = b"\xe5\xba" * 64
_LONGEST_SIDE = 65500


@dataclass(frozen=True)
class Header:
    height: int
    width: int
    components: int
    band_height: int
    """How many rows are coded together."""
    is_adobe: bool
    """Adobe's programs store CMYK inverted."""
    scan_at: int
    tidy: bytes
    """What precedes the scan, less stray bytes and odd versions, at which simplejpeg gives up."""


@dataclass(frozen=True)
class Options:
    ratio: int = 1
    fancy_upscaling: bool = True
    fast_dct: bool = True
    recover_truncated: bool = False
    acceptable_fraction: float = 1.0


def read_header(data: bytes) -> Header:
    frame, is_adobe, segments, at = None, False, [], len(_START)
    while data.startswith(_START) and 0 <= (at := data.find(b"\xff", at)) <= len(data) - 12:
        marker = data[at + 1]
        if marker in (0x00, 0x01, 0xFF) or 0xD0 <= marker <= 0xD9:
            at += 1  # Filling, or a marker with nothing after it.
            continue
        if marker == _START_OF_SCAN and frame is not None and all(frame):
            height, width, components, sampling = frame
            tidy = b"".join([_START, *segments])
            return Header(height, width, components, 8 * (sampling & 15), is_adobe, at, tidy)
        if marker in _FRAME_MARKERS:
            frame = struct.unpack_from(">HHBxB", data, at + 5)
        is_adobe |= marker == _ADOBE and data.startswith(b"Adobe", at + 4)
        segment = data[at : at + 2 + int.from_bytes(data[at + 2 : at + 4])]
        if marker == _JFIF and segment.startswith(b"JFIF\0", 4):
            segment = segment[:9] + b"\x01" + segment[10:]
        segments.append(segment)
        at += len(segment)
    raise InvalidArgumentError("the data has no valid JPEG header")


def decode(data: bytes, channels: int, check_size: SizeCheck, options: Options) -> Array:
    header = read_header(data)
    channels = channels or min(header.components, 3)
    if channels == 4 or (header.components == 4 and channels == 1):
        raise InvalidArgumentError(f"this JPEG file cannot be decoded to {channels} channels")
    check_size(1, header.height, header.width, channels)
    is_whole = data.find(_END, header.scan_at) >= 0
    data = header.tidy + data[header.scan_at :]
    if is_whole or options.recover_truncated:
        return _pixels(data if is_whole else data + _END, header, channels, options)[None]
    return _salvaged(data, header, channels, options)[None]


def _pixels(data: bytes, header: Header, channels: int, options: Options) -> Array:
    import simplejpeg

    is_cmyk = header.components == 4
    height, width = (-(-length // options.ratio) for length in (header.height, header.width))
    smaller = {"min_height": height, "min_width": width} if options.ratio > 1 else {}
    try:
        pixels = simplejpeg.decode_jpeg(
            data,
            "CMYK" if is_cmyk else "RGB" if channels == 3 else "GRAY",
            fastdct=options.fast_dct,
            fastupsample=not options.fancy_upscaling,
            strict=False,
            **smaller,
        )
    except (ValueError, KeyError) as error:
        raise InvalidArgumentError(f"the JPEG data is damaged: {error}") from None
    if not is_cmyk:
        return pixels
    inks = pixels.astype(np.uint16) if header.is_adobe else 255 - pixels.astype(np.uint16)
    return (inks[..., :3] * inks[..., 3:] // 255).astype(np.uint8)


def _salvaged(data: bytes, header: Header, channels: int, options: Options) -> Array:
    """The whole bands of a file that is cut short, if there are enough; the rest is black."""
    # The first row that depends on how the file is completed is in the band that was cut.
    pixels, other = (
        _pixels(data + end, header, channels, options) for end in (_END, _FILLER + _END)
    )
    first_lost = min(np.flatnonzero((pixels != other).any(axis=(1, 2))), default=len(pixels) - 1)
    band = header.band_height // options.ratio
    # Upscaled colour blends with the next band, so the last rows of a band wait for that one.
    waiting = 2 * (options.fancy_upscaling and header.band_height > 8 and channels > 1)
    rows = max((first_lost + waiting) // band * band - waiting, 0)
    if rows < options.acceptable_fraction * len(pixels):
        raise InvalidArgumentError(f"the JPEG data is cut short after {rows} rows")
    pixels[rows:] = 0
    return pixels


def encode(
    pixels: Array,
    quality: int,
    *,
    progressive: bool = False,
    optimize: bool = False,
    chroma_downsampling: bool = True,
    density: tuple[int, int, int] = (1, 300, 300),
    xmp: bytes = b"",
) -> bytes:
    """`pixels` is [height, width, 1 or 3]; `density` is JFIF's unit, across and down."""
    from PIL import Image

    if not 0 <= quality <= 100:
        raise InvalidArgumentError(f"the quality must be in [0, 100], but is {quality}")
    if not all(0 < length <= _LONGEST_SIDE for length in pixels.shape[:2]):
        raise InvalidArgumentError(f"a JPEG file cannot have {pixels.shape[:2]} pixels")
    if len(xmp) + len(_XMP_NAMESPACE) + 2 >= 2**16:
        raise InvalidArgumentError(f"{len(xmp)} bytes of XMP metadata do not fit in a JPEG file")
    is_gray = pixels.shape[2] == 1
    buffer = io.BytesIO()
    Image.fromarray(pixels[..., 0] if is_gray else pixels).save(
        buffer,
        "JPEG",
        quality=max(quality, 1),
        progressive=progressive,
        optimize=optimize,
        subsampling=2 if chroma_downsampling and not is_gray else 0,
    )
    data = bytearray(buffer.getvalue())
    struct.pack_into(">BHH", data, _DENSITY_AT, *(number % 2**16 for number in density))
    if xmp:
        packet = _XMP_NAMESPACE + xmp
        data[_JFIF_END:_JFIF_END] = b"\xff\xe1" + (len(packet) + 2).to_bytes(2) + packet
    return bytes(data)
