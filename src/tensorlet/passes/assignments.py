"""Lowers changes to variables to pure nodes and plain stores, so that reads need not wait."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any

from tensorlet.core import dtypes, registry
from tensorlet.core.context import KernelContext
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import Error
from tensorlet.core.resources import Cell, box
from tensorlet.core.shapes import is_static
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.carrying import StaysError
from tensorlet.passes.constant_folding import STORE, is_handle, known_cell, may_write, stored_cell
from tensorlet.passes.control import ControlLowerer
from tensorlet.passes.rewriter import Values


class AssignmentLowerer(ControlLowerer):
    """Follows the value of each variable through the run: a read after a store takes its input."""

    def __init__(self, context: KernelContext, takes: Callable[[Operation], bool]) -> None:
        super().__init__(context, takes)
        self._changes: dict[Cell | None, list[tuple[int, Operation]]] = defaultdict(list)
        """The effects on each variable, with their places. Some may have been taken back."""

    def follows(self, op: Operation, variable: Output) -> bool:
        """Whether to lower this node by its op's `assigned` rule."""
        return True

    def leaves_trace(self, op: Operation) -> bool:
        return _assigns(op) or super().leaves_trace(op)

    def mark(self, subject: Any, parts: Sequence[Output]) -> None:
        if isinstance(subject, Cell):
            self._store(subject, parts[0], subject.name)
        else:
            super().mark(subject, parts)

    def unchanged(self, subject: Any, like: Sequence[Output]) -> Sequence[Output]:
        if not isinstance(subject, Cell):
            return super().unchanged(subject, like)
        value = self.value_at_start(self._handle_of(subject), subject.dtype)
        if value is None:
            raise StaysError
        return [value]

    def _handle_of(self, cell: Cell) -> Output:
        return self.emit("_Handle", cell.name, T=dtypes.resource, resource=box(cell))

    def visit_plain(self, op: Operation, inputs: Sequence[Output]) -> Values:
        if _assigns(op) and self.follows(op, inputs[0]):
            with self.graph.naming(self.prefix + op.name):
                if self._assign(op, inputs):
                    return inputs[: len(op.outputs)]  # An op on a reference passes it on.
        return super().visit_plain(op, inputs)

    def adopt(self, op: Operation) -> Operation:
        place = len(self.effects)
        super().adopt(op)
        if len(self.effects) > place and may_write(op):
            for source in filter(is_handle, op.inputs):
                self._changes[known_cell(source)].append((place, op))
        return op

    def is_written(self, cell: Cell) -> bool:
        return self._last_change(cell) is not None

    def value_at_start(self, handle: Output, dtype: DType) -> Output | None:
        cell = known_cell(handle)
        change = None if cell is None else self._last_change(cell)
        if change is None or stored_cell(change) is None or self._is_guarded(change):
            return super().value_at_start(handle, dtype)
        stored = change.inputs[1]
        return stored if stored.dtype is dtype and not self.variables.may_write_any else None

    def _last_change(self, cell: Cell) -> Operation | None:
        changes = self._changes[cell]
        while changes:
            place, op = changes[-1]
            if place < len(self.effects) and self.effects[place] is op:
                return op
            changes.pop()
        return None

    def _assign(self, op: Operation, inputs: Sequence[Output]) -> bool:
        """Adds the nodes that do the work of `op`. False if it must stay."""
        handles = list(takewhile(is_handle, inputs))
        operands = inputs[len(handles) :]
        cells = {known_cell(handle): handle for handle in handles}
        if len(cells) < len(handles) or not all(is_static(x.spec.shape) for x in operands):
            return False
        values = []
        for cell, handle in cells.items():
            if cell is None or cell.dtype not in self.lowered_dtypes:
                return False
            values.append(self.value_at_start(handle, cell.dtype))
        try:
            found = None if None in values else op.rules.assigned(*values, *operands)  # type: ignore[union-attr]
        except Error:
            return False  # Its kernel will say what is wrong, if the run gets there.
        if found is None or not all(is_static(value.spec.shape) for value in found):
            return False
        for cell, value in zip(cells, found, strict=True):
            self._store(cell, value, self.prefix + op.name)  # type: ignore[arg-type]
        if op.type not in ("Assign", "AssignVariableOp"):
            self.variables.updated.update(cells)  # type: ignore[arg-type]
        return True

    def _store(self, cell: Cell, value: Output, name: str) -> None:
        inputs = [self._handle_of(cell), value]
        attrs = {"dtype": value.dtype, "validate_shape": False}
        self.adopt(self.graph.insert(registry.signature_of(STORE), attrs, name, inputs))


def _assigns(op: Operation) -> bool:
    return hasattr(registry.find_rules(op.type), "assigned")
