"""Whole models: nesting, sharing, op nodes, vocabularies, state and precision."""

import importlib

import numpy as np
import pytest
import tensorflow as tf

import tensorlet as tl
from tensorlet.models.keras.operations import arithmetic
from tests.oracle.keras_files import LIBRARIES, differences, randomize, results_of, save

rng = np.random.default_rng(0)
X, Y = rng.normal(size=(2, 2, 3, 4)).astype(np.float32)
in_each_library = pytest.mark.parametrize("keras", LIBRARIES.values(), ids=list(LIBRARIES))


def assert_agrees(model, arrays, folder, containers=("keras", "h5", "json"), **options):
    randomize(model, rng)
    expected = results_of(model, arrays)
    for container in containers:
        wrong = differences(save(model, folder, container), arrays, expected, **options)
        assert not wrong, "\n".join([container, *wrong])


@in_each_library
def test_nested_shared_and_frozen_layers(keras, tmp_path):
    layers = keras.layers
    shared, frozen = layers.Dense(4), layers.Dense(4, trainable=False)
    inner = keras.Sequential([keras.Input((3, 4)), layers.BatchNormalization(), frozen])
    x = keras.Input((3, 4))
    tower = keras.Model(x, [layers.Dense(4)(inner(shared(x))), layers.GRU(2)(x)])
    a, b = keras.Input((3, 4)), keras.Input((3, 4))
    (left, _), (right, state) = tower(a), tower(b)
    stepwise = layers.TimeDistributed(keras.Sequential([layers.Dense(4), layers.Dense(2)]))
    outputs = {"a": shared(left), "b": shared(right), "c": state, "d": layers.Dense(2)(stepwise(a))}
    assert_agrees(keras.Model([a, b], outputs), [X, Y], tmp_path)


@in_each_library
def test_a_sequential_built_by_its_first_call(keras, tmp_path):
    layers = keras.layers
    model = keras.Sequential(
        [layers.Embedding(5, 4, mask_zero=True), layers.Bidirectional(layers.LSTM(3))]
    )
    ids = np.array([[1, 4, 0], [2, 0, 0]], np.int32)
    model(ids)
    assert_agrees(model, [ids], tmp_path)


@in_each_library
@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16", "float64"])
def test_dtype_policies(keras, policy, tmp_path):
    layers = keras.layers
    stack = [
        layers.Conv1D(4, 2, activation="relu", dtype=policy),
        layers.BatchNormalization(dtype=policy),
        layers.LayerNormalization(dtype=policy),
        layers.GRU(3, dtype=policy),
        layers.Dense(2, dtype=policy),
    ]
    model = keras.Sequential([keras.Input((3, 4)), *stack])
    assert_agrees(model, [X], tmp_path, ["keras", "h5"], tolerance=1e-4 if "64" in policy else 4e-2)


@in_each_library
def test_adapted_layers(keras, tmp_path):
    layers = keras.layers
    texts = np.array([["the cat sat"], ["the dog, the end"]], object)
    text, numbers = keras.Input((1,), dtype="string"), keras.Input((3, 4))
    on_text = [
        layers.TextVectorization(),
        layers.TextVectorization(4, output_mode="tf_idf", ngrams=2),
        layers.StringLookup(output_mode="one_hot"),
    ]
    on_numbers = [layers.Normalization(), layers.Discretization(num_bins=4)]
    for layer in on_text:
        layer.adapt(tf.constant(texts))
    for layer in on_numbers:
        layer.adapt(Y)
    outputs = [layer(text) for layer in on_text] + [layer(numbers) for layer in on_numbers]
    model = keras.Model([text, numbers], outputs)
    arrays = [texts[::-1], X]
    assert not differences(save(model, tmp_path, "keras"), arrays, results_of(model, arrays))


@in_each_library
def test_state_is_kept_and_tensorflow_runs_what_we_save(keras, tmp_path):
    lstm = keras.layers.LSTM(3, stateful=True, name="lstm")
    model = keras.Sequential([keras.Input((3, 4), batch_size=2, name="x"), lstm])
    randomize(model, rng)
    ours = tl.load(save(model, tmp_path, "keras"))
    np.testing.assert_allclose(ours.run({"x": X})["lstm"], model(X), atol=1e-5)
    ours.save(tmp_path / "saved")
    theirs = tf.saved_model.load(str(tmp_path / "saved"))
    for x in Y, X:
        expected = model(x)
        np.testing.assert_allclose(ours.run({"x": x})["lstm"], expected, atol=1e-5)
        found = theirs.signatures["serving_default"](x=tf.constant(x))["lstm"]
        np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_pipeline(tmp_path):
    keras = LIBRARIES["keras"]
    steps = keras.layers.Pipeline([keras.layers.Rescaling(0.1), keras.layers.Dense(2)])
    assert_agrees(keras.Sequential([keras.Input((3, 4)), steps]), [X], tmp_path, ["keras"])


def test_calls_of_keras_ops(tmp_path):
    keras = LIBRARIES["keras"]
    ops = keras.ops
    x, y = keras.Input((3, 4)), keras.Input((3, 4))
    unit, ids = ops.sigmoid(x), ops.argmax(x, -1, keepdims=True)
    image = ops.expand_dims(x, -1)
    reductions = ("sum", "mean", "prod", "max", "min", "std", "var", "logsumexp", "argmin", "any")
    outputs = [
        *(getattr(ops, name)(unit + (name == "arccosh")) for name in arithmetic._OF_FLOATS),
        *(getattr(ops, name)(unit, ops.exp(y)) for name in arithmetic._BINARY if name != "outer"),
        *(getattr(ops, name)(x, axis=1, keepdims=True) for name in reductions),
        *(ids * 2, ids * 0.5, ids + x, (x > 0) & (y > 0), 1 - x, ops.cast(x, "int32")),
        *(x[:, -1], x[..., ::2], x[:, None, 1:], ops.take(x, [0, -1], 2), ops.flip(x, 1)),
        *(ops.take_along_axis(x, ids, -1), ops.moveaxis(image, 1, -1), ops.swapaxes(x, 1, 2)),
        *(ops.pad(x, [[0, 0], [1, 2], [0, 1]], "reflect"), ops.tile(x, [1, 2, 1]), ops.tril(x)),
        *(ops.repeat(x, 2, 1), ops.roll(x, 1, 2), ops.sort(x), ops.argsort(x), ops.diff(x)),
        *(ops.stack([x, y], 2), ops.squeeze(image, -1), ops.cumsum(x, 1), ops.round(x, 1)),
        *(ops.clip(x, -0.5, 0.5), ops.norm(x, axis=-1), ops.normalize(x), ops.ones_like(x)),
        *(ops.gelu(x), ops.hard_sigmoid(x), ops.leaky_relu(x, 0.1), ops.one_hot(ids, 4)),
        *(keras.activations.relu(x, 0.1), ops.dot(x, X[0].T)),
        *(ops.image.resize(image, (5, 6)), ops.max_pool(image, 2), ops.rms_normalization(x)),
        ops.image.extract_patches(image, 2),
        *ops.split(x, [1, 3], 2),
        *ops.top_k(x, 2),
        *ops.unstack(x, axis=1),
    ]
    assert_agrees(keras.Model([x, y], outputs), [X, Y], tmp_path, ["keras"])
    simple = keras.Model([x, y], keras.layers.Add()([x[:, 1:] + y[:, 1:], ops.relu(x[:, :2]) * 2]))
    assert_agrees(simple, [X, Y], tmp_path, ["h5", "json"])


def test_calls_of_tensorflow_functions(tmp_path):
    keras = LIBRARIES["tf_keras"]
    x, y = keras.Input((3, 4)), keras.Input((3, 4))
    image, shape = tf.expand_dims(x, -1), tf.shape(x)
    outputs = [
        *(x + 1, 2 - x, x * y, x / y, abs(x) ** 0.5, -x, x // 0.5, x % 0.5, x > y, tf.equal(x, y)),
        *(x[:, -1], x[:, :, ::2], x[:, None, 1:], x[:, : shape[1] - 1], x * X[0]),
        *(tf.cast(x, tf.int32), tf.matmul(x, y, transpose_b=True), tf.transpose(x, [0, 2, 1])),
        *(tf.reshape(x, [shape[0], -1]), tf.stack([x, y], 1), tf.squeeze(image, -1)),
        *(tf.reduce_sum(x, 1), tf.math.reduce_std(x, -1), tf.argmax(x, -1), tf.cumsum(x, 1)),
        *(tf.nn.softmax(x), tf.nn.gelu(x), tf.nn.silu(x), tf.nn.leaky_relu(x), tf.sigmoid(x)),
        *(tf.nn.l2_normalize(x, -1), tf.norm(x, axis=-1), tf.clip_by_value(x, 0, 1), tf.exp(x)),
        *(tf.pad(x, [[0, 0], [1, 1], [0, 2]], "REFLECT"), tf.tile(x, [1, 2, 1]), tf.ones_like(x)),
        *(tf.gather(x, [2, 0], axis=1), tf.where(x > 0, x, y), tf.repeat(x, 2, 1), tf.zeros(shape)),
        *(tf.image.resize(image, [5, 6]), tf.nn.max_pool2d(image, 2, 1, "SAME")),
        *(tf.nn.depth_to_space(x[:, None], 2), tf.add_n([x, y])),
        *(tf.nn.bias_add(x, X[0, 0]), tf.identity(x), tf.math.softplus(x), tf.roll(x, 1, 1)),
        *(keras.backend.mean(x, 1), keras.backend.sqrt(abs(x)), keras.backend.dot(x, tf.eye(4))),
        *(keras.activations.relu(x, 0.1), keras.activations.softmax(x), tf.stop_gradient(x)),
        *tf.unstack(x, axis=1),
    ]
    assert_agrees(keras.Model([x, y], outputs), [X, Y], tmp_path, ["h5", "keras"])


@in_each_library
def test_which_layers_hand_a_mask_on(keras, tmp_path):
    layers, whole = keras.layers, {"return_sequences": True}
    between = [
        *(layers.Dense(4), layers.Identity(), layers.Rescaling(2, 1), layers.Conv1D(4, 1)),
        *(layers.LayerNormalization(), layers.Normalization(mean=0.5, variance=2.0)),
        *(layers.LSTM(4, **whole), layers.Bidirectional(layers.GRU(2, **whole))),
        layers.TimeDistributed(layers.Dense(4)),
        keras.Sequential([layers.SimpleRNN(4, **whole), layers.Dense(4)]),
    ]
    x = keras.Input((3, 4))
    masked = layers.Masking()(x)
    model = keras.Model(x, [layers.SimpleRNN(2)(layer(masked)) for layer in between])
    assert_agrees(model, [X * np.float32([[[1], [1], [0]], [[0], [1], [0]]])], tmp_path)


@in_each_library
def test_the_layers_of_applications(keras, tmp_path):
    convnext, inception = (
        importlib.import_module(f"{keras.__name__}.src.applications.{name}")
        for name in ("convnext", "inception_resnet_v2")
    )
    x = keras.Input((3, 4))
    branch = convnext.StochasticDepth(0.5)(convnext.LayerScale(1e-6, 4)(x))
    model = keras.Model(x, inception.CustomScaleLayer(0.17)([x, branch]))
    assert_agrees(model, [X], tmp_path, containers=["keras"])
