"""Tells which parts of a job in the first layout can stay.

That release lost partition columns, respelled codes and misread some numbers. A part stays if its
input columns are those that it would get today.
"""

import csv
import io
import json
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from tensorlet.batch.writing import serialized


def has_rows_of(part: bytes, table: pa.Table, kind: str, outputs: int) -> bool:
    """Whether a part with this many outputs has only rows of `table`, and in their order."""
    width, fresh = table.num_columns, serialized(table, kind).to_pybytes()
    try:
        if kind == "parquet":
            old, new = (pq.read_table(pa.BufferReader(data)) for data in (part, fresh))
            if old.schema.types[:width] != new.schema.types:
                return False
            part, fresh = (serialized(x, "jsonl").to_pybytes() for x in (old, new))
        candidates = _rows(fresh, kind)
        return all(len(x) == width + outputs and x[:width] in candidates for x in _rows(part, kind))
    except (ValueError, csv.Error, pa.ArrowException):
        return False


def _rows(data: bytes, kind: str) -> Iterator[list[Any]]:
    lines = io.StringIO(data.decode(), newline="")
    if kind == "csv":
        return csv.reader(lines)
    return (list(map(repr, json.loads(line).items())) for line in lines)
