"""Time text, tabular and audio models at three sizes, beside TensorFlow, on one thread.

    python benchmarks/text.py FOLDER --peer PYTHON [NAME ...]

The peer writes the models into FOLDER, with seeded inputs and its results, as the cases that
`cases.py` times. A size is a number of examples, of words in one document, or of samples.
"""

import argparse
import json
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from cases import measure

BATCHES = (1, 100, 10_000)
WORDS = (100, 10_000, 1_000_000)
SAMPLES = (1_600, 16_000, 960_000)
VOCABULARY = 20_000
PUNCTUATION = r"""[!"#$%&()\*\+,-\./:;<=>?@\[\\\]^_`{|}~\']"""


class Workload(NamedTuple):
    function: Callable[[Any], Any]
    make_input: Callable[[int], np.ndarray]
    sizes: tuple[int, ...] = BATCHES


def workloads(tf: Any) -> dict[str, Workload]:
    rng = np.random.default_rng(0)
    letters = np.array(list("abcdefghijklmnopqrstuvwxyz"))
    spelled = ("".join(rng.choice(letters, rng.integers(2, 10))) for _ in range(2 * VOCABULARY))
    lexicon = np.array([word.encode() for word in dict.fromkeys(spelled)], object)

    def words(count: int) -> np.ndarray:
        return lexicon[(rng.zipf(1.2, count) - 1) % len(lexicon)]

    def sentence(length: int) -> bytes:
        return b" ".join(w.title() + b"," if i % 7 == 0 else w for i, w in enumerate(words(length)))

    def sentences(count: int) -> np.ndarray:
        return np.array([sentence(rng.integers(10, 30)) for _ in range(count)], object)

    def example() -> bytes:
        record = tf.train.Example()
        feature = record.features.feature
        for column in range(8):
            feature[f"number{column}"].float_list.value.append(rng.normal())
        for column in range(4):
            feature[f"word{column}"].bytes_list.value.extend(words(rng.integers(1, 4)))
            feature[f"id{column}"].int64_list.value.append(rng.integers(100_000))
        return record.SerializeToString(deterministic=True)

    def examples(count: int) -> np.ndarray:
        return np.array([example() for _ in range(count)], object)

    def session() -> bytes:
        record = tf.train.SequenceExample()
        lists = record.feature_lists.feature_list
        for word in words(10):
            lists["word"].feature.add().bytes_list.value.append(word)
            lists["point"].feature.add().float_list.value.extend(rng.random(3))
        return record.SerializeToString(deterministic=True)

    def sessions(count: int) -> np.ndarray:
        return np.array([session() for _ in range(count)], object)

    def lines(count: int) -> np.ndarray:
        rows = zip(rng.normal(size=count), rng.integers(1000, size=count), words(count))
        return np.array([b"%.4f,%d,%s" % row for row in rows], object)

    def sound(count: int) -> np.ndarray:
        return rng.uniform(-1, 1, count).astype(np.float32)

    def weights(*shape: int) -> Any:
        return tf.constant(rng.normal(0, shape[-1] ** -0.5, shape), tf.float32)

    def look_up(x: Any) -> Any:
        rows = np.arange(1, VOCABULARY + 1)
        contents = tf.lookup.KeyValueTensorInitializer(tf.constant(lexicon[:VOCABULARY]), rows)
        return tf.lookup.StaticHashTable(contents, 0).lookup(x)

    def parse(records: Any) -> dict[str, Any]:
        spec = {f"number{i}": tf.io.FixedLenFeature([1], tf.float32) for i in range(8)}
        spec |= {f"word{i}": tf.io.VarLenFeature(tf.string) for i in range(4)}
        spec |= {f"id{i}": tf.io.FixedLenFeature([1], tf.int64) for i in range(4)}
        return tf.io.parse_example(records, spec)

    def parse_sequences(records: Any) -> Any:
        spec = {"word": tf.io.VarLenFeature(tf.string)}
        spec["point"] = tf.io.FixedLenSequenceFeature([3], tf.float32)
        return parts(tf.io.parse_sequence_example(records, None, spec))

    def embed(ids: Any, rows: int, width: int) -> Any:
        return tf.nn.safe_embedding_lookup_sparse(weights(rows, width), ids)

    def wide_and_deep(records: Any) -> Any:
        x = parse(records)
        deep = [x[f"number{i}"] for i in range(8)]
        for column in (x[f"word{i}"] for i in range(4)):
            hashed = tf.strings.to_hash_bucket_fast(column.values, 10_000)
            deep.append(embed(column.with_values(hashed), 10_000, 16))
        crossed = tf.sparse.cross_hashed([x["word0"], x["word1"], x["id0"]], 10_000)
        hidden = tf.nn.relu(tf.concat(deep, 1) @ weights(72, 32))
        return tf.sigmoid(hidden @ weights(32, 1) + embed(crossed, 10_000, 1))

    def vectorize(texts: Any) -> Any:
        clean = tf.strings.regex_replace(tf.strings.lower(texts), PUNCTUATION, "")
        return look_up(tf.strings.split(clean)).to_tensor(shape=[None, 32])

    def bag_of_ngrams(texts: Any) -> Any:
        grams = tf.strings.ngrams(tf.strings.split(texts), [1, 2])
        ids = tf.strings.to_hash_bucket_fast(grams, 50_000)
        return tf.reduce_mean(tf.gather(weights(50_000, 16), ids), axis=1) @ weights(16, 4)

    def log_mel(audio: Any) -> Any:
        filters = tf.signal.linear_to_mel_weight_matrix(64, 257, 16_000, 125, 7_500)
        return tf.math.log(tf.abs(tf.signal.stft(audio, 400, 160, 512)) @ filters + 1e-3)

    def mfcc(audio: Any) -> Any:
        options = {"window_size": 480, "stride": 160, "magnitude_squared": True}
        power = tf.raw_ops.AudioSpectrogram(input=audio[:, None], **options)
        return tf.raw_ops.Mfcc(spectrogram=power, sample_rate=16_000)

    def parts(result: Any) -> Any:
        return tf.nest.flatten(result, expand_composites=True)

    return {
        "parse": Workload(lambda x: parts(parse(x)), examples),
        "sequences": Workload(parse_sequences, sessions),
        "csv": Workload(lambda x: tf.io.decode_csv(x, [0.0, 0, ""]), lines),
        "split": Workload(lambda x: parts(tf.strings.split(x)), sentences),
        "ngrams": Workload(lambda x: parts(tf.strings.ngrams(tf.strings.split(x), 2)), sentences),
        "hash": Workload(lambda x: tf.strings.to_hash_bucket_fast(x, 10_000), words),
        "look_up": Workload(look_up, words),
        "regex": Workload(lambda x: tf.strings.regex_replace(x, r"\b(\w)\w*,", r"\1."), sentences),
        "characters": Workload(lambda x: parts(tf.strings.unicode_split(x, "UTF-8")), sentences),
        "vectorize": Workload(vectorize, sentences),
        "bag_of_ngrams": Workload(bag_of_ngrams, sentences),
        "document": Workload(bag_of_ngrams, lambda n: np.array([sentence(n)], object), WORDS),
        "wide_and_deep": Workload(wide_and_deep, examples),
        "log_mel": Workload(log_mel, sound, SAMPLES),
        "mfcc": Workload(mfcc, sound, SAMPLES),
    }


def stored(key: str, array: np.ndarray) -> dict[str, np.ndarray]:
    """As `cases.read_array` reads it."""
    if array.dtype != object:
        return {key: array}
    lengths = np.array([len(item) for item in array.flat], np.int64).reshape(array.shape)
    return {
        f"{key}.bytes": np.frombuffer(b"".join(array.flat), np.uint8),
        f"{key}.lengths": lengths,
    }


def write_cases(folder: Path, workloads: Callable[[Any], dict[str, Workload]]) -> None:
    import tensorflow as tf

    for name, (function, make_input, sizes) in workloads(tf).items():
        inputs = [make_input(size) for size in sizes]
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            x = tf.compat.v1.placeholder(tf.as_dtype(inputs[0].dtype), [None])
            ys = {f"y{i}": y for i, y in enumerate(tf.nest.flatten(function(x)))}
            start = tf.compat.v1.tables_initializer()
            session.run(start)
            tf.compat.v1.saved_model.simple_save(session, str(folder / name), {"x": x}, ys, start)
            results = [session.run(ys, {x: array}) for array in inputs]
        run = {"signature": "serving_default", "inputs": {"x": "x"}, "outputs": {y: y for y in ys}}
        case = {"path": f"../{name}", "format": "saved_model", "tags": ["serve"]}
        case["runs"] = [run | {"rtol": 1e-3, "atol": 1e-4}]
        for size, array, outputs in zip(sizes, inputs, results):
            place = folder / f"{name}-{size}"
            place.mkdir()
            (place / "case.json").write_text(json.dumps(case))
            arrays = [stored(key, value) for key, value in {"x": array, **outputs}.items()]
            np.savez(place / "data.npz", **{key: part[key] for part in arrays for key in part})


def main(workloads: Callable[[Any], dict[str, Workload]]) -> None:
    if sys.argv[1:2] == ["--write"]:
        write_cases(Path(sys.argv[2]), workloads)
        return
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--peer", required=True, help="a Python with TensorFlow")
    args = parser.parse_intermixed_args()
    if not any(args.folder.glob("*/case.json")):
        subprocess.run([args.peer, sys.argv[0], "--write", args.folder], check=True)
    found = (path.parent.name.split("-") for path in args.folder.glob("*/case.json"))
    cases = sorted((name, int(size)) for name, size in found if name in (args.names or [name]))
    folders = [args.folder / f"{name}-{size}" for name, size in cases]
    ours, theirs = measure(sys.executable, "ours", folders), measure(args.peer, "peer", folders)

    print("| model | size | tensorlet (µs) | TensorFlow (µs) | ratio |\n|---|---|---|---|---|")
    for (name, size), folder in zip(cases, folders):
        us, them = ours.get(folder.name, np.nan), theirs.get(folder.name, np.nan)
        print(f"| {name} | {size:,} | {us:,.0f} | {them:,.0f} | {us / them:.2f} |")


if __name__ == "__main__":
    main(workloads)
