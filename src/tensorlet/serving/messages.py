"""The message classes of TensorFlow Serving's API, by name (`messages.PredictRequest`)."""

from typing import Any

from tensorlet.core import proto


def __getattr__(name: str) -> Any:
    if not name[:1].isupper():
        raise AttributeError(f"there is no message named {name!r}")
    globals()[name] = proto.find(f"tensorflow.serving.{name}")
    return globals()[name]
