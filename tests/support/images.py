"""Small image files of every kind, for the decoders' tests."""

import io
import struct
import zlib

import numpy as np
from PIL import Image


def scene(height=19, width=27, channels=3, seed=0):
    """Smooth ramps under a little noise, as uint8."""
    ys, xs = np.indices((height, width))
    ramps = np.stack([ys * 9, xs * 7, 250 - ys * 4 - xs * 5, ys * 5 + xs * 4][:channels], axis=-1)
    noise = np.random.default_rng(seed).integers(0, 24, ramps.shape)
    return (ramps + noise).clip(0, 255).astype(np.uint8)


def saved(pixels, format, mode=None, **options):
    """The file that Pillow writes; a list of images makes an animation."""
    frames = pixels if isinstance(pixels, list) else [pixels]
    first, *rest = (Image.fromarray(frame.squeeze()).convert(mode) for frame in frames)
    if rest:
        options |= {"save_all": True, "append_images": rest}
    buffer = io.BytesIO()
    first.save(buffer, format, **options)
    return buffer.getvalue()


def png_file(samples, depth, color_type, size=None, **chunks):
    """A PNG file of any bit depth, unfiltered, with these further chunks."""
    height, width = size or samples.shape[:2]
    bits = (samples[..., None].astype(np.int64) >> np.arange(depth)[::-1]) & 1
    rows = np.packbits(bits.reshape(len(samples), -1), axis=1)
    chunks = {
        "IHDR": struct.pack(">IIBBBBB", width, height, depth, color_type, 0, 0, 0),
        **chunks,
        "IDAT": zlib.compress(np.pad(rows, ((0, 0), (1, 0))).tobytes()),
        "IEND": b"",
    }
    bodies = (name.encode() + contents for name, contents in chunks.items())
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        (len(body) - 4).to_bytes(4) + body + zlib.crc32(body).to_bytes(4) for body in bodies
    )
