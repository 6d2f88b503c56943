"""Reads MLIR bytecode: its tables, and the tree of operations and regions."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from tensorlet.core.errors import DataLossError, UnimplementedError
from tensorlet.core.limits import check_building_deadline
from tensorlet.formats.stablehlo.attributes import Attributes, Entry
from tensorlet.formats.stablehlo.cursor import Cursor, entry
from tensorlet.formats.stablehlo.op_attributes import OP_ATTRIBUTES
from tensorlet.formats.stablehlo.program import (
    Module,
    Opaque,
    Operation,
    Region,
    TensorType,
    Variable,
)

MAGIC = b"ML\xefR"
NEWEST_VERSION = 6
MAX_OPERATIONS = 1_000_000
MAX_REGION_DEPTH = 32

# The bytecode versions that changed the layout.
_DIALECT_VERSIONS, _REGION_SECTIONS, _USE_ORDERS, _OPTIONAL_LOCATIONS, _PROPERTIES = range(1, 6)

_STRINGS, _DIALECTS, _ENTRIES, _ENTRY_SIZES, _IR, _PROPERTY_TABLE = 0, 1, 2, 3, 4, 8

_HAS_ATTRS, _HAS_RESULTS, _HAS_OPERANDS, _HAS_SUCCESSORS = 1, 2, 4, 8
_HAS_REGIONS, _HAS_USE_ORDERS, _HAS_PROPERTIES = 16, 32, 64


class _OpName(NamedTuple):
    dialect: str
    name: str
    is_registered: bool


def read_module(content: bytes) -> Module:
    """Constants are views of `content`, where they are aligned."""
    try:
        return _Reader(content).module()
    except DataLossError as error:
        raise error.within("the StableHLO module is damaged") from None


class _Reader:
    def __init__(self, content: bytes) -> None:
        if not content.startswith(MAGIC):
            raise DataLossError("it does not begin as MLIR bytecode does")
        cursor = Cursor(memoryview(content), len(MAGIC), len(content))
        self.version = cursor.number()
        if self.version > NEWEST_VERSION:
            raise UnimplementedError(
                f"the module has bytecode version {self.version}; the newest known is "
                f"{NEWEST_VERSION}"
            )
        cursor.part(max(content.find(0, cursor.position) + 1 - cursor.position, 0))  # Its producer.
        self.sections: dict[int, Cursor] = {}
        while not cursor.is_at_end:
            kind, section = cursor.section()
            self.sections[kind] = section
        if not self.sections.keys() >= {_STRINGS, _DIALECTS, _ENTRIES, _ENTRY_SIZES, _IR}:
            raise DataLossError("a section is missing")
        self.strings = _strings(self.sections[_STRINGS])
        names = self.sections[_DIALECTS]
        self.dialects = names.list_of(lambda: self._dialect(names))
        self.op_names = list(self._op_names(names))
        self.attributes = self._attributes(self.sections[_ENTRY_SIZES])
        table = self.sections.get(_PROPERTY_TABLE)
        has_table = table is not None and not table.is_at_end
        self.properties = table.list_of(lambda: table.part(table.number())) if has_table else []  # type: ignore[union-attr]
        self.operation_count = 0

    def module(self) -> Module:
        top = self._block(self.sections[_IR], [], 0, 0).operations
        if [op.name for op in top] != ["builtin.module"] or len(top[0].regions) != 1:
            raise DataLossError("it does not hold one module")
        operations = top[0].regions[0].operations
        if any(op.name == "func.func" for op in operations):
            raise UnimplementedError("the module is not in VHLO, the portable form of StableHLO")
        functions = {}
        for op in operations:
            if op.name == "func" and len(op.regions) == 1:
                if not isinstance(op.attrs.get("sym_name"), str):
                    raise DataLossError("a function has no name")
                functions[op.attrs["sym_name"]] = op.regions[0]
        return Module(functions)

    def _dialect(self, cursor: Cursor) -> str:
        index, has_version = self._index(cursor, _DIALECT_VERSIONS)
        if has_version:
            cursor.section()
        return entry(self.strings, index, "string")

    def _index(self, cursor: Cursor, flagged_since: int) -> tuple[int, int]:
        return cursor.flagged() if self.version >= flagged_since else (cursor.number(), 0)

    def _by_dialect(self, cursor: Cursor) -> Iterator[str]:
        """For a table that is grouped by dialect: the dialect of each item, as it is read."""
        while not cursor.is_at_end:
            dialect = cursor.choice(self.dialects, "dialect")
            for _ in range(cursor.checked_count(cursor.number())):
                yield dialect

    def _op_names(self, cursor: Cursor) -> Iterator[_OpName]:
        if self.version >= _OPTIONAL_LOCATIONS:
            cursor.number()  # How many there are.
        for dialect in self._by_dialect(cursor):
            index, is_registered = self._index(cursor, _PROPERTIES)
            yield _OpName(dialect, entry(self.strings, index, "string"), bool(is_registered))

    def _attributes(self, sizes: Cursor) -> Attributes:
        count, _ = sizes.number(), sizes.number()
        entries = []
        for dialect in self._by_dialect(sizes):
            size, is_encoded = sizes.flagged()
            entries.append(Entry(dialect * is_encoded, self.sections[_ENTRIES].part(size)))
        return Attributes(self.strings, entries[:count], entries[count:])

    def _block(self, cursor: Cursor, scope: list[Any], first: int, depth: int) -> Region:
        """`scope` has a place for each value in view; the block's own go from `first` on."""
        count, has_arguments = cursor.flagged()
        arguments = cursor.list_of(lambda: self._argument(cursor)) if has_arguments else []
        if has_arguments and self.version >= _USE_ORDERS and cursor.byte():
            _skip_use_orders(cursor, len(arguments))
        self.operation_count += cursor.checked_count(count)
        if self.operation_count > MAX_OPERATIONS:
            raise UnimplementedError(f"the module has more than {MAX_OPERATIONS:,} operations")
        operations: list[Operation] = []
        new = arguments
        while True:
            if first + len(new) > len(scope):
                raise DataLossError("a region has more values than it declares")
            scope[first : first + len(new)] = new
            first += len(new)
            if len(operations) == count:
                return Region(arguments, operations)
            operations.append(self._operation(cursor, scope, depth))
            new = list(operations[-1].results)

    def _argument(self, cursor: Cursor) -> Variable:
        index, has_location = self._index(cursor, _OPTIONAL_LOCATIONS)
        if has_location or self.version < _OPTIONAL_LOCATIONS:
            cursor.number()
        return _variable(self.attributes.type_at(index))

    def _operation(self, cursor: Cursor, scope: list[Any], depth: int) -> Operation:
        check_building_deadline()
        kind, parts = cursor.choice(self.op_names, "op name"), cursor.byte()
        cursor.number()  # Its location.
        is_known = kind.dialect == "vhlo" and kind.name in OP_ATTRIBUTES
        attrs = self._dictionary(cursor) if parts & _HAS_ATTRS else {}
        if parts & _HAS_PROPERTIES:
            stored = cursor.choice(self.properties, "property")
            if is_known:
                attrs = attrs | self._properties(kind, stored)
        results, operands, regions = [], [], []
        if parts & _HAS_RESULTS:
            results = cursor.list_of(lambda: _variable(self.attributes.type(cursor)))
        if parts & _HAS_OPERANDS:
            operands = cursor.list_of(lambda: cursor.choice(scope, "value"))
            if None in operands:
                raise DataLossError("a value is used before it is defined")
        if parts & _HAS_SUCCESSORS:
            raise DataLossError("an op branches to another block")
        if parts & _HAS_USE_ORDERS:
            _skip_use_orders(cursor, len(results))
        if parts & _HAS_REGIONS:
            count, is_isolated = cursor.flagged()
            if is_isolated and self.version >= _REGION_SECTIONS:
                _, cursor = cursor.section()
            inner = [] if is_isolated else scope
            regions = [
                self._region(cursor, inner, depth) for _ in range(cursor.checked_count(count))
            ]
        name = kind.name.rpartition("_v")[0] if is_known else f"{kind.dialect}.{kind.name}"
        return Operation(name, attrs, operands, results, regions)

    def _dictionary(self, cursor: Cursor) -> dict[str, Any]:
        found = self.attributes.attribute(cursor)
        if not isinstance(found, dict):
            raise DataLossError("the attributes of an op are not a dictionary")
        return found

    def _properties(self, kind: _OpName, stored: Cursor) -> dict[str, Any]:
        cursor = Cursor(stored.data, stored.position, stored.end)
        if not kind.is_registered:
            return self._dictionary(cursor)
        return {name: self.attributes.attribute(cursor) for name in OP_ATTRIBUTES[kind.name]}

    def _region(self, cursor: Cursor, scope: list[Any], depth: int) -> Region:
        if depth >= MAX_REGION_DEPTH:
            raise UnimplementedError(f"the module's regions nest more than {MAX_REGION_DEPTH} deep")
        blocks = cursor.number()
        if blocks > 1:
            raise DataLossError("a region has several blocks")
        if not blocks:
            return Region([], [])
        first, count = len(scope), cursor.checked_count(cursor.number())
        scope += [None] * count
        region = self._block(cursor, scope, first, depth + 1)
        if count and scope[-1] is None:
            raise DataLossError("a region has fewer values than it declares")
        del scope[first:]
        return region


def _strings(cursor: Cursor) -> list[str]:
    """Their sizes come first, from the last to the first. Each ends in a zero byte."""
    sizes = cursor.list_of(cursor.number)
    return [str(cursor.take(size)[:-1], "utf-8", "surrogateescape") for size in reversed(sizes)]


def _variable(type: Any) -> Variable:
    return Variable(type if isinstance(type, TensorType | Opaque) else Opaque(f"bare {type}"))


def _skip_use_orders(cursor: Cursor, value_count: int) -> None:
    for _ in range(cursor.checked_count(cursor.number()) if value_count > 1 else 1):
        if value_count > 1:
            cursor.number()
        for _ in range(cursor.checked_count(cursor.flagged()[0])):
            cursor.number()
