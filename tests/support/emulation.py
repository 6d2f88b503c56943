"""Runs an exported library under qemu, with no C compiler for its CPU.

A second library calls it from a constructor and exits. That one is preloaded into libc, which is
also a program.
"""

import subprocess
from pathlib import Path

import numpy as np
from llvmlite import binding

from tensorlet.backends.cpu.codegen.shared_object import Blob, link
from tensorlet.core import dtypes

ROOTS = {"aarch64": Path("/usr/aarch64-linux-gnu"), "x86_64": Path("/")}
LIBCS = {
    "aarch64": ROOTS["aarch64"] / "lib/libc.so.6",
    "x86_64": Path("/lib/x86_64-linux-gnu/libc.so.6"),
}

_CALLER = """
@llvm.global_ctors = appending global [1 x {i32, ptr, ptr}]
    [{i32, ptr, ptr} {i32 65535, ptr @call, ptr null}]
@data = external constant i8
@input = internal constant {ptr, [10 x i64]} {ptr @data, [10 x i64] [WORDS]}
declare i32 @net_create(ptr, i32, ptr)
declare i32 @net_run(ptr, i32, ptr, ptr)
declare ptr @net_target(ptr)
declare void @net_destroy(ptr)
declare i64 @strlen(ptr)
declare i64 @write(i32, ptr, i64)
declare void @_exit(i32)

define internal void @exit_unless_zero(i32 %status) {
  %is_zero = icmp eq i32 %status, 0
  br i1 %is_zero, label %stay, label %leave
leave:
  call void @_exit(i32 %status)
  unreachable
stay:
  ret void
}

define internal void @call() {
  %place = alloca ptr
  %output = alloca [11 x i64]
  %created = call i32 @net_create(ptr %place, i32 2, ptr null)
  call void @exit_unless_zero(i32 %created)
  %context = load ptr, ptr %place
  %ran = call i32 @net_run(ptr %context, i32 0, ptr @input, ptr %output)
  call void @exit_unless_zero(i32 %ran)
  %name = call ptr @net_target(ptr %context)
  %length = call i64 @strlen(ptr %name)
  %with_zero = add i64 %length, 1
  call i64 @write(i32 1, ptr %name, i64 %with_zero)
  %result = load ptr, ptr %output
  call i64 @write(i32 1, ptr %result, i64 BYTES)
  call void @net_destroy(ptr %context)
  call void @_exit(i32 0)
  ret void
}
"""


def emulate(folder, architecture, cpu, x, like):
    """The status, target and result of `libnet.so` for one input. `like` is such a result."""
    words = [dtypes.of_numpy(x.dtype).enum, x.ndim, *x.shape, *[0] * (8 - x.ndim)]
    source = _CALLER.replace("WORDS", ", ".join(f"i64 {word}" for word in words))
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    target = binding.Target.from_triple(f"{architecture}-unknown-linux-gnu")
    machine = target.create_target_machine(reloc="pic", codemodel="small")
    code = machine.emit_object(binding.parse_assembly(source.replace("BYTES", str(like.nbytes))))
    caller, blobs = folder / "caller.so", {"data": Blob(x.tobytes())}
    caller.write_bytes(b"".join(link([code], soname=caller.name, exports=[], blobs=blobs)))
    preload = f"LD_PRELOAD={caller}:{folder / 'libnet.so'}"
    command = [f"qemu-{architecture}", "-cpu", cpu, "-L", ROOTS[architecture], "-E", preload]
    done = subprocess.run([*command, LIBCS[architecture]], capture_output=True, timeout=300)
    if done.returncode:
        return done.returncode, None, None
    name, _, result = done.stdout.partition(b"\0")
    return 0, name.decode(), np.frombuffer(result, like.dtype).reshape(like.shape)
