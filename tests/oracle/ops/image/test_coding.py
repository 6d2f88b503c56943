import itertools

import numpy as np
import pytest

import tensorlet as tl
from tests.support.images import png_file, saved, scene

BOTH = (False, True)
CHANNELS = (0, 1, 3, 4)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"subsampling": 0},
        {"subsampling": 1},
        {"progressive": True},
        {"mode": "L"},
        {"mode": "CMYK"},
    ],
)
def test_jpeg(agrees, options):
    data = saved(scene(), "JPEG", **options)
    agrees("ExtractJpegShape", data)
    for channels in CHANNELS:
        agrees("DecodeJpeg", data, channels=channels)
    for ratio, fancy, dct in itertools.product((1, 2, 4, 8), BOTH, ("", "INTEGER_ACCURATE")):
        agrees("DecodeJpeg", data, ratio=ratio, fancy_upscaling=fancy, dct_method=dct)
    for window in ([2, 3, 9, 11], [0, 16, 19, 11], [5, 5, 30, 2], [0, 0, 0, 4]):
        # With fancy upscaling, TensorFlow's outer columns differ from those of its whole image.
        agrees("DecodeAndCropJpeg", data, window, fancy_upscaling=False)


def test_jpeg_that_is_cut_short(agrees):
    data = saved(scene(64, 64), "JPEG")
    for length, fancy in itertools.product((50, -150, -40), BOTH):
        agrees("DecodeJpeg", data[:length])
        agrees("DecodeJpeg", data[:length], acceptable_fraction=0.4, fancy_upscaling=fancy)


def test_png(agrees):
    rng = np.random.default_rng(0)
    kinds = {0: (1, 2, 4, 8, 16), 2: (8, 16), 3: (1, 4, 8), 4: (8, 16), 6: (8, 16)}
    for color_type, depth in ((kind, depth) for kind in kinds for depth in kinds[kind]):
        samples = rng.integers(0, 2**depth, (5, 7, {2: 3, 4: 2, 6: 4}.get(color_type, 1)))
        chunks = {"PLTE": rng.bytes(3 * 2**depth)} if color_type == 3 else {}
        key = rng.bytes(2) if color_type == 3 else samples[0, 0].astype(">u2").tobytes()
        extras = [{}, *[{"tRNS": key}] * (color_type < 4), *[{"sRGB": b"\0"}] * (depth == 8)]
        for extra, channels in itertools.product(extras, CHANNELS):
            data = png_file(samples, depth, color_type, **chunks, **extra)
            agrees("DecodePng", data, channels=channels)
            if depth >= 8:
                agrees("DecodePng", data, channels=channels, dtype=tl.uint16)


def test_each_op_on_each_format(agrees):
    frames = [scene(), scene(seed=1), scene(seed=1).clip(0, 200)]
    files = [
        *(saved(scene(), format) for format in ("JPEG", "PNG", "GIF", "BMP")),
        saved(scene(), "BMP", "L"),
        saved(scene(channels=4), "BMP"),
        saved(frames, "GIF"),
        saved(frames, "GIF", disposal=2, transparency=3),
        saved(scene(), "PNG")[:200],
        b"",
        b"not an image",
    ]
    for data in files:
        for name in ("DecodeJpeg", "DecodePng", "DecodeGif", "DecodeBmp"):
            agrees(name, data)
        for dtype, expand in itertools.product((tl.uint8, tl.uint16, tl.float32), BOTH):
            agrees("DecodeImage", data, dtype=dtype, expand_animations=expand)
        agrees("DecodeImage", data, channels=4)


def test_webp(agrees):
    for pixels in (scene(), scene(channels=4), [scene(), scene(seed=1)]):
        for lossless, channels in itertools.product(BOTH, (0, 3, 4)):
            data = saved(pixels, "WEBP", lossless=lossless)
            agrees("DecodeWebP", data, channels=channels)
            agrees("DecodeImage", data, channels=channels)


def test_encoders(agrees):
    for channels, size in itertools.product((1, 2, 3, 4), ((19, 27), (1, 5), (4, 1), (90, 80))):
        pixels = scene(*size, channels)
        agrees("EncodePng", pixels)
        agrees("EncodePng", pixels * np.uint16(201), compression=3)
        agrees("EncodeJpeg", pixels)
    agrees("EncodePng", np.stack([scene(), scene(seed=1)]))
    agrees("EncodeJpegVariableQuality", scene(), 30)
    agrees("EncodeJpeg", scene(), progressive=True, quality=0, density_unit="cm", x_density=7)
    agrees(
        "EncodeJpeg", scene(), optimize_size=True, chroma_downsampling=False, xmp_metadata="<x/>"
    )
