import errno
import itertools
import os

import numpy as np
import pytest

import tensorlet as tl
from tests.support.model_files import (
    DIGITS,
    frozen_graph,
    linear_meta_graph,
    write_checkpoint,
    write_saved_model,
    write_weights,
    y_at,
)


def grown(model):
    model.run({}, outputs=["grown"])
    return model


def test_a_saved_model_keeps_its_signatures_and_new_weights(tmp_path):
    grown(tl.load(write_saved_model(tmp_path / "old"))).save(tmp_path / "deep/new")
    model = tl.load(tmp_path / "deep/new")
    assert list(model.signatures) == ["grow", "serving_default"]
    assert y_at(model, 2) == 5


@pytest.mark.parametrize("has_saver", [True, False])
def test_a_checkpoint_becomes_a_saved_model(tmp_path, has_saver):
    meta = linear_meta_graph()
    if not has_saver:
        meta.ClearField("saver_def")
    (tmp_path / "model.meta").write_bytes(meta.SerializeToString())
    write_weights(tmp_path / "model")
    grown(tl.load(tmp_path / "model")).save(tmp_path / "saved")
    assert y_at(tl.load(tmp_path / "saved"), 2) == 5


def test_a_frozen_graph_becomes_a_saved_model(tmp_path):
    tl.load(frozen_graph().as_graph_def()).save(tmp_path)
    assert tl.load(tmp_path).run({"x:0": [2]}, signature="serving_default") == {"y:0": 5}


def test_a_tensorflow_2_model_is_saved_with_its_changes(tmp_path):
    model = tl.load(DIGITS / "saved_model", engine="reference")
    inputs = {next(iter(model.inputs)): np.load(DIGITS / "samples.npz")["images"][:2]}
    (before,) = model.run(inputs).values()
    for variable in model.variables.values():
        if variable.trainable:
            variable.assign(variable.numpy() / 2)
    (after,) = model.run(inputs).values()
    model.save(tmp_path)
    (loaded,) = tl.load(tmp_path, engine="reference").run(inputs).values()
    assert not np.array_equal(before, after)
    np.testing.assert_array_equal(loaded, after)


@pytest.mark.parametrize("is_current_folder", [False, True])
def test_saving_over_the_original_keeps_other_files(tmp_path, monkeypatch, is_current_folder):
    folder = write_saved_model(tmp_path / "model")
    (folder / "notes.txt").write_text("mine")
    if is_current_folder:
        monkeypatch.chdir(folder)
    model = grown(tl.load(folder))
    model.save(folder)
    assert y_at(tl.load(folder), 2) == 5
    assert sorted(os.listdir(folder)) == ["notes.txt", "saved_model.pb", "variables"]  # noqa: PTH208
    assert list(tmp_path.iterdir()) == [folder]
    model.reset()
    assert y_at(model, 2) == 3


def test_a_full_disk_leaves_the_earlier_save_whole(tmp_path, monkeypatch):
    folder = write_saved_model(tmp_path / "model")
    model = grown(tl.load(folder))
    for failing_call in range(3):
        calls = itertools.count()

        def fsync(_, calls=calls, failing_call=failing_call):
            if next(calls) == failing_call:
                raise OSError(errno.ENOSPC, "No space left on device")

        monkeypatch.setattr(os, "fsync", fsync)
        with pytest.raises(tl.errors.ResourceExhaustedError, match="No space"):
            model.save(folder)
        assert y_at(tl.load(folder), 2) == 3
        assert list(tmp_path.iterdir()) == [folder]


def test_a_file_is_not_replaced(tmp_path):
    write_checkpoint(tmp_path / "model")
    with pytest.raises(tl.errors.FailedPreconditionError, match="not a folder"):
        tl.load(tmp_path / "model").save(tmp_path / "model.meta")
