"""The samplers that pick classes for sampled softmax and noise-contrastive losses."""

import numpy as np

from tensorlet.core import dtypes, shapes
from tensorlet.core.context import KernelContext
from tensorlet.core.errors import InvalidArgumentError, NotFoundError
from tensorlet.core.limits import require_memory
from tensorlet.core.registry import Op, op
from tensorlet.core.resources import Lock
from tensorlet.core.shapes import Dim, Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.ops.array.searching import number_distinct
from tensorlet.ops.array.support import are_in_range
from tensorlet.ops.math.random import philox, sources
from tensorlet.ops.math.random.philox import Philox

_BLOCKS_PER_CANDIDATE = 512
_MOST_TRIES = 2**24
_SPARE_DRAWS = 16


def _unbiased_remainders(bits: Array, limit: int) -> Array:
    """Integers below `limit`, leaving out the few draws that would favour the small ones."""
    return bits[bits >= 2 ** (8 * bits.itemsize) % limit] % limit


def _true_class_rows(true_classes: Spec, count: int) -> Dim:
    rows, width = true_classes.require_rank(2, "the true classes")
    shapes.merge_dims(width, count, "the number of true classes and num_true")
    return rows


class _Sampler(sources.SeededOp):
    num_true: int
    num_sampled: int
    unique: bool

    def infer(self, true_classes: Spec) -> list[Shape]:
        rows = _true_class_rows(true_classes, self.num_true)
        return [(self.num_sampled,), (rows, self.num_true), (self.num_sampled,)]


@op("AllCandidateSampler")
class AllCandidates(_Sampler):
    def run(self, context: KernelContext, true_classes: Array) -> list[Array]:
        return [np.arange(self.num_sampled), np.ones(true_classes.shape), np.ones(self.num_sampled)]


class _Distribution:
    """A distribution over the classes below `size`."""

    def __init__(self, size: int) -> None:
        self.size = size

    def draw(self, generator: Philox, count: int) -> Array:
        """About `count` classes; asking for more gives the same ones first."""
        return _unbiased_remainders(generator.longs(count), self.size)

    def chance(self, classes: Array) -> Array:
        return np.full(classes.shape, 1 / self.size)


class _LogUniform(_Distribution):
    def draw(self, generator: Philox, count: int) -> Array:
        exponents = philox.uniform(generator, count, dtypes.float64) * np.log1p(self.size)
        return (np.exp(exponents).astype(np.int64) - 1) % self.size

    def chance(self, classes: Array) -> Array:
        return np.log1p(1 / (classes + 1.0)) / np.log1p(self.size)


class _Weighted(_Distribution):
    def __init__(self, weights: Array) -> None:
        super().__init__(len(weights))
        self.weights = weights
        self.lock = Lock()

    def draw(self, generator: Philox, count: int) -> Array:
        totals = self.weights.cumsum()
        if totals.dtype.kind == "i":
            places = _unbiased_remainders(generator.words(count), int(totals[-1]))
        else:
            places = philox.uniform(generator, count, dtypes.float64) * totals[-1]
        return totals.searchsorted(places, "right")

    def chance(self, classes: Array) -> Array:
        return self.weights[classes] / self.weights.sum()


@op("UniformCandidateSampler", "LogUniformCandidateSampler")
class RangeSampler(_Sampler):
    range_max: int

    def distribution(self, context: KernelContext) -> _Distribution:
        return (_LogUniform if self.op_type.startswith("Log") else _Distribution)(self.range_max)

    def run(self, context: KernelContext, true_classes: Array) -> list[Array]:
        if not are_in_range(true_classes, self.range_max):
            raise InvalidArgumentError(f"the true classes must be in [0, {self.range_max})")
        if self.unique and self.num_sampled > self.range_max:
            raise InvalidArgumentError(
                f"there are no {self.num_sampled} different classes among {self.range_max}"
            )
        distribution = self.distribution(context)
        generator = self.reserve(context, self.num_sampled * _BLOCKS_PER_CANDIDATE)
        sampled, tries = self._sample(distribution, generator)

        chance = distribution.chance(np.concatenate([sampled, true_classes.ravel()]))
        is_plain = tries == self.num_sampled
        counts = chance * tries if is_plain else -np.expm1(tries * np.log1p(-chance))
        return [sampled, counts[len(sampled) :].reshape(true_classes.shape), counts[: len(sampled)]]

    def _sample(self, distribution: _Distribution, generator: Philox) -> tuple[Array, int]:
        count = self.num_sampled * (2 if self.unique else 1) + _SPARE_DRAWS
        while count <= 2 * max(_MOST_TRIES, 4 * self.num_sampled):
            drawn = distribution.draw(generator, count).astype(np.int64)
            places = np.arange(len(drawn))
            if self.unique:
                places = number_distinct(drawn)[0]
            if len(places) >= self.num_sampled:
                return drawn[places[: self.num_sampled]], int(places[self.num_sampled - 1]) + 1
            count *= 2
        raise InvalidArgumentError(f"fewer than {self.num_sampled} classes have a fair chance")


@op("LearnedUnigramCandidateSampler", "ThreadUnsafeUnigramCandidateSampler")
class LearnedSampler(RangeSampler):
    """Favours the true classes that it has seen."""

    def distribution(self, context: KernelContext) -> _Weighted:
        def create() -> _Weighted:
            require_memory(8 * self.range_max, "the table of its classes")
            return _Weighted(np.ones(self.range_max, np.int64))

        name = f"{self.state_name}/{self.range_max}"
        return context.resources.get("_unigrams", name, _Weighted, create)

    def run(self, context: KernelContext, true_classes: Array) -> list[Array]:
        distribution = self.distribution(context)
        with distribution.lock:
            results = super().run(context, true_classes)
            np.add.at(distribution.weights, true_classes, 1)
        return results


@op("FixedUnigramCandidateSampler")
class FixedSampler(RangeSampler):
    """It has TensorFlow's distribution, but not its draws for a given seed."""

    vocab_file: bytes
    unigrams: tuple[float, ...]
    distortion: float
    num_reserved_ids: int
    num_shards: int
    shard: int

    def distribution(self, context: KernelContext) -> _Weighted:
        if bool(self.vocab_file) == bool(self.unigrams):
            raise InvalidArgumentError("it needs either vocab_file or unigrams, but not both")
        counts = np.array(self.unigrams or self._read_counts(context))
        require_memory(8 * self.num_reserved_ids, "the table of its classes")
        weights = np.concatenate([np.zeros(self.num_reserved_ids), counts**self.distortion])
        weights = weights[self.shard :: self.num_shards]
        shapes.merge_dims(len(weights), self.range_max, "the number of weights and range_max")
        if not weights.sum() > 0:
            raise InvalidArgumentError("the weights must have a positive sum")
        return _Weighted(weights)

    def _read_counts(self, context: KernelContext) -> list[float]:
        path = context.readable(self.vocab_file)
        try:
            lines = path.read_bytes().splitlines()
        except OSError as error:
            raise NotFoundError(f"cannot read {str(path)!r}: {error.strerror}") from None
        try:
            return [float(line.rpartition(b",")[2]) for line in lines if line]
        except ValueError as error:
            raise InvalidArgumentError(f"{str(path)!r} has a bad count: {error}") from None


@op("ComputeAccidentalHits")
class AccidentalHits(Op):
    """Where a true class was also sampled: its row, its last place in the sample, and a weight."""

    num_true: int
    ignored = ("seed", "seed2")
    differentiable = False

    def infer(self, true_classes: Spec, sampled: Spec) -> list[Shape]:
        _true_class_rows(true_classes, self.num_true)
        sampled.require_rank(1, "the sampled candidates")
        return [(None,)] * 3

    def run(self, true_classes: Array, sampled: Array) -> list[Array]:
        order = sampled.argsort(kind="stable")
        first, stop = (
            sampled[order].searchsorted(true_classes, side) for side in ("left", "right")
        )
        rows, columns = (stop > first).nonzero()
        return [rows, order[stop[rows, columns] - 1], np.full(len(rows), dtypes.float32.min)]
