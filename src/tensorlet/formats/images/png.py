"""PNG files. Pillow undoes the filters; the chunks are read here, to keep all 16 bits."""

import struct
import zlib

import numpy as np

from tensorlet.core.errors import InvalidArgumentError, UnimplementedError
from tensorlet.core.spec import Array
from tensorlet.formats.images import SizeCheck

MAGIC = b"\x89PNG\r\n\x1a\n"

_HEADER = struct.Struct(">IIBBBBB")
_PALETTE = 3
_SAMPLES = {0: 1, 4: 2, 2: 3, 6: 4, _PALETTE: 1}
"""Samples in a pixel, by colour type."""
_DEPTHS = {0: (1, 2, 4, 8, 16), _PALETTE: (1, 2, 4, 8), 2: (8, 16), 4: (8, 16), 6: (8, 16)}
_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_LUMA = np.array([9797, 19234, 3737])
"""The weights of red, green and blue in grey, out of 2**15."""
_SRGB_GAMMA = 0.45455
_DATA_CHUNK = 8192


def _read_chunks(data: bytes) -> dict[bytes, bytes]:
    """The contents by type; those of one type are joined."""
    parts: dict[bytes, list[bytes]] = {}
    at = len(MAGIC)
    while b"IEND" not in parts:
        end = at + 8 + int.from_bytes(data[at : at + 4])
        if end + 4 > len(data):
            raise InvalidArgumentError("the PNG data is cut short")
        kind = data[at + 4 : at + 8]
        if zlib.crc32(data[at + 4 : end]) == int.from_bytes(data[end : end + 4]):
            parts.setdefault(kind, []).append(data[at + 8 : end])
        elif kind[:1].isupper():  # The other chunks are optional.
            raise InvalidArgumentError(f"the PNG chunk at byte {at} fails its checksum")
        at = end + 4
    return {kind: b"".join(pieces) for kind, pieces in parts.items()}


def _read_samples(chunks: dict[bytes, bytes]) -> Array:
    """[height, width, samples], with the numbers that the file stores."""
    from PIL import Image

    width, height, depth, colour, _, _, interlaced = _HEADER.unpack(chunks[b"IHDR"])
    count = _SAMPLES[colour]

    def unpack(mode: str, layout: str) -> Array:
        try:
            data = chunks.get(b"IDAT", b"")
            image = Image.frombytes(mode, (width, height), data, "zip", layout, interlaced)
        except ValueError as error:
            raise InvalidArgumentError(f"the PNG data is damaged: {error}") from None
        return np.asarray(image).reshape(height, width, -1)

    if depth < 8:
        return unpack("P", f"P;{depth}")
    if depth == 8:
        return unpack(_MODES[count], _MODES[count])
    if count <= 2:
        return unpack(_MODES[2 * count], _MODES[2 * count]).view(">u2").astype(np.uint16)
    # Read as the other byte order, the "high" bytes that Pillow keeps are the low ones.
    high, low = (unpack(_MODES[count], f"{_MODES[count]};16{order}") for order in "BL")
    return high.astype(np.uint16) << 8 | low


def decode(data: bytes, channels: int, check_size: SizeCheck, *, wide: bool) -> Array:
    """As uint16 if `wide`, else as uint8."""
    chunks = _read_chunks(data)
    if len(chunks.get(b"IHDR", b"")) != _HEADER.size:
        raise InvalidArgumentError("the PNG data has no header")
    width, height, depth, colour, *_ = _HEADER.unpack(chunks[b"IHDR"])
    has_palette = colour != _PALETTE or b"PLTE" in chunks
    if depth not in _DEPTHS.get(colour, ()) or not (width and height and has_palette):
        raise InvalidArgumentError("the PNG header is not valid")
    own_channels = 3 + (b"tRNS" in chunks) if colour == _PALETTE else _SAMPLES[colour]
    channels = channels or own_channels
    check_size(1, height, width, channels)

    pixels = _read_samples(chunks)
    if pixels.shape[-1] != channels or depth < 8 or colour == _PALETTE:
        pixels = _converted(pixels, chunks, channels)
    if wide and depth < 16:
        pixels = pixels.astype(np.uint16) * 257
    elif depth == 16 and not wide:
        pixels = (pixels >> 8).astype(np.uint8)
    return pixels[None]


def _converted(samples: Array, chunks: dict[bytes, bytes], channels: int) -> Array:
    _, _, depth, colour, *_ = _HEADER.unpack(chunks[b"IHDR"])
    transparency = chunks.get(b"tRNS")
    count = samples.shape[-1]
    # TensorFlow fills in the file's own greatest sample, even one of fewer than 8 bits.
    alpha = np.full((*samples.shape[:2], 1), 2**depth - 1, samples.dtype)
    colours = samples
    if colour == _PALETTE:
        palette = np.frombuffer(chunks[b"PLTE"].ljust(768, b"\0")[:768], np.uint8).reshape(-1, 3)
        colours = palette[samples[..., 0]]
        if transparency is not None:
            alpha = np.frombuffer(transparency.ljust(256, b"\xff"), np.uint8)[samples]
    elif count in (2, 4):
        colours, alpha = samples[..., :-1], samples[..., -1:]
    else:
        if transparency is not None and len(transparency) == 2 * count:
            is_opaque = (samples != np.frombuffer(transparency, ">u2")).any(-1, keepdims=True)
            alpha = is_opaque.astype(samples.dtype) * np.iinfo(samples.dtype).max
        if depth < 8:
            colours = samples * (255 // (2**depth - 1))
    if channels >= 3:
        colours = np.broadcast_to(colours, (*samples.shape[:2], 3))
    elif colours.shape[-1] == 3:
        colours = _to_grey(colours, {} if colour == _PALETTE else chunks)
    return np.concatenate([colours, alpha] if channels % 2 == 0 else [colours], axis=-1)


def _to_grey(colours: Array, chunks: dict[bytes, bytes]) -> Array:
    """Mixes as libpng does: in linear light if the file states its gamma."""
    gamma = _SRGB_GAMMA if b"sRGB" in chunks else int.from_bytes(chunks.get(b"gAMA", b"")[:4]) / 1e5
    is_wide = colours.dtype == np.uint16
    if gamma == 0 or abs(gamma - 1) <= 0.05:
        return ((colours @ _LUMA + is_wide * 2**14) >> 15).astype(colours.dtype)[..., None]
    if is_wide:
        raise UnimplementedError("a 16-bit colour PNG file with a gamma cannot be decoded to grey")
    levels = np.arange(256) / 255
    to_linear, back = (np.floor(255 * levels**p + 0.5).astype(np.uint8) for p in (1 / gamma, gamma))
    mixed = back[(to_linear[colours] @ _LUMA + 2**14) >> 15]
    return np.where(np.ptp(colours, axis=-1) == 0, colours[..., 0], mixed)[..., None]


def _filtered_rows(rows: Array, pixel_bytes: int) -> Array:
    """Each row behind the number of the filter that leaves the least in it, and so filtered."""
    padded = np.pad(rows, ((1, 0), (pixel_bytes, 0))).astype(np.int16)
    left, above = padded[1:, :-pixel_bytes], padded[:-1, pixel_bytes:]
    corner = padded[:-1, :-pixel_bytes]
    neighbours = [left, above, corner]
    nearest = np.argmin([np.abs(left + above - corner - pixel) for pixel in neighbours], axis=0)
    guesses = [0 * left, left, above, (left + above) >> 1, np.choose(nearest, neighbours)]
    residues = np.stack([(rows - guess).astype(np.uint8) for guess in guesses])
    costs = np.minimum(residues, -residues).sum(axis=-1, dtype=np.float64)
    if len(rows) == 1:
        costs[[2, 3, 4]] = np.inf
    if rows.shape[1] == pixel_bytes:
        costs[[1, 3, 4]] = np.inf
    choices = costs.argmin(axis=0)
    return np.column_stack([choices.astype(np.uint8), residues[choices, np.arange(len(rows))]])


def _deflate(data: bytes, level: int) -> bytes:
    """With the least window that holds the data, declared as libpng declares it."""
    bits = min(max((len(data) + 261).bit_length(), 9), 15)
    compressor = zlib.compressobj(level, zlib.DEFLATED, bits, 9, zlib.Z_FILTERED)
    stream = compressor.compress(data) + compressor.flush()
    declared = min(max((len(data) - 1).bit_length(), 8), 15)
    head = ((declared - 8) << 12) | (zlib.DEFLATED << 8) | (stream[1] & 0xE0)
    return (head + 31 - head % 31).to_bytes(2) + stream[2:]


def encode(pixels: Array, compression: int = -1) -> bytes:
    """`pixels` is uint8 or uint16 [height, width, 1 to 4]."""
    height, width, channels = pixels.shape
    colour = next(colour for colour, count in _SAMPLES.items() if count == channels)
    stored = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder(">"))
    rows = _filtered_rows(stored.reshape(height, -1).view(np.uint8), channels * pixels.itemsize)
    stream = _deflate(rows.tobytes(), compression)
    chunks = [
        b"IHDR" + _HEADER.pack(width, height, 8 * pixels.itemsize, colour, 0, 0, 0),
        *(b"IDAT" + stream[at : at + _DATA_CHUNK] for at in range(0, len(stream), _DATA_CHUNK)),
        b"IEND",
    ]
    return MAGIC + b"".join(
        (len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4) for chunk in chunks
    )
