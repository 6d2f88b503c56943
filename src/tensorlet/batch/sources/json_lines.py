"""JSON Lines: one object on each line."""

import contextlib
import json
import re
from collections.abc import Sequence
from itertools import chain, count
from typing import Any

import pyarrow as pa
import pyarrow.json

from tensorlet.batch import schema
from tensorlet.batch.columns import in_one_piece
from tensorlet.batch.sources.base import PIECE_BYTES, Rows, Survey, Wanted
from tensorlet.batch.sources.lines import Excerpt, Lines, Span, TextSource, text_fault
from tensorlet.core.errors import Error, InvalidValueError

_BLANK = " \t\r\n\ufeff\x1a"
_ARRAY_OF_OBJECTS = re.compile(r"\[\s*(\{|$)")
_ARROW_REFUSALS = (pa.ArrowException, OverflowError, UnicodeError, TypeError, RecursionError)
"""What Arrow raises for values that do not make a column."""


class JsonLinesSource(TextSource):
    def merged(self, found: schema.ColumnTypes) -> schema.Types:
        """On the way to JSON, values that share no type can stay what they are."""
        return found.merged(self._text_type)

    @property
    def _text_type(self) -> pa.DataType:
        return pa.json_() if self.reading.output_kind == "jsonl" else pa.string()

    def survey(self, most_rows: int) -> Survey:
        survey, lines, start = Survey(details={}), self.lines_from(1), 0
        while True:
            block = lines.ahead(most_rows, PIECE_BYTES)
            columns = self._inferred(block)
            rows, is_plain = len(block), columns is not None
            if columns is None:
                block = _filled(lines, most_rows)
                texts = [text for line in block if (text := line.strip(_BLANK))]
                if not texts:
                    return survey
                if not start and _ARRAY_OF_OBJECTS.match(texts[0]):
                    raise InvalidValueError(
                        f"{self.path} is one JSON array. Put each object on a line of its own,"
                        " as `jq -c '.[]'` does."
                    )
                rows = len(texts)
                columns = {name: _as_array(x) for name, x in self._values(texts, {}).items()}
            for name, column in columns.items():
                if column is None:
                    survey.found.add(name, self._text_type)
                else:
                    survey.found.add(name, schema.with_leaves(column.type, _undated), column)
            survey.details[start] = Span(lines.first, len(block), is_plain)
            survey.piece_rows.append(rows)
            start += rows
            lines.drop(len(block))

    def _inferred(self, block: Excerpt) -> dict[str, Any] | None:
        """The columns as Arrow finds them, unless it may have rounded or blurred one."""
        columns = _parsed(block, None)
        if columns is None:
            return None
        for _, leaf in chain.from_iterable(map(schema.leaves, columns.values())):
            if pa.types.is_struct(leaf.type) or (
                leaf.type == pa.float64() and schema.is_large(leaf)
            ):
                return None
        for name, wanted in self.reading.wanted_in(columns).items():
            if not _takes(wanted, columns[name].drop_null()[:1].to_pylist()):
                return None
        return columns

    def read(self, start: int, count: int, survey: Survey) -> Rows:
        span: Span = survey.details[start]
        block = self.lines_from(span.first).ahead(span.length)
        places = range(span.first, span.first + span.length)
        types = {name: survey.job_types[name] for name in survey.types}
        if span.is_plain and pa.json_() not in types.values() and (parsed := _parsed(block, types)):
            return Rows(pa.table(parsed), places)
        texts = {at: text for at, line in zip(places, block) if (text := line.strip(_BLANK))}
        faults: dict[int, str] = {}
        values = self._values(list(texts.values()), faults)
        columns = {name: _column(x, types[name]) for name, x in values.items()}
        texts_of_values = (pa.string(), pa.json_())
        exact = {
            x: values[x] for x in self.reading.wanted_in(values) if types[x] in texts_of_values
        }
        return Rows(pa.table(columns), list(texts), faults, exact)

    def _values(self, lines: Sequence[str], faults: dict[int, str]) -> dict[str, list[Any]]:
        """Without the values that the model cannot take, which would blur a column's type."""
        records = []
        for index, line in enumerate(lines):
            try:
                records.append(_parse(line))
            except Error as error:
                faults[index] = error.message
                records.append({})
        names = dict.fromkeys(name for record in records for name in record)
        columns = {name: [record.get(name) for record in records] for name in names}
        for name, wanted in self.reading.wanted_in(columns).items():
            values = columns[name]
            if _takes(wanted, values) and _as_array(values) is not None:
                continue
            for index, value in enumerate(values):
                try:
                    value is None or wanted.check(value)
                except Error as error:
                    faults.setdefault(index, f"column {name!r}: {error}")
                    values[index] = None
        return {name.encode(errors="replace").decode(): x for name, x in columns.items()}


def _filled(lines: Lines, most_rows: int) -> Excerpt:
    """The lines of the next piece, among which blank ones do not count."""
    rows = size = 0
    for index in count():
        if rows == most_rows or size >= PIECE_BYTES or not (line := lines.at(index)):
            break
        if text := line.strip(_BLANK):
            rows, size = rows + 1, size + len(text)
    return lines.ahead(index)


def _parsed(block: Excerpt, types: schema.Types | None) -> dict[str, pa.Array] | None:
    """None unless Arrow reads each line as one row."""
    try:
        data = block.utf8
        table = pa.json.read_json(
            pa.BufferReader(data),
            pa.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
            pa.json.ParseOptions(explicit_schema=types and pa.schema(types)),
        )
        columns = dict(zip(table.column_names, map(in_one_piece, table.columns)))
    except _ARROW_REFUSALS:
        return None
    return columns if len(table) == len(block) else None


def _undated(kind: pa.DataType) -> pa.DataType:
    """Arrow takes some strings for times."""
    return pa.string() if pa.types.is_timestamp(kind) else kind


def _parse(line: str) -> dict[str, Any]:
    if fault := text_fault(line):
        raise fault
    try:
        record = json.loads(line)
    except json.JSONDecodeError as error:
        raise InvalidValueError(f"not valid JSON at column {error.colno}: {error.msg}") from None
    except (ValueError, RecursionError):
        raise InvalidValueError("the JSON is nested too deeply, or has too long a number") from None
    if not isinstance(record, dict):
        raise InvalidValueError(f"a line must hold a JSON object, not {line:.40}")
    return record


def _takes(wanted: Wanted, values: list[Any]) -> bool:
    """Whether the model takes the first value."""
    try:
        wanted.check(next((value for value in values if value is not None), None))
    except Error:
        return False
    return True


def _as_array(values: list[Any]) -> pa.Array | None:
    """None if the values share no type that Parquet can store."""
    with contextlib.suppress(*_ARROW_REFUSALS):
        array = pa.array(values)
        if "struct<>" not in str(array.type) and not _has_truths_as_floats(values, array.type):
            return array
    return None


def _has_truths_as_floats(values: list[Any], kind: pa.DataType) -> bool:
    if pa.types.is_list(kind):
        items = list(chain.from_iterable(filter(None, values)))
        return _has_truths_as_floats(items, kind.value_type)
    if pa.types.is_struct(kind):
        objects = list(filter(None, values))
        return any(_has_truths_as_floats([x.get(y.name) for x in objects], y.type) for y in kind)
    return kind == pa.float64() and bool in map(type, values)


def _column(values: list[Any], kind: pa.DataType) -> pa.Array:
    if kind not in (pa.string(), pa.json_()):
        return pa.array(values, kind)
    kept = (type(None), str) if kind == pa.string() else type(None)
    texts = (x if isinstance(x, kept) else json.dumps(x, ensure_ascii=False) for x in values)
    column = pa.array([x and x.encode(errors="backslashreplace") for x in texts], pa.string())
    return column.cast(kind)
