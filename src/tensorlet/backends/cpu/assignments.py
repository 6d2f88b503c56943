"""Chooses the kernel that evaluates an expression into a view, and the order of its loops."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from tensorlet.backends.cpu.expressions import Expression, flatten
from tensorlet.backends.cpu.kernels.elementwise import Elementwise
from tensorlet.backends.cpu.kernels.formula import Access, Formula
from tensorlet.backends.cpu.kernels.transposition import Transposition
from tensorlet.backends.cpu.schedule.steps import Call
from tensorlet.backends.cpu.views import View, merged_axes
from tensorlet.core.lengths import example_of, is_open, smaller
from tensorlet.executable.target import Target

_FEWEST_AXES = 4
"""Room for a batch axis on an image, so that a batch of one needs no kernel of its own."""
_MOST_ROWS_UNSPECIALISED = 64
"""In each example, so that the kernel does not depend on the size of the batch."""
_FEWEST_TURNED = 4
_MANY_GATHERED = 1 << 14
_SHORT_STEPS = (-1, 2, 3, 4)


class Assignment(NamedTuple):
    kernel: Elementwise | Transposition
    views: Sequence[View]
    """The result and the operands, in one shape with as few axes as will do."""
    instructions: int

    def call(self, views: Sequence[View]) -> Call:
        """On the views, or on like parts of them."""
        *lengths, columns = views[0].shape
        arguments: dict[str, int | View] = {"columns": columns}
        arguments |= {f"length{level}": length for level, length in enumerate(lengths)}
        for index, view in enumerate(views):
            name = f"operand{index - 1}" if index else "out"
            arguments[name] = view
            arguments |= {f"{name}_stride{i}": stride for i, stride in enumerate(view.strides)}
        return Call(self.kernel, arguments)


def assignment_of(target: Target, out: View, expression: Expression) -> Assignment:
    terms, operands = flatten(expression)
    views = [out, *(view.broadcast(out.shape) for view in operands)]
    shape, strides = merged_axes(out.shape, [view.strides for view in views])
    if not shape or strides[0][-1] != 1:
        shape, strides = [*shape, 1], [[*own, 1] for own in strides]
    missing = max(_FEWEST_AXES - len(shape), 0)
    views = [
        view.restrided([1] * missing + shape, [0] * missing + own)
        for view, own in zip(views, strides)
    ]
    kinds = tuple((x.dtype, _access(x.strides[-1])) for x in views[1:])
    formula, levels, columns = Formula(terms, kinds), len(views[0].shape) - 1, shape[-1]
    instructions = out.size * (formula.cost + 4) // smaller(target.lanes, columns)

    is_copy = expression.function == "load" and out.dtype.size == 4
    if is_copy and kinds[0][1] == "strided" and 1 in views[1].strides:
        dense = views[1].strides.index(1)
        if example_of(smaller(views[0].shape[dense], columns)) >= _FEWEST_TURNED:
            order = [*(axis for axis in range(levels) if axis != dense), dense, levels]
            return Assignment(
                Transposition(levels), [x.transposed(order) for x in views], instructions
            )
    rows = math.prod(out.shape[1:]) // columns
    is_narrow = (
        not is_open(columns)
        and columns < target.lanes
        and example_of(rows) > _MOST_ROWS_UNSPECIALISED
    )
    along_rows = enumerate(view.strides[-1] for view in views[1:])
    steps = tuple((i, step) for i, step in along_rows if not is_open(step) and step in _SHORT_STEPS)
    kernel = Elementwise(formula, levels, columns if is_narrow else None, steps)
    return Assignment(kernel, views, instructions)


def is_worth_turning(x: View, out: View) -> bool:
    """Whether a transposed copy of an operand is quicker than gathering its elements one by one."""
    if x.dtype.size != 4 or len(x.shape) != len(out.shape) or not x.shape:
        return False
    shape, strides = (list(map(example_of, sizes)) for sizes in (x.shape, x.strides))
    if (
        shape != list(map(example_of, out.shape))
        or 0 in strides
        or strides[-1] <= max(_SHORT_STEPS)
    ):
        return False
    is_turned = any(step == 1 and size >= 2 * _FEWEST_TURNED for step, size in zip(strides, shape))
    return is_turned and shape[-1] >= 2 * _FEWEST_TURNED and math.prod(shape) >= _MANY_GATHERED


def _access(stride: int) -> Access:
    return "row" if stride == 0 else "vector" if stride == 1 else "strided"
