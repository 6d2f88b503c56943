"""Hold tensorlet against Keras on one model of each family in `keras.applications`.

    python scripts/check_keras_applications.py [--library tf_keras] [NAME ...]

Needs TensorFlow. Weights are random, with batch-norm statistics fitted to random images so that
every layer's results stay in a range where a fault would show. ConvNeXt has a custom layer, and so
has InceptionResNetV2.
"""

import argparse
import importlib
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import tensorlet as tl

FAMILIES = (
    *("DenseNet121", "EfficientNetB0", "EfficientNetV2B0", "InceptionV3", "MobileNet"),
    *("MobileNetV2", "MobileNetV3Small", "NASNetMobile", "RegNetX002", "RegNetY002", "ResNet50"),
    *("ResNet50V2", "ResNetRS50", "VGG16", "Xception"),
)
SIZE = 75
TOLERANCE = 1e-3


def build(keras: Any, name: str, images: np.ndarray) -> Any:
    keras.utils.set_random_seed(0)
    model = getattr(keras.applications, name)(
        weights=None, input_shape=images.shape[1:], classes=10
    )
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
            layer.beta.assign(np.full(layer.beta.shape, 1.5))  # keeps rounding noise from growing
    model(images, training=True)
    return model


def largest_error(model: Any, path: Path, images: np.ndarray, engine: str) -> float:
    """Relative to the largest result."""
    model.save(path)
    ours = tl.load(path, engine=engine)
    (found,) = ours.run(dict.fromkeys(ours.inputs, images)).values()
    expected = np.asarray(model(images, training=False))
    return float(abs(found - expected).max() / abs(expected).max())


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*")
    parser.add_argument("--library", default="keras", choices=["keras", "tf_keras"])
    parser.add_argument("--container", default="keras", choices=["keras", "h5"])
    parser.add_argument("--engine", default="auto")
    args = parser.parse_args()
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"
    keras = importlib.import_module(args.library)
    images = np.random.default_rng(0).uniform(0, 255, (4, SIZE, SIZE, 3)).astype(np.float32)
    errors = []
    for name in args.names or [name for name in FAMILIES if hasattr(keras.applications, name)]:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"model.{args.container}")
            errors.append(largest_error(build(keras, name, images), path, images, args.engine))
        print(f"{name:20} {errors[-1]:.1e}", flush=True)
    return all(error <= TOLERANCE for error in errors)


if __name__ == "__main__":
    sys.exit(not main())
