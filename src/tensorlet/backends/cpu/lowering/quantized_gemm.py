"""The convolutions and matmuls of quantised .tflite models, with the reference's bits."""

import math
from typing import Any

import numpy as np

from tensorlet.backends.cpu.builder import Builder, Result
from tensorlet.backends.cpu.expressions import Expression, load
from tensorlet.backends.cpu.kernels.fixed_point import can_round_down
from tensorlet.backends.cpu.kernels.gemm_config import byte_dot_input, gemm_config
from tensorlet.backends.cpu.lowering.direct import (
    add_convolution,
    has_room_for_padding,
    padded_shape,
)
from tensorlet.backends.cpu.lowering.movement import fill_around
from tensorlet.backends.cpu.lowering.quantized_rows import factors_of
from tensorlet.backends.cpu.lowering.rescaling import (
    LARGEST_SHIFT,
    has_integers,
    has_small_attrs,
    in_memory,
    rescaled_output,
    short_rounded,
    to_output,
)
from tensorlet.backends.cpu.lowering.tiling import packing_for
from tensorlet.backends.cpu.lowering.unsigned import multiplies_bytes
from tensorlet.backends.cpu.lowering.windows import (
    add_windows,
    fits_window_kernel,
    repeated_channels,
)
from tensorlet.backends.cpu.primitives import ANCHORS, primitive, value_of
from tensorlet.backends.cpu.views import View
from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType
from tensorlet.core.spec import Spec
from tensorlet.core.windows import Window
from tensorlet.executable.layouts import ceil_div, round_up
from tensorlet.executable.packing import (
    CentreFilter,
    FourRowsInEachWord,
    OffsetBias,
    PackFilter,
    PackWords,
    filter_sums,
    row_sums,
)
from tensorlet.graph.operation import Operation
from tensorlet.ops.lite.rescale import split_multiplier
from tensorlet.passes.static import shape_of, windows_of

_LARGEST_PRODUCT = 255 * 255
"""Of two 8-bit values less their zero points."""
_LARGEST_WIDE_PRODUCT = 2**15 * 2**7
"""Of an int16 and an int8."""
_FEW_CHANNELS = 4


def _windows(op: Operation) -> list[Window]:
    if op.type == "Conv2D":
        return list(windows_of(op))
    if op.type != "_LiteConv2D":
        return [Window.of(1, 1), Window.of(1, 1)]
    rules: Any = op.rules
    return rules.windows(shape_of(op.inputs[0]), shape_of(op.inputs[1])[:2], op.attrs["dilations"])


def _filter_shape(op: Operation) -> tuple[int, ...]:
    """As HWIO, for a matrix too."""
    shape = shape_of(op.inputs[1])
    if op.type in ("_LiteConv2D", "Conv2D"):
        return shape
    return (1, 1, *(shape[::-1] if _is_transposed(op) else shape))


def _is_transposed(op: Operation) -> bool:
    return op.attrs.get("adj_y", op.type == "_LiteMatMulSteps")


def _is_depthwise(op: Operation) -> bool:
    height, width, depth, _ = _filter_shape(op)
    is_exact_in_floats = height * width * _LARGEST_PRODUCT < 2**24
    has_channels = op.type == "_LiteConv2D" and shape_of(op.inputs[0])[3] > 1
    return depth == 1 and has_channels and is_exact_in_floats and fits_window_kernel(_windows(op))


def _terms(op: Operation) -> int:
    """Of one sum."""
    return math.prod(_filter_shape(op)[:3])


def _is_stored_value(number: int, dtype: DType) -> bool:
    return dtype.min <= number <= dtype.max


def _accepts(op: Operation) -> bool:
    x, filter, bias, multiplier = op.inputs
    zero_point, filter_zero_point = op.attrs["input_zero_point"], op.attrs["filter_zero_point"]
    if not (has_integers(op, 2) and has_small_attrs(op) and bias.dtype.is_integer):
        return False
    if filter.dtype not in (dtypes.int8, dtypes.uint8):
        return False
    if not _is_stored_value(filter_zero_point, filter.dtype):
        return False
    is_symmetric = filter.dtype is dtypes.int8 and zero_point == filter_zero_point == 0
    if x.dtype.size == 2 and not is_symmetric:
        return False
    if op.type == "_LiteMatMul" and (op.attrs["adj_x"] or filter.rank != 2):
        return False
    if op.type == "_LiteConv2D" and not has_room_for_padding(shape_of(x), _windows(op)):
        return False
    scales = value_of(multiplier)
    is_sane = bool(((scales >= 0) & (scales < 2.0**20)).all())
    largest = (255 + abs(zero_point) * (not _is_stored_value(zero_point, x.dtype))) * 255
    return is_sane and _terms(op) * largest < 2**31


def _totals_dtype(op: Operation) -> DType:
    """The narrowest type that is sure to hold the sums with their bias, and to rescale them."""
    x, _, bias, multiplier = op.inputs
    if x.dtype.size > 1 or bias.spec.value is None or op.attrs["rounding"] == "short":
        return dtypes.int64
    largest = _terms(op) * 2 * _LARGEST_PRODUCT + np.abs(bias.spec.value, dtype=float).max()
    shifts = split_multiplier(value_of(multiplier))[1]
    return dtypes.int32 if largest < 2**30 and shifts.min() >= -LARGEST_SHIFT else dtypes.int64


def _requantized(builder: Builder, op: Operation, totals: Expression) -> Expression:
    attrs, operand = op.attrs, in_memory(builder)
    scales = np.broadcast_to(value_of(op.inputs[3]), _filter_shape(op)[3:])
    if attrs["rounding"] == "float":
        scaled = totals.cast(dtypes.float64) * operand(scales, dtypes.float64)
        bounded = scaled.clamp(dtypes.int32.min, dtypes.int32.max)
        steps = bounded.apply("round_away").cast(dtypes.int32)
    elif attrs["rounding"] == "short":
        steps = short_rounded(totals, *split_multiplier(scales), operand)
    else:
        in_floats = can_round_down(builder.target)
        return rescaled_output(totals, *split_multiplier(scales), op, operand, in_floats=in_floats)
    return to_output(steps, op, operand)


class _Sums:
    """Adds the steps that sum an op's products in int32, for any input of its shape."""

    def __init__(self, builder: Builder, op: Operation) -> None:
        self._builder, self._op = builder, op
        self._filter, self._filter_zero_point = op.inputs[1], op.attrs["filter_zero_point"]
        self.is_depthwise = _is_depthwise(op)

    def _takes_bytes(self, dtype: DType, zero_point: int) -> bool:
        is_byte = dtype.size == 1 and _is_stored_value(zero_point, dtype)
        return is_byte and multiplies_bytes(self._op, self._builder.target)

    def kept_zero_point(self, dtype: DType, zero_point: int) -> int:
        """Bytes keep one, which the bias must make up for; wider values lose theirs."""
        if not self._takes_bytes(dtype, zero_point):
            return 0
        return zero_point + int(byte_dot_input(self._builder.target.architecture).min - dtype.min)

    def add(self, x: View, zero_point: int, result: Result) -> None:
        builder, op = self._builder, self._op
        depth, windows = _filter_shape(op)[2], _windows(op)
        takes_bytes = self._takes_bytes(x.dtype, zero_point)
        dtype = byte_dot_input(builder.target.architecture) if takes_bytes else dtypes.int16
        kept = self.kept_zero_point(x.dtype, zero_point)
        if not self.is_depthwise:
            if op.type == "_LiteMatMul":
                x = builder.reshape(x, x.size // depth, 1, 1, depth)
            groups = x.shape[3] // depth
            if groups == 1 and depth < _FEW_CHANNELS and windows[1].span == windows[1].taps > 1:
                words = _as_lines(builder, x, windows, dtype, kept - zero_point, kept)
            else:
                words = _as_words(builder, x, groups, windows, dtype, kept - zero_point, kept)
            _add_word_gemm(builder, op, words, groups, result, dtype)
            return

        *taps, _, filters = _filter_shape(op)
        x = repeated_channels(builder, x, filters)
        if not takes_bytes:
            centre = CentreFilter(self._filter_zero_point)
            weights = builder.weight(centre, [self._filter], shape_of(self._filter))
            whole = result.after(lambda sums: sums.cast(dtypes.int32))
            add_windows(builder, "weighted", x, windows, whole, weights, zero_point)
            return
        lanes = builder.target.lanes
        shape = (ceil_div(taps[0], 4), taps[1], round_up(filters, lanes))
        weights = builder.weight(FourRowsInEachWord(lanes), [self._filter], shape, dtypes.int32)
        add_windows(builder, "bytes", x, windows, result, weights, zero_point)


def _add_word_gemm(
    builder: Builder,
    op: Operation,
    words: View,
    groups: int,
    result: Result,
    input: DType,
) -> None:
    """`words` comes from `_as_words` or from `_as_lines`."""
    (height, width, depth, filters), (down, across) = _filter_shape(op), _windows(op)
    filter, zero_point, target = op.inputs[1], op.attrs.get("filter_zero_point", 0), builder.target
    fits_bytes = filter.dtype is not dtypes.uint8 and zero_point == 0
    dtype = dtypes.int8 if fits_bytes else dtypes.int16
    word = dtypes.int16 if fits_bytes and input is dtypes.int16 else dtypes.int32
    config = gemm_config(target, input)
    packing = packing_for(config, filters // groups, vectors=builder.chosen("panel vectors"))
    run, is_joined = width * words.shape[3] // groups, words.dtype is input
    if is_joined:
        run = ceil_div(width * depth, config.inputs_per_word)
        taps, stride = run * config.inputs_per_word, across.stride * depth
        across = Window(words.shape[2], taps, stride, 1, 0, 0, across.output)
    size = packing.item_size(height * run, filters // groups)
    pack = PackWords(
        PackFilter(packing, groups), dtype, word, zero_point, _is_transposed(op), is_joined
    )
    b = builder.weight(pack, [filter], (groups, size), word)
    add_convolution(builder, words, b, [down, across], filters, packing.width, result, config)


def _accepts_steps(op: Operation) -> bool:
    return _terms(op) * _LARGEST_PRODUCT < 2**31


@primitive(ANCHORS, "_LiteMatMulSteps", accepts=_accepts_steps, weight_inputs=(1,))
def _gemm_of_steps(builder: Builder, op: Operation, result: Result) -> None:
    result = result.after(lambda sums: sums.cast(dtypes.float32))
    factors, offsets = factors_of(builder, op.inputs[0])
    is_bytes = factors.dtype.size == 1
    if is_bytes:
        totals = builder.weight(row_sums, [op.inputs[1]], _filter_shape(op)[3:], dtypes.int32)
        result = result.after(lambda sums: sums + load(offsets) * load(totals))
    words = factors.reshape(factors.shape[0], 1, 1, factors.shape[1]).as_words(dtypes.int32)
    _add_word_gemm(builder, op, words, 1, result, factors.dtype)


def add_convolution_of_steps(builder: Builder, op: Operation, result: Result) -> None:
    """For a float convolution that `takes_factors`."""
    (x, filter), windows = op.inputs, _windows(op)
    (factors, offsets), shape = factors_of(builder, x), shape_of(x)
    result = result.after(lambda sums: sums.cast(dtypes.float32))
    offset = load(offsets.reshape(shape[0], 1, 1, 1))
    if factors.dtype.size == 1:
        totals = builder.weight(filter_sums, [filter], _filter_shape(op)[3:], dtypes.int32)
        result = result.after(lambda sums: sums + offset * load(totals))
    images = factors.narrow(1, 0, math.prod(shape[1:])).reshape(*shape)
    zero = (
        offset.with_views(lambda view: view.reshape(*view.shape, 1))
        .apply("negate")
        .cast(factors.dtype)
    )
    words = _as_words(builder, images, 1, windows, factors.dtype, 0, zero)
    _add_word_gemm(builder, op, words, 1, result, factors.dtype)


@primitive(
    ANCHORS,
    "_LiteConv2D",
    "_LiteMatMul",
    accepts=_accepts,
    constant_inputs=(3,),
    weight_inputs=(1, 2),
)
def _gemm(builder: Builder, op: Operation, result: Result) -> None:
    x, filter, bias = builder.view(op.inputs[0]), op.inputs[1], op.inputs[2]
    sums, dtype, zero_point = _Sums(builder, op), _totals_dtype(op), op.attrs["input_zero_point"]
    zero_point += int(x.dtype.min) - int(op.inputs[0].dtype.min)  # It may be stored unsigned.

    def with_bias(kept_zero_point: int) -> Result:
        transform = OffsetBias(kept_zero_point, _is_transposed(op), dtype)
        start = load(builder.weight(transform, [bias, filter], _filter_shape(op)[3:], dtype))
        return result.after(lambda total: _requantized(builder, op, total.cast(dtype) + start))

    may_overflow = sums.is_depthwise or _terms(op) * _LARGEST_WIDE_PRODUCT >= 2**31
    if x.dtype.size == 1 or not may_overflow:
        sums.add(x, zero_point, with_bias(sums.kept_zero_point(x.dtype, zero_point)))
        return

    # The high and the low bytes are summed apart, and meet in int64.
    high, low = (builder.allocate(x.shape, half) for half in (dtypes.int8, dtypes.uint8))
    shifted = load(x).apply("shift_right", 8)
    builder.assign_all([(high, shifted.cast(high.dtype)), (low, load(x).cast(low.dtype))])
    of_high = op.graph.insert_placeholder(Spec(dtypes.int32, shape_of(result.output)), op.name)
    sums.add(high, 0, Result(builder, of_high, lambda total: total))
    carried = load(builder.view(of_high)).cast(dtype).apply("shift_left", 8)
    kept = 256 * sums.kept_zero_point(high.dtype, 0) + sums.kept_zero_point(low.dtype, 0)
    sums.add(low, 0, with_bias(kept).after(lambda total: total.cast(dtype) + carried))


def _as_words(
    builder: Builder,
    x: View,
    groups: int,
    windows: list[Window],
    dtype: DType,
    shift: int,
    zero: int | Expression,
) -> View:
    """x + shift as `dtype`, padded with `zero`, in words. Spare channels meet weights of zero."""
    depth = x.shape[3] // groups
    whole = round_up(depth, gemm_config(builder.target, dtype).inputs_per_word)
    is_ready = x.dtype is dtype and not shift and whole == depth
    if is_ready and x.is_whole_intermediate and not any(window.is_padded for window in windows):
        return x.as_words(dtypes.int32)
    grouped = builder.reshape(x, *x.shape[:3], groups, depth)
    out = builder.allocate((*padded_shape(x.shape, windows)[:3], groups, whole), dtype)
    before = (0, *(window.before for window in windows), 0, 0)
    moved, filler = _moved(builder, grouped, dtype, shift, zero)
    fill_around(builder, out.narrow(4, 0, depth), before, grouped.shape, moved, filler)
    return out.reshape(*out.shape[:3], groups * whole).as_words(dtypes.int32)


def _as_lines(
    builder: Builder, x: View, windows: list[Window], dtype: DType, shift: int, zero: int
) -> View:
    """Like `_as_words`, as one channel, so that the few channels of neighbours share words."""
    images, height, width, depth = padded_shape(x.shape, windows)
    lines = builder.allocate((images, height, width * depth + 3, 1), dtype)
    out = lines.narrow(2, 0, width * depth).reshape(images, height, width, depth)
    before = (0, *(window.before for window in windows), 0)
    fill_around(builder, out, before, x.shape, *_moved(builder, x, dtype, shift, zero))
    return lines


def _moved(
    builder: Builder, x: View, dtype: DType, shift: int, zero: int | Expression
) -> tuple[Expression, Expression]:
    """x + shift, and `zero`, as `dtype`."""
    amount, filler = (
        n if isinstance(n, Expression) else load(builder.constant(np.array(n).astype(dtype.dtype)))
        for n in (shift, zero)
    )
    return load(x).cast(dtype) + amount, filler
