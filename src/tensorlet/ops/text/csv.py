"""The parser of CSV records."""

import re
from collections.abc import Iterator
from itertools import islice, pairwise

import numpy as np

from tensorlet.core import dtypes, shapes
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait
from tensorlet.ops.text.arrays import flat, quoted, strings
from tensorlet.ops.text.numbers import parse_numbers

_QUOTED_FIELD = re.compile(rb'"((?:[^"]|"")*+)"')


@op("DecodeCSV", traits=Trait.IRREGULAR)
class DecodeCSV(Op):
    OUT_TYPE: tuple[DType, ...]
    field_delim: bytes
    use_quote_delim: bool
    na_value: bytes
    select_cols: tuple[int, ...]

    def __post_init__(self) -> None:
        self._special = re.compile(rb'["\r\n]' if self.use_quote_delim else rb"[\r\n]")

    def infer(self, records: Spec, defaults: list[Spec]) -> list[Shape]:
        if len(self.field_delim) != 1:
            raise InvalidArgumentError(f"field_delim {quoted(self.field_delim)} is not one byte")
        if self.select_cols:
            counts = len(self.select_cols), len(defaults)
            shapes.merge_dims(*counts, "the numbers of selected columns and of defaults")
            if any(a >= b for a, b in pairwise((-1, *self.select_cols))):
                raise InvalidArgumentError(f"select_cols must rise from 0 up: {self.select_cols}")
        for index, default in enumerate(defaults):
            if (default.rank or 0) > 1 or (default.size or 0) > 1:
                found = shapes.describe(default.shape)
                raise InvalidArgumentError(
                    f"default {index} must be one value or none, not {found}"
                )
        return [records.shape] * len(defaults)

    def run(self, records: Array, defaults: list[Array]) -> list[Array]:
        rows = [self._selected_fields(record) for record in flat(records)]
        for index, row in enumerate(rows):
            if len(row) != len(defaults):
                raise InvalidArgumentError(
                    f"record {index} has {len(row)} fields, but {len(defaults)} are expected"
                )
        columns = []
        for index, (dtype, default) in enumerate(zip(self.OUT_TYPE, defaults)):
            try:
                column = self._column([row[index] for row in rows], dtype, default)
            except InvalidArgumentError as error:
                raise error.within(f"field {index}") from None
            columns.append(column.reshape(records.shape))
        return columns

    def _column(self, fields: list[bytes], dtype: DType, default: Array) -> Array:
        is_given = np.array([field not in (b"", self.na_value) for field in fields], bool)
        column = np.empty(len(fields), dtype.dtype)
        if not is_given.all():
            if not default.size:
                raise InvalidArgumentError(
                    f"record {is_given.argmin()} lacks it; it has no default"
                )
            column[:] = default.reshape(1)
        given = strings(fields)[is_given]
        column[is_given] = given if dtype is dtypes.string else parse_numbers(flat(given), dtype)
        return column

    def _selected_fields(self, record: bytes) -> list[bytes]:
        if not self.select_cols:
            return list(self._fields(record))
        # What follows the last selected field is never looked at.
        fields = list(islice(self._fields(record), self.select_cols[-1] + 1))
        return [fields[index] for index in self.select_cols if index < len(fields)]

    def _fields(self, record: bytes) -> Iterator[bytes]:
        delimiter = self.field_delim
        if record and not self._special.search(record):
            yield from record.split(delimiter)
            return
        start = 0
        while (start := _skip_line_breaks(record, start)) < len(record):
            if self.use_quote_delim and record.startswith(b'"', start):
                match = _QUOTED_FIELD.match(record, start)
                if not match or record[match.end() : match.end() + 1] not in (b"", delimiter):
                    raise InvalidArgumentError(f"a quoted field of {quoted(record)} is malformed")
                field, start = match[1].replace(b'""', b'"'), match.end() + 1
            else:
                stop = record.find(delimiter, start)
                field = record[start:] if stop < 0 else record[start:stop]
                if self._special.search(field):
                    raise InvalidArgumentError(
                        f"the unquoted field {quoted(field)} holds a quote or a line break"
                    )
                start += len(field) + 1
            yield field
        if record.endswith(delimiter):
            yield b""


def _skip_line_breaks(record: bytes, position: int) -> int:
    while record[position : position + 1] in (b"\r", b"\n"):
        position += 1
    return position
