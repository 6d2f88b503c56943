"""A matmul by a variable that the run writes, whose packed copy cannot be precomputed."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

from tensorlet.backends.cpu.builder import Builder, Result, state_word
from tensorlet.backends.cpu.expressions import load
from tensorlet.backends.cpu.kernels.gemm_config import gemm_config
from tensorlet.backends.cpu.kernels.pair_terms import STATISTICS, ColumnTerms, JudgeWeights
from tensorlet.backends.cpu.lowering.exactness import reaches_step_function
from tensorlet.backends.cpu.lowering.gemm import GemmJob, add_gemm, packed_in_each_run
from tensorlet.backends.cpu.lowering.paired_gemm import PairedJob, packing_config, pairing_share
from tensorlet.backends.cpu.lowering.tiling import packing_for
from tensorlet.backends.cpu.schedule.steps import Call, Group, counted_iterations
from tensorlet.backends.cpu.views import View, blocks_of
from tensorlet.core import dtypes
from tensorlet.executable.driver import State
from tensorlet.executable.layouts import round_up
from tensorlet.executable.pairing import fixed_terms
from tensorlet.graph.operation import Operation

_FEWEST_ROWS = 128
"""That meet one copy of the weights, for it to pay."""
_FEWEST_WEIGHTS = 1 << 14
_STATISTICS_COST = 6


def is_trained_layer(builder: Builder, op: Operation, rows: int) -> bool:
    weights = builder.outermost(op.inputs[1])
    if weights.op.type != "_CellValue" or (weights.spec.size or 0) < _FEWEST_WEIGHTS:
        return False
    # Within a loop the copy is made once, by `hoist_copies`.
    return rows * counted_iterations(builder.loop) >= _FEWEST_ROWS


def add_trained_layer(builder: Builder, op: Operation, a: View, b: View, result: Result) -> None:
    """[rows, depth] times [depth, columns]. The weights choose in each run whether it is paired."""
    target, rows, (depth, columns) = builder.target, math.prod(a.shape[:-1]), b.shape[-2:]
    width = packing_for(packing_config(target, depth, columns), columns, has_open_rows=True).width
    a = builder.rows(a, 1, rows, depth)
    b = packed_in_each_run(builder, builder.reshape(b, 1, 1, depth, columns), width).pick(0, 0)
    epilogue = result.epilogue(1, rows, columns, takes_bias=True)
    plain = GemmJob(gemm_config(target), a, b, epilogue, width)
    is_worthwhile = rows > 1 and columns >= width and pairing_share(target, depth, columns) < 1
    if not is_worthwhile or reaches_step_function(list(op.outputs)):
        add_gemm(builder, plain)
        return
    paired, suits = _with_pairs(builder, plain)
    builder.assign(state_word(State.CONDITION, dtypes.int64), load(suits))
    builder.branch(partial(add_gemm, builder, paired), partial(add_gemm, builder, plain))


def _with_pairs(builder: Builder, job: GemmJob) -> tuple[PairedJob, View]:
    """Adds the steps that find its terms, and whether the weights suit it."""
    lanes, depth, columns = builder.target.lanes, job.depth, job.shape[2]
    statistics, groups = builder.allocate((STATISTICS, round_up(columns, lanes))), []
    for panels in blocks_of(statistics.shape[1], job.width):
        arguments: dict[str, Any] = {"b": job.split_columns(panels).b, "depth": depth}
        arguments |= {"out": statistics.split(1, panels), "out_stride": statistics.strides[0]}
        groups.append(Group([Call(ColumnTerms(panels.size), arguments)], panels.count))
    builder.add_step(groups, job.b.size // lanes * _STATISTICS_COST)

    gain, suits = builder.allocate((1, 1)), builder.allocate((), dtypes.int64)
    arguments = {"a": statistics, "a_stride": statistics.strides[0], "b": job.b, "depth": depth}
    arguments |= {"columns": columns, "out": gain, "flag": suits}
    builder.add_step([Group([Call(JudgeWeights(job.width), arguments)])], 0)

    paired = PairedJob.of(job, builder.constant(fixed_terms(depth, columns)[None]))
    own = {"gain": gain, "column_starts": statistics.narrow(0, 0, 1).narrow(1, 0, columns)}
    return replace(paired, terms=paired.terms | own), suits
