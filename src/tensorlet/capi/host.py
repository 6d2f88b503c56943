"""Turns a Python function into one that the shim can call.

The shim passes a status and the other arguments' words. The function's annotations say what each
word means. No exception gets past this module but Ctrl-C, which the shim handles.
"""

import importlib
import struct
from collections.abc import Callable
from types import NoneType, UnionType
from typing import Any, get_args

from tensorlet.capi.handles import Handle
from tensorlet.capi.shim import services
from tensorlet.capi.shim.memory import Address
from tensorlet.capi.values import text_at
from tensorlet.core.errors import (
    Error,
    FailedPreconditionError,
    InternalError,
    InvalidArgumentError,
    ResourceExhaustedError,
)

_AS_THEY_ARE = ("eager.execute", "sessions.run_session", "values.numpy_parts")
"""The shim calls these with Python objects."""


def attach(service_table: int, fingerprint: int) -> Callable[[str], Any]:
    if fingerprint != services.fingerprint():
        raise FailedPreconditionError(
            "this library is from another version of tensorlet; run `tensorlet c-library` again"
        )
    services.bind(service_table)
    return resolve


def resolve(path: str) -> Callable[..., Any]:
    function = find(path)
    return function if path in _AS_THEY_ARE else _adapted(function, path.partition(".")[2])


def find(path: str) -> Callable[..., Any]:
    module, _, name = path.partition(".")
    return getattr(importlib.import_module(f"{__package__}.{module}"), name)


def readers(function: Callable[..., Any]) -> list[tuple[str, Callable[..., Any]]]:
    """For each parameter, the `struct` format of its words and what makes its value of them."""
    kinds = function.__annotations__
    return [_reader(kind) for name, kind in kinds.items() if name != "return"]


def _reader(kind: Any) -> tuple[str, Callable[..., Any]]:
    if isinstance(kind, UnionType):
        (read,) = [_reader(item)[1] for item in get_args(kind) if item is not NoneType]
        return "q", lambda word: read(word) if word else None
    if kind is float:
        return "f4x", float
    if kind is str:
        return "q", text_at
    if hasattr(kind, "from_pair"):
        return "16s", kind.from_pair
    assert kind in (int, bool) or issubclass(kind, Handle | Address)
    return "q", getattr(kind, "at", kind)


def _adapted(function: Callable[..., Any], name: str) -> Callable[[int, bytes], int | None]:
    parameters = readers(function)
    unpack = struct.Struct("<" + "".join(form for form, _ in parameters)).unpack
    reads = [read for _, read in parameters]

    def call(status: int, words: bytes) -> int | None:
        arguments: list[Any] = []
        try:
            for read, word in zip(reads, unpack(words)):
                arguments.append(read(word))
            result = function(*arguments)
            return result.keep() if isinstance(result, Handle) else result or 0
        except Exception as failure:
            owner = arguments[0] if arguments and not status else None
            error = as_error(failure)
            if not (isinstance(owner, Handle) and owner.take_error(error)):
                report(status, error if status else error.within(name))
            return None

    return call


def as_error(failure: Exception) -> Error:
    if isinstance(failure, Error):
        return failure
    if isinstance(failure, MemoryError):
        return ResourceExhaustedError("there is not enough memory")
    if isinstance(failure, ValueError):  # Such as protobuf's, for a number that fits no field.
        return InvalidArgumentError(str(failure))
    return InternalError(f"a fault in tensorlet ({type(failure).__name__}: {failure})")


def report(status: int, failure: Exception) -> None:
    error = as_error(failure)
    services.native.report(status, int(error.code), str(error).encode(errors="backslashreplace"))
