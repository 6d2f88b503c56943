"""Each built-in layer, with generated arguments, from each library in each container.

A family's layers are the branches of one model, since saving costs far more than a layer does.
"""

import itertools
import random

import numpy as np
import pytest

from tensorlet.models.keras.activations import ACTIVATIONS
from tests.oracle.keras_files import LIBRARIES, differences, randomize, results_of, save

FORMATS = ("channels_last", "channels_first")
FLAG = (False, True)
FUNCTIONS = ("linear", "tanh", "relu", "hard_sigmoid", "softsign")


class Bench:
    """Collects the inputs and branches of a model."""

    def __init__(self, library, seed):
        self.keras = LIBRARIES[library]
        self.is_keras_3 = library == "keras"
        self.random, self.rng = random.Random(seed), np.random.default_rng(seed)
        self.inputs, self.arrays, self.outputs, self.notes = [], [], [], []

    def input(self, *shape):
        return self.given(self.rng.normal(size=(2, *shape)).astype(np.float32))

    def given(self, array, shape=None):
        array = np.asarray(array)
        dtype = "string" if array.dtype.kind == "U" else array.dtype.name
        self.inputs.append(self.keras.Input(shape or array.shape[1:], dtype=dtype))
        self.arrays.append(array.astype(object) if dtype == "string" else array)
        return self.inputs[-1]

    def masked(self, width=4):
        x = self.rng.normal(size=(2, 5, width)).astype(np.float32)
        x[0, [0, 3]] = x[1, self.random.randint(2, 4) :] = 0
        return self.keras.layers.Masking()(self.given(x))

    def has(self, name):
        return hasattr(self.keras.layers, name)

    def layer(self, name, *arguments, **choices):
        """A tuple is a set of choices, of which one is drawn."""
        drawn = {k: self.random.choice(v) if type(v) is tuple else v for k, v in choices.items()}
        made = getattr(self.keras.layers, name)(*arguments, **drawn)
        self.notes.append(f"{made.name}: {arguments} {drawn}")
        return made

    def add(self, name, x, *arguments, call=None, **choices):
        if self.has(name):
            self.keep(self.layer(name, *arguments, **choices)(x, **call or {}))

    def keep(self, results):
        self.outputs += results if isinstance(results, list | tuple) else [results]


def dense(b):
    x, ids = b.input(3, 4), b.given([[0, 3, 1], [2, 0, 0]])
    for name in ACTIVATIONS.keys() - {"threshold"}:
        if hasattr(b.keras.activations, name):
            b.add("Activation", x, name)
    b.add("Dense", x, 5, use_bias=FLAG, activation=FUNCTIONS)
    b.add("Dense", x, 5, activation=b.layer("LeakyReLU", 0.1))
    b.add("TernaryDense", x, 5, threshold=(None, 0.2))
    b.add("EinsumDense", x, "abc,cde->abde", [3, 2, 5], bias_axes=("de", "e"))
    b.add("EinsumDense", x, "abc,cde->abde", [3, 2, 5], bias_axes="d")
    b.add("EinsumDense", x, "...c,cd->...d", 6, activation="relu")
    b.add("Embedding", ids, 4, 3)
    if b.has("ReversibleEmbedding"):
        for tied in FLAG:
            both = b.layer("ReversibleEmbedding", 4, 3, tie_weights=tied, logit_soft_cap=(None, 2))
            b.keep(both(both(ids), reverse=True))
    for top, slope, threshold in itertools.product((None, 6, 0.7), (0, 0.2), (0, 0.3)):
        b.add("ReLU", x, top, slope, threshold)
    for name in "LeakyReLU", "ELU", "ThresholdedReLU", "Dropout", "GaussianNoise", "AlphaDropout":
        b.add(name, x, 0.4)
    b.add("GaussianDropout", x, 0.4)
    b.add("SpatialDropout1D", x, 0.4)
    for name, shape in ("SpatialDropout2D", (3, 4, 2)), ("SpatialDropout3D", (2, 3, 4, 2)):
        b.add(name, b.input(*shape), 0.4, data_format=("channels_last", "channels_first"))
    b.add("ActivityRegularization", x, 0.1)
    b.add("Identity", x)
    b.add("PReLU", x, shared_axes=(None, [1]))
    for axis in -1, 1, [1, 2]:
        b.add("Softmax", x, axis)
    b.add("Softmax", x, call={"mask": b.given(b.rng.random((2, 3, 4)) < 0.7)})
    b.add("Rescaling", x, [1.0, 2, 3, 4], offset=(0.5, [1.0, 0, 2, 0]))
    if b.is_keras_3:  # tf-keras's own fails when Keras 3 is installed beside it.
        b.add("SpectralNormalization", x, b.layer("Dense", 3))
    b.add("TimeDistributed", x, b.layer("Dense", 3))


def convolutions(b):
    for rank in 1, 2, 3:
        x = b.input(*[6, 5, 7][:rank], 4)
        # On a CPU, TensorFlow has few kernels with the channels first.
        shared = {"padding": ("valid", "same"), "use_bias": FLAG, "activation": FUNCTIONS}
        for spacing in {"strides": (1, 2, 3)}, {"dilation_rate": 2 if rank < 3 else 1}:
            b.add(f"Conv{rank}D", x, 6, kernel_size=(1, 2, 3), **shared, **spacing)
            b.add(f"SeparableConv{rank}D", x, 3, 2, depth_multiplier=(1, 2), **shared, **spacing)
            b.add(f"DepthwiseConv{rank}D", x, 3, depth_multiplier=(1, 2), **shared, **spacing)
        b.add(f"Conv{rank}DTranspose", x, 3, kernel_size=(1, 2, 3), strides=(1, 2, 3), **shared)
        b.add(f"Conv{rank}DTranspose", x, 3, 3, 2, output_padding=1, **shared)
    x = b.input(6, 4)
    b.add("Conv1D", x, 3, 3, padding="causal", dilation_rate=(1, 2))
    b.add("Conv1D", x, 4, 2, groups=2)
    if not b.is_keras_3:  # Keras 3 cannot run it on a CPU.
        b.add("Conv2DTranspose", b.input(4, 5, 2), 3, 3, dilation_rate=2, padding=("valid", "same"))
    for rank, implementation, order in itertools.product((1, 2), (1, 2, 3), FORMATS):
        if b.has("LocallyConnected1D"):
            padding = ("valid", "same") if implementation > 1 else "valid"
            options = {"implementation": implementation, "data_format": order, "padding": padding}
            x = b.input(*[4, 5, 3][: rank + 1])
            b.add(f"LocallyConnected{rank}D", x, 2, kernel_size=(2, 3), strides=(1, 2), **options)


def pooling_and_reshaping(b):
    for rank in 1, 2, 3:
        x = b.input(*[6, 5, 7][:rank], 4)
        order = {"data_format": FORMATS} if rank > 1 else {}
        for kind in "Max", "Average":
            window = {"pool_size": (2, 3), "strides": (None, 1, 2), "padding": ("valid", "same")}
            b.add(f"{kind}Pooling{rank}D", x, **window)
            b.add(f"Global{kind}Pooling{rank}D", x, data_format=FORMATS, keepdims=FLAG)
            b.add(f"Adaptive{kind}Pooling{rank}D", x, output_size=(1, 2, 4), data_format=FORMATS)
        sides = [[1, 2], [0, 1], [1, 0]][:rank] if rank > 1 else [1, 2]
        b.add(f"ZeroPadding{rank}D", x, sides, **order)
        b.add(f"Cropping{rank}D", x, sides, **order)
        b.add(f"UpSampling{rank}D", x, [2, 3, 1][:rank] if rank > 1 else 3, **order)
        b.add("Flatten", x, data_format=FORMATS)
    x = b.input(3, 4, 2)
    for method in "bilinear", "bicubic", "lanczos3":
        b.add("UpSampling2D", x, [2, 3], interpolation=method, data_format=FORMATS)
    b.add("Reshape", x, (-1, 6))
    b.add("Permute", x, (3, 1, 2))
    b.add("RepeatVector", b.input(3), 2)
    b.add("GlobalAveragePooling1D", b.masked())


def merging_and_norms(b):
    x, y, z = b.input(3, 4), b.input(3, 4), b.input(4)
    masked = [b.masked(), b.masked()]
    for name in "Add", "Subtract", "Multiply", "Average", "Maximum", "Minimum", "Concatenate":
        b.add(name, [x, y if name == "Concatenate" else z])
        for inputs in masked, [masked[0], b.input(5, 4)]:
            b.add("GlobalAveragePooling1D", b.layer(name)(inputs))
    b.add("Dot", [x, y], axes=(1, 2, -1), normalize=FLAG)
    b.add("Dot", [x, z], [2, 1])
    b.add("Dot", [z, z], 1, normalize=True)
    x = b.input(4, 3, 6)
    for axis in -1, 1:
        b.add("BatchNormalization", x, axis, center=FLAG, scale=FLAG, epsilon=(1e-3, 0.1))
        b.add("GroupNormalization", x, groups=(1, 2, -1), axis=axis, center=FLAG, scale=FLAG)
    b.add("BatchNormalization", x, renorm=True)
    for axis in -1, [1], [1, 3], [2, 3]:
        b.add("LayerNormalization", x, axis, center=FLAG, scale=FLAG)
        b.add("UnitNormalization", x, axis)
        b.add("Normalization", x, axis, invert=FLAG)
    b.add("RMSNormalization", x, axis=(-1, [2, 3]))
    b.add("Normalization", x, mean=[1.0, 2, 3, 4, 5, 6], variance=[1.0, 4, 9, 1, 2, 3])
    b.add("Normalization", x, None, mean=2.0, variance=3.0)
    if b.is_keras_3:
        b.add("LayerNormalization", x, rms_scaling=True)
    else:  # In Keras 3 the flag leaks into the calls of the other layers.
        b.add("BatchNormalization", x, momentum=1.0, call={"training": True})


def attention(b):
    query, value, key = b.input(3, 4), b.input(5, 6), b.input(5, 4)
    flags = {"return_attention_scores": True, "use_causal_mask": True}
    for call in {}, flags:
        for mode in "dot", "concat":
            b.add("Attention", [query, value, key], use_scale=FLAG, score_mode=mode, call=call)
        b.add("AdditiveAttention", [b.masked(), b.masked()], use_scale=FLAG, call=call)
        heads = b.layer("MultiHeadAttention", 2, 3, value_dim=(None, 2), use_bias=FLAG)
        b.keep(heads(query, value, key, **call))
        b.keep(
            b.layer("MultiHeadAttention", 2, 3, dropout=(0, 0.1))(b.masked(), b.masked(), **call)
        )
        if b.is_keras_3:
            options = {"use_gate": FLAG, "sliding_window": (None, 3)}
            b.keep(b.layer("GroupQueryAttention", 3, 4, 2, **options)(query, key, **call))
            b.keep(b.layer("MultiHeadAttention", 2, 3, **options)(query, value, **call))
    allowed = b.given(b.rng.random((2, 3, 5)) < 0.7)
    heads = b.layer("MultiHeadAttention", 2, 3, output_shape=[2, 3])
    b.keep(heads(query, value, attention_mask=allowed))
    x = b.input(3, 2, 4)
    for axes in None, [2]:
        b.keep(b.layer("MultiHeadAttention", 2, 3, attention_axes=axes)(x, x))


def recurrent(b):
    x = b.input(5, 4)
    loop = {"return_sequences": FLAG, "return_state": FLAG, "go_backwards": FLAG}
    cell = {"use_bias": FLAG, "activation": ("tanh", "softsign")}
    gates = {"recurrent_activation": ("sigmoid", "hard_sigmoid"), **cell}
    for source in x, b.masked():
        b.add("SimpleRNN", source, 3, **loop, **cell)
        b.add("LSTM", source, 3, **loop, **gates)
        for reset_after in FLAG:
            b.add("GRU", source, 3, reset_after=reset_after, **loop, **gates)
        inner = b.layer("GRU", 3, return_sequences=True)
        b.add("Bidirectional", source, inner, merge_mode=("concat", "sum", "ave", "mul", None))
    b.add("LSTM", b.masked(), 3, **loop, call={"initial_state": [b.input(3), b.input(3)]})
    starts = {"initial_state": [b.input(2), b.input(2)]}
    b.add("Bidirectional", b.masked(), b.layer("SimpleRNN", 2), call=starts)
    backward = b.layer("SimpleRNN", 2, go_backwards=True)
    b.add("Bidirectional", b.masked(), b.layer("LSTM", 3), backward_layer=backward)
    b.add("RNN", x, b.layer("GRUCell", 3), **loop)
    cells = [b.layer("LSTMCell", 3), b.layer("SimpleRNNCell", 2), b.layer("LSTMCell", 4)]
    b.add("RNN", b.masked(), cells, return_sequences=FLAG)
    for rank in 1, 2, 3:
        x = b.input(3, *[4, 5, 3][:rank], 2)
        b.add(f"ConvLSTM{rank}D", x, 2, 2, padding=("valid", "same"), strides=(1, 2), **loop)


def categories(b):
    numbers, ids = b.input(3), b.given([[1, 7, 7], [0, 3, -1]])
    words, word = b.given([["a", "", "x"], ["c", "c", "yy"]]), b.given([["b"], ["q"]])
    for mode in "int", "one_hot", "multi_hot", "count":
        strings = word if mode == "one_hot" else words
        integers = b.given([[3], [1]]) if mode == "one_hot" else ids
        unknown = {"num_oov_indices": (1, 3), "output_mode": mode}
        b.add("StringLookup", strings, vocabulary=["c", "a", "b"], mask_token=(None, ""), **unknown)
        b.add("IntegerLookup", integers, vocabulary=[7, 3], mask_token=(None, 0), **unknown)
        b.add(
            "Hashing", strings, 5, mask_value=(None, ""), salt=(None, 7, [1, 2]), output_mode=mode
        )
        b.add("Hashing", integers, 5, mask_value=(None, 7), output_mode=mode)
        values = b.input(1) if mode == "one_hot" else numbers
        b.add("Discretization", values, [-0.5, 0.0, 1.0], output_mode=mode)
    b.add("StringLookup", ids, vocabulary=["c", "a", "b"], invert=True, mask_token=(None, ""))
    weights = {"idf_weights": [0.5, 2.0], "output_mode": "tf_idf"}
    b.add("StringLookup", words, 6, vocabulary=["c", "a"], pad_to_max_tokens=True, **weights)
    for mode in "multi_hot", "count":
        b.add("CategoryEncoding", b.given([[1, 3, 3], [0, 2, 1]]), 4, mode)
    b.add("CategoryEncoding", b.given([[1], [3]]), 4, "one_hot")
    b.add("HashedCrossing", [word, b.given([[4], [9]])], 7, output_mode=("int", "one_hot"))
    texts = b.given([["The cat, the HAT!"], ["a  café's cat"]])
    vocabulary = ["the", "cat", "the cat", "a", "t", "é", "HAT"]
    for split, mode in itertools.product(("whitespace", "character"), ("int", "count")):
        b.add(
            "TextVectorization",
            texts,
            standardize=("lower_and_strip_punctuation", "lower", "strip_punctuation", None),
            split=split,
            ngrams=(None, 2, (1, 3)),
            output_mode=mode,
            output_sequence_length=(None, 3, 30) if mode == "int" else None,
            vocabulary=vocabulary,
        )


def images_and_sound(b):
    x = b.given((b.rng.random((2, 9, 7, 3)) * 255).astype(np.float32))
    for method in "bilinear", "nearest", "bicubic":
        b.add("Resizing", x, 5, 8, method, crop_to_aspect_ratio=FLAG)
    b.add("CenterCrop", x, 4, 4)
    b.add("CenterCrop", x, 12, 5)
    for name in "RandomBrightness", "RandomContrast", "RandomRotation", "RandomZoom":
        b.add(name, x, 0.3)
    b.add("RandomFlip", x)
    b.add("RandomTranslation", x, 0.2, 0.2)
    b.add("RandomCrop", x, 4, 5)
    if not b.is_keras_3:
        b.add("RandomHeight", x, 0.2)
        b.add("RandomWidth", x, 0.2)
        return
    b.add("Resizing", x, 4, 8, pad_to_aspect_ratio=True, fill_value=3.0, antialias=FLAG)
    b.add("Resizing", x, 4, 6, data_format="channels_first")
    b.add("AutoContrast", x)
    for name in "AugMix", "CutMix", "MixUp", "RandomColorJitter", "RandomGaussianBlur":
        b.add(name, x)
    for name in "RandomColorDegeneration", "RandomHue", "RandomSaturation", "RandomSharpness":
        b.add(name, x, 0.3)
    b.add("RandomPosterization", x, 4)
    b.add("MaxNumBoundingBoxes", x, 3)
    b.add("Mosaic", x, offset=((0.25, 0.75), (0.4, 0.6)))
    b.add("ContrastLimitedAdaptiveHistogramEqualization", x, tile_grid_size=((2, 3),))
    for name in "Solarization", "RandomGrayscale", "RandomInvert", "RandomShear":
        b.add(name, x)
    for name in "RandomPerspective", "RandomElasticTransform", "RandomErasing", "RandAugment":
        b.add(name, x)
    sound = {"num_mel_bins": 6, "power_to_db": FLAG, "window": ("hann", "hamming")}
    b.add("MelSpectrogram", b.input(100), 32, 8, sequence_length=(None, 20), **sound)
    x = b.input(40, 2)
    for mode in "log", "magnitude", "psd", "real", "imag", "angle", "stft":
        b.add(
            "STFTSpectrogram",
            x,
            mode,
            8,
            3,
            window=None,
            padding=("valid", "same"),
            expand_dims=FLAG,
        )


FAMILIES = [
    dense,
    convolutions,
    pooling_and_reshaping,
    merging_and_norms,
    attention,
    recurrent,
    categories,
    images_and_sound,
]


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("family", FAMILIES)
def test_layers_give_the_numbers_of_keras(family, library, tmp_path):
    bench = Bench(library, seed=0)
    family(bench)
    model = bench.keras.Model(bench.inputs, bench.outputs)
    randomize(model, bench.rng)
    expected = results_of(model, bench.arrays)
    # Keras 3 fails to write some of its image layers to an .h5 file.
    has_h5 = not (bench.is_keras_3 and family is images_and_sound)
    for container in ["keras", "h5"] if has_h5 else ["keras"]:
        wrong = differences(save(model, tmp_path, container), bench.arrays, expected)
        names = tuple(line.partition(":")[0] + ":" for line in wrong)
        notes = [note for note in bench.notes if note.startswith(names)]
        assert not wrong, "\n".join([container, *wrong, *notes])
