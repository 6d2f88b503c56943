import gc
import gzip
import io
import pickle
import shutil
import tarfile
import tempfile
import zipfile

import pytest

import tensorlet as tl
from tensorlet.formats import archives
from tests.support.model_files import (
    DIGITS,
    frozen_graph,
    write_checkpoint,
    write_graph,
    write_saved_model,
    write_weights,
    y_at,
)

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n"


@pytest.mark.parametrize("inner", ["", "saved_model.pb", "variables/variables.index"])
def test_a_saved_model_by_any_of_its_paths(tmp_path, inner):
    assert y_at(tl.load(write_saved_model(tmp_path / "модель [1]") / inner), 2) == 3


def test_the_highest_version_wins(tmp_path):
    for version in 9, 10:
        write_saved_model(tmp_path / str(version), a=float(version))
    assert y_at(tl.load(tmp_path), 1) == 12


@pytest.mark.parametrize(
    "name",
    ["", "checkpoint", "m-7", "m-7.meta", "m-7.index", "m-7.data-00000-of-00001"],
)
def test_a_checkpoint_by_any_of_its_paths(tmp_path, name):
    write_checkpoint(tmp_path / "m-7", a=7.0)
    write_checkpoint(tmp_path / "m-8", a=8.0)
    (tmp_path / "checkpoint").write_text(r'model_checkpoint_path: "C:\\runs\\m-7"')
    assert y_at(tl.load(tmp_path / name), 1) == 9


def test_a_run_that_wrote_its_graph_once(tmp_path):
    write_checkpoint(tmp_path / "m-1", a=1.0)
    write_weights(tmp_path / "m-20", a=20.0)
    write_weights(tmp_path / "m-3", a=3.0)
    assert y_at(tl.load(tmp_path), 1) == 22
    assert y_at(tl.load(tmp_path / "m-3"), 1) == 5


@pytest.mark.parametrize("format", ["zip", "tar", "gztar", "bztar", "xztar"])
def test_archives(tmp_path, format):
    write_saved_model(tmp_path / "pack/name/1")
    archive = shutil.make_archive(tmp_path / "model", format, tmp_path / "pack")
    assert y_at(tl.load(archive), 2) == 3
    with open(archive, "r+b") as file:  # noqa: PTH123
        file.truncate(len(file.read()) // 4)
    with pytest.raises(tl.errors.Error):
        tl.load(archive)


def test_a_gzipped_graph_leaves_nothing_behind(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    model = tl.load(gzip.compress(frozen_graph().as_graph_def().SerializeToString()))
    assert y_at(model, 2) == 5
    del model
    gc.collect()
    assert not list(tmp_path.iterdir())


def test_the_extension_does_not_matter(tmp_path):
    assert y_at(tl.load(write_graph(tmp_path / "model.tflite", frozen_graph())), 2) == 5


def zip_of(members):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


def test_an_archive_stays_in_its_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    for name in "../escaped", "..\\escaped", str(tmp_path / "escaped"):
        with pytest.raises(tl.errors.PermissionDeniedError, match="outside"):
            tl.load(zip_of({name: b"x"}))
    with tarfile.open(tmp_path / "link.tar", "w") as archive:
        link = tarfile.TarInfo("assets")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
        archive.addfile(link)
    with pytest.raises(tl.errors.PermissionDeniedError, match="outside"):
        tl.load(tmp_path / "link.tar")
    assert not (tmp_path / "escaped").exists()


def test_an_archive_has_a_size_limit(monkeypatch):
    monkeypatch.setattr(archives, "ALWAYS_ALLOWED_BYTES", 1000)
    for data in zip_of({"model.pb": bytes(1 << 20)}), gzip.compress(bytes(1 << 20)):
        with pytest.raises(tl.errors.ResourceExhaustedError, match="limit"):
            tl.load(data)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (LFS_POINTER, "git lfs pull"),
        (b"\n\n<!DOCTYPE html><html>", "HTML page"),
        (b"\x08\x07\x12\x07pytorch\x3a\x02\x12\x00", "ONNX"),
        (zip_of({"archive/data.pkl": b""}), "PyTorch"),
        (pickle.dumps([1]), "pickle"),
        (b"LITERTLM\x01\0\0\0\x03" + bytes(40), "a LiteRT-LM file"),
        (b'[{"paths": ["a"], "weights": []}]', "TensorFlow.js weights"),
        (b"\x89PNG\r\n", "image"),
        (b"hello \x1b[31m", r"not a SavedModel.*\\x1b"),
    ],
)
def test_a_wrong_file_is_named_for_what_it_is(tmp_path, content, message):
    (tmp_path / "model.pb").write_bytes(content)
    with pytest.raises(tl.errors.Error, match=f"model.pb .*{message}"):
        tl.load(tmp_path / "model.pb")


@pytest.mark.parametrize("part", ["variables.index", "variables.data-00000-of-00001"])
def test_variables_that_were_not_fetched_from_git_lfs(tmp_path, part):
    (write_saved_model(tmp_path) / "variables" / part).write_bytes(LFS_POINTER)
    with pytest.raises(tl.errors.DataLossError, match=f"{part} is a Git LFS pointer"):
        tl.load(tmp_path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (LFS_POINTER, "git lfs pull"),
        (b"<!DOCTYPE html>", "HTML page"),
        (b"", "is empty"),
        ((DIGITS / "digits.keras").read_bytes(), "Open it with tl.load"),
    ],
    ids=["pointer", "page", "empty", "keras"],
)
def test_the_interpreter_names_a_wrong_file(tmp_path, content, message):
    (tmp_path / "model.tflite").write_bytes(content)
    with pytest.raises(tl.lite.ModelLoadError, match=message):
        tl.lite.Interpreter(tmp_path / "model.tflite")


def test_the_interpreter_opens_archives_and_folders(tmp_path):
    content = (DIGITS / "digits.tflite").read_bytes()
    (tmp_path / "1").mkdir()
    (tmp_path / "1/model.zip").write_bytes(zip_of({"1.tflite": content}))
    expected = tl.lite.Interpreter(model_content=content).get_signature_list()
    assert tl.lite.Interpreter(tmp_path).get_signature_list() == expected
    unzipped = tl.lite.Interpreter(model_content=gzip.compress(content))
    assert unzipped.get_input_details()[0]["shape"].tolist() == [1, 28, 28, 1]


def test_a_keras_folder_in_a_hubs_cache(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    with zipfile.ZipFile(DIGITS / "digits.keras") as archive:
        archive.extractall(blobs)
    snapshot.mkdir()
    for number, path in enumerate(sorted(blobs.iterdir())):
        (snapshot / path.name).symlink_to(path.rename(blobs / str(number)))
    assert tl.load(snapshot).outputs.keys() == tl.load(DIGITS / "digits.keras").outputs.keys()
    (snapshot / "metadata.json").unlink()
    (snapshot / "metadata.json").symlink_to(DIGITS / "labels.txt")
    with pytest.raises(tl.errors.PermissionDeniedError):
        tl.load(snapshot)


def test_a_read_only_folder_is_not_written(tmp_path):
    write_saved_model(tmp_path)
    paths = [tmp_path, *tmp_path.rglob("*")]
    before = [path.stat().st_mtime_ns for path in paths]
    for path in paths:
        path.chmod(0o555)
    assert y_at(tl.load(tmp_path, engine="compiled"), 2) == 3
    assert [path.stat().st_mtime_ns for path in paths] == before
    for path in paths:
        path.chmod(0o755)


def test_a_checkpoint_without_its_graph(tmp_path):
    write_weights(tmp_path / "weights")
    for path in tmp_path, tmp_path / "weights", tmp_path / "weights.index":
        with pytest.raises(tl.errors.InvalidArgumentError, match="without its graph"):
            tl.load(path)


def test_missing_and_ambiguous_paths(tmp_path):
    with pytest.raises(tl.errors.NotFoundError, match="It is empty"):
        tl.load(tmp_path)
    for name in "one.pb", "two.pb":
        write_graph(tmp_path / name, frozen_graph())
    with pytest.raises(tl.errors.NotFoundError, match=r"Did you mean 'one\.pb'"):
        tl.load(tmp_path / "onne.pb")
    with pytest.raises(tl.errors.InvalidArgumentError, match=r"'one\.pb', 'two\.pb'"):
        tl.load(tmp_path)


@pytest.mark.parametrize("source", [None, 3, "", "a\0b", "x" * 5000])
def test_what_is_not_a_path(source):
    with pytest.raises(tl.errors.Error):
        tl.load(source)
