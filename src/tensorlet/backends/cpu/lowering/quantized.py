"""The elementwise ops, sums and pools of quantised .tflite models, with the reference's bits."""

import itertools
import math
from typing import Any

import numpy as np

from tensorlet.backends.cpu.builder import Builder, Result
from tensorlet.backends.cpu.expressions import Expression, literal, load
from tensorlet.backends.cpu.lowering.reductions import add_reduction, reduced_axes
from tensorlet.backends.cpu.lowering.rescaling import (
    LARGEST_SHIFT,
    has_integers,
    has_small_attrs,
    in_memory,
    raised_and_rescaled,
    rescaled_output,
    to_bytes,
    twice_rounded,
)
from tensorlet.backends.cpu.lowering.windows import add_windows, fits_window_kernel
from tensorlet.backends.cpu.primitives import ANCHORS, ELEMENTWISE, any_dtype, primitive
from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType
from tensorlet.core.lengths import example_of
from tensorlet.core.windows import Window
from tensorlet.graph.operation import Operation
from tensorlet.passes.static import shape_of

_MANY_SUMS = 1 << 12
"""Enough to repay a search at compile time."""
_FAR = 2**50


def _working_dtype(op: Operation, fits: bool) -> DType:
    """`fits` says whether the values before the last rescaling lie within 2**30."""
    return dtypes.int32 if fits and has_small_attrs(op) else dtypes.int64


def _centred(x: Expression, zero_point: int, dtype: DType) -> Expression:
    return x.cast(dtype) - zero_point


def _rescaled_output(x: Expression, op: Operation) -> Expression:
    return rescaled_output(x, op.attrs["multiplier"], op.attrs["shift"], op)


def _accepts_add(op: Operation) -> bool:
    return has_integers(op, 4) and 0 <= op.attrs["left_shift"] <= LARGEST_SHIFT


def _linear_sum(op: Operation, x: Expression, y: Expression) -> Expression | None:
    """(a x + b y + c) >> bits, if that gives the result of every pair of bytes."""
    attrs, dtype = op.attrs, op.outputs[0].dtype
    low, high = (attrs[f"output_{name}"] - int(dtype.min) for name in ("min", "max"))
    is_small = x.dtype.size == dtype.size == 1 and 0 <= low < high <= 255 and has_small_attrs(op)
    is_linear = attrs["combine"] != "squared_difference"
    if not (is_small and is_linear) or example_of(op.outputs[0].spec.size) < _MANY_SUMS:
        return None
    scale = math.ldexp(attrs["multiplier"], attrs["left_shift"] + attrs["shift"] - 62)
    slopes = [scale * math.ldexp(attrs[f"{z}_multiplier"], attrs[f"{z}_shift"]) for z in "xy"]
    slopes[1] *= 1 if attrs["combine"] == "add" else -1
    bits = max(31 - int(256 * (sum(map(abs, slopes)) + 1)).bit_length(), 0)
    rules: Any = op.rules
    values = np.arange(256) + int(x.dtype.min)
    table = rules.compute(values[:, None], values).astype(np.int64) - int(dtype.min)
    # A result at a bound of the clamp limits the sum on one side only.
    least = np.where(table > low, table << bits, -_FAR)
    most = np.where(table < high, (table + 1 << bits) - 1, _FAR)
    for nudges in itertools.product((0, -1, 1), repeat=2):
        a, b = (round(math.ldexp(slope, bits)) + nudge for slope, nudge in zip(slopes, nudges))
        if max(abs(a), abs(b)) >= 2**31:
            break
        sums = a * values[:, None] + b * values
        c = int((least - sums).max())
        if c <= (most - sums).min() and max(abs(c), np.abs(sums + c).max()) < 2**31:
            total = x.cast(dtypes.int32) * a + y.cast(dtypes.int32) * b + c
            return to_bytes(total.apply("shift_right", bits), low, high, dtype)
    return None


@primitive(ELEMENTWISE, "_LiteAdd", accepts=_accepts_add)
def _add(op: Operation, x: Expression, y: Expression) -> Expression:
    if (linear := _linear_sum(op, x, y)) is not None:
        return linear
    attrs = op.attrs
    is_squared = attrs["combine"] == "squared_difference"
    shrinks = max(attrs["x_shift"], attrs["y_shift"]) <= 0
    has_headroom = x.dtype.size == 1 and attrs["left_shift"] <= (6 if is_squared else 20)
    dtype = _working_dtype(op, shrinks and has_headroom)

    def rescaled(name: str, value: Expression) -> Expression:
        centred = _centred(value, attrs[f"{name}_zero_point"], dtype)
        scaling = attrs[f"{name}_multiplier"], attrs[f"{name}_shift"]
        if dtype is dtypes.int32:
            return raised_and_rescaled(centred, attrs["left_shift"], *scaling)
        return twice_rounded(centred.apply("shift_left", attrs["left_shift"]), *scaling)

    x, y = rescaled("x", x), rescaled("y", y)
    z = x + y if attrs["combine"] == "add" else x - y
    return _rescaled_output(z * z if is_squared else z, op)


@primitive(ELEMENTWISE, "_LiteMul", accepts=lambda op: has_integers(op, 4))
def _multiply(op: Operation, x: Expression, y: Expression) -> Expression:
    x_zero, y_zero = op.attrs["x_zero_point"], op.attrs["y_zero_point"]
    dtype = _working_dtype(op, x.dtype.size == 1 or (x.dtype.size == 2 and x_zero == y_zero == 0))
    return _rescaled_output(_centred(x, x_zero, dtype) * _centred(y, y_zero, dtype), op)


@primitive(ELEMENTWISE, "_LiteRequantize", accepts=lambda op: has_integers(op, 4))
def _requantize(op: Operation, x: Expression) -> Expression:
    dtype = _working_dtype(op, x.dtype.size <= 2)
    return _rescaled_output(_centred(x, op.attrs["input_zero_point"], dtype), op)


@primitive(ELEMENTWISE, "_LiteQuantize", accepts=lambda op: op.outputs[0].dtype.size <= 2)
def _quantize(op: Operation, x: Expression, scale: Expression, zero: Expression) -> Expression:
    far = 2**20
    quotient = x / scale
    # A NaN fails the comparison, and so goes to the lowest value.
    bounded = (
        literal(-far, x.dtype)
        .apply("less", quotient)
        .apply("select", quotient, literal(-far, x.dtype))
    )
    steps = bounded.apply("at_most", far).apply("round_away").cast(dtypes.int32) + zero
    return steps.clamp(op.attrs["output_min"], op.attrs["output_max"]).cast(op.outputs[0].dtype)


@primitive(ELEMENTWISE, "_LiteLookup", accepts=any_dtype, weight_inputs=(1,))
def _look_up(op: Operation, x: Expression, table: Expression) -> Expression:
    index = x.cast(dtypes.uint8 if x.dtype.size == 1 else dtypes.uint16)
    if x.dtype.min:
        index = index.apply("xor", -x.dtype.min)
    return index.apply("look_up", load(table.detail.pick(0, 0)))


def _summed_count(op: Operation) -> int:
    return math.prod(shape_of(op.inputs[0])[axis] for axis in reduced_axes(op))


def _accepts_sum(op: Operation) -> bool:
    return has_integers(op, 2) and _summed_count(op) * op.inputs[0].dtype.max < 2**30


@primitive(ANCHORS, "_LiteSum", accepts=_accepts_sum, constant_inputs=(1,))
def _sum(builder: Builder, op: Operation, result: Result) -> None:
    rules: Any = op.rules
    count, operand = _summed_count(op), in_memory(builder)
    multiplier, shift = rules.multiplier_for(count)
    fits = op.inputs[0].dtype.size == 1 and count < 2**21 and shift >= -LARGEST_SHIFT
    dtype = _working_dtype(op, fits)

    def finish(total: Expression) -> Expression:
        centred = total.cast(dtype) - operand(op.attrs["input_zero_point"] * count, dtype)
        return rescaled_output(centred, multiplier, shift, op, operand)

    x = builder.view(op.inputs[0])
    add_reduction(builder, "sum", x, reduced_axes(op), result.after(finish))


def _pool_windows(op: Operation) -> list[Window]:
    rules: Any = op.rules
    return rules.windows(shape_of(op.inputs[0]), op.attrs["ksize"])


def _accepts_pool(op: Operation) -> bool:
    # Up to here, float32 tells a mean that is a half from one that is nearly so.
    most_taps = 4096 if op.inputs[0].dtype.size == 1 else 256
    is_small = has_integers(op, 2) and math.prod(op.attrs["ksize"]) <= most_taps
    return is_small and fits_window_kernel(_pool_windows(op))


@primitive(ANCHORS, "_LiteAvgPool", accepts=_accepts_pool)
def _average_pool(builder: Builder, op: Operation, result: Result) -> None:
    x = builder.view(op.inputs[0])
    rounded = result.after(lambda mean: mean.apply("round_away").cast(dtypes.int32).cast(x.dtype))
    add_windows(builder, "mean", x, _pool_windows(op), rounded)
