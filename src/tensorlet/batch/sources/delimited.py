"""CSV files, with any delimiter and decimal mark."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from tensorlet.batch import schema
from tensorlet.batch.sources import csv_cells
from tensorlet.batch.sources.base import PIECE_BYTES, Rows, Survey, Wanted
from tensorlet.batch.sources.csv_cells import Block, Header
from tensorlet.batch.sources.lines import Lines, Span, TextSource, text_fault
from tensorlet.core import dtypes
from tensorlet.core.errors import Error, InvalidValueError, listing
from tensorlet.inputs import numbers, tables

_HEAD_LINES = 50
_ENOUGH_VOTES = 200


@dataclass
class _Layout:
    header: Header
    notation: numbers.Notation = field(default_factory=numbers.Notation)
    spans: dict[int, Span] = field(default_factory=dict)
    """By the piece's first row."""


class CsvSource(TextSource):
    _at_hand: Block | None = None

    def _read_header(self, lines: Lines) -> Header | None:
        """None for an empty file."""
        head = [line.rstrip("\r\n") for line in lines.ahead(_HEAD_LINES)]
        if not "".join(head).strip():
            return None
        found = tables.find_header("\n".join(head), self.reading.names)
        if found is None:
            raise InvalidValueError(
                f"{self.path} has no header with any of the columns {listing(self.reading.names)}."
                f" It starts with {head[0]!r:.80}. If they have other names, say so with --column."
            )
        delimiter, line = found
        cells = tables.split_rows("\n".join(head[line - 1 :]), delimiter, strict=False)[0].cells
        while not cells[-1]:
            cells.pop()
        if fault := text_fault("".join(cells)):
            raise fault.within(f"{self.path}, line {line}")
        counts = Counter(cells)
        if repeated := [name for name in self.reading.wanted_in(counts) if counts[name] > 1]:
            raise InvalidValueError(f"{self.path}: the column {repeated[0]!r} comes more than once")
        lines.drop(line - 1)
        lines.drop(next(tables.split_records(lines.at, delimiter, len(cells)))[1])
        return Header(delimiter, cells, schema.distinct_names(cells))

    def survey(self, most_rows: int) -> Survey:
        return self.survey_gradually(most_rows, lambda _: None)

    def survey_gradually(self, most_rows: int, on_piece: Callable[[Survey], None]) -> Survey:
        """Splits cells only where they could change a column's type or the decimal mark."""
        survey, lines = Survey(), self.lines_from(1)
        header = self._read_header(lines)
        if header is None:
            return survey
        layout = survey.details = _Layout(header)
        wanted = self.reading.wanted_in(header.names)
        numeric = [name for name, x in wanted.items() if x.dtype is not dtypes.string]
        ballot, start = _DecimalBallot(header), 0
        for block in _blocks(lines, header, most_rows):
            layout.spans[start] = Span(lines.first, len(block.lines), block.is_plain)
            survey.piece_rows.append(len(block.line_indices()))
            start += survey.piece_rows[-1]
            self._add_types(survey.found, block, header, wanted)
            if not self.reading.decimal:
                ballot.count(
                    block, [x for x in numeric if not survey.found.is_text(x)], lines.first
                )
            layout.notation = self._notation(header, ballot)
            self._at_hand = block
            try:
                on_piece(survey)
            finally:
                self._at_hand = None
        if ballot.doubt:
            raise ballot.doubt.within(self.path)
        return survey

    def _notation(self, header: Header, ballot: "_DecimalBallot") -> numbers.Notation:
        given = self.reading.decimal
        return numbers.notation(given or ballot.winner, header.delimiter, bool(given))

    def premises(self, survey: Survey) -> object:
        layout: _Layout = survey.details
        wanted = self.reading.wanted_in(layout.header.names)
        return layout.notation, {name: str(survey.types[name]) for name in sorted(wanted)}

    def _add_types(
        self, found: schema.ColumnTypes, block: Block, header: Header, wanted: dict[str, Wanted]
    ) -> None:
        has_lists = "[" in block.text

        def is_open(name: str) -> bool:
            if name in wanted:
                return has_lists or wanted[name].is_quantized
            return self.reading.output_kind != "csv" and not found.is_text(name)

        names = list(filter(is_open, header.names))
        texts = block.texts(names)[0] if names else {}
        for name in header.names:
            if name in wanted:
                found.add(name, _wanted_type(wanted[name], texts.get(name)), pa.nulls(0))
            elif name in texts:
                found.add_text(name, texts[name])
            else:
                found.add(name, pa.string())

    def read(self, start: int, count: int, survey: Survey) -> Rows:
        layout: _Layout = survey.details
        span, names = layout.spans[start], layout.header.names
        block = self._at_hand or Block(
            self.lines_from(span.first).ahead(span.length), layout.header, span.is_plain
        )
        wanted = self.reading.wanted_in(names)
        types = {name: survey.types[name] if name in wanted else pa.string() for name in names}
        faults: dict[int, str] = {}
        columns = block.parsed(types, layout.notation.decimal)
        if columns is None:
            columns, faults = block.texts(names)
            for name in (name for name in names if types[name] != pa.string()):
                columns[name] = _numbers(name, columns[name], types[name], layout.notation, faults)
        places = range(span.first, span.first + span.length)
        lines = places if block.is_plain else [places[at] for at in block.line_indices()]
        return Rows(pa.table(columns), lines, faults)


def _blocks(lines: Lines, header: Header, most_rows: int) -> Iterator[Block]:
    """While a block is in use, it starts at `lines.first`."""
    while ahead := lines.ahead(most_rows, PIECE_BYTES):
        block = Block(ahead, header)
        if not block.is_plain:
            records, size = [], 0
            for record in csv_cells.records(lines.at, header):
                records.append(record)
                size += record.size
                if len(records) == most_rows or size >= PIECE_BYTES:
                    break
            if not records:
                return
            block = Block(lines.ahead(records[-1].stop), header, is_plain=False)
            block.records = records
        yield block
        lines.drop(len(block.lines))


def _wanted_type(wanted: Wanted, cells: pa.Array | None) -> pa.DataType:
    if wanted.dtype is dtypes.string:
        return pa.string()
    if cells is not None:
        lists = pc.sum(pc.starts_with(cells, "[")).as_py()
        if 2 * lists > pc.sum(pc.not_equal(cells, "")).as_py():
            return pa.string()
        if wanted.is_quantized and pc.any(pc.match_substring_regex(cells, r"\d[.,eE]")).as_py():
            return pa.float64()
    if wanted.dtype.is_floating:
        return pa.float64()
    return pa.uint64() if wanted.dtype is dtypes.uint64 else pa.int64()


def _numbers(
    name: str,
    cells: pa.Array,
    kind: pa.DataType,
    notation: numbers.Notation,
    faults: dict[int, str],
) -> pa.Array:
    cells = pc.utf8_trim_whitespace(cells)
    fraction = rf"-?\d+({re.escape(notation.decimal)}\d+)?([eE][+-]?\d+)?"
    pattern = fraction if kind == pa.float64() else r"\d{1,18}"
    is_plain = pc.match_substring_regex(cells, f"^{pattern}$")
    plain = pc.replace_substring(pc.if_else(is_plain, cells, None), ",", ".").cast(kind)
    is_odd = pc.and_not(pc.not_equal(cells, ""), is_plain)
    values: list[float | None] = []
    for index, cell in zip(
        pc.indices_nonzero(is_odd).to_pylist(), cells.filter(is_odd).to_pylist()
    ):
        try:
            values.append(_number(cell, kind, notation))
        except Error as error:
            faults.setdefault(index, f"column {name!r}: {error}")
            values.append(None)
    return pc.replace_with_mask(plain, is_odd, pa.array(values, kind))


def _number(cell: str, kind: pa.DataType, notation: numbers.Notation) -> float:
    number = notation.parse(cell)
    if kind == pa.float64():
        return float(number)
    limits = dtypes.uint64 if kind == pa.uint64() else dtypes.int64
    if not limits.min <= number <= limits.max or number % 1:
        raise InvalidValueError(f"{cell!r:.40} is not a whole number that fits in {limits}")
    return int(number)


class _DecimalBallot:
    """The majority decides a file's decimal mark, so that an odd cell spoils only its own row."""

    def __init__(self, header: Header) -> None:
        self._header = header
        self._votes: Counter[str] = Counter()
        self._doubt: Error | None = None

    def count(self, block: Block, names: list[str], first_line: int) -> None:
        if not names or self._votes.total() >= _ENOUGH_VOTES:
            return
        comma = '"' if self._header.delimiter == "," else ","
        if "." not in block.text and comma not in block.text:
            return
        blocks = [(0, block)]
        if block.is_plain:  # The first lines are seldom too few.
            cut = 2 * _ENOUGH_VOTES
            parts = (0, block.lines[:cut]), (cut, block.lines[cut:])
            blocks = [(at, Block(part, self._header, is_plain=True)) for at, part in parts if part]
        for offset, part in blocks:
            if self._votes.total() < _ENOUGH_VOTES:
                self._count(part, names, first_line + offset)

    def _count(self, block: Block, names: list[str], first_line: int) -> None:
        lines = block.line_indices()
        for cells in block.texts(names)[0].values():
            marked = pc.indices_nonzero(pc.match_substring_regex(cells, r"\d[.,]|[.,]\d"))
            for index in marked[: 2 * _ENOUGH_VOTES // len(names) + 1].to_pylist():
                cell = cells[index].as_py().strip()
                if len(marks := numbers.readings(cell)) == 1:
                    self._votes[marks[0]] += 1
                elif not self._doubt:
                    self._doubt = numbers.doubt(
                        first_line + lines[index], cell, self._header.delimiter
                    )

    @property
    def doubt(self) -> Error | None:
        return None if self._votes else self._doubt

    @property
    def winner(self) -> str:
        return "," if self._votes[","] > self._votes["."] else "."
