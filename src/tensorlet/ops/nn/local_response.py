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

    def can_decompose(self, x: Any) -> bool:
        """Otherwise the energy might have no logarithm."""
        return bool(x.spec.size) and self.bias > 0 and self.alpha >= 0

    def summed(self, x: Any) -> Any:
        """`neighbour_sums` in ops: shifted slices of all the pixels, each masked at their ends."""
        shape, size, channels = list(x.spec.shape), x.spec.size, x.spec.shape[-1]
        radius = min(self.depth_radius, channels - 1)
        if not radius:
            return x
        margin = np.zeros(radius, x.dtype.dtype)
        line = raw.ConcatV2([margin, raw.Reshape(x, [-1]), margin], 0)  # Unlike Pad, no copy.
        parts = [raw.Reshape(raw.Slice(line, [at], [size]), shape) for at in range(2 * radius + 1)]
        sums, places, zero = parts[radius], np.arange(channels), np.zeros((), x.dtype.dtype)
        for distance in range(1, radius + 1):
            sums += raw.SelectV2(places >= distance, parts[radius - distance], zero)
            sums += raw.SelectV2(places < channels - distance, parts[radius + distance], zero)
        return sums

    def damping(self, energy: Any) -> Any:
        if self.beta == 0.5:
            return raw.Rsqrt(energy)
        if self.beta == 0.75:
            return raw.Rsqrt(energy * raw.Sqrt(energy))
        return raw.Exp(raw.Log(energy) * -self.beta)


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
        if not self.can_decompose(x):
            return None
        return x * self.damping(self.summed(raw.Square(x)) * self.alpha + self.bias)


@op("LRNGrad", traits=Trait.COSTLY)
class LRNGrad(LocalResponse):
    def infer(self, dy: Spec, x: Spec, y: Spec) -> Shape:
        what = "the shapes of the three inputs"
        return shapes.merge(shapes.merge(dy.require_rank(4), x.shape, what), y.shape, what)

    def run(self, dy: Array, x: Array, y: Array) -> Array:
        energy = self.energy(x)
        damping = 2 * self.alpha * self.beta * x * self.neighbour_sums(dy * y / energy)
        return dy * energy**-self.beta - damping

    def decompose(self, dy: Any, x: Any, y: Any) -> Any:
        if not self.can_decompose(x) or x.dtype.size < 4:
            return None
        energy = self.summed(raw.Square(x)) * self.alpha + self.bias
        shared = x * (2 * self.alpha * self.beta) * self.summed(dy * y / energy)
        return dy * self.damping(energy) - shared
