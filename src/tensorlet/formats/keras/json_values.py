"""Parses the JSON of a Keras model, with the values that JSON has no spelling for."""

import json
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.errors import DataLossError


def parse(data: bytes | str, what: str) -> dict[str, Any]:
    try:
        value = json.loads(data, object_hook=_decoded)
        if isinstance(value, str):  # `json.dump(model.to_json(), file)` encodes it twice.
            value = json.loads(value, object_hook=_decoded)
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        raise DataLossError(f"{what} is damaged or cut off: {error}") from None
    if not isinstance(value, dict):
        raise DataLossError(f"{what} is not a JSON object")
    return value


def _decoded(item: dict[str, Any]) -> Any:
    match item:
        case {"class_name": "__tuple__" | "TensorShape", "items": items}:
            return items
        case {"class_name": "__tuple__" | "__bytes__", "config": {"value": value}}:
            return value
        case {"class_name": "__tuple__", "config": list(items)}:
            return items
        case {"class_name": "__ellipsis__"}:
            return ...
        case {"class_name": "__slice__", "config": bounds}:
            return slice(bounds["start"], bounds["stop"], bounds["step"])
        case {"class_name": "__numpy__" | "__tensor__", "config": {"value": value, "dtype": name}}:
            if name.startswith(("str", "bytes", "object")):
                return value
            array = np.array(value, dtypes.as_dtype(name).dtype)
            return array if array.ndim else array.item()
        case {"type": "ndarray", "value": value}:
            return value
    return item
