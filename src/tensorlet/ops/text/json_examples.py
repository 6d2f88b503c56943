"""Turns an `Example` in protobuf's JSON form into its binary form."""

import json
import struct
from typing import Any

from google.protobuf import json_format

from tensorlet.core import proto
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.registry import op
from tensorlet.core.spec import Array
from tensorlet.formats import wire
from tensorlet.ops.text.arrays import Elementwise, map_strings, quoted


@op("DecodeJSONExample")
class DecodeJSONExample(Elementwise):
    def run(self, texts: Array) -> Array:
        return map_strings(_to_binary, texts)


def _to_binary(text: bytes) -> bytes:
    """TensorFlow's very bytes: the features keep their order, and numbers are not packed."""
    try:
        document = json.loads(text)
        if not isinstance(document, dict):
            raise ValueError("it is not an object")
        example = json_format.ParseDict(document, proto.Example())
    except (ValueError, json_format.ParseError, RecursionError) as error:
        cause = ascii(str(error))
        raise InvalidArgumentError(f"{quoted(text)} is not an Example in JSON: {cause}") from None
    if not example.HasField("features"):
        return b""
    entries = (
        wire.delimited(1, name.encode())
        + wire.delimited(2, _feature(example.features.feature[name]))
        for name in document["features"].get("feature") or ()
    )
    return wire.delimited(1, b"".join(wire.delimited(1, entry) for entry in entries))


def _feature(feature: Any) -> bytes:
    kind = feature.WhichOneof("kind")
    if kind is None:
        return b""
    values = getattr(feature, kind).value
    if kind == "bytes_list":
        items = [wire.delimited(1, value) for value in values]
    elif kind == "float_list":
        items = [struct.pack("<Bf", wire.tag(1, wire.FIXED32), value) for value in values]
    else:
        tag = wire.varint(wire.tag(1, wire.VARINT))
        items = [tag + wire.varint(value % 2**64) for value in values]
    return wire.delimited(feature.DESCRIPTOR.fields_by_name[kind].number, b"".join(items))
