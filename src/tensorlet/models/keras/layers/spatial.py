"""What layers over one, two or three spatial axes share. They compute with the channels last."""

from collections.abc import Sequence
from typing import Any

from tensorlet import nn
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.everyday.support import per_axis
from tensorlet.models.keras.layer import Layer


class Spatial(Layer):
    data_format: str = "channels_last"

    def prepare(self) -> None:
        self.require_choice("data_format", "channels_last", "channels_first")

    @property
    def rank(self) -> int:
        """The number of spatial axes, which is in the class's name."""
        return next((int(letter) for letter in self.class_name if letter.isdigit()), 2)

    def per_axis(self, key: str) -> list[int]:
        return per_axis(getattr(self, key), self.rank, key)

    def call(self, x: Any) -> Any:
        if x.rank != self.rank + 2:
            raise InvalidArgumentError(f"it takes a tensor of rank {self.rank + 2}, not {x.spec}")
        if self.data_format == "channels_last":
            return self.transform(x)
        return channels_first(self.transform(channels_last(x)))

    def transform(self, x: Any) -> Any:
        raise NotImplementedError


def channels_last(x: Any) -> Any:
    return raw.Transpose(x, [0, *range(2, x.rank), 1])


def channels_first(x: Any) -> Any:
    return raw.Transpose(x, [0, x.rank - 1, *range(1, x.rank - 1)])


def pad_spatially(x: Any, amounts: Sequence[Sequence[int]], value: float = 0) -> Any:
    return raw.PadV2(x, [[0, 0], *map(list, amounts), [0, 0]], value)


def convolve(
    layer: Layer, x: Any, kernel: Any, strides: list[int], padding: str, rates: list[int]
) -> Any:
    reaches = [(size - 1) * rate for size, rate in zip(kernel.spec.shape, rates)]
    if padding == "causal":
        x, padding = pad_spatially(x, [(reach, 0) for reach in reaches]), "valid"
    elif padding == "full":
        x, padding = pad_spatially(x, [(reach, reach) for reach in reaches]), "valid"
    elif padding == "same" and layer.writer.is_theano:
        # Theano centres the window on the first element, whatever the stride.
        x, padding = pad_spatially(x, [(n - n // 2, n // 2) for n in reaches]), "valid"
    function: Any = (nn.conv1d, nn.conv2d, nn.conv3d)[len(strides) - 1]
    return function(x, kernel, strides, padding.upper(), dilations=rates)
