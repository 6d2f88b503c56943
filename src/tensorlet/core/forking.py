"""Makes `fork` wait for work in other threads that a child could not recover from.

That is loading, planning, and any import that our code has begun: a module's lock stays held for
ever in a child, if the thread that held it is not the one that forked.
"""

import _imp
import os
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

_LONGEST_WAIT_SECONDS = 30
"""The busy thread may be waiting for the one that forks."""
_POLLING_SECONDS = 0.001

_counting = threading.RLock()
_busy: Counter[int] = Counter()
"""For each thread, how many `delaying_fork` blocks it is in."""
_locks: list[Any] = [_counting]


@contextmanager
def delaying_fork() -> Iterator[None]:
    """A fork in another thread waits for the end of this block."""
    thread = threading.get_ident()
    depth = _busy[thread]
    try:
        with _counting:
            _busy[thread] = depth + 1
        yield
    finally:
        with _counting:
            _busy[thread] = depth
            if not depth:
                del _busy[thread]


def hold_during_fork(lock: Any) -> None:
    """Has each fork take this lock, once the other threads have left their blocks."""
    with _counting:
        _locks.append(lock)


def _imports_for_us(frame: FrameType | None) -> bool:
    is_importing = False
    while frame is not None:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if is_importing and package == "tensorlet":
            return True
        is_importing = is_importing or frame.f_code.co_filename.startswith("<frozen importlib")
        frame = frame.f_back
    return False


def _others_are_busy() -> bool:
    this = threading.get_ident()
    return any(
        thread != this and (thread in _busy or _imports_for_us(frame))
        for thread, frame in sys._current_frames().items()
    )


def _before_fork() -> None:
    deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
    while True:
        while _others_are_busy() and time.monotonic() < deadline:
            time.sleep(_POLLING_SECONDS)
        for lock in _locks:
            lock.acquire()
        _imp.acquire_lock()  # Now no block and no import can begin, so a second look is final.
        if not _others_are_busy() or time.monotonic() >= deadline:
            return
        _after_fork()


def _after_fork() -> None:
    _imp.release_lock()
    for lock in reversed(_locks):
        lock.release()


def _after_fork_in_child() -> None:
    for thread in _busy.keys() - {threading.get_ident()}:
        del _busy[thread]
    _after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork_in_child
    )
