"""Exports models through the command line, and holds the libraries against the models."""

import importlib.util
import sys

import numpy as np
import pytest

import tensorlet as tl
from tensorlet.runtime.native.host import find_target
from tests.support.command_line import tensorlet
from tests.support.model_files import write_graph

loads_libraries = pytest.mark.skipif(
    sys.platform != "linux" or find_target() is None, reason="loads compiled ELF libraries"
)


def compile_library(model, folder, *options, name="net"):
    """`model` is a path or a graph."""
    if isinstance(model, tl.Graph):
        model = write_graph(folder / "model.pb", model)
    return tensorlet("compile", model, "--library", folder / "out", "--name", name, *options)


def exported(model, folder, *options, name="net"):
    """The library's Python module."""
    done = compile_library(model, folder, *options, name=name)
    assert done.status == 0, done.err
    spec = importlib.util.spec_from_file_location(name, folder / f"out/{name}.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def library_and_model(graph, folder, *options):
    library = exported(graph, folder, *options)
    return library, tl.load(folder / "model.pb", engine="compiled")


def assert_same_bits(library, model, inputs, **options):
    found, wanted = library.run(inputs, **options), model.run(inputs, **options)
    assert list(found) == list(wanted)
    for key, y in wanted.items():
        assert (found[key].dtype, found[key].shape) == (y.dtype, y.shape), key
        contents = [x.tolist() if y.dtype == object else x.tobytes() for x in (found[key], y)]
        assert contents[0] == contents[1], key


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)
