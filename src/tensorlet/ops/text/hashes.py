"""The 64-bit hash functions whose results are part of a model's weights."""

import struct
from collections.abc import Callable
from typing import Any

import numpy as np

from tensorlet.core.spec import Array
from tensorlet.ops.text.arrays import flat, map_strings

_MASK = (1 << 64) - 1

_K0, _K1, _K2 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F
_MURMUR = 0xC6A4A7935BD1E995

_LONGEST_MEDIUM = 64
_SMALLEST_BATCH = 32
"""From this many strings of one length, NumPy is quicker than a loop."""


# These helpers work alike on Python's integers and on uint64 arrays.


def _rotate_right(x: Any, bits: int) -> Any:
    x = x & _MASK
    return (x >> bits | x << 64 - bits) & _MASK


def _shift_mix(x: Any) -> Any:
    x = x & _MASK
    return x ^ x >> 47


def _mix_pair(u: Any, v: Any, multiplier: int) -> Any:
    a = _shift_mix((u ^ v) * multiplier)
    return _shift_mix((v ^ a) * multiplier) * multiplier & _MASK


def fingerprint64(data: bytes) -> int:
    """FarmHash's Fingerprint64."""
    if len(data) > _LONGEST_MEDIUM:
        return _fingerprint_long(data)
    return _fingerprint_short(data, len(data), struct.unpack_from)


def fingerprints(texts: Array) -> Array:
    """`fingerprint64` of each string, as uint64."""
    if texts.size < _SMALLEST_BATCH:
        return map_strings(fingerprint64, texts, np.uint64)
    items = texts.ravel()
    lengths = map_strings(len, items, np.intp)
    counts = np.bincount(lengths[lengths <= _LONGEST_MEDIUM])
    result, is_left = np.empty(len(items), np.uint64), np.ones(len(items), bool)
    for size in np.flatnonzero(counts >= _SMALLEST_BATCH).tolist():
        chosen = np.flatnonzero(lengths == size)
        rows = np.frombuffer(b"".join(flat(items[chosen])), np.uint8).reshape(len(chosen), size)
        result[chosen], is_left[chosen] = _fingerprint_short(rows, size, _unpack_rows), False
    result[is_left] = map_strings(fingerprint64, items[is_left], np.uint64)
    return result.reshape(texts.shape)


def _unpack_rows(layout: str, rows: Array, start: int) -> Array:
    """`struct.unpack_from` on every row of bytes at once."""
    fields = rows[:, start : start + struct.calcsize(layout)].copy()
    return fields.view(f"<u{struct.calcsize('<' + layout[-1])}").T.astype(np.uint64)


def _fingerprint_short(data: Any, size: int, unpack: Callable[..., Any]) -> Any:
    if size > 16:
        return _fingerprint_medium(data, size, unpack)
    multiplier = _K2 + size * 2
    if size >= 8:
        a, b = unpack("<Q", data, 0)[0] + _K2, unpack("<Q", data, size - 8)[0]
        u = _rotate_right(b, 37) * multiplier + a
        return _mix_pair(u, (_rotate_right(a, 25) + b) * multiplier, multiplier)
    if size >= 4:
        u = size + (unpack("<I", data, 0)[0] << 3)
        return _mix_pair(u, unpack("<I", data, size - 4)[0], multiplier)
    if size:
        octets = unpack(f"<{size}B", data, 0)
        y, z = octets[0] + (octets[size >> 1] << 8), size + (octets[-1] << 2)
        return _shift_mix(y * _K2 ^ z * _K0) * _K2 & _MASK
    return _K2


def _fingerprint_medium(data: Any, size: int, unpack: Callable[..., Any]) -> Any:
    multiplier = _K2 + size * 2
    (a, b), (d, c) = unpack("<2Q", data, 0), unpack("<2Q", data, size - 16)
    a, c, d = a * (_K1 if size <= 32 else _K2), c * multiplier, d * _K2
    y = _rotate_right(a + b, 43) + _rotate_right(c, 30) + d
    z = _mix_pair(y, a + _rotate_right(b + _K2, 18) + c, multiplier)
    if size <= 32:
        return z
    (e, f), (g, h) = unpack("<2Q", data, 16), unpack("<2Q", data, size - 32)
    e, g, h = e * multiplier, (y + g) * multiplier, (z + h) * multiplier
    u = _rotate_right(e + f, 43) + _rotate_right(g, 30) + h
    return _mix_pair(u, e + _rotate_right(f + a, 18) + g, multiplier)


def _absorb(words: tuple[int, ...], a: int, b: int) -> tuple[int, int]:
    """Two words of state from two seeds and four words of input."""
    w, x, y, z = words
    a += w
    b = _rotate_right(b + a + z, 21)
    total = a + x + y
    return (total + z) & _MASK, (b + _rotate_right(total, 44) + a) & _MASK


def _fingerprint_long(data: bytes) -> int:
    size, seed = len(data), 81
    x = seed * _K2 + struct.unpack_from("<Q", data)[0]
    y = seed * _K1 + 113
    z = _shift_mix(y * _K2 + 113) * _K2
    v = w = (0, 0)
    multiplier, weight = _K1, 1
    last = size - 64
    starts = [*range(0, (size - 1) // 64 * 64, 64), last]
    for count, start in enumerate(starts, 1):
        if count == len(starts):
            # The last block overlaps the one before it, and is mixed with other constants.
            multiplier, weight = _K1 + ((z & 0xFF) << 1), 9
            low = w[0] + ((size - 1) & 63)
            v = (v[0] + low, v[1])
            w = (low + v[0], w[1])
        block = struct.unpack_from("<8Q", data, start)
        x = _rotate_right(x + y + v[0] + block[1], 37) * multiplier ^ w[1] * weight
        y = _rotate_right(y + v[1] + block[6], 42) * multiplier + v[0] * weight + block[5]
        z = _rotate_right(z + w[0], 33) * multiplier
        v = _absorb(block[:4], v[1] * multiplier, x + w[0])
        w = _absorb(block[4:], z + w[1], y + block[2])
        x, z = z, x
    u = _mix_pair(v[0], w[0], multiplier) + _shift_mix(y) * _K0 + z
    return _mix_pair(u, _mix_pair(v[1], w[1], multiplier) + x, multiplier)


def combine_fingerprints(first: Any, second: Any) -> Any:
    """TensorFlow's FingerprintCat64, of two ints or two uint64 arrays."""
    mixed = first ^ _MURMUR ^ (_shift_mix(second * _MURMUR) * _MURMUR & _MASK)
    return _shift_mix(_shift_mix(mixed * _MURMUR) * _MURMUR)


def murmur64(data: bytes) -> int:
    """MurmurHash64A with TensorFlow's seed."""
    whole = len(data) // 8
    state = 0xDECAFCAFFE ^ len(data) * _MURMUR
    for word in struct.unpack_from(f"<{whole}Q", data):
        state = (state ^ _shift_mix(word * _MURMUR) * _MURMUR) * _MURMUR & _MASK
    if tail := data[whole * 8 :]:
        state = (state ^ int.from_bytes(tail, "little")) * _MURMUR
    return _shift_mix(_shift_mix(state) * _MURMUR)


def combine_hashes(first: int, second: int) -> int:
    """TensorFlow's Hash64Combine."""
    return first ^ (second + 0x9E3779B97F4A7800 + (first << 10) + (first >> 4)) & _MASK


def siphash(key: tuple[int, ...], data: bytes) -> int:
    """SipHash-2-4 under a key of two words."""
    low, high = (word & _MASK for word in key)
    v0, v1 = low ^ 0x736F6D6570736575, high ^ 0x646F72616E646F6D
    v2, v3 = low ^ 0x6C7967656E657261, high ^ 0x7465646279746573
    padded = data + bytes(7 - len(data) % 8) + bytes([len(data) & 0xFF])
    for (word,) in struct.iter_unpack("<Q", padded):
        v0, v1, v2, v3 = _sip_rounds(2, v0, v1, v2, v3 ^ word)
        v0 ^= word
    v0, v1, v2, v3 = _sip_rounds(4, v0, v1, v2 ^ 0xFF, v3)
    return v0 ^ v1 ^ v2 ^ v3


def _sip_rounds(count: int, v0: int, v1: int, v2: int, v3: int) -> tuple[int, int, int, int]:
    for _ in range(count):
        v0, v2 = (v0 + v1) & _MASK, (v2 + v3) & _MASK
        v1, v3 = _rotate_right(v1, 51) ^ v0, _rotate_right(v3, 48) ^ v2
        v2, v0 = (v2 + v1) & _MASK, (_rotate_right(v0, 32) + v3) & _MASK
        v1, v3 = _rotate_right(v1, 47) ^ v2, _rotate_right(v3, 43) ^ v0
        v2 = _rotate_right(v2, 32)
    return v0, v1, v2, v3
