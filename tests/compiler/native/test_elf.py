import platform
import sys

import numpy as np
import pytest

from tensorlet.compiler.native import elf, jit, llvm
from tensorlet.compiler.native.target import TARGETS, runnable_targets
from tensorlet.compiler.native.threads import callable_of
from tensorlet.core import dtypes

pytestmark = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="LLVM links elsewhere"
)


class Scale:
    """Its constants are of several sizes, so they lie in several sections."""

    parameters = ("x",)

    def emit(self, k):
        x = k.pointer("x", dtypes.float32)
        factors = k.constant([float(n) for n in range(16)], dtypes.float32)
        x.store(x.load(k.masked(k.constant(13), 16)) * factors + 0.5)
        x[16] = (x[16].cast(dtypes.float64) * 0.1).cast(dtypes.float32)


class Sine:
    parameters = ("x",)

    def emit(self, k):
        x = k.pointer("x", dtypes.float32)
        x[0] = x[0].intrinsic("sin")


@pytest.mark.parametrize("link", [elf.link, llvm.link])
def test_code_finds_its_constants(link):
    for target in runnable_targets().values():
        code = jit.Code(*link(llvm.object_code(Scale(), target)))
        x = np.full(17, 10, np.float32)
        arguments = np.array([x.ctypes.data])
        callable_of(code)(arguments.ctypes.data)
        assert x.tolist() == [*(10 * n + 0.5 for n in range(13)), 0.5, 0.5, 0.5, 1]


def test_a_call_by_name_is_left_to_llvm():
    assert elf.link(llvm.object_code(Sine(), TARGETS["sse4"])) is None


def test_other_formats_and_machines_are_left_to_llvm():
    code = llvm.object_code(Scale(), TARGETS["sse4"])
    assert elf.link(b"\xcf\xfa\xed\xfe" + code[4:]) is None
    assert elf.link(code[:18] + bytes([183, 0]) + code[20:]) is None
