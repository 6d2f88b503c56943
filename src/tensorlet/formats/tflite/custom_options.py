"""The options of custom operators, most of which are FlexBuffers."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tensorlet.core.errors import DataLossError


@contextmanager
def _flexbuffer(data: bytes) -> Iterator[Any]:
    from flatbuffers import flexbuffers

    try:
        yield flexbuffers.GetRoot(data)
    except (AssertionError, LookupError, TypeError, ValueError, struct.error) as error:
        raise DataLossError(f"its options are damaged ({error})") from error


def read_map(data: bytes) -> dict[str, Any]:
    """The numbers, flags and text of a map. Nested values are left out."""
    options = {}
    with _flexbuffer(data) as root:
        entries = root.AsMap
        for index in range(min(len(entries), len(data))):
            value = entries.Values[index]
            if value.IsNumeric or value.IsBool or value.IsString:
                options[entries.Keys[index].AsKey] = value.Value
    return options


def read_ints(data: bytes, key: str) -> list[int] | None:
    """A vector of integers in a map; None if there is no such key."""
    with _flexbuffer(data) as root:
        entries = root.AsMap
        for index in range(min(len(entries), len(data))):
            if entries.Keys[index].AsKey == key:
                value = entries.Values[index]
                items = value.AsVector if value.IsVector else value.AsTypedVector
                return [items[place].AsInt for place in range(min(len(items), len(data)))]
    return None


def read_node_def(data: bytes) -> bytes:
    """The serialised NodeDef that a Flex operator carries."""
    with _flexbuffer(data) as root:
        return bytes(root.AsVector[1].AsStringBytes)
