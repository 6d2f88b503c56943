import ctypes
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from llvmlite import binding

from tensorlet.backends.cpu.codegen.shared_object import Blob, link
from tensorlet.core.errors import InternalError

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="loads ELF libraries")

ARM_LIBC = Path("/usr/aarch64-linux-gnu")

FIRST = """
@weights = external constant [0 x i32]
@zeros = internal global [100000 x i32] zeroinitializer
@counter = global i32 30
@text = private constant [6 x i8] c"hello\\00"
@table = constant [3 x ptr] [ptr @strlen, ptr getelementptr (i8, ptr @text, i64 1), ptr @weights]
@llvm.global_ctors = appending global [1 x {i32, ptr, ptr}]
    [{i32, ptr, ptr} {i32 65535, ptr @start, ptr null}]
declare i64 @strlen(ptr)
declare i32 @twice(i32)
declare i32 @puts(ptr)
declare extern_weak void @absent()

define internal void @start() {
  store volatile i32 7, ptr getelementptr (i32, ptr @zeros, i64 99999)
  ret void
}

define i32 @total() {
  %function = load volatile ptr, ptr @table
  %tail = load volatile ptr, ptr getelementptr (ptr, ptr @table, i64 1)
  %four = call i32 %function(ptr %tail)
  %seven = load volatile i32, ptr getelementptr (i32, ptr @zeros, i64 99999)
  %zero = load volatile i32, ptr @zeros
  %weight = load i32, ptr getelementptr (i32, ptr @weights, i64 50)
  %thirty = load volatile i32, ptr @counter
  %sixty = call i32 @twice(i32 %thirty)
  %missing = ptrtoint ptr @absent to i32
  call i32 @puts(ptr @text)
  %a = add i32 %four, %seven
  %b = add i32 %a, %zero
  %c = add i32 %b, %weight
  %d = add i32 %c, %sixty
  %e = add i32 %d, %missing
  ret i32 %e
}
"""
SECOND = """
define i32 @twice(i32 %x) {
  %real = sitofp i32 %x to float
  %scaled = fmul float %real, 0x4000100000000000
  %y = fptosi float %scaled to i32
  ret i32 %y
}
"""
TOTAL = 4 + 7 + 50 + 60


def compiled(source, architecture=None):
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    target = binding.Target.from_triple(f"{architecture or platform.machine()}-unknown-linux-gnu")
    machine = target.create_target_machine(reloc="pic", codemodel="small")
    return machine.emit_object(binding.parse_assembly(source))


def write(path, *sources, architecture=None, exports=("total", "weights"), **options):
    blobs = {"odd": Blob(b"abc", 1), "weights": Blob(np.arange(9999, dtype=np.int32), 4096)}
    objects = [compiled(source, architecture) for source in sources]
    path.write_bytes(
        b"".join(link(objects, soname=path.name, exports=exports, blobs=blobs, **options))
    )
    return path


def test_a_library_loads_and_shows_only_its_exports(tmp_path):
    library = ctypes.CDLL(write(tmp_path / "libsum.so", FIRST, SECOND))
    assert library.total() == TOTAL
    assert ctypes.addressof(ctypes.c_int.in_dll(library, "weights")) % 4096 == 0
    assert not hasattr(library, "twice")
    maps = Path("/proc/self/maps").read_text().splitlines()
    assert not [line for line in maps if " rwx" in line and ("libsum" in line or "[stack]" in line)]


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
@pytest.mark.parametrize("asked", ["OLD", "NEW"])
def test_a_program_finds_the_version_that_it_was_linked_with(tmp_path, asked):
    library = write(tmp_path / "libsum.so", FIRST, SECOND, versions=[asked])
    (tmp_path / "main.c").write_text("int total(void); int main(void) { return total(); }")
    command = ["cc", "main.c", "-L.", "-lsum", "-Wl,-rpath,$ORIGIN,--fatal-warnings"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert asked.encode() in (tmp_path / "a.out").read_bytes()
    write(library, FIRST, SECOND, versions=["NEW", "OLD"])
    done = subprocess.run([tmp_path / "a.out"], capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (TOTAL, b"hello\n", b"")


@pytest.mark.skipif(
    not (shutil.which("qemu-aarch64") and ARM_LIBC.exists()), reason="needs qemu and Arm's libc"
)
def test_a_library_for_arm_runs(tmp_path):
    # With no linker for Arm at hand, the library is preloaded into libc, and exits from there.
    leave = """
    @llvm.global_ctors = appending global [1 x {i32, ptr, ptr}]
        [{i32, ptr, ptr} {i32 65535, ptr @leave, ptr null}]
    declare i32 @total()
    declare void @exit(i32)
    define internal void @leave() {
      %total = call i32 @total()
      call void @exit(i32 %total)
      ret void
    }
    """
    library = write(tmp_path / "libsum.so", FIRST, SECOND, leave, architecture="aarch64")
    command = ["qemu-aarch64", "-L", ARM_LIBC, "-E", f"LD_PRELOAD={library}"]
    done = subprocess.run([*command, ARM_LIBC / "lib/libc.so.6"], capture_output=True)
    assert (done.returncode, done.stdout) == (TOTAL, b"hello\n")


@pytest.mark.parametrize(
    ("sources", "message"),
    [
        ([SECOND, SECOND], "defines 'twice' twice"),
        ([SECOND], "does not define its export 'total'"),
        (["@x = thread_local global i32 1"], "thread-local"),
    ],
)
def test_what_cannot_be_linked_is_refused(tmp_path, sources, message):
    with pytest.raises(InternalError, match=message):
        write(tmp_path / "libsum.so", *sources)
