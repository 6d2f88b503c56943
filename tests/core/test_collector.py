import gc
import sys
import threading
import weakref

import pytest

from tensorlet.core.collector import bulk_work


def test_the_collector_is_off_within_and_as_it_was_after():
    with pytest.raises(KeyError), bulk_work():
        with bulk_work():
            pass
        assert not gc.isenabled()
        raise KeyError
    assert gc.isenabled()
    gc.disable()
    try:
        with bulk_work():
            pass
        assert not gc.isenabled()
    finally:
        gc.enable()


def test_blocks_that_overlap_in_threads_leave_it_on():
    has_entered, may_leave = threading.Event(), threading.Event()

    def work():
        with bulk_work():
            has_entered.set()
            may_leave.wait()

    thread = threading.Thread(target=work)
    with bulk_work():
        thread.start()
        has_entered.wait()
    was_on_between = gc.isenabled()
    may_leave.set()
    thread.join()
    assert was_on_between and gc.isenabled()


class Cycle:
    def __init__(self, size):
        self.parts = [[self] for _ in range(size)]


def test_what_earlier_blocks_made_is_freed_in_time():
    size = sys.getallocatedblocks() // 20
    made = []
    for _ in range(30):
        with bulk_work():
            held = Cycle(size)
        made.append(weakref.ref(held))
    assert sum(ref() is not None for ref in made) <= 12


def test_frozen_objects_stay_frozen():
    gc.freeze()
    try:
        with bulk_work():
            held = Cycle(5000)
        assert gc.get_freeze_count() > len(held.parts)
    finally:
        gc.unfreeze()
