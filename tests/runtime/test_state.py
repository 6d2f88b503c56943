"""Runs that read a variable, compute in one region, and write it."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tensorlet as tl
from tensorlet.graph.body import Body
from tensorlet.runtime.runtime import Runtime
from tests.support.engines import body_of, integer, regions_of


@pytest.fixture
def window():
    return tl.Variable(np.zeros(4, np.int32))


@pytest.fixture
def stream(window):
    """Shifts an item of a table into the window, and gives the window twice and its sum."""

    def function(index):
        shifted = tl.concat([window[1:], tl.gather(integer([10, 20, 30]), [index])], 0)
        window.assign(shifted)
        return shifted, window.read_value(), tl.reduce_sum(window)

    traced = tl.function(function)
    return Runtime(engine="compiled").prepare(body_of(traced, integer(0)))


def test_a_read_after_a_write_is_in_the_same_region(stream, window):
    assert len(regions_of(stream.plan_for([integer(0)]))) == 1
    assert len(stream.plan_for([integer(0)]).actions) == 3
    stream.run([integer(0)])
    first, second, total = stream.run([integer(2)])
    assert (first.tolist(), total) == ([0, 0, 10, 30], 40)
    first[:] = -1
    assert second.tolist() == window.numpy().tolist() == [0, 0, 10, 30]


def test_a_run_that_fails_writes_nothing(stream, window):
    stream.run([integer(1)])
    with pytest.raises(tl.errors.InvalidArgumentError):
        stream.run([integer(3)])
    assert window.numpy().tolist() == [0, 0, 0, 20]


def test_a_write_from_outside_is_seen(stream, window):
    stream.run([integer(1)])
    window.assign([1, 2, 3, 4])
    assert stream.run([integer(0)])[2] == 19


def test_threads_lose_no_write():
    count = tl.Variable(0)

    @tl.function
    def function(step):
        count.assign(count + step)
        return count + 0

    program = Runtime(engine="compiled").prepare(body_of(function, integer(1)))
    with ThreadPoolExecutor(4) as pool:
        seen = list(pool.map(lambda _: program.run([integer(1)])[0].item(), range(400)))
    assert sorted(seen) == list(range(1, 401))


def test_a_node_that_only_has_to_run_is_compiled_and_can_still_fail():
    graph = tl.Graph()
    index = graph.placeholder(tl.int32, [])
    unread = tl.gather(integer([10, 20, 30]), index + 1)
    program = Runtime(engine="compiled").prepare(Body(graph, [index], [], [unread.op]))
    assert program.run([integer(1)]) == []
    assert not program.plan_for([integer(1)]).executable.reasons
    with pytest.raises(tl.errors.InvalidArgumentError):
        program.run([integer(2)])
