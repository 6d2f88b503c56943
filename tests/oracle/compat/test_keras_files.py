"""Files that pass between Keras on TensorFlow and Keras on tensorlet, in a process of its own."""

import pickle
import subprocess
import sys

import numpy as np
import pytest

from tests.oracle.keras_files import LIBRARIES
from tests.oracle.keras_networks import can_reopen, draw
from tests.support.model_files import DIGITS

SEEDS = range(100, 112)
PREDICT = """
import pickle, sys
import numpy as np
from tensorlet.compat import keras

results = []
for path, arrays in pickle.load(sys.stdin.buffer):
    inputs = arrays if len(arrays) > 1 else arrays[0]
    model = keras.models.load_model(path, compile=False)
    model.save(f"{path}.keras")
    again = keras.models.load_model(f"{path}.keras")
    results.append([keras.tree.flatten(x.predict_on_batch(inputs)) for x in (model, again)])
pickle.dump(results, sys.stdout.buffer)
"""


@pytest.mark.parametrize("keras", LIBRARIES.values(), ids=list(LIBRARIES))
def test_load_model_gives_the_writers_results(keras, tmp_path):
    drawn = {}
    for seed in SEEDS:
        (tmp_path / str(seed)).mkdir()
        found = draw(keras, seed, tmp_path / str(seed))
        if found and can_reopen(keras, found[0]):
            drawn[seed] = found
    assert len(drawn) > len(SEEDS) * 0.7
    cases = pickle.dumps([(str(path), list(arrays)) for path, arrays, _ in drawn.values()])
    done = subprocess.run([sys.executable, "-c", PREDICT], input=cases, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()[-3000:]
    for (seed, (*_, expected)), results in zip(
        drawn.items(), pickle.loads(done.stdout), strict=True
    ):
        for found in results:
            for got, want in zip(found, expected, strict=True):
                tolerance = 1e-3 * np.abs(want).max(initial=1e-3)
                np.testing.assert_allclose(got, want, atol=tolerance, err_msg=f"seed {seed}")


def test_tensorflow_loads_the_example_head(tmp_path):
    path = tmp_path / "odd.keras"
    example = DIGITS.parent / "keras_head.py"
    subprocess.run([sys.executable, example, "--epochs", "2", "--output", path], check=True)
    images = np.load(DIGITS / "samples.npz")["images"][:50] / np.float32(255)
    cases = pickle.dumps([(str(path), [images])])
    done = subprocess.run([sys.executable, "-c", PREDICT], input=cases, capture_output=True)
    model = LIBRARIES["keras"].models.load_model(path)
    np.testing.assert_allclose(model(images), pickle.loads(done.stdout)[0][0][0], atol=1e-5)
    assert model.optimizer.iterations > 0
