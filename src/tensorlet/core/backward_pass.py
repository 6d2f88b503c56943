"""Tells gradient rules which differentiation they are part of."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_current: ContextVar[str] = ContextVar("backward_pass", default="")


@contextmanager
def backward_pass() -> Iterator[None]:
    """Marks one differentiation. One inside it, as for the body of a loop, is the same one."""
    token = _current.set(_current.get() or f"gradients_{os.urandom(16).hex()}")
    try:
        yield
    finally:
        _current.reset(token)


def backward_pass_name() -> str:
    """A name that no other differentiation has, in this process or in a saved graph."""
    return _current.get()
