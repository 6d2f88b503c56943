"""XLA's two generators of random bits."""

import math

import numpy as np

from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.ops.math.random.philox import Philox

PHILOX, THREE_FRY, DEFAULT = 1, 2, 3
_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_PARITY = 0x1BD11BDA


@op("XlaRngBitGenerator")
class XlaRngBitGenerator(Op):
    """The state is a key, and then a counter."""

    dtype: DType
    differentiable = False

    def infer(self, algorithm: Spec, state: Spec, shape: Spec) -> list[Shape]:
        if algorithm.item("the algorithm") not in (None, PHILOX, THREE_FRY, DEFAULT):
            raise InvalidArgumentError(f"there is no algorithm {algorithm.item()}")
        if state.require_rank(1, "the state")[0] not in (None, 2, 3):
            raise InvalidArgumentError(f"the state must hold 2 or 3 numbers, but is {state}")
        return [state.shape, shape.as_shape()]

    def run(self, algorithm: Array, state: Array, shape: Array) -> list[Array]:
        generate = _three_fry if algorithm.item() == THREE_FRY else _philox
        after, bits = generate(state.tolist(), shape.tolist(), is_wide=self.dtype.size == 8)
        return [np.array(after, np.uint64), bits.astype(self.dtype.dtype)]


def _philox(state: list[int], shape: list[int], *, is_wide: bool) -> tuple[list[int], Array]:
    """A state of two numbers takes its key for the upper half of the counter."""
    key, low, high = (*state, state[0])[:3]
    generator, count = Philox.from_state([low, high, key]), math.prod(shape)
    bits = generator.longs(count) if is_wide else generator.words(count)
    counter = generator.skipped(-(-count // (2 if is_wide else 4))).state().tolist()
    return [key, *counter[: len(state) - 1]], bits.reshape(shape)


def _three_fry(state: list[int], shape: list[int], *, is_wide: bool) -> tuple[list[int], Array]:
    """Each counter gives two words. Narrow results take them as neighbours along one axis: the
    first of even length, or else the longest."""
    dims = shape or [1]
    axis = next((i for i, n in enumerate(dims) if n % 2 == 0), dims.index(max(dims)))
    counted = [n if is_wide or i != axis else -(-n // 2) for i, n in enumerate(dims)]
    counters = np.arange(math.prod(counted), dtype=np.uint64).reshape(counted) + np.uint64(state[1])
    first, second = _scrambled(state[0], counters)
    after = [state[0], (state[1] + counters.size) % 2**64, *state[2:]]
    if is_wide:
        return after, (second.astype(np.uint64) << 32 | first).reshape(shape)
    counted[axis] *= 2
    words = np.stack([first, second], axis + 1).reshape(counted)
    return after, words[tuple(map(slice, dims))].reshape(shape)


def _scrambled(key: int, counters: Array) -> tuple[Array, Array]:
    """Threefry-2x32 with 20 rounds."""
    keys = [key % 2**32, key >> 32]
    keys.append(keys[0] ^ keys[1] ^ _PARITY)
    a: Array = counters.astype(np.uint32) + keys[0]
    b: Array = (counters >> 32).astype(np.uint32) + keys[1]
    for block in range(1, 6):
        for distance in _ROTATIONS[1 - block % 2]:
            a = a + b
            b = (b << distance | b >> 32 - distance) ^ a
        a, b = a + keys[block % 3], b + (keys[(block + 1) % 3] + block) % 2**32
    return a, b
