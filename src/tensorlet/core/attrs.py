"""Attribute values.

Inside, an attr is an int, a float (rounded to float32), a bool, bytes, a DType, a TensorShape, a
read-only array, a FunctionRef, or a tuple of one of these. A string attr that must be one of a
few names, such as `padding`, is a `str`.
"""

import operator
import reprlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import field
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.conversion import frozen, to_array
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import Error, InvalidTypeError, InvalidValueError, listing
from tensorlet.core.shapes import TensorShape

REQUIRED: Any = ...
"""The default of an attr that has none."""


@dataclass(frozen=True)
class FunctionRef:
    """The value of a function attr."""

    name: str
    attrs: Mapping[str, Any] = field(default_factory=dict, hash=False)
    function: Any = field(default=None, compare=False, repr=False)
    """The Function itself, once a graph or context has looked the name up."""


@dataclass(frozen=True)
class AttrDef:
    """One attr of an op."""

    name: str
    kind: str
    """One of int, float, bool, string, type, shape, tensor and func."""
    is_list: bool = False
    default: Any = REQUIRED
    allowed: tuple[Any, ...] = ()
    minimum: int | None = None
    """The least value of an int, or the least length of a list."""

    def normalize(self, value: Any) -> Any:
        """`value` in its inner form, checked against this definition."""
        try:
            result = self._convert(value)
        except (TypeError, ValueError, OverflowError) as error:
            wanted = f"list({self.kind})" if self.is_list else self.kind
            cause = f": {error}" if isinstance(error, Error) else ""
            raise InvalidTypeError(
                f"attr {self.name!r} takes {wanted}, not {reprlib.repr(value)}{cause}"
            ) from None
        self.check(result)
        return result

    def check(self, value: Any) -> None:
        if self.minimum is not None:
            measure, what = (len(value), "the length of ") if self.is_list else (value, "")
            if measure < self.minimum:
                raise InvalidValueError(
                    f"{what}attr {self.name!r} must be at least {self.minimum}, but is {measure}"
                )
        if self.allowed:
            for item in value if self.is_list else (value,):
                if item not in self.allowed:
                    failure = InvalidTypeError if self.kind == "type" else InvalidValueError
                    raise failure(
                        f"attr {self.name!r} cannot be {str(item)!r}; "
                        f"it takes {listing(map(str, self.allowed), limit=40)}"
                    )

    def _convert(self, value: Any) -> Any:
        is_choice = self.kind == "string" and self.allowed
        convert = _to_choice if is_choice else _CONVERTERS[self.kind]
        if not self.is_list:
            return convert(value)
        if isinstance(value, str | bytes) or not isinstance(value, Iterable):
            raise TypeError
        return tuple(map(convert, value))


def _to_int(value: Any) -> int:
    number = operator.index(value)
    if isinstance(value, bool) or not -(2**63) <= number < 2**63:
        raise TypeError
    return number


def _to_float(value: Any) -> float:
    if isinstance(value, str | bytes):
        raise TypeError
    with np.errstate(over="ignore"):
        return float(np.float32(float(value)))


def _to_bool(value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError
    return bool(value)


def _to_bytes(value: Any) -> bytes:
    return value.encode() if isinstance(value, str) else bytes(memoryview(value))


def _to_choice(value: Any) -> str:
    return _to_bytes(value).decode(errors="replace")


def _to_tensor(value: Any) -> Any:
    is_boxed = isinstance(value, np.ndarray) and value.dtype == object and value.size == 1
    if is_boxed and not isinstance(value.item(), bytes | str):
        return value  # a captured resource
    return frozen(to_array(value))


def _to_function(value: Any) -> FunctionRef:
    if isinstance(value, FunctionRef):
        return value
    if isinstance(value, str):
        return FunctionRef(value)
    if not _is_function(value):
        raise TypeError
    return FunctionRef(value.name, function=value)


def _is_function(value: Any) -> bool:
    return hasattr(type(value), "definition")


_CONVERTERS: dict[str, Callable[[Any], Any]] = {
    "int": _to_int,
    "float": _to_float,
    "bool": _to_bool,
    "string": _to_bytes,
    "type": dtypes.as_dtype,
    "shape": TensorShape,
    "tensor": _to_tensor,
    "func": _to_function,
}

_KIND_BY_TYPE: tuple[tuple[Any, str], ...] = (
    (bool | np.bool_, "bool"),
    (int | np.integer, "int"),
    (float | np.floating, "float"),
    (str | bytes, "string"),
    (DType | np.dtype | type, "type"),
    (TensorShape, "shape"),
    (FunctionRef, "func"),
)


def kind_of(value: Any) -> str:
    """The kind of attr that a single Python value stands for."""
    for types, kind in _KIND_BY_TYPE:
        if isinstance(value, types):
            return kind
    return "func" if _is_function(value) else "tensor"


def normalize_undeclared(name: str, value: Any) -> Any:
    """The inner form of an attr that no signature describes, going by its Python type."""
    if not isinstance(value, list | tuple):
        return AttrDef(name, kind_of(value)).normalize(value)
    kinds = {kind_of(item) for item in value}
    kind = "float" if "float" in kinds else min(kinds, default="int")
    return AttrDef(name, kind, is_list=True).normalize(value)


def to_public(value: Any) -> Any:
    """The form that `get_attr` returns."""
    if isinstance(value, tuple):
        return [to_public(item) for item in value]
    return value.encode() if isinstance(value, str) else value


def read_attr_value(message: Any, read_tensor: Callable[[Any], Any]) -> Any:
    """The inner form of an AttrValue message; strings are always bytes here."""
    field_name = message.WhichOneof("value")
    if field_name is None:
        return ()
    if field_name != "list":
        return _read_item(field_name, getattr(message, field_name), read_tensor)
    return tuple(
        _read_item(descriptor.name, item, read_tensor)
        for descriptor, items in message.list.ListFields()
        for item in items
    )


def _read_item(field_name: str, item: Any, read_tensor: Callable[[Any], Any]) -> Any:
    match field_name:
        case "type":
            return dtypes.as_dtype(item) if item else None
        case "shape":
            return TensorShape(None if item.unknown_rank else [dim.size for dim in item.dim])
        case "tensor":
            return read_tensor(item)
        case "func":
            attrs = {name: read_attr_value(item.attr[name], read_tensor) for name in item.attr}
            return FunctionRef(item.name, attrs)
    return item
