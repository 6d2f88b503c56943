"""TensorFlow's hashes of strings. All words here are uint64."""

from collections.abc import Callable
from typing import Any

from tensorlet.backends.cpu.codegen.values import Value, select
from tensorlet.backends.cpu.kernels.dynamic.routine import Scope, Tensor, Text
from tensorlet.backends.cpu.kernels.dynamic.strings import word_at
from tensorlet.core import dtypes

_K0, _K1, _K2 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F
_MURMUR = 0xC6A4A7935BD1E995
_SIP_SEEDS = (0x736F6D6570736575, 0x646F72616E646F6D, 0x6C7967656E657261, 0x7465646279746573)


def _word(k: Scope, number: int) -> Value:
    return k.constant(number % 2**64, dtypes.uint64)


def _rotated(x: Value, bits: int) -> Value:
    """To the right."""
    return x >> bits | x << 64 - bits


def _folded(x: Value) -> Value:
    return x ^ x >> 47


def _mixed(u: Value, v: Value, multiplier: Value) -> Value:
    return _folded((v ^ _folded((u ^ v) * multiplier)) * multiplier) * multiplier


def _farm_up_to_64(k: Scope, text: Text, result: Any) -> None:
    start, size, count = text.start, text.size, text.size.cast(dtypes.uint64)
    multiplier = count * 2 + _K2
    with k.when((size > 0) & (size < 4)):
        first, middle, last = (word_at(start, at, dtypes.uint8) for at in (0, size >> 1, size - 1))
        result.set(_folded((first + (middle << 8)) * _K2 ^ (count + (last << 2)) * _K0) * _K2)
    with k.when((size >= 4) & (size < 8)):
        head, tail = (word_at(start, at, dtypes.uint32) for at in (0, size - 4))
        result.set(_mixed(count + (head << 3), tail, multiplier))
    with k.when((size >= 8) & (size <= 16)):
        a, b = word_at(start, 0) + _K2, word_at(start, size - 8)
        u, v = _rotated(b, 37) * multiplier + a, (_rotated(a, 25) + b) * multiplier
        result.set(_mixed(u, v, multiplier))
    with k.when((size > 16) & (size <= 64)):
        a, b = word_at(start, 0) * select(size <= 32, _word(k, _K1), _K2), word_at(start, 8)
        c, d = word_at(start, size - 8) * multiplier, word_at(start, size - 16) * _K2
        y = _rotated(a + b, 43) + _rotated(c, 30) + d
        z = _mixed(y, a + _rotated(b + _K2, 18) + c, multiplier)
        result.set(z)
        with k.when(size > 32):
            e, f = word_at(start, 16) * multiplier, word_at(start, 24)
            g = (y + word_at(start, size - 32)) * multiplier
            h = (z + word_at(start, size - 24)) * multiplier
            u = _rotated(e + f, 43) + _rotated(g, 30) + h
            result.set(_mixed(u, e + _rotated(f + a, 18) + g, multiplier))


def _absorbed(words: list[Value], a: Value, b: Value) -> tuple[Value, Value]:
    a = a + words[0]
    total = a + words[1] + words[2]
    return total + words[3], _rotated(b + a + words[3], 21) + _rotated(total, 44) + a


def _farm_long(k: Scope, text: Text) -> Value:
    def advanced(state: list[Value], offset: Value, multiplier: Any, weight: int) -> list[Value]:
        x, y, z, v0, v1, w0, w1 = state
        block = [word_at(text.start, offset + 8 * place) for place in range(8)]
        x = _rotated(x + y + v0 + block[1], 37) * multiplier ^ w1 * weight
        y = _rotated(y + v1 + block[6], 42) * multiplier + v0 * weight + block[5]
        z = _rotated(z + w0, 33) * multiplier
        v = _absorbed(block[:4], v1 * multiplier, x + w0)
        return [z, y, x, *v, *_absorbed(block[4:], z + w1, y + block[2])]

    seed = _word(k, 81)
    y = seed * _K1 + 113
    first = [seed * _K2 + word_at(text.start, 0), y, _folded(y * _K2 + 113) * _K2]
    state = [k.variable(word) for word in (*first, *[_word(k, 0)] * 4)]
    with k.loop((text.size - 1) & -64, step=64) as offset:
        for variable, word in zip(state, advanced([x.get() for x in state], offset, _K1, 1)):
            variable.set(word)
    # The last block overlaps the one before it, and is mixed with other constants.
    x, y, z, v0, v1, w0, w1 = (variable.get() for variable in state)
    multiplier = ((z & 0xFF) << 1) + _K1
    w0 = w0 + ((text.size - 1) & 63).cast(dtypes.uint64)
    last = [x, y, z, v0 + w0, v1, v0 + w0 + w0, w1]
    x, y, z, v0, v1, w0, w1 = advanced(last, text.size - 64, multiplier, 9)
    u = _mixed(v0, w0, multiplier) + _folded(y) * _K0 + z
    return _mixed(u, _mixed(v1, w1, multiplier) + x, multiplier)


def fingerprint64(k: Scope, text: Text, _: Tensor | None = None) -> Value:
    """FarmHash's Fingerprint64."""
    result = k.variable(_word(k, _K2))
    _farm_up_to_64(k, text, result)
    with k.when(text.size > 64):
        result.set(_farm_long(k, text))
    return result.get()


def _tail(k: Scope, text: Text) -> Value:
    """The bytes after the last whole word."""
    word, first = k.variable(_word(k, 0)), text.size & -8
    with k.loop(text.size - first) as place:
        octet = word_at(text.start, first + place, dtypes.uint8)
        word.set(word.get() | octet << (place * 8).cast(dtypes.uint64))
    return word.get()


def _murmur64(k: Scope, text: Text, _: Tensor) -> Value:
    state = k.variable(text.size.cast(dtypes.uint64) * _MURMUR ^ 0xDECAFCAFFE)
    with k.loop(text.size & -8, step=8) as at:
        state.set((state.get() ^ _folded(word_at(text.start, at) * _MURMUR) * _MURMUR) * _MURMUR)
    with k.when((text.size & 7).differs(0)):
        state.set((state.get() ^ _tail(k, text)) * _MURMUR)
    return _folded(_folded(state.get()) * _MURMUR)


def _sip_rounds(count: int, v0: Value, v1: Value, v2: Value, v3: Value) -> list[Value]:
    for _ in range(count):
        v0, v2 = v0 + v1, v2 + v3
        v1, v3 = _rotated(v1, 51) ^ v0, _rotated(v3, 48) ^ v2
        v2, v0 = v2 + v1, _rotated(v0, 32) + v3
        v1, v3, v2 = _rotated(v1, 47) ^ v2, _rotated(v3, 43) ^ v0, _rotated(v2, 32)
    return [v0, v1, v2, v3]


def _siphash(k: Scope, text: Text, settings: Tensor) -> Value:
    key = [settings[place].cast(dtypes.uint64) for place in (1, 2)]
    state = [k.variable(key[place % 2] ^ seed) for place, seed in enumerate(_SIP_SEEDS)]

    def absorb(word: Value) -> None:
        v0, v1, v2, v3 = (variable.get() for variable in state)
        v0, *others = _sip_rounds(2, v0, v1, v2, v3 ^ word)
        for variable, value in zip(state, (v0 ^ word, *others)):
            variable.set(value)

    with k.loop(text.size & -8, step=8) as at:
        absorb(word_at(text.start, at))
    absorb(_tail(k, text) | text.size.cast(dtypes.uint64) << 56)
    v0, v1, v2, v3 = (variable.get() for variable in state)
    v0, v1, v2, v3 = _sip_rounds(4, v0, v1, v2 ^ 0xFF, v3)
    return v0 ^ v1 ^ v2 ^ v3


_HASHES: dict[str, Callable[[Scope, Text, Tensor], Value]] = {
    "farm": fingerprint64,
    "murmur": _murmur64,
    "sip": _siphash,
}


def hash_strings(k: Scope, texts: Tensor, settings: Tensor, out: Tensor, *, method: str) -> None:
    """`settings` is the number of buckets, with 0 for all 64 bits, and then any key."""
    out.allocate(*texts.dims)
    buckets = settings[0].cast(dtypes.uint64)
    with k.loop(out.size) as index:
        code = k.variable(_HASHES[method](k, texts.text(index), settings))
        with k.when(buckets.differs(0)):
            code.set(code.get() % buckets)
        out[index] = code.get().cast(dtypes.int64)


def combined(first: Value, second: Value) -> Value:
    """TensorFlow's FingerprintCat64."""
    mixed = first ^ _MURMUR ^ _folded(second * _MURMUR) * _MURMUR
    return _folded(_folded(mixed * _MURMUR) * _MURMUR)
