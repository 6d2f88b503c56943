"""Lambda layers that the real Keras has saved."""

import math
import re

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from tests.oracle.keras_files import differences, randomize, results_of, save

# Each is an expression of `x` and `y`, which have the shape (batch, 4, 6, 3).
OF_BACKEND = """
K.abs(x) + K.cos(x) + K.sin(x) + K.exp(x) + K.tanh(x) + K.sign(x) + K.round(x) + K.square(x)
K.sqrt(x) + K.log(K.sigmoid(x)) + K.softplus(x) + K.softsign(x) + K.hard_sigmoid(x) + K.pow(x, 3)
K.relu(x, 0.1, 0.8) + K.relu(x, alpha=0.3) + K.elu(x, 0.5) + K.softmax(x) + K.softmax(x, axis=1)
K.sum(x, 1) + K.mean(x, axis=1) + K.max(x, 1) + K.min(x, 1) + K.prod(x, 1) + K.std(x, 1)
K.var(x, [1, 2], True) + K.mean(K.greater(x, y), axis=[1, 2], keepdims=True)
K.any(x > 1, axis=-1) ^ K.all(x > -1, axis=-1)
K.argmax(x) + K.argmin(y, axis=3)
K.one_hot(K.cast(K.argmax(x), "int32"), 3)
K.cast(K.equal(x, y), K.floatx()) + K.cast_to_floatx(K.less(x, y)) + K.cast(x != y, K.dtype(x))
K.clip(x, -0.5, 0.2) + K.clip(x, K.epsilon(), None) + K.clip(x, 1, 0) + K.maximum(x, y)
K.concatenate([x, y]) + K.tile(x, [1, 1, 1, 2]) + K.repeat_elements(x, 2, 3)
K.stack([x, y], 1) + K.expand_dims(x, 1) + K.squeeze(K.expand_dims(x), -1)[:, None]
K.l2_normalize(x, axis=-1) + K.l2_normalize(x) + K.cumsum(x, 1) + K.cumprod(x, axis=2)
K.batch_dot(x[..., 0], y[..., 0], axes=(2, 2)) + K.batch_dot(x[:, :, 0], y[:, :3, :4, 0])
K.batch_dot(x, y, axes=1)
K.batch_dot(K.batch_flatten(x), K.batch_flatten(y))
K.dot(x, K.constant([[1, 2], [3, 4], [5, 6]])) + K.dot(x, y[0, :, :3, :2])[..., 0, :]
K.repeat(K.batch_flatten(x), 3)
K.reshape(x, (-1, K.int_shape(x)[1] * K.shape(x)[2], K.ndim(x) - 1))
K.permute_dimensions(x, (0, 2, 1, 3)) + K.reverse(K.permute_dimensions(y, [0, 2, 1, 3]), 1)
K.resize_images(x, 2, 3, "channels_last") + K.resize_images(y, 2, 3, "channels_last", "bilinear")
K.spatial_2d_padding(x) + K.spatial_2d_padding(y, ((2, 0), (0, 2)))
K.temporal_padding(x[:, 0], (2, 1))
K.switch(x > y, x, K.zeros_like(x)) + K.switch(x[..., 0] > 0, x, K.ones_like(y))
K.pool2d(x, (2, 2), (2, 2), pool_mode="avg") + K.pool2d(y, (3, 3), strides=(2, 2), padding="same")
K.conv2d(x, y[0, :2, :2, :, None] * y[1, 0, 0], padding="same")
K.depthwise_conv2d(x, y[0, :1, :1, :, None])
K.stop_gradient(x) * K.arange(3, dtype="float32") + K.gather(K.constant([1, 2, 3]), [2, 0, 1])
"""
OF_TENSORFLOW = """
tf.image.resize(x, (5, 9)) + tf.image.resize(y, [5, 9], method=tf.image.ResizeMethod.BICUBIC)
tf.image.resize(x, tf.shape(y)[1:3] * 2, "nearest")
tf.compat.v1.image.resize(x, (5, 9)) + tf.compat.v1.image.resize_bilinear(x, (5, 9), True)
tf.image.rgb_to_grayscale(x) + tf.image.per_image_standardization(x) + tf.image.flip_left_right(y)
tf.nn.depth_to_space(tf.nn.space_to_depth(x, 2) * 2, 2)
tf.nn.local_response_normalization(x) + tf.nn.lrn(x, 2, 1.0, 0.1, 0.75)
tf.math.l2_normalize(x, axis=1) + tf.nn.softmax(x) + tf.nn.gelu(x) + tf.nn.leaky_relu(x)
tf.where(x > 0, x, y) + tf.cast(tf.cast(x * 9, tf.int32) // 2, x.dtype)
tf.cast(x * 9, tf.int32) / 2
tf.concat([x[..., ::-1], y[..., tf.newaxis][..., 0]], axis=-1)
tf.pad(x, [[0, 0], [1, 1], [2, 2], [0, 0]], "REFLECT")
tf.reshape(x, [tf.shape(x)[0], -1] + x.get_shape().as_list()[3:]) / math.sqrt(x.shape[-1])
tf.einsum("bhwc,bhvc->bwv", x, y) + tf.matmul(x[:, 0], y[:, 0], transpose_b=True)
tf.norm(x - y, axis=-1) + tf.math.top_k(x, 2)[0][..., 1] + tf.math.top_k(y, 2).values[..., 0]
tf.gather(x, [2, 0], axis=3) * tf.constant([1, 2], dtype=tf.float32) / np.float32(3)
sum([x, y]) / len([x, y]) + abs(x) * float(x.shape[1]) / np.prod(x.shape[1:])
tf.split(x, 2, axis=1)
keras.applications.vgg16.preprocess_input(x) + keras.applications.densenet.preprocess_input(y)
keras.activations.gelu(x) + keras.activations.hard_sigmoid(x) + keras.activations.relu(x, 0.2)
"""
OF_OPS = """
ops.mean(x, axis=1, keepdims=True) + ops.sum(y, (1, 2), True) + keras.ops.gelu(x) + ops.nn.relu(y)
ops.concatenate([x, y], axis=-1) * ops.arange(6, dtype="float32") + ops.ones((6,))
ops.reshape(x, (ops.shape(x)[0], -1)) / ops.sqrt(ops.cast(ops.shape(x)[-1], "float32"))
ops.einsum("bhwc,bhvc->bwv", x, y)
ops.pad(x, ((0, 0), (1, 1), (0, 2), (0, 0)), "constant", 2.0)
ops.average(x, 3, [1.0, 2.0, 3.0]) + ops.norm(x, axis=-1) + ops.squeeze(y[..., :1], axis=-1)
ops.image.resize(x, (5, 9)) + ops.image.resize(y, size=(5, 9), interpolation="nearest")
ops.normalize(x) + ops.clip(x, 0, 1) + ops.where(x > y, x, 0) + ops.full((3,), 2.0)
ops.argmax(x, axis=-1)
ops.max_pool(x, 2) + ops.average_pool(y, (2, 2), strides=2, padding="same")
ops.expand_dims(ops.transpose(x, (0, 2, 1, 3)), -1) * ops.convert_to_tensor([1.0, 2.0])
ops.rms_normalization(x) + ops.take(x, [2, 0, 1], axis=-1) + ops.zeros(ops.shape(x))
"""
WRITERS = [(keras, "keras"), (keras, "h5"), (tf_keras, "h5"), (tf_keras, "keras")]
ARRAYS = [np.random.default_rng(n).normal(size=(2, 4, 6, 3)).astype(np.float32) for n in (0, 1)]


def function_of(expression, library):
    names = {"tf": tf, "np": np, "math": math, "keras": library, "ops": keras.ops}
    names["K"] = tf_keras.backend
    code = compile(f"lambda z: {expression}", "", "eval")
    return eval(code, names)


def stating(results):
    def symbol(y):
        return keras.KerasTensor([None, *y.shape[1:]], y.dtype.name)

    return lambda *_, **__: tf.nest.map_structure(symbol, results)


def assert_same(model, arrays, folder, container):
    assert not differences(save(model, folder, container), arrays, results_of(model, arrays))


@pytest.mark.parametrize(("library", "container"), WRITERS)
def test_expressions(library, container, tmp_path):
    lines = OF_TENSORFLOW + OF_BACKEND + (OF_OPS if library is keras else "")
    expressions = [
        re.sub(r"\by\b", "z[1]", re.sub(r"\bx\b", "z[0]", line))
        for line in lines.splitlines()
        if line
    ]
    inputs = [library.Input((4, 6, 3)) for _ in ARRAYS]
    layers = []
    for text in expressions:
        function = function_of(text, library)
        layers.append(library.layers.Lambda(function))
        if library is keras:  # It cannot infer all of them.
            layers[-1].compute_output_spec = stating(function(list(map(tf.constant, ARRAYS))))
    assert_same(library.Model(inputs, [x(inputs) for x in layers]), ARRAYS, tmp_path, container)


@pytest.mark.parametrize(("library", "container"), WRITERS[:3])
def test_closures_arguments_and_functions_of_libraries(library, container, tmp_path):
    def scaled(mean, factors, index):
        return lambda x, shift=0.0: (x - mean) * factors[index] + shift

    x, make = library.Input((4, 6, 3)), library.layers.Lambda
    outputs = [
        make(scaled(np.array([1.0, 2.0, 3.0]), (2.0, 3.0), 1), arguments={"shift": 0.5})(x),
        make(tf.nn.relu)(x),
        make(library.applications.resnet50.preprocess_input)(x),
        make(library.applications.mobilenet_v2.preprocess_input)(x),
    ]
    if library is keras:  # Of these, Keras 2 stores only a decorator.
        outputs.append(make(tf.math.l2_normalize, arguments={"axis": 1})(x))
        outputs.append(make(keras.activations.softmax)(x))
    assert_same(library.Model(x, outputs), ARRAYS[:1], tmp_path, container)


@pytest.mark.parametrize(("library", "container"), WRITERS[::2])
def test_masks(library, container, tmp_path):
    tokens, layers = library.Input((5,), dtype="int32"), library.layers
    x = layers.Embedding(9, 3, mask_zero=True)(tokens)
    results = [
        layers.Lambda(lambda x: x * 2)(x),
        layers.Lambda(lambda x: x)(x),
        layers.Lambda(lambda x: x[:, 1:], mask=lambda x, m: m[:, 1:])(x),
    ]
    model = library.Model(tokens, [layers.GlobalAveragePooling1D()(y) for y in results])
    randomize(model, np.random.default_rng(0))
    assert_same(
        model, [np.array([[1, 2, 3, 0, 0], [4, 0, 5, 6, 0]], np.int32)], tmp_path, container
    )
