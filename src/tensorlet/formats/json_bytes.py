"""Bytes in JSON, as TensorFlow Serving has them: `{"b64": "..."}`."""

import base64
import reprlib
from typing import Any

from tensorlet.core.errors import InvalidValueError


def holds_bytes(value: Any) -> bool:
    return isinstance(value, dict) and len(value) == 1 and isinstance(value.get("b64"), str)


def to_bytes(value: dict[str, str]) -> bytes:
    # Encoders differ in line breaks, padding and the last two letters of the alphabet.
    letters = "".join(value["b64"].split()).rstrip("=")
    try:
        return base64.b64decode(letters + "=" * (-len(letters) % 4), b"-_", validate=True)
    except ValueError:
        raise InvalidValueError(f"{reprlib.repr(value['b64'])} is not base64") from None


def as_base64(data: bytes) -> dict[str, str]:
    return {"b64": base64.b64encode(data).decode()}


def as_text_if_possible(data: bytes) -> str | dict[str, str]:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return as_base64(data)
