"""The custom gradients in a SavedModel are used, as TensorFlow uses them."""

import pytest
import tensorflow as tf

import tensorlet as tl
from tensorlet import compat
from tests.support.ops import assert_close


@tf.custom_gradient
def reversed_gradient(x):
    return x * 2, lambda dy: -dy * x


@tf.custom_gradient
def with_an_integer(x, count):
    return (x * 3, count + 1), lambda dy, _: (dy * 7, None)


@tf.custom_gradient
def with_inner_values(x):
    grown, unused = tf.exp(x), tf.sin(x)
    return tf.math.log1p(grown), lambda dy: dy * (grown + unused)


def with_an_outer_value(x):
    factor = tf.cos(x)
    return tf.custom_gradient(lambda x: (x * 2, lambda dy: dy * factor))(x)


WEIGHT = tf.Variable([2.0, 3.0])


@tf.custom_gradient
def with_a_variable(x):
    return x * WEIGHT, lambda dy, variables: (dy * WEIGHT * 7, [dy * x * 11])


def sparse(shape):
    def rule(dy):
        return tf.IndexedSlices(dy[:1] * 5, tf.constant([1]), shape and tf.constant(shape))

    return tf.custom_gradient(lambda x: (x * 2, rule))


def save(function, path):
    module, spec = tf.Module(), tf.TensorSpec([None], name="x")
    module.weight = WEIGHT
    module.f = tf.function(lambda x: {"y": function(x)}, input_signature=[spec], autograph=False)
    tf.saved_model.save(module, path, signatures=module.f)


def densified(dx):
    is_sparse = isinstance(dx, tf.IndexedSlices)
    return tf.math.unsorted_segment_sum(dx.values, dx.indices, 2) if is_sparse else dx


def gradient(library, function):
    x = library.constant([1.2, -3.4])
    with library.GradientTape() as tape:
        tape.watch(x)
        y = function(x=x)["y"]
    return (tape.gradient(y, x) if library is tl else densified(tape.gradient(y, x))).numpy()


@pytest.mark.parametrize(
    "function",
    [
        *(reversed_gradient, tf.nn.silu, lambda x: with_an_integer(x, tf.constant(1))[0]),
        *(with_inner_values, with_an_outer_value, with_a_variable, sparse([2]), sparse(None)),
    ],
)
def test_agrees_with_tensorflow(function, tmp_path):
    save(function, tmp_path)
    theirs = tf.saved_model.load(tmp_path)
    expected = gradient(tf, theirs.f)
    assert_close(gradient(tl, compat.saved_model.load(tmp_path).f), expected)
    model = tl.load(tmp_path)
    assert_close(gradient(tl, model), expected)
    assert_close(gradient(tl, tl.function(model)), expected)
    assert_close(model.run({"x": [1.0, 2.0]})["y"], function(tf.constant([1.0, 2.0])).numpy())


def test_a_gradient_may_not_touch_files(tmp_path):
    @tf.custom_gradient
    def writing(x):
        def rule(dy):
            tf.io.write_file(str(tmp_path / "written"), "text")
            return dy

        return x * 2, rule

    save(writing, tmp_path / "model")
    with pytest.raises(tl.errors.PermissionDeniedError, match="rights to files"):
        gradient(tl, compat.saved_model.load(tmp_path / "model").f)
    assert not (tmp_path / "written").exists()
