"""Compiles a kernel, or finds it in the cache, and loads it into this process."""

import hashlib
import itertools
import threading
import weakref
from collections import deque
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Protocol

import llvmlite
from llvmlite import binding

from tensorlet.compiler.native import cache as disk
from tensorlet.compiler.native.emitter import ENTRY_NAME, Emitter
from tensorlet.compiler.native.target import Target
from tensorlet.core.forking import hold_during_fork


class NativeKernel(Protocol):
    """A hashable description of a function. Its `repr` says all that its code depends on."""

    @property
    def parameters(self) -> Sequence[str]: ...

    def emit(self, k: Emitter) -> None: ...


class Code:
    """A loaded function. It is unloaded when the last reference to this goes."""

    def __init__(self, library: Any) -> None:
        self._library = library
        self.address: int = library[ENTRY_NAME]


_LIBRARIES_PER_LINKER = 128
"""A linker keeps about 9 KB of each library that it has unloaded, so it is replaced in time."""

_lock = threading.RLock()
_loaded: "weakref.WeakValueDictionary[tuple[Target, NativeKernel], Code]" = (
    weakref.WeakValueDictionary()
)
_recent: deque[Code] = deque(maxlen=512)
"""Keeps code loaded between one model and the next."""
_library_numbers = itertools.count()

# A child must not inherit LLVM in the middle of a change.
hold_during_fork(_lock)


def load(kernel: NativeKernel, target: Target) -> Code:
    with _lock:
        code = _loaded.get((target, kernel))
        if code is None:
            code = _loaded[target, kernel] = _link(_object_code(kernel, target))
            _recent.append(code)
        return code


def assembly(kernel: NativeKernel, target: Target, triple: str | None = None) -> str:
    """The kernel's assembly, for this system or the one that `triple` names."""
    with _lock:
        machine = _machine(target, triple or binding.get_process_triple())
        with _optimized(kernel, target, machine) as module:
            return machine.emit_assembly(module)


def _object_code(kernel: NativeKernel, target: Target) -> bytes:
    key = hashlib.sha256(f"{_toolchain()} {target} {kernel}".encode()).hexdigest()[:40]
    code = disk.load(key)
    if code is None:
        machine = _machine(target, binding.get_process_triple())
        with _optimized(kernel, target, machine) as module:
            code = machine.emit_object(module)
        disk.store(key, code)
    return code


def _optimized(kernel: NativeKernel, target: Target, machine: Any) -> Any:
    k = Emitter(target, kernel.parameters)
    kernel.emit(k)
    k.module.triple, k.module.data_layout = machine.triple, str(machine.target_data)
    module = binding.parse_assembly(k.finish(), binding.create_context())
    module.verify()
    # Kernels come tiled, unrolled and vectorised, so a clean-up is all that they need. The full
    # pipeline would be slower, and would turn some loops into calls of memcpy.
    passes = binding.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    with binding.create_pass_builder(machine, binding.create_pipeline_tuning_options()) as builder:
        passes.run(module, builder)
    # llvmlite's own `close` misses this, and would leak it.
    binding.newpassmanagers.NewPassManager._dispose(passes)
    return module


def _link(code: bytes) -> Code:
    library = binding.JITLibraryBuilder().add_object_img(code).export_symbol(ENTRY_NAME)
    number = next(_library_numbers)
    return Code(library.link(_linker(number // _LIBRARIES_PER_LINKER), f"kernel{number}"))


@lru_cache(maxsize=1)
def _linker(generation: int) -> Any:
    """An earlier one lives on until its last library is unloaded."""
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding.create_lljit_compiler()


@cache
def _machine(target: Target, triple: str) -> Any:
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    return binding.Target.from_triple(triple).create_target_machine(
        target.cpu, target.features, opt=2, reloc="pic", codemodel="small", jit=True
    )


@cache
def _toolchain() -> str:
    """All that object code depends on, besides the kernel and the target."""
    digest = hashlib.sha256(f"{llvmlite.__version__} {binding.get_process_triple()}".encode())
    root = Path(__file__).parents[1]
    for path in sorted([*root.glob("kernels/*.py"), *root.glob("native/*.py")]):
        digest.update(path.read_bytes())
    return digest.hexdigest()
