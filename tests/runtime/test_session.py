import gc
import pickle
import weakref
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tensorlet as tl
from tensorlet.errors import FailedPreconditionError, InvalidArgumentError, NotFoundError
from tests.support.graphs import variable


@pytest.fixture
def session():
    """y = x + two"""
    graph = tl.Graph()
    x = graph.placeholder(tl.int32, [], name="x")
    graph.add_operation("AddV2", [x, graph.constant(2, name="two")], name="y")
    graph.add_operation("NoOp", name="nothing")
    return tl.Session(graph)


def test_feeds_and_fetches_by_object_or_name(session):
    x, y = session.graph.output("x"), session.graph.output("y")
    for fetch in (y, y.op, "y", "y:0"):
        for feed in (x, "x", "x:0"):
            assert session.run(fetch, {feed: 1}) == 3
    assert session.run(y, {x: 1, "two": 10}) == 11
    assert session.run(y, {y: 7}) == 7


def test_nested_fetches(session):
    Pair = namedtuple("Pair", "first second")
    fetches = {"b": ["y", ("two", "nothing")], "a": Pair("x", "y"), "c": []}
    assert session.run(fetches, {"x": 1}) == {"b": [3, (2, None)], "a": Pair(1, 3), "c": []}
    assert session.run("nothing") is None


def test_the_caller_owns_the_results(session):
    first, second = session.run(["two", "two"])
    first += 1
    assert (second, session.run("two")) == (2, 2)


def test_strings_keep_every_byte(session):
    text = session.graph.placeholder(tl.string)
    values = [b"a\0", b"\xff", "é"]
    assert session.run(text + b"\0", {text: values}).tolist() == [
        b"a\0\0",
        b"\xff\0",
        b"\xc3\xa9\0",
    ]


def test_targets_state_and_later_nodes(session):
    assert session.run("two") == 2
    handle = variable(session.graph, "v")
    write = tl.raw_ops.AssignVariableOp(handle, session.graph.output("y"))
    read = tl.raw_ops.ReadVariableOp(handle, dtype=tl.int32)
    assert session.run([], {"x": 5}, targets=[write]) == []
    assert session.run(read) == 7
    assert pickle.loads(pickle.dumps(session)).run(read.name) == 7
    with pytest.raises(FailedPreconditionError, match="no value"):
        tl.Session(session.graph).run(read)


def test_the_runner(session):
    runner = session.runner().feed("x", 3).fetch("y").fetch("two").add_target("nothing")
    assert runner.run() == [5, 2]
    assert runner.feed("x:0", 4).run() == [6, 2]


@pytest.mark.parametrize(
    ("fetches", "feeds", "error", "message"),
    [
        ("y", None, InvalidArgumentError, "needs a value for 'x'"),
        ("y", {"x": [1, 2]}, InvalidArgumentError, r"'x:0' takes int32\[\].*\[2\]"),
        ("y", {"x": 1.5}, InvalidArgumentError, "'x:0'.*int32"),
        ("y", {"x": None}, InvalidArgumentError, "'x:0'"),
        ("y", {"x": 1, "x:0": 1}, InvalidArgumentError, "fed twice"),
        ("y", {"nothing": 1}, InvalidArgumentError, "no output to feed"),
        ("y", [1], InvalidArgumentError, "must be a dict"),
        ("twoo", None, NotFoundError, "Did you mean 'two'"),
        ([None], None, InvalidArgumentError, "NoneType"),
        (np.ones(2), None, InvalidArgumentError, "ndarray"),
        (tl.Graph().constant(1), None, InvalidArgumentError, "another graph"),
    ],
)
def test_bad_requests(session, fetches, feeds, error, message):
    with pytest.raises(error, match=message):
        session.run(fetches, feeds)


def test_a_closed_session_does_not_run(session):
    with session:
        session.run("two")
    with pytest.raises(FailedPreconditionError, match="closed"):
        session.run("two")


def test_threads_share_a_session(session):
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda x: session.run("y", {"x": x}), range(50))
    assert list(results) == list(range(2, 52))


def test_nothing_outlives_a_graph_and_its_session():
    graph = tl.Graph()
    result = tl.while_loop(lambda i: i < 3, lambda i: i + 1, graph.constant(0))
    session = tl.Session(graph)
    assert session.run(result) == 3
    watched = [weakref.ref(item) for item in (graph, session.runtime, *graph.functions.values())]
    del graph, result, session
    gc.collect()
    assert [reference() for reference in watched] == [None] * 4


@pytest.mark.parametrize(
    "config",
    [
        tl.proto.ConfigProto(intra_op_parallelism_threads=3),
        tl.proto.ConfigProto(intra_op_parallelism_threads=3).SerializeToString(),
        {"intra_op_parallelism_threads": 3, "gpu_options": {"allow_growth": True}},
        '{"intraOpParallelismThreads": 3, "device_count": {"CPU": 1}}',
    ],
)
def test_config_sets_the_threads(config):
    assert tl.Session(tl.Graph(), config=config).threads == 3
    assert tl.Session(tl.Graph(), config=config, threads=1).threads == 1


@pytest.mark.parametrize("config", [{"threads": 3}, "{", "[1]", b"\xff", 3])
def test_a_bad_config_is_refused(config):
    with pytest.raises(InvalidArgumentError, match="ConfigProto"):
        tl.Session(tl.Graph(), config=config)


def test_config_sets_the_timeout():
    endless = tl.while_loop(lambda i: i > 0, lambda i: i, tl.Graph().constant(1))
    with pytest.raises(tl.errors.DeadlineExceededError):
        tl.Session(endless.graph, config={"operation_timeout_in_ms": 20}).run(endless)


@pytest.mark.parametrize("device", ["/cpu:0", "CPU:0", "/device:GPU:7"])
def test_a_node_runs_wherever_it_is_placed(session, device):
    assert session.run(session.graph.add_operation("Neg", [1], device=device)) == -1
    assert session.list_devices()[0].type == "CPU"
