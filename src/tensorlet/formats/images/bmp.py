"""Uncompressed BMP files. As in TensorFlow, 8-bit pixels are read as grey, whatever the palette."""

import struct

import numpy as np

from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.spec import Array
from tensorlet.formats.images import SizeCheck

_HEADER = struct.Struct("<10xi4xii2xh2x")


def decode(data: bytes, channels: int, check_size: SizeCheck) -> Array:
    if channels == 1:
        raise InvalidArgumentError("a BMP file is decoded to 0, 3 or 4 channels, not 1")
    if len(data) < _HEADER.size:
        raise InvalidArgumentError("the BMP data is cut short")
    start, width, signed_height, bits = _HEADER.unpack_from(data)
    height, stored = abs(signed_height), bits // 8
    if stored not in (1, 3, 4) or width <= 0 or height == 0 or start < 0:
        raise InvalidArgumentError(f"a BMP file cannot be {width} by {height} with {bits} bits")
    row_bytes = (stored * width + 3) // 4 * 4
    expected = start + row_bytes * height
    if len(data) != expected:
        raise InvalidArgumentError(f"the BMP data has {len(data)} bytes, but needs {expected}")
    channels = channels or stored
    check_size(1, height, width, channels)
    rows = np.frombuffer(data, np.uint8, offset=start).reshape(height, row_bytes)
    source = rows[:: -1 if signed_height > 0 else 1, : stored * width].reshape(height, width, -1)
    pixels = np.full((1, height, width, channels), 255, np.uint8)
    pixels[..., :3] = source[..., 2::-1]
    if channels == stored == 4:
        pixels[..., 3] = source[..., 3]
    return pixels
