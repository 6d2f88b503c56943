"""A matmul, a softmax and a second matmul, as one kernel."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tensorlet.backends.cpu.builder import Builder, contracted, has_dense_rows
from tensorlet.backends.cpu.expressions import Expression, anchor, flatten, load, matrix_access
from tensorlet.backends.cpu.kernels.attention import Attention, panel_queries
from tensorlet.backends.cpu.kernels.formula import Formula
from tensorlet.backends.cpu.lowering.matmul import transposed_matrices
from tensorlet.backends.cpu.schedule.attention import FusedAttention
from tensorlet.backends.cpu.schedule.steps import Call, Group
from tensorlet.backends.cpu.views import Blocks, View, blocks_of, merged_axes
from tensorlet.core import dtypes
from tensorlet.core.lengths import larger
from tensorlet.executable.driver import Coordinate
from tensorlet.executable.layouts import ceil_div
from tensorlet.graph.operation import Operation
from tensorlet.passes.static import is_transposed, shape_of

_MOST_PANELS = 8
"""A task's queries and results stay in the second cache, and share each block of keys."""
_SOFTMAX_COST = 16
_FEWEST_NARROW = 16
"""The least depth that repays rounding to bfloat16."""


def add_attention(
    builder: Builder, unit: FusedAttention, score: Callable[[Expression], Expression]
) -> None:
    """`score` applies the nodes between the first matmul and the softmax."""
    *batch, queries, keys = frame = shape_of(unit.scores.root)
    width, result = panel_queries(builder.target), unit.weighting.outputs[0]
    assert unit.scores.anchor is not None

    query_depth = shape_of(unit.scores.anchor.inputs[0])[-1 - is_transposed(unit.scores.anchor, 0)]
    is_narrow = builder.precision != "float32" and builder.target.has_bfloat16_dot
    is_narrow = is_narrow and query_depth >= _FEWEST_NARROW and query_depth % 2 == 0

    def factor(op: Operation, index: int, is_turned: bool = False) -> View:
        view = builder.view(op.inputs[index])
        view = transposed_matrices(view) if is_transposed(op, index) != is_turned else view
        view = view if has_dense_rows(view) else builder.dense(view)
        if is_narrow:
            view = _in_pairs(builder, view, -2 if op is unit.weighting else -1)
        whole = view.broadcast([*shape_of(op.outputs[0])[:-2], *view.shape[-2:]])
        return builder.rows(whole, *batch, *view.shape[-2:])

    def by_key(operand: View) -> View:
        """With a row for each key, in which the queries fill whole panels."""
        view = transposed_matrices(builder.spread(operand, frame))
        if view.strides[-1] == 0:
            return view
        lengths = [1 if step == 0 else length for length, step in zip(view.shape, view.strides)]
        filled = builder.filled_up(view.restrided(lengths, view.strides), width)
        return filled.broadcast([*batch, keys, filled.shape[-1]])

    terms, operands = flatten(score(anchor()).with_views(by_key).rewritten(contracted))
    out = builder.destination(result)
    if not has_dense_rows(out.reshaped((*batch, *out.shape[-2:]))):
        out = builder.allocate(out.shape)
    builder.views[result] = out
    views = {
        "q": factor(unit.scores.anchor, 0),
        "k": factor(unit.scores.anchor, 1, is_turned=True),
        "v": factor(unit.weighting, 1),
        "out": out.reshape(*batch, *out.shape[-2:]),
        **{f"operand{index}": view for index, view in enumerate(operands)},
    }
    formula = Formula(terms, tuple((view.dtype, matrix_access(view)) for view in operands))
    kernel = Attention(views["q"].shape[-1], out.shape[-1], formula, is_narrow)
    depth, heads = query_depth + kernel.value_depth, math.prod(batch)
    vectors = heads * keys * ceil_div(queries, builder.target.lanes)
    instructions = vectors * (depth + formula.cost + _SOFTMAX_COST)
    panels = ceil_div(queries, width)
    parts = larger(
        ceil_div(builder.task_count(instructions), heads), ceil_div(panels, _MOST_PANELS)
    )
    size = ceil_div(panels, parts) * width
    scratch = builder.allocate((size, kernel.scratch_rows(builder.target)), per_worker=True)

    lengths, strides = merged_axes(batch, [view.strides for view in views.values()])
    *spelt, outer, middle = [1] * (2 - len(lengths)) + lengths
    groups = []
    for index, cut in itertools.product(np.ndindex(*spelt), blocks_of(queries, size)):
        arguments: dict[str, Any] = {"queries": cut.size, "keys": keys, "scratch": scratch}
        for (name, view), steps in zip(views.items(), strides):
            steps = [0] * (2 - len(steps)) + steps + list(view.strides[-2:])
            view = view.restrided([*spelt, outer, middle, *view.shape[-2:]], steps)
            for place in index:
                view = view.pick(0, place)
            view = view.split(0, Blocks(0, 1, outer, Coordinate.OUTER))
            view = view.split(1, Blocks(0, 1, middle, Coordinate.MIDDLE))
            if name not in ("k", "v"):
                view = view.split(2 if name in ("q", "out") else 3, cut)
            arguments |= {name: view, f"{name}_stride": view.strides[-2]}
        groups.append(Group([Call(kernel, arguments)], cut.count, middle, outer))
    builder.add_step(groups, instructions, 2 * heads * queries * keys * depth)


def _in_pairs(builder: Builder, x: View, axis: int) -> View:
    """Neighbours along one of the last two axes as bfloat16, in words. An odd row meets zeros."""

    def halves(part: View) -> Expression:
        return Expression("high_half", dtypes.int16, (load(part).apply("round_to_bfloat16"),))

    if axis == -1:
        out = builder.allocate(x.shape, dtypes.int16)
        builder.assign(out, halves(x))
        return out.as_words(dtypes.int32)
    *stack, rows, columns = x.shape
    out = builder.allocate((*stack, ceil_div(rows, 2), columns), dtypes.int32)
    parts = [x.narrow(-2, rows - 1, 1), *(x.narrow(-2, at, rows // 2, 2) for at in range(2))]
    last, low, high = (halves(part).cast(dtypes.uint16).cast(dtypes.int32) for part in parts)
    builder.assign(out.narrow(-2, (rows - 1) // 2, 1), last)
    if rows > 1:
        builder.assign(out.narrow(-2, 0, rows // 2), low + high.apply("shift_left", 16))
    return out
