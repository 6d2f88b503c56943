"""Activation functions, and the ops that give their gradients."""

from typing import Any

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.dtypes import DType
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait
from tensorlet.ops.gradient_support import Gradients, constant_like, where

_SELU_SCALE = 1.0507009873554805
_SELU_SCALED_ALPHA = 1.7580993408473768


class Activation(Op):
    widens = True

    def infer(self, x: Spec) -> Shape:
        return x.shape


class ActivationGrad(Op):
    """`dy` times the slope at `at`, which is the activation's input or its output."""

    widens = True

    def infer(self, dy: Spec, at: Spec) -> Shape:
        return shapes.merge(dy.shape, at.shape, "the shapes of the two inputs")


@op("Relu", traits=Trait.SELECTING | Trait.BULK)
class Relu(Activation):
    def run(self, x: Array) -> Array:
        return np.maximum(x, 0)

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        return (raw.ReluGrad(dy, y),)


@op("ReluGrad", traits=Trait.COSTLY)
class ReluGrad(ActivationGrad):
    def run(self, dy: Array, x: Array) -> Array:
        return dy * (x > 0)

    def gradient(self, ddx: Any, dx: Any, dy: Any, x: Any) -> Gradients:
        return lambda: raw.ReluGrad(ddx, x), lambda: raw.ZerosLike(x)

    def decompose(self, dy: Any, x: Any) -> Any:
        return raw.SelectV2(x > 0, dy, dy * 0)


@op("Relu6", traits=Trait.SELECTING)
class Relu6(Activation):
    def run(self, x: Array) -> Array:
        return np.clip(x, 0, 6)

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        return (raw.Relu6Grad(dy, y),)


@op("Relu6Grad", traits=Trait.COSTLY)
class Relu6Grad(ActivationGrad):
    def run(self, dy: Array, x: Array) -> Array:
        return dy * ((x > 0) & (x < 6))

    def gradient(self, ddx: Any, dx: Any, dy: Any, x: Any) -> Gradients:
        return lambda: raw.Relu6Grad(ddx, x), lambda: raw.ZerosLike(x)

    def decompose(self, dy: Any, x: Any) -> Any:
        return raw.SelectV2(x < 6, raw.ReluGrad(dy, x), dy * 0)


@op("LeakyRelu", traits=Trait.ROUNDS_ONCE | Trait.COSTLY)
class LeakyRelu(Activation):
    T: DType
    alpha: float

    def run(self, x: Array) -> Array:
        return np.where(x > 0, x, x * float(self.T.dtype.type(self.alpha)))

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        return (raw.LeakyReluGrad(dy, x, alpha=self.alpha),)


@op("LeakyReluGrad", traits=Trait.COSTLY)
class LeakyReluGrad(ActivationGrad):
    alpha: float

    def run(self, dy: Array, x: Array) -> Array:
        return np.where(x > 0, dy, dy * self.alpha)

    def gradient(self, ddx: Any, dx: Any, dy: Any, x: Any) -> Gradients:
        return lambda: raw.LeakyReluGrad(ddx, x, alpha=self.alpha), lambda: raw.ZerosLike(x)

    def decompose(self, dy: Any, x: Any) -> Any:
        return raw.SelectV2(x > 0, dy, dy * self.alpha)


@op("Elu", traits=Trait.ROUNDS_ONCE | Trait.COSTLY)
class Elu(Activation):
    def run(self, x: Array) -> Array:
        return np.where(x < 0, np.expm1(x), x)

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        return (raw.EluGrad(dy, y),)

    def decompose(self, x: Any) -> Any:
        return raw.SelectV2(x < 0, raw.Expm1(x), x)


@op("EluGrad", traits=Trait.COSTLY)
class EluGrad(ActivationGrad):
    def run(self, dy: Array, y: Array) -> Array:
        return np.where(y < 0, (y + 1) * dy, dy)

    def gradient(self, ddx: Any, dx: Any, dy: Any, y: Any) -> Gradients:
        return (
            lambda: raw.EluGrad(ddx, y),
            lambda: where(y < 0, ddx * dy),
        )

    def decompose(self, dy: Any, y: Any) -> Any:
        return raw.SelectV2(y < 0, (y + 1) * dy, dy)


@op("Selu", traits=Trait.COSTLY)
class Selu(Activation):
    def run(self, x: Array) -> Array:
        return np.where(x < 0, _SELU_SCALED_ALPHA * np.expm1(x), _SELU_SCALE * x)

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        return (raw.SeluGrad(dy, y),)

    def decompose(self, x: Any) -> Any:
        return raw.SelectV2(x < 0, raw.Expm1(x) * _SELU_SCALED_ALPHA, x * _SELU_SCALE)


@op("SeluGrad", traits=Trait.COSTLY)
class SeluGrad(ActivationGrad):
    def run(self, dy: Array, y: Array) -> Array:
        return dy * np.where(y < 0, y + _SELU_SCALED_ALPHA, _SELU_SCALE)

    def gradient(self, ddx: Any, dx: Any, dy: Any, y: Any) -> Gradients:
        return (
            lambda: raw.SeluGrad(ddx, y),
            lambda: where(y < 0, ddx * dy),
        )

    def decompose(self, dy: Any, y: Any) -> Any:
        return dy * raw.SelectV2(y < 0, y + _SELU_SCALED_ALPHA, constant_like(_SELU_SCALE, y))


@op("Softplus", traits=Trait.ROUNDS_ONCE | Trait.COSTLY)
class Softplus(Activation):
    def run(self, x: Array) -> Array:
        return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        return (dy * raw.Sigmoid(x),)

    def decompose(self, x: Any) -> Any:
        return raw.Relu(x) + raw.Log1p(raw.Exp(-abs(x)))


@op("SoftplusGrad", traits=Trait.BULK)
class SoftplusGrad(ActivationGrad):
    def run(self, dy: Array, x: Array) -> Array:
        return dy / (np.exp(-x) + 1)

    def gradient(self, ddx: Any, dx: Any, dy: Any, x: Any) -> Gradients:
        return lambda: raw.SoftplusGrad(ddx, x), lambda: ddx * dx * raw.Sigmoid(-x)

    def decompose(self, dy: Any, x: Any) -> Any:
        return dy * raw.Sigmoid(x)


@op("Softsign", traits=Trait.BULK)
class Softsign(Activation):
    def run(self, x: Array) -> Array:
        return x / (np.abs(x) + 1)

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        return (raw.SoftsignGrad(dy, x),)

    def decompose(self, x: Any) -> Any:
        return x / (abs(x) + 1)


@op("SoftsignGrad", traits=Trait.BULK)
class SoftsignGrad(ActivationGrad):
    def run(self, dy: Array, x: Array) -> Array:
        return dy / np.square(np.abs(x) + 1)

    def gradient(self, ddx: Any, dx: Any, dy: Any, x: Any) -> Gradients:
        return (
            lambda: raw.SoftsignGrad(ddx, x),
            lambda: ddx * dx * raw.Sign(x) * -2 / (abs(x) + 1),
        )

    def decompose(self, dy: Any, x: Any) -> Any:
        return dy / raw.Square(abs(x) + 1)
