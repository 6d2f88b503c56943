"""Converts attrs between their inner form and AttrValue messages."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.attrs import AttrDef, FunctionRef, kind_of, read_attr_value
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import Error, InvalidArgumentError, UnimplementedError
from tensorlet.formats import tensor_proto

_FIELD_OF_KIND = {
    "int": "i",
    "float": "f",
    "bool": "b",
    "string": "s",
    "type": "type",
    "shape": "shape",
    "tensor": "tensor",
    "func": "func",
}


@dataclass(frozen=True)
class OpaqueAttr:
    """An attr that we cannot read, kept so that it survives export."""

    serialized: bytes
    reason: str


def decode_declared(definition: AttrDef, message: Any, template: Mapping[str, Any]) -> Any:
    """The value of an attr that a signature describes. `template` fills in placeholders."""
    field = message.WhichOneof("value")
    if field == "placeholder":
        return definition.normalize(_template_value(message, template))
    if not _has_declared_kind(definition, message, field):
        wanted = f"list({definition.kind})" if definition.is_list else definition.kind
        raise InvalidArgumentError(f"attr {definition.name!r} must hold a value of kind {wanted}")
    try:
        value = _decode(message, field, template)
    except UnimplementedError as error:
        return OpaqueAttr(message.SerializeToString(), error.message)
    except Error as error:
        raise error.within(f"attr {definition.name!r}") from None
    if definition.kind == "type":
        if any(item is None for item in (value if definition.is_list else (value,))):
            raise InvalidArgumentError(f"attr {definition.name!r} holds no dtype")
        # Other versions of TensorFlow allow other dtypes, so the catalogue's list does not bind.
        return value
    if definition.allowed:
        return definition.normalize(value)
    definition.check(value)
    return value


def decode_undeclared(message: Any, template: Mapping[str, Any]) -> Any:
    """The value of an attr that nothing describes. It never fails."""
    try:
        return _decode(message, message.WhichOneof("value"), template)
    except Error as error:
        return OpaqueAttr(message.SerializeToString(), error.message)


def _has_declared_kind(definition: AttrDef, message: Any, field: str | None) -> bool:
    wanted = _FIELD_OF_KIND.get(definition.kind)
    if not definition.is_list:
        return field == wanted
    return field in ("list", None) and all(f.name == wanted for f, _ in message.list.ListFields())


def _decode(message: Any, field: str | None, template: Mapping[str, Any]) -> Any:
    if field == "placeholder":
        return _template_value(message, template)
    if field == "func":
        return _decode_function(message.func, template)
    if field == "list" and message.list.func:
        return tuple(_decode_function(item, template) for item in message.list.func)
    return read_attr_value(message, tensor_proto.decode_tensor)


def _decode_function(message: Any, template: Mapping[str, Any]) -> FunctionRef:
    attrs = {name: decode_undeclared(message.attr[name], template) for name in message.attr}
    return FunctionRef(message.name, attrs)


def _template_value(message: Any, template: Mapping[str, Any]) -> Any:
    if message.placeholder not in template:
        raise InvalidArgumentError(f"nothing gives a value for ${message.placeholder}")
    return template[message.placeholder]


def function_refs(value: Any) -> list[FunctionRef]:
    """The functions that an attr names, those in their own attrs too."""
    if isinstance(value, FunctionRef):
        return [value, *(ref for item in value.attrs.values() for ref in function_refs(item))]
    if isinstance(value, tuple) and value and isinstance(value[0], FunctionRef):
        return [ref for item in value for ref in function_refs(item)]
    return []


def with_functions(value: Any, library: Mapping[str, Any]) -> Any:
    """The attr, with each function that it names looked up in `library`, if it is there."""
    if isinstance(value, tuple) and value and isinstance(value[0], FunctionRef):
        return tuple(with_functions(item, library) for item in value)
    if not isinstance(value, FunctionRef):
        return value
    attrs = {name: with_functions(item, library) for name, item in value.attrs.items()}
    function = library.get(value.name) if value.function is None else value.function
    return replace(value, attrs=attrs, function=function and function.instantiate(attrs))


def encode(value: Any, message: Any, tensor_dtype: DType | None = None) -> None:
    """Fills an AttrValue. `tensor_dtype` tells a quantised tensor from one of plain integers."""
    if isinstance(value, OpaqueAttr):
        message.MergeFromString(value.serialized)
    elif value is None:
        message.type = 0
    elif isinstance(value, tuple):
        message.list.SetInParent()
        for item in value:
            _append(item, message.list)
    else:
        field = _FIELD_OF_KIND[kind_of(value)]
        if field in ("shape", "tensor", "func"):
            _fill(field, value, getattr(message, field), tensor_dtype)
        else:
            setattr(message, field, _plain(value))


def _append(item: Any, message: Any) -> None:
    field = "type" if item is None else _FIELD_OF_KIND[kind_of(item)]
    if field in ("shape", "tensor", "func"):
        _fill(field, item, getattr(message, field).add())
    else:
        getattr(message, field).append(0 if item is None else _plain(item))


def _plain(value: Any) -> Any:
    if isinstance(value, DType):
        return value.enum
    return value.encode() if isinstance(value, str) else value


def _fill(field: str, value: Any, message: Any, tensor_dtype: DType | None = None) -> None:
    if field == "shape":
        tensor_proto.encode_shape(value.dims, message)
    elif field == "tensor":
        tensor_proto.encode_tensor(value, tensor_dtype or dtypes.of_numpy(value.dtype), message)
    else:
        message.SetInParent()
        message.name = value.name
        for name, item in value.attrs.items():
            encode(item, message.attr[name])
