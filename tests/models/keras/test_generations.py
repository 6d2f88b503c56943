"""Old names, layouts and meanings."""

import numpy as np
import pytest

import tensorlet as tl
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
from tests.support.ops import assert_close

KERAS_1 = {"version": "1.2.2", "backend": None}
SEQUENCES = normal(2, 5, 3)


@pytest.mark.parametrize(
    ("version", "expected"), [("1.2.2", 0.8), ("2.15.0", 0.8), ("3.0.0", 0.75)]
)
def test_hard_sigmoid_keeps_its_slope(version, expected):
    entry = layer("Activation", "a", activation="hard_sigmoid")
    assert_close(run_layer(entry, [], np.float32([[1.5]]), version=version), [[expected]])


@pytest.mark.parametrize(("suffix", "step"), [("", -1), (":0", 1)], ids=["theano", "tensorflow"])
def test_keras_1_convolves_as_its_back_end_did(suffix, step):
    x, kernel = normal(1, 2, 3, 3), normal(4, 2, 3, 3)
    sizes = {"nb_filter": 4, "nb_row": 3, "nb_col": 3}
    entry = layer("Convolution2D", "c", dim_ordering="th", border_mode="valid", bias=False, **sizes)
    expected = np.einsum("bchw,ochw->bo", x, kernel[..., ::step, ::step])
    assert_close(run_layer(entry, {f"c_W{suffix}": kernel}, x, **KERAS_1)[..., 0, 0], expected)


def test_keras_1_has_one_order_of_axes_for_all_layers():
    config = sequential(
        layer("UpSampling2D", "u", size=[2, 2], batch_input_shape=[None, 3, 1, 1]),
        layer("GlobalMaxPooling2D", "p", dim_ordering="th"),
    )
    x = normal(2, 3, 1, 1)
    assert_close(run(h5_bytes(config, {}, **KERAS_1), x), x[..., 0, 0])


def test_theano_pads_in_front():
    x = np.float32([[[1], [2], [4], [3]]])
    conv = layer("Conv1D", "c", filters=1, kernel_size=[2], padding="same", use_bias=False)
    kernel = np.float32([[[1]], [[10]]])
    assert run_layer(conv, [kernel], x, backend="theano").ravel().tolist() == [1, 12, 24, 43]
    for name, expected in ("Max", [1, 4]), ("Average", [1, 3]):
        pool = layer(f"{name}Pooling1D", "p", pool_size=[2], padding="same")
        assert run_layer(pool, [], x, backend="theano").ravel().tolist() == expected


@pytest.mark.parametrize(("name", "order"), [("LSTM", (0, 2, 1, 3)), ("GRU", (0, 1, 2))])
def test_keras_1_has_three_arrays_for_each_gate(name, order):
    width = 2 * len(order)
    weights = [normal(3, width), normal(2, width), normal(width)]
    modern = layer(name, "r", units=2, recurrent_activation="hard_sigmoid")
    old = layer(name, "r", output_dim=2, inner_activation="hard_sigmoid", consume_less="cpu")
    by_gate = [np.split(array, len(order), -1)[gate] for gate in order for array in weights]
    assert_close(
        run_layer(old, by_gate, SEQUENCES, **KERAS_1), run_layer(modern, weights, SEQUENCES)
    )


@pytest.mark.parametrize(("name", "gates"), [("LSTM", 4), ("GRU", 3)])
def test_cudnn_layers_have_transposed_gates_and_two_biases(name, gates):
    kernels, biases = [normal(3, 2 * gates), normal(2, 2 * gates)], normal(2, 2 * gates)
    stored = [
        np.hstack([gate.T.reshape(gate.shape) for gate in np.hsplit(kernel, gates)])
        for kernel in kernels
    ]
    plain = layer(name, "r", units=2, **({"reset_after": True} if name == "GRU" else {}))
    assert_close(
        run_layer(layer(f"CuDNN{name}", "r", units=2), [*stored, biases.ravel()], SEQUENCES),
        run_layer(plain, [*kernels, biases if name == "GRU" else biases.sum(0)], SEQUENCES),
    )


@pytest.mark.parametrize(
    ("version", "expected"), [("2.2.4", [0, 2, 4, 4]), ("2.4.0", [0, 1, 3, 4])]
)
def test_bilinear_upsampling_aligns_as_its_writer_did(version, expected):
    entry = layer("UpSampling2D", "u", size=[1, 2], interpolation="bilinear")
    x = np.float32([0, 4]).reshape(1, 1, 2, 1)
    assert run_layer(entry, [], x, version=version).ravel().tolist() == expected


def test_layers_that_only_keras_1_has():
    x, first, second = normal(2, 3), normal(3, 3), normal(2, 3, 4)
    maxout = layer("MaxoutDense", "m", output_dim=4, nb_feature=2, bias=False)
    assert_close(run_layer(maxout, [second], x, **KERAS_1), (x @ second).max(0))
    gate = 1 / (1 + np.exp(-x @ first.T))
    highway = run_layer(layer("Highway", "h", bias=False), [first, first.T], x, **KERAS_1)
    assert_close(highway, gate * (x @ first) + (1 - gate) * x)
    corners = list(np.float32([[-1], [0.5], [2], [3]]))
    bent = run_layer(layer("SReLU", "s"), corners, np.float32([[-3], [0], [2]]), **KERAS_1)
    assert bent.ravel().tolist() == [-2, 0, 4]


def test_a_sequential_of_keras_1_may_start_with_branches():
    def branch(name):
        dense = layer("Dense", name, output_dim=2, bias=False, batch_input_shape=[None, 3])
        return {"class_name": "Sequential", "config": [dense]}

    merge = layer("Merge", "merge", mode="mul", layers=[branch("a"), branch("b")])
    x, kernel = normal(2, 3), normal(3, 2)
    data = h5_bytes(
        {"class_name": "Sequential", "config": [merge]}, {"a": [kernel], "b": [-kernel]}
    )
    assert_close(run(data, x, x + 1), (x @ kernel) * ((x + 1) @ -kernel))


def pooled_after(entry, weights, version, *others):
    """The mean over steps, which leaves out the last one if its mask comes through `entry`."""
    layers = [input_layer("x", 3, 1), layer("Masking", "m", ["x"]), *others, entry]
    layers.append(layer("GlobalAveragePooling1D", "p", [entry["name"]]))
    source = h5_bytes(functional(layers, ["x"], ["p"]), {entry["name"]: weights}, version=version)
    return run(source, np.float32([[[2], [4], [0]]])).item()


@pytest.mark.parametrize(("version", "mean"), [("2.15.0", 3), ("3.15.1", 3), ("3.16.0", 2)])
def test_layers_over_steps_drop_the_mask_from_keras_3_16(version, mean):
    settings = {"units": 1, "activation": "linear", "use_bias": False}
    copying = {**settings, "return_sequences": True, "zero_output_for_mask": True}
    one, zero = np.float32([[1]]), np.float32([[0]])
    both = {"layer": layer("SimpleRNN", "r", **copying), "merge_mode": "ave"}
    for entry, weights in [
        (layer("SimpleRNN", "a", ["m"], **copying), [one, zero]),
        (layer("Bidirectional", "a", ["m"], **both), [one, zero] * 2),
        (layer("TimeDistributed", "a", ["m"], layer=layer("Dense", "d", **settings)), [one]),
    ]:
        assert pooled_after(entry, weights, version) == mean


@pytest.mark.parametrize(("version", "mean"), [("2.15.0", 2), ("3.0.0", 3)])
def test_rescaling_keeps_the_mask_from_keras_3(version, mean):
    assert pooled_after(layer("Rescaling", "a", ["m"], scale=1.0), [], version) == mean


@pytest.mark.parametrize(
    ("version", "mean"), [("2.15.0", 8), ("3.3.3", np.float32(10) / 3), ("3.4.0", 5)]
)
def test_merged_masks(version, mean):
    less = layer("ReLU", "less", ["x"], threshold=3.0, trainable=True)
    other = layer("Masking", "other", ["less"])
    entry = layer("Add", "a", ["m", "other"], trainable=True)
    assert_close(pooled_after(entry, [], version, less, other), mean)


@pytest.mark.parametrize(("version", "share"), [("2.15.0", 0.5), ("3.9.2", 0.5), ("3.10.0", 0)])
def test_a_softmax_in_which_all_is_masked(version, share):
    inputs = [input_layer("x", 2), input_layer("mask", 2, dtype="bool")]
    entry = layer("Softmax", "s", [["x", 0, 0, {"mask": ["mask", 0, 0]}]], trainable=True)
    source = h5_bytes(functional([*inputs, entry], ["x", "mask"], ["s"]), {}, version=version)
    assert run(source, np.float32([[1, 1]]), np.zeros((1, 2), bool)).tolist() == [[share] * 2]


@pytest.mark.parametrize(
    ("version", "row"), [("3.5.0", [1.5, 3.5]), ("3.7.0", [1, 2]), ("3.8.0", [0, 1, 2, 3, 4, 5])]
)
def test_random_crop_at_inference(version, row):
    x = np.broadcast_to(np.arange(6, dtype="f")[:, None], (1, 4, 6, 1))
    y = run_layer(layer("RandomCrop", "c", height=2, width=2), [], x, version=version)
    assert y[0, 0, :, 0].tolist() == row


def test_grouped_attention_under_its_public_name():
    entry = layer("GroupQueryAttention", "g", [["x", 0, 0, {"value": ["x", 0, 0]}]], use_bias=False)
    config = functional([input_layer("x", 1, 1), entry | {"module": "keras.layers"}], ["x"], ["g"])
    weights = {
        f"layers/grouped_query_attention/_{role}_dense": [np.full((1, 1, 1), 2, "f")]
        for role in ("query", "key", "value", "output")
    }
    assert run(archive_bytes(config, weights, "3.12.0"), np.float32([[[3]]])).item() == 12


def test_a_layer_of_an_application_is_known_by_its_module():
    def scaled(module):
        entry = layer("LayerScale", "s", init_values=1e-6, projection_dim=2) | {"module": module}
        config = sequential(input_layer("x", 2), entry)
        weights = {"layers/layer_scale": [np.float32([2, 3])]}
        return run(archive_bytes(config, weights), np.float32([[1, 1]]))

    assert scaled("keras.src.applications.convnext").tolist() == [[2, 3]]
    with pytest.raises(tl.errors.UnimplementedError, match="custom layer"):
        scaled(None)
