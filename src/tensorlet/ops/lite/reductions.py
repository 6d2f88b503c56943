"""The ops of quantised .tflite models that sum along axes: means, softmax and normalisation."""

import math
from functools import cache

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.dtypes import DType
from tensorlet.core.registry import Op, private_op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait
from tensorlet.ops.lite import fixed_point as fixed
from tensorlet.ops.lite.rescale import (
    OUTPUT_ATTRS,
    RESCALED_ATTRS,
    QuantizedResult,
    RescaledResult,
    centred,
    clamp,
    high_product,
    multiply_twice_rounded,
    rescale,
    rounding_shift,
    saturate,
)
from tensorlet.ops.rounding import truncating_divide

_REDUCTION_INPUTS = ("input: T", "axes: int32")
_REDUCTION_ATTRS = ("T: type", "keep_dims: bool", "input_zero_point: int")

DIFFERENCE_BITS = 5
"""The integer bits of a logit's distance from the largest, in an 8-bit softmax."""
SUM_BITS = 12
"""The integer bits of the sum of its exponentials."""


class _Reduction(QuantizedResult):
    keep_dims: bool
    input_zero_point: int

    def infer(self, x: Spec, axes: Spec) -> Shape:
        if x.shape is None or axes.value is None:
            return shapes.unknown(x.rank) if self.keep_dims else None
        reduced = _axis_set(axes.value, len(x.shape))
        if self.keep_dims:
            return tuple(1 if axis in reduced else n for axis, n in enumerate(x.shape))
        return tuple(n for axis, n in enumerate(x.shape) if axis not in reduced)


def _axis_set(axes: Array, rank: int) -> tuple[int, ...]:
    return tuple(sorted({shapes.checked_axis(axis, rank) for axis in axes.flat})) if rank else ()


@private_op(
    "_LiteSum",
    inputs=_REDUCTION_INPUTS,
    outputs=["output: out_type"],
    attrs=[*_REDUCTION_ATTRS, *RESCALED_ATTRS, "mean: bool"],
    traits=Trait.BATCHED,
)
class Sum(_Reduction, RescaledResult):
    """For a mean, the division by the number of values goes into the multiplier."""

    mean: bool

    def run(self, x: Array, axes: Array) -> Array:
        reduced = _axis_set(axes, x.ndim)
        count = math.prod(x.shape[axis] for axis in reduced)
        sums = x.sum(reduced, np.int64, keepdims=self.keep_dims) - self.input_zero_point * count
        if not count:
            return sums
        multiplier, shift = self.multiplier_for(count)
        return self.to_output(multiply_twice_rounded(sums, multiplier, shift))

    def multiplier_for(self, count: int) -> tuple[int, int]:
        if not self.mean:
            return self.multiplier, self.shift
        bits = min(count.bit_length() - 1, 32, 31 + self.shift)
        return (self.multiplier << bits) // count, self.shift - bits


@private_op(
    "_LiteProd",
    inputs=_REDUCTION_INPUTS,
    outputs=["output: out_type"],
    attrs=[*_REDUCTION_ATTRS, *OUTPUT_ATTRS, "input_scale: float", "output_scale: float"],
)
class Prod(_Reduction):
    """Rescales after each factor, by an equal share of the whole rescaling."""

    input_scale: float
    output_scale: float

    def run(self, x: Array, axes: Array) -> Array:
        reduced = _axis_set(axes, x.ndim)
        count = math.prod(x.shape[axis] for axis in reduced)
        factors = np.moveaxis(centred(x, self.input_zero_point), reduced, range(len(reduced)))
        factors = factors.reshape(count, *factors.shape[len(reduced) :])
        if count:
            share = self.input_scale / self.output_scale ** (1 / count)
            product = factors[0]
            for factor in factors[1:]:
                product = rescale(product * factor, share, "short").astype(np.int32)
            product = rescale(product, share, "short")
        else:
            product = np.full(factors.shape[1:], round(1 / self.output_scale))
        result = self.to_output(product)
        return np.expand_dims(result, reduced) if self.keep_dims else result


def _below_largest(x: Array) -> Array:
    return x.max(-1, keepdims=True, initial=np.iinfo(x.dtype).min).astype(np.intp) - x


class _OfRows(Op):
    """An op on each row of the last axis, with a table indexed by distance from its largest."""

    def infer(self, x: Spec, table: Spec) -> Shape:
        shapes.merge(table.shape, (256**x.dtype.size,), "the table's and the needed shape")
        return x.require_min_rank(1)


@private_op(
    "_LiteSoftmax",
    inputs=["logits: T", "exponentials: int32"],
    outputs=["softmax: out_type"],
    attrs=["T: type", "out_type: type"],
)
class Softmax(_OfRows):
    """The exponentials have 31 fraction bits for 8-bit logits, and 15 for 16-bit ones."""

    out_type: DType

    def run(self, x: Array, table: Array) -> Array:
        exponentials = table.take(_below_largest(x)).astype(np.int64)
        if x.itemsize == 2:
            return _normalize_16_bits(exponentials)
        total = rounding_shift(exponentials, SUM_BITS).sum(-1, keepdims=True)
        inverse, inverse_shift = fixed.reciprocal(clamp(total, 1, 2**31 - 1))
        bits = inverse_shift + SUM_BITS - 8 * self.out_type.size
        shares = rounding_shift(high_product(inverse, exponentials), bits)
        return saturate(shares + self.out_type.min, self.out_type.dtype)


@cache
def reciprocal_knots() -> Array:
    return fixed.interpolation_knots(lambda x: 1 / (1 + x), np.float64(0), np.float64(1), 2.0)


def _normalize_16_bits(exponentials: Array) -> Array:
    total = clamp(exponentials.sum(-1, keepdims=True), 1, 2**31 - 1)
    length = fixed.bit_length(total)
    # The total's mantissa, from 1 to 2, spread over the range of int16.
    mantissa = (((total << (31 - length)) + (1 << 13)) >> 14) - (3 << 15)
    inverse = fixed.interpolate(reciprocal_knots(), clamp(mantissa, -32768, 32767))
    return clamp(high_product(exponentials, inverse, length), 0, 32767)


@private_op(
    "_LiteLogSoftmax",
    inputs=["logits: T", "differences: int32"],
    outputs=["output: T"],
    attrs=["T: type"],
)
class LogSoftmax(_OfRows):
    """For 8 bits. The result has steps of 1/16, down from the type's largest value.

    A difference of -2**31 marks a logit that is too small to count.
    """

    def run(self, x: Array, table: Array) -> Array:
        table, index = table.astype(np.int64), _below_largest(x)
        exponentials = fixed.exp_of_negative(table, DIFFERENCE_BITS)
        total = rounding_shift(exponentials, SUM_BITS).take(index).sum(-1, keepdims=True)
        log_total = fixed.log(clamp(total, 1, 2**31 - 1), SUM_BITS, DIFFERENCE_BITS)
        steps = rounding_shift(table.take(index) - log_total, 31 - DIFFERENCE_BITS - 4)
        return saturate(steps + np.iinfo(x.dtype).max, x.dtype)


@private_op(
    "_LiteL2Normalize",
    inputs=["input: T"],
    outputs=["output: T"],
    attrs=["T: type", "input_zero_point: int"],
)
class L2Normalize(Op):
    """Along the last axis, for 8 bits. The result has steps of 1/128 about mid-range."""

    input_zero_point: int

    def infer(self, x: Spec) -> Shape:
        return x.require_min_rank(1)

    def run(self, x: Array) -> Array:
        values = centred(x, self.input_zero_point)
        multiplier, shift = fixed.inverse_square_root((values * values).sum(-1, keepdims=True))
        if x.dtype == np.uint8:
            return saturate(multiply_twice_rounded(values << 7, multiplier, shift) + 128, x.dtype)
        return saturate(multiply_twice_rounded(values, multiplier, shift + 7), x.dtype)


@private_op(
    "_LiteLayerNorm",
    inputs=["input: int16", "weights: int16", "bias: int32"],
    outputs=["output: out_type"],
    attrs=[*RESCALED_ATTRS, "least_variance: int"],
)
class LayerNorm(RescaledResult):
    """The normalisation of a gate in an integer LSTM, with 10 fraction bits inside."""

    least_variance: int

    def infer(self, x: Spec, weights: Spec, bias: Spec) -> Shape:
        rows, cells = x.require_rank(2)
        for vector in (weights, bias):
            shapes.merge(vector.shape, (cells,), "a gate's and its coefficients' lengths")
        return rows, cells

    def run(self, x: Array, weights: Array, bias: Array) -> Array:
        x, cells = x.astype(np.int64), x.shape[1]
        mean = truncating_divide(x.sum(1, keepdims=True) << 10, cells)
        mean_square = (x * x).sum(1, keepdims=True) * ((1 << 20) // cells)
        variance = (mean_square - mean * mean) >> 20
        variance = np.where(variance < 1, self.least_variance, variance)
        normal = multiply_twice_rounded((x << 10) - mean, *fixed.inverse_square_root(variance))
        return self.rescale_to_output(rounding_shift(normal * weights + bias, 10))
