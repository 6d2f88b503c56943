"""Dropout and noise, which do something only in a call that runs as in training."""

from typing import Any

from tensorlet import random
from tensorlet.core.dispatch import raw
from tensorlet.everyday.support import lengths
from tensorlet.models.keras.layer import Layer, layer
from tensorlet.ops.gradient_support import cast

_SELU_FLOOR = -1.7580993408473766
"""The limit of selu towards minus infinity."""


class Noise(Layer):
    keeps_mask = True
    rate: float = 0.0

    def call(self, x: Any) -> Any:
        return self.disturbed(x) if self.translation.is_training and self.is_active else x

    @property
    def is_active(self) -> bool:
        return self.rate > 0

    def disturbed(self, x: Any) -> Any:
        raise NotImplementedError

    def normal(self, x: Any, mean: float, deviation: float) -> Any:
        shape = lengths(x, "noise")
        return random.normal(shape, mean, deviation, self.dtype, self.next_seed())


@layer("Dropout")
class Dropout(Noise):
    noise_shape: Any = None
    always_stored = ("rate",)

    def disturbed(self, x: Any) -> Any:
        return self.dropped(x, self.rate, self.noise_shape)


@layer("SpatialDropout1D", "SpatialDropout2D", "SpatialDropout3D")
class SpatialDropout(Dropout):
    """Drops whole channels."""

    data_format: str = "channels_last"

    def disturbed(self, x: Any) -> Any:
        ones = [1] * (x.rank - 2)
        is_last = self.data_format == "channels_last"
        shape = self.noise_shape or ([None, *ones, None] if is_last else [None, None, *ones])
        return self.dropped(x, self.rate, shape)


@layer("AlphaDropout")
class AlphaDropout(Dropout):
    """Sets elements to selu's floor, and then restores a mean of 0 and a variance of 1."""

    def disturbed(self, x: Any) -> Any:
        is_kept = self.dropped(raw.OnesLike(x), self.rate, self.noise_shape) > 0
        variance = (1 - self.rate) * (1 + self.rate * _SELU_FLOOR**2)
        return (raw.SelectV2(is_kept, x, _SELU_FLOOR) - self.rate * _SELU_FLOOR) / variance**0.5


@layer("GaussianDropout")
class GaussianDropout(Noise):
    always_stored = ("rate",)

    def disturbed(self, x: Any) -> Any:
        return cast(x, self.dtype) * self.normal(x, 1, (self.rate / (1 - self.rate)) ** 0.5)


@layer("GaussianNoise")
class GaussianNoise(Noise):
    stddev: float = 0.0
    always_stored = ("stddev",)

    @property
    def is_active(self) -> bool:
        return self.stddev > 0

    def disturbed(self, x: Any) -> Any:
        return cast(x, self.dtype) + self.normal(x, 0, self.stddev)
