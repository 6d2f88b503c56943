"""The memory and time that the present run may take, for code that has no KernelContext."""

import os
import sys
from contextvars import ContextVar
from functools import cache

from tensorlet.core.context import KernelContext
from tensorlet.core.errors import ResourceExhaustedError

current_run: ContextVar[KernelContext | None] = ContextVar("current_run", default=None)


@cache
def physical_memory() -> int:
    """The machine's memory in bytes; 0 where the system does not tell."""
    try:
        return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    except (AttributeError, ValueError, OSError):
        return 0


def require_memory(nbytes: int, what: str = "the result") -> None:
    """Call this before making something whose size the op's shape rule cannot tell."""
    run = current_run.get()
    limit = (physical_memory() or sys.maxsize) if run is None else run.max_memory
    if nbytes > limit:
        raise ResourceExhaustedError(f"{what} takes {nbytes:,} bytes; the limit is {limit:,}")


def check_deadline() -> None:
    run = current_run.get()
    if run is not None:
        run.check_deadline()
