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


def save(function, path):
    module, spec = tf.Module(), tf.TensorSpec([None], name="x")
    module.f = tf.function(lambda x: {"y": function(x)}, input_signature=[spec], autograph=False)
    tf.saved_model.save(module, path, signatures=module.f)


def gradient(library, function):
    x = library.constant([1.2, -3.4])
    with library.GradientTape() as tape:
        tape.watch(x)
        y = function(x=x)["y"]
    return tape.gradient(y, x).numpy()


@pytest.mark.parametrize(
    "function", [reversed_gradient, tf.nn.silu, lambda x: with_an_integer(x, tf.constant(1))[0]]
)
def test_agrees_with_tensorflow(function, tmp_path):
    save(function, tmp_path)
    expected = gradient(tf, tf.saved_model.load(tmp_path).f)
    assert_close(gradient(tl, compat.saved_model.load(tmp_path).f), expected)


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
