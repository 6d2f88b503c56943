"""Specialises a body on what a plan knows: shapes, predicates and which variables are read."""

from collections.abc import Iterable, Sequence
from dataclasses import field
from typing import Any, NamedTuple

from tensorlet.core import dtypes
from tensorlet.core.context import KernelContext
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.dispatch import raw
from tensorlet.core.resources import Cell
from tensorlet.core.shapes import TensorShape
from tensorlet.core.spec import SMALL, Array, Spec
from tensorlet.graph.body import Body
from tensorlet.graph.calls import CASES, IFS, functions_of, with_nested
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.checks import lost_checks, may_fail
from tensorlet.passes.inline import Inliner
from tensorlet.passes.rewriter import Values, has_effect

STORE = "AssignVariableOp"

SHAPE_QUERIES = frozenset({"Shape", "ShapeN", "Size", "Rank"})
READS = frozenset({"ReadVariableOp", "_ReadRef"})
_ONLY_LOOK = READS | {
    "ResourceGather",
    "ResourceGatherNd",
    "VariableShape",
    "VarIsInitializedOp",
    "IsVariableInitialized",
    "DisableCopyOnRead",
    "Identity",
    "IdentityN",
}
_OTHER_RESOURCES = ("LookupTable", "InitializeTable", "TensorArray", "_TensorArray", "Stack")


@dataclass
class VariableUse:
    """What a plan assumes of the variables, and does to them."""

    shapes: dict[Cell, tuple[int, ...] | None] = field(default_factory=dict)
    """The shape that each variable had when the plan was made; None if it had no value."""
    written: set[Cell] = field(default_factory=set)
    updated: set[Cell] = field(default_factory=set)
    """Those that an op changes by their own value, which no other thread may come between."""
    may_write_any: bool = False
    """Whether it writes through a handle or a function that the plan cannot see into."""


class Specialized(NamedTuple):
    body: Body
    variables: VariableUse


def fold_constants(body: Body, specs: Sequence[Spec], context: KernelContext) -> Specialized:
    folder = Folder(context)
    return Specialized(folder.rewrite(body, specs), folder.variables)


class Folder(Inliner):
    """Replaces small known results by constants, and inlines the branches known to be taken.

    A read of a variable that nothing has written so far in the run becomes `_CellValue`.
    """

    def __init__(self, context: KernelContext) -> None:
        super().__init__(context)
        self.variables = VariableUse()
        self._cell_values: dict[Cell, Output] = {}
        self.bypassed: list[Operation] = []
        """The nodes whose result a rewritten node of the body at hand no longer reads."""

    def splice(self, body: Body, inputs: Sequence[Output]) -> Values:
        first_node, first_effect = len(self.graph.nodes), len(self.effects)
        outer, self.bypassed = self.bypassed, []
        try:
            results = super().splice(body, inputs)
        finally:
            bypassed, self.bypassed = self.bypassed, outer
        outer += [op for op in bypassed if op.index < first_node]
        if own := [op for op in bypassed if op.index >= first_node]:
            needed = [y.op for y in (*results, *self.set_aside()) if y is not None]
            needed += self.effects[first_effect:]
            self.effects += lost_checks(own, needed, first_node, self.may_fail)
        return results

    def set_aside(self) -> Iterable[Output]:
        """What the pass will use of the body at hand, besides its results and effects."""
        return ()

    def may_fail(self, op: Operation) -> bool:
        is_measure = all(y.spec.partial is not None for y in op.outputs)
        return may_fail(op) and not is_measure and op.type not in SHAPE_QUERIES

    def must_stay(self, op: Operation) -> bool:
        """Whether its result is empty, so that no rewrite would keep its checks."""
        return any(y.spec.size == 0 for y in op.outputs) and self.may_fail(op)

    def visit_input(self, index: int, placeholder: Output) -> Output:
        value = placeholder.spec.value
        if value is None:
            return placeholder
        if placeholder.dtype is dtypes.resource:
            return self.handle(value, placeholder)
        return self.constant(value, placeholder.dtype, placeholder.op.name)

    def visit_plain(self, op: Operation, inputs: Sequence[Output]) -> Values:
        if op.type in READS or op.type == "ResourceGather":
            value = self.value_at_start(inputs[0], op.outputs[0].dtype)
            if value is not None and op.type in READS:
                return [value]
            if value is not None and op.attrs["batch_dims"] == 0:
                with self.graph.naming(self.prefix + op.name):
                    return [raw.GatherV2(value, inputs[1], 0)]
        branch = _taken_branch(op, inputs)
        if branch is not None and self.can_inline(branch, op, inputs[1:]):
            return self.inline(branch, op, inputs[1:])
        if op.type == "PlaceholderWithDefault" and inputs[0].spec.value is not None:
            return inputs
        if op.type == "Assert" and _is_true(inputs[0].spec.value):
            return []
        return self.settle(self.copy(op, inputs))

    def settle(self, op: Operation) -> Values:
        """The results of a node of the new graph, as constants where they are known."""
        specs = [output.spec for output in op.outputs]
        if op.type == "Const" or not specs or has_effect(op):
            return op.outputs
        if any(spec.value is None or spec.value.size > SMALL for spec in specs):
            return op.outputs
        if self.must_stay(op):
            return op.outputs
        self.bypassed += [x.op for x in op.inputs if x.op.type != "Const"]
        return [self.graph.insert_constant(y.value, y.dtype, op.name) for y in specs]  # type: ignore[arg-type]

    def read(self, source: Any) -> Any:
        if source is not None and source.is_ref:
            value = self.value_at_start(source, source.dtype)
            if value is not None:
                return value
        return super().read(source)

    def adopt(self, op: Operation) -> Operation:
        if any(map(may_write, with_nested([op]) if op.signature.function_attrs else [op])):
            cells = [known_cell(x) for x in op.inputs if is_handle(x)]
            self.variables.written.update(cell for cell in cells if cell is not None)
            self.variables.may_write_any |= None in cells or any(True for _ in functions_of(op))
        return super().adopt(op)

    def is_written(self, cell: Cell) -> bool:
        """By the nodes so far."""
        return cell in self.variables.written

    def value_at_start(self, handle: Output, dtype: dtypes.DType) -> Output | None:
        """The variable behind a handle as the run found it, if it is sure to be so still."""
        cell = known_cell(handle)
        if cell is None or cell.dtype is not dtype or dtype.kind == "handle":
            return None
        if self.variables.may_write_any or self.is_written(cell):
            return None
        value = cell.value
        shape = self.variables.shapes.setdefault(cell, None if value is None else value.shape)
        if shape is not None and cell not in self._cell_values:
            self._cell_values[cell] = self.emit(
                "_CellValue",
                handle.op.name,
                T=dtype,
                resource=handle.op.attrs["resource"],
                shape=TensorShape(shape),
            )
        return self._cell_values.get(cell)


def known_cell(source: Output) -> Cell | None:
    """The variable that a `_Handle`, `_RefHandle` or `_CellValue` stands for."""
    if source.op.type not in ("_Handle", "_RefHandle", "_CellValue"):
        return None
    item = source.op.attrs["resource"].flat[0]
    return item if isinstance(item, Cell) else None


def stored_cell(op: Operation) -> Cell | None:
    """The variable that this node replaces by its last input, if it has nothing to check."""
    if op.type != STORE or op.attrs["validate_shape"]:
        return None
    cell = known_cell(op.inputs[0])
    return cell if cell is not None and cell.dtype is op.attrs["dtype"] else None


def is_handle(source: Output) -> bool:
    return source.is_ref or source.dtype is dtypes.resource


def may_write(op: Operation) -> bool:
    """Whether this node itself, apart from functions that it calls, may change a variable."""
    if op.type in _ONLY_LOOK or not any(map(is_handle, op.inputs)):
        return False
    return not op.type.startswith(_OTHER_RESOURCES) and not any(True for _ in functions_of(op))


def _is_true(value: Array | None) -> bool:
    return value is not None and value.shape == () and bool(value)


def _taken_branch(op: Operation, inputs: Sequence[Output]) -> Any:
    if op.type not in IFS and op.type not in CASES:
        return None
    selector = inputs[0].spec.value
    if selector is None or selector.shape != ():
        return None
    if op.type in IFS:
        return op.attrs["then_branch" if selector.item() else "else_branch"].function
    branches = op.attrs["branches"]
    return branches[selector.item() if 0 <= selector < len(branches) else -1].function
