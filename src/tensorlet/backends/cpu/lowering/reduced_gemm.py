"""Convolutions and matmuls with 8-bit or bfloat16 factors, for `precision=`.

Tensors between layers stay float32. A layer that would gain little, or lose much, stays as it is.
"""

from collections.abc import Sequence
from typing import Any

from tensorlet.backends.cpu.builder import Builder, Result
from tensorlet.backends.cpu.expressions import Expression, load
from tensorlet.backends.cpu.kernels.gemm_config import GemmConfig, reduced_config
from tensorlet.backends.cpu.kernels.quantize import Quantize, Ranges
from tensorlet.backends.cpu.lowering.direct import add_convolution, padded, padded_shape
from tensorlet.backends.cpu.lowering.movement import fill_around
from tensorlet.backends.cpu.lowering.reductions import add_rows
from tensorlet.backends.cpu.lowering.tiling import packing_for
from tensorlet.backends.cpu.schedule.steps import Call, Group
from tensorlet.backends.cpu.views import Blocks, View
from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType
from tensorlet.core.traits import Trait
from tensorlet.core.windows import Window
from tensorlet.executable.driver import Coordinate
from tensorlet.executable.reduced import PackBfloat16, PackInt8, RoundsWell
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.static import is_transposed, shape_of

_FEWEST_CHANNELS = 32
_FIRST_LAYERS = 4
_FEWEST_USES = 48
"""Of each input, to repay its rounding."""
_FEWEST_WEIGHTS = 1 << 12
_QUANTIZE_COST = 10
_KEEP_SIGN = frozenset({"Reshape", "MaxPool", "AvgPool", "Mean", "Slice", "StridedSlice"})


def config_for(builder: Builder, op: Operation, depth: int) -> GemmConfig | None:
    """None if the layer is to stay in float32."""
    weights = op.inputs[1]
    config, size = reduced_config(builder.target, builder.precision), weights.spec.size or 0
    if config is None or not builder.is_weight(weights) or depth % config.inputs_per_word:
        return None
    if depth < _FEWEST_CHANNELS or size < max(_FEWEST_USES * depth, _FEWEST_WEIGHTS):
        return None
    if config.input.is_floating:
        return config
    is_sensitive = op.type == "Conv2D" and _is_among_the_first(builder.wholes.get(op, op))
    return (
        None
        if is_sensitive or not builder.weight_passes(RoundsWell(_is_transposed(op)), weights)
        else config
    )


def _is_transposed(op: Operation) -> bool:
    return op.type != "Conv2D" and is_transposed(op, 1)


def _is_among_the_first(convolution: Operation) -> bool:
    """These take small differences of nearly equal pixels, which rounding would drown."""
    earlier, count = [convolution], 0
    seen = set(earlier)
    for op in earlier:
        count += op.has(Trait.GEMM)
        if count > _FIRST_LAYERS:
            return False
        earlier += (new := {x.op for x in op.inputs} - seen)
        seen |= new
    return True


def add_reduced(
    builder: Builder,
    config: GemmConfig,
    op: Operation,
    x: View,
    windows: Sequence[Window],
    result: Result,
) -> None:
    """A matmul comes as a convolution of images of one pixel."""
    weights, filters = op.inputs[1], shape_of(op.outputs[0])[-1]
    packing = packing_for(
        config, filters, has_open_rows=op.type != "Conv2D", vectors=builder.chosen("panel vectors")
    )
    size = packing.item_size((weights.spec.size or 0) // filters // config.inputs_per_word, filters)
    if config.input.is_floating:
        b = builder.weight(PackBfloat16(packing, _is_transposed(op)), [weights], (1, size))
        halves = Expression("high_half", dtypes.int16, (load(x).apply("round_to_bfloat16"),))
        factors = padded(builder, x.shape, windows, halves)
    else:
        equalized = x.shape[3] * (op.type != "Conv2D")
        pack = PackInt8(packing, _is_transposed(op), config.bounds_pairs, bool(equalized))
        packed = builder.weight(pack, [weights], (1, size + 2 * filters + equalized), config.sum)
        b, floats = packed.narrow(1, 0, size), View.dense(packed.buffer, x.dtype, packed.shape[1:])
        scales, totals = (load(floats.narrow(0, at, filters)) for at in (size, size + filters))
        importances = floats.narrow(0, size + 2 * filters, equalized) if equalized else None
        factors, grid = _quantized(builder, x, windows, config.input, importances)
        shape = (*shape_of(op.outputs[0])[:-1], 1)
        scale, zero = (load(grid.pick(1, at).reshape(*shape)) for at in range(2))
        has_zero = config.input.min < 0 or not _is_never_negative(op.inputs[0])

        def rescaled(sums: Expression) -> Expression:
            sums = sums.cast(dtypes.float32)
            return (zero * totals + sums if has_zero else sums) * (scale * scales)

        result = result.after(rescaled)
    words = factors.as_words(config.sum)
    add_convolution(builder, words, b, windows, filters, packing.width, result, config)


def _is_never_negative(x: Output) -> bool:
    while x.op.type in _KEEP_SIGN:
        x = x.op.inputs[0]
    return x.op.type in ("Relu", "Relu6")


def _quantized(
    builder: Builder, x: View, windows: Sequence[Window], dtype: DType, importances: View | None
) -> tuple[View, View]:
    """The padded steps, and the scale and the zero point for each window.

    Each pixel has a range of its own if a window holds only one, and else each image has.
    """
    images, height, width, depth = x.shape
    out, (down, across) = builder.allocate(padded_shape(x.shape, windows), dtype), windows
    if all(window.taps == window.stride == 1 and not window.is_padded for window in windows):
        rows = builder.rows(x, x.size // depth, depth)
        grid = builder.allocate((rows.shape[0], 2))
        matrices = {"x": rows, "seen": rows, "out": out.reshape(*rows.shape), "grid": grid}
        kernel = Quantize(dtype, has_factors=importances is not None)
        add_rows(
            builder, kernel, matrices, _QUANTIZE_COST, seen_length=depth, factors=importances or 0
        )
        return out, grid

    lines = builder.rows(x, images * height, width * depth)
    ranges, grids = (builder.allocate((images * height, 2)) for _ in range(2))
    add_rows(builder, Ranges(), {"x": lines, "out": ranges}, _QUANTIZE_COST // 2)
    inside = out.narrow(1, down.before, height).narrow(2, across.before, width)
    matrices = {"x": lines, "out": inside, "grid": grids}
    matrices = {
        name: view.reshape(images, height, view.size // (images * height))
        for name, view in matrices.items()
    }
    matrices["seen"] = ranges.reshape(images, 1, 2 * height).broadcast((images, height, 2 * height))
    instructions, groups = x.size // builder.target.lanes * _QUANTIZE_COST // 2, []
    for blocks in builder.blocks(height, instructions // images):
        arguments: dict[str, Any] = {
            "length": width * depth,
            "seen_length": 2 * height,
            "factors": 0,
        }
        for name, view in matrices.items():
            part = view.split(0, Blocks(0, 1, images, Coordinate.OUTER)).split(1, blocks)
            arguments |= {name: part, f"{name}_stride": view.strides[1], "rows": blocks.size}
        groups.append(Group([Call(Quantize(dtype), arguments)], blocks.count, outer=images))
    builder.add_step(groups, instructions)

    of_image = matrices["grid"].narrow(1, 0, 1)
    zero = load(of_image.narrow(2, 1, 1).reshape(images, 1, 1, 1)).cast(dtypes.int32).cast(dtype)
    fill_around(builder, out, (0, down.before, across.before, 0), x.shape, None, zero)
    each = of_image.broadcast((images, down.output * across.output, 2))
    return out, builder.reshape(each, each.size // 2, 2)
