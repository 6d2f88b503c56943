"""Gives a GEMM whose inputs come from a ReLU a second way, which skips their zeros.

A sample of the inputs chooses between the two in each run.
"""

from collections.abc import Callable

import numpy as np

from tensorlet.backends.cpu.builder import Builder, Result
from tensorlet.backends.cpu.kernels.sparse_gemm import BLOCK, Density, SparseGemm
from tensorlet.backends.cpu.lowering.gemm import GemmJob
from tensorlet.backends.cpu.lowering.tiling import SUMS_IN_FLIGHT
from tensorlet.backends.cpu.schedule.steps import Call, Group
from tensorlet.backends.cpu.views import Blocks, View, blocks_of
from tensorlet.core import dtypes
from tensorlet.core.lengths import example_of, smaller
from tensorlet.executable.driver import Coordinate
from tensorlet.executable.layouts import ALIGNMENT, ceil_div
from tensorlet.executable.packing import is_finite
from tensorlet.graph.operation import Output

BREAK_EVEN = 0.62
"""The share of inputs that are not zero, at which both ways take about as long."""
SKIPPING_OVERHEAD = 0.28
"""Skipping zeros takes this share of the direct way's time, besides that of the other inputs."""

_MOST_ROWS = 256
_FEWEST_WEIGHTS = 1 << 13
_FEWEST_MULTIPLICATIONS = 1 << 20
_KEEP_ZEROS = frozenset({"Reshape", "MaxPool", "PadV2", "ConcatV2", "Slice", "StridedSlice"})


def can_skip_zeros(builder: Builder, weights: Output) -> bool:
    target = builder.target
    return target.architecture == "x86_64" and target.has_fma and builder.is_weight(weights)


def may_skip_zeros(builder: Builder, x: Output, weights: Output, result: Output) -> bool:
    """Those of the inputs."""
    size, columns = weights.spec.size or 0, result.spec.dim(-1) or 0
    if not can_skip_zeros(builder, weights) or (x.spec.dim(-1) or 0) < BLOCK:
        return False
    if columns < SUMS_IN_FLIGHT * builder.target.lanes:
        return False
    while x.op.type in _KEEP_ZEROS:
        x = x.op.inputs[0]
    if x.op.type not in ("Relu", "Relu6") or size < _FEWEST_WEIGHTS:
        return False
    is_large = (result.spec.size or 0) // columns * size >= _FEWEST_MULTIPLICATIONS
    return is_large and builder.weight_passes(is_finite, weights)


def by_density(
    builder: Builder,
    x: View,
    result: Result,
    if_sparse: Callable[[], object],
    if_dense: Callable[[], object],
    density: float = BREAK_EVEN,
) -> None:
    """Adds both ways, and a step that takes the first if at most this share of `x` is not zero."""
    x = builder.rows(x, x.size // x.shape[-1], x.shape[-1])
    arguments = {"x": x, "x_stride": x.strides[0], "rows": x.shape[0], "length": x.shape[1]}
    result.branch(Density(), arguments | {"limit": int(256 * density)}, if_sparse, if_dense)


def add_sparse_gemm(builder: Builder, job: GemmJob) -> None:
    """For one item. A task takes so many rows that they repay the fetching of its weights."""
    _, rows, columns = job.shape
    group = ceil_div(SUMS_IN_FLIGHT * builder.target.lanes, job.width) * job.width
    in_panels = columns // job.width * job.width
    # Panels that are left over join the last group, and columns that are left over are dense.
    in_groups = max(in_panels // group - (in_panels % group > 0), 0) * group
    row_parts, instructions = ceil_div(rows, _MOST_ROWS), job.instructions // 2
    row_size = ceil_div(rows, row_parts)
    cuts = []
    if in_groups:
        column_parts = ceil_div(builder.task_count(instructions), row_parts)
        size = ceil_div(in_groups // group, column_parts) * group
        cuts = [(x, group) for x in blocks_of(in_groups, size, Coordinate.MIDDLE)]
    if last := in_panels - in_groups:
        cuts.append((Blocks(in_groups, last), last))
    sums = builder.allocate((row_size, max(group, last)), per_worker=True)
    zeros = builder.constant(np.zeros(columns, np.float32))
    groups = []
    for down in blocks_of(rows, row_size):
        part = job.split_rows(down)
        for across, width in cuts:
            call = _call(part.split_columns(across), width // job.width, sums, zeros, row_size)
            groups.append(Group([call], down.count, across.count))
        if columns > in_panels:
            rest = part.split_columns(Blocks(in_panels, columns - in_panels))
            groups.append(Group(rest.calls(), down.count))
    builder.add_step(groups, instructions, job.operations)


def _call(job: GemmJob, together: int, sums: View, zeros: View, rows: int) -> Call:
    arguments = job.calls()[0].arguments
    panel_bytes = BLOCK * job.width * dtypes.float32.size
    lines = ceil_div(panel_bytes // ALIGNMENT, 128 if example_of(rows) >= 128 else 48)
    kernel = SparseGemm(
        job.width,
        together,
        job.epilogue.formula,
        is_indexed=job.indexed is not None,
        has_short_block=arguments["depth"] % BLOCK != 0,  # type: ignore[operator]
        lines=lines,
    )
    step = smaller(ceil_div(panel_bytes, job.shape[1]), ALIGNMENT * lines)
    extra = {"sums": sums, "bias": job.epilogue.bias or zeros, "prefetch_step": step}
    return Call(kernel, {**arguments, **extra})  # type: ignore[dict-item]
