import numpy as np
import pytest

import tensorlet as tl
from tests.support.images import png_file, saved, scene
from tests.support.ops import assert_close, run_op

IMAGE = scene()


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_png_round_trip_keeps_every_bit(channels, dtype):
    pixels = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, (5, 6, channels), dtype)
    assert_close(run_op("DecodePng", run_op("EncodePng", pixels), dtype=dtype), pixels)


def test_png_palette():
    data = png_file(np.array([[[0], [1]]]), 1, 3, PLTE=bytes([255, 0, 0, 9, 9, 9]), tRNS=b"\x07")
    assert_close(run_op("DecodePng", data), [[[255, 0, 0, 7], [9, 9, 9, 255]]])
    assert_close(run_op("DecodePng", data, channels=1), [[[76], [9]]])


def test_lossless_formats():
    assert_close(run_op("DecodeBmp", saved(IMAGE, "BMP")), IMAGE)
    assert_close(run_op("DecodeWebP", saved(IMAGE, "WEBP", lossless=True)), IMAGE[None])
    assert_close(run_op("DecodeImage", saved(IMAGE, "PNG"), dtype=tl.float32), IMAGE / 255)


def test_gif_frames_are_painted_over_each_other():
    frames = [IMAGE // 128 * 255 for _ in range(2)]
    frames[1][3:6, 4:9] = 0
    data = saved(frames, "GIF")
    assert_close(run_op("DecodeGif", data), frames)
    assert_close(run_op("DecodeImage", data, expand_animations=False), frames[0])
    with pytest.raises(tl.errors.InvalidArgumentError, match="2 frames"):
        run_op("DecodeJpeg", data)


def test_jpeg():
    data = run_op("EncodeJpeg", IMAGE, quality=100, chroma_downsampling=False)
    decoded = run_op("DecodeJpeg", data)
    assert np.abs(decoded - np.int16(IMAGE)).mean() < 2
    assert_close(run_op("ExtractJpegShape", data), IMAGE.shape)
    assert_close(run_op("DecodeAndCropJpeg", data, [2, 3, 4, 5]), decoded[2:6, 3:8])
    assert run_op("DecodeJpeg", data, ratio=4, channels=1).shape == (5, 7, 1)
    assert run_op("EncodeJpegVariableQuality", IMAGE, 95) == run_op("EncodeJpeg", IMAGE)


@pytest.mark.parametrize(
    ("attrs", "rest"), [({"try_recover_truncated": True}, 128), ({"acceptable_fraction": 0.4}, 0)]
)
def test_what_is_left_of_a_jpeg_that_is_cut_short(attrs, rest):
    data = saved(scene(64, 64), "JPEG")
    recovered = run_op("DecodeJpeg", data[:-150], **attrs)
    assert_close(recovered[:30], run_op("DecodeJpeg", data)[:30])
    assert (recovered[50:] == rest).all()


def test_harmless_faults_in_a_jpeg_header_are_passed_over():
    data = saved(IMAGE, "JPEG")
    with_stray_bytes = data.replace(b"\xff\xda", b"\0\1\2\xff\xda")
    for odd in (with_stray_bytes, data.replace(b"JFIF\0\1", b"JFIF\0\3")):
        assert_close(run_op("DecodeJpeg", odd), run_op("DecodeJpeg", data))


@pytest.mark.parametrize("format", ["JPEG", "PNG", "GIF", "BMP", "WEBP"])
def test_a_file_that_is_cut_short_is_an_error(format):
    data = saved(IMAGE, format)
    for length in (0, 3, 14, 40, len(data) // 2, len(data) - 20):
        with pytest.raises(tl.errors.InvalidArgumentError):
            run_op("DecodeImage", data[:length])


def test_a_claimed_size_above_the_limit_is_refused_before_decoding():
    data = png_file(np.zeros((1, 1, 1)), 8, 0, size=(20000, 20000))
    with pytest.raises(tl.errors.InvalidArgumentError, match="400,000,000 pixels"):
        run_op("DecodePng", data)


def test_a_webp_file_that_claims_too_many_pixels_is_refused():
    data = bytearray(saved(IMAGE, "WEBP", lossless=True))
    # The width and the height, less one, are the 28 bits behind the signature of a VP8L chunk.
    sizes = int.from_bytes(data[21:25], "little") | 2**28 - 1
    data[21:25] = sizes.to_bytes(4, "little")
    with pytest.raises(tl.errors.InvalidArgumentError, match="WebP"):
        run_op("DecodeImage", bytes(data))
