import re
from dataclasses import replace

import numpy as np
import pytest

import tensorlet as tl
from tensorlet.backends.cpu.codegen import elf, jit, llvm
from tensorlet.backends.cpu.codegen.values import call_text
from tensorlet.core import dtypes
from tensorlet.executable.target import TARGETS, current_target, runnable_targets
from tensorlet.runtime.native.code import Code, callable_of


class Scale:
    """Its constants are of several sizes, so they lie in several sections."""

    parameters = ("x",)

    def emit(self, k):
        x = k.pointer("x", dtypes.float32)
        factors = k.constant([float(n) for n in range(16)], dtypes.float32)
        x.store(x.load(k.masked(k.constant(13), 16)) * factors + 0.5)
        x[16] = (x[16].cast(dtypes.float64) * 0.1).cast(dtypes.float32)


class Fill:
    """Its constants cover several pages, and it passes them through as large a stack frame."""

    parameters = ("x", "count")
    count = 6000

    def emit(self, k):
        x, frame = k.pointer("x", dtypes.float32), k.stack_array(dtypes.float32, self.count)
        for start in range(0, self.count, 16):
            (frame + start).store(k.constant([start + n + 0.0 for n in range(16)], dtypes.float32))
        with k.loop(k.integer("count")) as index:
            x[index] = frame[index]


class Sine:
    parameters = ("x",)

    def emit(self, k):
        x = k.pointer("x", dtypes.float32)
        x[0] = x[0].intrinsic("sin")


class Relay:
    """Calls one kernel on the arguments that follow its address."""

    parameters = ("kernel",)

    def __init__(self, convention=None):
        self.convention = convention

    def emit(self, k):
        if self.convention is None:
            k.call(k.integer("kernel"), k.arguments + 1)
            return
        function = k.pointer("kernel", dtypes.uint8).ir
        k.builder.do(call_text(f"{self.convention} void", function, [k.arguments + 1]))


def loaded(kernel, target):
    return Code(*elf.link(llvm.object_code(kernel, target)))


def call(code, *words):
    arguments = np.array(words, np.int64)
    callable_of(code)(arguments.ctypes.data)


@pytest.mark.parametrize("target", runnable_targets().values(), ids=runnable_targets())
def test_code_finds_its_constants(target):
    x = np.full(Fill.count, 10, np.float32)
    call(loaded(Scale(), target), x.ctypes.data)
    assert x[:17].tolist() == [*(10 * n + 0.5 for n in range(13)), 0.5, 0.5, 0.5, 1]
    call(loaded(Fill(), target), x.ctypes.data, x.size)
    assert x.tolist() == list(range(x.size))


def test_arm_code_finds_its_constants_on_any_cpu():
    """Follows each ADRP and the 16-byte load that uses its register, as the CPU would."""
    image, _ = elf.link(llvm.object_code(Fill(), TARGETS["neon"]))
    pages, found = {}, set()
    for index, word in enumerate(np.frombuffer(image, "<u4").tolist()):
        if word & 0x9F000000 == 0x90000000:
            distance = (word >> 5 & 0x7FFFF) << 2 | word >> 29 & 3
            pages[word & 31] = (index * 4 >> 12) + distance << 12
        elif word & 0xFFC00000 == 0x3DC00000 and word >> 5 & 31 in pages:
            place = pages[word >> 5 & 31] + (word >> 10 & 0xFFF) * 16
            found.update(np.frombuffer(image[place : place + 16], "<f4").tolist())
    assert found >= set(range(Fill.count))


@pytest.mark.skipif(current_target().architecture != "x86_64", reason="Arm has one convention")
def test_code_for_windows_follows_its_calling_convention():
    here = current_target()
    windows = replace(here, calling_convention="win64cc")
    relay, fill = loaded(Relay(), windows), loaded(Fill(), windows)
    x = np.zeros(Fill.count, np.float32)
    call(loaded(Relay("win64cc"), here), relay.address, fill.address, x.ctypes.data, x.size)
    assert x.tolist() == list(range(x.size))


@pytest.mark.parametrize(
    ("name", "probe"), [("sse4", r"subq\t\$4096, %rsp"), ("neon", r"str\txzr, \[sp")]
)
def test_a_large_stack_frame_is_touched_page_by_page(name, probe):
    assert re.search(probe, jit.assembly(Fill(), TARGETS[name]))


def test_arm_code_leaves_the_register_of_the_system_alone():
    assert not re.search(r"\b[xw]18\b", jit.assembly(Fill(), TARGETS["neon"]))


@pytest.mark.parametrize("name", ["sse4", "neon"])
def test_a_call_by_name_is_refused(name):
    with pytest.raises(tl.errors.InternalError, match="'sinf'"):
        elf.link(llvm.object_code(Sine(), TARGETS[name]))
