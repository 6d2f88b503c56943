"""LowerBound and UpperBound."""

from tensorlet.backends.cpu.builder import Builder
from tensorlet.backends.cpu.kernels.search import Search
from tensorlet.backends.cpu.lowering.reductions import add_rows, rows_along
from tensorlet.backends.cpu.primitives import OTHERS, primitive
from tensorlet.backends.cpu.views import View
from tensorlet.graph.operation import Operation

_COST_PER_ITEM = 80


def _has_numbers(op: Operation) -> bool:
    return not op.inputs[0].dtype.is_bool


@primitive(OTHERS, "LowerBound", "UpperBound", accepts=_has_numbers)
def _search(builder: Builder, op: Operation) -> View:
    known, x = (rows_along(builder, builder.view(source), {1}) for source in op.inputs)
    out = builder.allocate(x.shape, op.outputs[0].dtype)
    kernel = Search(x.dtype, out.dtype, after=op.type == "UpperBound")
    cost = _COST_PER_ITEM * builder.target.lanes
    add_rows(builder, kernel, {"x": x, "sorted": known, "out": out}, cost, count=known.shape[1])
    return out
