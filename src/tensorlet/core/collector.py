"""Keeps Python's cycle collector out of work that makes many objects which live on.

Left alone, it scans a growing graph again and again. Here it rests during such work, whose objects
then count as old without a scan. It would never learn how many those are, so the full collections
that free dropped models and plans are started here too, by its own rule: once the heap has grown.
"""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from tensorlet.core.forking import delaying_fork

_MANY_OBJECTS = 2000
_RECENT_BLOCKS = 5
"""Loading a model and planning its first run take up to this many; what they made is in use."""
_ALLOCATIONS_PER_NEW_OBJECT = 10
"""With two or three allocations to an object, the heap has then grown by a quarter."""

_unscanned: list[int] = []
"""How many objects each large block has left since the last full collection here."""


@contextmanager
def bulk_work() -> Iterator[None]:
    """For loading and planning. A fork in another thread waits for the end of the block.

    Only the block that turned the collector off turns it on, so blocks that overlap in several
    threads cannot keep it off for good.
    """
    with delaying_fork():
        if not (gc.isenabled() and gc.get_threshold()[0]):
            yield
            return
        try:
            gc.disable()
            _collect_if_due()
            yield
        finally:
            try:
                _age_new_objects()
            finally:
                gc.enable()


def _collect_if_due() -> None:
    earlier = sum(_unscanned[:-_RECENT_BLOCKS])
    if earlier and earlier * _ALLOCATIONS_PER_NEW_OBJECT > sys.getallocatedblocks():
        _unscanned.clear()
        gc.collect()


def _age_new_objects() -> None:
    count = gc.get_count()[0]
    if count >= _MANY_OBJECTS:
        _unscanned.append(count)
        if not gc.get_freeze_count():  # What the program has frozen must stay so.
            gc.freeze()
            gc.unfreeze()
