"""Every op, under the names and with the arguments of `tf.raw_ops`."""

import typing as _typing  # A name of this module, such as Any, would hide the op.

from tensorlet.core.dispatch import raw as _raw


def __getattr__(name: str) -> _typing.Callable[..., _typing.Any]:
    return getattr(_raw, name)


def __dir__() -> list[str]:
    return dir(_raw)
