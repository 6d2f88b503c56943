import pytest

import tensorlet as tl
from tensorlet.errors import InvalidArgumentError
from tests.support.graphs import variable

raw = tl.raw_ops


@pytest.fixture
def graph():
    graph = tl.Graph()
    a, b = (graph.placeholder(tl.int32, [], name=name) for name in "ab")
    raw.AddV2(raw.AddV2(a, 2, name="plus2"), b, name="plus_b")
    return graph


def test_feeding_in_steps(graph):
    part = tl.Session(graph).partial(["a", "b"], ["plus2", "plus_b"])
    assert part.run("plus2", {"a": 1}) == 3
    assert part.run(["plus_b"], {"b": 4}) == [7]


def test_each_node_runs_once(graph):
    handle = variable(graph, "count")
    bump = raw.AssignAddVariableOp(handle, 1)
    count = graph.add_operation(
        "ReadVariableOp", [handle], {"dtype": tl.int32}, control_inputs=[bump]
    )
    noise = raw.RandomUniformInt([], 0, 2**30) + count.outputs[0]
    first = noise + graph.output("a")
    second = graph.add_operation("AddV2", [noise, graph.output("b")], control_inputs=[bump])
    session = tl.Session(graph)
    session.run(raw.AssignVariableOp(handle, 0))
    part = session.partial(["a", "b"], [first, second])
    assert part.run(first, {"a": 0}) + 5 == part.run(second, {"b": 5})
    assert session.run(raw.ReadVariableOp(handle, dtype=tl.int32)) == 1


def test_references_and_dead_values_cross_steps(graph):
    a, b = graph.output("a"), graph.output("b")
    with graph.as_default():
        assigned = raw.Assign(raw.VariableV2(shape=[], dtype=tl.int32), a)
    off, on = raw.Switch(a, a > 0)
    marker = raw.Identity(off)
    unless_positive = graph.add_operation("Identity", [b], control_inputs=[marker]).outputs[0]
    early = raw.Merge([marker, on]).output + assigned
    late = raw.AssignAdd(assigned, raw.Merge([unless_positive, off, on * b]).output)
    part = tl.Session(graph).partial([a, b], [early, late, off])
    assert part.run(early, {a: 3}) == 6
    assert part.run(late, {b: 10}) == 33
    with pytest.raises(InvalidArgumentError, match="not taken"):
        part.run(off)


def test_mistakes_are_named_and_leave_the_run_usable(graph):
    part = tl.Session(graph).partial(["a", "b"], ["plus_b", "a"])
    for fetch, feeds, message in [
        ("plus_b", {"a": 1}, "need 'b:0'"),
        ("plus2", {"a": 1}, "not a fetch"),
        ("plus_b", {"plus2": 1}, "not a feed"),
    ]:
        with pytest.raises(InvalidArgumentError, match=message):
            part.run(fetch, feeds)
    assert part.run("a", {"a": 1}) == 1
    with pytest.raises(InvalidArgumentError, match="already been fed"):
        part.run("plus_b", {"a": 2, "b": 4})
    assert part.run("plus_b", {"b": 4}) == 7
