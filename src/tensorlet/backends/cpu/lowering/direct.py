"""A convolution as a GEMM that reads its windows where they lie."""

import math
from collections.abc import Callable, Sequence

from tensorlet.backends.cpu.builder import Builder, Result, has_dense_rows
from tensorlet.backends.cpu.expressions import Expression
from tensorlet.backends.cpu.kernels.gemm_config import GemmConfig
from tensorlet.backends.cpu.lowering.gemm import GemmJob, Indexed, add_gemm
from tensorlet.backends.cpu.lowering.movement import fill_around
from tensorlet.backends.cpu.lowering.paired_gemm import PairedJob
from tensorlet.backends.cpu.lowering.strips import Banded
from tensorlet.backends.cpu.primitives import (
    MAX_ELEMENTS,
)
from tensorlet.backends.cpu.schedule.steps import Call
from tensorlet.backends.cpu.views import Blocks, View
from tensorlet.core import dtypes
from tensorlet.core.errors import InternalError
from tensorlet.core.lengths import is_open
from tensorlet.core.windows import Window
from tensorlet.executable.driver import Coordinate
from tensorlet.executable.layouts import grid_offsets


def padded_shape(shape: Sequence[int], windows: Sequence[Window]) -> tuple[int, ...]:
    return (shape[0], *(w.before + w.length + w.after for w in windows), shape[-1])


def has_room_for_padding(shape: Sequence[int], windows: Sequence[Window]) -> bool:
    return math.prod(padded_shape(shape, windows)) <= MAX_ELEMENTS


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
    terms: View | None = None,
) -> Banded | None:
    """`x` is padded already, and `b` has an item for each group. `terms` make it a paired GEMM."""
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
        indexed = indexed._replace(depth=indexed.depth * x.dtype.size // config.sum.size)
        a = x.restrided((*x.shape[:3], groups, depth), (*x.strides[:3], depth, 1))
        a = a.transposed([3, 0, 1, 2, 4])
    else:
        a = a.transposed([1, 0, 2])
    epilogue = result.epilogue(rows, filters, dtype=config.sum, takes_bias=True).map(
        lambda view: view.reshape(rows, groups, filters // groups).transposed([1, 0, 2])
    )
    is_packed = len(b.shape) == 2
    job = GemmJob(config, a, b, epilogue, width, is_packed, indexed, period)
    job = job if terms is None else PairedJob.of(job, terms)
    add(builder, job)

    def band(rows: Blocks) -> list[Call]:
        each = job.split_rows(Blocks(0, pixels, x.shape[0], Coordinate.OUTER))
        return each.split_rows(
            Blocks(rows.start * across.output, rows.size * across.output)
        ).calls()

    if groups > 1 or config.input is not dtypes.float32:
        return None
    return Banded(x.shape[0], down, x if indexed is None else None, epilogue.out.buffer, band)


def _index_windows(builder: Builder, x: View, windows: Sequence[Window], depth: int) -> Indexed:
    for window, length in zip(windows, x.shape[1:3]):
        if (window.output - 1) * window.stride + window.span > length:
            raise InternalError(f"{window} reaches outside {x}")
    down, across = windows
    image_stride, row_stride, pixel_stride, _ = x.strides
    row_starts = grid(
        builder,
        (x.shape[0], image_stride),
        (down.output, down.stride * row_stride),
        (across.output, across.stride * pixel_stride),
    )
    # Where the taps of one row touch, they are one run.
    joined = across.taps if across.dilation * pixel_stride == depth else 1
    run_starts = grid(
        builder,
        (down.taps, down.dilation * row_stride),
        (across.taps // joined, across.dilation * pixel_stride),
    )
    return Indexed(row_starts, run_starts, depth * joined)


def grid(builder: Builder, *axes: tuple[int, int]) -> View:
    sizes = [size for axis in axes for size in axis]
    return builder.computed(grid_offsets, sizes, [math.prod(sizes[::2])])
