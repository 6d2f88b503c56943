import functools
from pathlib import Path

import h5py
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
    assert any("Total params: 10" in line for line in lines)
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
    image = keras3.utils.load_img(
        DIGITS / "eight.png", color_mode="grayscale", target_size=(28, 28)
    )
    batch = keras3.utils.img_to_array(image)[None] / 255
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


def test_image_helpers(keras, tmp_path):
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


def test_loaded_layers_are_keras_own(keras, sums):
    hidden = sums.get_layer("hidden")
    assert isinstance(hidden, keras.layers.Dense)
    hidden.activation = None
    assert hidden(X[:1]).numpy().tolist() == [[1, -2]]
    hidden.trainable = False
    assert len(sums.trainable_weights) == len(sums.get_layer("total").weights)


def make_classifier(keras):
    layers = keras.layers
    model = keras.Sequential(
        [
            layers.Embedding(5, 4, mask_zero=True, input_length=3),
            layers.LSTM(3),
            layers.BatchNormalization(),
            layers.Dense(2, activation="softmax", kernel_regularizer="l2"),
        ]
    )
    model.build((None, 3))
    model.set_weights(
        [np.cos(np.arange(x.size)).reshape(x.shape) ** 2 for x in model.get_weights()]
    )
    return model


TOKENS, LABELS = np.array([[1, 2, 0], [3, 4, 4], [2, 0, 0], [4, 1, 3]]), np.array([0, 1, 0, 1])


@pytest.mark.parametrize("as_dataset", [False, True])
def test_fit_takes_the_same_steps(tf, keras3, as_dataset):
    model = make_classifier(keras3)
    model.compile(
        keras3.optimizers.SGD(0.1, 0.9), "sparse_categorical_crossentropy", metrics=["acc"]
    )
    data = {"x": TOKENS, "y": LABELS, "batch_size": 2, "validation_data": (TOKENS, LABELS)}
    if as_dataset:
        rows = tf.data.Dataset.from_tensor_slices((TOKENS, LABELS))
        data = {"x": rows.batch(2), "validation_data": rows.batch(4)}
    history = model.fit(**data, epochs=2, shuffle=False, verbose=0).history
    np.testing.assert_allclose(history["loss"], [1.090315, 0.590638], rtol=1e-5)
    np.testing.assert_allclose(history["val_loss"], [0.701329, 0.805719], rtol=1e-5)
    assert history["acc"] == [0.5, 0.75]


def test_a_custom_training_step(tf, keras):
    class Halving(keras.Model):
        def __init__(self):
            super().__init__()
            self.scale = self.add_weight(name="scale", shape=(), initializer="ones")

        def call(self, x):
            return x * self.scale

        def train_step(self, x):
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(tf.square(self(x)))
            weights = self.trainable_variables
            self.optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))
            return {"size": loss}

    model = Halving()
    model.compile(keras.optimizers.SGD(0.25))
    model.fit(np.ones((2, 1), "f"), epochs=3, verbose=0)
    assert model.predict([[8.0]], verbose=0).tolist() == [[1]]


def test_keras_2_spellings(tf, keras, tmp_path):
    backend = keras.backend

    class Pooling(keras.layers.Layer):
        def build(self, input_shape):
            self.w = self.add_weight("w", (input_shape.as_list()[-1], 1), initializer="ones")

        def call(self, x):
            scores = backend.softmax(backend.squeeze(backend.dot(x, self.w), -1))
            return backend.sum(x * backend.expand_dims(scores), axis=1)

    x = keras.Input((2, 2))
    y = Pooling(name="block/pool")(tf.nn.relu(x))
    model = keras.Model(x, keras.layers.Lambda(lambda y: backend.clip(y, 0, 1))(tf.square(y)))
    assert model.get_layer("block/pool").output_shape == (None, 2) and y.shape[1:].as_list() == [2]
    model.compile(keras.optimizers.legacy.Adam(lr=0.5), "mse")
    assert backend.get_value(model.optimizer.lr) == 0.5
    rows = np.float32([[[0, 1], [1, -3]]])
    assert model.predict(rows, verbose=0, workers=1).tolist() == [[0.25, 0.25]]
    model.save_weights(str(tmp_path / "weights.h5"))
    backend.set_value(model.weights[0], [[9], [0]])
    model.load_weights(str(tmp_path / "weights.h5"), by_name=True)
    assert backend.function([x], [y])([rows])[0].tolist() == [[0.5, 0.5]]

    tokenizer = keras.preprocessing.text.Tokenizer()
    tokenizer.fit_on_texts(["b a b"])
    assert tokenizer.texts_to_sequences(["a b"]) == [[2, 1]]


def test_custom_objects_and_safe_mode(keras3, tmp_path):
    class Doubling(keras3.layers.Layer):
        def call(self, x):
            return 2 * x

    path = tmp_path / "model.keras"
    layers = [keras3.Input((1,)), Doubling(), keras3.layers.Lambda(lambda x: x + 1, (1,))]
    keras3.Sequential(layers).save(path)
    with pytest.raises((TypeError, ValueError), match="Doubling"):
        keras3.models.load_model(path, safe_mode=False)
    with pytest.raises(ValueError, match="safe_mode"):
        keras3.models.load_model(path, {"Doubling": Doubling})
    model = keras3.models.load_model(path, {"Doubling": Doubling}, safe_mode=False)
    assert model.predict(np.ones((1, 1)), verbose=0) == 3


def test_text_layers_within_a_model(tf, keras3):
    vectorize = keras3.layers.TextVectorization(output_sequence_length=3)
    vectorize.adapt(["b a b", "b c!"])
    assert vectorize.get_vocabulary()[:3] == ["", "[UNK]", "b"]
    model = keras3.Sequential([keras3.Input((), dtype="string"), vectorize])
    assert model.predict(tf.constant(["B z"]), verbose=0).tolist() == [[2, 1, 0]]
    lookup = keras3.layers.StringLookup(vocabulary=["a", "b"], output_mode="one_hot")
    rows = tf.data.Dataset.from_tensor_slices(["b"]).map(lookup)
    assert next(iter(rows)).numpy().tolist() == [[0, 0, 1]]


def test_images_from_folders(keras3, tmp_path):
    for name, level in ("dark", 10), ("light", 200):
        (tmp_path / name).mkdir()
        Image.new("RGB", (5, 4), (level,) * 3).save(tmp_path / name / "a.png")
    dataset = keras3.utils.image_dataset_from_directory(
        tmp_path, image_size=(2, 2), shuffle=False, verbose=False
    )
    flip, scale = keras3.layers.RandomFlip(), keras3.layers.Rescaling(0.5)
    ((pixels, labels),) = dataset.map(lambda x, y: (scale(flip(x)), y)).cache().prefetch(1)
    assert dataset.class_names == ["dark", "light"] and labels.numpy().tolist() == [0, 1]
    assert pixels.shape == [2, 2, 2, 3] and pixels.numpy().max((1, 2, 3)).tolist() == [5, 100]


def test_exporting(tf, keras3, tmp_path):
    model = make_classifier(keras3)
    expected = model.predict(TOKENS, verbose=0)
    model.export(str(tmp_path), verbose=False)
    loaded = tf.saved_model.load(str(tmp_path))
    found = loaded.serve(tf.constant(TOKENS, tf.float32))
    assert len(loaded.trainable_variables) == len(model.trainable_variables)
    np.testing.assert_allclose(found, expected, rtol=1e-5)


@pytest.mark.parametrize("mode", ["int", "multi_hot", "tf_idf"])
def test_a_text_model_keeps_its_vocabulary(tf, keras3, tmp_path, mode):
    def clean(text):
        return tf.strings.regex_replace(tf.strings.lower(text), "<br>", " ")

    vectorize = keras3.layers.TextVectorization(standardize=clean, output_mode=mode)
    vectorize.adapt(tf.data.Dataset.from_tensor_slices(["B a<br>b", "b c c"]).batch(2))
    model, texts = keras3.Sequential([keras3.Input((), dtype="string"), vectorize]), ["c<br>B"]
    expected = {"int": [3, 2], "multi_hot": [0, 1, 1, 0], "tf_idf": [0, 0.510826, 0.693147, 0]}
    model.save(tmp_path / "model.keras")
    model.export(str(tmp_path / "export"), verbose=False)
    again = keras3.models.load_model(tmp_path / "model.keras", {"clean": clean})
    exported = tf.saved_model.load(str(tmp_path / "export"))
    for predict in model.predict_on_batch, again, exported.serve:
        np.testing.assert_allclose(predict(tf.constant(texts))[0], expected[mode], rtol=1e-5)


def test_a_subclass_of_a_built_in_layer_has_the_results_of_its_own_call(keras):
    class WithTable(keras.layers.Embedding):
        def call(self, inputs):
            return [super().call(inputs), self.embeddings + 0]

    rows, table = WithTable(5, 3)(keras.Input((2,), dtype="int32"))
    assert (tuple(rows.shape), tuple(table.shape)) == ((None, 2, 3), (5, 3))


def test_a_layer_whose_inputs_have_no_masks_gets_none(keras):
    class Sum(keras.layers.Layer):
        def call(self, inputs, mask=None):
            return inputs[0] + inputs[1] * (1 if mask is None else mask[0])

    inputs = [keras.Input((2,)), keras.Input((2,))]
    assert (keras.Model(inputs, Sum()(inputs)).predict([X, X], verbose=0) == 2 * X).all()


def test_a_layer_may_have_a_decorated_constructor(keras):
    def checked(function):
        return functools.wraps(function)(lambda *args, **kwargs: function(*args, **kwargs))

    class Scale(keras.layers.Layer):
        @checked
        def __init__(self, factor):
            super().__init__()
            self.factor = factor

    assert Scale(2).factor == 2


@pytest.mark.parametrize(("kind", "gates"), [("LSTM", 4), ("GRU", 3)])
def test_a_recurrent_layer_loads_the_weights_of_cudnn(keras, tmp_path, kind, gates):
    model = keras.Sequential([keras.Input((4, 3)), getattr(keras.layers, kind)(2, name="rnn")])
    stored = [np.arange(rows * 2.0 * gates).reshape(rows, -1) for rows in (3, 2)]
    with h5py.File(tmp_path / "weights.h5", "w") as file:
        file.attrs.update(layer_names=[b"rnn"], keras_version="2.2.4", backend="tensorflow")
        group = file.create_group("rnn")
        group.attrs["weight_names"] = [b"kernel", b"recurrent_kernel", b"bias"]
        group["kernel"], group["recurrent_kernel"] = stored
        group["bias"] = np.arange(4.0 * gates)
    model.load_weights(str(tmp_path / "weights.h5"))
    kernel, recurrent, bias = model.get_weights()
    first = 2 * gates
    assert kernel[:, :2].tolist() == [[0, first + 1], [1, 2 * first], [first, 2 * first + 1]]
    assert recurrent[:, :2].tolist() == [[0, first], [1, first + 1]]
    assert bias.ravel()[:2].tolist() == ([8, 10] if kind == "LSTM" else [0, 1])


@pytest.mark.parametrize("kind", ["Add", "Multiply", "Concatenate"])
def test_a_program_for_keras_2_keeps_a_mask_through_a_merge(keras, kind, tmp_path):
    class WithTable(keras.layers.Embedding):
        """Only Keras 2 lets it have a second result."""

        def call(self, inputs):
            return [super().call(inputs), self.embeddings + 0]

    tokens, ones = keras.Input((3,), dtype="int32"), keras.initializers.Ones()
    WithTable(2, 1)(tokens)
    values = keras.Input((3, 1))
    masked = keras.layers.Embedding(2, 1, embeddings_initializer=ones, mask_zero=True)(tokens)
    merged = getattr(keras.layers, kind)()([masked, values])
    merged = keras.layers.TimeDistributed(keras.layers.Activation("relu"))(merged)
    model = keras.Model([tokens, values], keras.layers.GlobalAveragePooling1D()(merged))
    model.save(str(tmp_path / "model.keras"))
    inputs = [np.array([[1, 1, 0]]), np.array([[[2.0], [4.0], [90.0]]])]
    expected = {"Add": [4], "Multiply": [3], "Concatenate": [1, 3]}[kind]
    for each in model, keras.models.load_model(str(tmp_path / "model.keras")):
        assert each.predict(inputs, verbose=0)[0].tolist() == expected
