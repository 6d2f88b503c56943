import numpy as np
import pytest

import tensorlet as tl

raw = tl.raw_ops
GRID = np.arange(6, dtype=np.float32).reshape(3, 2)


def test_shards_are_saved_merged_and_restored(tmp_path):
    parts = [raw.ShardedFilename(str(tmp_path / "temp/part"), shard, 2) for shard in range(2)]
    assert parts[1].numpy() == bytes(tmp_path / "temp/part-00001-of-00002")
    raw.SaveV2(parts[0], ["grid", "name"], ["3 2 0,1:-", ""], [GRID[:1], b"n"])
    raw.SaveV2(parts[1], ["grid"], ["3 2 1,2:-"], [GRID[1:]])
    prefix = str(tmp_path / "model")
    raw.MergeV2Checkpoints(parts, prefix)
    assert not (tmp_path / "temp").exists()
    column, name = raw.RestoreV2(
        prefix, ["grid", "name"], ["3 2 -:1,1", ""], dtypes=[tl.float32, tl.string]
    )
    assert (column.numpy().tolist(), name.numpy()) == ([[1], [3], [5]], b"n")


def test_the_first_format(tmp_path):
    prefix = str(tmp_path / "model")
    raw.Save(raw.ShardedFilename(prefix, 0, 2), ["step"], [7])
    raw.SaveSlices(raw.ShardedFilename(prefix, 1, 2), ["grid"], ["4 2 1,3:-"], [GRID])
    pattern = raw.ShardedFilespec(prefix, 2)
    assert raw.Restore(pattern, "step", dt=tl.int32).numpy() == 7
    row = raw.RestoreSlice(pattern, "grid", "4 2 3,1:-", dt=tl.float32)
    assert row.numpy().tolist() == [[4, 5]]


@pytest.mark.parametrize(
    ("name", "spec", "dtype", "error"),
    [
        ("other", "", tl.float32, tl.errors.NotFoundError),
        ("grid", "", tl.int32, tl.errors.InvalidArgumentError),
        ("grid", "4 2 0,1:-", tl.float32, tl.errors.InvalidArgumentError),
    ],
)
def test_restoring_what_is_not_there(tmp_path, name, spec, dtype, error):
    tl.train.save_checkpoint(tmp_path / "model", {"grid": GRID})
    with pytest.raises(error, match=name):
        raw.RestoreV2(str(tmp_path / "model"), [name], [spec], dtypes=[dtype])
