"""The CPUs that code is emitted for."""

import os
import platform
import sys
from dataclasses import replace
from functools import cache

from tensorlet.core.dataclasses import dataclass
from tensorlet.core.errors import InvalidValueError, listing
from tensorlet.executable.host import host_features

SETTING = "TENSORLET_TARGET"


@dataclass(frozen=True)
class Target:
    name: str
    architecture: str
    cpu: str
    features: str
    """What LLVM may use beyond what `cpu` implies."""
    lanes: int
    """Of float32, in one vector."""
    registers: int
    cache_bytes: int
    """The private cache of a typical core, which blocks of work are sized to."""
    has_fma: bool = True
    has_byte_dot: bool = False
    """Whether one instruction adds up four products of bytes."""
    has_byte_permute: bool = False
    """Whether one instruction picks bytes from anywhere in two vectors."""
    has_bfloat16_dot: bool = False
    has_spare_adders: bool = False
    """Whether two float additions start in each cycle, beside two multiply-adds."""
    is_emulated: bool = False
    """Whether `cpu` lacks such vectors, so that LLVM builds them of others. Tests use this."""
    calling_convention: str = "ccc"
    """LLVM's name for it. Windows on x86-64 has its own."""


_AVX512BF16 = Target(
    "avx512bf16",
    "x86_64",
    "cascadelake",
    "+avx512vbmi,+avx512bf16",
    16,
    32,
    1 << 20,
    has_byte_dot=True,
    has_byte_permute=True,
    has_bfloat16_dot=True,
)
TARGETS = {
    target.name: target
    for target in (
        replace(_AVX512BF16, name="zen5", has_spare_adders=True),
        _AVX512BF16,
        Target(
            "avx512vbmi",
            "x86_64",
            "cascadelake",
            "+avx512vbmi",
            16,
            32,
            1 << 20,
            has_byte_dot=True,
            has_byte_permute=True,
        ),
        Target("avx512vnni", "x86_64", "cascadelake", "", 16, 32, 1 << 20, has_byte_dot=True),
        Target("avx512", "x86_64", "x86-64-v4", "", 16, 32, 1 << 20),
        Target("avxvnni", "x86_64", "x86-64-v3", "+avxvnni", 8, 16, 1 << 20, has_byte_dot=True),
        Target("avx2", "x86_64", "x86-64-v3", "", 8, 16, 1 << 19),
        Target("sse4", "x86_64", "x86-64-v2", "", 4, 16, 1 << 18, has_fma=False),
        Target("neondot", "aarch64", "generic", "+dotprod", 4, 32, 1 << 19, has_byte_dot=True),
        Target("neon", "aarch64", "generic", "", 4, 32, 1 << 19),
    )
}
"""The widest first."""

_AVX2 = {"avx2", "fma", "f16c", "bmi", "bmi2", "lzcnt", "movbe"}
_AVX512 = _AVX2 | {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"}
ZEN5_MARKS = {"sse4a", "avxvnni"}
"""Its code uses neither, but only AMD's CPUs from Zen 5 on have both."""
NEEDED_FEATURES = {
    "zen5": _AVX512 | {"avx512vnni", "avx512vbmi", "avx512bf16", *ZEN5_MARKS},
    "avx512bf16": _AVX512 | {"avx512vnni", "avx512vbmi", "avx512bf16"},
    "avx512vbmi": _AVX512 | {"avx512vnni", "avx512vbmi"},
    "avx512vnni": _AVX512 | {"avx512vnni"},
    "avx512": _AVX512,
    "avxvnni": _AVX2 | {"avxvnni"},
    "avx2": _AVX2,
    "sse4": {"sse4.2", "popcnt"},
    "neondot": {"ASIMDDP"},
    "neon": set(),
}
_ARCHITECTURES = {"x86_64": "x86_64", "amd64": "x86_64", "aarch64": "aarch64", "arm64": "aarch64"}


@cache
def runnable_targets() -> dict[str, Target]:
    """The targets that this CPU runs, widest first. ImportError if llvmlite is not there."""
    architecture, features = _ARCHITECTURES.get(platform.machine().lower()), host_features()
    convention = "win64cc" if (sys.platform, architecture) == ("win32", "x86_64") else "ccc"
    return {
        name: replace(target, calling_convention=convention)
        for name, target in TARGETS.items()
        if target.architecture == architecture and NEEDED_FEATURES[name] <= features
    }


def current_target() -> Target | None:
    """This CPU's widest target, or the one that TENSORLET_TARGET names; None if it has none."""
    runnable = runnable_targets()
    name = os.environ.get(SETTING, "").strip().lower()
    if name and name not in runnable:
        raise InvalidValueError(f"{SETTING} is {name!r}, but this CPU runs {listing(runnable)}")
    return runnable[name] if name else next(iter(runnable.values()), None)
