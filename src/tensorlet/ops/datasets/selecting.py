"""Datasets that choose, repeat, reorder or remember the elements of another."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tensorlet.core import proto
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import (
    DataLossError,
    DeadlineExceededError,
    Error,
    FailedPreconditionError,
    InvalidArgumentError,
    PermissionDeniedError,
    ResourceExhaustedError,
)
from tensorlet.core.registry import op
from tensorlet.core.spec import Array
from tensorlet.formats import files, records, tensor_proto
from tensorlet.ops.datasets.base import (
    INFINITE,
    PLAIN,
    UNKNOWN,
    Buffer,
    Dataset,
    DatasetOp,
    Element,
    Iteration,
    dataset_in,
    positive,
    scalar,
    stepping,
)
from tensorlet.ops.datasets.sources import Seeds

LIMITS = (DeadlineExceededError, ResourceExhaustedError, PermissionDeniedError)
"""The errors that no dataset may ignore."""


@op("PrefetchDataset", "OptionsDataset", "ModelDataset", "FinalizeDataset", "OptimizeDataset")
@op("OptimizeDatasetV2", "MaxIntraOpParallelismDataset", "PrivateThreadPoolDataset")
@op("NonSerializableDataset", "RewriteDataset", "WrapDatasetVariant", "UnwrapDatasetVariant")
class Tuning(DatasetOp):
    """Tells TensorFlow how to run a dataset, and changes none of its elements."""

    ignored = (
        *DatasetOp.ignored,
        *("slack_period", "legacy_autotune", "buffer_size_min", "serialized_options", "algorithm"),
        *("cpu_budget", "ram_budget", "has_captured_ref", "optimization_configs"),
    )

    def build(self, handle: Array, *settings: Array) -> Dataset:
        return dataset_in(handle)


@op("TakeDataset")
class TakeDataset(DatasetOp):
    def build(self, handle: Array, count: Array) -> Dataset:
        source, limit = dataset_in(handle), scalar(count, "count")
        if limit < 0:
            return source

        def items(iteration: Iteration) -> Iterator[Any]:
            if not limit:
                return iter(())
            found, left = source.items(iteration), limit

            def step() -> Any:
                nonlocal left
                item = next(found, None) if left else None
                left -= 1
                return item

            return stepping(step)

        size = source.cardinality
        return source.selection(items, limit if size == INFINITE else min(size, limit))


def _strided(found: Iterator[Any], first: int, stride: int) -> Iterator[Any]:
    """As `islice`, which an error would finish."""
    gap = first

    def step() -> Any:
        nonlocal gap
        while gap:
            if next(found, None) is None:
                return None
            gap -= 1
        gap = stride - 1
        return next(found, None)

    return stepping(step)


@op("SkipDataset")
class SkipDataset(DatasetOp):
    def build(self, handle: Array, count: Array) -> Dataset:
        source, skipped = dataset_in(handle), scalar(count, "count")
        if skipped < 0:
            return source.selection(lambda _: iter(()), 0)
        size = source.cardinality
        return source.selection(
            lambda iteration: _strided(source.items(iteration), skipped, 1),
            size if size < 0 else max(size - skipped, 0),
        )


@op("ShardDataset")
class ShardDataset(DatasetOp):
    ignored = (*DatasetOp.ignored, "require_non_empty")  # Only automatic sharding sets it.

    def build(self, handle: Array, num_shards: Array, index: Array) -> Dataset:
        source = dataset_in(handle)
        count, first = positive(num_shards, "num_shards"), scalar(index, "index")
        if not 0 <= first < count:
            raise InvalidArgumentError(f"index must be from 0 to {count - 1}, not {first}")
        size = source.cardinality
        return source.selection(
            lambda iteration: _strided(source.items(iteration), first, count),
            size if size < 0 else len(range(first, size, count)),
        )


class _Shuffled(Dataset):
    """TensorFlow fuses it with a repeat that follows it directly."""


def _repeated(source: Dataset, count: int) -> Dataset:
    def items(iteration: Iteration) -> Iterator[Any]:
        found: Iterator[Any] = iter(())
        left, was_empty = count, False

        def step() -> Any:
            nonlocal found, left, was_empty
            while True:
                is_new, was_empty = was_empty, False
                if (item := next(found, None)) is not None:
                    return item
                if not left or (is_new and count < 0):
                    if count > 0 and not isinstance(source, _Shuffled):
                        # TensorFlow opens one pass too many, which uses up a shuffle's next seeds.
                        source.items(iteration)
                    return None
                iteration.context.check_deadline()
                found, left, was_empty = source.items(iteration), left - 1, True

        return stepping(step)

    size = source.cardinality
    if not (count and size):
        size = 0
    elif count < 0:
        size = INFINITE
    elif size > 0:
        size = min(size * count, sys.maxsize)
    return source.selection(items, size)


@op("RepeatDataset")
class RepeatDataset(DatasetOp):
    def build(self, handle: Array, count: Array) -> Dataset:
        return _repeated(dataset_in(handle), scalar(count, "count"))


def _shuffled(source: Dataset, buffer_size: Array, seeds: Seeds) -> Dataset:
    """Each element is drawn from a queue of the next few, whose first then takes its place."""
    size = scalar(buffer_size, "buffer_size")
    size = sys.maxsize if size == UNKNOWN else positive(buffer_size, "buffer_size")

    def items(iteration: Iteration) -> Iterator[Any]:
        found, draw = source.items(iteration), seeds.next_pass().__next__
        buffer: Buffer | None = Buffer(source.encoding)
        held, start = [], 0

        def step() -> Any:
            nonlocal buffer, held, start
            if buffer is not None:
                held, buffer = buffer.fill(found, size), None
            elif (item := next(found, None)) is not None:
                held.append(item)
                if start > size:
                    del held[:start]
                    start = 0
            elif start == len(held):
                return None
            if not held:
                return None
            index = start + draw() % (len(held) - start)
            item = held[index]
            held[index] = held[start]
            held[start] = None
            start += 1
            return item

        return stepping(step)

    return _Shuffled(source.dtypes, items, source.cardinality, source.encoding)


@op("ShuffleDataset", "ShuffleDatasetV3")
class ShuffleDataset(DatasetOp):
    reshuffle_each_iteration: bool

    def build(
        self, handle: Array, buffer_size: Array, seed: Array, seed2: Array, *generator: Array
    ) -> Dataset:
        seeds = Seeds(seed, seed2, renews=self.reshuffle_each_iteration)
        return _shuffled(dataset_in(handle), buffer_size, seeds)


@op("ShuffleAndRepeatDataset", "ShuffleAndRepeatDatasetV2")
class ShuffleAndRepeatDataset(DatasetOp):
    reshuffle_each_iteration: bool

    def build(
        self, handle: Array, size: Array, seed: Array, seed2: Array, count: Array, *generator: Array
    ) -> Dataset:
        seeds = Seeds(seed, seed2, renews=self.reshuffle_each_iteration)
        return _repeated(_shuffled(dataset_in(handle), size, seeds), scalar(count, "count"))


@op("CacheDataset", "CacheDatasetV2")
class CacheDataset(DatasetOp):
    """Only a pass that reaches the end fills the cache."""

    def build(self, handle: Array, filename: Array, *cache: Array) -> Dataset:
        source, prefix = dataset_in(handle), scalar(filename, "filename")
        if prefix and all(dtype.kind != "handle" for dtype in source.dtypes):
            return _cached_in_file(source, prefix + b".records")
        cached: list[Any] | None = None

        def items(iteration: Iteration) -> Iterator[Any]:
            if cached is not None:
                return iteration.paced(cached)
            found, buffer = source.items(iteration), Buffer(source.encoding)

            def step() -> Any:
                nonlocal cached
                if (item := next(found, None)) is not None:
                    buffer.add(item)
                elif cached is None:
                    cached = buffer.items
                return item

            return stepping(step)

        return source.selection(items, source.cardinality)


def _cached_in_file(source: Dataset, name: bytes) -> Dataset:
    """The file has a TensorProto record for each component, and lasts for later programs."""

    def read(iteration: Iteration, path: Path) -> Iterator[Element]:
        def decode(record: bytes, dtype: DType) -> Array:
            message = proto.TensorProto.FromString(record)
            if message.dtype != dtype.enum:
                raise DataLossError(f"{path} is the cache of another dataset; delete it")
            return tensor_proto.decode_tensor(message)

        for parts in zip(*[records.read_records(path)] * len(source.dtypes)):
            iteration.context.check_deadline()
            yield list(map(decode, parts, source.dtypes))

    def write(found: Iterator[Element], path: Path) -> Iterator[Element | Error]:
        with files.write_whole(path) as file:
            while True:
                try:
                    element = next(found, None)
                except Error as error:
                    yield error
                    continue
                if element is None:
                    return
                for message in map(tensor_proto.encode_tensor, element, source.dtypes):
                    file.write(records.framed(message.SerializeToString()))
                yield element

    def items(iteration: Iteration) -> Iterator[Element]:
        path = iteration.context.writable(name)
        if path.exists():
            return read(iteration, path)
        return map(_raising, write(source.elements(iteration), path))

    return Dataset(source.dtypes, items, source.cardinality)


def _raising(item: Element | Error) -> Element:
    if isinstance(item, Error):
        raise item
    return item


@op("UniqueDataset", "ExperimentalUniqueDataset")
class UniqueDataset(DatasetOp):
    def build(self, handle: Array) -> Dataset:
        source = dataset_in(handle)
        if len(source.dtypes) != 1 or source.dtypes[0].name not in ("int32", "int64", "string"):
            raise InvalidArgumentError("its elements must be one int32, int64 or string tensor")

        def items(iteration: Iteration) -> Iterator[Element]:
            seen, buffer = set(), Buffer(PLAIN)

            def is_new(element: Element) -> bool:
                key = element[0].shape, *element[0].ravel().tolist()
                if key in seen:
                    return False
                seen.add(key)
                buffer.add(element)
                return True

            return filter(is_new, source.elements(iteration))

        return Dataset(source.dtypes, items)


@op("IgnoreErrorsDataset", "ExperimentalIgnoreErrorsDataset")
class IgnoreErrorsDataset(DatasetOp):
    log_warning: bool

    def build(self, handle: Array) -> Dataset:
        source = dataset_in(handle)

        def items(iteration: Iteration) -> Iterator[Element]:
            found = source.elements(iteration)

            def step() -> Element | None:
                while True:
                    iteration.context.check_deadline()
                    try:
                        return next(found, None)
                    except LIMITS:
                        raise
                    except Error as error:
                        if self.log_warning:
                            print(f"An element was dropped: {error}", file=sys.stderr)

            return stepping(step)

        return Dataset(source.dtypes, items)


@op("AssertCardinalityDataset")
class AssertCardinalityDataset(DatasetOp):
    def build(self, handle: Array, cardinality: Array) -> Dataset:
        source, size = dataset_in(handle), scalar(cardinality, "cardinality")

        def items(iteration: Iteration) -> Iterator[Any]:
            found, count = source.items(iteration), 0

            def step() -> Any:
                nonlocal count
                item = next(found, None)
                count += item is not None
                if count != size if item is None else 0 <= size < count:
                    raise FailedPreconditionError(
                        f"the dataset was said to have {'endless' if size < 0 else size} elements, "
                        f"but has {count if item is None else 'more'}"
                    )
                return item

            return stepping(step)

        return source.selection(items, size)
