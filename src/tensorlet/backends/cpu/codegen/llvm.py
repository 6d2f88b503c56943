"""Has LLVM compile a kernel. Callers hold `jit`'s lock."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from llvmlite import binding

from tensorlet.backends.cpu.codegen.emitter import Emitter, NativeKernel
from tensorlet.executable.target import Target


def object_code(kernel: NativeKernel, target: Target) -> bytes:
    return relocatable(_emitted(kernel, target))


def relocatable(k: Emitter) -> bytes:
    machine = _machine(k.target)
    with _optimized(k, machine) as module, _addresses_as_written(k.target):
        return machine.emit_object(module)


def assembly(kernel: NativeKernel, target: Target) -> str:
    machine = _machine(target)
    with _optimized(_emitted(kernel, target), machine) as module, _addresses_as_written(target):
        return machine.emit_assembly(module)


def _emitted(kernel: NativeKernel, target: Target) -> Emitter:
    k = Emitter(target, kernel.parameters)
    kernel.emit(k)
    return k


def _optimized(k: Emitter, machine: Any) -> Any:
    head = f'target triple = "{machine.triple}"\ntarget datalayout = "{machine.target_data}"\n'
    module = binding.parse_assembly(head + k.finish(), binding.create_context())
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


@contextmanager
def _addresses_as_written(target: Target) -> Iterator[None]:
    """Loop strength reduction takes a third of code generation. With x86's addressing modes it
    gains our kernels nothing. The option is the whole process's, which Numba may share."""
    binding.set_option("", f"-disable-lsr={int(target.architecture == 'x86_64')}")
    try:
        yield
    finally:
        binding.set_option("", "-disable-lsr=0")


@cache
def _machine(target: Target) -> Any:
    """Code is built as for Linux on every system, so that there is one object format to link."""
    triple, features = f"{target.architecture}-unknown-linux-gnu", target.features
    if target.architecture == "aarch64":
        features = f"+reserve-x18,{features}"  # macOS and Windows keep that register.
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    return binding.Target.from_triple(triple).create_target_machine(
        target.cpu, features, opt=2, reloc="pic", codemodel="small", jit=True
    )
