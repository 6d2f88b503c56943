"""Dense and grouped convolution, as a GEMM that reads its windows where they lie."""

import math
from collections.abc import Callable, Sequence
from functools import partial

from tensorlet.backends.cpu.builder import Builder, Result, has_dense_rows, state_word
from tensorlet.backends.cpu.expressions import Expression, literal, load
from tensorlet.backends.cpu.kernels.gemm_config import GemmConfig, gemm_config
from tensorlet.backends.cpu.lowering.exactness import needs_direct_sums
from tensorlet.backends.cpu.lowering.gemm import GemmJob, Indexed, add_gemm
from tensorlet.backends.cpu.lowering.movement import fill_around
from tensorlet.backends.cpu.lowering.sparse_gemm import add_sparse_gemm, by_density, may_skip_zeros
from tensorlet.backends.cpu.lowering.spreading import (
    flag_unless_finite,
    pixels_at_once,
    spread_window,
)
from tensorlet.backends.cpu.lowering.tiling import packing_for
from tensorlet.backends.cpu.lowering.windows import add_depthwise, fits_window_kernel
from tensorlet.backends.cpu.lowering.winograd import add_winograd, best_schemes
from tensorlet.backends.cpu.primitives import (
    ANCHORS,
    ELEMENTWISE,
    MAX_ELEMENTS,
    is_float,
    primitive,
)
from tensorlet.backends.cpu.schedule.steps import Banded, Call
from tensorlet.backends.cpu.views import Blocks, View
from tensorlet.core import dtypes
from tensorlet.core.errors import InternalError
from tensorlet.core.lengths import is_open
from tensorlet.core.windows import Window
from tensorlet.executable.driver import Coordinate, State
from tensorlet.executable.layouts import grid_offsets
from tensorlet.executable.packing import PackFilter, SpreadFilter
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.static import shape_of, windows_of

_SKIPPING_OVERHEAD = 0.28
"""Skipping zeros takes this share of the direct way's time, besides that of the other inputs."""
_LEAST_USUAL_DENSITY = 0.2


def padded_shape(shape: Sequence[int], windows: Sequence[Window]) -> tuple[int, ...]:
    return (shape[0], *(w.before + w.length + w.after for w in windows), shape[3])


def has_room_for_padding(shape: Sequence[int], windows: Sequence[Window]) -> bool:
    return math.prod(padded_shape(shape, windows)) <= MAX_ELEMENTS


def _accepts(op: Operation) -> bool:
    if not is_float(op) or op.attrs["data_format"] != "NHWC":
        return False
    return has_room_for_padding(shape_of(op.inputs[0]), windows_of(op))


@primitive(ANCHORS, "Conv2D", accepts=_accepts)
def _convolution(builder: Builder, op: Operation, result: Result) -> None:
    x, filter, windows = builder.view(op.inputs[0]), op.inputs[1], windows_of(op)
    *_, depth, filters = shape_of(filter)
    groups, target = x.shape[3] // depth, builder.target
    if groups > 1 and depth == 1 and fits_window_kernel(windows):
        add_depthwise(builder, x, builder.view(filter), windows, result)
        return
    is_plain = builder.is_weight(filter) and groups == 1
    add_direct = partial(_add_direct, builder, x, filter, windows, result)
    found = best_schemes(target, windows, depth, filters) if is_plain else None
    may_skip = partial(may_skip_zeros, builder, *op.inputs, op.outputs[0])
    skipping = partial(add_direct, 1, add_sparse_gemm, skips_zeros=True)
    if found is not None and not needs_direct_sums(builder, filter):
        transforming = partial(add_winograd, builder, x, filter, windows, found[0], result)
        # These two round differently, so no example's zeros may choose for another.
        density = found[1] - _SKIPPING_OVERHEAD
        if density >= _LEAST_USUAL_DENSITY and x.shape[0] == 1 and may_skip():
            by_density(builder, x, result, skipping, transforming, density)
        else:
            transforming()
        return
    if is_plain and not _may_run_by_strips(builder, op) and may_skip():
        by_density(builder, x, result, skipping, partial(add_direct, 1, skips_zeros=True))
        return
    pixels = pixels_at_once(target, windows[1], filters) if is_plain else 1
    if pixels == 1:
        add_direct(1)
        return
    # The zeros of a spread filter would pass an infinity or a NaN on to its neighbours.
    result.fix_place(is_dense=True)
    condition = state_word(State.CONDITION, dtypes.int64)
    builder.assign(condition, literal(0, dtypes.int64))
    flag_unless_finite(builder, x, condition)
    builder.branch(partial(add_direct, 1), partial(add_direct, pixels))


def _may_run_by_strips(builder: Builder, op: Operation) -> bool:
    """Whether a large image comes from a depthwise convolution, or goes to one."""
    x, y = op.inputs[0], op.outputs[0]
    while x.op.type in ELEMENTWISE:
        x = x.op.inputs[0]
    while y.consumers and y.consumers[-1].op.type in ELEMENTWISE:
        y = y.consumers[-1].op.outputs[0]
    return any(
        other.type == "DepthwiseConv2dNative"
        and math.prod(shape_of(image)[1:]) * image.dtype.size > builder.target.cache_bytes
        for other, image in [(x.op, x), *((use.op, y) for use in y.consumers)]
    )


def _add_direct(
    builder: Builder,
    x: View,
    filter: Output,
    windows: Sequence[Window],
    result: Result,
    pixels: int,
    add: Callable[[Builder, GemmJob], None] = add_gemm,
    *,
    skips_zeros: bool = False,
) -> None:
    """With `pixels` neighbours of a row made together."""
    *_, depth, filters = shape_of(filter)
    groups, across = x.shape[3] // depth, windows[1]
    if pixels > 1:
        windows, filters = [windows[0], spread_window(across, pixels)], filters * pixels
    columns = filters // groups
    total_depth = windows[0].taps * windows[1].taps * depth
    config = gemm_config(builder.target)
    packing = packing_for(config, columns, skips_zeros=skips_zeros)
    if builder.is_weight(filter):
        shape = (groups, packing.item_size(total_depth, columns))
        pack = PackFilter(packing, groups)
        transform = SpreadFilter(pack, pixels, across.stride) if pixels > 1 else pack
        b = builder.weight(transform, [filter], shape)
    else:
        b = builder.rows(builder.view(filter), total_depth, groups, columns).transposed([1, 0, 2])
    if any(window.is_padded for window in windows):
        x = padded(builder, x.shape, windows, load(x))
    add_convolution(builder, x, b, windows, filters, packing.width, result, config, add)
    step = builder.steps[-1]
    step.operations = step.operations * across.taps // windows[1].taps  # Less the added zeros.


def padded(
    builder: Builder,
    shape: Sequence[int],
    windows: Sequence[Window],
    inside: Expression,
    outside: Expression | None = None,
) -> View:
    out = builder.allocate(padded_shape(shape, windows), inside.dtype)
    fill_around(builder, out, (0, *(w.before for w in windows), 0), shape, inside, outside)
    return out


def add_convolution(
    builder: Builder,
    x: View,
    b: View,
    windows: Sequence[Window],
    filters: int,
    width: int,
    result: Result,
    config: GemmConfig,
    add: Callable[[Builder, GemmJob], None] = add_gemm,
) -> None:
    """`x` is padded already, and `b` has an item for each group."""
    down, across = windows
    groups, pixels = b.shape[0], down.output * across.output
    rows, depth = x.shape[0] * pixels, x.shape[3] // groups
    period = None if is_open(pixels) or pixels == 1 else pixels
    if not has_dense_rows(x) or min(x.strides) < 0 or x.buffer.nbytes > MAX_ELEMENTS:
        x = builder.dense(x)
    is_pointwise = all(window.taps == 1 and window.stride == 1 for window in windows)
    a, indexed = x.reshaped((rows, groups, depth)) if is_pointwise else None, None
    if a is None:
        indexed = _index_windows(builder, x, windows, depth)
        a = x.restrided((*x.shape[:3], groups, depth), (*x.strides[:3], depth, 1))
        a = a.transposed([3, 0, 1, 2, 4])
    else:
        a = a.transposed([1, 0, 2])
    epilogue = result.epilogue(rows, filters, dtype=config.sum, takes_bias=True).map(
        lambda view: view.reshape(rows, groups, filters // groups).transposed([1, 0, 2])
    )
    is_packed = len(b.shape) == 2
    job = GemmJob(config, a, b, epilogue, width, is_packed, indexed, period)
    add(builder, job)

    def band(rows: Blocks) -> list[Call]:
        each = job.split_rows(Blocks(0, pixels, x.shape[0], Coordinate.OUTER))
        return each.split_rows(
            Blocks(rows.start * across.output, rows.size * across.output)
        ).calls()

    if groups == 1 and config.input.is_floating:
        source = x if indexed is None else None
        builder.steps[-1].banded = Banded(
            x.shape[0], down, source, [*epilogue.operands, b], epilogue.out.buffer, band, True
        )


def _index_windows(builder: Builder, x: View, windows: Sequence[Window], depth: int) -> Indexed:
    for window, length in zip(windows, x.shape[1:3]):
        if (window.output - 1) * window.stride + window.span > length:
            raise InternalError(f"{window} reaches outside {x}")
    down, across = windows
    image_stride, row_stride, pixel_stride, _ = x.strides
    row_starts = _grid(
        builder,
        (x.shape[0], image_stride),
        (down.output, down.stride * row_stride),
        (across.output, across.stride * pixel_stride),
    )
    # Where the taps of one row touch, they are one run.
    joined = across.taps if across.dilation * pixel_stride == depth else 1
    run_starts = _grid(
        builder,
        (down.taps, down.dilation * row_stride),
        (across.taps // joined, across.dilation * pixel_stride),
    )
    return Indexed(row_starts, run_starts, depth * joined)


def _grid(builder: Builder, *axes: tuple[int, int]) -> View:
    sizes = [size for axis in axes for size in axis]
    return builder.computed(grid_offsets, sizes, [math.prod(sizes[::2])])
