"""The activations for which Addons had ops of its own, up to its release 0.11."""

import math
from typing import Any

import numpy as np

from tensorlet.core.dispatch import raw
from tensorlet.core.errors import UnimplementedError
from tensorlet.core.registry import Op, private_op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.ops.gradient_support import Gradients, constant_like, where
from tensorlet.ops.math.special.error_function import erfc
from tensorlet.ops.nn.activations import Activation

FLOAT_TYPE = "T: {bfloat16, float16, float32, float64}"
_BOUNDS = "lower: float = -0.5", "upper: float = 0.5"
_CUBIC, _TANH_SCALE = 0.044715, math.sqrt(2 / math.pi)


def _activation(name: str, *attrs: str) -> Any:
    return private_op(
        f"Addons>{name}",
        inputs=["features: T"],
        outputs=["activations: T"],
        attrs=[FLOAT_TYPE, *attrs],
    )


def _slope_of_tanh(t: Any) -> Any:
    return 1 - raw.Square(t)


@_activation("Gelu", "approximate: bool = True")
class Gelu(Activation):
    approximate: bool

    def run(self, x: Array) -> Array:
        if self.approximate:
            return x * (1 + np.tanh(_TANH_SCALE * (x + _CUBIC * x**3))) / 2
        return x * erfc(x * -math.sqrt(0.5)) / 2

    def _gate(self, x: Any) -> Any:
        if self.approximate:
            return 0.5 + 0.5 * raw.Tanh(_TANH_SCALE * (x + _CUBIC * x * x * x))
        return 0.5 * raw.Erfc(x * -math.sqrt(0.5))

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        gate = self._gate(x)
        if self.approximate:
            slope = 2 * _TANH_SCALE * gate * (1 - gate) * (1 + 3 * _CUBIC * x * x)
        else:
            slope = raw.Exp(-0.5 * x * x) / math.sqrt(2 * math.pi)
        return (dy * (gate + x * slope),)

    def decompose(self, x: Any) -> Any:
        return x * self._gate(x)


@_activation("Mish")
class Mish(Activation):
    def run(self, x: Array) -> Array:
        return x * np.tanh(np.logaddexp(x, 0))

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        gate = raw.Tanh(raw.Softplus(x))
        return (dy * (gate + x * _slope_of_tanh(gate) * raw.Sigmoid(x)),)

    def decompose(self, x: Any) -> Any:
        return x * raw.Tanh(raw.Softplus(x))


@_activation("Lisht")
class Lisht(Activation):
    def run(self, x: Array) -> Array:
        return x * np.tanh(x)

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        return (dy * (raw.Tanh(x) + x * _slope_of_tanh(raw.Tanh(x))),)

    def decompose(self, x: Any) -> Any:
        return x * raw.Tanh(x)


@_activation("Tanhshrink")
class Tanhshrink(Activation):
    def run(self, x: Array) -> Array:
        return x - np.tanh(x)

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        return (dy * raw.Square(raw.Tanh(x)),)

    def decompose(self, x: Any) -> Any:
        return x - raw.Tanh(x)


@_activation("Hardshrink", *_BOUNDS)
class Hardshrink(Activation):
    lower: float
    upper: float

    def run(self, x: Array) -> Array:
        return np.where((x < self.lower) | (x > self.upper), x, 0)

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        return (where((x < self.lower) | (x > self.upper), dy),)

    def decompose(self, x: Any) -> Any:
        return where((x < self.lower) | (x > self.upper), x)


@_activation("Softshrink", *_BOUNDS)
class Softshrink(Hardshrink):
    def run(self, x: Array) -> Array:
        return np.select([x < self.lower, x > self.upper], [x - self.lower, x - self.upper])

    def decompose(self, x: Any) -> Any:
        return raw.SelectV2(x < self.lower, x - self.lower, where(x > self.upper, x - self.upper))


@private_op(
    "Addons>Rrelu",
    inputs=["features: T"],
    outputs=["activations: T", "alpha: T"],
    attrs=[
        *(FLOAT_TYPE, "lower: float", "upper: float", "training: bool"),
        *("seed: int = 0", "seed2: int = 0"),
    ],
)
class Rrelu(Op):
    lower: float
    upper: float
    training: bool
    ignored = ("seed", "seed2")
    widens = True

    def infer(self, x: Spec) -> list[Shape]:
        return [x.shape, x.shape]

    def run(self, x: Array) -> list[Array]:
        if self.training:
            raise UnimplementedError("its random slopes for training are not supported")
        slopes = np.full_like(x, (self.lower + self.upper) / 2)
        return [np.where(x >= 0, x, slopes * x), slopes]

    def gradient(self, dy: list[Any], y: list[Any], x: Any) -> Gradients:
        return (dy[0] * raw.SelectV2(x >= 0, constant_like(1, x), y[1]),)
