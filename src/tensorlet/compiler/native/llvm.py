"""Has LLVM compile a kernel, and link it where `elf` cannot. Callers hold `jit`'s lock."""

import itertools
from functools import cache, lru_cache
from typing import Any

from llvmlite import binding

from tensorlet.compiler.native.emitter import ENTRY_NAME, Emitter, NativeKernel
from tensorlet.compiler.native.target import Target

_LIBRARIES_PER_LINKER = 128
"""A linker keeps about 9 KB of each library that it has unloaded, so it is replaced in time."""

_library_numbers = itertools.count()


def object_code(kernel: NativeKernel, target: Target) -> bytes:
    machine = _machine(target, binding.get_process_triple())
    with _optimized(kernel, target, machine) as module:
        return machine.emit_object(module)


def assembly(kernel: NativeKernel, target: Target, triple: str | None) -> str:
    machine = _machine(target, triple or binding.get_process_triple())
    with _optimized(kernel, target, machine) as module:
        return machine.emit_assembly(module)


def link(code: bytes) -> tuple[Any, int]:
    """What keeps the code loaded, and the address of its entry."""
    builder = binding.JITLibraryBuilder().add_object_img(code).export_symbol(ENTRY_NAME)
    number = next(_library_numbers)
    library = builder.link(_linker(number // _LIBRARIES_PER_LINKER), f"kernel{number}")
    return library, library[ENTRY_NAME]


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
