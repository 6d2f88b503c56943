import io
import wave

import numpy as np
import pytest

import tensorlet as tl
from tests.support.ops import assert_close, run_op

AUDIO = np.float32([[0, 0.5], [-1, 2]])


def test_wav_is_what_the_standard_library_reads():
    with wave.open(io.BytesIO(run_op("EncodeWav", AUDIO, 8000).item())) as file:
        assert (file.getnchannels(), file.getframerate()) == (2, 8000)
        assert_close(np.frombuffer(file.readframes(2), "<i2"), [0, 16384, -32768, 32767])


def test_decoding_repeats_the_last_channel_and_pads_with_silence():
    data = run_op("EncodeWav", AUDIO / 4, 8000)
    audio, rate = run_op("DecodeWav", data, desired_channels=3, desired_samples=3)
    assert_close(audio * 4, [[0, 0.5, 0.5], [-1, 2, 2], [0, 0, 0]])
    assert rate == 8000


@pytest.mark.parametrize("length", [0, 11, 30, 47])
def test_a_wav_file_that_is_cut_short_is_an_error(length):
    with pytest.raises(tl.errors.InvalidArgumentError, match="WAV"):
        run_op("DecodeWav", run_op("EncodeWav", AUDIO, 8000).item()[:length])


def test_a_tone_lands_in_its_bin_and_leaks_into_the_next():
    tone = np.cos(np.arange(24, dtype=np.float32) * np.pi / 2)[:, None]
    spectrogram = run_op("AudioSpectrogram", tone, window_size=16, stride=8)
    assert_close(spectrogram, [[[0, 0, 0, 2, 4, 2, 0, 0, 0]] * 2])


def test_loudness_moves_only_the_first_coefficient():
    quiet = np.random.default_rng(0).random((1, 2, 257), np.float32)
    change = run_op("Mfcc", quiet * 100, 16000) - run_op("Mfcc", quiet, 16000)
    assert_close(change, [[[np.log(10) * np.sqrt(80)] + [0] * 12] * 2])
