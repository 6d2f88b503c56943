import numpy as np
import pytest

import tensorlet as tl
from tests.support.graphs import evaluate, graph_def, imported


@pytest.mark.parametrize("has_seed", [False, True])
def test_a_product_needs_just_two_more(has_seed):
    graph = tl.Graph()
    a, b, seed = (graph.constant(value) for value in ([[1.0, 2.0]], [[3.0], [4.0]], [[2.0]]))
    y = tl.matmul(a, b)
    before = len(graph.operations)
    da, db = tl.gradients([y], [a, b], [seed] if has_seed else None)
    added = graph.operations[before:]
    assert [op.type for op in added] == ["OnesLike"] * (not has_seed) + ["MatMul"] * 2
    dy = seed if has_seed else added[0].outputs[0]
    assert (da.op.inputs, db.op.inputs) == ([dy, b], [a, dy])
    flags = [[g.op.get_attr(f"transpose_{side}") for side in "ab"] for g in (da, db)]
    assert flags == [[False, True], [True, False]]
    assert evaluate(da).tolist() == ([[6, 8]] if has_seed else [[3, 4]])


def test_only_wanted_gradients_add_nodes():
    graph = tl.Graph()
    a, b, apart = (graph.placeholder(tl.float32, [2, 2]) for _ in range(3))
    y = tl.matmul(a, b)
    assert tl.gradients(y, apart) == [None]
    tl.gradients(y, a)
    assert [op.type for op in graph.operations[4:]] == ["OnesLike", "MatMul"]


def test_sources_may_lie_on_each_others_paths():
    x = tl.Graph().placeholder(tl.float32)
    inner = x * 2
    y = inner * x
    assert evaluate(tl.gradients([y, y], [x, inner, y], [1.0, None]), {x: 3}) == [24, 6, 2]


def test_a_session_fetches_a_sparse_gradient():
    table = tl.Graph().constant([1.0, 2.0, 3.0])
    (rows,) = evaluate(tl.gradients(tl.gather(table, [2, 2]), table))
    assert (rows.indices.tolist(), rows.values.tolist()) == ([2, 2], [1, 1])
    assert np.asarray(rows).tolist() == [0, 0, 2]


def test_a_deep_chain_needs_no_recursion():
    y = x = tl.Graph().placeholder(tl.float32, [])
    for _ in range(1501):
        y = -y
    assert evaluate(tl.gradients(y, x), {x: 1}) == [-1]


def test_a_reference_variable():
    with tl.Graph().as_default() as graph:
        variable = tl.raw_ops.VariableV2(shape=[], dtype=tl.float32)
        assign = tl.raw_ops.Assign(variable, 3.0)
        (gradient,) = tl.gradients(tl.identity(variable) * variable, variable)
    with tl.Session(graph) as session:
        session.run(assign)
        assert session.run(gradient) == 6


def test_a_tensorflow_1_loop():
    """y = x; while y < 100: y *= x"""
    frame = 'attr { key: "frame_name" value { s: "loop" } }'
    constant = frame + 'attr { key: "is_constant" value { b: true } }'
    nodes = [
        ("start", "Enter", ["x"], frame),
        ("factor", "Enter", ["x"], constant),
        ("bound", "Enter", ["limit"], constant),
        ("head", "Merge", ["start", "next"], 'attr { key: "N" value { i: 2 } }'),
        ("below", "Less", ["head", "bound"], ""),
        ("fork", "Switch", ["head", "again"], ""),
        ("product", "Mul", ["fork:1", "factor"], ""),
        ("next", "NextIteration", ["product"], ""),
        ("y", "Exit", ["fork"], ""),
    ]
    text = 'node { name: "again" op: "LoopCond" input: "below" }'
    for name in ("x", "limit"):
        text += f'node {{ name: "{name}" op: "Placeholder"'
        text += ' attr { key: "dtype" value { type: 1 } } }'
    for name, op, inputs, attrs in nodes:
        text += f'node {{ name: "{name}" op: "{op}" input: {inputs} {attrs}'
        text += ' attr { key: "T" value { type: 1 } } }'
    graph = imported(graph_def(text))
    x, y = graph.output("x"), graph.output("y")
    gradients = tl.gradients(y * 2, [x, y])
    assert evaluate(gradients, {x: 5, "limit": 100}) == [2 * 3 * 25, 2]


def test_bad_arguments():
    x = tl.Graph().placeholder(tl.float32, [2])
    with pytest.raises(ValueError, match="another graph"):
        tl.gradients(x, tl.Graph().constant(1.0))
    with pytest.raises(ValueError, match="1 ys, but 2 grad_ys"):
        tl.gradients([x], [x], [x, x])
    with pytest.raises(ValueError, match=r"cannot be float32\[3\]"):
        tl.gradients(x, x, np.zeros(3, np.float32))
    with pytest.raises(TypeError, match="GradientTape"):
        tl.gradients(tl.constant(1.0), x)
