"""Turns nodes into the calls of a script, by the rule of each op."""

from collections.abc import Callable, Sequence
from typing import Any

from tensorlet.backends.cpu.dynamic.script import Operand, Script
from tensorlet.backends.cpu.kernels.dynamic.routine import Form
from tensorlet.core import dtypes
from tensorlet.core.errors import Error
from tensorlet.core.lengths import holds_open
from tensorlet.core.shapes import is_static
from tensorlet.core.spec import Array
from tensorlet.graph.operation import Operation, Output
from tensorlet.ops.state.hash_tables import StaticTable

INTEGERS = (dtypes.int32, dtypes.int64)
FLOATS = (dtypes.float32, dtypes.float64)
COMPLEX = (dtypes.complex64, dtypes.complex128)
_DTYPES = (dtypes.bool, dtypes.string, *INTEGERS, *FLOATS, *COMPLEX)
_MOST_AXES = 6
_LARGEST_CONSTANT = 1 << 14

Rule = Callable[..., Operand | Sequence[Operand]]
"""Takes the Translation, the node and its inputs; gives an operand for each output."""

RULES: dict[str, Rule] = {}


class Declined(Exception):
    """The node is left to its reference kernel."""


def rule(*op_types: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(op_types, function))
        return function

    return register


def require(condition: Any) -> None:
    if not condition:
        raise Declined


def form_of(x: Output) -> Form:
    rank = x.spec.rank
    if rank is None or rank > _MOST_AXES or x.dtype not in _DTYPES or x.is_ref:
        raise Declined
    return Form(x.dtype, rank)


def result_form(op: Operation) -> Form:
    return form_of(op.outputs[0])


def value_of(x: Output) -> Array:
    value = x.op.attrs["value"] if x.op.type == "Const" else x.spec.value
    if value is None:
        raise Declined
    return value


def scalar_of(x: Output) -> Any:
    require(x.spec.rank == 0)
    return value_of(x).item()


def static_size(x: Output) -> int:
    require(is_static(x.spec.shape))
    return x.spec.size or 0


class Translation(Script):
    """A script whose arguments are tensors of a graph, and the contents of its tables."""

    def __init__(self) -> None:
        super().__init__()
        self.sources: list[Output | StaticTable] = []
        """Where the arguments come from. A table gives three: its index, keys and values."""
        self._operands: dict[Output, Operand] = {}
        self._tables: dict[StaticTable, list[Operand]] = {}

    def add(self, op: Operation) -> None:
        """Raises Declined. A node whose shape rule has failed has no ranks, so it is declined."""
        require(op.type in RULES and op.rules is not None)
        forms = [form_of(y) for y in op.outputs]
        found = RULES[op.type](self, op, *op.signature.group_inputs(op.inputs, op.attrs))
        results = [found] if isinstance(found, Operand) else found
        require([y.form for y in results] == forms)
        self._operands.update(zip(op.outputs, results))

    def __getitem__(self, x: Output) -> Operand:
        if x not in self._operands:
            form = form_of(x)
            is_small = x.op.type == "Const" and 0 < value_of(x).size <= _LARGEST_CONSTANT
            if is_small and not holds_open(value_of(x)):
                self._operands[x] = self.constant(value_of(x), x.dtype)
            else:
                self.sources.append(x)
                self._operands[x] = self.argument(form)
        return self._operands[x]

    def of(self, *sources: Output) -> list[Operand]:
        return [self[x] for x in sources]

    def table(self, handle: Output) -> list[Operand]:
        """The index, keys and values of a static table."""
        require(handle.op.type == "_Handle")
        table = handle.op.attrs["resource"].flat[0]
        require(isinstance(table, StaticTable))
        require(table.key_dtype in (dtypes.string, *INTEGERS) and table.value_dtype in _DTYPES)
        if table not in self._tables:
            self.sources.append(table)
            kinds = dtypes.int64, table.key_dtype, table.value_dtype
            self._tables[table] = [self.argument(Form(kind, 1), as_pairs=True) for kind in kinds]
        return self._tables[table]


def can_translate(op: Operation) -> bool:
    if op.type not in RULES:
        return False
    try:
        Translation().add(op)
    except (Declined, Error):
        return False
    return True
