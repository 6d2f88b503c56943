"""Damages a file of each format, then reads it and runs what it holds."""

import gzip
import random
import shutil
import tempfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np

import tensorlet as tl
from fuzz.graphs import draw_graph
from fuzz.mutations import FLOATS, INTEGERS, mutate_bytes, mutate_message
from fuzz.running import load_and_run, only_our_errors
from tensorlet import raw_ops as raw
from tensorlet.core import proto
from tensorlet.formats.checkpoints.table import Table, write_table
from tests.support import images, mediapipe, model_files, tflite_models
from tests.support.model_files import DIGITS
from tests.support.tflite_cases import CASES

_DATA = Path(__file__).parents[1] / "tests/data"
_SAVED_MODELS = (DIGITS / "saved_model", _DATA / "objects", _DATA / "keras2/saved_model")
_BOX_OPTIONS = ("subset_idxs", "left_rotation_idx", "output_width", "scale_x")
_TFLITE_MODELS = (
    tflite_models.two_signatures,
    tflite_models.running_sum,
    tflite_models.counter,
    tflite_models.string_picker,
    tflite_models.doubling_loop,
    tflite_models.densifier,
    mediapipe.attention,
)


@contextmanager
def _folder():
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)


def _damaged(rng, message):
    if rng.random() < 0.15:
        return mutate_bytes(rng, message.SerializeToString(deterministic=True))
    return mutate_message(rng, message).SerializeToString(deterministic=True)


def tflite(seed):
    rng = random.Random(seed)
    if rng.random() < 0.2:
        content = rng.choice(_TFLITE_MODELS)()
    else:
        content, _ = CASES[rng.choice(list(CASES))](length=2)
    load_and_run(rng, mutate_bytes(rng, content))


@cache
def _graph_def(seed):
    graph = draw_graph(seed).graph
    return graph.as_graph_def()


def graph_def(seed):
    rng = random.Random(seed)
    message = _graph_def(rng.randrange(200))
    if rng.random() < 0.05 and message.ByteSize() < 20_000:
        load_and_run(rng, mutate_bytes(rng, str(message).encode()))
    else:
        load_and_run(rng, _damaged(rng, message))


def saved_model(seed):
    rng = random.Random(seed)
    with _folder() as folder:
        if rng.random() < 0.7:
            shutil.copytree(rng.choice(_SAVED_MODELS), folder, dirs_exist_ok=True)
        else:
            model_files.write_saved_model(folder)
        path = folder / "saved_model.pb"
        path.write_bytes(_damaged(rng, proto.SavedModel.FromString(path.read_bytes())))
        load_and_run(rng, folder)


def checkpoint(seed):
    """Mostly with right checksums, so that the damage reaches the code behind them."""
    rng = random.Random(seed)
    with _folder() as folder:
        prefix = folder / "model"
        model_files.write_checkpoint(prefix)
        arrays = {"a": 0.5, "b": 2.0, "words": ["one", "", "three"], "table": np.eye(3, dtype=int)}
        tl.train.save_checkpoint(prefix, arrays)
        if rng.random() < 0.3:
            path = rng.choice(sorted(folder.iterdir()))
            path.write_bytes(mutate_bytes(rng, path.read_bytes()))
        else:
            _damage_entry(rng, folder / "model.index")
        with only_our_errors():
            stored = tl.train.load_checkpoint(prefix)
            for key in stored.get_variable_to_shape_map():
                with only_our_errors():
                    stored[key]
        load_and_run(rng, prefix)


def _damage_entry(rng, index):
    entries = {key: bytes(value) for key, value in Table(memoryview(index.read_bytes())).items()}
    key = rng.choice(list(entries))
    kind = proto.BundleEntryProto if key else proto.BundleHeaderProto
    entries[key] = _damaged(rng, kind.FromString(entries[key]))
    if rng.random() < 0.1:
        entries[mutate_bytes(rng, key)] = entries.pop(key)
    with index.open("wb") as file:
        write_table(file, entries)


def archive(seed):
    rng = random.Random(seed)
    with _folder() as folder:
        model = model_files.write_saved_model(folder / "model")
        kind = rng.choice(("zip", "tar", "tar", "gztar", "bztar", "xztar"))
        content = Path(shutil.make_archive(str(model), kind, model)).read_bytes()
        if kind == "tar":
            content = content.rstrip(b"\0")
        content = mutate_bytes(rng, content)
        load_and_run(rng, gzip.compress(content) if rng.random() < 0.1 else content)


def bundle(seed):
    rng = random.Random(seed)
    changes = {rng.choice(_BOX_OPTIONS): rng.choice((*FLOATS, *INTEGERS, [rng.choice(INTEGERS)]))}
    members = {"a.tflite": mediapipe.attention(**changes), "b.tflite": mediapipe.times(2)}
    members["in.task"] = mediapipe.bundle(members)
    content = mediapipe.bundle(members)
    with _folder() as folder:
        (folder / "m.task").write_bytes(mutate_bytes(rng, content) if seed % 2 else content)
        load_and_run(rng, folder / "m.task" / rng.choice(("", "a.tflite", "in.task/a.tflite")))


def records(seed):
    rng = random.Random(seed)
    with _folder() as folder:
        path = folder / "events.out.tfevents.1"
        value = {"tag": "loss", "simple_value": 1.0}
        event = proto.Event(step=1, summary={"value": [value]})
        with tl.io.TFRecordWriter(path, rng.choice(("", "GZIP", "ZLIB"))) as writer:
            for _ in range(3):
                writer.write(_damaged(rng, event))
        if rng.random() < 0.7:
            path.write_bytes(mutate_bytes(rng, path.read_bytes()))
        for read in (tl.io.read_records, tl.summary.read_events):
            with only_our_errors():
                list(read(path))


def examples(seed):
    rng = random.Random(seed)
    good = tl.io.encode_example({"x": [1.0, 2.0], "n": [3, -4, 2**40], "s": ["cat", ""]})
    damaged = _damaged(rng, proto.Example.FromString(good))
    if rng.random() < 0.5:
        damaged = mutate_bytes(rng, good)
    batch = [good, damaged, good]
    with only_our_errors():
        raw.ParseExampleV2(
            serialized=np.array(batch * rng.choice((1, 30)), object),
            names=np.array([], object),
            sparse_keys=["n"],
            dense_keys=["x"],
            ragged_keys=["s"],
            dense_defaults=[np.zeros(2, np.float32)],
            num_sparse=1,
            sparse_types=[tl.int64],
            ragged_value_types=[tl.string],
            ragged_split_types=[tl.int64],
            dense_shapes=[[2]],
        )


@cache
def _media():
    scene = images.scene(9, 11)
    files = [images.saved(scene, format) for format in ("PNG", "JPEG", "BMP", "GIF", "WEBP")]
    return [*files, images.saved([scene, scene[::-1]], "GIF")]


def media(seed):
    rng = random.Random(seed)
    if rng.random() < 0.15:
        decode, content = raw.DecodeWav, raw.EncodeWav(np.zeros((9, 2), np.float32), 8000).item()
    else:
        decode, content = raw.DecodeImage, rng.choice(_media())
    with only_our_errors():
        decode(mutate_bytes(rng, content))
