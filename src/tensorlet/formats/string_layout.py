"""String tensors as TensorFlow 1's C interface laid them out in memory."""

import itertools
import operator
from collections.abc import Iterable
from typing import Any, overload

import numpy as np

from tensorlet.core.errors import InvalidArgumentError, InvalidTypeError
from tensorlet.formats import wire
from tensorlet.formats.tensor_proto import as_bytes

_OFFSET = np.dtype("<u8")


def encode(strings: bytes | str | Iterable[Any]) -> bytes:
    """A uint64 offset per string, then each as a varint length and its bytes.

    One string on its own gets no offset.
    """
    if isinstance(strings, str | bytes | bytearray | memoryview):
        return _with_length(strings)
    if not isinstance(strings, Iterable):
        raise InvalidTypeError(f"expected strings, not {type(strings).__name__}")
    items = np.asarray(strings).flat if hasattr(strings, "__array__") else strings
    encoded = [_with_length(string) for string in items]
    offsets = list(itertools.accumulate(map(len, encoded), initial=0))[:-1]
    return np.array(offsets, _OFFSET).tobytes() + b"".join(encoded)


@overload
def decode(data: bytes, count: None = None) -> bytes: ...
@overload
def decode(data: bytes, count: int) -> list[bytes]: ...
def decode(data: bytes, count: int | None = None) -> bytes | list[bytes]:
    """The `count` strings that `encode` laid out or, with no count, the single one."""
    data = as_bytes(data)
    if count is None:
        return _string_at(data, 0)
    table_size = operator.index(count) * _OFFSET.itemsize
    if not 0 <= table_size <= len(data):
        raise InvalidArgumentError(f"{len(data)} bytes cannot hold {count} strings")
    offsets = np.frombuffer(data, _OFFSET, count).tolist()
    return [_string_at(data, table_size + offset) for offset in offsets]


def _with_length(string: Any) -> bytes:
    data = as_bytes(string)
    return wire.varint(len(data)) + data


def _string_at(data: bytes, position: int) -> bytes:
    length, start = wire.read_varint(data, position)
    if start + length > len(data):
        raise InvalidArgumentError(
            f"the string at byte {position} has {length} bytes, but only {len(data) - start} remain"
        )
    return data[start : start + length]
