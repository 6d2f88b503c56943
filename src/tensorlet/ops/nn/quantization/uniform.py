"""Quantisation by a scale and a zero point: a code stands for `(code - zero point) * scale`."""

from typing import Any, NamedTuple

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait
from tensorlet.ops.nn.quantization.ranges import along_axis, check_axis_bounds
from tensorlet.ops.traceable import violated


def _checked(x: Spec, axis: int, scales: Spec, zero_points: Spec) -> Shape:
    """The shape of `x`, which has one scale and zero point, or one for each slice along `axis`."""
    if axis == -1:
        scales.require_rank(0, "the scale")
    shapes.merge(scales.shape, zero_points.shape, "the shapes of the scales and the zero points")
    check_axis_bounds(x, axis, scales)
    return x.shape


class Scheme(NamedTuple):
    """Both broadcast against their tensor."""

    scale: Array
    zero: Array

    @classmethod
    def of(cls, rank: int, axis: int, scales: Array, zero_points: Array) -> "Scheme":
        if violated(~(scales > 0), "the scales must be positive"):
            raise InvalidArgumentError(f"the scales must be positive, but are {scales}")
        zero = along_axis(zero_points, axis, rank).astype(np.int64)
        return cls(along_axis(scales, axis, rank), zero)

    def rescaled(self, centred: Array, old_scale: Any) -> Array:
        """Centred codes of another scale in this one, through a 31-bit fixed-point factor."""
        fraction, exponent = np.frexp(np.asarray(old_scale, np.float64) / self.scale)
        factor = np.floor(fraction * 2**31 + 0.5).astype(np.int64)
        shift = (31 - exponent.astype(np.int64)).clip(1, 63)
        return (centred * factor + (1 << (shift - 1))) >> shift


class OneScheme(Op):
    quantization_axis: int
    quantization_min_val: int
    quantization_max_val: int

    def infer(self, x: Spec, *rest: Spec) -> Shape:
        return _checked(x, self.quantization_axis, *rest[-2:])


@op("UniformQuantize", traits=Trait.TRACEABLE)
class UniformQuantize(OneScheme):
    def run(self, x: Array, *parameters: Array) -> Array:
        scale, zero = Scheme.of(x.ndim, self.quantization_axis, *parameters)
        codes = np.floor(x * (1 / scale) + 0.5) + zero
        return codes.clip(self.quantization_min_val, self.quantization_max_val)


@op("UniformDequantize", traits=Trait.TRACEABLE)
class UniformDequantize(OneScheme):
    def run(self, codes: Array, *parameters: Array) -> Array:
        scale, zero = Scheme.of(codes.ndim, self.quantization_axis, *parameters)
        return (codes - zero).astype(np.float32) * scale


@op("UniformQuantizedClipByValue")
class UniformClipByValue(OneScheme):
    def infer(self, x: Spec, *rest: Spec) -> Shape:
        for limit in rest[:2]:
            shapes.merge(limit.shape, rest[2].shape, "the shapes of a limit and of the scales")
        return super().infer(x, *rest)

    def run(self, codes: Array, *rest: Array) -> Array:
        least, greatest = (along_axis(end, self.quantization_axis, codes.ndim) for end in rest[:2])
        return np.minimum(np.maximum(codes, least), greatest)


class Rescaling(Op):
    """The last two inputs are the scales and zero points of the result."""

    output_quantization_axis: int
    output_quantization_min_val: int
    output_quantization_max_val: int

    def result_shape(self, shape: Shape, scales: Spec, zero_points: Spec) -> Shape:
        result = Spec(scales.dtype, shape)
        return _checked(result, self.output_quantization_axis, scales, zero_points)

    def clamped(self, codes: Array) -> Array:
        return codes.clip(self.output_quantization_min_val, self.output_quantization_max_val)


@op("UniformRequantize")
class UniformRequantize(Rescaling):
    ignored = ("input_quantization_min_val", "input_quantization_max_val")

    input_quantization_axis: int

    def infer(self, codes: Spec, *rest: Spec) -> Shape:
        shape = _checked(codes, self.input_quantization_axis, *rest[:2])
        return self.result_shape(shape, *rest[2:])

    def run(self, codes: Array, *rest: Array) -> Array:
        old = Scheme.of(codes.ndim, self.input_quantization_axis, *rest[:2])
        new = Scheme.of(codes.ndim, self.output_quantization_axis, *rest[2:])
        return self.clamped(new.rescaled(codes - old.zero, old.scale) + new.zero)


class TwoOperands(Rescaling):
    ignored = tuple(
        f"{side}_quantization_{end}_val" for side in ("lhs", "rhs") for end in ("min", "max")
    )

    lhs_quantization_axis: int
    rhs_quantization_axis: int

    def check_operands(self, a: Spec, b: Spec, *rest: Spec) -> None:
        _checked(a, self.lhs_quantization_axis, *rest[:2])
        _checked(b, self.rhs_quantization_axis, *rest[2:4])

    def schemes(self, a: Array, b: Array, *rest: Array) -> tuple[Scheme, Scheme, Scheme]:
        return (
            Scheme.of(a.ndim, self.lhs_quantization_axis, *rest[:2]),
            Scheme.of(b.ndim, self.rhs_quantization_axis, *rest[2:4]),
            Scheme.of(max(a.ndim, b.ndim), self.output_quantization_axis, *rest[4:]),
        )


@op("UniformQuantizedAdd")
class UniformAdd(TwoOperands):
    def infer(self, a: Spec, b: Spec, *rest: Spec) -> Shape:
        self.check_operands(a, b, *rest)
        return self.result_shape(shapes.broadcast(a.shape, b.shape), *rest[4:])

    def run(self, a: Array, b: Array, *rest: Array) -> Array:
        left, right, new = self.schemes(a, b, *rest)
        total = new.rescaled(a - left.zero, left.scale) + new.rescaled(b - right.zero, right.scale)
        return self.clamped(total + new.zero)


@op("UniformQuantizedDot")
class UniformDot(TwoOperands):
    def infer(self, a: Spec, b: Spec, *rest: Spec) -> Shape:
        if self.lhs_quantization_axis != -1 or self.rhs_quantization_axis not in (-1, 1):
            raise InvalidArgumentError("only the columns of rhs can have scales of their own")
        self.check_operands(a, b, *rest)
        (rows, depth), (other_depth, columns) = a.require_rank(2, "lhs"), b.require_rank(2, "rhs")
        shapes.merge_dims(depth, other_depth, "the columns of lhs and the rows of rhs")
        return self.result_shape((rows, columns), *rest[4:])

    def run(self, a: Array, b: Array, *rest: Array) -> Array:
        left, right, new = self.schemes(a, b, *rest)
        sums = np.matmul(a - left.zero, b - right.zero, dtype=np.float64).astype(np.int64)
        scale = left.scale.astype(np.float64) * right.scale
        return self.clamped(new.rescaled(sums, scale) + new.zero)
