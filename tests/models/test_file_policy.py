import pickle

import pytest

import tensorlet as tl
from tensorlet import raw_ops as raw
from tests.support.model_files import linear_meta_graph, output, write_saved_model, y_at


@pytest.fixture
def folder(tmp_path):
    def extend(graph):
        path = graph.placeholder(tl.string, [], name="path")
        output(graph, "ReadFile", [path], "read")
        graph.add_operation("WriteFile", [path, "text"], name="write")
        graph.add_operation("SaveV2", [path, ["k"], [""], [1.0]], name="dump")
        output(graph, "ReadFile", [graph.constant("", name="asset")], "words")

    meta = linear_meta_graph(extend)
    meta.asset_file_def.add(filename="words.txt", tensor_info={"name": "asset:0"})
    folder = write_saved_model(tmp_path / "model", meta)
    (folder / "assets").mkdir()
    (folder / "assets/words.txt").write_text("words")
    (tmp_path / "private.txt").write_text("private")
    return folder


def read(model, path):
    return model.run({"path": str(path)}, outputs="read")["read"].item()


def words(model):
    return model.run({}, outputs="words")["words"].item()


def test_a_model_reads_only_its_own_files(folder):
    model = tl.load(folder)
    (folder / "assets/link").symlink_to(folder.parent / "private.txt")
    assert words(model) == b"words"
    for name in "../private.txt", "assets/../../private.txt", "assets/link", "assets2/x":
        with pytest.raises(tl.errors.PermissionDeniedError, match="allow_files=True"):
            read(model, folder / name)
    assert read(tl.load(folder, allow_files=True), folder / "assets/link") == b"private"


@pytest.mark.parametrize("target", ["write", "dump"])
def test_a_model_writes_nothing(folder, target):
    request = {"inputs": {"path": str(folder / "assets/new")}, "outputs": [], "targets": [target]}
    with pytest.raises(tl.errors.PermissionDeniedError):
        tl.load(folder).run(**request)
    assert not list(folder.glob("assets/new*"))
    tl.load(folder, allow_files=True).run(**request)
    assert list(folder.glob("assets/new*"))


def test_a_hub_caches_links_are_followed(folder):
    blobs = folder.parent / "blobs"
    blobs.mkdir()
    for number, path in enumerate([path for path in folder.rglob("*") if path.is_file()]):
        path.symlink_to(path.rename(blobs / str(number)))
    model = tl.load(folder)
    assert (words(model), y_at(model, 2)) == (b"words", 3)
    with pytest.raises(tl.errors.PermissionDeniedError):
        read(model, blobs / "0")


def test_assets_go_with_a_copy_but_linked_files_do_not(folder):
    (folder / "assets/link").symlink_to(folder.parent / "private.txt")
    model = tl.load(folder)
    model.save(folder.parent / "saved")
    (folder / "assets/words.txt").unlink()
    assert words(pickle.loads(pickle.dumps(model))) == b"words"
    assert [path.name for path in folder.parent.glob("saved/assets/*")] == ["words.txt"]


def test_an_asset_that_was_not_fetched_from_git_lfs_is_not_read_as_text(folder):
    (folder / "assets/words.txt").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(tl.errors.DataLossError, match="git lfs pull"):
        words(tl.load(folder))


@pytest.mark.parametrize(
    "build",
    [
        lambda path: raw.RestoreV2(path, ["a"], [""], dtypes=[tl.float32])[0].op,
        lambda path: raw.Restore(path, "a", dt=tl.float32).op,
        lambda path: raw.MatchingFiles(path).op,
        lambda path: raw.MergeV2Checkpoints([path], path),
        lambda path: raw.InitializeTableFromTextFileV2(
            raw.HashTableV2(key_dtype=tl.string, value_dtype=tl.int64),
            path,
            key_index=-2,
            value_index=-1,
        ),
    ],
    ids=["RestoreV2", "Restore", "MatchingFiles", "MergeV2Checkpoints", "table"],
)
def test_no_op_of_a_graph_file_reaches_a_file(folder, build):
    graph = tl.Graph()
    with graph.as_default():
        op = build(graph.constant(str(folder / "variables/variables")))
    with pytest.raises(tl.errors.PermissionDeniedError):
        tl.load(graph.as_graph_def()).run({}, outputs=[], targets=[op.name])
