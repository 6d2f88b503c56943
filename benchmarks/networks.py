"""The benchmark networks, in Keras on any back end.

The architectures are the standard ones. Weights are seeded random values, with batch-norm
statistics fitted to the sample input so that activations keep a realistic range.
"""

from typing import Any

import keras
import numpy as np

Built = tuple[keras.Model, np.ndarray]
"""A model and a sample input."""


def image(size: int, seed: int = 0) -> np.ndarray:
    coarse = np.random.default_rng(seed).uniform(-1, 1, (1, size // 8, size // 8, 3))
    return np.asarray(keras.ops.image.resize(coarse.astype("f"), (size, size)))


def vision(architecture: Any, size: int, **options: Any) -> Built:
    model = architecture(
        weights=None, input_shape=(size, size, 3), classifier_activation=None, **options
    )
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
            layer.beta.assign(np.full(layer.beta.shape, 1.5))  # keeps rounding noise from growing
    model(np.concatenate([image(size, seed) for seed in range(4)]), training=True)
    return model, image(size)


def encoder(layers: int = 6, width: int = 384, heads: int = 12, length: int = 128) -> Built:
    """A MiniLM-sized transformer encoder."""
    tokens = keras.Input((length,), dtype="int32")
    x = keras.layers.Embedding(30522, width)(tokens)
    for _ in range(layers):
        attended = keras.layers.MultiHeadAttention(heads, width // heads)(x, x)
        x = keras.layers.LayerNormalization()(x + attended)
        hidden = keras.layers.Dense(4 * width, activation="gelu")(x)
        x = keras.layers.LayerNormalization()(x + keras.layers.Dense(width)(hidden))
    sample = np.random.default_rng(0).integers(0, 30522, (1, length), dtype=np.int32)
    return keras.Model(tokens, x), sample


def lstm() -> Built:
    frames = keras.Input((100, 40))
    x = keras.layers.LSTM(128, return_sequences=True)(frames)
    x = keras.layers.Dense(12)(keras.layers.LSTM(128)(x))
    return keras.Model(frames, x), np.random.default_rng(0).normal(size=(1, 100, 40)).astype("f")


def mlp() -> Built:
    features = x = keras.Input((64,))
    for width in (128, 64):
        x = keras.layers.Dense(width, activation="relu")(x)
    x = keras.layers.Dense(1, activation="sigmoid")(x)
    return keras.Model(features, x), np.random.default_rng(0).normal(size=(1, 64)).astype("f")


NETWORKS = {
    "mobilenet_v2": lambda: vision(keras.applications.MobileNetV2, 224),
    "inception_v3": lambda: vision(keras.applications.InceptionV3, 299),
    "resnet50": lambda: vision(keras.applications.ResNet50, 224),
    "encoder": encoder,
    "lstm": lstm,
    "mlp": mlp,
}
