"""Parquet files, which keep their own columns and types."""

import contextlib
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from tensorlet.batch.sources.base import PIECE_BYTES, Reading, Rows, Source, Survey
from tensorlet.core.errors import DataLossError

_BUFFER_BYTES = 1 << 20
_ROWS_AT_ONCE = 1024


class ParquetSource(Source):
    unit = "row"

    def __init__(self, path: Path, reading: Reading) -> None:
        super().__init__(path, reading)
        self._batches: Any = None
        self._group_ends: list[int] = []
        self._rest: pa.RecordBatch | None = None
        self._position = 0
        """The row with which `_rest`, or else the next batch, starts."""

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError, StopIteration) as error:
            raise DataLossError(f"{self.path} cannot be read as Parquet: {error}") from None

    def survey(self, most_rows: int) -> Survey:
        with self._reporting(), pq.ParquetFile(self.path) as file:
            schema, total = file.schema_arrow, file.metadata.num_rows
            size = sum(group.total_byte_size for group in _groups(file))
        step = max(1, min(most_rows, PIECE_BYTES * total // max(size, 1)))
        piece_rows = [min(step, total - start) for start in range(0, total, step)]
        return Survey(piece_rows, dict(zip(schema.names, schema.types)))

    def read(self, start: int, count: int, survey: Survey) -> Rows:
        with self._reporting():
            if not self._is_on_the_way(start):
                self._batches = self._batches_around(start, min(count, _ROWS_AT_ONCE))
                self._rest = None
            batches = []
            while self._rest is None or self._position < start + count:
                batch = self._rest or next(self._batches)
                used = min(len(batch), start + count - self._position)
                if self._position + used > start:
                    batches.append(batch[max(start - self._position, 0) : used])
                self._position += used
                self._rest = batch[used:]
        # pandas's notes describe the whole file's index, not this piece's.
        table = pa.Table.from_batches(batches).replace_schema_metadata()
        return Rows(table.combine_chunks(), range(start + 1, start + count + 1))

    def _is_on_the_way(self, row: int) -> bool:
        if self._batches is None or row < self._position:
            return False
        return bisect_right(self._group_ends, row) == bisect_right(self._group_ends, self._position)

    def _batches_around(self, row: int, size: int) -> Iterator[pa.RecordBatch]:
        """From the start of the group that holds this row."""
        file = pq.ParquetFile(self.path, buffer_size=_BUFFER_BYTES, pre_buffer=False)
        self._group_ends = list(accumulate(group.num_rows for group in _groups(file)))
        first = bisect_right(self._group_ends, row)
        self._position = self._group_ends[first - 1] if first else 0
        return (
            batch
            for group in range(first, file.num_row_groups)
            for batch in file.iter_batches(size, [group], use_threads=False)
        )

    def close(self) -> None:
        self._batches = self._rest = None


def _groups(file: pq.ParquetFile) -> Iterator[Any]:
    return map(file.metadata.row_group, range(file.num_row_groups))
