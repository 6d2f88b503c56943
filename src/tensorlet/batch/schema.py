"""Finds one type for each column of a job, which holds all of its values without loss."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from tensorlet.batch import texts
from tensorlet.batch.columns import is_list, without_view
from tensorlet.core.errors import InvalidValueError

LARGEST_EXACT = 2**53
"""Up to here, float64 has every integer."""

Types = dict[str, pa.DataType]

_INTEGER = r"^(0|-?[1-9]\d{0,17})?$"
_FRACTION = r"^(-?((0|[1-9]\d{0,14})(\.(0|\d*[1-9]))?|[1-9](\.\d*[1-9])?[eE][+-]\d+|inf)|nan|NaN)?$"
_SAFE_DIGITS = 15


class ColumnTypes:
    """Gathers what the pieces of the input have in each column."""

    def __init__(self) -> None:
        self._types: dict[str, dict[pa.DataType, None]] = defaultdict(dict)
        self._exact: dict[str, set[tuple[tuple[str, ...], pa.DataType]]] = defaultdict(set)
        """The places within a column that have numbers which float64 would round."""
        self._whole_numbers: dict[str, set[str]] = defaultdict(set)
        """How a column of text spells them. `250` and `250.0` may be different codes."""

    def add(self, name: str, kind: pa.DataType, values: pa.Array | None = None) -> None:
        """Without `values`, integers may be of any size."""
        self._types[name][kind] = None
        for path, leaf in leaves(pa.nulls(0, kind) if values is None else values):
            is_wide = leaf.type in (pa.int64(), pa.uint64())
            if pa.types.is_decimal(leaf.type) or (is_wide and (values is None or is_large(leaf))):
                self._exact[name].add((path, leaf.type))

    def add_text(self, name: str, cells: pa.Array) -> None:
        """Cells are numbers only if their spelling says nothing else, as `007` and `1.10` do."""
        if _all_match(cells, "^$"):
            self.add(name, pa.null())
        elif _all_match(cells, _INTEGER):
            self._whole_numbers[name].add("1")
            self.add(name, pa.int64(), conformed(name, cells, pa.int64()))
        elif _all_match(cells, _FRACTION) and _keeps_digits(cells):
            for spelling, pattern in ("1", r"^-?\d+$"), ("1.0", r"\.0$"):
                if pc.any(pc.match_substring_regex(cells, pattern)).as_py():
                    self._whole_numbers[name].add(spelling)
            self.add(name, pa.float64())
        else:
            self.add(name, pa.string())

    def is_text(self, name: str) -> bool:
        return pa.string() in self._types.get(name, ())

    def update(self, other: "ColumnTypes") -> None:
        for name, kinds in other._types.items():
            self._types[name] |= kinds
            self._exact[name] |= other._exact[name]
            self._whole_numbers[name] |= other._whole_numbers[name]

    def merged(self, text: pa.DataType | None = None, *, wraps_scalars: bool = False) -> Types:
        """A column that no other type can hold becomes `text`, by default a string."""
        types = {}
        for name, found in self._types.items():
            kinds, last_resort = list(found), text or pa.string()
            if wraps_scalars and any(map(is_list, kinds)):
                kinds = [kind if is_list(kind) else pa.list_(kind) for kind in kinds]
                last_resort = pa.list_(last_resort)
            kind = _unified(kinds)
            types[name] = kind if kind is not None and self._holds(name, kind) else last_resort
        return types

    def _holds(self, name: str, kind: pa.DataType) -> bool:
        at = {path: leaf.type for path, leaf in leaves(pa.nulls(0, kind))}
        return len(self._whole_numbers[name]) < 2 and all(
            at[path] == own or pa.types.is_decimal(at[path]) for path, own in self._exact[name]
        )


def _unified(kinds: list[pa.DataType]) -> pa.DataType | None:
    if len(kinds) == 1:
        # Arrow cannot write a view that lies within another type.
        return with_leaves(kinds[0], without_view) if pa.types.is_nested(kinds[0]) else kinds[0]
    schemas = [pa.schema([("", with_leaves(kind, _decoded))]) for kind in kinds]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        return None


def _decoded(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if pa.types.is_dictionary(kind) else without_view(kind)


def with_leaves(kind: pa.DataType, change: Callable[[pa.DataType], pa.DataType]) -> pa.DataType:
    """The type, with `change` applied to what its lists and structs hold."""
    if not (pa.types.is_struct(kind) or is_list(kind)):
        return change(kind)
    old = [kind.field(index) for index in range(kind.num_fields)]
    new = [field.with_type(with_leaves(field.type, change)) for field in old]
    if new == old:
        return kind
    return pa.struct(new) if pa.types.is_struct(kind) else pa.list_(new[0])


def leaves(
    column: pa.Array, path: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], pa.Array]]:
    """The values within lists and structs, each with the names of the fields that lead there."""
    if is_list(column.type):
        yield from leaves(column.flatten(), path)
    elif pa.types.is_struct(column.type) and column.type.num_fields:
        for field, values in zip(column.type, column.flatten()):
            yield from leaves(values, (*path, field.name))
    else:
        yield path, column


def is_large(numbers: pa.Array) -> bool:
    return any(abs(x or 0) >= LARGEST_EXACT for x in pc.min_max(numbers).as_py().values())


def _all_match(cells: pa.Array, pattern: str) -> bool:
    return pc.all(pc.match_substring_regex(cells, pattern), min_count=0).as_py()


def _keeps_digits(cells: pa.Array) -> bool:
    def digits(spelled: pa.Array) -> pa.Array:
        return pc.utf8_trim(pc.replace_substring_regex(spelled, r"[eE].*|[-.]", ""), "0")

    doubtful = cells.filter(pc.match_substring_regex(cells, f"[eE]|.{{{_SAFE_DIGITS + 1}}}"))
    return digits(doubtful).equals(digits(doubtful.cast(pa.float64()).cast(pa.string())))


def conformed(name: str, column: pa.Array, kind: pa.DataType) -> pa.Array:
    """The column in the type that suits the whole job."""
    if column.type == kind:
        return column
    if kind == pa.null():
        return pa.nulls(len(column))
    if column.type == pa.string() and pa.types.is_primitive(kind):
        column = pc.if_else(pc.equal(column, ""), None, column)
    try:
        return column.cast(kind)
    except pa.ArrowException as error:
        if kind != pa.string():
            raise InvalidValueError(
                f"the column {name!r} does not fit in {kind}: {error}"
            ) from None
        return texts.as_cells(column).cast(kind)


def distinct_names(names: Iterable[str]) -> list[str]:
    """A name that is empty, or that has come before, gets its column's number."""
    result: dict[str, None] = {}
    for number, name in enumerate(names, start=1):
        while not name or name in result:
            name = f"{name or 'column'}_{number}"
        result[name] = None
    return list(result)
