"""The memory and time that the present run or load may take, for code that has no KernelContext."""

import math
import sys
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from operator import length_hint
from typing import Any

import numpy as np

from tensorlet.core.context import KernelContext
from tensorlet.core.errors import DeadlineExceededError, InvalidValueError, ResourceExhaustedError
from tensorlet.core.machine import usable_memory

TOTAL_PER_RESULT = 16
"""All that a run or a load holds at once may be this many times `max_memory`..."""
LEAST_TOTAL = 256 << 20
"""...or this many bytes, whichever is more."""
_SMALLEST_COUNTED = 1 << 10
_MOST_WHILE_FOLDING = 1 << 20

current_run: ContextVar[KernelContext | None] = ContextVar("current_run", default=None)
_current_ledger: "ContextVar[_Ledger | None]" = ContextVar("ledger", default=None)
_building_check: ContextVar[Callable[[], None] | None] = ContextVar("building", default=None)
_ceiling: ContextVar[int] = ContextVar("ceiling", default=sys.maxsize)


def require_memory(nbytes: int, what: str = "the result") -> None:
    """Call this before making something whose size the op's shape rule cannot tell."""
    run = current_run.get()
    limit = (usable_memory() or sys.maxsize) if run is None else run.max_memory
    limit = min(limit, _ceiling.get())
    if nbytes > limit:
        raise ResourceExhaustedError(f"{what} takes {nbytes:,} bytes; the limit is {limit:,}")


def folding() -> AbstractContextManager[None]:
    """For work on constants that no run has asked for yet: it is refused unless it is small."""
    return _holding(_ceiling, _MOST_WHILE_FOLDING)


def check_deadline() -> None:
    run = current_run.get()
    if run is not None:
        run.check_deadline()


def check_building_deadline() -> None:
    """Call this often while a model is read, or a plan is made."""
    check = _building_check.get()
    if check is not None:
        check()


@contextmanager
def loading_within(timeout: float | None) -> Iterator[None]:
    if timeout is None:
        yield
        return
    if not (isinstance(timeout, int | float) and timeout >= 0):
        raise InvalidValueError(f"timeout must be a number of seconds, not {timeout!r}")
    deadline = time.monotonic() + timeout

    def check() -> None:
        if time.monotonic() > deadline:
            raise DeadlineExceededError(f"loading took longer than its {timeout} s")

    with _holding(_building_check, check):
        yield
    check()  # A loader may have taken the error for a fault in a part that it can do without.


@contextmanager
def planning_for_at_least(seconds: float) -> Iterator[None]:
    """Only after these seconds does the run's timeout stop the block."""
    start = time.monotonic()

    def check() -> None:
        if time.monotonic() - start > seconds:
            check_deadline()

    with _holding(_building_check, _building_check.get() or check):
        yield


class _Ledger:
    def __init__(self, max_memory: int) -> None:
        self.limit = max(TOTAL_PER_RESULT * max_memory, LEAST_TOTAL)
        self.total = 0
        self._alive: dict[int, weakref.ref[Any]] = {}

    def add(self, nbytes: int, what: str) -> None:
        if self.total + nbytes > self.limit:
            raise ResourceExhaustedError(
                f"with {what}, the model holds {self.total + nbytes:,} bytes at once;"
                f" the limit that follows from max_memory is {self.limit:,}"
            )
        self.total += nbytes

    def follow(self, array: np.ndarray[Any, Any], inputs: Sequence[Any]) -> None:
        """Counts the memory of a result for as long as it lives, unless it is an input's."""
        nbytes = 0
        if array.dtype.hasobject and array.size and isinstance(array.flat[0], bytes):
            # A string that is there many times counts each time, as it would in any op's result.
            # Variants have no length, and lie among empty strings where some are still unset.
            nbytes = sum(map(length_hint, array.flat))
            require_memory(nbytes, "the text of a result")
        array = _owner(array)
        nbytes += array.nbytes
        key = id(array)
        if nbytes < _SMALLEST_COUNTED or array.base is not None or key in self._alive:
            return
        if any(_owner(source) is array for source in inputs):
            return

        def release(_: object) -> None:
            self.total -= nbytes
            del self._alive[key]

        self.add(nbytes, f"a result of {nbytes:,} bytes")
        self._alive[key] = weakref.ref(array, release)

    def close(self) -> None:
        self._alive.clear()


def _owner(array: Any) -> Any:
    while isinstance(getattr(array, "base", None), np.ndarray):
        array = array.base
    return array


def is_metered() -> bool:
    return _current_ledger.get() is not None


@contextmanager
def metered(max_memory: int | None) -> Iterator[None]:
    """Bounds the total of what the block's ops and loaders make."""
    if max_memory is None:
        yield
        return
    if not (hasattr(max_memory, "__index__") and max_memory > 0):
        raise InvalidValueError(f"max_memory must be a positive integer, not {max_memory!r}")
    ledger = _Ledger(int(max_memory))
    try:
        with _holding(_current_ledger, ledger):
            yield
    finally:
        ledger.close()


def require_text(parts: Sequence[np.ndarray[Any, Any]], copies: int = 1, extra: int = 0) -> None:
    """Call this before making `copies` of the strings of `parts`, broadcast, and `extra` bytes."""
    if is_metered() or _ceiling.get() < sys.maxsize:
        count = math.prod(np.broadcast_shapes(*(part.shape for part in parts)))
        nbytes = sum(sum(map(len, part.flat)) * (count // part.size) for part in parts if count)
        require_memory(copies * nbytes + extra, "the text of its result")


def memory_left() -> int:
    ledger = _current_ledger.get()
    return sys.maxsize if ledger is None else ledger.limit - ledger.total


def require_working_memory(nbytes: int) -> None:
    """Call this before making a temporary array that may be far larger than inputs and results."""
    limit = min(memory_left(), usable_memory() or sys.maxsize, _ceiling.get())
    if nbytes > limit:
        raise ResourceExhaustedError(
            f"it needs {nbytes:,} bytes to work in; the limit is {limit:,}"
        )


def reserve_memory(nbytes: int, what: str) -> None:
    """Call this before a loader makes more of something than the file holds."""
    ledger = _current_ledger.get()
    if ledger is not None:
        ledger.add(nbytes, what)
    elif nbytes > (limit := usable_memory() or sys.maxsize):
        raise ResourceExhaustedError(f"{what} takes {nbytes:,} bytes; the limit is {limit:,}")


def allow_memory(nbytes: int) -> None:
    """Raises the total, for what is in proportion to data that the model really holds."""
    ledger = _current_ledger.get()
    if ledger is not None:
        ledger.limit += nbytes


def count_results(results: Iterable[Any], inputs: Sequence[Any]) -> None:
    ledger = _current_ledger.get()
    for array in results:
        if ledger is not None and isinstance(array, np.ndarray):
            ledger.follow(array, inputs)


def run_counted(step: Callable[..., Any], context: KernelContext, inputs: Sequence[Any]) -> Any:
    """An observer for a plan's steps."""
    results = step(context, inputs)
    count_results(results, inputs)
    return results


@contextmanager
def _holding(variable: ContextVar[Any], value: Any) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
