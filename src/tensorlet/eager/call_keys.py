"""Cache keys under which eager calls find their kernels. None means: do not cache."""

import math
from collections.abc import Hashable, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from tensorlet.core.dispatch import Symbol
from tensorlet.core.dtypes import DType
from tensorlet.core.shapes import TensorShape
from tensorlet.core.signature import OpSignature
from tensorlet.eager.tensor import Tensor

_EXACT = frozenset({bool, int, str, bytes, type(None)})
_PLAIN = _EXACT | {float, complex}
_ONLY_INTEGERS = frozenset({int})
_LISTS = frozenset({list, tuple})
_ARRAYS = (np.ndarray, np.generic)
_LONGEST_LIST = 32


class _NoKeyError(Exception):
    """A value is too large or too unusual to be part of a key."""


def call_key(op_type: str, inputs: Sequence[Any], attrs: Mapping[str, Any] | None) -> Hashable:
    """Equal for calls that bind alike: the same op and attrs, on inputs of the same kinds."""
    key: list[Any] = [op_type]
    try:
        for x in inputs:
            key.append(x.dtype.enum if type(x) is Tensor else _input_kind(x))
        if attrs:
            for name, value in attrs.items():
                kind = type(value)
                key += name, kind, value if kind in _EXACT else _attr_value(value)
    except _NoKeyError:
        return None
    return tuple(key)


def attrs_key(signature: OpSignature, attrs: Mapping[str, Any]) -> Hashable:
    """Equal for bound calls that can share a kernel."""
    try:
        return signature, *[_attr_value(attrs[name]) for name in signature.attrs]
    except _NoKeyError:
        return None


def literal_key(value: Any) -> Hashable:
    """A number, a text, or a few integers or pairs of them, as a key that gives its array."""
    kind = type(value)
    # The two zeros are equal as keys, so only the positive one is.
    if kind is int or (kind is float and (value != 0 or math.copysign(1, value) > 0)):
        return value
    if kind is list or kind is tuple:
        if len(value) > _LONGEST_LIST:
            return None
        if _ONLY_INTEGERS.issuperset(map(type, value)):
            return tuple(value)
        are_pairs = _LISTS.issuperset(map(type, value)) and set(map(len, value)) == {2}
        is_plain = are_pairs and _ONLY_INTEGERS.issuperset(map(type, chain(*value)))
        return tuple(map(tuple, value)) if is_plain else None
    is_short_text = (kind is str or kind is bytes) and len(value) <= _LONGEST_LIST
    return value if is_short_text or kind is bool else None


def _input_kind(value: Any) -> Hashable:
    kind: Any = type(value)
    if kind in _PLAIN:
        if kind is int and not -(2**31) <= value < 2**31:
            raise _NoKeyError
        return kind
    if (kind is list or kind is tuple) and len(value) <= _LONGEST_LIST:
        kinds: list[Any] = []
        for x in value:
            if type(x) is int and -(2**31) <= x < 2**31:
                kinds.append(int)
            else:
                kinds.append(x.dtype.enum if type(x) is Tensor else _input_kind(x))
        return tuple(kinds)
    if isinstance(value, Symbol) and value.graph is None:
        return value.dtype.enum
    if isinstance(value, _ARRAYS) and not value.dtype.hasobject:
        # The length matters where an array stands for a list of tensors.
        dtype = value.dtype.name if value.dtype.kind == "V" else value.dtype.char
        return kind, dtype, value.shape[:1]
    raise _NoKeyError


def _attr_value(value: Any) -> Hashable:
    kind: Any = type(value)
    if kind is DType:
        return value.enum
    if (kind is list or kind is tuple) and len(value) <= _LONGEST_LIST:
        for x in value:
            if type(x) is not int:
                return tuple(map(_attr_value, value))
        return list, *value
    if kind in _PLAIN:
        # 1, 1.0 and True are equal, as are the two zeros, but not to an attr.
        return kind, value, kind is float and math.copysign(1, value)
    if kind is TensorShape:
        return kind, value.dims
    raise _NoKeyError
