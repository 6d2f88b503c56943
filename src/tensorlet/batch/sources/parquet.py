"""Parquet files, which keep their own columns and types."""

import contextlib
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from tensorlet.batch.places import Place
from tensorlet.batch.schema import distinct_names, is_large, leaves
from tensorlet.batch.sources.base import PIECE_BYTES, Reading, Rows, Source, Survey
from tensorlet.core.errors import DataLossError

_BUFFER_BYTES = 1 << 20


class ParquetSource(Source):
    unit = "row"

    def __init__(self, path: Place, reading: Reading) -> None:
        super().__init__(path, reading)
        self._file: Any = None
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

    def _open(self, unit: str | None = None) -> pq.ParquetFile:
        """`unit` is that of the times which Spark and Hive store in 96 bits."""
        self._file = self._file or self.path.open("rb")
        options = {"buffer_size": _BUFFER_BYTES, "pre_buffer": False}
        return pq.ParquetFile(self._file, coerce_int96_timestamp_unit=unit, **options)

    def survey(self, most_rows: int) -> Survey:
        with self._reporting():
            unit = "us" if self._has_times_beyond_nanoseconds() else None
            file = self._open(unit)
            fields, total = file.schema_arrow, file.metadata.num_rows
            size = sum(group.total_byte_size for group in _groups(file))
            step = max(1, min(most_rows, PIECE_BYTES * total // max(size, 1)))
            survey = Survey([min(step, total - start) for start in range(0, total, step)])
            survey.details = unit
            places = {column.path: index for index, column in enumerate(file.schema)}
            for name, field in zip(distinct_names(fields.names), fields):
                survey.found.add(name, field.type, _extremes(file, places.get(name), field.type))
        return survey

    def _has_times_beyond_nanoseconds(self) -> bool:
        """Such as 9999-12-31, which Arrow would wrap around."""
        file = self._open("us")
        names = [column.path for column in file.schema if column.physical_type == "INT96"]
        for batch in file.iter_batches(columns=names, use_threads=False) if names else ():
            for _, times in leaves(batch.to_struct_array()):
                if pa.types.is_timestamp(times.type) and is_large(times.view(pa.int64())):
                    return True  # 2**53 microseconds are just short of 2**63 nanoseconds.
        return False

    def read(self, start: int, count: int, survey: Survey) -> Rows:
        with self._reporting():
            if not self._is_on_the_way(start):
                self.close()
                self._batches = self._batches_around(start, count, survey.details)
            batches = []
            while self._rest is None or self._position < start + count:
                batch = self._rest or next(self._batches)
                used = min(len(batch), start + count - self._position)
                if self._position + used > start:
                    batches.append(batch[max(start - self._position, 0) : used])
                self._position += used
                self._rest = batch[used:]
        table = pa.Table.from_batches(batches)
        table = table.rename_columns(distinct_names(table.column_names))
        return Rows(table, range(start + 1, start + count + 1))

    def _is_on_the_way(self, row: int) -> bool:
        if self._batches is None or row < self._position:
            return False
        return bisect_right(self._group_ends, row) == bisect_right(self._group_ends, self._position)

    def _batches_around(self, row: int, size: int, unit: str | None) -> Iterator[pa.RecordBatch]:
        """From the start of the group that holds this row."""
        file = self._open(unit)
        self._group_ends = list(accumulate(group.num_rows for group in _groups(file)))
        first = bisect_right(self._group_ends, row)
        self._position = self._group_ends[first - 1] if first else 0
        return (
            batch
            for group in range(first, file.num_row_groups)
            for batch in file.iter_batches(size, [group], use_threads=False)
        )

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
        self._file = self._batches = self._rest = None


def _groups(file: pq.ParquetFile) -> Iterator[Any]:
    return map(file.metadata.row_group, range(file.num_row_groups))


def _extremes(file: pq.ParquetFile, column: int | None, kind: pa.DataType) -> pa.Array | None:
    """The least and greatest of a column of wide integers, where the file has noted them."""
    if column is None or kind not in (pa.int64(), pa.uint64()):
        return None
    notes = [group.column(column).statistics for group in _groups(file)]
    if not all(note is not None and (note.has_min_max or not note.num_values) for note in notes):
        return None
    return pa.array([x for note in notes for x in (note.min, note.max)], kind)
