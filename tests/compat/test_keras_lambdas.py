"""Lambda layers that Keras's own loader would refuse, or crash on."""

import numpy as np
import pytest

from tests.support.keras_files import archive_bytes, input_layer, layer, normal, sequential
from tests.support.lambdas import TRANSLATED, dumped, model_with, recorded
from tests.support.ops import assert_close

X, SOURCE = normal(2, 3, 4), TRANSLATED["closure"]
EXPECTED = X[:, 1:3] * np.float32(5)


@pytest.mark.parametrize("safe_mode", [True, False])
def test_keras_2_files_open(keras, tmp_path, safe_mode):
    for function in dumped(SOURCE), recorded()["3.7"][SOURCE]:
        (path := tmp_path / "model.h5").write_bytes(model_with(function))
        model = keras.models.load_model(path, compile=False, safe_mode=safe_mode)
        assert_close(model.predict(X, verbose=0), EXPECTED)


def test_keras_3_files_of_another_python_open(keras, tmp_path):
    config = dict(zip(("code", "defaults", "closure"), recorded()["3.9"][SOURCE]))
    entry = layer("Lambda", "y", function={"class_name": "__lambda__", "config": config})
    data = archive_bytes(sequential(input_layer("x", 3, 4), entry), {}, "3.16.0")
    (path := tmp_path / "model.keras").write_bytes(data)
    assert_close(keras.models.load_model(path).predict(X, verbose=0), EXPECTED)
