"""A library as programs in C and Go see it."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

import tensorlet as tl
from tests.support.libraries import compile_library, loads_libraries
from tests.support.model_files import DIGITS, add_signature, output, write_saved_model

pytestmark = [loads_libraries, pytest.mark.skipif(not shutil.which("cc"), reason="needs cc")]

PAGE = Path(__file__).parents[2] / "docs/export.md"
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror", "-Iout"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("digits")
    done = compile_library(DIGITS / "digits.tflite", folder, "--threads", 2, name="digits")
    assert done.status == 0, done.err
    return folder


def example(language):
    return re.search(rf"^```{language}\n(.*?)^```", PAGE.read_text("utf-8"), re.M | re.S)[1]


def output_of(folder, *command):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout


def output_of_c(folder, source):
    linking = "-Lout", "-ldigits", "-pthread", "-Wl,-rpath,$ORIGIN/out"
    output_of(folder, "cc", *STRICT, source, *linking)
    return output_of(folder, "./a.out")


def test_the_c_example(folder):
    (folder / "main.c").write_text(example("c"))
    assert output_of_c(folder, "main.c") == "It is a 1.\n"


@pytest.mark.skipif(not shutil.which("go"), reason="needs Go")
def test_the_go_example(folder):
    (folder / "main.go").write_text(example("go"))
    assert output_of(folder, "go", "run", "main.go") == "It is a 1.\n"


def test_statuses_and_leaks(folder):
    assert output_of_c(folder, Path(__file__).with_name("statuses.c")) == ""


@pytest.mark.parametrize("compiler", ["cc -std=c99 -x c", "c++ -std=c++11 -x c++"])
def test_any_names_make_a_valid_header(tmp_path, compiler):
    if not shutil.which(compiler.split()[0]):
        pytest.skip("needs that compiler")
    graph = tl.Graph()
    output(graph, "Neg", [graph.placeholder(tl.float32, [], name="x")], "y")
    meta = tl.proto.MetaGraphDef(graph_def=graph.as_graph_def())
    outputs = dict.fromkeys(["a.b", "a_b", "*/ ??/\n", "слово"], "y:0")
    for name in "serving_default", "予測", "/*":
        add_signature(meta, name, {"x": "x:0"}, outputs)
    assert compile_library(write_saved_model(tmp_path / "saved", meta), tmp_path).status == 0
    source = '#include "net.h"\nint main(void) { return NET_OUTPUT_A_B == NET_OUTPUT_A_B_2; }\n'
    (tmp_path / "main.c").write_text(source)
    output_of(tmp_path, *compiler.split(), *STRICT, "main.c")
    output_of(tmp_path, "./a.out")
