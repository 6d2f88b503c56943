"""Of a function's implementations, we run the one that TensorFlow runs on a CPU."""

import numpy as np
import pytest
import tensorflow as tf

import tensorlet as tl
from tests.support.ops import assert_close

X = np.linspace(0.5, 2, 6, dtype=np.float32)


def with_two_implementations(x, interface):
    def implementation(function, **attrs):
        return tf.function(function, experimental_attributes={"api_implements": interface, **attrs})

    on_cpu = implementation(lambda x: tf.sin(x) * tf.exp(x * x), api_preferred_device="CPU")
    concrete = on_cpu.get_concrete_function(x)
    concrete.add_to_graph()
    concrete.add_gradient_functions_to_graph()
    return implementation(lambda x: tf.math.log(x) * 2)(x)


@pytest.mark.parametrize("use", ["value", "gradients", "tape", "nested"])
def test_the_cpu_implementation_runs(use, tmp_path):
    def function(x):
        call = (
            tf.function(with_two_implementations) if use == "nested" else with_two_implementations
        )
        if use == "value":
            return {"y": call(x + 1, use) * 3 + 1}
        if use != "tape":
            y = call(x + 1, use)
            return {"y": y, "slope": tf.gradients(y * y, x)[0]}
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = call(x + 1, use)
            loss = y * y
        return {"y": y, "slope": tape.gradient(loss, x)}

    module = tf.Module()
    module.function = tf.function(function, input_signature=[tf.TensorSpec([6], name="x")])
    tf.saved_model.save(module, tmp_path, module.function)
    loaded = tf.saved_model.load(tmp_path)
    expected = loaded.signatures["serving_default"](x=X)
    assert np.all(np.abs(expected["y"]) > 5)  # No logarithm is as large.
    results = tl.load(tmp_path).run({"x": X})
    for name, value in expected.items():
        assert_close(results[name], value.numpy())
