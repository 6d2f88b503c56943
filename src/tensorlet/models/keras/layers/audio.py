"""Spectrograms."""

import math as scalar_math
from typing import Any

from tensorlet import math, signal
from tensorlet.core.dispatch import raw
from tensorlet.everyday.support import lengths
from tensorlet.linalg import matrix_transpose
from tensorlet.models.keras.layer import Layer, layer
from tensorlet.models.keras.layers.dense import project
from tensorlet.models.keras.layers.spatial import Spatial, channels_first, convolve
from tensorlet.ops.gradient_support import cast

_SMALLEST_POWER = 1e-7
_DECIBELS_PER_NEPER = 10 / scalar_math.log(10)


@layer("MelSpectrogram")
class MelSpectrogram(Layer):
    fft_length: int = 2048
    sequence_stride: int = 512
    sequence_length: Any = None
    window: Any = "hann"
    sampling_rate: float = 16000
    num_mel_bins: int = 128
    min_freq: float = 20.0
    max_freq: Any = None
    power_to_db: bool = True
    top_db: float = 80.0
    mag_exp: float = 2.0
    min_power: float = 1e-10
    ref_power: float = 1.0

    def call(self, x: Any) -> Any:
        self.require_choice("window", "hann", "hamming", None)
        x, size = cast(x, self.wide_dtype), self.fft_length
        x = raw.MirrorPad(x, [*[[0, 0]] * (x.rank - 1), [size // 2] * 2], mode="REFLECT")
        spectrum = signal.stft(x, size, self.sequence_stride, size, self.window and self._window)
        bands = signal.linear_to_mel_weight_matrix(
            self.num_mel_bins,
            size // 2 + 1,
            self.sampling_rate,
            self.min_freq,
            self.max_freq or self.sampling_rate / 2,
            x.dtype,
        )
        y = project(math.abs(spectrum) ** self.mag_exp, bands)
        if self.power_to_db:
            reference = max(abs(self.ref_power), self.min_power)
            y = _DECIBELS_PER_NEPER * raw.Log(raw.Maximum(y, self.min_power) / reference)
            y = raw.Maximum(y, math.reduce_max(y) - self.top_db)
        return cast(matrix_transpose(y), self.dtype)

    def _window(self, size: int, dtype: Any) -> Any:
        length = self.sequence_length or size
        shape = signal.hann_window if self.window == "hann" else signal.hamming_window
        front = (self.fft_length - length) // 2
        return raw.Pad(shape(length, dtype=dtype), [[front, self.fft_length - length - front]])


@layer("STFTSpectrogram")
class STFTSpectrogram(Spatial):
    """The transform is a convolution with stored kernels."""

    mode: str = "log"
    frame_length: int = 256
    frame_step: Any = None
    padding: str = "valid"
    expand_dims: bool = False
    ignored = ("fft_length", "window", "periodic", "scaling")

    def trainable_weights(self) -> list[str]:
        return ["real_kernel"] * (self.mode != "imag") + ["imag_kernel"] * (self.mode != "real")

    def call(self, x: Any) -> Any:
        self.require_choice("mode", "log", "magnitude", "psd", "real", "imag", "angle", "stft")
        is_last = self.data_format == "channels_last"
        x = channels_first(x) if is_last else x
        batch, channels, samples = lengths(x, "a spectrogram")
        signals = raw.Reshape(x, [-1, samples, 1])
        step = self.frame_step or self.frame_length // 2
        parts = [
            convolve(self, signals, self.weight(name), [step], self.padding, [1])
            for name in self.trainable_weights()
        ]
        y = self._measure(*parts)
        _, frames, bins = lengths(y, "a spectrogram")
        y = raw.Reshape(y, [batch, channels, frames, bins])
        if self.expand_dims:
            return raw.Transpose(y, [0, 2, 3, 1]) if is_last else y
        y = raw.Reshape(matrix_transpose(y), [batch, channels * bins, frames])
        return matrix_transpose(y) if is_last else y

    def _measure(self, real: Any, imaginary: Any = None) -> Any:
        if imaginary is None:
            return real
        if self.mode == "angle":
            return raw.Atan2(imaginary, real)
        if self.mode == "stft":
            return raw.ConcatV2([real, imaginary], -1)
        power = raw.Square(real) + raw.Square(imaginary)
        if self.mode == "psd":
            return power + raw.Pad(power[..., 1:-1], [[0, 0], [0, 0], [1, 1]])
        magnitude = raw.Sqrt(raw.Maximum(power, _SMALLEST_POWER))
        return magnitude if self.mode == "magnitude" else raw.Log(magnitude)
