from collections import namedtuple

import pytest

import tensorlet as tl
from tensorlet.errors import DeadlineExceededError, InvalidArgumentError
from tests.support.graphs import evaluate, imported, variable

raw = tl.raw_ops


@pytest.fixture
def graph():
    return tl.Graph()


def collatz_steps(start):
    def step(n, count):
        return tl.cond(n % 2 == 0, lambda: n // 2, lambda: 3 * n + 1), count + 1

    return tl.while_loop(lambda n, count: n > 1, step, (start, 0))[1]


def test_a_loop(graph):
    i, j = graph.placeholder(tl.int32, []), graph.placeholder(tl.int32, [])
    result = tl.while_loop(lambda i, j: i < j, lambda i, j: (i + j + 1, j), (i, j), name="loop")
    assert result[0].name == "loop:0"
    assert evaluate(result, {i: -9, j: 2}) == (3, 2)
    assert evaluate(result, {i: 5, j: 2}) == (5, 2)


def test_a_branch_in_a_loop_also_after_export(graph):
    steps = collatz_steps(graph.placeholder(tl.int32, [], name="n"))
    assert evaluate(steps, {"n": 6}) == 8
    assert evaluate(imported(graph.as_graph_def()).output(steps.name), {"n": 6}) == 8


def test_outside_a_graph_they_are_python():
    assert collatz_steps(tl.constant(6)).item() == 8
    assert tl.cond(False, lambda: 1 / 0, lambda: "no") == "no"


def test_nested_loops_capture_from_every_depth(graph):
    size, scale = graph.placeholder(tl.int32, []), graph.constant(10)

    def row(i, total):
        _, total = tl.while_loop(
            lambda j, _: j < size, lambda j, total: (j + 1, total + i * scale), [0, total]
        )
        return i + 1, total

    _, total = tl.while_loop(lambda i, _: i < size, row, [0, 0])
    assert evaluate(total, {size: 3}) == 90
    assert evaluate(total, {size: 3, scale: 1}) == 9


def test_the_outer_graphs_methods_and_functions_work_in_a_body(graph):
    x = graph.placeholder(tl.int32)
    graph.add_function(graph.to_function("twice", [x], [x * 2]))
    result = tl.while_loop(
        lambda i: graph.add_operation("Less", [i, graph.constant(20)]).outputs[0],
        lambda i: graph.add_operation("twice", [i]).outputs[0],
        x,
    )
    assert evaluate(result, {x: 3}) == 24


def test_structures_are_kept(graph):
    Pair = namedtuple("Pair", "low high")
    flag = graph.placeholder(tl.bool)
    chosen = tl.cond(
        flag,
        lambda: {"pair": Pair(1, graph.constant(2.0, tl.float64)), "none": None},
        lambda: {"none": None, "pair": Pair(3, 4)},
    )
    assert chosen["none"] is None
    assert chosen["pair"].high.dtype is tl.float64
    assert evaluate(chosen["pair"], {flag: False}) == Pair(3, 4)
    assert evaluate(chosen["pair"], {flag: [False]}) == Pair(3, 4)
    (state,) = tl.while_loop(
        lambda s: s["n"] < 3, lambda s: {"n": s["n"] + 1}, [{"n": chosen["pair"].low}]
    )
    assert evaluate(state["n"], {flag: True}) == 3


def test_shapes_are_what_all_paths_share(graph):
    x = graph.placeholder(tl.float32, [1, 2])
    count, grown, same = tl.while_loop(
        lambda i, grown, _: raw.Shape(grown)[0] < 8,
        lambda i, grown, same: (i + raw.Size(grown), raw.ConcatV2([grown, grown], 0), -same),
        (0, x, x),
    )
    assert (grown.shape, same.shape) == ([None, 2], [1, 2])
    assert tl.cond(count > 0, lambda: x, lambda: raw.Tile(x, [1, 2])).shape == [1, None]
    assert evaluate(count, {x: [[1, 2]]}) == 2 + 4 + 8


def test_effects_happen_in_order_and_only_on_the_taken_branch(graph):
    handle, flag = variable(graph, "v"), graph.placeholder(tl.bool, [])

    def read():
        return raw.ReadVariableOp(handle, dtype=tl.int32)

    def update():
        before = read()
        raw.AssignVariableOp(handle, 5)
        between = read()
        raw.AssignAddVariableOp(handle, 1)
        return between, before

    result = tl.cond(flag, update, lambda: (0, 0))
    session = tl.Session(graph)
    session.run(raw.AssignVariableOp(handle, 1))
    assert (session.run(result, {flag: False}), session.run(read())) == ((0, 0), 1)
    assert (session.run(result, {flag: True}), session.run(read())) == ((5, 1), 6)


def test_branches_without_results_give_an_operation(graph):
    flag = graph.placeholder(tl.bool, [])
    op = tl.cond(flag, lambda: raw.Assert(False, ["taken"]), lambda: None)
    assert evaluate(op, {flag: False}) is None
    with pytest.raises(InvalidArgumentError, match="taken"):
        evaluate(op, {flag: True})


def test_an_endless_loop_meets_its_timeout(graph):
    endless = tl.while_loop(lambda i: i > 0, lambda i: i, graph.constant(1))
    with pytest.raises(DeadlineExceededError):
        tl.Session(graph, engine="reference").run(endless, timeout=0.02)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda x: tl.cond(x > 0, lambda: x, lambda: (x, x)), "same structure"),
        (lambda x: tl.cond(x > 0, lambda: x, lambda: x > 1), "same dtypes"),
        (lambda x: tl.cond(x > [0, 1], lambda: x, lambda: x), "single value"),
        (lambda x: tl.cond(x > 0, x, x), "must be a function"),
        (lambda x: tl.while_loop(lambda i: i < 1, lambda i: (i, i), [x]), "structure"),
        (lambda x: tl.while_loop(lambda i: i < 1, lambda i: i > 1, [x]), "makes it bool"),
        (lambda x: tl.while_loop(lambda i: i < 1, lambda i: i if i else 0, [x]), "tl.cond"),
        (lambda x: tl.while_loop(lambda: x < 1, list, []), "at least one"),
    ],
)
def test_mistakes_are_named_and_add_no_function(graph, build, message):
    with pytest.raises(InvalidArgumentError, match=message):
        build(graph.placeholder(tl.int32, []))
    assert not graph.as_graph_def().library.function
