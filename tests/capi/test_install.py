import ctypes
import platform
import shutil
import subprocess
import sys

import pytest

from tensorlet.capi import host, install
from tensorlet.capi.shim import library
from tensorlet.capi.signatures import read_table
from tests.support import c_programs
from tests.support.command_line import tensorlet

LIBRARIES = {"tensorflow": "libtensorflow.so", "lite": "libtensorflowlite_c.so"}


@pytest.mark.parametrize("table", LIBRARIES)
def test_every_function_is_exported_and_takes_the_words_that_it_is_passed(prefix, table):
    loaded = ctypes.CDLL(prefix / "lib" / LIBRARIES[table])
    for signature in read_table(table).signatures:
        assert hasattr(loaded, signature.name)
        types = [parameter.type for parameter in signature.parameters]
        if signature.name in library.NATIVE:
            taken = library.NATIVE[signature.name].__code__.co_argcount
            assert taken == len(types) + (signature.result in library.RETURNED_STRUCTS)
        elif not signature.manner:
            forms = {"float": "f4x", **dict.fromkeys(library.PAIRS, "16s")}
            passed = [forms.get(name, "q") for name in types if name != "TF_Status*"]
            passed += ["q"] * (signature.result in library.RETURNED_STRUCTS)
            function = host.find(f"{signature.module}.{signature.name}")
            assert [form for form, _ in host.readers(function)] == passed, signature.name


@pytest.mark.parametrize("language", ["c", "c++"])
def test_each_header_stands_alone(prefix, tmp_path, language):
    if not shutil.which("c++"):
        pytest.skip("needs a C++ compiler")
    headers = sorted(prefix.glob("include/**/*.h"))
    flags = "-fsyntax-only", "-Wall", "-Wextra", "-Werror", f"-I{prefix}/include"
    subprocess.run(["cc", *flags, "-x", language, *headers], check=True)


@pytest.mark.skipif(not shutil.which("pkg-config"), reason="needs pkg-config")
@pytest.mark.parametrize("name", ["tensorflow", "tensorflowlite_c"])
def test_pkg_config_leads_to_a_library(prefix, tmp_path, name):
    done = c_programs.run(
        *("pkg-config", "--cflags", "--libs", name),
        libraries="",
        PKG_CONFIG_PATH=str(prefix / "lib/pkgconfig"),
    )
    header, call = ("c", "TF_Version") if name == "tensorflow" else ("lite/c", "TfLiteVersion")
    source = tmp_path / "main.c"
    source.write_text(f"#include <tensorflow/{header}/c_api.h>\nint main() {{ return *{call}(); }}")
    program = c_programs.compile_c(tmp_path / "main", source, *done.stdout.split())
    assert c_programs.run(program, libraries=prefix / "lib").returncode == ord("2")


def test_the_command_replaces_only_its_own_files(prefix, tmp_path):
    folder = shutil.copytree(prefix, tmp_path / "copy", symlinks=True)
    other = folder / "include/tensorflow/c/c_api.h"
    other.write_text("/* another's */")
    assert f"{other} is not from tensorlet" in tensorlet("c-library", folder).error
    assert other.read_text() == "/* another's */"
    done = tensorlet("c-library", folder, "--force")
    assert done.status == 0 and "libtensorflow.so.2" in done.out + done.err
    assert "TF_NewGraph" in other.read_text()


def test_another_system_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "riscv64")
    assert "for Linux with glibc on x86-64 or 64-bit Arm" in tensorlet("c-library", tmp_path).error
    assert not list(tmp_path.iterdir())


def test_a_missing_libpython_is_named_with_its_package(prefix, tmp_path, monkeypatch):
    monkeypatch.setattr(install, "_libpython_soname", lambda: "libpython-absent.so")
    error = " ".join(tensorlet("c-library", tmp_path).error.split())
    assert "libpython-absent.so" in error and f"libpython3.{sys.version_info.minor}" in error


def test_a_library_is_built_for_the_other_architecture_too(prefix):
    other, number = ("aarch64", 183) if platform.machine() == "x86_64" else ("x86_64", 62)
    settings = install.embedding_settings(install.find_libpython())
    signatures = read_table("lite").signatures
    content = b"".join(library.build(signatures, other, settings, soname="a.so", versions=["V"]))
    assert content[:4] == b"\x7fELF" and content[18] == number
