"""The integer arithmetic of quantised models, with the bits of LiteRT's reference kernels."""

from functools import partial

import numpy as np

from tensorlet.backends.cpu.codegen.emitter import Emitter
from tensorlet.backends.cpu.codegen.values import Value, clamp, concatenate, select
from tensorlet.core import dtypes
from tensorlet.executable.target import Target

_X86_PACKS = {
    4: ("sse2.packssdw.128", "sse2.packuswb.128"),
    8: ("avx2.packssdw", "avx2.packuswb"),
    16: ("avx512.packssdw.512", "avx512.packuswb.512"),
}
_ROUND_DOWN = 9
"""As an operand of AVX-512's arithmetic, with exceptions suppressed."""


def high_product(x: Value, multiplier: Value, bits: int = 31) -> Value:
    """(x * multiplier + 2**30) >> bits, of int32 or int64."""
    lanes = x.lanes
    if lanes % 2 or not lanes or x.dtype is dtypes.int64:
        wide = x.cast(dtypes.int64) * multiplier.cast(dtypes.int64)
        return ((wide + (1 << 30)) >> bits).cast(x.dtype)
    # Even and odd lanes apart, since that is how x86 multiplies 32 bits into 64.
    odd_first = [lane | 1 for lane in range(lanes)]
    pairs = ((x, multiplier), (x.shuffle(odd_first), multiplier.shuffle(odd_first)))
    wide_parts = (_low_halves(a) * _low_halves(b) + (1 << 30) for a, b in pairs)
    even, odd = ((part << (32 - bits)).bitcast(dtypes.int32) for part in wide_parts)
    return even.shuffle([(lane | 1) + lanes * (lane % 2) for lane in range(lanes)], odd)


def halved_product(x: Value, multiplier: Value) -> Value:
    """`high_product(x, multiplier) >> 1`, which is a whole half of 64 bits and so cheaper."""
    return high_product(x, multiplier, 32)


def can_round_down(target: Target) -> bool:
    """Whether each instruction has its own rounding mode, which `floored_product` needs."""
    return target.lanes == 16 and not target.is_emulated


def floored_product(k: Emitter, x: Value, high: Value, low: Value, offset: Value) -> Value:
    """floor(x * high + (x * low + offset)) as int32, of floats, with both sums rounded down."""
    lanes, count, down = k.lanes, x.lanes or 1, k.constant(_ROUND_DOWN, dtypes.int32)
    unmasked = k.constant(0, dtypes.int32, lanes), k.constant(-1, dtypes.int16)
    multiply_add = partial(k.intrinsic, "llvm.x86.avx512.vfmadd.ps.512", dtypes.float32, lanes)
    convert = partial(k.intrinsic, "llvm.x86.avx512.mask.cvtps2dq.512", dtypes.int32, lanes)
    parts = []
    for start in range(0, count, lanes):
        picks = [min(start + lane, count - 1) for lane in range(lanes)]
        a, b, c, d = (value.splat(count).shuffle(picks) for value in (x, high, low, offset))
        parts.append(
            convert(multiply_add(a, b, multiply_add(a, c, d, down), down), *unmasked, down)
        )
    return concatenate(parts).shuffle(range(count)) if x.lanes else parts[0].lane(0)


def _low_halves(x: Value) -> Value:
    return (x.bitcast(dtypes.int64) << 32) >> 32


def saturate(k: Emitter, x: Value) -> Value:
    """The nearest uint8, of int32."""
    lanes, vectors = k.lanes, x.lanes // k.lanes
    has_packs = k.target.architecture == "x86_64" and not k.target.is_emulated
    if not has_packs or x.lanes not in (2 * lanes, 4 * lanes):
        return clamp(x, 0, 255).cast(dtypes.uint8)
    to_halves, to_bytes = (f"llvm.x86.{name}" for name in _X86_PACKS[lanes])
    parts = [x.shuffle(range(start, start + lanes)) for start in range(0, x.lanes, lanes)]
    halves = [
        k.intrinsic(to_halves, dtypes.int16, 2 * lanes, *pair)
        for pair in zip(parts[::2], parts[1::2])
    ]
    packed = k.intrinsic(to_bytes, dtypes.uint8, 4 * lanes, halves[0], halves[-1])
    # Each 128 bits are packed apart, so they hold one word of every vector.
    order = [4 * word + vector for vector in range(vectors) for word in range(lanes // 4)]
    return packed.bitcast(dtypes.int32).shuffle(order).bitcast(dtypes.uint8)


def rounding_shift(x: Value, bits: Value, half: Value) -> Value:
    """x / 2**bits with halves away from zero, given `half` = 2**bits >> 1."""
    sign = x >> (8 * x.dtype.size - 1)
    return (x + half + (sign & select(half > 0, half.like(-1), 0))) >> bits


def saturating_shift(x: Value, bits: Value) -> Value:
    wide = x.cast(dtypes.int64) << bits.cast(dtypes.int64)
    return clamp(wide, -(2**31), 2**31 - 1).cast(x.dtype)


def round_away(x: Value) -> Value:
    """The nearest whole number, halves away from zero, of a finite float."""
    nearly_half = np.nextafter(x.dtype.dtype.type(0.5), 0)
    return (x + x.like(nearly_half).intrinsic("copysign", x)).intrinsic("trunc")
