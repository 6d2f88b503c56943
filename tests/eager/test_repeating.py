"""The second call of a form takes a quicker way, which must do what the first did."""

import numpy as np
import pytest

import tensorlet as tl
from tensorlet import raw_ops as raw


def test_attrs_that_only_compare_equal_are_told_apart():
    x = tl.constant([-1.0])
    for _ in range(2):
        assert np.signbit(raw.LeakyRelu(x, alpha=0.0).numpy())
        assert not np.signbit(raw.LeakyRelu(x, alpha=-0.0).numpy())
        raw.Unpack(x, num=1)
        with pytest.raises(tl.errors.Error, match="num"):
            raw.Unpack(x, num=1.5)


def test_a_repeated_error_has_the_same_words():
    x, y = tl.ones([2]), tl.ones([3])
    messages = []
    with tl.Context():
        for _ in range(2):
            with pytest.raises(tl.errors.InvalidArgumentError) as caught:
                raw.AddV2(x, y, name="sum")
            messages.append(str(caught.value))
    assert messages[0] == messages[1]
    assert "float32[3]" in messages[0]


def test_numpy_is_quiet_only_within_the_call():
    with np.errstate(all="raise"):
        for _ in range(2):
            assert np.isinf(raw.RealDiv(tl.constant(1.0), 0.0).numpy())
            assert np.geterr()["divide"] == "raise"


def test_a_known_form_still_goes_to_a_graph_or_a_tape():
    x = tl.constant([1.0, 2.0])
    for _ in range(2):
        raw.AddN([x * 3.0, x])
    graph = tl.Graph()
    y = graph.placeholder(tl.float32, [2])
    assert (y * 3.0).graph is raw.AddN([x, y]).graph is graph
    with tl.GradientTape() as tape:
        tape.watch(x)
        z = raw.AddN([x * 3.0, x])
    assert tape.gradient(z, x).numpy().tolist() == [4, 4]


def test_results_keep_their_structure():
    x, v = tl.constant([3, 1, 2]), tl.Variable(1)
    for _ in range(2):
        assert raw.TopKV2(x, 1).indices.numpy().tolist() == [0]
        assert type(raw.Unpack(x, num=3)) is list
        assert raw.AssignVariableOp(v.handle, 2) is None


def test_a_literal_that_does_not_fit_is_refused_each_time():
    x = tl.constant([1], tl.uint8)
    assert (x + 2).numpy() == [3]
    with pytest.raises(tl.errors.Error, match="300 does not fit"):
        x + 300
