"""MatMul and BatchMatMulV2."""

import math

from tensorlet.compiler.builder import Builder, Result, has_dense_rows
from tensorlet.compiler.layers.multiplication import Multiplication, add_multiplication
from tensorlet.compiler.layers.tiling import Packing, panel_width
from tensorlet.compiler.primitives import ANCHORS, primitive
from tensorlet.compiler.table import Call, Rowwise
from tensorlet.compiler.views import Blocks, View
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.spec import Array
from tensorlet.graph.operation import Operation
from tensorlet.passes.static import shape_of

_MOST_SEPARATE_JOBS = 64
_USUAL_DIVISOR = 32
"""Of lengths and of the sizes of heads."""


@dataclass(frozen=True)
class _PackMatrices:
    packing: Packing
    is_transposed: bool

    def __call__(self, matrices: Array) -> Array:
        stacked = matrices.reshape(-1, *matrices.shape[-2:])
        return self.packing(stacked.mT if self.is_transposed else stacked)


def transposed_matrices(view: View) -> View:
    rank = len(view.shape)
    return view.transposed([*range(rank - 2), rank - 1, rank - 2])


@primitive(ANCHORS, "MatMul", "BatchMatMulV2")
def _matmul(builder: Builder, op: Operation, result: Result) -> None:
    names = ("transpose_a", "transpose_b") if op.type == "MatMul" else ("adj_x", "adj_y")
    flips_a, flips_b = (op.attrs[name] for name in names)
    *batch, rows, columns = shape_of(op.outputs[0])
    a = builder.view(op.inputs[0])
    a = transposed_matrices(a) if flips_a else a
    depth, second = a.shape[-1], op.inputs[1]
    items, own_items = math.prod(batch), math.prod(shape_of(second)[:-2])
    # Two batch axes, such as examples and heads, can have any strides; more may need a copy.
    outer = batch[0] if len(batch) > 1 and batch[0] <= _MOST_SEPARATE_JOBS else 1
    if own_items == 1:
        outer, items, rows = 1, 1, items * rows
    stack = (outer, items // outer)

    target = builder.target
    is_packed = builder.is_weight(second) and own_items == items
    # Unless it is a weight, the number of columns may change from one plan to the next.
    width = panel_width(target, "float", columns if is_packed else _USUAL_DIVISOR)
    if is_packed:
        packing = Packing(width, target.lanes)
        size = packing.item_size(depth, columns)
        b = builder.weight(_PackMatrices(packing, flips_b), [second], (*stack, size))
    else:
        b = builder.view(second)
        b = transposed_matrices(b) if flips_b else b
        b = _stacked(builder, b, batch if items > 1 else b.shape[:-2], *stack, depth, columns)
    a = _stacked(builder, a, batch, *stack, rows, depth)
    epilogue = result.epilogue(*stack, rows, columns, takes_bias=True)
    jobs = [
        Multiplication(target, a.pick(0, i), b.pick(0, i), epilogue.pick(0, i), width, is_packed)
        for i in range(outer)
    ]
    add_multiplication(builder, *jobs)

    def calls(matrices: Blocks, some_rows: Blocks) -> list[Call]:
        job, first = divmod(matrices.start, stack[1])
        return jobs[job].split_items(matrices._replace(start=first)).split_rows(some_rows).calls()

    others = [b, *epilogue.operands]
    builder.steps[-1].rowwise = Rowwise(a, epilogue.out, others, stack[1], calls)


def _stacked(builder: Builder, view: View, batch: list[int] | tuple[int, ...], *shape: int) -> View:
    """The matrices, broadcast over the batch, in `shape` and with dense rows."""
    if not has_dense_rows(view):
        view = builder.dense(view)
    return builder.rows(view.broadcast([*batch, *view.shape[-2:]]), *shape)
