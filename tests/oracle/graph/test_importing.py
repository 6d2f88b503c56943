"""We run the control flow that TensorFlow writes, in both of its forms."""

import io

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import tensorlet as tl
from tests.support.graphs import imported
from tests.support.ops import assert_close

v1 = tf.compat.v1
X = np.linspace(-1, 1, 6, dtype=np.float32).reshape(3, 2)


def nested_loops(x):
    def step(i, y):
        _, y = tf.while_loop(lambda j, _: j < i, lambda j, y: (j + 1, tf.tanh(y) + x), (0, y))
        return i + 1, tf.cond(tf.equal(i % 2, 0), lambda: y * x, lambda: y - 1)

    return tf.while_loop(lambda i, _: i < 4, step, (0, x))[1]


def loop_on_a_branch(x):
    return tf.cond(x[0, 0] < 0, lambda: nested_loops(x), lambda: x * x)


def case(x):
    index = tf.cast(x[0, 0] + 1, tf.int32)
    return tf.switch_case(index, [lambda: x + 1, lambda: x * 2, lambda: tf.sin(x)])


def scan(x):
    return tf.scan(lambda total, row: tf.tanh(total * row) + row, x)


@pytest.fixture(params=["frames", "functions"])
def form(request):
    (v1.disable_control_flow_v2 if request.param == "frames" else v1.enable_control_flow_v2)()
    yield
    v1.enable_control_flow_v2()


@pytest.mark.parametrize("build", [nested_loops, loop_on_a_branch, case, scan])
def test_results_and_their_gradients_agree(form, build):
    with tf.Graph().as_default() as theirs:
        x = v1.placeholder(tf.float32, [None, 2], name="x")
        y = build(x)
        names = [y.name, tf.gradients(y, x)[0].name]
    graph = imported(theirs.as_graph_def())
    again = imported(graph.as_graph_def())
    for value in (X, -X):
        expected = v1.Session(graph=theirs).run(names, {x: value})
        for ours in (graph, again):
            for pair in zip(tl.Session(ours).run(names, {"x": value}), expected):
                assert_close(*pair)


def test_an_image_is_labelled_inside_one_graph():
    rng = np.random.default_rng(0)
    jpeg = io.BytesIO()
    Image.fromarray(rng.integers(0, 256, (50, 70, 3), np.uint8)).save(jpeg, "JPEG")
    with tf.Graph().as_default() as model:
        images = v1.placeholder(tf.float32, name="input")
        features = tf.nn.conv2d(images, rng.normal(0, 0.01, (7, 7, 3, 10)), 8, "SAME")
        tf.nn.softmax(tf.reduce_mean(tf.nn.relu(features), (1, 2)), name="output")

    def preprocess(raw_ops, contents):
        pixels = raw_ops.Cast(x=raw_ops.DecodeJpeg(contents=contents, channels=3), DstT="float32")
        batch = raw_ops.ExpandDims(input=pixels, axis=0)
        return (raw_ops.ResizeBilinear(images=batch, size=[224, 224]) - 117) / 1

    graph = tl.Graph()
    input_map = {"input": preprocess(tl.raw_ops, graph.constant(jpeg.getvalue()))}
    graph.import_graph_def(model.as_graph_def(), input_map=input_map)
    fed = preprocess(tf.raw_ops, jpeg.getvalue()).numpy()
    expected = v1.Session(graph=model).run("output:0", {images: fed})
    assert_close(tl.Session(graph).run("output"), expected, tolerance=1e-4)
