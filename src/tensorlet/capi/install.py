"""Writes the C libraries, their headers and their pkg-config files under a prefix."""

import os
import platform
import sys
import sysconfig
from pathlib import Path
from typing import Any, NamedTuple

from tensorlet.capi import signatures
from tensorlet.capi.shim import library, services
from tensorlet.capi.shim.status import VERSION
from tensorlet.core.errors import AlreadyExistsError, FailedPreconditionError, UnimplementedError
from tensorlet.formats import files

_VERSION = VERSION.decode()
_PYTHON = "{}.{}".format(*sys.version_info)
_LARGEST_FILE = 4 << 20

_SET_UP = """\
import sys
sys.path[:] = {path!a}
if sys.stdout is not None:
    sys.stdout.reconfigure(line_buffering=True)
\0"""
"""For a Python that a library has started. It never exits, so it would never flush its output."""

_BOOTSTRAP = """\
# {mark}
import sys
if sys.version_info[:2] == {version} and sys.path != {path!a}:
    import importlib.util
    if importlib.util.find_spec("tensorlet") is None:
        sys.path += [folder for folder in {path!a} if folder not in sys.path]
try:
    from tensorlet.capi.host import attach
except ImportError as error:
    raise ImportError(f"{{error}}; install tensorlet, and run `tensorlet c-library` again")
resolve = attach(services, {fingerprint})
\0"""

_PKG_CONFIG = """\
# {mark}
prefix=${{pcfiledir}}/../..
libdir=${{prefix}}/lib
includedir=${{prefix}}/include

Name: {name}
Description: {description}, on tensorlet
Version: {version}
Libs: -L${{libdir}} -l{name}
Cflags: -I${{includedir}}
"""


class _Library(NamedTuple):
    table: str
    name: str
    description: str
    soname: str
    versions: tuple[str, ...]
    """Binaries that were linked with a release of the C library ask for the first. Those that were
    linked with the libraries of the Python package ask for the second."""
    aliases: tuple[str, ...] = ()


_LIBRARIES = (
    _Library(
        "tensorflow",
        "tensorflow",
        "TensorFlow's C API",
        "libtensorflow.so.2",
        ("VERS_1.0", "tensorflow"),
        (
            *("libtensorflow.so", f"libtensorflow.so.{_VERSION}", "libtensorflow_cc.so.2"),
            *("libtensorflow_framework.so", "libtensorflow_framework.so.2"),
        ),
    ),
    _Library("lite", "tensorflowlite_c", "Lite's C API", "libtensorflowlite_c.so", ("VERS_1.0",)),
)


def install(prefix: Path, *, force: bool = False) -> list[Path]:
    """Gives the two libraries. Only with `force` does it replace files that are not its own."""
    architecture = platform.machine()
    is_glibc = sys.platform == "linux" and platform.libc_ver()[0] == "glibc"
    if not is_glibc or architecture not in ("x86_64", "aarch64") or sys.maxsize < 1 << 32:
        raise UnimplementedError(
            "the C libraries are for Linux with glibc on x86-64 or 64-bit Arm, and this is"
            f" {platform.system()} on {architecture}"
        )
    settings = embedding_settings(find_libpython())
    contents: dict[Path, list[Any]] = {}
    links: dict[Path, str] = {}
    for item in _LIBRARIES:
        table = signatures.read_table(item.table)
        contents[prefix / "lib" / item.soname] = library.build(
            table.signatures, architecture, settings, soname=item.soname, versions=item.versions
        )
        links |= {prefix / "lib" / alias: item.soname for alias in item.aliases}
        for header, text in table.headers.items():
            contents[prefix / "include" / header] = [text.encode()]
        text = _PKG_CONFIG.format(mark=signatures.MARK, version=_VERSION, **item._asdict())
        contents[prefix / "lib/pkgconfig" / f"{item.name}.pc"] = [text.encode()]

    for path in () if force else (*contents, *links):
        if path.exists() and not _is_ours(path):
            raise AlreadyExistsError(
                f"{path} is not from tensorlet. Choose another prefix, or replace it with --force."
            )
    for path, buffers in contents.items():
        with files.reporting(path.parent):
            path.parent.mkdir(parents=True, exist_ok=True)
        with files.write_whole(path) as file:
            file.writelines(buffers)
    for path, target in links.items():
        with files.reporting(path):
            scratch = files.scratch_beside(path)
            scratch.symlink_to(target)
            scratch.replace(path)
    return [prefix / "lib" / item.soname for item in _LIBRARIES]


def _is_ours(path: Path) -> bool:
    with files.reporting(path):
        return path.stat().st_size < _LARGEST_FILE and signatures.MARK.encode() in path.read_bytes()


def _libpython_soname() -> str:
    return f"libpython{_PYTHON}{getattr(sys, 'abiflags', '')}.so.1.0"


def _missing_libpython() -> str:
    return (
        f"Python's shared library, {_libpython_soname()}, is missing. On Debian and Ubuntu it is in"
        f" the package libpython{_PYTHON}, on Fedora in python3-libs, and on conda-forge in"
        " libpython. With pyenv, build Python with --enable-shared."
    )


def find_libpython() -> Path:
    """The library of this very Python: another build's may not fit its standard library."""
    folders = [Path(sys.base_prefix, "lib"), Path(sys.base_prefix, "lib64")]
    folders += [Path(sysconfig.get_config_var("LIBDIR") or folders[0])]
    folders += [folders[0] / (sysconfig.get_config_var("MULTIARCH") or "")]
    for folder in folders:
        if (folder / _libpython_soname()).is_file():
            return folder / _libpython_soname()
    raise FailedPreconditionError(_missing_libpython())


def embedding_settings(libpython: Path) -> dict[str, bytes]:
    """What the shim needs to start the Python that is running now."""
    here = Path(__file__).parents[2]
    # The first entry is the script's folder or the working one, which a host must not import from.
    folders = sys.path[0 if sys.flags.safe_path else 1 :]
    path = [str(Path(folder).absolute()) for folder in folders if folder]
    path = list(dict.fromkeys([*path, str(here)]))
    bootstrap = _BOOTSTRAP.format(
        mark=signatures.MARK,
        path=path,
        version=tuple(sys.version_info[:2]),
        fingerprint=services.fingerprint(),
    )
    return {
        "libpython_path": os.fsencode(libpython) + b"\0",
        "libpython_soname": libpython.name.encode() + b"\0",
        "libpython_advice": _missing_libpython().encode() + b"\0",
        "python_executable": f"{sys.executable}\0".encode("utf-32-le", "surrogatepass"),
        "set_up": _SET_UP.format(path=path).encode(),
        "bootstrap": bootstrap.encode(),
    }
