import hashlib

import numpy as np
import pytest

import tensorlet as tl
from tensorlet.compat import _hub
from tests.compat.test_idioms_objects import make_line


@pytest.fixture
def folder(tf, tmp_path):
    line = make_line(tf)
    root = tf.Module()
    root.line = line
    root.__call__ = tf.function(lambda x, training=False: line(x[:, 0])[:, None] * (1 + training))
    for training in False, True:
        root.__call__.get_concrete_function(tf.TensorSpec([None, 1]), training)
    vars(root).update(variables=list(line.variables), trainable_variables=[line.slope])
    tf.saved_model.save(root, tmp_path / "module")
    return tmp_path / "module"


@pytest.fixture
def layer_class(keras):
    from tensorlet.compat._keras.hub_layer import KerasLayer

    return KerasLayer


def test_a_url_is_found_in_the_cache(folder, monkeypatch):
    url = "https://example.com/line/1"
    monkeypatch.setenv("TFHUB_CACHE_DIR", str(folder.parent))
    with pytest.raises(tl.errors.NotFoundError, match="downloads nothing"):
        _hub.load(url)
    folder.rename(folder.with_name(hashlib.sha1(url.encode()).hexdigest()))
    assert _hub.load(url)([[1.0]]).numpy() == 3


@pytest.mark.parametrize(("trainable", "expected"), [(False, 3), (True, 2.4)])
def test_a_layer_trains_only_if_asked(keras, layer_class, folder, trainable, expected):
    head = keras.layers.Dense(1, kernel_initializer="ones", trainable=False)
    model = keras.Sequential([layer_class(folder, trainable, input_shape=[1]), head])
    model.compile(keras.optimizers.SGD(0.025), "mse")
    with pytest.warns(UserWarning, match="trainable weights") if not trainable else np.errstate():
        model.fit(np.ones((1, 1)), np.zeros((1, 1)), verbose=0)
    assert model.predict(np.ones((1, 1)), verbose=0) == pytest.approx(expected)


def test_a_file_loads_a_folder_only_if_it_is_trusted(keras, layer_class, folder):
    path = folder.with_name("model.keras")
    keras.Sequential([keras.Input([1]), layer_class(folder)]).save(path)
    with pytest.raises((TypeError, ValueError), match="trust"):
        keras.models.load_model(path)
    assert keras.models.load_model(path, {"KerasLayer": layer_class})(np.ones((1, 1))) == 3
