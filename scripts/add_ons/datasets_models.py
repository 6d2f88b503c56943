"""A model whose signatures run datasets, and whose tables are filled from them."""

import numpy as np
import tensorflow as tf

from scripts.add_ons.exporting import save
from tests.support.hard_text import WORDS, hard_texts, pick

Dataset, experimental = tf.data.Dataset, tf.data.experimental


def numbers(rng):
    return [rng.integers(1, 9, rng.integers(5, 12))]


def words(rng):
    return [np.array([pick(rng, WORDS[:20]).encode() for _ in range(6)], object)]


def slices(x):
    return Dataset.from_tensor_slices(x)


def whole(dataset):
    return dataset.batch(1000).get_single_element()


def joined(dataset):
    """Shows where each element ends."""

    def add(state, x):
        return tf.concat([state, tf.reshape(x, [-1]), [-1]], 0)

    return dataset.reduce(tf.zeros([0], tf.int64), add)


def looped(x):
    def more(iterator, total, _):
        item = iterator.get_next_as_optional()
        found = tf.cond(item.has_value(), item.get_value, lambda: tf.constant(0, tf.int64))
        return iterator, 2 * total + found, item.has_value()

    start = iter(slices(x).skip(1).prefetch(2)), tf.constant(0, tf.int64), True
    return tf.while_loop(lambda *state: state[2], more, start)[1]


def pipelines():
    def ranges(x):
        return slices(x).map(tf.range)

    def sums(x):
        total = experimental.Reducer(lambda key: key * 100, tf.add, tf.negative)
        return whole(slices(x).apply(experimental.group_by_reducer(lambda n: n % 3, total)))

    def windows(x):
        return joined(slices(x).window(3, 2).flat_map(lambda window: window.batch(3)))

    def zipped(x):
        pairs = Dataset.zip(slices(x), Dataset.range(100)).filter(lambda a, b: b % 3 != 1)
        return whole(pairs.scan(np.int64(0), lambda s, pair: (s + pair[0], s * pair[1])).take(5))

    def sparse(x):
        return tf.sparse.to_dense(ranges(x).sparse_batch(20, [9]).get_single_element(), -1)

    functions = {
        "padded": lambda x: joined(ranges(x).padded_batch(3, padding_values=np.int64(9))),
        "ragged": lambda x: ranges(x).ragged_batch(20).get_single_element(),
        "buckets": lambda x: joined(ranges(x).bucket_by_sequence_length(tf.size, [4], [2, 3])),
        "rebatched": lambda x: joined(slices(x).batch(4).rebatch([3, 1])),
        "rebatched_whole": lambda x: joined(slices(x).batch(2).rebatch(3, drop_remainder=True)),
        "fused": lambda x: joined(slices(x).apply(experimental.map_and_batch(tf.square, 4))),
        "interleaved": lambda x: whole(slices(x).interleave(Dataset.range, 3, 2)),
        "distinct": lambda x: whole(slices(x).unique().enumerate().repeat(2)),
        "sparse_slices": lambda x: tf.sparse.to_dense(
            whole(slices(tf.sparse.from_dense(x[:, None] % 2)))
        ),
    }
    functions |= {f.__name__: f for f in (sums, windows, zipped, sparse, looped)}
    return {name: (function, numbers) for name, function in functions.items()}


class FromDataset(experimental.DatasetInitializer):
    """Makes its dataset in the initializer's own function, so that a SavedModel holds it."""

    def __init__(self, make):
        super().__init__(make())
        self.dataset, self._make = None, make

    def initialize(self, table):
        return experimental.DatasetInitializer(self._make()).initialize(table)


def model(path, is_small):
    text_file, record_file = path.with_name("words.txt"), path.with_name("words.records")
    vocabulary = list(dict.fromkeys(WORDS[:12]))
    text_file.write_text("\n".join(vocabulary))
    with tf.io.TFRecordWriter(str(record_file)) as writer:
        for word in vocabulary:
            writer.write(word)
    lines, records = (tf.saved_model.Asset(str(x)) for x in (text_file, record_file))

    def numbered():
        return Dataset.zip(tf.data.TextLineDataset(lines), Dataset.counter())

    def measured():
        return tf.data.TFRecordDataset(records).map(lambda x: (x, tf.strings.length(x)))

    tables = [
        tf.lookup.StaticVocabularyTable(FromDataset(numbered), 3),
        tf.lookup.StaticHashTable(FromDataset(measured), -1),
    ]

    def from_files(x):
        found = tf.data.TextLineDataset(lines).concatenate(tf.data.TFRecordDataset(records))
        return whole(found.filter(lambda word: tf.reduce_any(word != x[:1])))

    def tokens(x):
        return slices(x).map(tf.strings.split).padded_batch(20).get_single_element()

    cases = pipelines() | {
        "tables": (lambda x: [table.lookup(x) for table in tables], words),
        "mapped_table": (lambda x: whole(slices(x).map(tables[0].lookup)), words),
        "files": (from_files, words),
        "tokens": (tokens, lambda rng: [hard_texts(rng)]),
    }
    return save(path, cases, [lines, records, *tables])


MODELS = {"pipelines": model}
