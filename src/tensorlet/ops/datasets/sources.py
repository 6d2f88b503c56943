"""Datasets of tensors and of numbers."""

import sys
from collections.abc import Iterator
from itertools import chain, compress, count

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.context import KernelContext
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.registry import Op, op
from tensorlet.core.resources import Lock, box
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array
from tensorlet.ops.datasets.base import (
    INFINITE,
    Dataset,
    DatasetOp,
    Element,
    Iteration,
    Numbered,
    rows_dataset,
    scalar,
)
from tensorlet.ops.math.random.philox import Philox

_MOST_BLOCKS_AT_ONCE = 4096


def _owned(components: list[Array]) -> list[Array]:
    """A dataset may outlive the run, after which the caller may change what it fed."""
    return [x.copy() if x.flags.writeable else x for x in components]


@op("TensorDataset")
class TensorDataset(DatasetOp):
    Toutput_types: tuple[DType, ...]

    def build(self, components: list[Array]) -> Dataset:
        elements = [_owned(components)]
        return Dataset(self.Toutput_types, lambda iteration: iteration.paced(elements), 1)


@op("TensorSliceDataset")
class TensorSliceDataset(DatasetOp):
    Toutput_types: tuple[DType, ...]

    def build(self, components: list[Array]) -> Dataset:
        return rows_dataset(self.Toutput_types, _owned(components))


@op("ListDataset")
class ListDataset(DatasetOp):
    Tinput_types: tuple[DType, ...]

    def build(self, tensors: list[Array]) -> Dataset:
        width, tensors = len(self.output_types), _owned(tensors)
        elements = [tensors[start : start + width] for start in range(0, len(tensors), width)]
        if self.Tinput_types != self.output_types * len(elements):
            raise InvalidArgumentError("its tensors are not whole elements of its output_types")
        return Dataset(self.output_types, lambda it: it.paced(elements), len(elements))


class _Numbers(Numbered):
    """An item is the value of a scalar."""

    def __init__(self, dtype: DType) -> None:
        self._dtype = dtype.dtype

    def element(self, iteration: Iteration, item: int) -> Element:
        return (np.array(item).astype(self._dtype, copy=False),)

    def batch(self, iteration: Iteration, items: list[int]) -> Element:
        return (np.array(items).astype(self._dtype, copy=False),)


@op("RangeDataset")
class RangeDataset(DatasetOp):
    def build(self, start: Array, stop: Array, step: Array) -> Dataset:
        bounds = scalar(start, "start"), scalar(stop, "stop"), scalar(step, "step")
        (dtype,) = self.output_types
        if not bounds[2]:
            raise InvalidArgumentError("step must not be zero")
        if not (dtype.is_integer or dtype.is_floating):
            raise InvalidArgumentError(f"a range cannot be of {dtype.name}")
        numbers = range(*bounds)[: sys.maxsize]
        # A counter is a range up to the end of int64.
        is_endless = bounds[1] in (dtypes.int64.max, dtypes.int64.min)
        size = INFINITE if is_endless else len(numbers)
        return Dataset([dtype], lambda iteration: iteration.paced(numbers), size, _Numbers(dtype))


def random_words(generator: Philox) -> Iterator[int]:
    """The generator's words without end, computed in ever larger lots."""

    def lots() -> Iterator[list[int]]:
        place = generator
        for power in count(4):
            blocks = min(1 << min(power, 30), _MOST_BLOCKS_AT_ONCE)
            yield place.words(4 * blocks).tolist()
            place = place.skipped(blocks)

    return chain.from_iterable(lots())


class Seeds:
    """Gives each pass over a random dataset its numbers: the same ones, or new ones."""

    def __init__(self, seed: Array, seed2: Array, *, renews: bool) -> None:
        self._first = Philox.from_seeds(scalar(seed, "seed"), scalar(seed2, "seed2"))
        self._words = random_words(self._first) if renews else None
        self._lock = Lock()

    def next_pass(self) -> Iterator[int]:
        if self._words is None:
            return random_words(self._first)
        with self._lock:
            return random_words(Philox.from_seeds(next(self._words), next(self._words)))


@op("RandomDataset", "RandomDatasetV2")
class RandomDataset(DatasetOp):
    rerandomize_each_iteration: bool = False

    def build(self, seed: Array, seed2: Array, *generator: Array) -> Dataset:
        seeds = Seeds(seed, seed2, renews=self.rerandomize_each_iteration)

        def items(iteration: Iteration) -> Iterator[int]:
            return compress(seeds.next_pass(), iteration.paced(range(1, sys.maxsize)))

        return Dataset([dtypes.int64], items, INFINITE, _Numbers(dtypes.int64))


@op("DummySeedGenerator", "DummyMemoryCache", "DummyIterationCounter")
class DummyResource(Op):
    """Tells the op that takes it to keep its own state."""

    needs_context = True

    def infer(self) -> Shape:
        return ()

    def run(self, context: KernelContext) -> Array:
        return box(None)
