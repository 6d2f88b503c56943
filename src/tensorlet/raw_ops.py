"""Every op, under the names and with the arguments of `tf.raw_ops`."""

from collections.abc import Callable
from typing import Any

from tensorlet.core.dispatch import raw as _raw


def __getattr__(name: str) -> Callable[..., Any]:
    return getattr(_raw, name)


def __dir__() -> list[str]:
    return dir(_raw)
