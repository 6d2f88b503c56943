"""Random bits, from which the stateless distributions are decomposed."""

from typing import Any

from tensorlet.backends.cpu.builder import Builder
from tensorlet.backends.cpu.kernels.philox import Philox
from tensorlet.backends.cpu.primitives import OTHERS, primitive
from tensorlet.backends.cpu.schedule.steps import Call, Group, PerTask
from tensorlet.backends.cpu.views import View
from tensorlet.core import dtypes
from tensorlet.executable.layouts import ceil_div, round_up
from tensorlet.graph.operation import Operation
from tensorlet.passes.static import shape_of

_COST_PER_VECTOR = 200


def _gives_words(op: Operation) -> bool:
    return op.outputs[0].dtype is dtypes.int32


@primitive(OTHERS, "StatelessRandomUniformFullInt", accepts=_gives_words, constant_inputs=(0,))
def _words(builder: Builder, op: Operation) -> View:
    seed, lanes = builder.dense(builder.view(op.inputs[1])), builder.target.lanes
    count = op.outputs[0].spec.size or 0
    blocks = round_up(ceil_div(count, 4), lanes)
    out, groups = builder.allocate((blocks, 4), dtypes.int32), []
    instructions = blocks // lanes * _COST_PER_VECTOR
    for cut in builder.blocks(blocks, instructions, lanes):
        arguments: dict[str, Any] = {"seed": seed, "out": out.split(0, cut), "blocks": cut.size}
        arguments["first"] = PerTask(cut.start, cut.size)
        groups.append(Group([Call(Philox(seed.dtype), arguments)], cut.count))
    builder.add_step(groups, instructions)
    return out.reshape(out.size).narrow(0, 0, count).reshape(*shape_of(op.outputs[0]))
