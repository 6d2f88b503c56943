"""Gradients of whole networks, optimiser steps and exported gradients, beside TensorFlow's."""

import numpy as np
import pytest
import tensorflow as tf

import tensorlet as tl
from tests.autodiff import test_control_flow
from tests.support.graphs import evaluate
from tests.support.ops import assert_close

rng = np.random.default_rng(0)


def random(*shape):
    return rng.normal(0, 0.4, shape).astype(np.float32)


def cnn(lib, x, first, bias, depthwise, dense):
    x = lib.nn.relu(lib.nn.bias_add(lib.nn.conv2d(x, first, 1, "SAME"), bias))
    x = lib.nn.depthwise_conv2d(lib.nn.max_pool2d(x, 2, 2, "VALID"), depthwise, [1] * 4, "VALID")
    x = lib.nn.batch_normalization(x, *lib.nn.moments(x, [0, 1, 2]), None, None, 1e-3)
    logits = lib.matmul(lib.reduce_mean(lib.nn.elu(x), [1, 2]), dense)
    return lib.nn.sparse_softmax_cross_entropy_with_logits([2, 0], logits)


def lstm(lib, x, kernel, bias):
    def step(time, h, c):
        i, f, g, o = lib.split(lib.concat([x[:, time], h], 1) @ kernel + bias, 4, 1)
        c = lib.sigmoid(f) * c + lib.sigmoid(i) * lib.tanh(g)
        return time + 1, lib.sigmoid(o) * lib.tanh(c), c

    state = lib.zeros([2, 4])
    return lib.while_loop(lambda time, *_: time < 5, step, (0, state, state))[1]


def attention(lib, table, projections, output):
    x = lib.nn.embedding_lookup(table, [[1, 4, 1], [0, 2, 5]])
    q, k, v = lib.unstack(lib.einsum("btd,pdhk->pbhtk", x, projections))
    is_past = lib.linalg.band_part(lib.ones([3, 3]), -1, 0) > 0
    scores = lib.where(is_past, lib.matmul(q, k, transpose_b=True) / 2, -1e9)
    x += lib.nn.gelu(lib.einsum("bhtk,hkd->btd", lib.nn.softmax(scores) @ v, output))
    mean, variance = lib.nn.moments(x, [-1], keepdims=True)
    return (x - mean) * lib.math.rsqrt(variance + 1e-5)


NETWORKS = {
    cnn: [random(2, 9, 8, 3), random(3, 3, 3, 4), random(4), random(2, 2, 4, 2), random(8, 3)],
    lstm: [random(2, 5, 3), random(7, 16), random(16)],
    attention: [random(6, 8), random(3, 8, 2, 4), random(2, 4, 8)],
}


def gradients(lib, compute, variables):
    with lib.GradientTape() as tape:
        loss = lib.reduce_sum(lib.sin(compute()))
    return [lib.convert_to_tensor(g) for g in tape.gradient(loss, variables)]


@pytest.mark.parametrize("network", NETWORKS)
def test_networks_written_here_and_loaded(network, tmp_path):
    module = tf.Module()
    module.weights = [tf.Variable(w, name=f"w{i}") for i, w in enumerate(NETWORKS[network])]
    expected = gradients(tf, lambda: network(tf, *module.weights), module.weights)
    serve = tf.function(lambda: {"y": network(tf, *module.weights)}, input_signature=[])
    tf.saved_model.save(module, str(tmp_path), serve)

    model = tl.load(tmp_path)
    loaded = [model.variables[f"w{i}"] for i in range(len(expected))]
    own = [tl.Variable(value) for value in NETWORKS[network]]
    for compute, variables in ((lambda: network(tl, *own), own), (lambda: model()["y"], loaded)):
        for differentiate in (gradients, tl.function(gradients)):
            for got, want in zip(differentiate(tl, compute, variables), expected, strict=True):
                assert_close(got.numpy(), want.numpy(), 2e-4)


def test_a_tensorflow_1_recurrent_network():
    values = random(5, 2, 3)
    tf.compat.v1.disable_control_flow_v2()
    try:
        with tf.Graph().as_default() as graph:
            x = tf.compat.v1.placeholder(tf.float32, values.shape, "x")
            states = tf.scan(lambda h, item: tf.tanh(h * item + item), x, tf.ones([2, 3]))
            tf.reduce_sum(tf.sin(states), name="y")
            definition = graph.as_graph_def()
            with tf.compat.v1.Session() as session:
                (expected,) = session.run(
                    tf.gradients(graph.get_tensor_by_name("y:0"), x), {x: values}
                )
    finally:
        tf.compat.v1.enable_control_flow_v2()

    model = tl.load(definition.SerializeToString())
    gradient = tl.grad(lambda x: model(x)["y:0"])
    x, y = model.graph.output("x"), model.graph.output("y")
    assert_close(gradient(values).numpy(), expected)
    assert_close(tl.function(gradient)(values).numpy(), expected)
    assert_close(evaluate(tl.gradients(y, x)[0], {x: values}), expected)


@pytest.mark.parametrize("f", test_control_flow.FUNCTIONS)
def test_tensorflow_runs_our_exported_gradients(f):
    x = tl.Graph().placeholder(tl.float64, [None])
    with x.graph.as_default():
        (gradient,) = tl.gradients(tl.sin(f(x)), x)
    definition = tf.compat.v1.GraphDef.FromString(x.graph.as_graph_def().SerializeToString())
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(definition, name="")
        for value in (test_control_flow.X, -test_control_flow.X):
            assert_close(
                evaluate(gradient, {x: value}), session.run(gradient.name, {x.name: value})
            )


@pytest.mark.parametrize(
    ("name", "options"),
    [("SGD", {"momentum": 0.8}), ("SGD", {"momentum": 0.8, "nesterov": True}), ("Adam", {})],
)
def test_optimisers_take_the_steps_of_keras(name, options):
    start, steps = random(3, 2), random(5, 3, 2)
    results = []
    for lib, optimizers in ((tl, tl.optimizers), (tf, tf.keras.optimizers)):
        variable, optimizer = lib.Variable(start), getattr(optimizers, name)(0.05, **options)
        for gradient in steps:
            optimizer.apply_gradients([(lib.constant(gradient), variable)])
        results.append(variable.numpy())
    assert_close(*results)
