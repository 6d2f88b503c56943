import os
import re
import subprocess
import sys

import numpy as np
import pytest

import tensorlet as tl
from tests.support.model_files import DIGITS

X = np.random.default_rng(0).normal(size=(10, 3)).astype(np.float32)
Y = X @ np.float32([[1], [-2], [3]])


def test_the_back_end_needs_nothing_but_its_name(tmp_path):
    program = f"""
import keras, numpy as np
text = keras.layers.TextVectorization(vocabulary=["a", "b"])
model = keras.Sequential([keras.Input((), dtype="string"), text])
assert model.predict(np.array(["b a"]), verbose=0).tolist() == [[3, 2]]
model.export({str(tmp_path)!r})
"""
    settings = {"KERAS_BACKEND": "tensorlet", "KERAS_ALLOW_UNOFFICIAL_BACKEND": "1"}
    subprocess.run([sys.executable, "-c", program], env=os.environ | settings, check=True)
    model = tl.load(tmp_path)
    assert model.run({name: ["a c"] for name in model.inputs})["output_0"].tolist() == [[2, 1]]


@pytest.mark.parametrize("options", [{}, {"run_eagerly": True}, {"steps_per_execution": 2}])
def test_fit_follows_the_gradient(keras, options):
    model = keras.Sequential([keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros")])
    model.compile(keras.optimizers.SGD(0.1), "mse", **options)
    model.fit(X, Y, batch_size=4, shuffle=False, verbose=0)
    kernel = np.zeros((3, 1))
    for x, y in zip(np.split(X, [4, 8]), np.split(Y, [4, 8])):
        kernel -= 0.1 * 2 * x.T @ (x @ kernel - y) / len(x)
    np.testing.assert_allclose(model.predict(X, 3, verbose=0), X @ kernel, rtol=1e-4)
    loss = model.evaluate(X, Y, 3, verbose=0)
    assert loss == pytest.approx(np.mean((X @ kernel - Y) ** 2), rel=1e-4)


def test_a_layer_that_needs_values_runs_op_by_op(keras):
    class Branching(keras.Model):
        def call(self, x):
            return x if float(keras.ops.sum(x)) > 0 else -x

    with pytest.warns(UserWarning, match="op by op"):
        assert Branching().predict(np.float32([[1], [-2]]), 1, verbose=0).tolist() == [[1], [2]]


def test_callbacks_stop_and_restore(keras):
    model = keras.Sequential([keras.Input([3]), keras.layers.Dense(1)])
    model.compile(keras.optimizers.SGD(2.0), "mse")
    stopping = keras.callbacks.EarlyStopping(restore_best_weights=True, patience=1)
    history = model.fit(X, Y, epochs=9, validation_data=(X, Y), callbacks=[stopping], verbose=0)
    first, second = history.history["val_loss"]
    assert model.evaluate(X, Y, verbose=0) == first < second


def test_an_export_takes_any_batch(keras, tmp_path):
    x = keras.Input((None, 3), name="steps")
    model = keras.Model(x, {"state": keras.layers.Bidirectional(keras.layers.GRU(2))(x)})
    model.export(tmp_path, verbose=False)
    steps = X.reshape(2, 5, 3)
    found = tl.load(tmp_path).run({"steps": steps})["state"]
    np.testing.assert_allclose(found, model(steps)["state"], atol=1e-6)


def test_the_example_learns():
    example = DIGITS.parent / "keras_head.py"
    said = subprocess.run([sys.executable, example], capture_output=True, text=True).stdout
    assert float(re.search(r"right on ([\d.]+)%", said)[1]) > 90
