from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.support.model_files import DIGITS

KERAS2 = Path(__file__).parents[1] / "data/keras2"
X, Z = np.array([[1.0, -2.0], [3.0, 4.0], [0.0, 1.0]]), np.array([1, 0, 2])


@pytest.fixture(params=["model.h5", "saved_model", "model.json"])
def sums(keras, request):
    path = KERAS2 / request.param
    if path.suffix != ".json":
        return keras.models.load_model(str(path), compile=False)
    model = keras.models.model_from_json(path.read_text())
    model.load_weights(str(KERAS2 / "weights.h5"))
    return model


def test_predicting(sums):
    assert sums.input_shape == [(None, 2), (None, 1)]
    assert sums.output_shape == [(None, 1), (None, 2)]
    total, hidden = sums.predict([X, Z], batch_size=2, verbose=0)
    assert total.tolist() == [[11], [7], [21]] and hidden.dtype == np.float32
    assert sums({"z": Z[:, None], "x": X})[0].numpy().tolist() == total.tolist()
    with pytest.raises(ValueError):
        sums([X[:, :1], Z])


def test_layers_and_summary(sums):
    assert [layer.name for layer in sums.layers] == [
        *("x", "hidden", "dropout", "z", "joined", "total")
    ]
    assert sums.get_layer("total").get_weights()[0].tolist() == [[1], [1], [10]]
    lines = []
    sums.summary(print_fn=lambda line, **_: lines.append(line))
    assert any("hidden (Dense)" in line and "(None, 2)" in line for line in lines)
    assert any(line.startswith("Total params: 10") for line in lines)
    with pytest.raises(ValueError):
        sums.get_layer("missing")


def test_cutting(keras, sums):
    joined = keras.Model(sums.input, sums.get_layer("joined").output)
    assert joined.output_shape == (None, 3)
    assert joined.predict_on_batch([X, Z]).tolist() == [[1, 0, 1], [3, 4, 0], [0, 1, 2]]
    hidden = keras.models.Model(inputs=sums.inputs[0], outputs=[sums.layers[1].output])
    assert [layer.name for layer in hidden.layers] == ["x", "hidden"]
    sums.get_layer("hidden").set_weights([2 * np.eye(2), np.zeros(2)])
    assert hidden(X[:1]).numpy().tolist() == [[2, 0]]


def test_a_keras_3_file_and_its_export(keras3):
    picture = keras3.utils.load_img(
        DIGITS / "eight.png", color_mode="grayscale", target_size=(28, 28)
    )
    batch = keras3.utils.img_to_array(picture)[None] / 255
    model = keras3.models.load_model(DIGITS / "digits.keras")
    scores = model.predict(batch, verbose=0)
    assert scores.argmax() == 8 and model.input_shape == (None, 28, 28, 1)
    assert keras3.Model(model.input, model.get_layer("hidden").output)(batch).shape == (1, 32)
    layer = keras3.layers.TFSMLayer(str(DIGITS / "saved_model"), call_endpoint="serving_default")
    np.testing.assert_allclose(layer(batch)["probabilities"], scores, atol=1e-5)
    with pytest.raises(ValueError):
        keras3.layers.TFSMLayer(str(DIGITS / "saved_model"), call_endpoint="missing")


def test_a_missing_file(keras, keras3, tmp_path):
    with pytest.raises(OSError):
        keras.models.load_model(str(tmp_path / "missing.h5"))
    with pytest.raises(ValueError):
        keras3.models.load_model(str(tmp_path / "missing.keras"))


def test_picture_helpers(keras, tmp_path):
    path = tmp_path / "ramp.png"
    Image.fromarray(np.arange(12, dtype=np.uint8).reshape(2, 6)).save(path)
    helpers = keras.preprocessing.image

    def first_channel(**options):
        return helpers.img_to_array(helpers.load_img(path, **options))[..., 0].tolist()

    assert first_channel(target_size=(1, 3)) == [[7, 9, 11]]
    assert first_channel(target_size=(2, 2), keep_aspect_ratio=True) == [[2, 3], [8, 9]]
    assert first_channel(target_size=(1, 1), interpolation="box") == [[6]]
    assert helpers.img_to_array(helpers.load_img(path), "channels_first").shape == (3, 2, 6)
    assert np.array(helpers.array_to_img(np.float32([[[1], [3]]]))).tolist() == [[0, 255]]


def test_sequence_helpers(keras):
    pad = keras.preprocessing.sequence.pad_sequences
    assert pad([[1, 2, 3], [], [4]], 2).tolist() == [[2, 3], [0, 0], [0, 4]]
    padded = pad([[1, 2, 3], [4]], 2, "float32", "post", "post", value=9)
    assert padded.tolist() == [[1, 2], [4, 9]] and padded.dtype == np.float32
    assert pad([["a"], []], dtype=object, value="").tolist() == [["a"], [""]]
    assert keras.utils.to_categorical([1, 0], 3).tolist() == [[0, 1, 0], [1, 0, 0]]


@pytest.mark.parametrize(
    ("families", "expected"),
    [
        ("vgg16 vgg19 resnet resnet50 imagenet_utils", [151.061, -65.779, -123.68]),
        ("mobilenet mobilenet_v2 inception_v3 inception_resnet_v2", [-1, -0.6, 1]),
        ("nasnet resnet_v2 xception", [-1, -0.6, 1]),
        ("densenet", [-2.117904, -1.142857, 2.64]),
        ("efficientnet efficientnet_v2 mobilenet_v3 convnext regnet resnet_rs", [0, 51, 255]),
    ],
)
def test_preprocess_input(tf, keras, families, expected):
    for family in families.split():
        preprocess = getattr(keras.applications, family).preprocess_input
        for pixel in np.uint8([[[0, 51, 255]]]), tf.constant([[[0.0, 51.0, 255.0]]]):
            np.testing.assert_allclose(np.ravel(preprocess(pixel)), expected, rtol=1e-5)
