"""Cache keys under which eager calls find their kernels. None means: do not cache."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from tensorlet.core.dispatch import Symbol
from tensorlet.core.dtypes import DType
from tensorlet.core.shapes import TensorShape
from tensorlet.core.signature import OpSignature

_PLAIN = frozenset({bool, int, float, complex, str, bytes, type(None)})
_ONLY_INTEGERS = frozenset({int})
_ARRAYS = (np.ndarray, np.generic)
_LONGEST_LIST = 32


class _NoKeyError(Exception):
    """A value is too large or too unusual to be part of a key."""


def call_key(op_type: str, inputs: Sequence[Any], attrs: Mapping[str, Any] | None) -> Hashable:
    """Equal for calls that bind alike: the same op and attrs, on inputs of the same kinds."""
    try:
        key = [x.dtype.enum if isinstance(x, Symbol) else _input_kind(x) for x in inputs]
        if attrs:
            key += [(name, _attr_value(value)) for name, value in attrs.items()]
    except _NoKeyError:
        return None
    return op_type, *key


def attrs_key(signature: OpSignature, attrs: Mapping[str, Any]) -> Hashable:
    """Equal for bound calls that can share a kernel."""
    try:
        return signature, *[_attr_value(attrs[name]) for name in signature.attrs]
    except _NoKeyError:
        return None


def literal_key(value: Any) -> Hashable:
    """A number or a short list of integers, as a key from which its array can be made."""
    kind = type(value)
    # The two zeros are equal as keys, so only the positive one is.
    if kind is int or (kind is float and (value != 0 or math.copysign(1, value) > 0)):
        return value
    is_short = (kind is list or kind is tuple) and len(value) <= _LONGEST_LIST
    return tuple(value) if is_short and _ONLY_INTEGERS.issuperset(map(type, value)) else None


def _input_kind(value: Any) -> Hashable:
    if isinstance(value, Symbol):
        return value.dtype.enum
    kind: Any = type(value)
    if kind is int and not -(2**31) <= value < 2**31:
        raise _NoKeyError
    if kind in _PLAIN:
        return kind
    if isinstance(value, _ARRAYS) and not value.dtype.hasobject:
        # The length matters where an array stands for a list of tensors.
        dtype = value.dtype.name if value.dtype.kind == "V" else value.dtype.char
        return kind, dtype, value.shape[:1]
    if kind in (list, tuple) and len(value) <= _LONGEST_LIST:
        return tuple(map(_input_kind, value))
    raise _NoKeyError


def _attr_value(value: Any) -> Hashable:
    kind: Any = type(value)
    if kind in _PLAIN:
        return kind, value  # 1, 1.0 and True are equal, but not to an attr.
    if kind is DType:
        return value.enum
    if kind is TensorShape:
        return kind, value.dims
    if kind in (list, tuple) and len(value) <= _LONGEST_LIST:
        return tuple(map(_attr_value, value))
    raise _NoKeyError
