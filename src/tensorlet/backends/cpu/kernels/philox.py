"""The words of the Philox 4x32-10 generator, for the seed of a stateless op."""

from collections.abc import Sequence
from dataclasses import dataclass

from tensorlet.backends.cpu.codegen.emitter import Emitter
from tensorlet.backends.cpu.codegen.values import Value, concatenate
from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType
from tensorlet.ops.math.random.philox import KEY_STEPS, MULTIPLIERS, SEED_SCRAMBLING_KEY

_WORD = 2**32 - 1


@dataclass(frozen=True)
class Philox:
    """Writes `blocks` blocks of four words from the block `first` on, rounded up to `k.lanes`."""

    seed_dtype: DType

    parameters = ("seed", "first", "blocks", "out")

    def emit(self, k: Emitter) -> None:
        seed = k.pointer("seed", self.seed_dtype)
        wide = [seed[index].cast(dtypes.int64).cast(dtypes.uint64) for index in range(2)]
        key = _halves(k.constant(SEED_SCRAMBLING_KEY, dtypes.uint64))
        *key, c, d = (x & _WORD for x in _scrambled([*_halves(wide[0]), *_halves(wide[1])], key))
        lanes = k.constant(list(range(k.lanes)), dtypes.uint64)
        with k.loop(k.integer("blocks"), step=k.lanes, runs_once=True) as block:
            number = lanes + (k.integer("first") + block).cast(dtypes.uint64)
            words = _scrambled([*_halves(number), lanes.like(c), lanes.like(d)], key)
            pairs = concatenate([low & _WORD | high << 32 for low, high in (words[:2], words[2:])])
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
