"""The Python module of a library."""

import numpy as np
import pytest

import tensorlet as tl
from tensorlet.export.interface import DTYPES
from tests.support.command_line import echo_model
from tests.support.libraries import assert_same_bits, exported, loads_libraries
from tests.support.model_files import add_signature, linear_meta_graph, output, write_saved_model

pytestmark = loads_libraries


def test_every_dtype_passes_through(tmp_path):
    path = echo_model(tmp_path, **{x.name: (x, [2, 1]) for x in DTYPES})
    inputs = {x.name: np.array([[0], [3]]).astype(x.dtype) for x in DTYPES}
    assert_same_bits(exported(path, tmp_path), tl.load(path), inputs | {"string": [[""], ["é"]]})


def test_of_two_keys_for_one_tensor_the_later_value_wins(tmp_path):
    meta = linear_meta_graph()
    add_signature(meta, "serving_default", {"p": "x:0", "q": "x:0"}, {"y": "y:0"})
    path = write_saved_model(tmp_path / "saved", meta)
    library, model = exported(path, tmp_path, "--shape", "p=1"), tl.load(path)
    for inputs in {"p": [2.0], "q": [4.0]}, {"q": [2.0], "p": [4.0]}:
        assert_same_bits(library, model, inputs)


@pytest.fixture(scope="module")
def picker(tmp_path_factory):
    graph = tl.Graph()
    ids = graph.placeholder(tl.int32, [None], name="ids")
    output(graph, "GatherV2", [graph.constant([1.0, 2.0, 4.0]), ids, 0], "pick")
    output(graph, "Neg", [ids], "negated")
    return exported(graph, tmp_path_factory.mktemp("picker"), "--shape", "1..100")


def test_names_and_conversions(picker):
    strided = np.int64([2, 9, 0, 9])[::2]
    assert picker.run({"ids": strided}, outputs="pick")["pick"].tolist() == [4, 1]
    first, second = (picker.run({"ids:0": [x]}) for x in (1, 2))
    assert (first["negated:0"].tolist(), second["negated:0"].tolist()) == ([-1], [-2])


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        ({}, {}, "needs a value for 'ids:0'"),
        ({"id": [1]}, {}, "no input 'id'"),
        ({"ids": [1]}, {"outputs": ["y"]}, "no output 'y'"),
        ({"ids": [1]}, {"signature": "train"}, "no signature 'train'"),
        ({"ids": [0.5]}, {}, "takes int32"),
        ({"ids": [1 << 40]}, {}, "takes int32"),
        ({"ids": ["1"]}, {}, "takes int32"),
        ({"ids": [[1]]}, {}, r"It takes 'ids:0': int32\[1..100\]"),
        ({"ids": [0, 3]}, {}, "'pick': an index is out of range"),
    ],
)
def test_wrong_calls_leave_the_context_working(picker, inputs, options, message):
    with pytest.raises(ValueError, match=message) as caught:
        picker.run(inputs, **options)
    assert caught.value.code == 3
    assert picker.run({"ids": [0, 2]})["pick:0"].tolist() == [1, 4]
