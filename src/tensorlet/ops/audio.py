"""Audio: WAV files, spectrograms and mel-frequency cepstral coefficients."""

from functools import lru_cache

import numpy as np

from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.limits import require_working_memory
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait
from tensorlet.formats import wav

_LEAST_ENERGY = 1e-12
_FRAMES_IN_CACHE = 256


@op("DecodeWav")
class DecodeWav(Op):
    """Missing channels repeat the last one, and missing samples are silent."""

    desired_channels: int
    desired_samples: int

    def __post_init__(self) -> None:
        self.wanted = (self.desired_samples, self.desired_channels)
        if min(self.wanted) < -1:
            raise InvalidArgumentError(
                f"desired_samples and desired_channels must be -1 or more, but are {self.wanted}"
            )

    def infer(self, contents: Spec) -> list[Shape]:
        contents.require_rank(0, "the contents")
        return [tuple(None if length == -1 else length for length in self.wanted), ()]

    def run(self, contents: Array) -> list[Array]:
        found, rate = wav.decode(contents.item())
        frames, channels = (own if n == -1 else n for n, own in zip(self.wanted, found.shape))
        audio = np.zeros((frames, channels), np.float32)
        audio[: len(found)] = found[:frames].take(np.arange(channels), axis=1, mode="clip")
        return [audio, np.array(rate)]


@op("EncodeWav")
class EncodeWav(Op):
    def infer(self, audio: Spec, rate: Spec) -> Shape:
        audio.require_rank(2, "the audio")
        return rate.require_rank(0, "the sample rate")

    def run(self, audio: Array, rate: Array) -> bytes:
        return wav.encode(audio, int(rate))


@op("AudioSpectrogram", traits=Trait.IRREGULAR)
class AudioSpectrogram(Op):
    """[samples, channels] to [channels, windows, frequencies], through a periodic Hann window."""

    window_size: int
    stride: int
    magnitude_squared: bool

    def __post_init__(self) -> None:
        if self.window_size < 2 or self.stride < 1:
            raise InvalidArgumentError(
                f"window_size must be 2 or more and stride 1 or more, but they are "
                f"{self.window_size} and {self.stride}"
            )
        self.fft_length = 1 << (self.window_size - 1).bit_length()

    def infer(self, audio: Spec) -> Shape:
        samples, channels = audio.require_rank(2, "the audio")
        count = None if samples is None else max((samples - self.window_size) // self.stride + 1, 0)
        return (channels, count, self.fft_length // 2 + 1)

    def run(self, audio: Array) -> Array:
        if len(audio) < self.window_size:
            return np.zeros((audio.shape[1], 0, self.fft_length // 2 + 1))
        windows = np.lib.stride_tricks.sliding_window_view(audio.T, self.window_size, axis=1)
        taper = np.hanning(self.window_size + 1)[:-1]
        spectrum = np.fft.rfft(windows[:, :: self.stride] * taper, self.fft_length)
        power = (np.square(spectrum.real) + np.square(spectrum.imag)).astype(np.float32)
        return power if self.magnitude_squared else np.sqrt(power)


def _mel(hertz: Array | float) -> Array:
    return 1127 * np.log1p(np.divide(hertz, 700))


@lru_cache(maxsize=8)
def _mel_filters(bins: int, rate: int, lower: float, upper: float, count: int) -> Array:
    """[bins, count]: triangles that overlap by half, evenly spaced in mels."""
    bin_width = rate / 2 / (bins - 1)
    first, last = int(1.5 + lower / bin_width), int(upper / bin_width)
    if last >= bins:
        raise InvalidArgumentError(
            f"upper_frequency_limit {upper} is above half of the sample rate, {rate}"
        )
    spacing = (_mel(upper) - _mel(lower)) / (count + 1)
    places = (_mel(np.arange(first, last + 1) * bin_width) - _mel(lower)) / spacing
    filters = np.zeros((bins, count))
    filters[first : last + 1] = (1 - np.abs(places[:, None] - np.arange(1, count + 1))).clip(0)
    return filters


@lru_cache(maxsize=8)
def _cosines(count: int, kept: int) -> Array:
    """[count, kept]: the discrete cosine transform."""
    angles = np.outer(np.arange(count) + 0.5, np.arange(kept))
    return np.sqrt(2 / count) * np.cos(angles * np.pi / count)


@op("Mfcc")
class Mfcc(Op):
    """Takes a spectrogram of squared magnitudes."""

    upper_frequency_limit: float
    lower_frequency_limit: float
    filterbank_channel_count: int
    dct_coefficient_count: int

    def __post_init__(self) -> None:
        self.band = (self.lower_frequency_limit, self.upper_frequency_limit)
        if not 0 <= self.band[0] < self.band[1]:
            raise InvalidArgumentError(
                f"the frequency limits must rise from 0 or more: {self.band}"
            )
        if not 1 <= self.dct_coefficient_count <= self.filterbank_channel_count:
            raise InvalidArgumentError(
                f"dct_coefficient_count must be in [1, {self.filterbank_channel_count}], the "
                f"filterbank_channel_count, but is {self.dct_coefficient_count}"
            )

    def infer(self, spectrogram: Spec, rate: Spec) -> Shape:
        rate.require_rank(0, "the sample rate")
        return (*spectrogram.require_rank(3, "the spectrogram")[:2], self.dct_coefficient_count)

    def run(self, spectrogram: Array, rate: Array) -> Array:
        bins, count = spectrogram.shape[2], self.filterbank_channel_count
        if bins < 2 or rate <= 0:
            raise InvalidArgumentError(
                f"it needs 2 or more frequencies and a positive rate, but has {bins} and {rate}"
            )
        # Both matrices, and what they are made of.
        require_working_memory(4 * 8 * count * max(bins, self.dct_coefficient_count))
        filters = _mel_filters(bins, int(rate), *self.band, count)
        cosines, frames = _cosines(count, self.dct_coefficient_count), spectrogram.reshape(-1, bins)
        result = np.empty((len(frames), self.dct_coefficient_count), np.float32)
        for start in range(0, len(frames), _FRAMES_IN_CACHE):
            rows = slice(start, start + _FRAMES_IN_CACHE)
            energies = np.sqrt(frames[rows], dtype=np.float64) @ filters
            result[rows] = np.log(np.maximum(energies, _LEAST_ENERGY)) @ cosines
        return result.reshape(*spectrogram.shape[:2], self.dct_coefficient_count)
