"""Softmax along the last axis."""

from typing import Any

from tensorlet.backends.cpu.builder import Builder, has_dense_rows
from tensorlet.backends.cpu.kernels.reductions import Softmax
from tensorlet.backends.cpu.primitives import OTHERS, primitive
from tensorlet.backends.cpu.schedule.steps import Call, Group
from tensorlet.backends.cpu.views import View
from tensorlet.executable.layouts import ceil_div
from tensorlet.graph.operation import Operation

_COST_PER_VECTOR = 24
_COST_PER_ROW = 40


@primitive(OTHERS, "Softmax", is_strided=True)
def _softmax(builder: Builder, op: Operation) -> View:
    x = builder.view(op.inputs[0])
    length = x.shape[-1]
    shape = (x.size // length, length)
    whole = builder.destination(op.outputs[0])
    if not has_dense_rows(whole.reshaped(shape)):
        whole = builder.allocate(x.shape)
    views = [builder.rows(x, *shape), whole.reshape(*shape)]
    instructions = shape[0] * (
        ceil_div(length, builder.target.lanes) * _COST_PER_VECTOR + _COST_PER_ROW
    )
    groups = [
        Group([_call(*(view.split(0, blocks) for view in views))], blocks.count)
        for blocks in builder.blocks(shape[0], instructions)
    ]
    builder.add_step(groups, instructions)

    return whole


def _call(x: View, out: View) -> Call:
    arguments: dict[str, Any] = {"rows": x.shape[-2], "length": x.shape[-1]}
    for name, view in (("x", x), ("out", out)):
        arguments |= {name: view, f"{name}_stride": view.strides[-2]}
    return Call(Softmax(), arguments)
