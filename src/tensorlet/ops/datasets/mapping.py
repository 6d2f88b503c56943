"""Datasets that apply a function to each element."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import takewhile
from typing import Any

from tensorlet.core import dtypes, limits
from tensorlet.core.attrs import FunctionRef
from tensorlet.core.dtypes import DType
from tensorlet.core.registry import op
from tensorlet.core.spec import Array
from tensorlet.ops.datasets.base import (
    UNKNOWN,
    BoundFunction,
    Dataset,
    DatasetOp,
    Element,
    Encoding,
    Iteration,
    dataset_in,
    flattened,
    positive,
    scalar,
    stepping,
)
from tensorlet.ops.datasets.parallel import mapped_in_parallel, usable_cores

AUTOTUNE = -1
_ITERATOR_BYTES = 1 << 12

_ELEMENTWISE = {
    *("Abs", "Add", "AddV2", "Cast", "ClipByValue", "Equal", "Floor", "Greater", "GreaterEqual"),
    *("Identity", "Less", "LessEqual", "LogicalAnd", "LogicalNot", "LogicalOr", "Maximum", "Mul"),
    *("Minimum", "Neg", "NotEqual", "RealDiv", "Relu", "Round", "SelectV2", "Sqrt", "Square"),
    "Sub",
}
"""These cannot fail, and give the same bits for a batch as for each of its elements."""


class _FunctionOp(DatasetOp):
    f: FunctionRef
    Targuments: tuple[DType, ...]

    def bind(
        self, source: Dataset, captured: list[Array], results: Sequence[DType]
    ) -> BoundFunction:
        return BoundFunction(self.f, source.dtypes, captured, self.Targuments, results)


def _is_elementwise(bound: BoundFunction) -> bool:
    """Whether each result is a formula in one component and scalars, and so serves a batch."""
    body = bound.function.body
    count = len(body.inputs) - len(bound.captured)
    if body.targets or any(x.ndim for x in bound.captured):
        return False
    origins = {x: {index} if index < count else set() for index, x in enumerate(body.inputs)}
    for node in body.nodes_in_order():
        if node.outputs and node.outputs[0] in origins:
            continue
        if node.type not in _ELEMENTWISE and (node.type != "Const" or node.attrs["value"].ndim):
            return False
        origins[node.outputs[0]] = set().union(*(origins[x] for x in node.inputs))
    return all(len(origins[y]) == 1 for y in body.outputs)


class _Mapped(Encoding):
    """Puts an elementwise function off until its elements are needed, which may be as a batch."""

    def __init__(self, inner: Encoding, function: BoundFunction) -> None:
        self._inner = inner
        self._function = function

    def element(self, iteration: Iteration, item: Any) -> Element:
        return self._function(iteration, self._inner.element(iteration, item))

    def batch(self, iteration: Iteration, items: list[Any]) -> Element:
        return self._function(iteration, self._inner.batch(iteration, items))

    def nbytes(self, items: Sequence[Any]) -> int:
        return self._inner.nbytes(items)


@op("MapDataset", "ParallelMapDataset", "ParallelMapDatasetV2", "ExperimentalMapDataset")
class MapDataset(_FunctionOp):
    preserve_cardinality: bool

    def build(self, handle: Array, captured: list[Array], *parallel_calls: Array) -> Dataset:
        source = dataset_in(handle)
        function = self.bind(source, captured, self.output_types)
        size = source.cardinality if self.preserve_cardinality else UNKNOWN
        if _is_elementwise(function):
            return Dataset(
                self.output_types, source.items, size, _Mapped(source.encoding, function)
            )
        calls = scalar(parallel_calls[0], "num_parallel_calls") if parallel_calls else 1
        if calls != AUTOTUNE and parallel_calls:
            positive(parallel_calls[0], "num_parallel_calls")

        def items(iteration: Iteration) -> Iterator[Element]:
            found = source.elements(iteration)
            if calls == 1:
                return map(partial(function, iteration), found)
            return mapped_in_parallel(iteration, function, found, calls)

        return Dataset(self.output_types, items, size)


@op("FilterDataset", "ParallelFilterDataset", "TakeWhileDataset", "ExperimentalTakeWhileDataset")
class FilterDataset(DatasetOp):
    predicate: FunctionRef
    Targuments: tuple[DType, ...]

    def build(self, handle: Array, captured: list[Array], *parallel_calls: Array) -> Dataset:
        source = dataset_in(handle)
        test = BoundFunction(
            self.predicate, source.dtypes, captured, self.Targuments, [dtypes.bool]
        )
        select: Any = takewhile if "TakeWhile" in self.op_type else filter

        def items(iteration: Iteration) -> Iterator[Element]:
            def holds(element: Element) -> bool:
                return scalar(test(iteration, element)[0], "the predicate's result")

            return select(holds, source.elements(iteration))

        return Dataset(source.dtypes, items)


@op("ScanDataset", "ExperimentalScanDataset")
class ScanDataset(_FunctionOp):
    Tstate: tuple[DType, ...]
    preserve_cardinality: bool

    def build(self, handle: Array, initial: list[Array], captured: list[Array]) -> Dataset:
        source, count = dataset_in(handle), len(initial)
        arguments, results = self.Tstate + source.dtypes, self.Tstate + self.output_types
        function = BoundFunction(self.f, arguments, captured, self.Targuments, results)

        def items(iteration: Iteration) -> Iterator[Element]:
            state = initial

            def advance(element: Element) -> Element:
                nonlocal state
                results = function(iteration, [*state, *element])
                state = results[:count]
                return results[count:]

            return map(advance, source.elements(iteration))

        size = source.cardinality if self.preserve_cardinality else UNKNOWN
        return Dataset(self.output_types, items, size)


class _NestingOp(_FunctionOp):
    """Its function makes a dataset of each element."""

    def nested(
        self, handle: Array, captured: list[Array]
    ) -> Callable[[Iteration], Iterator[Dataset]]:
        source = dataset_in(handle)
        function = self.bind(source, captured, [dtypes.variant])

        def make(iteration: Iteration, element: Element) -> Dataset:
            dataset = dataset_in(function(iteration, element)[0])
            dataset.require_dtypes(self.output_types)
            return dataset

        return lambda iteration: map(partial(make, iteration), source.elements(iteration))


@op("FlatMapDataset")
class FlatMapDataset(_NestingOp):
    def build(self, handle: Array, captured: list[Array]) -> Dataset:
        nested = self.nested(handle, captured)
        return Dataset(self.output_types, lambda iteration: flattened(iteration, nested(iteration)))


@op("InterleaveDataset", *(f"ParallelInterleaveDatasetV{version}" for version in (2, 3, 4)))
class InterleaveDataset(_NestingOp):
    def build(
        self, handle: Array, captured: list[Array], cycle: Array, block: Array, *tuning: Array
    ) -> Dataset:
        nested, block_length = self.nested(handle, captured), positive(block, "block_length")
        if scalar(cycle, "cycle_length") != AUTOTUNE:
            width = positive(cycle, "cycle_length")
        else:
            width = _automatic_cycle(scalar(tuning[-1], "num_parallel_calls") if tuning else None)
        return Dataset(
            self.output_types, lambda it: _interleave(it, nested(it), width, block_length)
        )


def _automatic_cycle(parallel_calls: int | None) -> int:
    """It depends on the machine, in the way that it does in TensorFlow."""
    cores = usable_cores()
    if parallel_calls is None:
        return cores
    return -(-cores // 2) if parallel_calls < 1 else min(cores, parallel_calls)


def _interleave(
    iteration: Iteration, datasets: Iterator[Dataset], width: int, block_length: int
) -> Iterator[Element]:
    waiting: deque[Iterator[Element] | None] = deque()
    """The places of the cycle that have had a turn. None where the dataset has ended."""
    unused, taken = width, 0
    current: Iterator[Element] | None = None

    def step() -> Element | None:
        nonlocal unused, taken, current
        while True:
            if current is not None and taken < block_length:
                taken += 1
                if (element := next(current, None)) is not None:
                    return element
                waiting.append(None)
            elif current is not None:
                waiting.append(current)
            current, taken = None, 0
            if not unused:
                if not waiting:
                    return None
                if (current := waiting.popleft()) is not None:
                    continue
                unused = 1
            if (dataset := next(datasets, None)) is None:
                unused = 0
            else:
                limits.require_working_memory(len(waiting) * _ITERATOR_BYTES)
                current, unused = dataset.elements(iteration), unused - 1

    return stepping(step)
