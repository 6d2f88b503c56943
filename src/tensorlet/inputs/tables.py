"""CSV files, with any delimiter, and with titles and blank rows."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from tensorlet.core.errors import Error, InvalidValueError, counted, listing
from tensorlet.core.spec import Array
from tensorlet.inputs import numbers, text

# A comma comes late, since it is also a decimal mark.
_DELIMITERS = "\t;|, "
_LINES_TO_HEADER = 50
_LONGEST_CELL = 2**31 - 1
_TOTAL = re.compile(r"((grand )?totals?|sum):?", re.IGNORECASE)


class Row(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Table:
    """Rows of one width, under an optional header."""

    header: list[str]
    rows: list[Row]
    delimiter: str
    remarks: list[str]


def split_rows(content: str, delimiter: str, *, strict: bool = True) -> list[Row]:
    """The rows that are not blank."""
    lines, rows = io.StringIO(content).readlines(), []
    for start, _, line, cells in split_records(lambda at: "".join(lines[at : at + 1]), delimiter):
        if isinstance(cells, Error) and strict:
            raise cells.within(f"line {start + 1}")
        cells = line.split(delimiter) if isinstance(cells, Error) else cells
        rows.append(Row(start + 1, [cell.strip().strip("\ufeff\u200b") for cell in cells]))
    return [row for row in rows if any(row.cells)]


def has_width(cells: list[str], width: int) -> bool:
    return len(cells) == width or (len(cells) > width and not "".join(cells[width:]).strip())


def split_records(
    line_at: Callable[[int], str], delimiter: str, width: int | None = None
) -> Iterator[tuple[int, int, str, Any]]:
    """Where each record starts and stops, its text, and its cells or an Error.

    A stray quotation mark swallows the lines after it. Those are then read again.
    """
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    start = 0
    used: list[str] = []

    def next_line() -> str:
        used.append(line_at(start + len(used)))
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
        if cells is None or (len(used) > 1 and width and not has_width(cells, width)):
            cells = _leniently(used[0], delimiter)
            del used[1:]
        yield start, start + len(used), "".join(used), cells
        start += len(used)
        used.clear()


def _leniently(text: str, delimiter: str) -> list[str] | Error:
    """One line, in which text may follow a closing quotation mark."""
    if text.count('"') % 2:
        return InvalidValueError("a quotation mark is never closed")
    try:
        return next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        return InvalidValueError(str(error))


def _width(row: Row) -> int:
    return max(index for index, cell in enumerate(row.cells) if cell) + 1


def _delimiters(decimal: str | None) -> str:
    return _DELIMITERS.replace(",", "") if decimal == "," else _DELIMITERS


def comparable(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name.removesuffix(":0")).casefold()


def find_header(content: str, names: Collection[str]) -> tuple[str, int] | None:
    """The delimiter and the line of the row that has most of these names; None if none has."""
    known = {comparable(name): name for name in names}
    start = "\n".join(content.split("\n", _LINES_TO_HEADER)[:_LINES_TO_HEADER])
    best_count, delimiter, line = 0, "", 0
    for candidate in _DELIMITERS.strip(" "):
        for row in split_rows(start, candidate, strict=False):
            count = len(known.keys() & map(comparable, row.cells))
            if count > best_count:
                best_count, delimiter, line = count, candidate, row.line
    return (delimiter, line) if best_count else None


def named_table(content: str, names: Collection[str]) -> Table | None:
    """The table under the header with these names, spelled as given; None if there is none."""
    found = find_header(content, names)
    if found is None:
        return None
    delimiter, line = found
    known = {comparable(name): name for name in names}
    # A stray quotation mark in a title must not swallow the table.
    below = "\n" * (line - 1) + content.split("\n", line - 1)[-1]
    first, *rows = split_rows(below, delimiter)
    header = [x if x in names else known.get(comparable(x), x) for x in first.cells]
    for name, count in Counter(header).items():
        if count > 1 and name in names:
            raise InvalidValueError(f"line {line}: the column {name!r} comes {count} times")
    if not rows:
        raise InvalidValueError(f"there are no rows under the header on line {line}")
    rows = [row for row in rows if row.cells != first.cells or _width(first) == 1]
    remarks = [f"header on line {line}"] if content.split("\n", line - 1)[:-1] else []
    return Table(
        header, _of_width(rows, _width(first), f"the header (line {line})"), delimiter, remarks
    )


def _of_width(rows: list[Row], width: int, model: str) -> list[Row]:
    for row in rows:
        if len(row.cells) < width or _width(row) > width:
            found = counted(_width(row), "cell")
            raise InvalidValueError(f"line {row.line} has {found}, but {model} has {width}")
    return [Row(row.line, row.cells[:width]) for row in rows]


def records_of(
    table: Table, is_text: Mapping[str, bool], decimal: str | None
) -> dict[str, dict[str, Any]]:
    """The wanted columns of each row, by the row's place. An empty cell is None."""
    columns = {name: index for index, name in enumerate(table.header) if name in is_text}
    numeric = [index for name, index in columns.items() if not is_text[name]]
    cells = ((row.line, row.cells[index]) for row in table.rows for index in numeric)
    notation = _notation(cells, table.delimiter, decimal)
    records: dict[str, dict[str, Any]] = {}
    for row in table.rows:
        record = records[f"line {row.line}"] = {}
        for name, index in columns.items():
            try:
                record[name] = _cell_value(row.cells[index], is_text[name], notation)
            except Error as error:
                raise error.within(f"line {row.line}, column {name!r}") from None
    _refuse_totals(table.rows[-1], list(records.values()))
    return records


def _refuse_totals(last: Row, records: list[dict[str, Any]]) -> None:
    if not _TOTAL.fullmatch(next(filter(None, last.cells))):
        return
    for name, total in records[-1].items():
        column = [record[name] for record in records[:-1]]
        is_numeric = all(isinstance(item, int | float) for item in (total, *column))
        if column and is_numeric and math.isclose(sum(column), total, rel_tol=1e-3):
            raise InvalidValueError(f"line {last.line} holds the totals of the others; remove it")


def _notation(
    cells: Iterable[tuple[int, str]], delimiter: str, decimal: str | None
) -> numbers.Notation:
    mark = decimal or numbers.decimal_mark(cells, delimiter)
    return numbers.notation(mark, delimiter, is_given=bool(decimal))


def _cell_value(cell: str, is_text: bool, notation: numbers.Notation) -> Any:
    if not cell or is_text:
        return cell or None
    return text.parse_cell(cell) if cell.startswith("[") else notation.parse(cell)


def read_matrix(content: str, decimal: str | None) -> tuple[Array, list[str]]:
    """A table of numbers, whatever its columns are called; and remarks on what was left out."""
    splits = {mark: split_rows(content, mark, strict=False) for mark in _delimiters(decimal)}
    # Where a file has tabs or semicolons between numbers, its commas are decimal marks.
    plain_marks = (mark for mark in "\t;|" if _splits_numbers(splits[mark]))
    delimiter = next(plain_marks, None) or max(splits, key=lambda mark: _merit(splits[mark]))
    rows = _without_empty_columns(splits[delimiter])
    start = next((at for at, row in enumerate(rows) if _is_data(row, rows[-1])), None)
    if start is None:
        found = f": it starts with {listing(rows[0].cells, limit=4):.80}" if rows else ""
        raise InvalidValueError(f"it holds no rows of numbers{found}")
    above, rows = rows[:start], _without_empty_columns(rows[start:])
    remarks = [f"from line {rows[0].line} on"] if above else []
    width = Counter(map(_width, rows)).most_common(1)[0][0]
    rows = _of_width(rows, width, "the rest")
    if above and _width(above[-1]) == width:
        kept = _number_columns(above[-1], rows)
        rows = [Row(row.line, [row.cells[index] for index in kept]) for row in rows]
        remarks.append(f"the columns {listing((above[-1].cells[at] for at in kept), limit=8)}")
    elif width > 1 and len(rows) > 1 and rows[0].cells == list(map(str, range(width))):
        remarks.append(f"line {rows[0].line} taken as numbers, though it may be a header")
    cells = ((row.line, cell) for row in rows for cell in row.cells)
    notation = _notation(cells, delimiter, decimal)
    return text.json_array([_numbers_of(row, notation) for row in rows]), remarks


def _splits_numbers(rows: list[Row]) -> bool:
    return any(len(row.cells) > 1 and any(map(numbers.is_number, row.cells)) for row in rows[-20:])


def _merit(rows: list[Row]) -> tuple[int, int]:
    """The right delimiter leaves most rows of numbers. `1,2` is two of them rather than one."""
    counts = [sum(map(numbers.is_number, row.cells)) for row in rows[-20:]]
    filled = [sum(map(bool, row.cells)) for row in rows[-20:]]
    whole_rows = sum(count == cells for count, cells in zip(counts, filled))
    return whole_rows, sum(counts)


def _without_empty_columns(rows: list[Row]) -> list[Row]:
    """Drops the margin that a table has if it does not start in a sheet's first column."""
    margins = (next(at for at, cell in enumerate(row.cells) if cell) for row in rows)
    margin = min(margins, default=0)
    return [Row(row.line, row.cells[margin:]) for row in rows]


def _is_data(row: Row, last: Row) -> bool:
    """A row with a mistake in it is still data, so that the mistake is reported."""
    is_pandas_header = row.cells[:2] == ["", "0"] and bool(last.cells[0])
    if is_pandas_header or row.cells[0].split(" ")[0] == "#":
        return False
    filled = [cell for cell in row.cells if cell]
    count = sum(map(numbers.is_number, filled))
    return count == len(filled) or (2 * count >= len(filled) and _width(row) == _width(last))


def _number_columns(header: Row, rows: list[Row]) -> list[int]:
    """Without columns of names, and the row numbers that pandas and R write under no name."""
    columns = list(zip(*(row.cells for row in rows)))
    kept = [index for index, cells in enumerate(columns) if any(map(numbers.is_number, cells))]
    is_unnamed = header.cells[0] in ("", "Unnamed: 0")
    return kept[1:] if is_unnamed and all(map(str.isdecimal, columns[0])) else kept


def _numbers_of(row: Row, notation: numbers.Notation) -> list[float]:
    values = []
    for column, cell in enumerate(row.cells, start=1):
        try:
            values.append(notation.parse(cell))
        except Error as error:
            raise error.within(f"line {row.line}, column {column}") from None
    return values
