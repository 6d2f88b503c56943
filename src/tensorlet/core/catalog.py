"""The signatures of TensorFlow's ops, from the file that `scripts/build_catalog.py` writes."""

from collections.abc import KeysView
from functools import cache
from pathlib import Path
from typing import Any

from tensorlet.core import proto
from tensorlet.core.signature import OpSignature


def op_list() -> Any:
    """An OpList message with the signature of every op that TensorFlow has."""
    return proto.OpList.FromString(Path(__file__).with_name("catalog.pb").read_bytes())


@cache
def _op_defs() -> dict[str, Any]:
    return {op_def.name: op_def for op_def in op_list().op}


def names() -> KeysView[str]:
    return _op_defs().keys()


def find(name: str) -> OpSignature | None:
    return _signature(name) if name in _op_defs() else None


@cache
def _signature(name: str) -> OpSignature:
    return OpSignature.from_proto(_op_defs()[name])
