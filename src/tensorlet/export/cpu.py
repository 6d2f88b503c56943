"""Emits the test of whether the CPU that has loaded a library runs a target."""

from collections.abc import Sequence

from tensorlet.backends.cpu.codegen.functions import Function
from tensorlet.backends.cpu.codegen.shared_object import Blob
from tensorlet.backends.cpu.codegen.values import Value, select
from tensorlet.core import dtypes
from tensorlet.executable.target import NEEDED_FEATURES, ZEN5_MARKS, Target

_EAX, _EBX, _ECX = range(3)
_BASIC, _STRUCTURED, _MORE, _EXTENDED = (1, 0), (7, 0), (7, 1), (0x80000001, 0)
_CPUID_BITS = {
    "fma": (_BASIC, _ECX, 12),
    "sse4.2": (_BASIC, _ECX, 20),
    "movbe": (_BASIC, _ECX, 22),
    "popcnt": (_BASIC, _ECX, 23),
    "osxsave": (_BASIC, _ECX, 27),
    "f16c": (_BASIC, _ECX, 29),
    "bmi": (_STRUCTURED, _EBX, 3),
    "avx2": (_STRUCTURED, _EBX, 5),
    "bmi2": (_STRUCTURED, _EBX, 8),
    "avx512f": (_STRUCTURED, _EBX, 16),
    "avx512dq": (_STRUCTURED, _EBX, 17),
    "avx512cd": (_STRUCTURED, _EBX, 28),
    "avx512bw": (_STRUCTURED, _EBX, 30),
    "avx512vl": (_STRUCTURED, _EBX, 31),
    "avx512vbmi": (_STRUCTURED, _ECX, 1),
    "avx512vnni": (_STRUCTURED, _ECX, 11),
    "avxvnni": (_MORE, _EAX, 4),
    "avx512bf16": (_MORE, _EAX, 5),
    "lzcnt": (_EXTENDED, _ECX, 5),
    "sse4a": (_EXTENDED, _ECX, 6),
}
"""The leaf and subleaf, the register and the bit."""
_SAVED_STATE = {"avx2": 0x06, "avx512f": 0xE6}
"""The bits of XCR0 by which the system says that it saves these registers."""
_AT_HWCAP, _HWCAP_BITS = 16, {"ASIMDDP": 20}

# LLVM has no intrinsic for CPUID, and llvmlite assembles only for the CPU that it runs on.
_CPUID = (
    "53 4989d0 89f8 89f1"  # push rbx; mov r8, rdx; mov eax, edi; mov ecx, esi
    "0fa2 418900 41895804 41894808"  # cpuid; store eax, ebx and ecx at r8
    "5b c3"  # pop rbx; ret
)
_XGETBV = "31c9 0f01d0 c3"  # xor ecx, ecx; xgetbv; ret


def blobs(architecture: str) -> dict[str, Blob]:
    codes = {"tl.cpuid": _CPUID, "tl.xgetbv": _XGETBV} if architecture == "x86_64" else {}
    return {name: Blob(bytes.fromhex(code), 16, executable=True) for name, code in codes.items()}


def which_run(k: Function, targets: Sequence[Target]) -> list[Value]:
    features = _x86_features(k) if k.target.architecture == "x86_64" else _arm_features(k)
    answers = []
    for target in targets:
        answer = k.constant(True, dtypes.bool)
        # With nothing to fall back on, Zen 5's code serves any CPU that can run it.
        waived = ZEN5_MARKS if target.has_spare_adders and target is targets[-1] else set()
        for name in sorted(NEEDED_FEATURES[target.name] - waived):
            answer = answer & features[name]
        answers.append(answer)
    return answers


def _arm_features(k: Function) -> dict[str, Value]:
    bits = k.invoke("getauxval", _AT_HWCAP)
    return {name: (bits & (1 << bit)).differs(0) for name, bit in _HWCAP_BITS.items()}


def _x86_features(k: Function) -> dict[str, Value]:
    def cpuid(leaf: int, subleaf: int) -> list[Value]:
        registers = k.stack_array(dtypes.uint32, 3)
        k.invoke("tl.cpuid", leaf, subleaf, registers)
        return [registers[index].cast(dtypes.int64) for index in range(3)]

    # Every x86-64 CPU has the extended leaf. Beyond its last basic one, it repeats that.
    last = cpuid(0, 0)[_EAX]
    leaves = {leaf: cpuid(*leaf) for leaf in (_BASIC, _EXTENDED)}
    for leaf in _STRUCTURED, _MORE:
        leaves[leaf] = [select(last >= leaf[0], x, 0) for x in cpuid(*leaf)]
    features = {
        name: (leaves[leaf][register] & (1 << bit)).differs(0)
        for name, (leaf, register, bit) in _CPUID_BITS.items()
    }
    saved = k.variable(0)
    with k.when(features["osxsave"]):
        saved.set(k.invoke("tl.xgetbv"))
    for name, bits in _SAVED_STATE.items():
        features[name] = features[name] & (saved.get() & bits).equals(bits)
    return features
