"""The 8-bit ops of .tflite models, with the same bits as their reference kernels."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorlet.compiler.builder import Builder, Result
from tensorlet.compiler.expressions import Expression, literal, load
from tensorlet.compiler.kernels.product import Arithmetic, byte_dot_input
from tensorlet.compiler.layers.convolution import (
    PackFilter,
    add_convolution,
    has_room_for_padding,
    padded_shape,
)
from tensorlet.compiler.layers.movement import fill_around, gather
from tensorlet.compiler.layers.reductions import add_reduction, reduced_axes
from tensorlet.compiler.layers.tiling import Packing, panel_width
from tensorlet.compiler.layers.windows import add_depthwise, add_windows, fits_window_kernel
from tensorlet.compiler.primitives import (
    ANCHORS,
    ELEMENTWISE,
    OTHERS,
    any_dtype,
    primitive,
    shape_of,
    value_of,
)
from tensorlet.compiler.views import View, round_up
from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType
from tensorlet.core.spec import Array
from tensorlet.core.windows import Window
from tensorlet.graph.operation import Operation
from tensorlet.ops.lite_rescale import split_multiplier

_LARGEST_PRODUCT = 255 * 255
"""Of two 8-bit values less their zero points."""
_LARGEST_SHIFT = 30

_Operand = Callable[[Array], Expression]


def _rescaled(
    x: Expression, multiplier: Any, shift: Any, operand: _Operand, *, may_be_negative: bool = True
) -> Expression:
    """x * multiplier * 2**(shift - 31), rounded twice. Negative results may be left inexact."""
    multiplier, shift = np.asarray(multiplier, np.int64), np.asarray(shift, np.int64)
    left, right = np.maximum(shift, 0), np.maximum(-shift, 0)
    if left.any():
        x = x.apply("saturating_shift", operand(left))
    x = x.apply("high_product", operand(multiplier))
    if not right.any():
        return x
    bits, half = operand(right), operand((1 << right) >> 1)
    if may_be_negative:
        return x.apply("rounding_shift", bits, half)
    return (x + half).apply("shift_right", bits)


def _fixed(number: Array) -> Expression:
    return literal(number, dtypes.int32)


def _in_memory(builder: Builder) -> _Operand:
    """Operands that are no part of the kernel, so that layers with other scales share it."""
    return lambda numbers: load(builder.constant(np.asarray(numbers, np.int32)))


def _to_output(x: Expression, op: Operation, operand: _Operand = _fixed) -> Expression:
    zero_point = op.attrs["output_zero_point"]
    low, high = (
        operand(np.array(op.attrs[name] - zero_point)) for name in ("output_min", "output_max")
    )
    return (x.clamp(low, high) + operand(np.array(zero_point))).cast(op.outputs[0].dtype)


def _centred(x: Expression, zero_point: int) -> Expression:
    return x.cast(dtypes.int32) - zero_point


def _is_narrow(op: Operation) -> bool:
    """Whether it maps 8 bits to 8 bits, with parameters that 32-bit arithmetic can hold."""
    attrs = op.attrs
    if op.inputs[0].dtype.size != 1 or op.outputs[0].dtype.size != 1:
        return False
    limits = {"shift": _LARGEST_SHIFT, "multiplier": 2**31 - 1, "zero_point": 255}
    limits |= {"output_min": 255, "output_max": 255}
    return all(
        abs(attrs[name]) <= limit
        for suffix, limit in limits.items()
        for name in attrs
        if name.endswith(suffix)
    )


def _accepts_add(op: Operation) -> bool:
    headroom = 7 if op.attrs["combine"] == "squared_difference" else 20
    shifts = op.attrs["x_shift"], op.attrs["y_shift"]
    return _is_narrow(op) and 0 <= op.attrs["left_shift"] <= headroom and max(shifts) <= 0


@primitive(ELEMENTWISE, "_LiteAdd", accepts=_accepts_add)
def _add(op: Operation, x: Expression, y: Expression) -> Expression:
    attrs = op.attrs
    x, y = (
        _rescaled(
            _centred(value, attrs[f"{name}_zero_point"]).apply("shift_left", attrs["left_shift"]),
            attrs[f"{name}_multiplier"],
            attrs[f"{name}_shift"],
            _fixed,
        )
        for name, value in (("x", x), ("y", y))
    )
    z = x + y if attrs["combine"] == "add" else x - y
    return _rescaled_output(z * z if attrs["combine"] == "squared_difference" else z, op)


def _rescaled_output(x: Expression, op: Operation) -> Expression:
    return _to_output(_rescaled(x, op.attrs["multiplier"], op.attrs["shift"], _fixed), op)


@primitive(ELEMENTWISE, "_LiteMul", accepts=_is_narrow)
def _multiply(op: Operation, x: Expression, y: Expression) -> Expression:
    product = _centred(x, op.attrs["x_zero_point"]) * _centred(y, op.attrs["y_zero_point"])
    return _rescaled_output(product, op)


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


@primitive(OTHERS, "_LiteLookup", accepts=any_dtype)
def _look_up(builder: Builder, op: Operation) -> View:
    x, table = map(builder.view, op.inputs)
    rows = builder.dense(table).reshape(1, table.size, 1)
    return gather(builder, rows, x, lowest=int(x.dtype.min)).reshape(*x.shape)


def _accepts_sum(op: Operation) -> bool:
    count = math.prod(shape_of(op.inputs[0])[axis] for axis in reduced_axes(op))
    rules: Any = op.rules
    return _is_narrow(op) and count < 2**22 and rules.multiplier_for(count)[1] >= -_LARGEST_SHIFT


@primitive(ANCHORS, "_LiteSum", accepts=_accepts_sum, constant_inputs=(1,))
def _sum(builder: Builder, op: Operation, result: Result) -> None:
    x, axes = builder.view(op.inputs[0]), reduced_axes(op)
    count = math.prod(x.shape[axis] for axis in axes)
    rules: Any = op.rules
    operand = _in_memory(builder)

    def finish(total: Expression) -> Expression:
        centred = total - operand(np.array(op.attrs["input_zero_point"] * count))
        multiplier, shift = rules.multiplier_for(count)
        return _to_output(_rescaled(centred, multiplier, shift, operand), op, operand)

    add_reduction(builder, "sum", x, axes, result.after(finish))


def _windows(op: Operation) -> list[Window]:
    if op.type == "_LiteMatMul":
        return [Window.of(1, 1), Window.of(1, 1)]
    attrs = op.attrs
    taps = attrs["ksize"] if "ksize" in attrs else shape_of(op.inputs[1])[:2]
    axes = zip(shape_of(op.inputs[0])[1:3], taps, attrs["strides"], attrs.get("dilations", (1, 1)))
    return [Window.of(*axis, attrs["padding"]) for axis in axes]


def _accepts_pool(op: Operation) -> bool:
    # Up to here, float32 tells a mean that is a half from one that is nearly so.
    is_small = math.prod(op.attrs["ksize"]) <= 4096
    return op.inputs[0].dtype.size == 1 and is_small and fits_window_kernel(_windows(op))


@primitive(ANCHORS, "_LiteAvgPool", accepts=_accepts_pool)
def _average_pool(builder: Builder, op: Operation, result: Result) -> None:
    x = builder.view(op.inputs[0])
    rounded = result.after(lambda mean: mean.apply("round_away").cast(dtypes.int32).cast(x.dtype))
    add_windows(builder, "mean", x, _windows(op), rounded)


def _filter_shape(op: Operation) -> tuple[int, ...]:
    """As HWIO, for a matrix too."""
    shape = shape_of(op.inputs[1])
    if op.type == "_LiteMatMul":
        return (1, 1, *(shape[::-1] if op.attrs["adj_y"] else shape))
    return shape


def _is_depthwise(op: Operation) -> bool:
    height, width, depth, _ = _filter_shape(op)
    is_exact_in_floats = height * width * _LARGEST_PRODUCT < 2**24
    has_channels = op.type == "_LiteConv2D" and shape_of(op.inputs[0])[3] > 1
    return depth == 1 and has_channels and is_exact_in_floats and fits_window_kernel(_windows(op))


def _accepts_product(op: Operation) -> bool:
    x, filter, bias, multiplier = op.inputs
    if not _is_narrow(op) or filter.dtype.size != 1 or op.attrs["rounding"] == "short":
        return False
    if op.type == "_LiteMatMul" and (op.attrs["adj_x"] or filter.rank != 2):
        return False
    if op.type == "_LiteConv2D" and not has_room_for_padding(shape_of(x), _windows(op)):
        return False
    scales = value_of(multiplier)
    is_sane = (scales == 0) | ((scales >= 2.0**-_LARGEST_SHIFT) & (scales < 2.0**20))
    largest = math.prod(_filter_shape(op)[:3]) * _LARGEST_PRODUCT
    return bool(is_sane.all()) and largest + np.abs(value_of(bias), dtype=float).max() < 2**30


def _requantized(builder: Builder, op: Operation, sums: Expression) -> Expression:
    filters, operand = _filter_shape(op)[3], _in_memory(builder)
    scales = np.broadcast_to(value_of(op.inputs[3]), (filters,))
    if op.attrs["rounding"] == "float":
        scaled = sums.cast(dtypes.float64) * load(builder.constant(scales))
        steps = scaled.clamp(-1024, 1024).apply("round_away").cast(dtypes.int32)
    else:
        may_be_negative = op.attrs["output_min"] < op.attrs["output_zero_point"]
        steps = _rescaled(sums, *split_multiplier(scales), operand, may_be_negative=may_be_negative)
    return _to_output(steps, op, operand)


@dataclass(frozen=True)
class _CentreFilter:
    zero_point: int

    def __call__(self, filter: Array) -> Array:
        return np.subtract(filter, self.zero_point, dtype=np.float32, order="C")


@dataclass(frozen=True)
class _PackWords:
    """Packs a filter whose neighbouring input channels share a 32-bit word."""

    pack: PackFilter
    dtype: DType
    zero_point: int
    is_transposed: bool

    def __call__(self, filter: Array) -> Array:
        filter = filter.T if self.is_transposed else filter
        *taps, depth, filters = filter.shape
        per_word = 4 // self.dtype.size
        rows = np.zeros((filters, *taps, round_up(depth, per_word)), self.dtype.dtype)
        rows[..., :depth] = np.moveaxis(filter, -1, 0).astype(np.int16) - self.zero_point
        return self.pack(np.moveaxis(rows.view(np.int32), 0, -1))


@dataclass(frozen=True)
class _OffsetBias:
    """The bias, less what the input's zero point adds to each sum."""

    zero_point: int
    is_transposed: bool

    def __call__(self, bias: Array, filter: Array) -> Array:
        filter = filter.T if self.is_transposed else filter
        totals = filter.sum(tuple(range(filter.ndim - 1)), np.int64)
        return (bias - self.zero_point * totals).astype(np.int32)


@primitive(
    ANCHORS,
    "_LiteConv2D",
    "_LiteMatMul",
    accepts=_accepts_product,
    constant_inputs=(2, 3),
    weight_inputs=(1,),
)
def _product(builder: Builder, op: Operation, result: Result) -> None:
    x, filter, bias = builder.view(op.inputs[0]), op.inputs[1], op.inputs[2]
    height, width, depth, filters = _filter_shape(op)
    windows, target = _windows(op), builder.target
    zero_point, filter_zero_point = op.attrs["input_zero_point"], op.attrs["filter_zero_point"]
    is_transposed = op.attrs.get("adj_y", False)

    def with_bias(offset: int, convert: Callable[[Expression], Expression]) -> Result:
        transform = _OffsetBias(offset, is_transposed)
        start = load(builder.weight(transform, [bias, filter], (filters,), dtypes.int32))
        return result.after(lambda sums: _requantized(builder, op, convert(sums) + start))

    if _is_depthwise(op):
        weights = builder.weight(_CentreFilter(filter_zero_point), [filter], shape_of(filter))
        finished = with_bias(0, lambda sums: sums.cast(dtypes.int32))
        add_depthwise(builder, x, weights, windows, finished, zero_point)
        return

    if op.type == "_LiteMatMul":
        x = builder.reshape(x, x.size // depth, 1, 1, depth)
    groups = x.shape[3] // depth
    takes_bytes = target.has_byte_dot and filter.dtype is dtypes.int8 and filter_zero_point == 0
    takes_bytes = takes_bytes and x.dtype.min <= zero_point <= x.dtype.max
    arithmetic: Arithmetic = "quads" if takes_bytes else "pairs"
    dtype = byte_dot_input(target.architecture) if takes_bytes else dtypes.int16
    # Bytes keep a zero point, which the bias makes up for; wider values lose theirs.
    shift = int(dtype.min) - int(x.dtype.min) if takes_bytes else -zero_point
    words = _as_words(builder, x, groups, windows, dtype, shift, zero_point + shift)

    packing = Packing(panel_width(target, arithmetic, filters // groups), target.lanes)
    size = packing.item_size(height * width * words.shape[3] // groups, filters // groups)
    weight_dtype = dtypes.int8 if takes_bytes else dtypes.int16
    pack = _PackWords(PackFilter(packing, groups), weight_dtype, filter_zero_point, is_transposed)
    b = builder.weight(pack, [filter], (groups, size), dtypes.int32)
    finished = with_bias(zero_point + shift, lambda sums: sums)
    add_convolution(builder, words, b, windows, filters, packing.width, finished, arithmetic)


def _as_words(
    builder: Builder,
    x: View,
    groups: int,
    windows: list[Window],
    dtype: DType,
    shift: int,
    zero: int,
) -> View:
    """x + shift as `dtype`, padded with `zero`, in words. Spare channels meet weights of zero."""
    depth = x.shape[3] // groups
    whole = round_up(depth, 4 // dtype.size)
    grouped = builder.reshape(x, *x.shape[:3], groups, depth)
    out = builder.allocate((*padded_shape(x.shape, windows)[:3], groups, whole), dtype)
    moved = load(grouped).cast(dtype) + load(builder.constant(np.array(shift).astype(dtype.dtype)))
    before = (0, *(window.before for window in windows), 0, 0)
    filler = load(builder.constant(np.array(zero, dtype.dtype)))
    fill_around(builder, out.narrow(4, 0, depth), before, grouped.shape, moved, filler)
    return out.reshape(*out.shape[:3], groups * whole).as_words(dtypes.int32)
