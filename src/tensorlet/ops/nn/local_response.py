"""Local response normalisation: each channel is damped by the energy of its neighbours."""

from typing import Any

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait
from tensorlet.ops.gradient_support import Gradients


class LocalResponse(Op):
    widens = True

    depth_radius: int
    bias: float
    alpha: float
    beta: float

    def __post_init__(self) -> None:
        if not 0 <= self.depth_radius < 2**31:
            raise InvalidArgumentError(f"depth_radius {self.depth_radius} is out of range")

    def neighbour_sums(self, x: Array) -> Array:
        sums = x.copy()
        for distance in range(1, min(self.depth_radius + 1, x.shape[-1])):
            sums[..., distance:] += x[..., :-distance]
            sums[..., :-distance] += x[..., distance:]
        return sums

    def energy(self, x: Array) -> Array:
        return self.bias + self.alpha * self.neighbour_sums(np.square(x))


@op("LRN", traits=Trait.COSTLY)
class LRN(LocalResponse):
    def infer(self, x: Spec) -> Shape:
        return x.require_rank(4)

    def run(self, x: Array) -> Array:
        return x * self.energy(x) ** -self.beta

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        attrs = {name: getattr(self, name) for name in ("depth_radius", "bias", "alpha", "beta")}
        return (raw.LRNGrad(dy, x, y, **attrs),)

    def decompose(self, x: Any) -> Any:
        """The neighbours are summed as shifted slices of the padded squares."""
        channels = x.spec.shape[-1]
        if not x.spec.size or self.bias <= 0 or self.alpha < 0:
            return None  # The energy might have no logarithm.
        radius = min(self.depth_radius, channels - 1)
        squares = raw.Pad(raw.Square(x), [[0, 0], [0, 0], [0, 0], [radius, radius]])
        sums = raw.AddN([squares[..., at : at + channels] for at in range(2 * radius + 1)])
        energy = sums * self.alpha + self.bias
        if self.beta == 0.5:
            return x * raw.Rsqrt(energy)
        if self.beta == 0.75:
            return x * raw.Rsqrt(energy * raw.Sqrt(energy))
        return x * raw.Exp(raw.Log(energy) * -self.beta)


@op("LRNGrad")
class LRNGrad(LocalResponse):
    def infer(self, dy: Spec, x: Spec, y: Spec) -> Shape:
        what = "the shapes of the three inputs"
        return shapes.merge(shapes.merge(dy.require_rank(4), x.shape, what), y.shape, what)

    def run(self, dy: Array, x: Array, y: Array) -> Array:
        energy = self.energy(x)
        damping = 2 * self.alpha * self.beta * x * self.neighbour_sums(dy * y / energy)
        return dy * energy**-self.beta - damping
