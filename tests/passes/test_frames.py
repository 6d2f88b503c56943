"""TensorFlow 1 loops, wired by hand."""

import pytest

import tensorlet as tl
from tensorlet.errors import InvalidArgumentError
from tests.support.graphs import enter, evaluate, imported, loop

raw = tl.raw_ops


def count_to(limit, frame, start, step):
    (result,) = loop(
        frame, lambda i: i < enter(limit, frame), lambda i: [i + enter(step, frame)], [start]
    )
    return result


@pytest.fixture
def graph():
    return tl.Graph()


@pytest.mark.parametrize(("limit", "expected"), [(-1, 0), (7, 9)])
def test_a_loop_runs_also_after_two_imports(graph, limit, expected):
    n = graph.placeholder(tl.int32, name="n")
    result = count_to(n, "f", graph.constant(0), graph.constant(3))
    assert evaluate(result, {n: limit}) == expected
    twice = imported(graph.as_graph_def())
    options = {"input_map": {"n": twice.output(result.name) + 1}, "return_outputs": [result.name]}
    (second,) = twice.import_graph_def(graph.as_graph_def(), uniquify_names=True, **options).outputs
    assert evaluate(second, {"n": limit}) == expected + 3


def test_nested_loops(graph):
    one, limit = graph.constant(1), graph.constant(20)

    def double(i):
        return [count_to(i + i, "inner", i, enter(one, "outer"))]

    (result,) = loop("outer", lambda i: i < enter(limit, "outer"), double, [one])
    assert evaluate(result) == 32


@pytest.mark.parametrize(("flag", "expected"), [(True, 5), (False, -1)])
def test_a_loop_on_a_branch(graph, flag, expected):
    pred = graph.placeholder(tl.bool)
    skipped, taken = raw.Switch(graph.constant(1), pred)
    result = raw.Merge([-skipped, count_to(graph.constant(5), "f", taken, taken)]).output
    assert evaluate(result, {pred: flag}) == expected


def test_a_branch_in_a_loop(graph):
    def step(i):
        small, large = raw.Switch(i, i > enter(graph.constant(2), "f"))
        return [raw.Merge([small + enter(graph.constant(1), "f"), large * large]).output]

    (result,) = loop("f", lambda i: i < enter(graph.constant(50), "f"), step, [graph.constant(0)])
    assert evaluate(result) == 81


@pytest.mark.parametrize("is_loop_variable", [False, True])
def test_a_reference_variable_is_updated_in_a_loop(graph, is_loop_variable):
    total = graph.add_operation("VariableV2", [], {"shape": [], "dtype": tl.int32}).outputs[0]
    one, five = graph.constant(1), graph.constant(5)

    def step(i, carried):
        added = raw.AssignAdd(carried if is_loop_variable else enter(total, "f"), i)
        after = graph.add_operation("AddV2", [i, enter(one, "f")], control_inputs=[added])
        return after.outputs[0], added

    results = loop("f", lambda i, _: i < enter(five, "f"), step, [one, total])
    session = tl.Session(graph)
    session.run(raw.Assign(total, 100))
    assert session.run(results) == [5, 110]
    assert session.run(total) == 110


def test_a_frame_without_a_loop(graph):
    product = enter(graph.constant(3), "f", is_constant=False) * enter(graph.constant(5), "f")
    assert evaluate(raw.Exit(product)) == 15


def test_ill_formed_frames_are_refused_by_name(graph):
    one = graph.constant(1)

    def below_one(i):
        return i < enter(one, "f")

    for build, message in [
        (lambda: raw.Exit(one), "outside all frames"),
        (lambda: enter(one, "f"), "in the frame 'f', so it cannot be fetched"),
        (lambda: raw.Exit(enter(one, "f") + one), "must share a frame"),
        (lambda: raw.Exit(raw.NextIteration(enter(one, "f"))), "'f' is ill-formed"),
        (
            lambda: loop("f", below_one, lambda i: [i + enter(one, "f", is_constant=False)], [one])[
                0
            ],
            "'f' is ill-formed: it feeds only the first iteration",
        ),
        (
            lambda: loop("f", below_one, lambda i: [i.op.outputs[0]], [one])[0],
            "'f' is ill-formed.*wrong side",
        ),
        (
            lambda: count_to(one, "f", one, one) + count_to(one, "f", one, one),
            "'f' is ill-formed: it has 2 LoopCond",
        ),
    ]:
        with pytest.raises(InvalidArgumentError, match=message):
            evaluate(build())


def test_a_loop_sees_its_assignments_through_the_variables_read():
    graph = tl.Graph()
    with graph.as_default():
        variable = raw.VariableV2(shape=[], dtype=tl.float32)
        start, limit, one = raw.Assign(variable, 2.0), graph.constant(3), graph.constant(1)
        read = raw.Identity(variable)

        def body(i):
            squared = raw.Square(enter(read, "f"))
            assigned = raw.Assign(enter(variable, "f"), squared)
            step = [i, enter(one, "f")]
            return graph.add_operation("AddV2", step, control_inputs=[assigned]).outputs

        (count,) = loop("f", lambda i: i < enter(limit, "f"), body, [graph.constant(0)])
    with tl.Session(graph) as session:
        session.run(start)
        assert (session.run(count), session.run(variable)) == (3, 256)
