"""CSV files, with any delimiter and decimal mark."""

import contextlib
import csv
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tensorlet.batch.sources import base
from tensorlet.batch.sources.base import Item, Rows, SequentialSource, Survey
from tensorlet.core import dtypes
from tensorlet.core.errors import Error, InvalidValueError, listing
from tensorlet.feeds import numbers, tables

_HEAD_LINES = 50
_ENOUGH_VOTES = 200
# Leading zeros and very long numbers mark codes, which must stay as they are written.
_INTEGER = r"^(-?(0|[1-9]\d{0,17}))?$"
_FRACTION = r"^(-?(0|[1-9]\d{0,14})(\.\d+)?([eE][+-]\d+)?|[nN]a[nN]|-?inf)?$"


@dataclass(frozen=True)
class _Header:
    line: int
    delimiter: str
    cells: list[str]
    names: list[str]


class CsvSource(SequentialSource):
    unit = "line"

    @cached_property
    def _header(self) -> _Header | None:
        """None for an empty file."""
        head = [line.rstrip("\r\n") for line in islice(self._lines(), _HEAD_LINES)]
        if not "".join(head).strip():
            return None
        found = tables.find_header("\n".join(head), self.reading.names, self.reading.decimal)
        if found is None:
            raise InvalidValueError(
                f"{self.path} has no header with any of the columns {listing(self.reading.names)}."
                f" It starts with {head[0]!r:.80}. If they have other names, say so with --column."
            )
        delimiter, line = found
        cells = tables.split_rows("\n".join(head[line - 1 :]), delimiter, strict=False)[0].cells
        while not cells[-1]:
            cells.pop()
        if fault := base.text_fault("".join(cells)):
            raise fault.within(f"{self.path}, line {line}")
        names: list[str] = []
        for number, cell in enumerate(cells, start=1):
            if cell in names and self.reading.find(cell):
                raise InvalidValueError(f"{self.path}: the column {cell!r} comes more than once")
            names.append(cell if cell and cell not in names else f"{cell or 'column'}_{number}")
        return _Header(line, delimiter, cells, names)

    def _lines(self) -> Iterator[str]:
        return base.lines_of(self.path, self.reading.encoding)

    def items(self) -> Iterator[Item]:
        header = self._header
        if header is None:
            return
        width = len(header.names)
        lines = islice(self._lines(), header.line - 1, None)
        records = _records(lines, header.delimiter, header.line, width)
        next(records)
        for line, text, cells in records:
            if isinstance(cells, Error):
                yield line, len(text), cells
            elif not "".join(cells).strip() or (width > 1 and cells[:width] == header.cells):
                continue
            elif not _has_width(cells, width):
                fault = f"the header has {width} cells, but this row {len(cells)}"
                yield line, len(text), InvalidValueError(fault)
            else:
                yield line, len(text), base.text_fault(text) or cells

    def _columns(self, items: Sequence[Item]) -> dict[str, pa.Array]:
        names = self._header.names if self._header else []
        blank = [""] * len(names)
        columns = zip(*(blank if isinstance(cells, Error) else cells for _, _, cells in items))
        return {name: pa.array(cells, pa.string()) for name, cells in zip(names, columns)}

    def survey(self, most_rows: int) -> Survey:
        survey = Survey()
        ballot = _DecimalBallot(self._header.delimiter if self._header else ",")
        for piece in self.pieces(most_rows):
            survey.piece_rows.append(len(piece))
            for name, cells in self._columns(piece).items():
                kind = self._type_of(name, cells)
                base.merge_types(survey.types, [(name, kind)])
                if self.reading.find(name) and kind != pa.string() and not self.reading.decimal:
                    ballot.count(cells, piece)
        try:
            survey.decimal = self.reading.decimal or ballot.winner()
        except Error as error:
            raise error.within(self.path) from None
        return survey

    def _type_of(self, name: str, cells: pa.Array) -> pa.DataType:
        wanted = self.reading.find(name)
        if wanted is None:
            return pa.string() if self.reading.keeps_text else _plain_type(cells)
        lists = pc.sum(pc.starts_with(cells, "[")).as_py()
        if wanted.dtype is dtypes.string or 2 * lists > pc.sum(pc.not_equal(cells, "")).as_py():
            return pa.string()
        if wanted.dtype.is_floating:
            return pa.float64()
        return pa.uint64() if wanted.dtype is dtypes.uint64 else pa.int64()

    def read(self, start: int, count: int, survey: Survey) -> Rows:
        items = self.take(start, count)
        faults = {
            at: item[2].message for at, item in enumerate(items) if isinstance(item[2], Error)
        }
        texts, columns = self._columns(items), {}
        for name, kind in survey.types.items():
            if name not in texts or kind == pa.null():
                columns[name] = pa.nulls(count, kind)
            elif kind == pa.string():
                columns[name] = texts[name]
            else:
                decimal = survey.decimal if self.reading.find(name) else "."
                columns[name] = _numbers(name, texts[name], kind, decimal, faults)
        return Rows(pa.table(columns), [line for line, _, _ in items], faults)


def _has_width(cells: list[str], width: int) -> bool:
    return len(cells) == width or (len(cells) > width and not "".join(cells[width:]).strip())


def _records(
    lines: Iterator[str], delimiter: str, line: int, width: int
) -> Iterator[tuple[int, str, Any]]:
    """The line, the text and the cells (or an Error) of each record.

    A stray quotation mark swallows the lines after it. Those are then read again.
    """
    csv.field_size_limit(max(csv.field_size_limit(), base.PIECE_BYTES))
    used: list[str] = []
    again: deque[str] = deque()

    def next_line() -> str:
        used.append(again.popleft() if again else next(lines, ""))
        return used[-1]

    def new_reader() -> Iterator[list[str]]:
        source = iter(next_line, "")
        return csv.reader(source, delimiter=delimiter, skipinitialspace=True, strict=True)

    reader = new_reader()
    while True:
        cells: Any = None
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error:
            reader = new_reader()
        if cells is None or (len(used) > 1 and not _has_width(cells, width)):
            cells = _leniently(used[0], delimiter)
            again.extendleft(filter(None, reversed(used[1:])))
            del used[1:]
        yield line, "".join(used), cells
        line += len(used)
        used.clear()


def _leniently(text: str, delimiter: str) -> list[str] | Error:
    """One line, in which text may follow a closing quotation mark."""
    if text.count('"') % 2:
        return InvalidValueError("a quotation mark is never closed")
    try:
        return next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        return InvalidValueError(str(error))


def _plain_type(cells: pa.Array) -> pa.DataType:
    for pattern, kind in ("^$", pa.null()), (_INTEGER, pa.int64()), (_FRACTION, pa.float64()):
        if pc.all(pc.match_substring_regex(cells, pattern)).as_py():
            return kind
    return pa.string()


def _numbers(
    name: str, cells: pa.Array, kind: pa.DataType, decimal: str, faults: dict[int, str]
) -> pa.Array:
    cells = pc.utf8_trim_whitespace(cells)
    cells = pc.if_else(pc.equal(cells, ""), None, cells)
    if decimal == ".":
        with contextlib.suppress(pa.ArrowInvalid):
            return cells.cast(kind)
    values = cells.to_pylist()
    for index, cell in enumerate(values):
        try:
            values[index] = None if cell is None else _number(cell, kind, decimal)
        except Error as error:
            faults.setdefault(index, f"column {name!r}: {error}")
            values[index] = None
    return pa.array(values, kind)


def _number(cell: str, kind: pa.DataType, decimal: str) -> float:
    number = numbers.parse(cell, decimal)
    if kind == pa.float64():
        return float(number)
    limits = dtypes.uint64 if kind == pa.uint64() else dtypes.int64
    if not limits.min <= number <= limits.max or number % 1:
        raise InvalidValueError(f"{cell!r:.40} is not a whole number that fits in {limits}")
    return int(number)


class _DecimalBallot:
    """The majority decides a file's decimal mark, so that an odd cell spoils only its own row."""

    def __init__(self, delimiter: str) -> None:
        self._delimiter = delimiter
        self._votes: Counter[str] = Counter()
        self._doubt: Error | None = None

    def count(self, cells: pa.Array, items: Sequence[Item]) -> None:
        if self._votes.total() >= _ENOUGH_VOTES:
            return
        marked = pc.indices_nonzero(pc.match_substring_regex(cells, "[.,]"))
        for index in marked[:_ENOUGH_VOTES].to_pylist():
            cell = cells[index].as_py().strip()
            if numbers.is_number(cell):
                try:
                    self._votes[
                        numbers.decimal_mark([(items[index][0], cell)], self._delimiter)
                    ] += 1
                except Error as error:
                    self._doubt = self._doubt or error

    def winner(self) -> str:
        if self._doubt and not self._votes:
            raise self._doubt
        return "," if self._votes[","] > self._votes["."] else "."
