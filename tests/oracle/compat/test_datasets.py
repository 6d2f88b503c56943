"""Pipelines give the elements, specs and cardinalities of TensorFlow, also in saved models."""

import numpy as np
import pytest
import tensorflow

import tensorlet as tl
import tensorlet.compat

X = np.arange(60, dtype=np.float32).reshape(10, 2, 3)
WORDS = ["a b", "", "c", "a b", "d e f"]


def rows(tf):
    return tf.data.Dataset.from_tensor_slices((X, np.arange(10)))


def numbers(tf, *bounds):
    return tf.data.Dataset.range(*bounds)


def growing(tf):
    return numbers(tf, 1, 8).map(lambda n: tf.range(n))


def ragged(tf):
    return tf.data.Dataset.from_tensor_slices(tf.ragged.constant([[[1], [2, 3]], [], [[], [4]]]))


def sparse(tf):
    return tf.data.Dataset.from_tensor_slices(tf.sparse.from_dense([[1, 0], [0, 0], [0, 2]]))


def checked(tf):
    return numbers(tf, 12).map(lambda n: tf.gather(np.arange(4), n % 5) + n)


PIPELINES = {
    "slices": rows,
    "nested": lambda tf: tf.data.Dataset.from_tensor_slices({"b": (X, None), "a": [1.5] * 10}),
    "tensors": lambda tf: tf.data.Dataset.from_tensors(([1, 2], "text")).repeat(2).batch(3),
    "range": lambda tf: tf.data.Dataset.range(9, 0, -2, output_type=tf.float32).batch(2),
    "counter": lambda tf: tf.data.Dataset.counter(5, -2, tf.int32),
    "random": lambda tf: tf.data.Dataset.random(4),
    "rerandom": lambda tf: tf.data.Dataset.random(4, True).take(3).repeat(2),
    "batch": lambda tf: rows(tf).batch(4),
    "whole_batches": lambda tf: rows(tf).batch(4, True).unbatch(),
    "unbatch": lambda tf: rows(tf).batch(4).unbatch().batch(3).batch(1),
    "strings": lambda tf: tf.data.Dataset.from_tensor_slices(WORDS).unique().batch(2).batch(2),
    "take_skip": lambda tf: rows(tf).skip(2).take(5).skip(1).take(-1),
    "nothing": lambda tf: rows(tf).skip(-1).repeat(),
    "emptied": lambda tf: numbers(tf, 3).filter(lambda n: n > 5).repeat(),
    "take_unknown": lambda tf: numbers(tf, 9).filter(lambda n: n % 2 == 0).take(3),
    "take_none": lambda tf: numbers(tf, 9).filter(lambda n: n % 2 == 0).take(0),
    "take_while": lambda tf: numbers(tf, 9).take_while(lambda n: n < 4),
    "shard": lambda tf: rows(tf).shard(3, 1),
    "enumerate": lambda tf: rows(tf).enumerate(3).batch(4),
    "zip": lambda tf: tf.data.Dataset.zip({"y": rows(tf), "x": numbers(tf, 4).repeat()}),
    "concatenate": lambda tf: rows(tf).batch(4, True).concatenate(rows(tf).batch(3, True)),
    "shuffle": lambda tf: numbers(tf, 30).shuffle(7, seed=3),
    "shuffle_all": lambda tf: rows(tf).shuffle(100, seed=0).batch(3),
    "shuffle_unknown": lambda tf: numbers(tf, 20).shuffle(tf.data.UNKNOWN_CARDINALITY, seed=2),
    "shuffle_once": lambda tf: numbers(tf, 9).shuffle(4, 3, False),
    "shuffle_once_repeat": lambda tf: numbers(tf, 9).shuffle(4, 3, False).repeat(3),
    "shuffle_repeat": lambda tf: numbers(tf, 9).shuffle(4, seed=5).repeat(3),
    "shuffle_batch_repeat": lambda tf: numbers(tf, 9).shuffle(20, seed=5).batch(2).repeat(3),
    "repeat_shuffle": lambda tf: numbers(tf, 5).repeat().shuffle(8, seed=1).take(30),
    "global_seed": lambda tf: numbers(tf, 12).shuffle(12).shuffle(3),
    "cache": lambda tf: numbers(tf, 9).shuffle(9, seed=1).cache().repeat(2),
    "elementwise": lambda tf: rows(tf).map(lambda x, y: (x / 4 - 1, y > 3)).shuffle(5, 1).batch(4),
    "broadcast": lambda tf: rows(tf).map(lambda x, y: x * tf.cast(y, tf.float32)).batch(3),
    "constant": lambda tf: rows(tf).map(lambda x, y: [y, 7, x * [1, 2, 3]]).batch(3),
    "parallel": lambda tf: rows(tf).map(lambda x, y: {"s": tf.reduce_sum(x)}, tf.data.AUTOTUNE),
    "flat_map": lambda tf: numbers(tf, 4).flat_map(tf.data.Dataset.range),
    "interleave": lambda tf: numbers(tf, 8).interleave(lambda n: numbers(tf, n, n + n % 4), 3, 2),
    "interleave_parallel": lambda tf: numbers(tf, 7).interleave(tf.data.Dataset.range, 2, 3, 2),
    "scan": lambda tf: numbers(tf, 5).scan(np.int64(1), lambda s, n: (s + n, (s, n))),
    "scan_growing": lambda tf: rows(tf).scan(X[0], lambda s, e: (tf.concat([s, e[0]], 0), s)),
    "padded": lambda tf: growing(tf).padded_batch(3),
    "padded_to": lambda tf: growing(tf).enumerate().padded_batch(2, ([], [9]), np.int64(-1), True),
    "windows": lambda tf: numbers(tf, 11).window(3, 2, 2).flat_map(lambda w: w.batch(3)),
    "window_count": lambda tf: rows(tf).window(3, 4).map(lambda x, y: y.cardinality()),
    "window_drop": lambda tf: rows(tf).window(3, 1, 2, True).map(lambda x, y: y.cardinality()),
    "groups": lambda tf: numbers(tf, 11).group_by_window(
        lambda n: 2 - n % 3, lambda _, group: group.batch(5), 3
    ),
    "buckets": lambda tf: growing(tf).bucket_by_sequence_length(tf.size, [3, 6], [2, 2, 1]),
    "bucket_bounds": lambda tf: growing(tf).bucket_by_sequence_length(
        tf.size, [4, 9], [2, 3, 1], pad_to_bucket_boundary=True
    ),
    "choose": lambda tf: tf.data.Dataset.choose_from_datasets(
        [numbers(tf, 3), numbers(tf, 10, 20)], numbers(tf, 2).repeat(9)
    ),
    "sample": lambda tf: tf.data.Dataset.sample_from_datasets(
        [numbers(tf, 6), numbers(tf, 10, 20)], [0.3, 0.7], seed=1
    ),
    "sample_evenly": lambda tf: tf.data.Dataset.sample_from_datasets(
        [numbers(tf, 6), numbers(tf, 10, 12).repeat()], seed=2
    ),
    "errors": lambda tf: checked(tf).ignore_errors(),
    "errors_in_batches": lambda tf: checked(tf).enumerate().batch(3).ignore_errors(),
    "ragged": ragged,
    "ragged_batches": lambda tf: ragged(tf).batch(2).map(lambda x: x).unbatch().batch(3),
    "ragged_batch": lambda tf: growing(tf).enumerate().ragged_batch(3),
    "sparse": lambda tf: sparse(tf).batch(2).unbatch().batch(3),
    "list": lambda tf: tf.data.experimental.from_list([(1, ["a"]), (2, ["b", "c"])]),
}
ONLY_IN_PROGRAMS = {"global_seed", "nested", "ragged", "ragged_batches", "ragged_batch", "sparse"}


def plain(leaf):
    if hasattr(leaf, "dense_shape"):
        return [plain(part) for part in (leaf.indices, leaf.values, leaf.dense_shape)]
    if hasattr(leaf, "to_list"):
        return leaf.to_list()
    return leaf if leaf is None else (leaf.dtype.name, np.asarray(leaf).tolist())


def spec_text(spec):
    kind = type(spec).__name__
    return (kind, spec.shape.as_list(), spec.dtype.name) if hasattr(spec, "dtype") else kind


def observed(tf, build):
    tf.random.set_seed(11)
    dataset = build(tf)
    passes = [
        [tf.nest.map_structure(plain, element) for _, element in zip(range(40), dataset)]
        for _ in range(2)
    ]
    tf.random.set_seed(None)
    return (
        tf.nest.map_structure(spec_text, dataset.element_spec),
        int(dataset.cardinality()),
        passes,
    )


@pytest.mark.parametrize("name", PIPELINES)
def test_program(name):
    assert observed(tensorlet.compat, PIPELINES[name]) == observed(tensorflow, PIPELINES[name])


def test_saved_model(tmp_path):
    tf = tensorflow

    def add_element(state, element):
        parts = (
            x if x.dtype != tf.string else tf.strings.length(x) for x in tf.nest.flatten(element)
        )
        return state * 1.25 + sum(tf.reduce_sum(tf.cast(x, tf.float64)) for x in parts)

    @tf.function(input_signature=[tf.TensorSpec([], tf.int64)], autograph=False)
    def sums(count):
        return {
            name: build(tf).take(count).reduce(np.float64(0), add_element)
            for name, build in PIPELINES.items()
            if name not in ONLY_IN_PROGRAMS
        }

    tf.saved_model.save(tf.Module(), str(tmp_path), sums)
    ours = tl.load(tmp_path).run({"count": 25})
    theirs = tf.saved_model.load(str(tmp_path)).signatures["serving_default"](
        tf.constant(25, "int64")
    )
    assert ours == {name: pytest.approx(value.numpy(), 1e-12) for name, value in theirs.items()}
