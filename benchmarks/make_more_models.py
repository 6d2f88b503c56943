"""Write networks of other families, to show that the speed is general. Needs TensorFlow.

    python make_more_models.py FOLDER [NAME ...]

They are made like those of make_models.py. setup_peers.sh writes them into `more/models`.
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import applications, layers
from make_models import (
    convert_variables_to_constants_v2,
    main,
    trace,
    write_frozen,
    write_lite,
    write_saved_model,
)
from networks import Built, encoder, image, vision


def noise(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).normal(size=(1, *shape)).astype("f")


def unet(size: int = 128) -> Built:
    pixels = x = keras.Input((size, size, 3))
    skips = []
    for width in (16, 32, 64, 128):
        x = layers.MaxPool2D()(x) if skips else x
        for _ in range(2):
            x = layers.Conv2D(width, 3, padding="same", activation="relu")(x)
        skips.append(x)
    for skip in skips[-2::-1]:
        x = layers.Conv2DTranspose(skip.shape[-1], 3, strides=2, padding="same")(x)
        x = layers.Concatenate()([x, skip])
        x = layers.Conv2D(skip.shape[-1], 3, padding="same", activation="relu")(x)
    return keras.Model(pixels, layers.Conv2D(2, 1)(x)), image(size)


def dilated(size: int = 128) -> Built:
    """A segmentation network with atrous convolutions and a bilinear resize."""
    pixels = keras.Input((size, size, 3))
    x = layers.Conv2D(96, 3, strides=2, padding="same", activation="relu")(pixels)
    for rate in (2, 4, 8):
        x = layers.SeparableConv2D(96, 3, dilation_rate=rate, padding="same", activation="relu")(x)
    x = layers.Concatenate()(
        [layers.Conv2D(32, 3, dilation_rate=rate, padding="same")(x) for rate in (2, 6, 12)]
    )
    x = layers.UpSampling2D(interpolation="bilinear")(layers.Conv2D(8, 1)(x))
    return keras.Model(pixels, x), image(size)


def temporal() -> Built:
    """Gated causal convolutions, as in WaveNet."""
    sound = keras.Input((1000, 1))
    x = layers.Conv1D(64, 1)(sound)
    for rate in (1, 2, 4, 8, 16, 32):
        convolution = partial(layers.Conv1D, 64, 3, dilation_rate=rate, padding="causal")
        gated = convolution(activation="tanh")(x) * convolution(activation="sigmoid")(x)
        x = x + layers.Conv1D(64, 1)(gated)
    return keras.Model(sound, layers.Dense(4)(x)), noise(1000, 1)


def gru() -> Built:
    frames = keras.Input((80, 64))
    x = layers.Bidirectional(layers.GRU(96, return_sequences=True))(frames)
    return keras.Model(frames, layers.Dense(10)(layers.GRU(256)(x))), noise(80, 64)


def write_dynamic_range(model: keras.Model, sample: np.ndarray, path: Path) -> None:
    frozen = convert_variables_to_constants_v2(trace(model, sample, 1))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([frozen])
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    path.write_bytes(converter.convert())


def application(
    architecture: Callable[..., keras.Model], size: int = 224, **options: bool
) -> partial:
    return partial(vision, architecture, size, **options)


mobilenet_v3 = application(applications.MobileNetV3Large, include_preprocessing=False)
efficientnet = application(applications.EfficientNetV2B0, include_preprocessing=False)

MODELS = {
    "convnext": (application(applications.ConvNeXtTiny), write_saved_model),
    "densenet121.pb": (application(applications.DenseNet121), write_frozen),
    "dilated.pb": (dilated, write_frozen),
    "efficientnet_b0.tflite": (application(applications.EfficientNetB0), write_lite),
    "efficientnet_v2_int8.tflite": (efficientnet, write_lite),
    "encoder_512": (partial(encoder, 2, 256, 4, 512), write_saved_model),
    "encoder_dynamic.tflite": (encoder, write_dynamic_range),
    "gru": (gru, write_saved_model),
    "mobilenet_v3.tflite": (mobilenet_v3, write_lite),
    "mobilenet_v3_dynamic.tflite": (mobilenet_v3, write_dynamic_range),
    "mobilenet_v3_int8.tflite": (mobilenet_v3, write_lite),
    "temporal": (temporal, write_saved_model),
    "unet": (unet, write_saved_model),
    "xception": (application(applications.Xception, 299), write_saved_model),
}

if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:], models=MODELS)
