"""The Philox 4x32-10 generator, and the plain distributions made from its words."""

import secrets
from typing import Any

import numpy as np

from tensorlet.core.dataclasses import dataclass
from tensorlet.core.dtypes import DType
from tensorlet.core.spec import Array
from tensorlet.ops.loops import cos, log, loop, sin

BLOCKS_PER_SAMPLE = 256
"""How far a generator with state moves on for each sample, whatever it really used."""

_WORD = 2**32 - 1
MANTISSA_BITS = {"float32": 23, "float16": 10, "bfloat16": 7}
_DOUBLE_STEP = np.float64(2.0**-52)
MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
KEY_STEPS = (0x9E3779B9, 0xBB67AE85)
SEED_SCRAMBLING_KEY = 0x02461E29_3EC8F720
_MULTIPLIERS = np.array(MULTIPLIERS, np.uint64)[:, None]
_KEY_SCHEDULE = np.multiply.outer(range(10), KEY_STEPS).astype(np.uint64)[..., None]
_CHUNK = 4096
"""Blocks computed at once: few enough that the ten rounds stay in the cache."""


def block_at(state: Array, offset: int) -> tuple[Any, Any, Any, Any]:
    """Within a loop: the four words that lie so far from a generator's `state`, as uint64."""
    low = state[0] + np.uint64(offset)
    high = state[1] + (low < state[0])
    a, b, c, d = low & _WORD, low >> 32, high & _WORD, high >> 32
    first, second = state[2], state[2] >> 32
    for _ in range(10):
        p, q = a * MULTIPLIERS[0], c * MULTIPLIERS[1]
        a, b, c, d = (
            (q >> 32 ^ b ^ first) & _WORD,
            q & _WORD,
            (p >> 32 ^ d ^ second) & _WORD,
            p & _WORD,
        )
        first, second = first + KEY_STEPS[0], second + KEY_STEPS[1]
    return a, b, c, d


def doubles_at(state: Array, offset: int) -> tuple[Any, Any]:
    """Within a loop: `to_uniform` of that block."""
    a, b, c, d = block_at(state, offset)
    return int((a & 0xFFFFF) << 32 | b) * _DOUBLE_STEP, int((c & 0xFFFFF) << 32 | d) * _DOUBLE_STEP


def normal_pair(first: Any, second: Any) -> tuple[Any, Any]:
    """Within a loop: `to_normal` of two uniform values, in their precision."""
    kind = first.dtype.type
    radius = np.sqrt(-2 * kind(log(max(first, kind(1e-7)))))
    angle = kind(2 * np.pi * np.float64(second))
    return radius * kind(sin(angle)), radius * kind(cos(angle))


@loop(narrow=("out",))
def _fill_blocks(state: Array, offsets: Array, out: Array) -> None:
    for i in range(len(out)):
        out[i, 0], out[i, 1], out[i, 2], out[i, 3] = block_at(state, int(offsets[i]))


@dataclass(frozen=True)
class Philox:
    """A place in an endless sequence of blocks, each of four 32-bit words."""

    key: int
    counter: int

    @classmethod
    def from_seeds(cls, seed: int, seed2: int) -> "Philox":
        """The generator of an op's two seed attrs; both zero ask for an unpredictable one."""
        if not (seed or seed2):
            seed, seed2 = divmod(secrets.randbits(128), 2**64)
        return cls(seed % 2**64, seed2 % 2**64 << 64)

    @classmethod
    def from_stateless_seed(cls, seed: Array) -> "Philox":
        """The generator of a stateless op's pair of integers."""
        key, high = cls.from_state([*seed.tolist(), SEED_SCRAMBLING_KEY]).longs(2).tolist()
        return cls(key, high << 64)

    @classmethod
    def from_state(cls, state: list[int]) -> "Philox":
        low, high, key = state
        return cls(key % 2**64, high % 2**64 << 64 | low % 2**64)

    def state(self) -> Array:
        """The two halves of the counter, and the key."""
        return np.array([self.counter % 2**64, self.counter >> 64, self.key], np.uint64)

    def skipped(self, blocks: int) -> "Philox":
        return Philox(self.key, (self.counter + blocks) % 2**128)

    def blocks(self, offsets: Array) -> Array:
        """One row of words for each of these distances from here."""
        result = np.empty((len(offsets), 4), np.uint32)
        state = self.state()
        if _fill_blocks.natively(state, offsets, result) is not None:
            return result
        first, high, _ = state
        for start in range(0, len(offsets), _CHUNK):
            low = offsets[start : start + _CHUNK].astype(np.uint64) + first
            result[start : start + _CHUNK] = self._scramble(low, high + (low < first))
        return result

    def words(self, count: int) -> Array:
        return self.blocks(np.arange(-(-count // 4))).ravel()[:count]

    def longs(self, count: int) -> Array:
        return self.words(2 * count).astype("<u4", copy=False).view("<u8")

    def _scramble(self, low: Array, high: Array) -> Array:
        """The first and third words go through each round together, and so do the other two."""
        counter = np.stack([low, high])
        even, odd = counter & _WORD, counter >> 32
        keys = np.array([[self.key & _WORD], [self.key >> 32]], np.uint64) + _KEY_SCHEDULE & _WORD
        for key in keys:
            products = (even * _MULTIPLIERS)[::-1]
            even = products >> 32
            even ^= odd
            even ^= key
            odd = products & _WORD
        return np.stack([even[0], odd[0], even[1], odd[1]], axis=1)


def words_per_value(dtype: DType) -> int:
    return 2 if dtype.size == 8 else 1


def to_uniform(words: Array, dtype: Any) -> Array:
    """Floats in [0, 1) with these words as their mantissas; a double takes two."""
    dtype = np.dtype(dtype)
    if dtype.itemsize == 8:
        return ((words[..., ::2] & 0xFFFFF) * 2.0**32 + words[..., 1::2]) * 2.0**-52
    bits = MANTISSA_BITS[dtype.type.__name__]
    mantissas = (words & (2**bits - 1)).view(np.int32)
    return (mantissas.astype(np.float32) * 2.0**-bits).astype(dtype, copy=False)


def to_normal(words: Array, dtype: Any) -> Array:
    """The Box-Muller transform, in single precision unless `dtype` is double."""
    uniforms = to_uniform(words, np.float64 if np.dtype(dtype).itemsize == 8 else np.float32)
    radius = np.sqrt(-2 * np.log(np.maximum(uniforms[..., ::2], 1e-7)))
    angle = (2 * np.pi * uniforms[..., 1::2].astype(np.float64)).astype(uniforms.dtype)
    return np.stack([radius * np.sin(angle), radius * np.cos(angle)], -1).reshape(uniforms.shape)


def uniform(generator: Philox, count: int, dtype: DType) -> Array:
    return to_uniform(generator.words(count * words_per_value(dtype)), dtype)


def normal(generator: Philox, count: int, dtype: DType) -> Array:
    words = generator.words((count + count % 2) * words_per_value(dtype))
    return to_normal(words, dtype)[:count]


def truncated_normal(generator: Philox, count: int, dtype: DType) -> Array:
    """Normal values below 2 in size. Each block's worth of them has its own stretch of blocks."""
    width = 4 // words_per_value(dtype)
    groups, stride = np.arange(-(-count // width)), width * BLOCKS_PER_SAMPLE // 4
    values = to_normal(generator.blocks(groups * stride), dtype)
    result = values.astype(dtype.dtype)
    groups = np.flatnonzero((np.abs(values) >= 2).view(f"u{width}"))
    values, filled = values.take(groups, 0), np.zeros(len(groups), np.intp)
    while len(groups):
        for column in values.T:
            (rows,) = ((np.abs(column) < 2) & (filled < width)).nonzero()
            result.ravel()[groups[rows] * width + filled[rows]] = column[rows]
            filled[rows] += 1
        groups, filled = groups[filled < width], filled[filled < width]
        generator = generator.skipped(1)
        values = to_normal(generator.blocks(groups * stride), dtype)
    return result.ravel()[:count]


def full_range_integers(generator: Philox, count: int, dtype: DType) -> Array:
    return (generator.longs(count) if dtype.size == 8 else generator.words(count)).view(dtype.dtype)


def integers(generator: Philox, count: int, low: Array, high: Array) -> Array:
    """Integers in [low, high), by remainder."""
    bits = generator.longs(count) if low.itemsize == 8 else generator.words(count)
    return (bits % (high.item() - low.item())).view(low.dtype) + low


def permutation(generator: Philox, size: int) -> Array:
    """A Fisher-Yates shuffle, in which each swap depends on those before it."""
    order = np.arange(size)
    _shuffle(order, generator.words(max(size - 1, 0)))
    return order


@loop()
def _shuffle(order: Array, words: Array) -> None:
    for here in range(len(words)):
        there = here + int(words[here]) % (len(order) - here)
        order[here], order[there] = order[there], order[here]
