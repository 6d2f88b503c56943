"""Writes a table as Parquet, CSV or JSON Lines."""

import base64
import csv
import io
import json
from collections.abc import Iterator
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

_ROWS_AT_ONCE = 1024


def write_table(table: pa.Table, file: BinaryIO, kind: str) -> None:
    if kind == "parquet":
        pq.write_table(table, file)
        return
    stream = io.TextIOWrapper(file, "utf-8", newline="")
    if kind == "csv":
        writer = csv.writer(stream)
        writer.writerow(table.column_names)
        writer.writerows(map(_cell, row) for row in _rows(table))
    else:
        names = table.column_names
        stream.writelines(_as_json(dict(zip(names, row))) + "\n" for row in _rows(table))
    stream.detach()


def _rows(table: pa.Table) -> Iterator[tuple[Any, ...]]:
    for batch in table.to_batches(_ROWS_AT_ONCE):
        yield from zip(*(_without_noise(column).to_pylist() for column in batch.columns))


def _without_noise(column: pa.Array) -> pa.Array:
    """By way of its shortest spelling, a float32 0.2 stays 0.2 and not 0.20000000298023224."""
    kind, text, wide = column.type, pa.string(), pa.float64()
    while pa.types.is_list(kind):
        kind, text, wide = kind.value_type, pa.list_(text), pa.list_(wide)
    return column.cast(text).cast(wide) if kind == pa.float32() else column


def _cell(value: Any) -> Any:
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return _as_json(value) if isinstance(value, list | dict | bool) else value


def _spell(value: Any) -> Any:
    return {"b64": base64.b64encode(value).decode()} if isinstance(value, bytes) else str(value)


_as_json = json.JSONEncoder(ensure_ascii=False, default=_spell).encode
