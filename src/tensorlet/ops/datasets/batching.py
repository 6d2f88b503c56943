"""Datasets that gather elements into batches and windows, or take batches apart."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from tensorlet.core import dtypes, limits, shapes
from tensorlet.core.attrs import FunctionRef
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import DataLossError, InvalidArgumentError
from tensorlet.core.registry import op
from tensorlet.core.resources import box
from tensorlet.core.spec import Array
from tensorlet.ops.datasets.base import (
    INFINITE,
    PLAIN,
    UNKNOWN,
    BoundFunction,
    Buffer,
    Dataset,
    DatasetOp,
    Element,
    Iteration,
    dataset_in,
    flattened,
    positive,
    rows_dataset,
    scalar,
    stepping,
)

_GROUP_BYTES = 1 << 10


def batched(
    source: Dataset,
    batch_size: Array,
    drop_remainder: Sequence[Array],
    join: Callable[[Iteration, list[Any]], Element],
) -> Dataset:
    size = positive(batch_size, "batch_size")
    least = size if any(scalar(x, "drop_remainder") for x in drop_remainder) else 1

    def items(iteration: Iteration) -> Iterator[Element]:
        found = source.items(iteration)

        def step() -> Element | None:
            parts = Buffer(source.encoding).fill(found, size)
            return join(iteration, parts) if len(parts) >= least else None

        return stepping(step)

    count = source.cardinality
    return Dataset(source.dtypes, items, count if count < 0 else (count + size - least) // size)


@op("BatchDataset", "BatchDatasetV2", "ParallelBatchDataset")
class BatchDataset(DatasetOp):
    def build(self, handle: Array, batch_size: Array, *others: Array) -> Dataset:
        source = dataset_in(handle)
        return batched(source, batch_size, others[-1:], source.encoding.batch)


def _padded(parts: Sequence[Array], wanted: list[int], padding: Array) -> Array:
    if any(part.ndim != len(wanted) for part in parts):
        raise InvalidArgumentError(f"an element does not have the rank of {wanted}")
    longest = np.max([part.shape for part in parts], 0).tolist()
    if any(0 <= limit < length for limit, length in zip(wanted, longest)):
        raise DataLossError(f"cannot pad {shapes.describe(tuple(longest))} to the smaller {wanted}")
    shape = len(parts), *(length if limit < 0 else limit for limit, length in zip(wanted, longest))
    limits.require_memory(math.prod(shape) * padding.itemsize, "a batch")
    batch = np.full(shape, padding)
    for index, part in enumerate(parts):
        corner: Any = index, *map(slice, part.shape), ...
        batch[corner] = part
    return batch


@op("PaddedBatchDataset", "PaddedBatchDatasetV2")
class PaddedBatchDataset(DatasetOp):
    Toutput_types: tuple[DType, ...]

    def build(
        self,
        handle: Array,
        batch_size: Array,
        padded_shapes: list[Array],
        paddings: list[Array],
        *drop_remainder: Array,
    ) -> Dataset:
        source = dataset_in(handle)
        source.require_dtypes(self.Toutput_types)
        if [x.ndim for x in (*padded_shapes, *paddings)] != [1] * len(paddings) + [0] * len(
            paddings
        ):
            raise InvalidArgumentError("each component needs a shape, and a scalar to pad with")
        wanted = [shape.tolist() for shape in padded_shapes]

        def join(iteration: Iteration, items: list[Any]) -> Element:
            elements = source.encoding.elements(iteration, iter(items))
            return list(map(_padded, zip(*elements), wanted, paddings))

        return batched(source, batch_size, drop_remainder, join)


@op("UnbatchDataset", "ExperimentalUnbatchDataset")
class UnbatchDataset(DatasetOp):
    def build(self, handle: Array) -> Dataset:
        source = dataset_in(handle)

        def items(iteration: Iteration) -> Iterator[Element]:
            batches = map(partial(rows_dataset, source.dtypes), source.elements(iteration))
            return flattened(iteration, batches)

        count = source.cardinality
        if count > 0:
            count = UNKNOWN if source.batch_size is None else count * source.batch_size
        return Dataset(source.dtypes, items, count)


def _listed(element_dtypes: Sequence[DType], elements: Sequence[Element]) -> Dataset:
    return Dataset(element_dtypes, lambda iteration: iteration.paced(elements), len(elements))


@op("WindowDataset")
class WindowDataset(DatasetOp):
    """Each element has a dataset for each component of the input."""

    def build(
        self, handle: Array, size: Array, shift: Array, stride: Array, drop_remainder: Array
    ) -> Dataset:
        source = dataset_in(handle)
        distance, spacing = positive(shift, "shift"), positive(stride, "stride")
        span = (positive(size, "size") - 1) * spacing + 1
        least = span if scalar(drop_remainder, "drop_remainder") else 1

        def items(iteration: Iteration) -> Iterator[Element]:
            found, buffer, gap = source.elements(iteration), Buffer(PLAIN), 0

            def step() -> Element | None:
                nonlocal buffer, gap
                while gap and next(found, None) is not None:
                    gap -= 1
                held = buffer.fill(found, span)
                if len(held) < least:
                    return None
                buffer, gap = Buffer(PLAIN), max(distance - len(held), 0)
                buffer.items = held[distance:]
                columns = zip(source.dtypes, zip(*held[::spacing]))
                return [box(_listed([dtype], list(zip(parts)))) for dtype, parts in columns]

            return stepping(step)

        count = source.cardinality
        count = count if count < 0 else len(range(0, count - least + 1, distance))
        return Dataset([dtypes.variant] * len(source.dtypes), items, count)


@op("GroupByWindowDataset", "ExperimentalGroupByWindowDataset")
class GroupByWindowDataset(DatasetOp):
    key_func: FunctionRef
    reduce_func: FunctionRef
    window_size_func: FunctionRef
    Tkey_func_other_arguments: tuple[DType, ...]
    Treduce_func_other_arguments: tuple[DType, ...]
    Twindow_size_func_other_arguments: tuple[DType, ...]

    def build(
        self, handle: Array, for_key: list[Array], for_reduce: list[Array], for_size: list[Array]
    ) -> Dataset:
        source, key, nested = dataset_in(handle), [dtypes.int64], [dtypes.variant]
        key_of = BoundFunction(
            self.key_func, source.dtypes, for_key, self.Tkey_func_other_arguments, key
        )
        size_of = BoundFunction(
            self.window_size_func, key, for_size, self.Twindow_size_func_other_arguments, key
        )
        reduce = BoundFunction(
            self.reduce_func, key + nested, for_reduce, self.Treduce_func_other_arguments, nested
        )

        def items(iteration: Iteration) -> Iterator[Element]:
            found = source.elements(iteration)
            groups: dict[int, Buffer] = {}
            sizes: dict[int, int] = {}

            def next_key() -> int | None:
                """That of the first group to be full; at the end, the least."""
                for element in found:
                    keys = key_of(iteration, element)
                    number = scalar(keys[0], "a key")
                    if number not in sizes:
                        sizes[number] = positive(size_of(iteration, keys)[0], "a window's size")
                        limits.require_working_memory(len(sizes) * _GROUP_BYTES)
                    group = groups.setdefault(number, Buffer(PLAIN))
                    group.add(element)
                    if len(group.items) == sizes[number]:
                        return number
                return min(groups, default=None)

            def reduced(number: int) -> Dataset:
                window = box(_listed(source.dtypes, groups.pop(number).items))
                result = dataset_in(reduce(iteration, [np.array(number, np.int64), window])[0])
                result.require_dtypes(self.output_types)
                return result

            return flattened(iteration, map(reduced, stepping(next_key)))

        is_endless = source.cardinality == INFINITE
        return Dataset(self.output_types, items, INFINITE if is_endless else UNKNOWN)
