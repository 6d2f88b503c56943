import subprocess
import sys

import numpy as np
import pytest

import tensorlet as tl
from tests.support.command_line import HOSTILE, echo, echo_model, lite_echo_model, tensorlet, write
from tests.support.model_files import DIGITS, frozen_graph, output, write_graph, write_saved_model
from tests.support.serving import write_running_sum

EIGHT = DIGITS / "eight.png"


@pytest.mark.parametrize("name", ["digits.pb", "digits.tflite", "digits.keras", "saved_model"])
def test_the_example_is_an_eight_in_every_format(name):
    done = tensorlet("run", DIGITS / name, "--input", EIGHT, "--top", 3)
    assert [line.split()[0] for line in done.out.splitlines()[1:]] == ["8", "5", "2"]
    assert "scaled to 0..1" in done.err


def test_the_module_is_the_command():
    command = [sys.executable, "-m", "tensorlet", "run", "missing.pb"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr == "error: missing.pb does not exist.\n"


@pytest.mark.parametrize("command", ["show", "run", "check", "profile", "compile"])
def test_help_has_examples(command):
    assert f"    tensorlet {command} " in tensorlet(command, "--help").out.partition("Examples:")[2]


def test_signatures_and_inner_tensors(tmp_path):
    model = write_saved_model(tmp_path)
    assert tensorlet("run", model, "-i", "value=[2,4]", "--json").json == {"result": [3, 4]}
    assert tensorlet("run", model, "-s", "grow", "--json").json == {"a": 1.5}
    assert tensorlet("run", model, "-i", "4", "-o", "scaled", "--json").json == {"scaled": [2]}
    assert tensorlet("run", model, "-i", "scaled=[7]", "--json").json == {"result": [9]}


@pytest.mark.parametrize(
    ("dtype", "shape", "literal", "expected"),
    [
        ("float32", [], "x=-1.5e1", -15),
        ("float32", [None, 2], "1,2,3,4", [[1, 2], [3, 4]]),
        ("float32", [3], '["NaN", "Infinity", -Infinity]', ["NaN", "Infinity", "-Infinity"]),
        ("int64", [1], "9007199254740993", [9007199254740993]),
        ("bool", [], "true", True),
        ("bfloat16", [1], "0.5", [0.5]),
        ("complex64", [1], "2", [[2, 0]]),
        ("string", [None], "x=a = b, [c]", ["a = b, [c]"]),
        ("string", [None], '["a", "é"]', ["a", "é"]),
        ("string", [], "42", "42"),
        ("string", [], '"notes.txt"', "notes.txt"),
    ],
)
def test_literals(tmp_path, dtype, shape, literal, expected):
    assert echo(tmp_path, dtype, shape, f"--input={literal}").json == {"x_out:0": expected}


def test_numpy_files(tmp_path):
    np.save(tmp_path / "x=1.npy", np.float64([1, 2]))
    assert echo(tmp_path, "float32", [1, 2], "-i", tmp_path / "x=1.npy").json == {
        "x_out:0": [[1, 2]]
    }
    model = echo_model(tmp_path, a=("int32", [1]), b=("string", [1]))
    np.savez(tmp_path / "both.npz", a=[3], b=["c"], truth=[0])
    done = tensorlet("run", model, "-i", tmp_path / "both.npz", "--json")
    assert done.json == {"a_out:0": [3], "b_out:0": ["c"]}
    assert "no use for 'truth'" in done.err


def test_text_files(tmp_path):
    path = write(tmp_path, "a.txt", "one\r\n\r\ntwo\r\n")
    assert echo(tmp_path, "string", [None], "-i", path).json["x_out:0"] == ["one\r\n\r\ntwo\r\n"]
    assert echo(tmp_path, "string", [], "-i", path, "--lines").json["x_out:0"] == ["one", "two"]
    path = write(tmp_path, "a.bin", b"\xff\0")
    assert echo(tmp_path, "string", [], "-i", path).json["x_out:0"] == {"b64": "/wA="}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "needs a value for 'x:0' (int32[?,2])"),
        (["-i", "y=1"], "Its inputs are 'x:0'"),
        (["-i", "1,2", "-s", "other"], "no signature 'other'"),
        (["-i", "1,2", "-o", "x_ot"], "Did you mean"),
        (["-i", "1,2", "-i", "x=3,4"], "two values"),
        (["-i", "1.5,2"], "cannot hold 1.5"),
        (["-i", "[[1],[2,3]]"], "differ in length"),
        (["-i", "wide.npy"], "takes int32[?,2], not int32[2,3]"),
        (["-i", "wides.npy"], "Did you mean 'wide.npy'?"),
        (["-i", "cut.npy"], "cut.npy: the NumPy file is damaged"),
        (["-i", "empty.npy"], "empty.npy: the file is empty"),
        (["-i", "pickled.npy"], "not safe"),
        (["-i", "cut.png"], "cut.png: the image is damaged"),
        (["-i", str(EIGHT)], "not an image"),
        (["-i", "."], "directory"),
        (["-i", "1,2", "--save", "out.xlsx"], "must end in"),
        (["-i", "1,2", "--save", "out.png"], "no output is one image"),
        (["-i", "1,2", "--mean", "red"], "--mean takes a number"),
        (["-i", "1,2", "--labels", str(DIGITS / "labels.txt")], "10 labels, but 'x_out:0' has 2"),
    ],
)
def test_a_failure_is_one_message(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    np.save("wide.npy", np.zeros((2, 3), np.int32))
    np.save("pickled.npy", np.array([{}]))
    write(tmp_path, "cut.npy", (tmp_path / "wide.npy").read_bytes()[:-4])
    write(tmp_path, "empty.npy", b"")
    write(tmp_path, "cut.png", EIGHT.read_bytes()[:100])
    model = echo_model(tmp_path, x=("int32", [None, 2]))
    assert message in tensorlet("run", model, *arguments).error


def test_an_unexpected_fault_has_no_traceback(tmp_path, monkeypatch):
    monkeypatch.delenv("TENSORLET_TRACEBACK", raising=False)
    monkeypatch.setattr(tl.Model, "run", lambda *_, **__: {}["key"])
    done = tensorlet("run", write_graph(tmp_path / "m.pb", frozen_graph()), "-i", "1")
    assert done.status == 1
    assert "a fault in tensorlet (KeyError: 'key')" in done.err


def test_what_a_model_prints_stays_out_of_the_json(tmp_path):
    graph = tl.Graph()
    printing = graph.add_operation(
        "PrintV2", [graph.constant(HOSTILE)], {"output_stream": "stdout"}
    )
    x = graph.placeholder(tl.float32, [], name="x")
    graph.add_operation("Identity", [x], name="y", control_inputs=[printing])
    done = tensorlet("run", write_graph(tmp_path / "m.pb", graph), "-i", "1", "--json")
    assert done.json == {"y:0": 1}
    assert "[red]\\x1b[2J" in done.err


@pytest.mark.parametrize(
    "command", [["show"], ["run", "-i", "1,2"], ["check"], ["profile", "--runs", 1]]
)
def test_names_reach_the_terminal_as_text(tmp_path, command):
    model = lite_echo_model(tmp_path, "float32", (1, 2), name=HOSTILE, labels=[HOSTILE, "b"])
    done = tensorlet(*command, model)
    assert done.status == 0
    assert "\x1b" not in done.out + done.err
    assert command[0] == "profile" or "[red]\\x1b[2J" in done.out


def test_quantised_ends_and_packed_labels(tmp_path):
    model = lite_echo_model(tmp_path, "int8", (1, 3), labels="abc", scale=0.5, zero_point=10)
    arguments = "run", model, "-i", "1.0,-2.0,100.0"
    assert tensorlet(*arguments, "--json").json == {"y": [[12, 6, 127]]}
    assert tensorlet(*arguments, "--json", "--dequantize").json == {"y": [[1, -2, 58.5]]}
    best = tensorlet(*arguments, "--json", "--top", 1).json
    assert best == {"y": [[{"index": 2, "label": "c", "score": 58.5}]]}
    assert tensorlet(*arguments).out.split()[:3] == ["y", "c", "58.5000"]
    assert tensorlet("run", model, "-i", "1,2,3", "--json").json == {"y": [[1, 2, 3]]}


def test_a_second_output_names_the_classes(tmp_path):
    graph = tl.Graph()
    output(graph, "Identity", [graph.placeholder(tl.float32, [1, 2])], "scores")
    output(graph, "Identity", [graph.constant([["no", "yes"]])], "classes")
    done = tensorlet("run", write_graph(tmp_path / "m.pb", graph), "-i", "0,1", "--top", 1)
    assert done.out.split()[:2] == ["scores:0", "yes"]


@pytest.mark.parametrize(("options", "sums"), [([], [1, 2, 4]), (["--keep-state"], [1, 3, 7])])
def test_each_row_starts_from_the_loaded_state(tmp_path, options, sums):
    model, rows = write_running_sum(tmp_path / "m.h5"), write(tmp_path, "a.csv", "x\n1\n2\n4\n")
    found = tensorlet("run", model, "-i", rows, "--json", *options).json
    assert found == {"sum": [[x] for x in sums]}
