import threading
from unittest import mock

from tensorlet import raw_ops as raw
from tensorlet.runtime.native import crowding
from tests.support.engines import assert_compiles_right, normal

MILLISECOND = 1_000_000


def usable_after(looks, threads=8):
    """Each look finds that one thread has run and waited for so many more milliseconds."""
    watch, totals, found = crowding.Crowding(threads), (0, 0), []
    for look in [(0, 0), *looks]:
        totals = tuple(total + more * MILLISECOND for total, more in zip(totals, look))
        with mock.patch.object(crowding, "scheduled_nanoseconds", return_value=totals):
            watch.look([1])
        found.append(watch.usable)
    return found[1:]


def test_threads_go_while_they_wait_and_come_back_when_it_is_calm():
    assert usable_after([(60, 5), (60, 60), (60, 600), (60, 600)]) == [8, 4, 1, 1]
    assert usable_after([(60, 50), *[(60, 0)] * 8]) == [4, 4, 4, 4, 5, 6, 7, 8, 8]


def test_a_short_wait_is_weighed_against_enough_work():
    assert usable_after([(2, 8), (20, 0), (40, 0)]) == [8, 8, 8]


def test_a_system_that_does_not_tell_keeps_all_threads():
    assert crowding.scheduled_nanoseconds(-1) == (0, 0)
    assert usable_after([(0, 0)] * 3) == [8, 8, 8]


def test_the_times_of_this_thread_never_fall():
    first, second = (crowding.scheduled_nanoseconds(threading.get_native_id()) for _ in range(2))
    assert first[0] <= second[0] and first[1] <= second[1]


def test_the_threads_that_are_left_do_all_the_work():
    def thin_out(watch, threads):
        watch.usable = 2

    weights = normal(256, 256)
    with mock.patch.object(crowding.Crowding, "look", thin_out):
        assert_compiles_right(lambda x: raw.MatMul(x, weights), normal(300, 256), threads=(1, 5))
