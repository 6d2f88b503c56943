"""Groups of elementwise nodes that also reduce their rows."""

from typing import Any

from tensorlet.backends.cpu.builder import Builder, Result
from tensorlet.backends.cpu.expressions import Expression, load
from tensorlet.backends.cpu.kernels.rows import RowFormula
from tensorlet.backends.cpu.schedule.fusion import ROW_REDUCTIONS, row_length
from tensorlet.backends.cpu.schedule.steps import Call, Group
from tensorlet.executable.layouts import as_float, ceil_div
from tensorlet.graph.operation import Operation

_ROW_COST = 80


def reduced(builder: Builder, op: Operation, x: Expression) -> Expression:
    total = x.apply(ROW_REDUCTIONS[op.type])
    if op.type != "Mean":
        return total
    return total / load(builder.computed(as_float, [row_length(op.inputs[0])], ()))


def add_row_formula(builder: Builder, result: Result) -> None:
    length = row_length(result.output)
    rows = (result.output.spec.size or 0) // length
    epilogue = result.epilogue(rows, length)
    kernel = RowFormula(epilogue.formula)
    per_row = ceil_div(length, builder.target.lanes) * epilogue.formula.cost + _ROW_COST
    groups = []
    for blocks in builder.blocks(rows, rows * per_row):
        arguments: dict[str, Any] = {"rows": blocks.size, "length": length}
        arguments |= epilogue.split(0, blocks).arguments()
        groups.append(Group([Call(kernel, arguments)], blocks.count))
    builder.add_step(groups, rows * per_row)
