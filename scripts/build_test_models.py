"""Write the small SavedModels of `tests/data`. Run it with the Python that has TensorFlow."""

import collections
import shutil
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf
import tf_keras

DATA = Path(__file__).parents[1] / "tests/data"

Bounds = collections.namedtuple("Bounds", ["low", "high"])


def save_objects(folder: Path, scratch: Path) -> None:
    """One of each kind of object, and functions with each kind of argument."""
    root = tf.Module()
    root.scale = tf.Variable(2.0, name="scale")
    root.child = tf.Module()
    root.child.count = tf.Variable(0, trainable=False, name="count")
    root.child.parent = root
    root.listed = [tf.Variable([1.0, 2.0]), 5, tf.Variable("text")]
    root.keyed = {"a/b": tf.Variable(7.0)}
    (scratch / "words.txt").write_text("zero\none\ntwo\n")
    root.words = tf.saved_model.Asset(str(scratch / "words.txt"))
    lines = tf.lookup.TextFileInitializer(root.words, tf.string, -2, tf.int64, -1)
    root.numbers = tf.lookup.StaticHashTable(lines, -1)
    root.other = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["one"], [10]), 0)
    root.notes = tf.lookup.experimental.MutableHashTable(tf.string, tf.float32, 0.0)
    root.notes.insert(["one"], [0.5])
    root.optimizer = tf_keras.optimizers.legacy.SGD(0.0, momentum=0.9)
    root.optimizer.apply_gradients([(tf.constant(1.0), root.scale)])
    offset = tf.constant(np.arange(200, dtype=np.float32))
    floats, strings = tf.TensorSpec([None]), tf.TensorSpec([None], tf.string)

    def call(x, training=False, *, mode="plain"):
        y = tf.cast(x, tf.float32) * root.scale + offset[1]
        return (-y if training else y) + (100.0 if mode == "raised" else 0.0) + x.dtype.is_integer

    root.__call__ = tf.function(call)
    root.__call__.get_concrete_function(floats)
    root.__call__.get_concrete_function(floats, True)
    root.__call__.get_concrete_function(floats, mode="raised")
    root.__call__.get_concrete_function(tf.TensorSpec([None], tf.int32))

    def nested(parts):
        joined = parts["b"] - parts["a"][0] * parts["a"][1]
        return {"bounds": Bounds(tf.reduce_min(joined), tf.reduce_max(joined)), "nothing": None}

    def look_up(words):
        return [table.lookup(words) for table in (root.numbers, root.other, root.notes)]

    root.nested = tf.function(nested, [{"b": floats, "a": (floats, floats)}])
    root.look_up = tf.function(look_up, [strings])
    root.read = tf.function(lambda: tf.io.read_file(root.words), [])
    root.read_file = tf.function(lambda path: tf.io.read_file(path), [tf.TensorSpec([], tf.string)])
    root.child.step = tf.function(lambda: root.child.count.assign_add(1), [])
    root.split = tf.function(lambda text: tf.strings.split(text), [strings])
    ragged = tf.RaggedTensorSpec([None, None], tf.float32)
    root.row_sums = tf.function(lambda rows: tf.reduce_sum(rows, 1), [ragged])
    root.doubled = tf.function(lambda x: x * 2.0, [tf.SparseTensorSpec([2, 2])])
    root.bump = tf.function(lambda variable: variable.assign_add(1.0))
    root.bump.get_concrete_function(root.scale)
    root.traced = root.__call__.get_concrete_function(floats, True)

    one = tf.function(lambda x: {"y": x * root.scale}, [tf.TensorSpec([1], name="input-1")])
    two = tf.function(lambda b, a: {"difference": b - a}, [floats, floats])
    tf.saved_model.save(root, str(folder), {"serving_default": one, "two": two})


def save_keras(folder: Path) -> None:
    """y = [sum(relu(x)) + 10 z, relu(x)], as Keras 2 saves it in each of its formats."""
    layers = tf_keras.layers
    x, z = layers.Input([2], name="x"), layers.Input([1], name="z")
    hidden = layers.Dense(2, "relu", kernel_initializer="identity", name="hidden")(x)
    joined = layers.Concatenate(name="joined")([layers.Dropout(0.5)(hidden), z])
    weights = tf_keras.initializers.Constant([[1], [1], [10]])
    total = layers.Dense(1, kernel_initializer=weights, name="total")(joined)
    model = tf_keras.Model([x, z], [total, hidden], name="sums")
    model.save(folder / "saved_model")
    model.save(folder / "model.h5")
    model.save_weights(folder / "weights.h5")
    (folder / "model.json").write_text(model.to_json())


if __name__ == "__main__":
    for name in "objects", "keras2":
        shutil.rmtree(DATA / name, ignore_errors=True)
    with tempfile.TemporaryDirectory() as scratch:
        save_objects(DATA / "objects", Path(scratch))
    save_keras(DATA / "keras2")
