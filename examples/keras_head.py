"""Trains a new head on the frozen digit model with Keras's `fit`, to tell odd digits from even.

python examples/keras_head.py [--epochs N] [--output FILE.keras]
"""

import argparse
from pathlib import Path

import numpy as np

from tensorlet.compat import keras

DIGITS = Path(__file__).parent / "digits"
HELD_OUT = 200


def with_new_head(trained):
    base = keras.Model(trained.input, trained.get_layer("hidden").output, name="base")
    base.trainable = False
    features = keras.layers.Dense(16, activation="relu")(base.output)
    return keras.Model(
        base.input, keras.layers.Dense(1, activation="sigmoid", name="odd")(features)
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--epochs", type=int, default=10, choices=range(1, 101), metavar="N")
    parser.add_argument("--output", metavar="FILE.keras", help="where to save the model")
    options = parser.parse_args()

    samples = np.load(DIGITS / "samples.npz")
    images, is_odd = samples["images"].astype(np.float32) / 255, samples["labels"] % 2
    keras.utils.set_random_seed(0)
    model = with_new_head(keras.models.load_model(DIGITS / "digits.keras", compile=False))
    model.compile(keras.optimizers.Adam(3e-3), "binary_crossentropy", metrics=["accuracy"])
    model.fit(images[:-HELD_OUT], is_odd[:-HELD_OUT], epochs=options.epochs, verbose=2)
    _, accuracy = model.evaluate(images[-HELD_OUT:], is_odd[-HELD_OUT:], verbose=0)
    print(f"right on {accuracy:.1%} of {HELD_OUT} other images")
    if options.output:
        model.save(options.output)
        print(f"saved to {options.output}")


if __name__ == "__main__":
    main()
