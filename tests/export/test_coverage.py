"""Open batches and lengths."""

import numpy as np
import pytest

import tensorlet as tl
from tensorlet.export.interface import Axis, parse_shape
from tests.support.libraries import (
    assert_same_bits,
    compile_library,
    exported,
    library_and_model,
    loads_libraries,
    normal,
)
from tests.support.model_files import DIGITS, frozen_graph, output

pytestmark = loads_libraries
raw = tl.raw_ops


def test_spellings_of_shapes():
    assert parse_shape("") == ()
    assert parse_shape("[2, ?, -1]") == parse_shape("2x?x?") == (2, Axis(), Axis())
    assert parse_shape("n:1..8,len,3..4") == (Axis((1, 8), "n"), Axis(None, "len"), Axis((3, 4)))


def test_a_batch_is_open(tmp_path):
    library, model = exported(DIGITS / "digits.pb", tmp_path), tl.load(DIGITS / "digits.pb")
    for batch in 3, 1, 300, 2, 3:
        assert_same_bits(library, model, {"image": normal(batch, 28, 28, 1)})


def test_a_vector_may_be_long(tmp_path):
    library, model = library_and_model(frozen_graph(), tmp_path)
    for length in 1, 2, 1000, 1 << 20:
        assert_same_bits(library, model, {"x": normal(length)})


def test_a_recurrent_layer_has_an_open_batch_and_length(tmp_path):
    graph = tl.Graph()
    x = graph.placeholder(tl.float32, [None, None, 4], name="x")
    batch, length, _ = raw.Unpack(value=raw.Shape(input=x), num=3)
    weights = graph.constant(normal(4, 4))

    def step(t, state):
        frame = raw.GatherV2(params=x, indices=t, axis=1)
        return t + 1, tl.math.tanh(frame + state @ weights)

    zeros = raw.Fill(dims=raw.Pack(values=[batch, 4]), value=0.0)
    _, last = tl.while_loop(lambda t, _: t < length, step, (0, zeros))
    output(graph, "Softmax", [last], "y")
    options = "--shape", "1..9,1..200,4", "--output", "y"
    library, model = library_and_model(graph, tmp_path, *options)
    for shape in (1, 1), (9, 200), (2, 3), (1, 77), (5, 1), (5, 17):
        assert_same_bits(library, model, {"x": normal(*shape, 4)}, outputs=["y"])


def test_lengths_that_must_agree(tmp_path):
    graph = tl.Graph()
    a, b = (graph.placeholder(tl.float32, [None, 3], name=name) for name in "ab")
    output(graph, "Mean", [raw.ConcatV2(values=[a, b], axis=1), 0], "y")
    library, model = library_and_model(graph, tmp_path)
    assert_same_bits(library, model, {"a": normal(7, 3), "b": 2 * normal(7, 3)})
    with pytest.raises(library.InvalidArgumentError, match=r"takes 'a:0': float32\[n0:1\.\."):
        library.run({"a": normal(7, 3), "b": normal(6, 3)})


def test_named_axes_tie_lengths_or_keep_them_apart(tmp_path):
    graph = tl.Graph()
    a, b = (graph.placeholder(tl.float32, [None, None], name=name) for name in "ab")
    output(graph, "MatMul", [a, b], "y")
    options = "--shape", "a=rows:2..4,depth:2..6", "--shape", "b=depth,3"
    library, model = library_and_model(graph, tmp_path, *options)
    for rows, depth in (2, 6), (4, 3):
        assert_same_bits(library, model, {"a": normal(rows, depth), "b": normal(depth, 3)})


def test_an_image_takes_the_sizes_that_are_listed(tmp_path):
    graph = tl.Graph()
    x = graph.placeholder(tl.float32, [1, None, None, 2], name="x")
    output(graph, "Conv2D", [x, normal(3, 3, 2, 4)], "y", strides=[1] * 4, padding="SAME")
    options = "--shape", "1,5,6,2", "--shape", "1,8,8,2"
    library, model = library_and_model(graph, tmp_path, *options)
    for size in (5, 6), (8, 8):
        assert_same_bits(library, model, {"x": normal(1, *size, 2)})
    with pytest.raises(library.InvalidArgumentError, match=r"\[1, 5, 6, 2\]; or .*\[1, 8, 8, 2\]"):
        library.run({"x": normal(1, 5, 8, 2)})


def test_an_input_without_a_rank_may_have_several(tmp_path):
    graph = tl.Graph()
    output(graph, "StringUpper", [graph.placeholder(tl.string, name="x")], "y")
    library, model = library_and_model(graph, tmp_path)
    for x in "a", ["a", "bc"], [["a"], ["b"]]:
        assert_same_bits(library, model, {"x": x})


def test_a_rank_that_cannot_be_guessed_is_asked_for(tmp_path):
    graph = tl.Graph()
    output(graph, "Transpose", [graph.placeholder(tl.float32, name="x"), [2, 0, 1]], "y")
    assert "no rank for 'x:0'; try --shape" in compile_library(graph, tmp_path).error
    library, model = library_and_model(graph, tmp_path, "--shape", "?,2,3")
    assert_same_bits(library, model, {"x": normal(5, 2, 3)})


def test_lengths_that_the_model_refuses_are_not_called_host_steps(tmp_path):
    graph = tl.Graph()
    output(graph, "Reshape", [graph.placeholder(tl.float32, [None]), [7, 3]], "y")
    error = compile_library(graph, tmp_path).error
    assert "8 elements" in error and "--shape" in error and "host steps" not in error
    assert "22 elements" in compile_library(graph, tmp_path, "--shape", "21..22").error


def test_a_flag_and_a_default(tmp_path):
    graph = tl.Graph()
    x = graph.placeholder(tl.float32, [None], name="x")
    flag = output(graph, "PlaceholderWithDefault", [False], "flag", shape=[])
    output(graph, "Identity", [tl.cond(flag, lambda: x[:1], lambda: x * 2)], "y")
    library, model = library_and_model(graph, tmp_path, "--shape", "x=1..5")
    for flags in {}, {"flag": True}, {"flag": False}:
        assert_same_bits(library, model, {"x": np.float32([1, 2, 3]), **flags})
