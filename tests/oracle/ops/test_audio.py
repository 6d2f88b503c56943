import itertools

import numpy as np

from tests.support.ops import run_op

AUDIO = np.random.default_rng(0).normal(0, 0.5, (900, 2)).astype(np.float32)


def test_wav(agrees):
    for rate in (16000, 0):
        agrees("EncodeWav", AUDIO, rate)
    data = run_op("EncodeWav", AUDIO, 8000).item()
    for channels, samples in itertools.product((-1, 1, 3), (-1, 0, 50, 1000)):
        agrees("DecodeWav", data, desired_channels=channels, desired_samples=samples)
    for damaged in (data[:30], data[:-3], data[1:], data[:34] + b"\x08" + data[35:]):
        agrees("DecodeWav", damaged)


def test_spectrogram(agrees):
    for size, stride, squared in itertools.product((1, 2, 100, 256, 950), (7, 300), (False, True)):
        agrees(
            "AudioSpectrogram", AUDIO, window_size=size, stride=stride, magnitude_squared=squared
        )


def test_mfcc(agrees):
    spectrogram = run_op("AudioSpectrogram", AUDIO, window_size=400, stride=160) ** 2
    for rate, channels, count in itertools.product((8000, 16000, 44100), (10, 40), (1, 13)):
        attrs = {"filterbank_channel_count": channels, "dct_coefficient_count": count}
        agrees("Mfcc", spectrogram, rate, **attrs)
        agrees(
            "Mfcc", spectrogram, rate, lower_frequency_limit=0.0, upper_frequency_limit=3e3, **attrs
        )
