"""Protobuf messages such as `GraphDef`, `SavedModel` and `Example`.

They have the wire and text forms of TensorFlow's messages of the same names, but are different
classes: pass them to TensorFlow as bytes.
"""

from typing import Any as _Any

from tensorlet.core import proto as _proto


def __getattr__(name: str) -> _Any:
    if not name[:1].isupper():
        raise AttributeError(f"there is no message named {name!r}")
    return getattr(_proto, name)


def __dir__() -> list[str]:
    return _proto.message_names()
