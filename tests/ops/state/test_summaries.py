import io
import time
import wave

import numpy as np
import pytest
from PIL import Image

import tensorlet as tl
from tensorlet.core import proto
from tests.support.ops import run_op


def entries(op_type, *inputs, **attrs):
    return proto.Summary.FromString(run_op(op_type, *inputs, **attrs).item()).value


def test_scalars_merge():
    scalars = run_op("ScalarSummary", ["a", "b"], [1, 2])
    merged = entries("MergeSummary", [scalars, run_op("ScalarSummary", "c", 0.5)])
    assert [(x.tag, x.simple_value) for x in merged] == [("a", 1), ("b", 2), ("c", 0.5)]
    with pytest.raises(tl.errors.InvalidArgumentError, match="the tag 'a'"):
        run_op("MergeSummary", [scalars, scalars])


def test_histogram():
    histogram = entries("HistogramSummary", "h", [1.0, 1.0, -3.0])[0].histo
    assert (histogram.min, histogram.max, histogram.sum, histogram.sum_squares) == (-3, 1, -1, 11)
    assert histogram.bucket == [0, 1, 0, 2, 0]
    assert histogram.bucket_limit[2] <= 1 < histogram.bucket_limit[3]


def test_tensors():
    assert entries("TensorSummary", ["x"])[0].tensor.string_val == [b"x"]
    (entry,) = entries("TensorSummaryV2", "t", np.uint8([1, 2]), b"\x12\x01n")
    assert (entry.tensor.tensor_content, entry.metadata.display_name) == (b"\1\2", "n")


def test_images_are_stretched_and_show_bad_pixels():
    images = np.float32([-2, 1, 0, np.nan]).reshape(1, 1, 4, 1)
    (entry,) = entries("ImageSummary", "i", images, bad_color=np.uint8([9]))
    pixels = np.asarray(Image.open(io.BytesIO(entry.image.encoded_image_string)))
    assert (entry.tag, pixels.tolist()) == ("i/image/0", [[1, 191, 128, 9]])


def test_sound():
    clips = np.float32([[0.5, -1], [0, 0]])
    (entry,) = entries("AudioSummaryV2", "s", clips, 8000.0, max_outputs=1)
    assert entries("AudioSummary", "s", clips, sample_rate=8000, max_outputs=1) == [entry]
    with wave.open(io.BytesIO(entry.audio.encoded_audio_string)) as sound:
        assert (entry.tag, sound.getframerate()) == ("s/audio", 8000)
        assert np.frombuffer(sound.readframes(9), "<i2").tolist() == [16384, -32768]


def test_timestamp():
    before = time.time()
    assert before <= run_op("Timestamp") <= time.time()
