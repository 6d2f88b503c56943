"""Draws whole Keras networks, and holds `tl.load` of their files against Keras's own results.

What one layer does is tested elsewhere. These networks are about what passes between layers: masks,
`training`, shared tensors and layers, and nesting. For a longer run than the tests make:

    python -m tests.oracle.keras_networks keras 0 500
"""

import logging
import random
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import tensorflow as tf

import tensorlet as tl
from tests.oracle.keras_files import LIBRARIES, differences, randomize, save

BATCH, STEPS, WIDTH = 3, 5, 4
NEVER = 1e-12
"""A rate of dropout that takes the paths of training, and still gives one result."""


class Drawing:
    """Every tensor in a pool is a sequence of one shape, so any layer can follow any other."""

    def __init__(self, keras, seed):
        self.keras, self.layers = keras, keras.layers
        self.rng = random.Random(seed)
        self.made = []
        self.fixes_training = self.rng.random() < 0.3

    def model(self):
        rng, layers = self.rng, self.layers
        inputs, pool = [], []
        for _ in range(rng.randint(1, 2)):
            if rng.random() < 0.5:
                inputs.append(self.keras.Input((STEPS,), dtype="int32"))
                pool.append(layers.Embedding(6, WIDTH, mask_zero=rng.random() < 0.9)(inputs[-1]))
            else:
                inputs.append(self.keras.Input((STEPS, WIDTH)))
                pool.append(layers.Masking()(inputs[-1]) if rng.random() < 0.8 else inputs[-1])
        ends = self.grow(pool, rng.randint(2, 7), depth=0)
        ends += rng.sample(pool, rng.randint(0, 2))
        # A mask shows only in what heeds it.
        readers = (layers.GlobalAveragePooling1D, lambda: layers.SimpleRNN(2))
        return self.keras.Model(inputs, [rng.choice(readers)()(x) for x in ends])

    def grow(self, pool, count, depth):
        """Adds calls to the pool, and returns the tensors that nothing has taken."""
        taken = set()

        def pick():
            x = self.rng.choice(pool[-2:] if self.rng.random() < 0.6 else pool)
            taken.add(id(x))
            return x

        kinds = [self.single] * 4 + [self.merge, self.attend] * 2 + [self.with_state]
        kinds += [self.nested] * (2 - depth)
        for _ in range(count):
            pool.append(self.rng.choice(kinds)(pick, depth))
        return [x for x in pool if id(x) not in taken]

    def options(self):
        if self.fixes_training and self.rng.random() < 0.4:
            return {"training": self.rng.random() < 0.7}
        return {}

    def recurrent(self, units=WIDTH, **options):
        rng = self.rng
        kind = rng.choice([self.layers.SimpleRNN, self.layers.GRU, self.layers.LSTM])
        rates = {key: rng.choice([0, NEVER]) for key in ("dropout", "recurrent_dropout")}
        return kind(units, return_sequences=True, **rates, **options)

    def plain_layer(self):
        rng, layers = self.rng, self.layers

        def batch_norm():
            return layers.BatchNormalization(momentum=1.0)

        return rng.choice(
            [
                lambda: layers.Dense(WIDTH, rng.choice([None, "tanh"])),
                lambda: layers.Activation(rng.choice(["linear", "relu", "softmax"])),
                lambda: rng.choice([layers.Dropout, layers.SpatialDropout1D])(NEVER),
                lambda: rng.choice([layers.GaussianNoise, layers.GaussianDropout])(NEVER),
                lambda: rng.choice([layers.Identity, layers.ActivityRegularization])(),
                lambda: rng.choice([layers.LeakyReLU, layers.PReLU, layers.Masking])(),
                lambda: rng.choice([layers.LayerNormalization, layers.UnitNormalization])(),
                batch_norm,
                batch_norm,
                lambda: layers.Rescaling(0.5, 0.1),
                lambda: layers.Conv1D(WIDTH, 2, padding="same"),
                lambda: layers.MaxPooling1D(2, 1, padding="same"),
                lambda: layers.EinsumDense("abc,cd->abd", (STEPS, WIDTH)),
                lambda: rng.choice([layers.ZeroPadding1D, layers.Cropping1D])(0),
                lambda: rng.choice([layers.UpSampling1D(1), layers.Permute((1, 2))]),
                lambda: layers.Reshape((STEPS, WIDTH)),
                lambda: layers.TimeDistributed(rng.choice([layers.Dense(WIDTH), batch_norm()])),
                lambda: self.recurrent(go_backwards=rng.random() < 0.3),
                lambda: self.recurrent(zero_output_for_mask=True),
                lambda: layers.Bidirectional(self.recurrent(WIDTH // 2)),
            ]
        )()

    def call(self, layer, *arguments, **options):
        return layer(*arguments, **options, **self.options())

    def single(self, pick, depth):
        if self.made and self.rng.random() < 0.25:
            return self.call(self.rng.choice(self.made), pick())
        self.made.append(self.plain_layer())
        return self.call(self.made[-1], pick())

    def merge(self, pick, depth):
        layers, rng = self.layers, self.rng
        kind = rng.choice(["Add", "Add", "Average", "Maximum", "Multiply", "Subtract", *"+|-"])
        if kind == "+":
            return pick() + pick()
        if kind == "|":
            return layers.Dense(WIDTH)(layers.Concatenate()([pick(), pick()]))
        if kind == "-":
            joined = layers.Concatenate(axis=1)([pick(), pick()])
            return layers.RepeatVector(STEPS)(layers.GlobalAveragePooling1D()(joined))
        count = 2 if kind == "Subtract" else rng.randint(2, 3)
        return getattr(layers, kind)()([pick() for _ in range(count)])

    def attend(self, pick, depth):
        layers, rng = self.layers, self.rng
        query = pick()
        others = rng.choice([[query], [query], [None], [None, None]])
        others = [pick() if x is None else x for x in others]
        rate, causal = rng.choice([0, NEVER]), rng.random() < 0.3
        kind = rng.choice(["heads", "heads", "heads", "groups", "dot", "additive"])
        if kind in ("dot", "additive"):
            layer = (layers.Attention if kind == "dot" else layers.AdditiveAttention)(dropout=rate)
            y = self.call(layer, [query, *others], use_causal_mask=causal)
        else:
            if kind == "groups" and hasattr(layers, "GroupQueryAttention"):
                layer = layers.GroupQueryAttention(2, 2, 1, dropout=rate)
            else:
                layer = layers.MultiHeadAttention(2, 2, dropout=rate)
            y = self.call(layer, query, *others, use_causal_mask=causal)
        return layers.Add()([query, y]) if rng.random() < 0.5 else y

    def with_state(self, pick, depth):
        layers = self.layers
        _, state = layers.GRU(WIDTH, return_state=True)(pick())
        return layers.GRU(WIDTH, return_sequences=True)(pick(), initial_state=state)

    def nested(self, pick, depth):
        rng, keras = self.rng, self.keras
        if rng.random() < 0.4:
            members = [self.plain_layer() for _ in range(rng.randint(1, 3))]
            start = [keras.Input((STEPS, WIDTH))] * (rng.random() < 0.5)
            self.made.append(keras.Sequential([*start, *members]))
            return self.call(self.made[-1], pick())
        inputs = [keras.Input((STEPS, WIDTH)) for _ in range(rng.randint(1, 2))]
        ends = self.grow(list(inputs), rng.randint(1, 3), depth + 1)
        y = self.layers.Add()(ends) if len(ends) > 1 else ends[0]
        if len(inputs) > 1:
            return self.call(keras.Model(inputs, y), [pick(), pick()])
        self.made.append(keras.Model(inputs[0], y))
        return self.call(self.made[-1], pick())


def _arrays(model, rng):
    """Each row keeps its first step, and has gaps and padding after it."""
    arrays = []
    for x in model.inputs:
        counts = rng.random((BATCH, STEPS)) < 0.6
        counts[:, 0] = True
        if len(x.shape) == 2:
            arrays.append((rng.integers(1, 6, counts.shape) * counts).astype(np.int32))
        else:
            values = rng.normal(size=(BATCH, STEPS, WIDTH)) * counts[..., None]
            arrays.append(values.astype(np.float32))
    return arrays


def draw(keras, seed, folder):
    """A file, its inputs and Keras's results, or None if Keras cannot run or save the network."""
    rng = np.random.default_rng(seed)
    keras.backend.clear_session()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            model = Drawing(keras, seed).model()
            randomize(model, rng)
            arrays = _arrays(model, rng)
            path = save(model, folder, ("keras", "keras", "h5")[seed % 3])
            tensors = [tf.constant(array) for array in arrays]
            results = tf.nest.flatten(model(tensors if len(tensors) > 1 else tensors[0]))
        except (ValueError, TypeError, tf.errors.InvalidArgumentError):
            return None
    return path, arrays, [np.asarray(y) for y in results]


def check(keras, seed, folder):
    """What differs from Keras, or None if there is nothing to compare."""
    if (drawn := draw(keras, seed, folder)) is None:
        return None
    try:
        return differences(*drawn, tolerance=1e-3)
    except tl.errors.Error as error:
        return [str(error)] if can_reopen(keras, drawn[0]) else None


def can_reopen(keras, path):
    """Keras cannot read all that it writes, such as some layers that nested models share."""
    try:
        keras.models.load_model(path, compile=False)
    except (KeyError, TypeError, ValueError):
        return False
    return True


def main(library, first, count):
    logging.disable(logging.WARNING)
    ran = wrong = 0
    for seed in range(int(first), int(first) + int(count)):
        with tempfile.TemporaryDirectory() as folder:
            lines = check(LIBRARIES[library], seed, Path(folder))
        ran, wrong = ran + (lines is not None), wrong + bool(lines)
        if lines:
            print(f"seed {seed}: {lines[0]}", flush=True)
    print(f"{wrong} of {ran} networks differ")
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
