"""The words of the Philox 4x32-10 generator."""

from collections.abc import Sequence
from dataclasses import dataclass

from tensorlet.backends.cpu.codegen.emitter import Emitter
from tensorlet.backends.cpu.codegen.values import Value, concatenate
from tensorlet.core import dtypes
from tensorlet.ops.math.random.philox import KEY_STEPS, MULTIPLIERS

_WORD = 2**32 - 1


@dataclass(frozen=True)
class Philox:
    """Writes `blocks` blocks of four words from the block `first` on, rounded up to `k.lanes`."""

    parameters = ("state", "first", "blocks", "out")

    def emit(self, k: Emitter) -> None:
        start, high, key = (k.pointer("state", dtypes.uint64)[index] for index in range(3))
        lanes = k.constant(list(range(k.lanes)), dtypes.uint64)
        with k.loop(k.integer("blocks"), step=k.lanes, runs_once=True) as block:
            low = lanes + (start + (k.integer("first") + block).cast(dtypes.uint64))
            carried = (low < start).cast(dtypes.uint64) + high
            words = _scrambled([*_halves(low), *_halves(carried)], _halves(key))
            pairs = concatenate([a & _WORD | b << 32 for a, b in (words[:2], words[2:])])
            by_block = [lane + half for lane in range(k.lanes) for half in (0, k.lanes)]
            (k.pointer("out", dtypes.uint64) + block * 2).store(pairs.shuffle(by_block))


def _halves(x: Value) -> list[Value]:
    return [x & _WORD, x >> 32]


def _scrambled(counter: Sequence[Value], key: Sequence[Value]) -> list[Value]:
    """Each word lies in the low half of 64 bits, whose high half may hold anything."""
    a, b, c, d = counter
    for _ in range(10):
        p, q = (a & _WORD) * MULTIPLIERS[0], (c & _WORD) * MULTIPLIERS[1]
        a, b, c, d = q >> 32 ^ b ^ key[0], q, p >> 32 ^ d ^ key[1], p
        key = [word + step for word, step in zip(key, KEY_STEPS)]
    return [a, b, c, d]
