"""Text and JSON files."""

import codecs
import json
import math
import re
from typing import Any

import numpy as np

from tensorlet.core.errors import InvalidValueError
from tensorlet.core.spec import Array
from tensorlet.formats import json_bytes
from tensorlet.inputs import numbers

BYTE_ORDER_MARK = "\ufeff"
"""A codec that is named with its byte order leaves this in the text."""
_NON_FINITE = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}


def encoding_of(start: bytes, named: str | None) -> str:
    """The one that the user has named, or else the Unicode encoding of a file that starts so."""
    return named or json.detect_encoding(start[:4])


def decode(data: bytes, encoding: str | None = None) -> str:
    """The text, with every kind of line end as a newline."""
    encoding = encoding_of(data, encoding)
    try:
        text = data.removeprefix(codecs.BOM_UTF8).decode(encoding).removeprefix(BYTE_ORDER_MARK)
    except LookupError:
        raise InvalidValueError(f"{encoding!r} is not the name of an encoding") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InvalidValueError(
            f"line {line} is not {encoding} text. Name its encoding, as in --encoding cp1252."
        ) from None
    if "\0" in text:
        raise InvalidValueError("it is binary, or else UTF-16 text that needs --encoding utf-16-le")
    return re.sub("\r+\n?", lambda end: "\n" * (1 if "\n" in end[0] else len(end[0])), text)


def parse_json(text: str) -> Any:
    """A JSON value, or a list of them for JSON Lines."""
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeats)
    values, at = [], 0
    try:
        while start := re.compile(r"\S").search(text, at):
            value, at = decoder.raw_decode(text, start.start())
            values.append(value)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        found = text[error.pos : error.pos + 12]
        raise InvalidValueError(f"not valid JSON at {place} ({found!r}): {error.msg}") from None
    except RecursionError:
        raise InvalidValueError("the JSON is nested too deeply") from None
    if not values:
        raise InvalidValueError("it is empty")
    return values[0] if len(values) == 1 else values


def parse_cell(cell: str) -> Any:
    """JSON, or a list of numbers as Python or NumPy prints it, which is what pandas saves."""
    try:
        return parse_json(cell)
    except InvalidValueError:
        if not cell.lstrip().startswith("["):
            raise
    if "..." in cell:
        raise InvalidValueError("the array was cut short when it was printed; save it as Parquet")
    spelled = re.sub(r"[^\s,\[\]]+", lambda item: json.dumps(numbers.parse(item[0], ".")), cell)
    if "," not in cell:
        spelled = re.sub(r"(?<=[\w\]])\s+(?=[^\s\]])", ",", spelled)
    return parse_json(spelled)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for key, value in pairs:
        if key in result:
            raise InvalidValueError(f"the key {key!r} comes twice in one JSON object")
        result[key] = value
    return result


def json_array(value: Any) -> Array:
    """A JSON value as an array of numbers or of strings."""
    cells = np.array(value, object)
    items = [_json_item(item) for item in cells.ravel().tolist()]
    if all(isinstance(item, str | bytes) for item in items) and items:
        return np.array(items, object).reshape(cells.shape)
    items = [_NON_FINITE.get(item, item) for item in items]
    if odd := [item for item in items if isinstance(item, str | bytes)]:
        raise InvalidValueError(f"the text {odd[0]!r:.40} stands among numbers")
    array = np.array(items).reshape(cells.shape)
    return array.astype(np.float64) if array.dtype == object else array


def _json_item(item: Any) -> Any:
    if json_bytes.holds_bytes(item):
        return json_bytes.to_bytes(item)
    if isinstance(item, list):
        raise InvalidValueError("its lists differ in length or depth")
    if item is None or isinstance(item, dict):
        raise InvalidValueError(f"it has {json.dumps(item):.40} where a value belongs")
    return item
