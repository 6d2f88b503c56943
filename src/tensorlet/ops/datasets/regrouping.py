"""The rarer ways to gather elements: sparse batches, other batch sizes, and sums by key."""

from collections.abc import Iterator
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np

from tensorlet.core import dtypes, limits, shapes
from tensorlet.core.attrs import FunctionRef
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import DataLossError, InvalidArgumentError
from tensorlet.core.registry import op
from tensorlet.core.spec import Array
from tensorlet.ops.datasets.base import (
    PLAIN,
    BoundFunction,
    Buffer,
    Dataset,
    DatasetOp,
    Element,
    Iteration,
    dataset_in,
    flattened,
    rows_dataset,
    scalar,
    stepping,
)
from tensorlet.ops.datasets.batching import batched
from tensorlet.ops.sparse.serializing import HeldTensor


@op("MapAndBatchDataset", "ExperimentalMapAndBatchDataset")
class MapAndBatchDataset(DatasetOp):
    f: FunctionRef
    Targuments: tuple[DType, ...]
    preserve_cardinality: bool

    def build(
        self, handle: Array, captured: list[Array], size: Array, calls: Array, drop_remainder: Array
    ) -> Dataset:
        source, results = dataset_in(handle), self.output_types
        function = BoundFunction(self.f, source.dtypes, captured, self.Targuments, results)
        mapped = Dataset(results, lambda it: map(partial(function, it), source.elements(it)))
        if self.preserve_cardinality:
            mapped.cardinality = source.cardinality
        return batched(mapped, size, [drop_remainder], PLAIN.batch)


@op("DenseToSparseBatchDataset", "ExperimentalDenseToSparseBatchDataset")
class DenseToSparseBatchDataset(DatasetOp):
    def build(self, handle: Array, batch_size: Array, row_shape: Array) -> Dataset:
        source = dataset_in(handle)
        if len(source.dtypes) != 1 or row_shape.ndim != 1:
            raise InvalidArgumentError("it takes elements of one tensor, and a vector of lengths")

        def join(iteration: Iteration, items: list[Any]) -> Element:
            parts = [part for (part,) in source.encoding.elements(iteration, iter(items))]
            if any(part.ndim != len(row_shape) for part in parts):
                raise InvalidArgumentError(f"an element does not have the rank of {row_shape}")
            longest = np.array([part.shape for part in parts], np.int64).max(0)
            if ((row_shape >= 0) & (row_shape < longest)).any():
                found = shapes.describe(tuple(longest.tolist()))
                raise DataLossError(f"an element of shape {found} does not fit in {row_shape}")
            limits.require_memory(8 * sum(x.size * (1 + x.ndim) for x in parts), "a batch")
            places = [np.argwhere(np.ones((1, *part.shape), bool)) for part in parts]
            for row, found_places in enumerate(places):
                found_places[:, 0] = row
            shape = np.append(len(parts), np.where(row_shape < 0, longest, row_shape))
            tensors = np.concatenate(places), np.concatenate([x.ravel() for x in parts]), shape
            return [np.array([*map(HeldTensor, tensors)], object)]

        batches = batched(source, batch_size, [], join)
        return Dataset([dtypes.variant], batches.items, batches.cardinality)


@op("RebatchDatasetV2")
class RebatchDataset(DatasetOp):
    """The batches take each of the sizes in turn."""

    def build(self, handle: Array, batch_sizes: Array, drop_remainder: Array) -> Dataset:
        source, sizes = dataset_in(handle), batch_sizes.ravel().tolist()
        drops = scalar(drop_remainder, "drop_remainder")
        if min(sizes, default=0) < 1:
            raise InvalidArgumentError(f"the batch sizes must be greater than zero, not {sizes}")

        def items(iteration: Iteration) -> Iterator[Element]:
            batches = map(partial(rows_dataset, source.dtypes), source.elements(iteration))
            rows, turns = flattened(iteration, batches), cycle(sizes)

            def step() -> Element | None:
                parts = Buffer(PLAIN).fill(rows, size := next(turns))
                return (
                    PLAIN.batch(iteration, parts) if len(parts) >= (size if drops else 1) else None
                )

            return stepping(step)

        return Dataset(source.dtypes, items)


@op("GroupByReducerDataset", "ExperimentalGroupByReducerDataset")
class GroupByReducerDataset(DatasetOp):
    """It gives a result for each key, in their order."""

    key_func: FunctionRef
    init_func: FunctionRef
    reduce_func: FunctionRef
    finalize_func: FunctionRef
    Tkey_func_other_arguments: tuple[DType, ...]
    Tinit_func_other_arguments: tuple[DType, ...]
    Treduce_func_other_arguments: tuple[DType, ...]
    Tfinalize_func_other_arguments: tuple[DType, ...]

    def build(self, handle: Array, *captured: list[Array]) -> Dataset:
        source, key, first = dataset_in(handle), (dtypes.int64,), self.init_func.function
        state = tuple(first.instantiate(self.init_func.attrs).output_dtypes) if first else ()
        key_of, start, reduce, finish = map(
            BoundFunction,
            (self.key_func, self.init_func, self.reduce_func, self.finalize_func),
            (source.dtypes, key, state + source.dtypes, state),
            captured,
            (
                *(self.Tkey_func_other_arguments, self.Tinit_func_other_arguments),
                *(self.Treduce_func_other_arguments, self.Tfinalize_func_other_arguments),
            ),
            (key, state, state, self.output_types),
        )

        def items(iteration: Iteration) -> Iterator[Element]:
            states: dict[int, Element] = {}
            found, waiting, held = source.elements(iteration), None, 0

            def step() -> Element | None:
                nonlocal waiting, held
                for element in found if waiting is None else ():
                    keys = key_of(iteration, element)
                    old = states.get(number := scalar(keys[0], "a key"), ())
                    states[number] = reduce(iteration, [*(old or start(iteration, keys)), *element])
                    held += PLAIN.nbytes([states[number]]) - PLAIN.nbytes([old])
                    limits.require_working_memory(held)
                waiting = sorted(states, reverse=True) if waiting is None else waiting
                return finish(iteration, states.pop(waiting.pop())) if waiting else None

            return stepping(step)

        return Dataset(self.output_types, items)
