"""Lowers changes to variables to pure nodes and plain stores, so that reads need not wait."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from tensorlet.core import dtypes, registry
from tensorlet.core.errors import Error
from tensorlet.core.resources import Cell, box
from tensorlet.core.shapes import is_static
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.constant_folding import STORE, is_handle, known_cell
from tensorlet.passes.rewriter import Values
from tensorlet.passes.walk import Walk

_OVERWRITES = ("Assign", "AssignVariableOp")


def assigns(op: Operation) -> bool:
    return hasattr(registry.find_rules(op.type), "assigned")


def lower_update(walk: Walk, op: Operation, inputs: Sequence[Output]) -> Values | None:
    """Applies the op's `assigned` rule to the values of its variables."""
    if not assigns(op) or _stays_on_host(walk, op, inputs[0]):
        return None
    handles = list(takewhile(is_handle, inputs))
    operands = inputs[len(handles) :]
    cells: dict[Any, Output] = {known_cell(handle): handle for handle in handles}
    if len(cells) < len(handles) or not all(is_static(x.spec.shape) for x in operands):
        return None
    values = []
    for cell, handle in cells.items():
        if cell is None or cell.dtype not in walk.back_end.dtypes:
            return None
        values.append(walk.value_at_start(handle, cell.dtype))
    try:
        found = None if None in values else op.rules.assigned(*values, *operands)  # type: ignore[union-attr]
    except Error:
        return None  # Its kernel will say what is wrong, if the run gets there.
    if found is None or not all(is_static(value.spec.shape) for value in found):
        return None
    for cell, value in zip(cells, found, strict=True):
        store(walk, cell, value, walk.prefix + op.name)
    if op.type not in _OVERWRITES:
        walk.variables.updated.update(cells)
    return inputs[: len(op.outputs)]  # An op on a reference passes it on.


def _stays_on_host(walk: Walk, op: Operation, variable: Output) -> bool:
    if op.type in _OVERWRITES or not walk.back_end.prefers_host(op):
        return False
    cell = known_cell(variable)
    return not (walk.scope.most_iterations and any(x is cell for _, x in walk.context.resources))


def handle_of(walk: Walk, cell: Cell) -> Output:
    return walk.emit("_Handle", cell.name, T=dtypes.resource, resource=box(cell))


def store(walk: Walk, cell: Cell, value: Output, name: str) -> None:
    attrs = {"dtype": value.dtype, "validate_shape": False}
    inputs = [handle_of(walk, cell), value]
    walk.adopt(walk.graph.insert(registry.signature_of(STORE), attrs, name, inputs))
