import struct

import numpy as np
import pytest

from tensorlet.formats import wav
from tests.support.command_line import echo, lite_echo_model, tensorlet, write


def wav_file(samples, width, coding=1, channels=1, length=None):
    frame = width * channels
    layout = struct.pack("<HHIIHH", coding, channels, 8000, 8000 * frame, frame, 8 * width)
    if coding == 0xFFFE:
        layout += struct.pack("<HHIH14x", 22, 8 * width, 0, 1)
    header = b"RIFF\0\0\0\0WAVEfmt " + struct.pack("<I", len(layout)) + layout
    return header + b"data" + struct.pack("<I", length or len(samples)) + samples


@pytest.mark.parametrize(
    "content",
    [
        wav_file(bytes([192, 0]), 1),
        wav_file(struct.pack("<2h", 2**14, -(2**15)), 2, length=2**32 - 1),
        wav_file(bytes([0, 0, 64, 0, 0, 128]), 3, coding=0xFFFE),
        wav_file(struct.pack("<2i", 2**30, -(2**31)), 4),
        wav_file(struct.pack("<2d", 0.5, -1), 8, coding=3),
        wav_file(struct.pack("<4f", 0, 1, -1, -1), 4, coding=3, channels=2),
    ],
    ids=["8 bits", "streamed", "24 bits", "32 bits", "double", "stereo"],
)
def test_every_width_gives_the_same_samples(tmp_path, content):
    done = echo(tmp_path, "float32", [None, None], "-i", write(tmp_path, "a.wav", content))
    assert done.json == {"x_out:0": [[0.5, -1]]}


def test_sound_is_resampled_to_the_models_rate_and_run_in_windows(tmp_path):
    def tone(hertz, rate):
        return 0.4 * np.sin(2 * np.pi * hertz * np.arange(rate // 10) / rate)

    too_high = tone(9000, 44100)
    path = write(tmp_path, "a.wav", wav.encode((tone(440, 44100) + too_high)[:, None], 44100))
    takes = {3: {0: ("B", 4), 1: {0: ("I", 8000)}}}
    model = lite_echo_model(tmp_path, "float32", (500,), takes=takes)
    windows = np.array(tensorlet("run", model, "-i", path, "--json").json["y"])
    assert windows.shape == (2, 500)
    np.testing.assert_allclose(windows.ravel()[50:750], tone(440, 8000)[50:750], atol=2e-3)
    assert not windows.ravel()[800:].any()


@pytest.mark.parametrize(
    ("content", "shape", "message"),
    [
        (wav_file(b"ab", 1, coding=7), [None], "compressed"),
        (wav_file(b"ab", 1, length=9), [None], "cut short"),
        (wav_file(b"ab", 1), [1, 49, 10], "not a waveform"),
    ],
    ids=["compressed", "cut", "features"],
)
def test_refusals(tmp_path, content, shape, message):
    assert (
        message in echo(tmp_path, "float32", shape, "-i", write(tmp_path, "a.wav", content)).error
    )
