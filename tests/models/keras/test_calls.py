"""What passes between layers, which is masks and `training`, and whose layer a name means."""

import pickle
import zlib
from pathlib import Path

import numpy as np
import pytest

import tensorlet as tl
from tests.support.keras_files import (
    functional,
    h5_bytes,
    input_layer,
    layer,
    normal,
    run,
    run_layer,
    sequential,
)
from tests.support.ops import assert_close

PADDED = normal(1, 3, 2) * np.float32([[1], [1], [0]])
ONES = np.ones((20_000, 2, 2), np.float32)


def masked(*layers):
    """The mean over the steps that still count after these layers."""
    start = [input_layer("x", 3, 2), layer("Masking", "m", ["x"])]
    end = layer("GlobalAveragePooling1D", "mean", [layers[-1]["name"]])
    return functional([*start, *layers, end], ["x"], ["mean"])


@pytest.mark.parametrize(("version", "steps"), [("2.15.0", 2), ("3.7.0", 2), ("3.16.0", 3)])
def test_attention_takes_the_mask_off_its_arguments(version, steps):
    settings = {"num_heads": 1, "key_dim": 2, "use_bias": False, "trainable": True}
    config = masked(
        layer("MultiHeadAttention", "heads", [["m", 0, 0, {"value": ["m", 0, 0]}]], **settings),
        layer("Conv1D", "unmasked", ["heads"], filters=2, kernel_size=1, use_bias=False),
        layer("Add", "sum", ["m", "unmasked"], trainable=True),
    )
    config["config"]["layers"][-1]["inbound_nodes"] = [[["m", 0, 0, {}]]]
    config["config"]["layers"].append(layer("Dense", "late", ["sum"], units=2, use_bias=False))
    config["config"]["output_layers"].insert(0, ["late", 0, 0])
    weights = {
        "heads": [*[normal(2, 1, 2)] * 3, normal(1, 2, 2)],
        "unmasked": [normal(1, 2, 2)],
        "late": [normal(2, 2)],
    }
    model = tl.load(h5_bytes(config, weights, version))
    assert_close(model.run({"x": PADDED})["mean"], PADDED[:, :steps].mean(1))


@pytest.mark.parametrize(("supports_masking", "steps"), [(False, 3), (True, 2)])
def test_a_custom_function_may_hand_on_its_mask(supports_masking, steps):
    def shifted(x, config, weights):
        return x + 1

    shifted.supports_masking = supports_masking
    data = h5_bytes(masked(layer("Shift", "shift", ["m"])), {})
    assert_close(run(data, PADDED, custom_layers={"Shift": shifted}), PADDED[:, :steps].mean(1) + 1)


def in_training(class_name, **config):
    entry = layer(class_name, "y", [["x", 0, 0, {"training": True}]], **config)
    return h5_bytes(functional([input_layer("x", 2, 2), entry], ["x"], ["y"]), {})


@pytest.mark.parametrize("engine", ["reference", "compiled"])
@pytest.mark.parametrize(
    ("class_name", "config", "variance"),
    [
        ("Dropout", {"rate": 0.2}, 0.25),
        ("SpatialDropout1D", {"rate": 0.5, "seed": 1}, 1.0),
        ("GaussianDropout", {"rate": 0.2}, 0.25),
        ("GaussianNoise", {"stddev": 0.3}, 0.09),
    ],
)
def test_a_call_fixed_in_training_draws_anew_in_each_run(engine, class_name, config, variance):
    model = tl.load(in_training(class_name, **config), engine=engine)
    first, second = (model.run({"x": ONES})["y"] for _ in range(2))
    assert (first.mean(), first.var()) == pytest.approx((1, variance), rel=0.05)
    assert not np.array_equal(first, second)
    assert np.array_equal(first[:, 0], first[:, 1]) == class_name.startswith("Spatial")
    assert_close(run_layer(layer(class_name, "y", **config), [], ONES), ONES)


def test_augmentation_in_training_is_refused():
    with pytest.raises(tl.errors.UnimplementedError, match=r"'y'.*training=True"):
        tl.load(in_training("RandomFlip", mode="horizontal"))


def users_function(name):
    return {"module": "__main__", "class_name": "function", "config": name}


@pytest.mark.parametrize(
    ("entry", "version"),
    [
        (layer("Activation", "y", activation=users_function("softmax")), "3.16.0"),
        (layer("Activation", "y", activation="gelu"), "2.2.4"),
        (layer("LayerNormalization", "y", axis=-1, center=False, scale=False), "2.2.4"),
        (layer("Softmax", "y", trainable=True, dtype="float32"), "2.15.0"),
        ({**layer("Softmax", "y", axis=-1), "module": "my_layers"}, "3.16.0"),
    ],
)
def test_a_namesake_of_a_built_in_is_custom(entry, version):
    data, x = h5_bytes(sequential(input_layer("x", 3), entry), {}, version), normal(2, 3)
    with pytest.raises(tl.errors.UnimplementedError, match="custom"):
        tl.load(data)
    names = ("softmax", "gelu", "LayerNormalization", "Softmax")
    assert_close(run(data, x, custom_layers=dict.fromkeys(names, lambda x, *_: -x)), -x)


def test_the_states_in_a_pickle_of_the_first_release():
    """Two stateful sums of `x`, on branches of unequal depth, pickled after a run on 1 and 2."""
    stored = Path(__file__).parents[2] / "data" / "two_states.pickle.zlib"
    results = pickle.loads(zlib.decompress(stored.read_bytes())).run({"x": [[[1], [2]]]})
    assert [y.item() for y in results.values()] == [6, 6]
