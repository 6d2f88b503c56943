"""Topologies, custom layers, and all that a loaded model can do."""

import copy
import pickle
import random
from pathlib import Path

import numpy as np
import pytest

import tensorlet as tl
from scripts import build_keras_layer_list
from tests.support.keras_files import (
    archive_bytes,
    functional,
    h5_bytes,
    input_layer,
    layer,
    normal,
    run,
    run_layer,
    sequential,
)
from tests.support.memory import allocating_at_most
from tests.support.ops import assert_close

DIGITS = Path(__file__).parents[3] / "examples" / "digits"
X, KERNEL = normal(2, 3), normal(3, 3)


def dense(name, *nodes, **config):
    return layer("Dense", name, *nodes, units=3, use_bias=False, **config)


def shared_tower():
    layers = [
        input_layer("in", 3),
        layer("BatchNormalization", "norm", ["in"], epsilon=0, center=False),
        dense("frozen", ["norm"], trainable=False),
        dense("last", ["frozen"]),
    ]
    tower = functional(layers, ["in"], ["last"], ["x"], [["tower", 1, 0]], name="tower")
    config = functional([input_layer("x", 3), tower], ["x"], [["tower", 1, 0], ["tower", 2, 0]])
    gamma, mean, variance = np.float32([[2] * 3, [1] * 3, [16] * 3])
    return config, {"tower": [gamma, KERNEL.T, mean, variance, KERNEL]}


def test_a_nested_model_has_its_trainable_weights_first_and_may_be_shared():
    model = tl.load(h5_bytes(*shared_tower()))
    once = (X - 1) / 2 @ KERNEL @ KERNEL.T
    results = model.run({"x": X}, outputs=[*model.outputs, "tower/norm"])
    assert_close(results["tower"], once)
    assert_close(results["tower_1"], (once - 1) / 2 @ KERNEL @ KERNEL.T)
    assert_close(results["tower/norm"], (X - 1) / 2)
    trained = [name for name, variable in model.variables.items() if variable.trainable]
    assert trained == ["tower/norm/gamma", "tower/last/kernel"]
    row = model._loaded.keras.layers[1]
    assert (row.output_shapes, row.parameter_count, row.trainable_count) == (((None, 3),), 27, 12)


def test_a_sequential_without_a_shape_takes_what_its_layers_accept():
    config = sequential(layer("GlobalMaxPooling2D", "pool"), dense("d"))
    model = tl.load(h5_bytes(config, {"d": [KERNEL]}))
    x = normal(1, 2, 4, 3)
    assert_close(model.run({"input": x})["d"], x.max((1, 2)) @ KERNEL)


def test_a_stored_batch_size_does_not_bind():
    config = sequential(layer("InputLayer", "x", batch_shape=[32, 3]), dense("d"))
    assert_close(run(h5_bytes(config, {"d": [KERNEL]}), X), X @ KERNEL)


def test_a_layer_that_two_models_share_is_stored_once():
    inner = functional([input_layer("in", 3), dense("a", ["in"])], ["in"], ["a"], ["x"], name="m")
    config = functional(
        [input_layer("x", 3), inner, dense("a", [["m", 1, 0]]), dense("b", ["a"])], ["x"], ["b"]
    )
    weights = {"layers/functional/layers/dense": [KERNEL], "layers/dense": [KERNEL.T]}
    assert_close(run(archive_bytes(config, weights, "2.15.0"), X), X @ KERNEL @ KERNEL @ KERNEL.T)


def test_a_long_chain_needs_no_recursion():
    chain = [layer("ReLU", f"r{n}", [f"r{n - 1}"]) for n in range(1100, 0, -1)]
    data = h5_bytes(functional([input_layer("r0", 3), *chain], ["r0"], ["r1100"]), {})
    assert_close(run(data, X), np.maximum(X, 0))


def test_an_op_as_a_node_def_takes_its_constants():
    node = {"name": "Sub", "op": "Sub", "attr": {"T": {"type": "DT_FLOAT"}}}
    entry = layer("TensorFlowOpLayer", "sub", node_def=node, constants={"0": 2.0})
    assert_close(run_layer(entry, [], X), 2 - X)


@pytest.mark.parametrize("container", ["h5", "keras"])
def test_custom_layers_are_listed_at_once_and_can_be_supplied(container):
    layers = [
        input_layer("x", 3),
        layer("Lambda", "twice", ["x"], function=["not bytecode", None, None]),
        layer("Attention", "own", ["twice"], power=2),
        dense("d", ["own"], activation="wobble"),
        layer("AddLoss", "loss", ["d"]),
    ]
    config = functional(layers, ["x"], ["d"])
    data = h5_bytes(config, {"own": [X[0]], "d": [KERNEL]})
    if container == "keras":
        data = archive_bytes(config, {"layers/attention": [X[0]], "layers/dense": [KERNEL]}, "2.15")
    with pytest.raises(
        tl.errors.UnimplementedError, match=r"(?s)twice.*own.*wobble.*custom_layers"
    ):
        tl.load(data)
    functions = {
        "twice": lambda x, config, weights: 2 * x,
        "Attention": lambda x, config, weights: x ** config["power"] + weights[0],
        "wobble": lambda x, config, weights: tl.sin(x),
    }
    assert_close(run(data, X, custom_layers=functions), np.sin((4 * X**2 + X[0]) @ KERNEL))
    with pytest.raises(tl.errors.InvalidArgumentError, match=r"'twice'.*ZeroDivisionError"):
        tl.load(data, custom_layers=functions | {"twice": lambda *_: 1 / 0})


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (dense("d", ["x"], sparsity=0.5), "'sparsity' is not supported"),
        (dense("d", ["x"], dtype="gptq/4/128_from_float32"), "quantised by gptq"),
        (dense("d", ["d"]), "depends on its own result"),
        (dense("d", ["y"]), "does not refer to a layer"),
        (dense("d", [["x", 0, 4]]), "has no result 4"),
        (layer("TFOpLambda", "d", ["x"], function="os.system"), "tf.os.system is not supported"),
        (layer("TFOpLambda", "d", ["x"], function="random.set_seed"), "not supported"),
        ({**dense("d", ["x"]), "module": "antigravity"}, "custom layer"),
        (layer("TextVectorization", "d", ["x"], ngrams=10**8), "the limit is 1000"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(entry, message):
    with pytest.raises(tl.errors.Error, match=message):
        tl.load(h5_bytes(functional([input_layer("x", 3), entry], ["x"], ["d"]), {"d": [KERNEL]}))


@pytest.mark.parametrize(
    ("entry", "setting"),
    [
        (layer("MelSpectrogram", "d", ["x"], window="other"), "window"),
        (layer("Attention", "d", ["x", "x"], use_scale=False, score_mode="other"), "score_mode"),
    ],
)
def test_a_setting_that_only_the_call_reads_is_refused_by_name(entry, setting):
    with pytest.raises(tl.errors.UnimplementedError, match=f"'d'.*its {setting} is 'other'"):
        tl.load(h5_bytes(functional([input_layer("x", 3, 4), entry], ["x"], ["d"]), {}))


def test_a_look_up_lists_no_token_for_each_bucket_of_unknown_ones():
    entry = layer("IntegerLookup", "d", vocabulary=[7, 9], num_oov_indices=10**8, oov_token=-1)
    config = sequential(input_layer("x", 2, dtype="int64"), entry)
    with allocating_at_most(100 << 20):
        assert run(h5_bytes(config, {}), np.int64([[9, 5]])).tolist() == [[10**8 + 1, 5]]


def test_any_damage_to_a_config_gives_one_of_our_errors():
    original, weights = shared_tower()
    choices, refused = random.Random(0), 0
    for _ in range(50):
        config = place = copy.deepcopy(original)
        while True:
            key = choices.choice(list(place) if isinstance(place, dict) else range(len(place)))
            if not (place[key] and isinstance(place[key], dict | list)) or choices.random() < 0.1:
                break
            place = place[key]
        place[key] = choices.choice([None, -1, "x", [], {}, [[1]], 1e30])
        try:
            tl.load(h5_bytes(config, weights))
        except tl.errors.Error:
            refused += 1
    assert refused > 15


def test_state_lasts_until_a_reset_and_survives_pickling():
    config = sequential(
        layer("InputLayer", "x", batch_input_shape=[1, None, 1]),
        layer("SimpleRNN", "sum", units=1, activation="linear", use_bias=False, stateful=True),
    )
    model = tl.load(h5_bytes(config, {"sum": [np.ones((1, 1), np.float32)] * 2}))
    inputs = {"x": [[[1], [2]]]}
    assert [model.run(inputs)["sum"].item() for _ in range(2)] == [3, 6]
    assert pickle.loads(pickle.dumps(model)).run(inputs)["sum"].item() == 9
    model.reset()
    assert model.run(inputs)["sum"].item() == 3


def test_gradients_reach_the_variables_through_a_loop():
    config = sequential(input_layer("x", 4, 3), layer("LSTM", "lstm", units=2))
    model = tl.load(h5_bytes(config, {"lstm": [normal(3, 8), normal(2, 8), normal(8)]}))
    x, weight = normal(2, 4, 3), model.variables["lstm/recurrent_kernel"]
    with tl.GradientTape() as tape:
        total = tl.reduce_sum(model(x)["lstm"])
    slope = np.sum(tape.gradient(total, weight).numpy())
    weight.assign_add(np.full((2, 8), 1e-3, np.float32))
    assert (model.run({"x": x})["lstm"].sum() - total.item()) / 1e-3 == pytest.approx(slope, 0.02)


@pytest.mark.parametrize("engine", ["reference", "compiled"])
def test_the_digit_model_is_the_same_in_every_format(engine, tmp_path):
    model = tl.load(DIGITS / "digits.keras", engine=engine)
    ((name, spec),) = model.inputs.items()
    x = abs(normal(2, *spec.shape[1:]))
    (result,) = model.run({name: x}).values()
    model.save(tmp_path / "saved")
    assert_close(result, run(DIGITS / "saved_model", x))
    assert_close(result, run(tmp_path / "saved", x))


def test_the_list_of_layers_is_up_to_date():
    assert build_keras_layer_list.render() == build_keras_layer_list.PAGE.read_text("utf-8")
