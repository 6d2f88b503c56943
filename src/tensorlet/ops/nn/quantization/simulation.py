"""Floats rounded to the levels of a quantised type, as in quantisation-aware training."""

from typing import Any, NamedTuple

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait, UntraceableError
from tensorlet.ops.gradient_support import Gradients
from tensorlet.ops.nn.quantization.ranges import (
    along_axis,
    check_axis_bounds,
    check_bounds,
    symmetric_scales,
)
from tensorlet.ops.rounding import round_away
from tensorlet.ops.traceable import is_traced, violated


class Levels(NamedTuple):
    """A range, nudged so that zero is one of its levels."""

    low: Array
    high: Array
    step: Array
    density: Array
    is_unset: Array
    """Where both bounds are zero, as they are before training has seen any data."""

    @property
    def zero(self) -> Array:
        return np.floor(-self.low * self.density + 0.5)


class FakeQuant(Op):
    """The bounds are attrs, scalars, or vectors along the last axis, as the op's name says."""

    num_bits: int
    narrow_range: bool
    min: float
    max: float

    def __post_init__(self) -> None:
        if not 2 <= self.num_bits <= 16:
            raise InvalidArgumentError(f"num_bits must be in [2, 16], but is {self.num_bits}")
        self.attrs: dict[str, Any] = {"num_bits": self.num_bits, "narrow_range": self.narrow_range}
        if "Args" in self.op_type:
            if not self.min < self.max:
                raise InvalidArgumentError(f"min {self.min} must be below max {self.max}")
            self.attrs |= {"min": self.min, "max": self.max}
        self.is_per_channel = "PerChannel" in self.op_type

    def bound_shape(self, x: Spec, *bounds: Spec) -> Shape:
        shape = (x.dim(-1),) if self.is_per_channel else ()
        for bound in bounds:
            shapes.merge(bound.shape, shape, "the shape of a bound and the one expected")
        return shape

    def levels(self, *bounds: Array) -> Levels:
        low, high = bounds or np.array([self.min, self.max], np.float32)
        least, greatest = int(self.narrow_range), 2**self.num_bits - 1
        step, density = (high - low) / (greatest - least), (greatest - least) / (high - low)
        zero = round_away((least - low / step).clip(least, greatest))
        is_unset = (low == 0) & (high == 0)
        return Levels((least - zero) * step, (greatest - zero) * step, step, density, is_unset)


@op(
    "FakeQuantWithMinMaxArgs",
    "FakeQuantWithMinMaxVars",
    "FakeQuantWithMinMaxVarsPerChannel",
    traits=Trait.TRACEABLE,
)
class FakeQuantize(FakeQuant):
    def infer(self, x: Spec, *bounds: Spec) -> Shape:
        self.bound_shape(x, *bounds)
        return x.shape

    def run(self, x: Array, *bounds: Array) -> Array:
        levels = self.levels(*bounds)
        clamped = np.maximum(np.minimum(x, levels.high), levels.low)
        return np.where(levels.is_unset, 0, self._rounded(clamped, levels, np.floor))

    def traced(self, x: Any, *bounds: Any) -> Any:
        if not is_traced(*bounds):
            raise UntraceableError("its decomposition is shorter")
        return self.run(x, *bounds)

    def _rounded(self, clamped: Any, levels: Levels, floor: Any) -> Any:
        # TensorFlow divides in one op and multiplies in the others, which shows at exact halves.
        shifted = clamped - levels.low
        divides = self.op_type == "FakeQuantWithMinMaxVars"
        scaled = shifted / levels.step if divides else shifted * levels.density
        return floor(scaled - levels.zero + 0.5) * levels.step

    def gradient(self, dy: Any, y: Any, x: Any, *bounds: Any) -> Gradients:
        results = getattr(raw, f"{self.op_type}Gradient")(dy, x, *bounds, **self.attrs)
        return tuple(results) if bounds else (results,)

    def decompose(self, x: Any, *bounds: Any) -> Any:
        values = [bound.spec.value for bound in bounds]
        if any(value is None for value in values) or (values and (values[0] >= values[1]).any()):
            return None
        levels = self.levels(*values)
        return self._rounded(
            raw.Maximum(raw.Minimum(x, levels.high), levels.low), levels, raw.Floor
        )


@op(
    "FakeQuantWithMinMaxArgsGradient",
    "FakeQuantWithMinMaxVarsGradient",
    "FakeQuantWithMinMaxVarsPerChannelGradient",
    traits=Trait.TRACEABLE,
)
class FakeQuantizeGradient(FakeQuant):
    """`dy` goes to x within the range, and outside it to the bound that it was clamped to."""

    differentiable = False

    def infer(self, dy: Spec, x: Spec, *bounds: Spec) -> Any:
        shape = shapes.merge(dy.shape, x.shape, "the shapes of the gradient and the input")
        return [shape, *[self.bound_shape(x, *bounds)] * 2] if bounds else shape

    def run(self, dy: Array, x: Array, *bounds: Array) -> Any:
        levels = self.levels(*bounds)
        dx = dy * (((x >= levels.low) & (x <= levels.high)) | levels.is_unset)
        if not bounds:
            return dx
        axes = tuple(range(x.ndim - self.is_per_channel))
        return [dx, *((dy * beyond).sum(axes) for beyond in (x < levels.low, x > levels.high))]


class RoundTrip(Op):
    """Rounds to levels that are symmetric about zero. The defaults stand for absent attrs."""

    widens = True

    signed_input: bool
    range_given: bool
    num_bits: int
    round_mode: str = "HALF_TO_EVEN"
    narrow_range: bool = False
    axis: int = -1

    def infer(self, x: Spec, *rest: Spec) -> Shape:
        check_axis_bounds(x, self.axis, *rest[: 2 * self.range_given])
        for bits in rest[2:]:
            bits.require_rank(0, "num_bits")
            bits.item()  # The arithmetic depends on it.
        return x.shape

    def round_trip(self, x: Array, low: Array, high: Array, bits: int) -> Array:
        if not 0 < bits < (62 if self.signed_input else 63):
            raise InvalidArgumentError(f"num_bits {bits} is out of range")
        greatest = 2 ** (bits - self.signed_input) - 1
        least = -greatest - 1 + self.narrow_range if self.signed_input else 0
        low, high = self._bounds(x, low, high)
        by_low, by_high = symmetric_scales(low, high, least, greatest)
        fits_low = by_low < by_high
        step = np.where(fits_low, low / least, high / greatest)
        if self.range_given:
            low, high = (
                np.where(fits_low, low, least * step),
                np.where(fits_low, greatest * step, high),
            )
            x = np.maximum(np.minimum(x, high), low)
        scaled = x * np.minimum(by_low, by_high)
        return (np.floor(scaled + 0.5) if self.round_mode == "HALF_UP" else np.rint(scaled)) * step

    def _bounds(self, x: Array, low: Array, high: Array) -> tuple[Array, Array]:
        if not self.range_given:
            others = tuple(axis for axis in range(x.ndim) if axis != self.axis)
            low, high = x.min(others, initial=np.inf), x.max(others, initial=-np.inf)
        elif violated(~(low <= high), "the range's maximum is below its minimum"):
            raise InvalidArgumentError(f"the range's maximum {high} is below its minimum {low}")
        return along_axis(low, self.axis, x.ndim), along_axis(high, self.axis, x.ndim)

    def gradient(self, dy: Any, y: Any, x: Any, *rest: Any) -> Gradients:
        return dy, *[None] * len(rest)


@op("QuantizeAndDequantize")
class QuantizeAndDequantizeV1(RoundTrip):
    input_min: float
    input_max: float

    def run(self, x: Array) -> Array:
        low, high = np.array([self.input_min, self.input_max], x.dtype)
        return self.round_trip(x, low, high, self.num_bits)


@op("QuantizeAndDequantizeV2", "QuantizeAndDequantizeV3", traits=Trait.TRACEABLE)
class QuantizeAndDequantize(RoundTrip):
    def run(self, x: Array, low: Array, high: Array, *bits: Array) -> Array:
        return self.round_trip(x, low, high, int(bits[0]) if bits else self.num_bits)


@op("QuantizeAndDequantizeV4", traits=Trait.TRACEABLE)
class QuantizeAndDequantizeV4(QuantizeAndDequantize):
    def gradient(self, dy: Any, y: Any, x: Any, *rest: Any) -> Gradients:
        return tuple(raw.QuantizeAndDequantizeV4Grad(dy, x, *rest, axis=self.axis))


@op("QuantizeAndDequantizeV4Grad", traits=Trait.TRACEABLE)
class QuantizeAndDequantizeV4Grad(Op):
    widens = True

    axis: int

    def infer(self, dy: Spec, x: Spec, low: Spec, high: Spec) -> list[Shape]:
        check_axis_bounds(x, self.axis, low, high)
        if self.axis == -1:
            check_bounds(low, high)
        shape = shapes.merge(dy.shape, x.shape, "the shapes of the gradient and the input")
        return [shape, low.shape, high.shape]

    def run(self, dy: Array, x: Array, *bounds: Array) -> list[Array]:
        low, high = (along_axis(bound, self.axis, x.ndim) for bound in bounds)
        return [dy * ((x >= low) & (x <= high)), *map(np.zeros_like, bounds)]

    def gradient(self, seeds: list[Any], y: list[Any], dy: Any, x: Any, *bounds: Any) -> Gradients:
        passed = raw.QuantizeAndDequantizeV4Grad(seeds[0], x, *bounds, axis=self.axis)[0]
        return passed, None, None, None
