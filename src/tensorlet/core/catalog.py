"""The signatures of TensorFlow's ops, from the file that `scripts/build_catalog.py` writes."""

from collections.abc import Iterator, KeysView
from functools import cache
from pathlib import Path
from typing import Any

from tensorlet.core import proto
from tensorlet.core.signature import OpSignature

_FILE = Path(__file__).with_name("catalog.pb")


def op_list() -> Any:
    """An OpList message with the signature of every op that TensorFlow has."""
    return proto.OpList.FromString(_FILE.read_bytes())


@cache
def _op_defs() -> dict[str, bytes]:
    """Still serialized. Each begins with its name, which is shorter than 128 bytes."""
    return {item[2 : 2 + item[1]].decode(): item for item in _items(_FILE.read_bytes())}


def _items(op_list: bytes) -> Iterator[bytes]:
    """Each is stored as a tag of one byte, its size as a varint, and its content."""
    position = 0
    while position < len(op_list):
        size = shift = 0
        while (byte := op_list[position := position + 1]) >= 0x80:
            size |= (byte & 0x7F) << shift
            shift += 7
        start = position + 1
        position = start + (size | byte << shift)
        yield op_list[start:position]


def names() -> KeysView[str]:
    return _op_defs().keys()


def serialized(name: str) -> bytes | None:
    """The bytes of an op's OpDef."""
    return _op_defs().get(name)


def find(name: str) -> OpSignature | None:
    return _signature(name) if name in _op_defs() else None


@cache
def _signature(name: str) -> OpSignature:
    return OpSignature.from_proto(proto.OpDef.FromString(_op_defs()[name]))
