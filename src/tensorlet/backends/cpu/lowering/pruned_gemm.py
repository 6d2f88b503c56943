"""A matmul or a 1x1 convolution whose weights are mostly zeros.

It computes the transposed result, so that the weights are the inputs whose zeros get skipped.
"""

import math
from functools import partial

from tensorlet.backends.cpu.builder import Builder, Result, state_word
from tensorlet.backends.cpu.expressions import UNCHANGED, Epilogue, literal, load
from tensorlet.backends.cpu.kernels.gemm_config import gemm_config
from tensorlet.backends.cpu.lowering.gemm import GemmJob, add_gemm
from tensorlet.backends.cpu.lowering.sparse_gemm import add_sparse_gemm, can_skip_zeros
from tensorlet.backends.cpu.lowering.spreading import flag_unless_finite
from tensorlet.backends.cpu.lowering.tiling import SUMS_IN_FLIGHT
from tensorlet.backends.cpu.views import View, blocks_of
from tensorlet.core import dtypes
from tensorlet.executable.driver import State
from tensorlet.executable.layouts import round_up
from tensorlet.executable.packing import ByOutput, is_pruned
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.static import shape_of

_FEWEST_VECTORS = 6
"""Of rows, which take the place of the columns."""
_FEWEST_CHANNELS = 128
"""On either side, to repay the two transposes."""


def has_pruned_weights(builder: Builder, op: Operation) -> bool:
    weights, rows = op.inputs[1], math.prod(shape_of(builder.wholes.get(op, op).outputs[0])[:-1])
    is_wide = min(weights.spec.dim(-1) or 0, weights.spec.dim(-2) or 0) >= _FEWEST_CHANNELS
    if not (can_skip_zeros(builder, weights) and is_wide):
        return False
    return (
        builder.weight_passes(is_pruned, weights) and rows >= _FEWEST_VECTORS * builder.target.lanes
    )


def add_pruned_gemm(
    builder: Builder, x: View, weights: Output, result: Result, *, is_transposed: bool = False
) -> None:
    config, lanes = gemm_config(builder.target), builder.target.lanes
    depth, width = x.shape[-1], 2 * lanes
    x, columns = builder.rows(x, x.size // depth, depth), (weights.spec.size or 0) // depth
    rows, padded = x.shape[0], round_up(x.shape[0], SUMS_IN_FLIGHT * lanes)
    # What the spare lanes hold reaches only spare lanes of the sums.
    panels = builder.allocate((padded // width, depth, width))
    copies = []
    for start, size, count, _ in blocks_of(rows, width):
        source = x.narrow(0, start, size * count).reshape(count, size, depth).transposed([0, 2, 1])
        copies.append((panels.narrow(0, start // width, count).narrow(2, 0, size), load(source)))
    builder.assign_all(copies)

    a = builder.weight(ByOutput(is_transposed), [weights], (1, columns, depth))
    sums = builder.allocate((1, columns, padded))
    job = GemmJob(config, a, panels.reshape(1, panels.size), Epilogue(UNCHANGED, sums, ()), width)
    # A zero weight makes NaN of an infinite input.
    condition = state_word(State.CONDITION, dtypes.int64)
    builder.assign(condition, literal(0, dtypes.int64))
    flag_unless_finite(builder, x.reshape(1, rows, 1, depth), condition)
    builder.branch(partial(add_gemm, builder, job), partial(add_sparse_gemm, builder, job))

    out = builder.views[result.output] = builder.destination(result.output)
    by_row = builder.dense(sums.pick(0, 0).narrow(1, 0, rows).transposed([1, 0]))
    builder.assign(
        out, result.finish(load(by_row)).with_views(lambda x: builder.spread(x, out.shape))
    )
