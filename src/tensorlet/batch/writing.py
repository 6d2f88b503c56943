"""Writes a table as Parquet, CSV or JSON Lines."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tensorlet.batch import texts
from tensorlet.batch.columns import is_list

_BYTES_AT_ONCE = 4 << 20


def serialized(table: pa.Table, kind: str) -> Any:
    """The bytes of a file."""
    sink = pa.BufferOutputStream()
    if kind == "parquet":
        pq.write_table(table, sink, use_dictionary=_dictionary_columns(table.schema))
        return sink.getvalue()
    if kind == "csv":
        sink.write(_csv_lines([pa.array([name]) for name in table.column_names]))
    for batch in table.to_batches(max(1, _BYTES_AT_ONCE * len(table) // max(table.nbytes, 1))):
        sink.write(_csv_lines(batch.columns) if kind == "csv" else _json_lines(batch))
    return sink.getvalue()


def _dictionary_columns(fields: pa.Schema) -> list[str]:
    """Floats seldom repeat enough to repay a dictionary, which triples the time to write them."""

    def paths(name: str, kind: pa.DataType) -> list[str]:
        if pa.types.is_struct(kind):
            return [path for field in kind for path in paths(f"{name}.{field.name}", field.type)]
        if is_list(kind):
            return paths(f"{name}.list.element", kind.value_type)
        return [] if pa.types.is_floating(kind) else [name]

    return [path for field in fields for path in paths(field.name, field.type)]


def _csv_lines(columns: list[pa.Array]) -> Any:
    cells = []
    for column in columns:
        text = texts.as_cells(column).fill_null("")
        if not pa.types.is_primitive(column.type):
            quoted = texts.joined('"', pc.replace_substring(text, '"', '""'), '"')
            text = pc.if_else(pc.match_substring_regex(text, '[,"\r\n]'), quoted, text)
        cells.append(text)
    return _bytes_of(texts.joined(texts.joined(*cells, between=","), "\r\n"))


def _json_lines(batch: pa.RecordBatch) -> Any:
    return _bytes_of(texts.joined(texts.as_json(batch.to_struct_array()), "\n"))


def _bytes_of(lines: pa.Array) -> Any:
    return lines.buffers()[2][: pc.sum(pc.binary_length(lines), min_count=0).as_py()]
