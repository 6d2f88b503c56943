"""The Python objects that a client holds pointers to. A pointer is the object's own address."""

import gc
from typing import ClassVar, Self

from tensorlet.core.errors import Error, InvalidArgumentError


class Handle:
    """It lives from when a function returns it until it is deleted."""

    c_name: ClassVar[str]

    @classmethod
    def at(cls, address: int) -> Self:
        found = live.get(address)
        if not isinstance(found, cls):
            state = "is not valid, or has been deleted" if address else "is NULL"
            raise InvalidArgumentError(f"a {cls.c_name} {state}")
        return found

    def keep(self) -> int:
        live[id(self)] = self
        return id(self)

    def release(self) -> bool:
        """Called as it is deleted. True if that leaves much memory in reference cycles."""
        return False

    def take_error(self, error: Error) -> bool:
        """Offered the failure of a function that has this as its first argument, and no status."""
        return False


live: dict[int, Handle] = {}


def delete(address: int) -> None:
    if address in live and live.pop(address).release():
        gc.collect()
