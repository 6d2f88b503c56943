"""Spells changes to variables as pure nodes and plain stores, so that reads need not wait."""

from collections.abc import Callable, Sequence
from itertools import takewhile

from tensorlet.core import dtypes, registry
from tensorlet.core.context import KernelContext
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import Error
from tensorlet.core.resources import Cell
from tensorlet.core.shapes import is_static
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.control import ControlLowerer
from tensorlet.passes.fold import STORE, known_cell
from tensorlet.passes.rewriter import Values


class AssignmentLowerer(ControlLowerer):
    """Follows the value of each variable through the run: a read after a store takes its input."""

    def __init__(self, context: KernelContext, takes: Callable[[Operation], bool]) -> None:
        super().__init__(context, takes)
        self._stored: dict[Cell | None, Output] = {}
        self._is_trying_control = False

    def follows(self, op: Operation) -> bool:
        """Whether to spell this node by its op's `assigned` rule."""
        return hasattr(registry.find_rules(op.type), "assigned")

    def visit_plain(self, op: Operation, inputs: Sequence[Output]) -> Values:
        if not self._is_trying_control and self.follows(op):
            with self.graph.naming(self.prefix + op.name):
                if self._assign(op, inputs):
                    return inputs[: len(op.outputs)]  # An op on a reference passes it on.
        return super().visit_plain(op, inputs)

    def visit_control(self, op: Operation, inputs: Sequence[Output]) -> Values | None:
        """A body is spliced in on trial, so nothing after it may rely on what it stores."""
        was_trying, self._is_trying_control = self._is_trying_control, True
        try:
            return super().visit_control(op, inputs)
        finally:
            self._is_trying_control = was_trying

    def adopt(self, op: Operation) -> Operation:
        for source in op.inputs:
            self._stored.pop(known_cell(source) if _is_handle(source) else None, None)
        return super().adopt(op)

    def value_at_start(self, handle: Output, dtype: DType) -> Output | None:
        stored = self._stored.get(known_cell(handle))
        if stored is None or stored.dtype is not dtype or self.variables.may_write_any:
            return super().value_at_start(handle, dtype)
        return stored

    def _assign(self, op: Operation, inputs: Sequence[Output]) -> bool:
        """Adds the nodes that do the work of `op`. False if it must stay."""
        handles = list(takewhile(_is_handle, inputs))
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
        for (cell, handle), value in zip(cells.items(), found, strict=True):
            self._store(handle, value, self.prefix + op.name)
            self._stored[cell] = value
        return True

    def _store(self, handle: Output, value: Output, name: str) -> None:
        resource = handle.op.attrs["resource"]
        inputs = [self.emit("_Handle", handle.op.name, T=dtypes.resource, resource=resource), value]
        attrs = {"dtype": value.dtype, "validate_shape": False}
        self.adopt(self.graph.insert(registry.signature_of(STORE), attrs, name, inputs))


def _is_handle(source: Output) -> bool:
    return source.is_ref or source.dtype is dtypes.resource
