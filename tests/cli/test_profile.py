import json
import os
import subprocess
import sys

import pytest

import tensorlet as tl
from tensorlet.runtime.native.host import find_target
from tests.support.command_line import tensorlet
from tests.support.model_files import DIGITS, output, write_graph

pytestmark = pytest.mark.skipif(find_target() is None, reason="nothing is compiled on this CPU")


def test_kernels_shares_and_trace(tmp_path):
    trace = tmp_path / "trace.json"
    report = tensorlet(
        "profile", DIGITS / "digits.pb", "--runs", 2, "--trace", trace, "--json"
    ).json
    kernels = report["kernels"]
    convolutions = [kernel for kernel in kernels if "Conv2D" in kernel["ops"]]
    operations = [kernel["gflops"] * kernel["seconds"] * 1e9 for kernel in convolutions]
    assert operations == pytest.approx([2 * 26 * 26 * 9 * 16, 2 * 11 * 11 * 9 * 16 * 32])
    assert sum(kernel["share"] for kernel in kernels) == pytest.approx(1)
    assert report["peak_gflops"] > 0
    events = json.loads(trace.read_text())["traceEvents"]
    assert {event["name"] for event in events} == {kernel["ops"] for kernel in kernels}


def test_nodes_left_to_the_reference_come_with_a_reason(tmp_path):
    graph = tl.Graph()
    output(graph, "AsString", [output(graph, "Tanh", [graph.placeholder(tl.float32, [4])])])
    model = write_graph(tmp_path / "m.pb", graph)
    text = tensorlet("profile", model, "--runs", 1, "--engine", "compiled").out
    assert "(1 compiled, 1 reference)" in text
    assert "AsString  the compiler has no kernel" in text


def test_after_compile_a_run_compiles_nothing(tmp_path):
    def in_new_process(*arguments):
        command = [sys.executable, "-m", "tensorlet", *arguments, DIGITS / "digits.tflite"]
        environment = os.environ | {"TENSORLET_CACHE_DIR": str(tmp_path)}
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=True)

    assert in_new_process("compile").stdout.startswith("Compiled ")
    cached = set(tmp_path.iterdir())
    in_new_process("run", "-i", DIGITS / "eight.png")
    assert set(tmp_path.iterdir()) == cached


def test_compile_refuses_a_cache_that_runs_would_ignore(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("TENSORLET_CACHE_DIR", str(tmp_path / "file"))
    assert "cannot hold the cache" in tensorlet("compile", DIGITS / "digits.pb").error


def test_compile_dumps_each_pass_and_the_executable():
    lines = tensorlet("compile", DIGITS / "digits.pb", "--dump").out.splitlines()
    assert lines[0] == "after inlining"
    assert "after subsampling: the same" in lines
    assert any("Conv2D+AddV2+Relu -> float32[1,26,26,16]" in line for line in lines)
