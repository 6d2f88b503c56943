"""Makes `fork` wait for work in other threads that a child could not recover from.

Loading and planning import modules and fill cached properties. Python guards both with locks that
stay held for ever in a child, if the thread that held them is not the one that forked.
"""

import os
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_LONGEST_WAIT_SECONDS = 30
"""The busy thread may be waiting for the one that forks."""

_changed = threading.Condition()
_busy: Counter[int] = Counter()
"""For each thread, how many `delaying_fork` blocks it is in."""
_locks: list[Any] = []


@contextmanager
def delaying_fork() -> Iterator[None]:
    """A fork in another thread waits for the end of this block."""
    thread = threading.get_ident()
    depth = _busy[thread]
    try:
        with _changed:
            _busy[thread] = depth + 1
        yield
    finally:
        with _changed:
            _busy[thread] = depth
            if not depth:
                del _busy[thread]
                _changed.notify_all()


def hold_during_fork(lock: Any) -> None:
    """Has each fork take this lock, once the other threads have left their blocks."""
    with _changed:
        _locks.append(lock)


def _before_fork() -> None:
    _changed.acquire()
    _changed.wait_for(lambda: _busy.keys() <= {threading.get_ident()}, _LONGEST_WAIT_SECONDS)
    for lock in _locks:
        lock.acquire()


def _after_fork() -> None:
    for lock in _locks:
        lock.release()
    _changed.release()


def _after_fork_in_child() -> None:
    for thread in _busy.keys() - {threading.get_ident()}:
        del _busy[thread]
    _after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork_in_child
    )
