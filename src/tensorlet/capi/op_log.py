"""Reads the log in which the shim has noted an eager op's inputs and attrs."""

import struct
from collections.abc import Iterator
from typing import Any

import numpy as np

from tensorlet.capi.contexts import CContext
from tensorlet.capi.shim.runs import Entry, Op
from tensorlet.core import proto, registry
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.signature import OpSignature
from tensorlet.formats import tensor_proto

_HEADER = struct.Struct("<3q")
_SINGLES = {
    Entry.INT: ("i", "<q"),
    Entry.FLOAT: ("f", "<f"),
    Entry.BOOL: ("b", "?"),
    Entry.DTYPE: ("type", "<i"),
}
_LISTS = {
    Entry.INTS: ("i", np.int64),
    Entry.FLOATS: ("f", np.float32),
    Entry.BOOLS: ("b", np.bool_),
    Entry.DTYPES: ("type", np.int32),
}


def signature_in(context: CContext, name: str) -> OpSignature:
    functions = context.context.functions
    return (
        functions[name].signature if name in functions else registry.signature_of(name, functions)
    )


class Described:
    """As in TensorFlow, the first value of an attr stands, be it set or implied by an input."""

    def __init__(self, context: CContext, log: bytes) -> None:
        self.device = ""
        self.attrs: dict[str, Any] = {}
        """AttrValue messages."""
        self._next_argument: int | None = 0
        for kind, name, data in _entries(log):
            if kind == Entry.TYPE:
                self.signature = signature_in(context, name)
            elif kind == Entry.DEVICE:
                self.device = name
            elif kind in (Entry.INPUT, Entry.INPUT_LIST):
                self._infer(np.frombuffer(data, np.int32).tolist(), kind == Entry.INPUT_LIST)
            elif name not in self.attrs:
                self.attrs[name] = _attr_value(kind, data)

    def _infer(self, found: list[int], is_list: bool) -> None:
        arguments, position = self.signature.inputs, self._next_argument
        # A list whose items come one by one has no visible end, so nothing more can be inferred.
        if position is None or position >= len(arguments) or arguments[position].is_list > is_list:
            self._next_argument = None
            return
        arg, self._next_argument = arguments[position], position + 1
        if arg.type_list_attr:
            self.attrs.setdefault(arg.type_list_attr, proto.AttrValue(list={"type": found}))
        if arg.number_attr:
            self.attrs.setdefault(arg.number_attr, proto.AttrValue(i=len(found)))
        if arg.type_attr and found:
            self.attrs.setdefault(arg.type_attr, proto.AttrValue(type=found[0]))


def described(op: Op) -> Described:
    if not op:
        raise InvalidArgumentError("the op is NULL")
    return Described(CContext.at(op.context), op.log.data.take(op.log.size))


def _entries(log: bytes) -> Iterator[tuple[Entry, str, bytes]]:
    end = 0
    while end < len(log):
        kind, name_size, size = _HEADER.unpack_from(log, end)
        start = end + _HEADER.size + name_size
        name, end = log[start - name_size : start].decode(errors="replace"), start + size
        yield Entry(kind), name, log[start:end]


def _attr_value(kind: Entry, data: bytes) -> Any:
    if kind == Entry.ATTR_VALUE:
        return proto.coerce(proto.AttrValue, data)
    if kind == Entry.STRING:
        return proto.AttrValue(s=data)
    if kind == Entry.SHAPE:
        lengths = None if len(data) == 1 else np.frombuffer(data, np.int64).tolist()
        shape = None if lengths is None else tuple(None if x < 0 else x for x in lengths)
        return proto.AttrValue(shape=tensor_proto.encode_shape(shape))
    if kind in _SINGLES:
        field, form = _SINGLES[kind]
        return proto.AttrValue(**{field: struct.unpack_from(form, data)[0]})
    field, dtype = _LISTS[kind]
    return proto.AttrValue(list={field: np.frombuffer(data, dtype).tolist()})
