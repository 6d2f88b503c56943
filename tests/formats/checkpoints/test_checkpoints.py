import errno
import io
import itertools
import os

import cramjam
import numpy as np
import pytest

import tensorlet as tl
from tensorlet.formats import files, wire
from tensorlet.formats.checkpoints import table, v1, v2
from tensorlet.formats.checkpoints.base import SavedValue
from tensorlet.formats.checkpoints.slices import Slice
from tensorlet.formats.checkpoints.table import Table
from tensorlet.formats.checksums import stored_crc

GRID = np.arange(20, dtype=np.int64).reshape(4, 5)


def test_round_trip(tmp_path):
    arrays = {
        "grid": GRID.T,
        "half": np.ones(3, tl.bfloat16.dtype),
        "empty": np.zeros((0, 2), np.float32),
        "слова": np.array([b"", b"a\0", b"\xff" * 300], object),
    }
    tl.train.save_checkpoint(tmp_path / "model", arrays | {"rate": 0.5, "step": 3, "name": "é"})
    checkpoint = tl.train.load_checkpoint(tmp_path)
    arrays |= {"rate": np.float32(0.5), "step": np.int32(3), "name": np.array("é".encode(), object)}
    assert list(checkpoint) == sorted(arrays)
    for name, array in arrays.items():
        np.testing.assert_array_equal(checkpoint[name], array, strict=True)
    assert checkpoint["grid"].flags.writeable
    assert checkpoint.get_variable_to_shape_map()["grid"] == [5, 4]
    assert checkpoint.get("gird") is None
    with pytest.raises(tl.errors.NotFoundError, match="Did you mean 'grid'"):
        checkpoint["gird"]


@pytest.mark.parametrize("format", [v1, v2])
def test_any_box_is_read_from_the_stored_slices(tmp_path, format):
    parts = {"4 5 0,1:-": GRID[:1], "4 5 1,3:0,2": GRID[1:, :2], "4 5 1,3:2,3": GRID[1:, 2:]}
    values = [SavedValue("grid", tl.int64, part, Slice.parse(key)) for key, part in parts.items()]
    format.write(tmp_path / "model", values)
    checkpoint = tl.train.load_checkpoint(tmp_path / "model")
    np.testing.assert_array_equal(checkpoint["grid"], GRID)
    box = checkpoint.view("grid", Slice.parse("4 5 0,2:1,3"))
    np.testing.assert_array_equal(box, GRID[:2, 1:4])

    format.write(tmp_path / "model", values[:2])
    with pytest.raises(tl.errors.NotFoundError, match="do not cover"):
        tl.train.load_checkpoint(tmp_path / "model")["grid"]


def test_the_shards_of_a_v1_checkpoint_are_found_by_their_prefix(tmp_path):
    for shard, name in enumerate("ab"):
        v1.write(tmp_path / f"m-0000{shard}-of-00002", [SavedValue(name, tl.int64, GRID + shard)])
    checkpoint = tl.train.load_checkpoint(tmp_path / "m")
    assert [checkpoint[name][0, 0] for name in checkpoint] == [0, 1]


def test_slice_keys():
    assert Slice.parse("100 4 64,9:-").key("v") == b"\0v\0\1\1\2\xc0\x40\x89\x80\x7f"


@pytest.mark.parametrize("spec", ["4", "4 1", "4 2,3", "4 -1,2", "4 4 -", "x 0,1", "4 0,1,2"])
def test_bad_slices(spec):
    with pytest.raises(tl.errors.InvalidArgumentError):
        Slice.parse(spec)


def test_a_compressed_block_with_shared_key_prefixes():
    block = b"\0\2\1abX" + b"\1\1\1cY" + bytes(4) + (1).to_bytes(4, "little")
    packed = bytes(cramjam.snappy.compress_raw(block)) + b"\1"
    file = io.BytesIO()
    file.write(packed + stored_crc(packed))
    index = table._write_block(file, {b"b": b"\0" + wire.varint(len(packed) - 1)})
    file.write((b"\0\0" + index).ljust(40, b"\0") + table.MAGIC)
    assert dict(Table(memoryview(file.getvalue())).items()) == {b"ab": b"X", b"ac": b"Y"}


@pytest.mark.parametrize("value", [GRID, [b"one", b"two"]])
@pytest.mark.parametrize("suffix", ["index", "data-00000-of-00001"])
def test_damage_is_data_loss(tmp_path, value, suffix):
    tl.train.save_checkpoint(tmp_path / "model", {"v": value})
    path = tmp_path / f"model.{suffix}"
    original = path.read_bytes()
    for damaged in original[:-1], original[:8] + bytes([original[8] ^ 1]) + original[9:]:
        path.write_bytes(damaged)
        with pytest.raises(tl.errors.DataLossError, match=suffix):
            tl.train.load_checkpoint(tmp_path / "model")["v"]


@pytest.mark.parametrize("version", [1, 2])
def test_a_large_checkpoint_is_read_a_tensor_at_a_time(tmp_path, monkeypatch, version):
    def save(value):
        array = np.full(files.SMALLEST_MAPPED // 4, value, np.float32)
        values = [SavedValue(name, tl.float32, array) for name in "uv"]
        (v1 if version == 1 else v2).write(tmp_path / "model", values)

    monkeypatch.delattr(files.OpenFile, "_mapped_copy")
    save(1)
    checkpoint = tl.train.load_checkpoint(tmp_path / "model")
    checkpoint.view("u")
    save(0)
    assert checkpoint["v"].all()

    checkpoint = tl.train.load_checkpoint(tmp_path / "model")
    checkpoint.view("u")
    checkpoint.paths()[-1].write_bytes(b"")
    with pytest.raises(tl.errors.DataLossError, match="overwritten"):
        checkpoint["v"]


@pytest.mark.parametrize("failing_call", range(5))
def test_a_save_that_stops_at_any_step_leaves_a_whole_checkpoint(
    tmp_path, monkeypatch, failing_call
):
    tl.train.save_checkpoint(tmp_path / "model", {"v": [1, 1]})
    calls, replace = itertools.count(), os.replace

    def failing_replace(*paths):
        if next(calls) == failing_call:
            raise OSError(errno.ENOSPC, "No space left on device")
        replace(*paths)

    monkeypatch.setattr(os, "replace", failing_replace)
    with pytest.raises(tl.errors.ResourceExhaustedError):
        tl.train.save_checkpoint(tmp_path / "model", {"v": [2, 2, 2]})
    assert tl.train.load_checkpoint(tmp_path / "model")["v"].tolist() in ([1, 1], [2, 2, 2])

    tl.train.save_checkpoint(tmp_path / "model", {"v": 3})
    assert tl.train.load_checkpoint(tmp_path / "model")["v"] == 3
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("arrays", [[1], {"": 1}, {3: 1}, {"v": None}, {"v": [[1], [1, 2]]}])
def test_what_cannot_be_saved(tmp_path, arrays):
    with pytest.raises(tl.errors.InvalidArgumentError):
        tl.train.save_checkpoint(tmp_path / "model", arrays)
    assert not list(tmp_path.iterdir())
