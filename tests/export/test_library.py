"""What `compile --library` writes, and what it refuses."""

import os
import subprocess
import sys

import pytest

import tensorlet as tl
from tests.support.command_line import tensorlet
from tests.support.libraries import (
    assert_same_bits,
    compile_library,
    exported,
    loads_libraries,
    normal,
)
from tests.support.model_files import (
    DIGITS,
    add_signature,
    frozen_graph,
    linear_meta_graph,
    output,
    write_graph,
    write_saved_model,
)

pytestmark = loads_libraries


@pytest.mark.parametrize("file", ["digits.pb", "digits.tflite", "digits.keras", "saved_model"])
def test_each_format_gives_the_models_bits(tmp_path, file):
    library = exported(DIGITS / file, tmp_path, "--shape", "1,28,28,1")
    model = tl.load(DIGITS / file)
    ((names, _),) = library.SIGNATURES["serving_default"]["inputs"]
    assert_same_bits(library, model, {names[0]: normal(1, 28, 28, 1)})


def test_it_needs_nothing_of_tensorlet_or_of_the_model(tmp_path):
    exported(frozen_graph(), tmp_path)
    (tmp_path / "model.pb").unlink()
    folder = (tmp_path / "out").rename(tmp_path / "moved")
    assert sorted(x.name for x in folder.glob("*.*")) == ["libnet.so", "net.h", "net.py"]
    script = (
        "import sys, net; print(net.run({'x': [1, 3]})['y:0'].tolist(),"
        " {'tensorlet', 'llvmlite'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=folder, capture_output=True)
    assert done.stdout == b"[3.0, 7.0] set()\n", done.stderr


def test_the_name_is_the_files_by_default(tmp_path):
    model = write_graph(tmp_path / "my-model.pb", frozen_graph())
    assert "libmy_model.so" in tensorlet("compile", model, "--library", tmp_path).out
    assert (tmp_path / "my_model.h").exists()


def test_host_steps_are_named_and_nothing_is_written(tmp_path):
    graph = tl.Graph()
    contents = output(graph, "ReadFile", [graph.placeholder(tl.string, [])], "read")
    output(graph, "DecodePng", [contents], "decode")
    error = compile_library(graph, tmp_path).error
    assert "host steps" in error and "ReadFile 'read'" in error and "DecodePng 'decode'" in error
    assert not (tmp_path / "out").exists()


def test_another_signature_with_host_steps_is_left_out(tmp_path):
    def extend(graph):
        output(graph, "DecodePng", [graph.placeholder(tl.string, [], name="png")], "decode")

    meta = linear_meta_graph(extend)
    add_signature(meta, "serving_default", {"value": "x:0"}, {"result": "y:0"})
    add_signature(meta, "pixels", {"png": "png:0"}, {"pixels": "decode:0"})
    model = write_saved_model(tmp_path / "saved", meta)
    done = compile_library(model, tmp_path)
    assert done.status == 0 and "'pixels'" in done.err and "DecodePng 'decode'" in done.err
    assert "DecodePng 'decode'" in compile_library(model, tmp_path, "--signature", "pixels").error


@pytest.mark.parametrize("failing", [1, 2, 3])
def test_a_full_disk_leaves_the_earlier_library(tmp_path, monkeypatch, failing):
    folder = tmp_path / "out"
    folder.mkdir()
    earlier = {"libnet.so": b"code", "net.h": b"header", "net.py": b"module"}
    for name, content in earlier.items():
        (folder / name).write_bytes(content)
    synced = []

    def fsync(descriptor):
        synced.append(descriptor)
        if len(synced) == failing:
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    assert "No space left" in compile_library(frozen_graph(), tmp_path).error
    assert {x.name: x.read_bytes() for x in folder.iterdir()} == earlier


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--name", "3d"], "not a name in both C and Python"),
        (["--name", "../net"], "not a name in both C and Python"),
        (["--name", "json"], "has a library 'json' already"),
        (["--target", "avx3"], "no target 'avx3'"),
        (["--target", "avx2,neon"], "either x86-64 or Arm"),
        (["--engine", "reference"], "no reference engine"),
        (["--tune"], "does not go with"),
        (["--shape", "9..2"], "--shape takes lengths"),
        (["--shape", "2,2"], "takes [?], not [2, 2]"),
        (["--shape", "z=2"], "'z'"),
        (["--shape", "1..999999999"], "more than 16,777,216 shapes"),
    ],
)
def test_wrong_options(tmp_path, options, message):
    assert message in compile_library(frozen_graph(), tmp_path, *options).error
    assert not (tmp_path / "out").exists()


def test_a_target_is_only_for_a_library():
    assert "give --library" in tensorlet("compile", DIGITS / "digits.pb", "--target", "avx2").error


def test_a_file_in_the_folders_place(tmp_path):
    (tmp_path / "out").touch()
    assert str(tmp_path / "out") in compile_library(frozen_graph(), tmp_path).error
