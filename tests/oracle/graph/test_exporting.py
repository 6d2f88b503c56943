"""TensorFlow imports and runs the graphs that we build, and infers the same shapes."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.client import pywrap_tf_session as c_api

import tensorlet as tl
from tests.support.graphs import variable
from tests.support.ops import assert_close

raw = tl.raw_ops
X = np.linspace(-1, 1, 6, dtype=np.float32).reshape(2, 3)
W = np.linspace(0.5, -0.3, 9, dtype=np.float32).reshape(3, 3)


def arithmetic(x):
    placed = x.graph.add_operation("Tanh", [x @ W], device="CPU:0").outputs[0]
    return raw.Reshape(raw.ConcatV2([placed, x[:, ::-1]], 1)[:, 1:4], raw.Shape(x))


def function_call(x):
    inner = tl.Graph()
    a = inner.placeholder(tl.float32, name="A/1")
    halves = raw.Split(1, a, num_split=3)
    x.graph.add_function(inner.to_function("mix", [a], [halves[2] * a, a, inner.constant(10.0)]))
    first, second, third = x.graph.add_operation("mix", [x]).outputs
    return first + second * third


def branch(x):
    return tl.cond(x[0, 0] < 0, lambda: raw.Sin(x) * x, lambda: -x)


def nested_loops(x):
    def step(i, y):
        _, y = tl.while_loop(lambda j, _: j < i, lambda j, y: (j + 1, raw.Tanh(y @ W)), (0 * i, y))
        return i + 1, tl.cond(i % 2 == 0, lambda: y * x, lambda: y + x)

    return tl.while_loop(lambda i, _: i < 4, step, (0, x))[1]


def growing_loop(x):
    (grown,) = tl.while_loop(lambda y: raw.Size(y) < 30, lambda y: raw.ConcatV2([y, x], 0), [x])
    return grown


def effects(x):
    handle = variable(x.graph, "total", tl.float32)

    def accumulate():
        raw.AssignVariableOp(handle, 1.0)
        raw.AssignAddVariableOp(handle, x[1, 2])
        return raw.ReadVariableOp(handle, dtype=tl.float32)

    return tl.cond(x[0, 0] < 0, accumulate, lambda: 0.0)


def gradient_of(build):
    return lambda x: tl.gradients([build(x)], [x])[0]


BUILDERS = {build.__name__: build for build in (arithmetic, function_call, branch, nested_loops)}
BUILDERS |= {f"gradient of {name}": gradient_of(build) for name, build in BUILDERS.items()}
BUILDERS |= {"growing_loop": growing_loop, "effects": effects}


def into_tensorflow(graph):
    with tf.Graph().as_default() as theirs:
        data = graph.as_graph_def().SerializeToString()
        tf.import_graph_def(tf.compat.v1.GraphDef.FromString(data), name="")
    return theirs


@pytest.mark.parametrize("name", BUILDERS)
def test_results_and_shapes_agree(name):
    graph = tl.Graph()
    y = BUILDERS[name](graph.placeholder(tl.float32, [None, 3], name="x"))
    theirs = into_tensorflow(graph)
    expected = tf.compat.v1.Session(graph=theirs).run(y.name, {"x:0": X})
    assert_close(tl.Session(graph).run(y, {"x": X}), expected)
    for op in graph.operations:
        for ours in op.outputs:
            their_shape = theirs.get_tensor_by_name(ours.name).shape
            assert ours.shape.merge_with(their_shape) == ours.shape, f"{ours} is {their_shape}"


def test_a_captured_variable_is_exported():
    graph = tl.Graph()
    y = graph.placeholder(tl.float32, name="x") * tl.Variable([1.0, 2.0], name="weight")
    session = tf.compat.v1.Session(graph=into_tensorflow(graph))
    session.run("weight/Assign")
    assert session.run(y.name, {"x:0": 3}).tolist() == [3, 6]


def test_function_names_are_the_same():
    def build(graph, placeholder, constant):
        with graph.as_default():
            feed = placeholder(dtype="int32", name="Feed/1")
            ten = constant(10, name="scalar10")
            return [feed], [ten, feed, ten]

    theirs = tf.Graph()
    inputs, outputs = build(theirs, tf.compat.v1.placeholder, tf.constant)
    with theirs._c_graph.get() as c_graph:
        c_function = c_api.TF_GraphToFunction_wrapper(
            c_graph,
            "f",
            False,
            None,
            [x._as_tf_output() for x in inputs],
            [y._as_tf_output() for y in outputs],
            [],
            [],
            [],
            None,
            "",
        )
    buffer = c_api.TF_NewBuffer()
    c_api.TF_FunctionToFunctionDef(c_function, buffer)
    expected = tl.proto.FunctionDef.FromString(c_api.TF_GetBuffer(buffer))
    ours = tl.Graph()
    found = ours.to_function("f", *build(ours, ours.placeholder, ours.constant)).definition
    assert found.signature == expected.signature
    assert dict(found.ret) == dict(expected.ret)
    assert [node.name for node in found.node_def] == [node.name for node in expected.node_def]
