"""Builds `Example` records from plain values."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tensorlet.core import proto
from tensorlet.core.errors import InvalidTypeError, InvalidValueError
from tensorlet.formats.tensor_proto import as_bytes


def encode_example(features: Mapping[str, Any]) -> bytes:
    """A serialized `Example`. Each value is a number, a string, or a list or array of one kind."""
    if not isinstance(features, Mapping):
        raise InvalidTypeError(f"the features must be a mapping, not {type(features).__name__}")
    example = proto.Example()
    example.features.SetInParent()
    for name, value in features.items():
        if not isinstance(name, str):
            raise InvalidTypeError(f"a feature's name must be a str, not {name!r}")
        _fill(example.features.feature[name], name, value)
    return example.SerializeToString(deterministic=True)


def _fill(feature: Any, name: str, value: Any) -> None:
    array = np.asarray(value) if hasattr(value, "__array__") else np.array(value, object)
    items = array.ravel().tolist()
    if not items:
        # An empty list has no kind, and then a parser takes it as any.
        if array.dtype.kind in "fiub":
            (feature.float_list if array.dtype.kind == "f" else feature.int64_list).SetInParent()
    elif all(isinstance(item, str | bytes) for item in items):
        feature.bytes_list.value.extend(map(as_bytes, items))
    elif all(isinstance(item, int | np.integer | np.bool_) for item in items):
        try:
            feature.int64_list.value.extend(map(int, items))
        except ValueError:
            raise InvalidValueError(f"feature {name!r} holds an integer beyond int64") from None
    elif all(isinstance(item, int | float | np.integer | np.floating) for item in items):
        feature.float_list.value.extend(map(float, items))
    else:
        kinds = ", ".join(sorted({type(item).__name__ for item in items}))
        raise InvalidTypeError(f"feature {name!r} must hold numbers or strings, but holds {kinds}")
