"""JSON Lines: one object on each line."""

import contextlib
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from tensorlet.batch.sources import base
from tensorlet.batch.sources.base import Item, Rows, SequentialSource, Survey
from tensorlet.core.errors import Error, InvalidValueError

_BLANK = " \t\r\n\ufeff\x1a"
_ARRAY_OF_OBJECTS = re.compile(r"\[\s*(\{|$)")


class JsonLinesSource(SequentialSource):
    unit = "line"

    def items(self) -> Iterator[Item]:
        for number, line in enumerate(base.lines_of(self.path, self.reading.encoding), start=1):
            if line := line.strip(_BLANK):
                yield number, len(line), line

    def survey(self, most_rows: int) -> Survey:
        survey = Survey()
        for piece in self.pieces(most_rows):
            if not survey.piece_rows and _ARRAY_OF_OBJECTS.match(piece[0][2]):
                raise InvalidValueError(
                    f"{self.path} is one JSON array. Put each object on a line of its own,"
                    " as `jq -c '.[]'` does."
                )
            survey.piece_rows.append(len(piece))
            columns = self._columns(piece, {})
            base.merge_types(survey.types, [(k, _column(x).type) for k, x in columns.items()])
        return survey

    def read(self, start: int, count: int, survey: Survey) -> Rows:
        items = self.take(start, count)
        faults: dict[int, str] = {}
        values = self._columns(items, faults)
        columns = {
            name: _column(values.get(name, [None] * count), kind)
            for name, kind in survey.types.items()
        }
        exact = {name: _exact(x) for name, x in values.items() if self.reading.find(name)}
        return Rows(pa.table(columns), [line for line, _, _ in items], faults, exact)

    def _columns(self, items: Sequence[Item], faults: dict[int, str]) -> dict[str, list[Any]]:
        """Without the values that the model cannot take, which would blur a column's type."""
        records = []
        for index, (_, _, line) in enumerate(items):
            try:
                records.append(_parse(line))
            except Error as error:
                faults[index] = error.message
                records.append({})
        names = dict.fromkeys(name for record in records for name in record)
        columns = {name: [record.get(name) for record in records] for name in names}
        for name, values in columns.items():
            wanted = self.reading.find(name)
            if wanted is None or _seems_sound(values, wanted):
                continue
            for index, value in enumerate(values):
                try:
                    value is None or wanted.check(value)
                except Error as error:
                    faults.setdefault(index, f"column {name!r}: {error}")
                    values[index] = None
        return {name.encode(errors="replace").decode(): x for name, x in columns.items()}


def _parse(line: str) -> dict[str, Any]:
    if fault := base.text_fault(line):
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


def _seems_sound(values: list[Any], wanted: base.Wanted) -> bool:
    """Whether the values are all of one type, and it is one that the model takes."""
    try:
        wanted.check(next((value for value in values if value is not None), None))
        pa.array(values)
    except (Error, *base.ARROW_REFUSALS):
        return False
    return True


def _exact(values: list[Any]) -> Any:
    with contextlib.suppress(*base.ARROW_REFUSALS):
        return pa.array(values)
    return values


def _column(values: list[Any], kind: pa.DataType | None = None) -> pa.Array:
    """Values that share no type become their JSON text."""
    if kind != pa.string():
        with contextlib.suppress(*base.ARROW_REFUSALS):
            array = pa.array(values, kind)
            if "struct<>" not in str(array.type):  # Parquet cannot store an empty object.
                return array
        if kind is not None:
            return pa.array(values).cast(kind, safe=False)
    texts = (x if x is None or isinstance(x, str) else json.dumps(x) for x in values)
    return pa.array([x and x.encode(errors="backslashreplace") for x in texts], pa.string())
