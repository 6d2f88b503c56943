"""Splits a CSV file's lines into cells: with Arrow where they are plain, else one by one."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from tensorlet.batch.columns import in_one_piece
from tensorlet.batch.sources.lines import Excerpt, text_fault
from tensorlet.core.errors import Error, InvalidValueError
from tensorlet.core.properties import cached_property
from tensorlet.inputs.tables import has_width, split_records

_CELLS_OF_A_HEADER = 8
"""A line that starts with this many of the header's cells may repeat it."""
_BLOCK_BYTES = 1 << 19
"""Arrow converts a block column by column, so it should stay in the cache."""


@dataclass(frozen=True)
class Header:
    delimiter: str
    cells: list[str]
    names: list[str]


class Record(NamedTuple):
    start: int
    stop: int
    """The index of its first line, and of the one after its last."""
    size: int
    cells: list[str] | Error


class Block:
    """Whole records."""

    def __init__(self, lines: Excerpt, header: Header, is_plain: bool | None = None) -> None:
        self.lines, self.text = lines, lines.text
        self._header = header
        self.is_plain = self._looks_plain() if is_plain is None else is_plain
        """Whether each line is one row, and Arrow would split it as the `csv` module does."""

    def _looks_plain(self) -> bool:
        if text_fault(self.text):
            return False
        lines = self.lines.as_column()
        mark = re.escape(self._header.delimiter)
        cells = (re.escape(cell) for cell in self._header.cells[:_CELLS_OF_A_HEADER])
        repeat = mark.join(f' *"?{cell}"?' for cell in cells)
        skipped = rf'^([\s\v\pZ\x1c-\x1f\x85"{mark}]*$|{repeat})'
        if pc.any(pc.match_substring_regex(lines, skipped)).as_py():
            return False
        if '"' not in self.text:
            return True
        cell = rf'("([^"]|"")*"|[^" {mark}][^"{mark}]*|)'
        return pc.all(pc.match_substring_regex(lines, rf"^{cell}({mark}{cell})*[\r\n]*$")).as_py()

    def parsed(self, types: Mapping[str, pa.DataType], decimal: str = ".") -> dict[str, Any] | None:
        """These columns; None if a line or a cell needs a closer look."""
        if not self.is_plain:
            return None
        longest = 4 * int(np.diff(self.lines.offsets).max(initial=0))
        try:
            table = pa.csv.read_csv(
                pa.BufferReader(self.lines.utf8),
                pa.csv.ReadOptions(
                    use_threads=False,
                    block_size=_BLOCK_BYTES + longest,
                    column_names=self._header.names,
                ),
                pa.csv.ParseOptions(delimiter=self._header.delimiter),
                pa.csv.ConvertOptions(
                    column_types=types,
                    include_columns=list(types),
                    null_values=[""],
                    decimal_point=decimal,
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            return None
        columns = dict(zip(types, map(in_one_piece, table.columns)))
        if '"' not in self.text and " " in self.text:
            for name in (name for name, kind in types.items() if kind == pa.string()):
                columns[name] = pc.utf8_ltrim(columns[name], " ")
        return columns

    @cached_property
    def records(self) -> list[Record]:
        lines = list(self.lines)
        return list(records(lambda at: lines[at] if at < len(lines) else "", self._header))

    def texts(self, names: Sequence[str]) -> tuple[dict[str, pa.Array], dict[int, str]]:
        """These columns, and why a row has no cells."""
        if columns := self.parsed(dict.fromkeys(names, pa.string())):
            return columns, {}
        rows: list[Any] = [record.cells for record in self.records]
        faults = {at: row.message for at, row in enumerate(rows) if isinstance(row, Error)}
        for at in faults:
            rows[at] = [""] * len(self._header.names)
        cells = dict(zip(self._header.names, zip(*rows)))
        return {name: pa.array(cells[name], pa.string()) for name in names}, faults

    def line_indices(self) -> Sequence[int]:
        return range(len(self.lines)) if self.is_plain else [x.start for x in self.records]


def records(line_at: Callable[[int], str], header: Header) -> Iterator[Record]:
    """The rows, without blank ones and repeats of the header."""
    width = len(header.names)
    for start, stop, text, cells in split_records(line_at, header.delimiter, width):
        if isinstance(cells, Error):
            pass
        elif not "".join(cells).strip() or (width > 1 and cells[:width] == header.cells):
            continue
        elif not has_width(cells, width):
            cells = InvalidValueError(f"the header has {width} cells, but this row {len(cells)}")
        else:
            cells = text_fault(text) or cells
        yield Record(start, stop, len(text), cells)
