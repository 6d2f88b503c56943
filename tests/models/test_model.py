import copy
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tensorlet as tl
from tests.support.model_files import (
    DIGITS,
    add_signature,
    frozen_graph,
    linear_meta_graph,
    output,
    write_saved_model,
    y_at,
)


@pytest.fixture
def model(tmp_path):
    return tl.load(write_saved_model(tmp_path / "linear"))


def test_signatures_describe_the_inputs_and_outputs(model):
    assert list(model.signatures) == ["grow", "serving_default"]
    assert model.inputs == {"value": tl.TensorSpec("x:0", tl.float32, None)}
    assert model.outputs["result"].name == "y:0"
    assert model.meta_graph_def.signature_def["grow"].outputs["a"].name == "grown:0"


def test_results_are_keyed_as_they_were_asked_for(model):
    assert model.run({"value": [2, 4]})["result"].tolist() == [3, 4]
    results = model.run({"x": [2]}, outputs=["scaled", "scaled:0", "result"])
    assert {key: value.item() for key, value in results.items()} == {
        "scaled": 1,
        "scaled:0": 1,
        "result": 3,
    }


def test_an_inner_tensor_can_be_fed(model):
    assert model.run({"scaled:0": [[10.0]]})["result"].tolist() == [[12]]


def test_a_key_wins_over_a_tensor_of_the_same_name(tmp_path):
    meta = linear_meta_graph()
    add_signature(meta, "only", {"x": "scaled:0"}, {"y": "y:0"})
    assert y_at(tl.load(write_saved_model(tmp_path, meta)), 10) == 12


def test_of_two_keys_for_one_tensor_the_later_wins(tmp_path):
    meta = linear_meta_graph()
    add_signature(meta, "only", {"p": "x:0", "q": "x:0"}, {"y": "y:0"})
    assert tl.load(write_saved_model(tmp_path, meta)).run({"p": [2], "q": [4]})["y"] == 4


def test_results_belong_to_the_caller(model):
    model.run({}, outputs=["a"])["a"][...] = 9
    assert y_at(model, 2) == 3


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        ({"valeu": [1.0]}, {}, "no input or tensor 'valeu'. Did you mean 'value'"),
        ({"value": [1.0]}, {"outputs": ["z"]}, "no output or tensor 'z'.* 'result'"),
        ({}, {"signature": "grwo"}, "no signature 'grwo'.*'grow', 'serving_default'"),
        ({}, {"signature": ["grow"]}, "no signature"),
        ({}, {}, "needs a value for 'value'"),
        ({"value": [[1.0]]}, {}, r"'value' takes float32\[\?\], not float32\[1,1\]"),
        ({"value": 1.0}, {}, "Add a batch axis"),
        ({"value": ["one"]}, {}, "input 'value'.*float32"),
        ({"x": [1.0], "x:0": [1.0]}, {}, "are the same input"),
        ({0: [1.0]}, {}, "named by strings"),
        (np.zeros(2), {}, "must be a dict.*'value'"),
    ],
)
def test_a_bad_call_says_what_was_expected(model, inputs, options, message):
    with pytest.raises(tl.errors.InvalidArgumentError, match=message):
        model.run(inputs, **options)


def test_without_a_default_the_error_lists_the_signatures(tmp_path):
    meta = linear_meta_graph()
    for key in "first", "second":
        add_signature(meta, key, {"value": "x:0"}, {"result": "y:0"})
    model = tl.load(write_saved_model(tmp_path, meta))
    assert y_at(model, 2) == model.run({"value": [2]}, signature="second")["result"] == 3
    for inputs in {"value": [1.0]}, {"x": [1.0]}:
        with pytest.raises(tl.errors.InvalidArgumentError, match="'first', 'second'"):
            model.run(inputs)


def test_a_graph_has_its_placeholders_and_final_results():
    model = tl.load(frozen_graph().as_graph_def().SerializeToString())
    assert not model.signatures
    assert model.inputs == {"x:0": tl.TensorSpec("x:0", tl.float32, [None])}
    assert model.outputs == {"y:0": tl.TensorSpec("y:0", tl.float32, [None])}
    assert model.run({"x": [1, 2]})["y:0"].tolist() == [3, 5]
    assert model.meta_graph_def.signature_def["serving_default"].inputs["x:0"].name == "x:0"


def test_sparse_tensors_are_tuples(tmp_path):
    def extend(graph):
        graph.placeholder(tl.int64, [None, 1], name="indices")
        graph.placeholder(tl.int64, [1], name="shape")

    meta = linear_meta_graph(extend)
    definition = meta.signature_def["serving_default"]
    for info, values in (definition.inputs["in"], "x:0"), (definition.outputs["out"], "y:0"):
        info.coo_sparse.indices_tensor_name = "indices:0"
        info.coo_sparse.values_tensor_name = values
        info.coo_sparse.dense_shape_tensor_name = "shape:0"
    model = tl.load(write_saved_model(tmp_path, meta))
    result = model.run({"in": ([[3]], [2.0], [5])})["out"]
    assert [part.tolist() for part in result] == [[[3]], [3], [5]]
    with pytest.raises(tl.errors.InvalidArgumentError, match="indices, values, dense_shape"):
        model.run({"in": np.zeros(5)})


def test_a_regression_over_examples_runs_through_the_session(tmp_path):
    def extend(graph):
        records = graph.placeholder(tl.string, [None], name="tf_example")
        attrs = {"sparse_types": [], "dense_shapes": [[1]]}
        inputs = [records, np.array([], object), [], ["x"], [np.float32([])]]
        x = output(graph, "ParseExample", inputs, **attrs)
        output(graph, "AddV2", [output(graph, "Mul", [x, graph.output("a")]), 2.0], "fitted")

    names = tl.saved_model
    meta = linear_meta_graph(extend)
    inputs, outputs = {names.REGRESS_INPUTS: "tf_example:0"}, {names.REGRESS_OUTPUTS: "fitted:0"}
    add_signature(meta, "regress_x_to_y", inputs, outputs)
    meta.signature_def["regress_x_to_y"].method_name = names.REGRESS_METHOD_NAME
    model = tl.load(write_saved_model(tmp_path, meta), tags=[names.SERVING])

    assert model.signatures["regress_x_to_y"].method_name == "tensorflow/serving/regress"
    definition = model.meta_graph_def.signature_def["regress_x_to_y"]
    records = [tl.io.encode_example({"x": [float(x)]}) for x in range(4)]
    feeds = {definition.inputs["inputs"].name: records}
    fitted = model.session.run(definition.outputs["outputs"].name, feeds)
    assert fitted.ravel().tolist() == [2, 2.5, 3, 3.5]


def test_state_carries_over_until_reset(model):
    assert model.run({}, signature="grow")["a"] == 1.5
    assert y_at(model, 2) == model.session.run("y:0", {"x:0": [2.0]}) == 5
    model.reset()
    assert y_at(model, 2) == 3


def test_a_pickle_has_the_state_and_needs_no_files(model, tmp_path):
    model.run({}, signature="grow")
    shutil.rmtree(tmp_path / "linear")
    for twin in pickle.loads(pickle.dumps(model)), copy.deepcopy(copy.deepcopy(model)):
        assert y_at(twin, 2) == 5
        twin.reset()
        assert (y_at(twin, 2), y_at(model, 2)) == (3, 5)


def test_reset_and_pickles_cover_seeded_random_numbers():
    graph = tl.Graph()
    output(graph, "RandomUniform", [[]], "noise", dtype=tl.float32, seed=1, seed2=2)
    model = tl.load(graph.as_graph_def())
    first = model.run({})
    twin = pickle.loads(pickle.dumps(model))
    assert twin.run({}) == model.run({}) != first
    model.reset()
    assert model.run({}) == first


def test_threads_share_a_model(model):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda x: y_at(model, x), range(40))) == [x / 2 + 2 for x in range(40)]


def test_variables_are_the_models_own(model):
    assert {name: variable.numpy() for name, variable in model.variables.items()} == {
        "a": 0.5,
        "b": 2,
    }
    assert all(variable.trainable for variable in model.variables.values())
    model.variables["b"].assign(7.0)
    assert y_at(model, 2) == 8


def test_gradients_pass_through_a_call(model):
    x = tl.constant([2.0, 4.0])
    with tl.GradientTape() as tape:
        tape.watch(x)
        y = model(x)["result"]
    gradients = tape.gradient(y, [x, model.variables["a"], model.variables["b"]])
    assert [gradient.numpy().tolist() for gradient in gradients] == [[0.5, 0.5], 6, 2]
    assert model(value=[2.0])["result"].numpy() == model({"x:0": [2.0]})["result"].numpy() == 3


def test_an_input_with_a_default_may_be_left_out():
    graph = tl.Graph()
    scale = output(graph, "PlaceholderWithDefault", [3.0], "scale", shape=[])
    output(graph, "Mul", [graph.placeholder(tl.float32, name="x"), scale], "y")
    model = tl.load(graph.as_graph_def())
    assert y_at(model, 2) == model(2.0)["y:0"].numpy() == 6


@pytest.mark.parametrize("name", ["saved_model", "digits.pb"])
def test_the_digit_model_reads_digits(name):
    samples = np.load(DIGITS / "samples.npz")
    model = tl.load(DIGITS / name, engine="reference")
    (key,) = model.inputs
    (scores,) = model.run({key: samples["images"][:50]}).values()
    assert (scores.argmax(1) == samples["labels"][:50]).sum() >= 47
