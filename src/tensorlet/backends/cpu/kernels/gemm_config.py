"""What a GEMM is made of, for each dtype of its inputs and each target."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

from tensorlet.backends.cpu.codegen.emitter import Emitter
from tensorlet.backends.cpu.codegen.values import Value, fma
from tensorlet.core import dtypes
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.dtypes import DType
from tensorlet.executable.target import Target

_MOST_TILE_ROWS = 8
"""Each row takes a general register for its address."""


@dataclass(frozen=True, eq=False)
class GemmConfig:
    """A GEMM works on words as wide as its sums. A word holds one input, or several neighbours."""

    target: Target
    input: DType
    sum: DType
    multiply_add: Callable[[Emitter, Value, Value, Value], Value]
    """From words of inputs, words of weights and the sums to the new sums."""
    temporaries: int = 0
    """The vector registers that a multiply-add needs for itself."""
    registers_per_sum: float = 1
    may_unroll: bool = False
    """Unless it may, LLVM interleaves the unrolled steps, and runs out of registers."""
    bounds_pairs: bool = False
    """Whether two products meet in 16 bits, so that their weights must fit in 8 together."""
    steps_at_once: int = 1
    """Of depth. Each holds its weights and an input in registers."""
    share: float = 1
    """Roughly its time over that of float32, with the rounding of its inputs."""

    @property
    def inputs_per_word(self) -> int:
        return self.sum.size // self.input.size

    def most_rows(self, vectors: int) -> int:
        """Of a tile that is so many vectors wide, if its sums are to stay in registers."""
        room = self.target.registers - (vectors + 1) * self.steps_at_once - self.temporaries
        return min(int(room / self.registers_per_sum) // vectors, _MOST_TILE_ROWS)


@cache
def gemm_config(target: Target, input: DType = dtypes.float32) -> GemmConfig:
    """For inputs of float32, bfloat16, int32, int16, or the bytes that `byte_dot_input` names."""
    is_x86 = target.architecture == "x86_64"
    if input is dtypes.int16:
        # On Arm each sum takes two widening products, and LLVM makes them early.
        return GemmConfig(target, input, dtypes.int32, _dot_int16, 1, 1 if is_x86 else 2.5)
    if input is dtypes.int32:
        return GemmConfig(target, input, input, _wrapping_multiply_add, 1)
    if input is dtypes.bfloat16:
        return GemmConfig(target, input, dtypes.float32, _dot_bfloat16, may_unroll=True, share=0.56)
    if input.size == 1 and not target.has_byte_dot:
        return GemmConfig(target, input, dtypes.int32, _dot_small, 2, bounds_pairs=True, share=0.6)
    total, multiply_add = (dtypes.int32, _dot_bytes) if input.size == 1 else (input, _fma)
    config = GemmConfig(target, input, total, multiply_add, int(not target.has_fma))
    return replace(
        config, may_unroll=is_x86 and target.has_fma, share=0.3 if input.size == 1 else 1
    )


@cache
def paired_config(target: Target) -> GemmConfig:
    return replace(gemm_config(target), temporaries=2, steps_at_once=2, share=0.74)


def reduced_config(target: Target, precision: str) -> GemmConfig | None:
    """None if the target has no instruction that would make this precision quicker."""
    if precision == "int8" and (target.has_byte_dot or target.architecture == "x86_64"):
        return gemm_config(target, byte_dot_input(target.architecture))
    has_bfloat16 = precision == "bfloat16" and target.has_bfloat16_dot
    return gemm_config(target, dtypes.bfloat16) if has_bfloat16 else None


def byte_dot_input(architecture: str) -> DType:
    """What the byte dot product multiplies int8 weights by."""
    return dtypes.uint8 if architecture == "x86_64" else dtypes.int8


def _fma(k: Emitter, x: Value, w: Value, total: Value) -> Value:
    return fma(x, w, total)


def _wrapping_multiply_add(k: Emitter, x: Value, w: Value, total: Value) -> Value:
    return total + x * w


def _dot_int16(k: Emitter, x: Value, w: Value, total: Value) -> Value:
    x, w = x.bitcast(dtypes.int16), w.bitcast(dtypes.int16)
    if k.target.is_emulated:
        return total + _neighbour_sums(x, w, 2)
    if k.target.architecture != "x86_64":
        products = x.cast(dtypes.int32) * w.cast(dtypes.int32)
        halves = products.shuffle(range(4)), products.shuffle(range(4, 8))
        return total + k.intrinsic("llvm.aarch64.neon.addp.v4i32", dtypes.int32, 4, *halves)
    name = {4: "sse2.pmadd.wd", 8: "avx2.pmadd.wd", 16: "avx512.pmaddw.d.512"}[k.lanes]
    return total + k.intrinsic(f"llvm.x86.{name}", dtypes.int32, k.lanes, x, w)


def _dot_bytes(k: Emitter, x: Value, w: Value, total: Value) -> Value:
    x, w = x.bitcast(byte_dot_input(k.target.architecture)), w.bitcast(dtypes.int8)
    if k.target.is_emulated:
        return total + _neighbour_sums(x, w, 4)
    is_x86, bits = k.target.architecture == "x86_64", 32 * k.lanes
    name = f"x86.avx512.vpdpbusd.{bits}" if is_x86 else "aarch64.neon.sdot.v4i32.v16i8"
    return k.intrinsic(f"llvm.{name}", dtypes.int32, k.lanes, total, x, w)


def _dot_small(k: Emitter, x: Value, w: Value, total: Value) -> Value:
    x, w = x.bitcast(dtypes.uint8), w.bitcast(dtypes.int8)
    if k.target.is_emulated:
        return total + _neighbour_sums(x, w, 4)
    name = {4: "ssse3.pmadd.ub.sw.128", 8: "avx2.pmadd.ub.sw", 16: "avx512.pmaddubs.w.512"}[k.lanes]
    pairs = k.intrinsic(f"llvm.x86.{name}", dtypes.int16, 2 * k.lanes, x, w)
    return _dot_int16(k, pairs, pairs.like(1), total)


def _dot_bfloat16(k: Emitter, x: Value, w: Value, total: Value) -> Value:
    if k.target.is_emulated:
        x, w = x.bitcast(dtypes.int32), w.bitcast(dtypes.int32)
        for a, b in (x & -0x10000, w & -0x10000), (x << 16, w << 16):
            total = fma(a.bitcast(dtypes.float32), b.bitcast(dtypes.float32), total)
        return total
    x, w = (pairs.bitcast(dtypes.bfloat16).as_native("bfloat") for pairs in (x, w))
    return k.intrinsic("llvm.x86.avx512bf16.dpbf16ps.512", dtypes.float32, k.lanes, total, x, w)


def _neighbour_sums(x: Value, w: Value, count: int) -> Value:
    products = x.cast(dtypes.int32) * w.cast(dtypes.int32)
    first, *rest = (products.shuffle(range(i, products.lanes, count)) for i in range(count))
    return sum(rest, first)
