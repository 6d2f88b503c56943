"""Random bits, from which the stateless distributions are decomposed."""

from typing import Any

from tensorlet.backends.cpu.builder import Builder
from tensorlet.backends.cpu.kernels.philox import Philox
from tensorlet.backends.cpu.primitives import OTHERS, any_dtype, primitive
from tensorlet.backends.cpu.schedule.steps import Call, Group, PerTask
from tensorlet.backends.cpu.views import View
from tensorlet.executable.layouts import ceil_div, round_up
from tensorlet.graph.operation import Operation
from tensorlet.passes.static import shape_of

_COST_PER_VECTOR = 200
_BLOCK_BYTES = 16


@primitive(OTHERS, "_Philox", accepts=any_dtype, constant_inputs=(1,))
def _bits(builder: Builder, op: Operation) -> View:
    state, lanes = builder.dense(builder.view(op.inputs[0])), builder.target.lanes
    (count,), dtype = shape_of(op.outputs[0]), op.outputs[0].dtype
    per_block = _BLOCK_BYTES // dtype.size
    blocks = round_up(ceil_div(count, per_block), lanes)
    out, groups = builder.allocate((blocks, per_block), dtype), []
    instructions = blocks // lanes * _COST_PER_VECTOR
    for cut in builder.blocks(blocks, instructions, lanes):
        arguments: dict[str, Any] = {"state": state, "out": out.split(0, cut), "blocks": cut.size}
        arguments["first"] = PerTask(cut.start, cut.size)
        groups.append(Group([Call(Philox(), arguments)], cut.count))
    builder.add_step(groups, instructions)
    return out.reshape(out.size).narrow(0, 0, count)
