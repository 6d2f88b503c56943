"""Keeps Python's cycle collector out of work that makes many objects which live on."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

from tensorlet.core.forking import delaying_fork


@contextmanager
def bulk_work() -> Iterator[None]:
    """For loading and planning. The collector would scan a growing graph again and again.

    Only the block that turned it off turns it on, so blocks that overlap in several threads cannot
    keep it off for good. A fork waits for the end of the block.
    """
    with delaying_fork():
        was_enabled = gc.isenabled()
        try:
            if was_enabled:
                gc.disable()
            yield
        finally:
            if was_enabled:
                gc.enable()
