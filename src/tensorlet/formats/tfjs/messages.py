"""Reads the protocol buffers that a TensorFlow.js model holds as JSON."""

import base64
from typing import Any

from google.protobuf import json_format

from tensorlet.core import proto
from tensorlet.core.errors import DataLossError
from tensorlet.core.limits import check_building_deadline


def parse_message(value: Any, message: Any, what: str) -> Any:
    try:
        if not isinstance(value, dict):
            raise TypeError("it is not a JSON object")
        return json_format.ParseDict(value, message, ignore_unknown_fields=True)
    except (json_format.Error, AttributeError, TypeError, ValueError, OverflowError) as error:
        raise DataLossError(f"{what} is damaged: {str(error)[:300]}") from None


def parse_graph(topology: Any, what: str) -> Any:
    """A GraphDef. Protobuf's parser is slow, so it sees each distinct attr only once."""
    if not isinstance(topology, dict) or not isinstance(nodes := topology.get("node"), list):
        raise DataLossError(f"{what} has no list of nodes")
    graph_def = parse_message(topology | {"node": []}, proto.GraphDef(), what)
    known: dict[str, Any] = {}
    for node in nodes:
        check_building_deadline()
        match node:
            case {"name": str(name), "op": str()} if isinstance(node.get("attr") or {}, dict):
                pass
            case _:
                raise DataLossError(f"{str(node)[:120]} does not describe a node")
        place = f"the node {name!r}"
        node_def = parse_message(node | {"attr": None}, graph_def.node.add(), place)
        for key, value in (node.get("attr") or {}).items():
            if (text := repr(value)) not in known:
                known[text] = parse_message(_with_base64(value), proto.AttrValue(), place)
            if not key.isascii():
                raise DataLossError(f"{place} has an attr called {key!r}")
            node_def.attr[key].CopyFrom(known[text])
    return graph_def


def _with_base64(attr: Any) -> Any:
    """Models that were brought over from the format before 1.0 have text as a list of bytes."""
    match attr:
        case {"s": list(codes)}:
            return attr | {"s": _encoded(codes)}
        case {"list": {"s": list(items)} as lists}:
            return attr | {"list": lists | {"s": list(map(_encoded, items))}}
    return attr


def _encoded(text: Any) -> Any:
    is_bytes = isinstance(text, list) and all(code in range(256) for code in text)
    return base64.b64encode(bytes(map(int, text))).decode() if is_bytes else text
