"""One binary of the C tests, linked with TensorFlow's libraries, runs on both."""

import importlib.util
from pathlib import Path

import pytest

from tests.support import c_programs

TENSORFLOW = Path(importlib.util.find_spec("tensorflow").origin).parent
LIBRARIES = ("libtensorflow_cc.so.2", "libtensorflow_framework.so.2")
NAMES = [name for name in c_programs.names_in(*c_programs.FAMILIES) if "leak" not in name]


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    return c_programs.install_or_skip(tmp_path_factory.mktemp("prefix"))


@pytest.fixture(scope="module")
def program(prefix, tmp_path_factory):
    folder = c_programs.write_models(tmp_path_factory.mktemp("program"))
    flags = [f"-I{prefix}/include", f"-L{TENSORFLOW}", "-Wl,--allow-shlib-undefined"]
    flags += [f"-l:{name}" for name in LIBRARIES]
    return c_programs.compile_tests(folder / "tests", ("helpers", *c_programs.FAMILIES), *flags)


@pytest.fixture(scope="module", params=["tensorflow", "tensorlet"])
def outcome(request, prefix, program):
    libraries = TENSORFLOW if request.param == "tensorflow" else prefix / "lib"
    return c_programs.run(program, *NAMES, libraries=libraries, folder=program.parent)


@pytest.mark.parametrize("name", NAMES)
def test_c(outcome, name):
    c_programs.assert_passed(outcome, name)
