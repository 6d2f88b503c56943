"""What the ops that name a resource have in common."""

from collections.abc import Callable
from typing import TypeVar

from tensorlet.core.context import KernelContext
from tensorlet.core.registry import Op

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
        if not self.is_handle:
            return create()
        container = self.container.decode(errors="backslashreplace")
        return context.resources.get(container, self.resource_name, kind, create)
