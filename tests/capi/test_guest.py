"""The libraries in their hosts: a C program, and Python."""

import subprocess
import sys
from pathlib import Path

import pytest

from tensorlet.capi import install
from tensorlet.capi.shim import services
from tests.support import c_programs

FIRST_CALL = "threads_start_both_libraries_at_once"
WORK = "signals_locale_environment_and_arithmetic_stay"


@pytest.fixture(scope="module")
def program(prefix, tmp_path_factory):
    flags = c_programs.flags_for(prefix, "tensorflow", "tensorflowlite_c", "m")
    path = tmp_path_factory.mktemp("program") / "guest"
    return c_programs.compile_tests(path, ("helpers", "guest"), *flags)


@pytest.mark.parametrize("name", c_programs.names_in("guest"))
def test_in_c(program, prefix, models, name):
    done = c_programs.run(program, name, libraries=prefix / "lib", folder=models)
    c_programs.assert_passed(done, name)
    assert (done.returncode, done.stderr) == (0, "")


def test_pythons_variables_and_the_working_folder_do_not_matter(program, prefix, tmp_path):
    c_programs.write_models(tmp_path)
    (tmp_path / "numpy.py").write_text("raise SystemExit(3)")
    variables = {"PYTHONHOME": "/absent", "PYTHONPATH": str(tmp_path), "PATH": ""}
    done = c_programs.run(
        program, FIRST_CALL, libraries=prefix / "lib", folder=tmp_path, **variables
    )
    c_programs.assert_passed(done, FIRST_CALL)


@pytest.mark.parametrize(
    ("owner", "name", "value", "words"),
    [
        (install, "find_libpython", Path("/absent/libabsent.so"), "the package libpython3."),
        (services, "fingerprint", 1, "run `tensorlet c-library` again"),
    ],
)
def test_a_library_that_cannot_start_says_why(
    program, tmp_path, monkeypatch, owner, name, value, words
):
    monkeypatch.setattr(owner, name, lambda: value)
    install.install(tmp_path)
    done = c_programs.run(program, WORK, libraries=tmp_path / "lib")
    assert done.returncode == 1 and words in done.stdout


def test_python_is_a_host_with_or_without_the_gil(prefix):
    script = Path(__file__).with_name("python_host.py")
    command = [sys.executable, script, prefix / "lib/libtensorflow.so"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr) == (5, "")
