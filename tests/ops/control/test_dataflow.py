import pytest

import tensorlet as tl
from tensorlet.errors import InvalidArgumentError
from tests.support.graphs import evaluate

raw = tl.raw_ops


@pytest.fixture
def pred():
    return tl.Graph().placeholder(tl.bool)


@pytest.mark.parametrize(("flag", "expected"), [(False, (-3, 0)), (True, (6, 1))])
def test_merge_takes_the_live_side(pred, flag, expected):
    off, on = raw.Switch(3, pred)
    assert evaluate(raw.Merge([-off, on * 2]), {pred: flag}) == expected


def test_a_dead_tensor_can_be_a_target_but_not_a_fetch(pred):
    dead = -raw.Switch(3, pred).output_true
    session = tl.Session(pred.graph)
    assert session.run([], {pred: False}, targets=[dead]) == []
    with pytest.raises(InvalidArgumentError, match="not taken"):
        session.run(dead, {pred: False})


def test_a_control_trigger_outlives_dead_inputs(pred):
    graph = pred.graph
    trigger = graph.add_operation("ControlTrigger", control_inputs=[-raw.Switch(3, pred)[1]])
    assert evaluate(graph.add_operation("Neg", [1], control_inputs=[trigger]), {pred: False}) == -1


def test_the_predicate_is_a_scalar(pred):
    with pytest.raises(InvalidArgumentError, match="rank 0"):
        evaluate(raw.Switch(3, pred)[1], {pred: [True]})


def test_references_pass_through(pred):
    graph = pred.graph
    with graph.as_default():
        a, b = (raw.VariableV2(shape=[], dtype=tl.int32) for _ in range(2))
    index = graph.placeholder(tl.int32)
    merged = raw.RefMerge(list(raw.RefSwitch(raw.RefSelect(index, [a, b]), pred))).output
    write = raw.Assign(raw.RefIdentity(merged), index + 10)
    session = tl.Session(graph)
    for number in (0, 1):
        session.run(write, {index: number, pred: bool(number)})
    assert session.run([a, b]) == [10, 11]
    with pytest.raises(InvalidArgumentError, match="outside"):
        session.run(write, {index: 2, pred: True})
