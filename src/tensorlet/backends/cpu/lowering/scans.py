"""Cumsum and its kin."""

import math
from typing import Any

from tensorlet.backends.cpu.builder import Builder
from tensorlet.backends.cpu.expressions import literal
from tensorlet.backends.cpu.kernels.scan import ROWS_TOGETHER, Scan
from tensorlet.backends.cpu.primitives import OTHERS, any_dtype, primitive, value_of
from tensorlet.backends.cpu.schedule.steps import Call, Group
from tensorlet.backends.cpu.views import View
from tensorlet.core.lengths import example_of
from tensorlet.graph.operation import Operation

_MODES = {
    "Cumsum": ("sum", 0),
    "Cumprod": ("prod", 1),
    "CumulativeLogsumexp": ("logsumexp", -math.inf),
}


@primitive(OTHERS, *_MODES, accepts=any_dtype, constant_inputs=(1,))
def _scan(builder: Builder, op: Operation) -> View:
    x, (mode, identity) = builder.view(op.inputs[0]), _MODES[op.type]
    whole, axis = builder.destination(op.outputs[0]), value_of(op.inputs[1]).item() % len(x.shape)
    whole = (
        whole if whole.is_dense and whole.dtype is x.dtype else builder.allocate(x.shape, x.dtype)
    )
    rows, length, columns = math.prod(x.shape[:axis]), x.shape[axis], math.prod(x.shape[axis + 1 :])
    x, out = builder.rows(x, rows, length, columns), whole.reshape(rows, length, columns)
    if op.attrs["reverse"]:
        x, out = (view.narrow(1, length - 1, length, -1) for view in (x, out))
    if op.attrs["exclusive"]:
        builder.assign(out.narrow(1, 0, 1), literal(identity, x.dtype))
        x, out = x.narrow(1, 0, length - 1), out.narrow(1, 1, length - 1)
        if length == 1:
            return whole
    lanes = builder.target.lanes
    kernel = Scan(mode, x.dtype, has_columns=columns != 1)
    instructions = x.size * (60 if mode == "logsumexp" else 4) // (lanes if columns != 1 else 2)
    cut, unit = (
        (0, ROWS_TOGETHER) if example_of(rows) * lanes >= example_of(columns) else (2, lanes)
    )
    groups = []
    for blocks in builder.blocks(x.shape[cut], instructions, unit):
        arguments: dict[str, Any] = {}
        for name, view in (("x", x.split(cut, blocks)), ("out", out.split(cut, blocks))):
            arguments |= dict(zip((f"{name}_row_stride", f"{name}_stride"), view.strides))
            arguments |= {name: view, **dict(zip(("rows", "length", "columns"), view.shape))}
        groups.append(Group([Call(kernel, arguments)], blocks.count))
    builder.add_step(groups, instructions)
    return whole
