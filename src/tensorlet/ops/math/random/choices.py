"""Random choices among classes, orders and places."""

from typing import Any

import numpy as np

from tensorlet.core import dtypes, shapes
from tensorlet.core.context import KernelContext
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.ops.loops import loop
from tensorlet.ops.math.binning import search_rows
from tensorlet.ops.math.random import philox, sources
from tensorlet.ops.math.random.philox import BLOCKS_PER_SAMPLE, Philox


def _multinomial_shape(logits: Spec, samples: Spec) -> Shape:
    rows, classes = logits.require_rank(2, "the logits")
    samples.require_rank(0, "the number of samples")
    count = samples.item()
    if classes == 0:
        raise InvalidArgumentError("the logits must have at least one class")
    if count is not None and count < 0:
        raise InvalidArgumentError(f"the number of samples must not be negative, but is {count}")
    return rows, count


@loop()
def _running_sums(rows: Array) -> None:
    for row in range(len(rows)):
        total = np.float64(0)
        for column in range(rows.shape[1]):
            rows[row, column] = total = total + rows[row, column]


def _multinomial(generator: Philox, logits: Array, count: int) -> Array:
    totals = logits.astype(np.float64, order="C")
    if not np.isfinite(logits).all():
        totals[~np.isfinite(totals)] = -np.inf
    totals -= np.maximum(totals.max(1, keepdims=True), dtypes.float64.min)
    if _running_sums.natively(np.exp(totals, out=totals)) is None:
        totals = totals.cumsum(1)
    shares = philox.uniform(generator, len(logits) * count, dtypes.float64)
    return search_rows(totals, shares.reshape(len(logits), count) * totals[:, -1:], after=True)


@op("Multinomial")
class Multinomial(sources.SeededOp):
    def infer(self, logits: Spec, samples: Spec) -> Shape:
        return _multinomial_shape(logits, samples)

    def run(self, context: KernelContext, logits: Array, samples: Array) -> Array:
        words = len(logits) * -(-samples.item() // 4) * 8
        return _multinomial(self.reserve(context, words * BLOCKS_PER_SAMPLE), logits, int(samples))


@op("StatelessMultinomial")
class StatelessMultinomial(Op):
    differentiable = False

    def infer(self, logits: Spec, samples: Spec, seed: Spec) -> Shape:
        sources.check_seed(seed)
        return _multinomial_shape(logits, samples)

    def run(self, logits: Array, samples: Array, seed: Array) -> Array:
        return _multinomial(Philox.from_stateless_seed(seed), logits, int(samples))


@op("RandomShuffle")
class RandomShuffle(sources.SeededOp):
    differentiable = True  # It has no gradient, which is not the same as one of zero.

    def infer(self, x: Spec) -> Shape:
        return x.shape

    def run(self, context: KernelContext, x: Array) -> Array:
        if x.size <= 1:
            return x
        return x.take(philox.permutation(self.reserve(context, (len(x) + 2) // 4), len(x)), 0)


@op("StatelessShuffle")
class StatelessShuffle(Op):
    def infer(self, x: Spec, key: Spec, counter: Spec, algorithm: Spec) -> Shape:
        sources.check_key(key, counter, algorithm)
        return x.shape

    def run(self, x: Array, key: Array, counter: Array, algorithm: Array) -> Array:
        generator = sources.from_key(key, counter, algorithm)
        return x if x.size <= 1 else x.take(philox.permutation(generator, len(x)), 0)


@op("RandomCrop")
class RandomCrop(sources.SeededOp):
    def infer(self, image: Spec, size: Spec) -> Shape:
        *full, channels = image.require_rank(3, "the image")
        shapes.merge(size.shape, (2,), "the shape of the size and that of a pair")
        cropped = size.as_shape("the size") or (None, None)
        if any(n is not None and m is not None and n < m for n, m in zip(full, cropped)):
            found = shapes.describe(image.shape)
            raise InvalidArgumentError(f"{shapes.describe(cropped)} does not fit in image {found}")
        return (*cropped, channels)

    def run(self, context: KernelContext, image: Array, size: Array) -> Array:
        words = iter(self.reserve(context, 1).words(2).tolist())
        slack = (image.shape[:2] - size).tolist()
        top, left = (next(words) % (room + 1) if room else 0 for room in slack)
        return image[top : top + size[0], left : left + size[1]]


_ROUND_BITS = 0x7369F885192C0EF5


def _rotated(word: Any, count: int, width: int, mask: Any) -> Any:
    return (word << np.uint64(count) | word >> np.uint64(width - count)) & mask


@loop()
def _walk_cycles(places: Array, limits: Array, widths: Array, seeds: Array, keys: Array) -> None:
    """Encrypts each place with the Simon block cipher until it is within its limit."""
    for item in range(len(places)):
        width = int(widths[item])
        mask, shift = np.uint64((1 << width) - 1), np.uint64(width)
        for step in range(3):
            keys[step] = seeds[item, step] & mask
        for step in range(len(keys) - 3):
            constant = np.uint64(0xFFFFFFFC ^ _ROUND_BITS >> min(step, 63) & 1) & mask
            last = keys[step + 2]
            mixed = _rotated(last, width - 3, width, mask) ^ _rotated(last, width - 4, width, mask)
            keys[step + 3] = constant ^ keys[step] ^ mixed
        left, right = places[item] >> shift & mask, places[item] & mask
        passes = 0
        while passes == 0 or (left << shift | right) > limits[item]:
            for step in range(len(keys)):
                mixed = _rotated(right, 1, width, mask) & _rotated(right, 8, width, mask)
                left, right = right, left ^ mixed ^ _rotated(right, 2, width, mask) ^ keys[step]
            passes += 1
        places[item] = left << shift | right


@op("RandomIndexShuffle")
class RandomIndexShuffle(Op):
    """Where an index goes in a permutation, found by encrypting it until it is in range."""

    rounds: int
    _FEWEST_BITS = 16

    def infer(self, index: Spec, seed: Spec, last: Spec) -> Shape:
        if self.rounds % 2 or not 4 <= self.rounds <= 1000:
            raise InvalidArgumentError(f"rounds must be even and in [4, 1000], not {self.rounds}")
        seed.require_min_rank(1, "the seed")
        shapes.merge_dims(seed.dim(-1), 3, "the length of a seed and the one expected")
        batches = [index.shape, last.shape, None if seed.shape is None else seed.shape[:-1]]
        shape: Shape = (None,) if any(batches) else None if None in batches else ()
        for batch in filter(None, batches):
            shape = shapes.merge(shape, batch, "the shapes of the inputs that are not single")
        return shape

    def run(self, index: Array, seed: Array, last: Array) -> Array:
        index, last, _ = np.broadcast_arrays(index, last, seed[..., 0])
        if ((index < 0) | (index > last)).any():
            raise InvalidArgumentError("each index must be between 0 and max_index")
        seeds = np.broadcast_to(seed, (*index.shape, 3)).reshape(-1, 3).astype(np.uint32)
        result, limits = index.ravel().astype(np.uint64), last.ravel().astype(np.uint64)
        bits = np.maximum(np.ceil(np.log2(limits)), self._FEWEST_BITS)
        widths = np.ceil(bits / 2).astype(np.uint64)
        _walk_cycles(result, limits, widths, seeds, np.empty(self.rounds, np.uint64))
        return result.reshape(index.shape)


@op("StochasticCastToInt")
class StochasticCast(Op):
    """Rounds up or down without bias. TensorFlow's own draws vary with the CPU; these do not."""

    Tout: DType
    differentiable = False

    def infer(self, x: Spec, key: Spec, counter: Spec, algorithm: Spec) -> Shape:
        sources.check_key(key, counter, algorithm)
        return x.shape

    def run(self, x: Array, key: Array, counter: Array, algorithm: Array) -> Array:
        noise = philox.uniform(sources.from_key(key, counter, algorithm), x.size, dtypes.float32)
        rounded = np.floor(x.astype(np.float64) + noise.reshape(x.shape))
        return np.clip(np.nan_to_num(rounded), self.Tout.min, self.Tout.max)
