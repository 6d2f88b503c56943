import io
import tarfile

import pytest

import tensorlet as tl
from tests.support.command_line import tensorlet
from tests.support.mediapipe import bundle, times
from tests.support.model_files import write_saved_model, y_at


def factor_of(source):
    return tl.load(source, engine="reference").run({"x": [1]})["y"].item()


@pytest.fixture
def task(tmp_path):
    inner = bundle({"c.tflite": times(4), "d.tflite": times(5)})
    members = {"a.tflite": times(2), "b.tflite": times(3), "in.task": inner, "notes.txt": b"hi"}
    (tmp_path / "m.task").write_bytes(bundle(members))
    return tmp_path / "m.task"


@pytest.mark.parametrize("name", ["classifier.tflite", "TF_LITE_CLASSIFIER"])
def test_a_bundle_of_one_model_is_that_model(tmp_path, name):
    content = bundle({name: times(2), "METADATA": b"\x0a\x01a", "geometry.binarypb": b"\x08\x01"})
    (tmp_path / "m.task").write_bytes(content)
    assert [*map(factor_of, (content, tmp_path / "m.task", tmp_path))] == [2, 2, 2]
    assert tensorlet("show", tmp_path / "m.task", "--json").json["members"][name]["bytes"]


def test_a_path_goes_on_into_bundles(task):
    paths = "a.tflite", "b.tflite", "in.task/d.tflite"
    assert [factor_of(task / path) for path in paths] == [2, 3, 5]
    interpreter = tl.lite.Interpreter(task / "b.tflite")
    assert interpreter.get_input_details()[0]["name"] == "x"


def test_a_path_goes_on_into_any_archive(tmp_path):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        for name, a in ("small", 1.0), ("large", 9.0):
            archive.add(write_saved_model(tmp_path / name, a=a), f"models/{name}")
    (path := tmp_path / "all.tgz").write_bytes(content.getvalue())
    assert y_at(tl.load(path / "models/large"), 1) == 11
    with pytest.raises(tl.errors.InvalidArgumentError, match=r"all.tgz.models holds several"):
        tl.load(path)


@pytest.mark.parametrize(
    ("member", "message"),
    [
        ("", r"m.task holds several models; name one of 'a.tflite', 'b.tflite', 'in.task'"),
        ("in.task", r"m.task.in.task holds several models.*as in \S*m.task.in.task.c.tflite"),
        ("aa.tflite", r"m.task.aa.tflite does not exist.*'a.tflite'"),
        ("a.tflite/more", r"m.task.a.tflite is not an archive"),
        ("notes.txt", r"m.task.notes.txt is not a SavedModel"),
        ("../m.task/a.tflite", "does not exist"),
    ],
)
def test_errors_name_the_bundle(task, member, message):
    with pytest.raises(tl.errors.Error, match=message) as caught:
        tl.load(task / member)
    assert "tensorlet-" not in str(caught.value)


def test_show_lists_the_members(task):
    members = tensorlet("show", task, "--json").json["members"]
    formats = {name: member["format"] for name, member in members.items()}
    assert formats == dict.fromkeys(["a.tflite", "b.tflite"], "TFLite") | {
        "in.task": "Archive",
        "notes.txt": None,
    }
    assert "d.tflite" in tensorlet("show", task / "in.task").out
    assert tensorlet("show", task / "a.tflite", "--json").json["ops"] == {"MUL": 1}


def test_a_bundle_that_is_cut_off(task):
    with pytest.raises(tl.errors.DataLossError, match="damaged or cut off"):
        tl.load(task.read_bytes()[:-30])
