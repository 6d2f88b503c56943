"""Builds and runs the C tests in tests/capi/c."""

import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tensorlet.capi.install import install
from tensorlet.core.errors import FailedPreconditionError
from tests.support import model_files, tflite_models

SOURCES = Path(__file__).parents[1] / "capi/c"
FAMILIES = ("values", "graphs", "attrs", "functions", "sessions", "eager")
"""Their tests pass on TensorFlow too."""


def install_or_skip(prefix):
    if sys.platform != "linux" or platform.libc_ver()[0] != "glibc":
        pytest.skip("the C libraries are for Linux with glibc")
    try:
        install(prefix)
    except FailedPreconditionError as error:
        pytest.skip(str(error))
    return prefix


def write_models(folder):
    model_files.write_saved_model(folder / "model")
    (folder / "quantized.tflite").write_bytes(tflite_models.tripler("uint8", scale=0.5))
    for name in ("tripler", "dense", "two_signatures", "running_sum", "string_picker"):
        (folder / f"{name}.tflite").write_bytes(getattr(tflite_models, name)())
    return folder


def names_in(*families):
    text = "".join((SOURCES / f"{family}.c").read_text() for family in families)
    return re.findall(r"^TEST\((\w+)\)", text, re.MULTILINE)


def compile_c(program, *arguments):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    command = ["cc", "-std=gnu11", "-Wall", "-Werror", "-pthread", "-o", program, *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return program


def compile_tests(program, families, *flags):
    return compile_c(program, *(SOURCES / f"{name}.c" for name in ("check", *families)), *flags)


def flags_for(prefix, *libraries):
    return f"-I{prefix}/include", f"-L{prefix}/lib", *(f"-l{name}" for name in libraries)


def run(program, *arguments, libraries, folder=None, **variables):
    return subprocess.run(
        [program, *arguments],
        cwd=folder,
        env={**os.environ, "LD_LIBRARY_PATH": str(libraries), **variables},
        capture_output=True,
        text=True,
        timeout=300,
    )


def assert_passed(done, name):
    if f"ok {name}" not in done.stdout.splitlines():
        others = [line for line in done.stdout.splitlines() if not line.startswith("ok ")]
        pytest.fail("\n".join([*others, done.stderr[-2000:], f"exit status {done.returncode}"]))
