import sys
import threading

import numpy as np
import pytest

import tensorlet as tl
from tensorlet import raw_ops as raw
from tensorlet.core import resources
from tensorlet.planner.analysis import can_repeat
from tests.support.engines import body_of, normal


@pytest.fixture
def quick_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


@pytest.mark.parametrize("engine", ["reference", "compiled"])
def test_a_run_sees_all_that_another_assigns_or_nothing(engine, quick_switches):
    graph = tl.Graph()
    with graph.as_default():
        x, value = graph.placeholder(tl.float32, [1, 16]), graph.placeholder(tl.float32, [])
        a, b = (raw.VarHandleOp(dtype=tl.float32, shape=[16, 16], shared_name=n) for n in "ab")
        first = raw.AssignVariableOp(a, tl.fill([16, 16], value))
        second = raw.AssignVariableOp(b, tl.fill([16, 16], tl.sort(tl.fill([99], value))[0]))
        y = x @ raw.ReadVariableOp(a, dtype=tl.float32)
        y = tl.sort(y) - x @ raw.ReadVariableOp(b, dtype=tl.float32)
    session, is_done = tl.Session(graph, engine=engine), threading.Event()
    session.run([], {value: 0}, targets=[first, second])

    def write():
        for number in range(300):
            session.run([], {value: number}, targets=[first, second])
        is_done.set()

    writer = threading.Thread(target=write)
    writer.start()
    differences = set()
    while not differences or not is_done.is_set():
        differences.update(session.run(y, {x: np.ones([1, 16], "f")}).flat)
    writer.join()
    assert differences == {0}


def test_only_a_run_that_stays_within_its_graph_is_repeated():
    def nodes(function):
        return body_of(function, normal(3)).graph.nodes

    assert can_repeat(nodes(lambda x: x + tl.random.normal([3])))
    assert not can_repeat(nodes(lambda x: raw.Print(x, [x])))


def test_a_new_value_is_never_seen_with_the_old_version(monkeypatch):
    cell, seen = resources.Cell("a", tl.float32), []
    cell.write(np.float32(0))
    before, clock = cell.version, resources._clock

    def watched():
        """Another thread may run whenever the clock is read."""
        while True:
            seen.append((cell.read().item(), cell.version))
            yield next(clock)

    monkeypatch.setattr(resources, "_clock", watched())
    cell.write(np.float32(1))
    assert (1, before) not in seen
    assert cell.version > max(version for _, version in seen)
