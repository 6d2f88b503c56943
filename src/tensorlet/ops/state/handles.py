"""What the ops that name a resource have in common."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.context import KernelContext
from tensorlet.core.errors import NotFoundError
from tensorlet.core.registry import Op
from tensorlet.core.resources import Cell, box, unbox
from tensorlet.core.spec import Array

ANONYMOUS = b"cd2c89b7-88b7-44c8-ad83-06c2a9158347"
"""The shared name that asks for a new resource on every run."""

_T = TypeVar("_T")


class NamedResource(Op):
    """An op that gives the session's resource of some name, and creates it on first use."""

    container: bytes
    shared_name: bytes

    needs_context = True
    is_handle = True

    def __post_init__(self) -> None:
        if self.shared_name == ANONYMOUS:
            self.is_handle = False  # type: ignore[misc]

    @property
    def resource_name(self) -> str:
        if self.shared_name in (b"", ANONYMOUS):
            return self.node_name
        return self.shared_name.decode(errors="backslashreplace")

    def find(self, context: KernelContext, kind: type[_T], create: Callable[[], _T]) -> _T:
        if self.shared_name == ANONYMOUS:
            return create()
        container = self.container.decode(errors="backslashreplace")
        return context.resources.get(container, self.resource_name, kind, create)


class _Carrier(bytes):
    """The name in an old string handle, which also keeps the resource itself."""

    resource: Any


def string_handle(container: bytes, name: bytes, resource: object) -> Array:
    """The handle of the V2 TensorArray ops: a container and a name."""
    carrier = _Carrier(name)
    carrier.resource = resource
    return np.fromiter([container, carrier], object, 2)


def reference_handle(container: bytes, name: bytes, resource: object) -> Array:
    """The handle of the oldest ops: a reference to a string handle."""
    cell = Cell(name.decode(errors="backslashreplace"), dtypes.string, (2,))
    cell.write(string_handle(container, name, resource), is_fresh=True)
    return box(cell)


def resolve(handle: Array, kind: type[_T]) -> _T:
    """The table, array or stack behind a handle of any age."""
    held = handle.flat[-1] if handle.size else None
    if isinstance(held, Cell) and held.dtype is dtypes.string and held.value is not None:
        parts = held.read()
        held = parts.flat[-1] if parts.size else None
    if isinstance(held, _Carrier):
        held = held.resource
    if isinstance(held, bytes):
        raise NotFoundError(f"there is no {kind.__name__} named {held!r}")
    return held if isinstance(held, kind) else unbox(box(held), kind)
