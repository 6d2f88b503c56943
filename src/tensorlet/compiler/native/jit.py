"""Compiles a kernel, or finds it in the cache, and loads it into this process."""

import os
import threading
import weakref
from collections import deque
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES
from importlib.util import source_hash
from pathlib import Path
from typing import Any

import llvmlite

from tensorlet.compiler.native import cache as disk
from tensorlet.compiler.native import elf
from tensorlet.compiler.native.emitter import NativeKernel as NativeKernel
from tensorlet.compiler.native.executable import Code as Code
from tensorlet.compiler.native.target import Target
from tensorlet.core.errors import FailedPreconditionError
from tensorlet.core.forking import hold_during_fork
from tensorlet.core.limits import check_building_deadline
from tensorlet.core.version import __version__

_lock = threading.RLock()
_loaded: "weakref.WeakValueDictionary[tuple[Target, NativeKernel], Code]" = (
    weakref.WeakValueDictionary()
)
_recent: deque[Code] = deque(maxlen=512)
"""Keeps code loaded between one model and the next."""

# A child must not inherit LLVM in the middle of a change.
hold_during_fork(_lock)


def load(kernel: NativeKernel, target: Target) -> Code:
    with _lock:
        code = _loaded.get((target, kernel))
        if code is None:
            check_building_deadline()
            code = _loaded[target, kernel] = Code(*elf.link(_object_code(kernel, target)))
            _recent.append(code)
        return code


def assembly(kernel: NativeKernel, target: Target) -> str:
    with _lock:
        return _llvm().assembly(kernel, target)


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
        from tensorlet.compiler.native import llvm
    except (ImportError, OSError) as error:
        raise FailedPreconditionError(
            f'llvmlite cannot be loaded ({error}). Install it again, or use engine="reference".'
        ) from None
    return llvm


@cache
def _toolchain() -> str:
    """All that object code depends on, besides the kernel and the target."""
    root = Path(__file__).parents[1]
    sources = [
        Path(folder, name)
        for package in ("kernels", "native")
        for folder, _, names in os.walk(root / package)
        for name in names
        if name.endswith(".py")
    ]
    digest = source_hash(b"".join(path.read_bytes() for path in sorted(sources, key=str)))
    # The suffix of extension modules names the system and its C library.
    return f"{__version__} {llvmlite.__version__} {EXTENSION_SUFFIXES[0]} {digest.hex()}"
