"""Spells whole columns as text, with Arrow's kernels."""

import base64
import json
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tensorlet.batch import columns
from tensorlet.core.errors import UnimplementedError
from tensorlet.formats import json_bytes

_TEXT = pa.large_string()
_types = pa.types


def joined(*parts: Any, between: str = "") -> pa.Array:
    """Columns and constant strings, side by side."""
    typed = [pa.scalar(x, _TEXT) if isinstance(x, str) else x for x in (*parts, between)]
    return pc.binary_join_element_wise(*typed)


def as_cells(column: pa.Array) -> pa.Array:
    """Each value as a CSV file has it, without quoting. Nulls stay."""
    column = columns.decoded(column)
    kind = column.type
    if _types.is_nested(kind):
        return pc.if_else(column.is_valid(), as_json(column), None)
    if _types.is_floating(kind):
        spelled = column.cast(pa.float32() if kind == pa.float16() else kind).cast(_TEXT)
        is_whole = pc.ascii_is_decimal(pc.ascii_ltrim(spelled, "-"))
        return pc.if_else(is_whole, joined(spelled, ".0"), spelled)
    if _types.is_timestamp(kind) or _types.is_time(kind):
        spelled = pc.replace_substring_regex(column.cast(_TEXT), r"\.0+($|[Z+-])", r"\1")
        spelled = pc.replace_substring(spelled, "Z", "+0000")
        return pc.replace_substring_regex(spelled, r"([+-]\d\d)(\d\d)$", r"\1:\2")
    if _needs_python(kind):
        cells = (x if x is None else _cell(x) for x in _values(column))
        return pa.array(cells, _TEXT)
    return column.cast(_TEXT)


def as_json(column: pa.Array) -> pa.Array:
    is_json = isinstance(column.type, pa.JsonType)
    column = columns.decoded(column)
    kind = column.type
    if columns.is_list(kind):
        ends = np.cumsum(pc.list_value_length(column).fill_null(0).to_numpy())
        lists = pa.LargeListArray.from_arrays(np.append(0, ends), as_json(column.flatten()))
        spelled = joined("[", pc.binary_join(lists, pa.scalar(", ", _TEXT)), "]")
    elif _types.is_struct(kind) and kind.num_fields:
        pairs = zip(kind, column.flatten())
        members = [joined(f"{_dumps(field.name)}: ", as_json(x)) for field, x in pairs]
        spelled = joined("{", joined(*members, between=", "), "}")
    elif _types.is_nested(kind) or _needs_python(kind):
        spelled = pa.array(map(_dumps, _values(column)), _TEXT)
    elif _types.is_floating(kind):
        spelled = pc.replace_substring(as_cells(column), "nan", "NaN")
        spelled = pc.replace_substring(spelled, "inf", "Infinity")
    elif is_json or _types.is_integer(kind) or _types.is_boolean(kind):
        spelled = column.cast(_TEXT)
    else:
        spelled = joined('"', _escaped(as_cells(column)), '"')
    return pc.if_else(column.is_valid(), spelled, "null")


def _escaped(text: pa.Array) -> pa.Array:
    has_controls = pc.any(pc.match_substring_regex(text, r"[\x00-\x1f]")).as_py()
    for letter in '\\"' + "".join(map(chr, range(32))) * bool(has_controls):
        text = pc.replace_substring(text, letter, _dumps(letter)[1:-1])
    return text


def _needs_python(kind: pa.DataType) -> bool:
    tests = _types.is_binary, _types.is_large_binary, _types.is_fixed_size_binary
    return isinstance(kind, pa.UuidType | pa.DurationType) or any(test(kind) for test in tests)


def _values(column: pa.Array) -> list[Any]:
    try:
        return column.to_pylist()
    except (ValueError, OverflowError):
        raise UnimplementedError(
            f"text cannot hold all of a column of {column.type}; use --format parquet"
        ) from None


def _cell(value: Any) -> str:
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)


def _spell(value: Any) -> Any:
    return json_bytes.as_base64(value) if isinstance(value, bytes) else str(value)


_dumps = json.JSONEncoder(ensure_ascii=False, default=_spell).encode
