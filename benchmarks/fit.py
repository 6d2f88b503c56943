"""Time an epoch of Keras's `fit` on tensorlet's back end, beside TensorFlow's and JAX's.

    python benchmarks/fit.py [NAME ...] [--tensorflow PYTHON] [--jax PYTHON] [--cores N]

Each back end trains the same model on the same made-up data in a process of its own. The figure is
the quickest epoch after the first, which includes tracing and compiling and is shown apart.
"""

import argparse
import json
import os
import sys
import time
from pathlib import Path

from keras_processes import measured

EPOCHS = 5
BATCH = 32


def convnet(keras, random):
    layers = keras.layers
    stack = [keras.Input((32, 32, 3))]
    for filters in 32, 64, 64:
        stack += [layers.Conv2D(filters, 3, padding="same"), layers.BatchNormalization()]
        stack += [layers.ReLU(), layers.MaxPooling2D()]
    stack += [layers.Flatten(), layers.Dropout(0.3), layers.Dense(64, "relu"), layers.Dense(10)]
    return keras.Sequential(stack), random.random((1024, 32, 32, 3), "float32")


def lstm(keras, random):
    layers = keras.layers
    stack = [keras.Input((80,), dtype="int32"), layers.Embedding(5000, 64), layers.LSTM(128)]
    return keras.Sequential([*stack, layers.Dense(10)]), random.integers(5000, size=(1024, 80))


def transformer(keras, random):
    layers = keras.layers
    words = keras.Input((64,), dtype="int32")
    x = layers.Embedding(5000, 128)(words)
    for _ in range(2):
        attended = layers.MultiHeadAttention(4, 32)(x, x)
        x = layers.LayerNormalization()(x + layers.Dropout(0.1)(attended))
        mixed = layers.Dense(128)(layers.Dense(256, "gelu")(x))
        x = layers.LayerNormalization()(x + layers.Dropout(0.1)(mixed))
    logits = layers.Dense(10)(layers.GlobalAveragePooling1D()(x))
    return keras.Model(words, logits), random.integers(5000, size=(512, 64))


MODELS = {build.__name__: build for build in (convnet, lstm, transformer)}


def prepared(name):
    import keras
    import numpy as np

    keras.utils.set_random_seed(0)
    random = np.random.default_rng(0)
    model, x = MODELS[name](keras, random)
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(True), metrics=["accuracy"])
    return model, x, random.integers(10, size=len(x))


def measure(name, cores):
    """Runs in the back end's own process."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-int(cores) :])
    model, x, y = prepared(name)
    seconds = []
    for _ in range(EPOCHS):
        start = time.perf_counter()
        history = model.fit(x, y, batch_size=BATCH, verbose=0).history
        seconds.append(time.perf_counter() - start)
    print(json.dumps({"first": seconds[0], "epoch": min(seconds[1:]), "loss": history["loss"][0]}))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=list(MODELS))
    parser.add_argument("--tensorflow", metavar="PYTHON", help="one with Keras and TensorFlow")
    parser.add_argument("--jax", metavar="PYTHON", help="one with Keras and JAX")
    parser.add_argument("--cores", type=int, default=1)
    args = parser.parse_intermixed_args()
    given = {"tensorlet": sys.executable, "tensorflow": args.tensorflow, "jax": args.jax}
    pythons = {backend: str(Path(path).absolute()) for backend, path in given.items() if path}
    for name in args.names:
        reports = {
            key: measured(key, python, "fit", name, name, args.cores)
            for key, python in pythons.items()
        }
        for backend, report in reports.items():
            print(
                f"{name:12}{backend:11} epoch {report['epoch']:6.3f} s   first"
                f" {report['first']:5.1f} s   last loss {report['loss']:.3f}"
                f"   ours is {reports['tensorlet']['epoch'] / report['epoch']:.2f} of it",
                flush=True,
            )


if __name__ == "__main__":
    main()
