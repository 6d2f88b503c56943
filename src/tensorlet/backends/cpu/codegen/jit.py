"""Compiles a kernel, or finds its code in the cache."""

import os
import threading
from functools import cache, lru_cache
from importlib.machinery import EXTENSION_SUFFIXES
from importlib.util import source_hash
from pathlib import Path
from typing import Any

import llvmlite

from tensorlet.backends.cpu.codegen import elf
from tensorlet.backends.cpu.codegen.emitter import Emitter
from tensorlet.backends.cpu.codegen.emitter import NativeKernel as NativeKernel
from tensorlet.core.errors import FailedPreconditionError
from tensorlet.core.forking import hold_during_fork
from tensorlet.core.limits import check_building_deadline
from tensorlet.core.version import __version__
from tensorlet.executable import cache as disk
from tensorlet.executable.schema import ObjectCode
from tensorlet.executable.target import Target

_lock = threading.RLock()

# A child must not inherit LLVM in the middle of a change.
hold_during_fork(_lock)


@lru_cache(maxsize=512)
def compiled(kernel: NativeKernel, target: Target) -> ObjectCode:
    with _lock:
        check_building_deadline()
        image, entry = elf.link(_object_code(kernel, target))
    name = kernel.body.__name__ if hasattr(kernel, "body") else type(kernel).__name__
    return ObjectCode(name, bytes(image), entry)


def assembly(kernel: NativeKernel, target: Target) -> str:
    with _lock:
        return _llvm().assembly(kernel, target)


def relocatable(k: Emitter) -> bytes:
    """What has been emitted, as an ELF object for `shared_object.link`."""
    with _lock:
        return _llvm().relocatable(k)


def _object_code(kernel: NativeKernel, target: Target) -> bytes:
    key = f"{type(kernel).__name__} {_toolchain()} {target} {kernel}"
    code = disk.load(key)
    if code is None:
        code = _llvm().object_code(kernel, target)
        disk.store(key, code)
    return code


def _llvm() -> Any:
    """LLVM takes 20 ms and 40 MB to load, which a warm cache spares."""
    try:
        from tensorlet.backends.cpu.codegen import llvm
    except (ImportError, OSError) as error:
        raise FailedPreconditionError(
            f'llvmlite cannot be loaded ({error}). Install it again, or use engine="reference".'
        ) from None
    return llvm


@cache
def _toolchain() -> str:
    """All that object code depends on, besides the kernel and the target."""
    root = Path(__file__).parents[3]
    sources = [root / "executable" / name for name in ("driver.py", "frames.py", "layouts.py")]
    sources += [
        Path(folder, name)
        for package in ("kernels", "codegen")
        for folder, _, names in os.walk(root / "backends" / "cpu" / package)
        for name in names
        if name.endswith(".py")
    ]
    digest = source_hash(b"".join(path.read_bytes() for path in sorted(sources, key=str)))
    # The suffix of extension modules names the system and its C library.
    return f"{__version__} {llvmlite.__version__} {EXTENSION_SUFFIXES[0]} {digest.hex()}"
