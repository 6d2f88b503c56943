"""Datasets that are made of several others."""

from collections.abc import Iterator, Sequence

from tensorlet.core import dtypes, limits
from tensorlet.core.errors import Error, InvalidArgumentError
from tensorlet.core.registry import op
from tensorlet.core.spec import Array
from tensorlet.ops.datasets.base import (
    INFINITE,
    UNKNOWN,
    Dataset,
    DatasetOp,
    Element,
    Encoding,
    Iteration,
    dataset_in,
    flattened,
    scalar,
    stepping,
)


class _Zipped(Encoding):
    """An item has one item of each dataset."""

    def __init__(self, parts: Sequence[Encoding]) -> None:
        self._parts = parts

    def element(self, iteration: Iteration, item: tuple[object, ...]) -> Element:
        pairs = zip(self._parts, item)
        return [x for encoding, part in pairs for x in encoding.element(iteration, part)]

    def batch(self, iteration: Iteration, items: list[tuple[object, ...]]) -> Element:
        pairs = zip(self._parts, zip(*items))
        return [x for encoding, parts in pairs for x in encoding.batch(iteration, list(parts))]

    def nbytes(self, items: Sequence[tuple[object, ...]]) -> int:
        return sum(encoding.nbytes(parts) for encoding, parts in zip(self._parts, zip(*items)))


@op("ZipDataset")
class ZipDataset(DatasetOp):
    def build(self, handles: list[Array]) -> Dataset:
        sources = list(map(dataset_in, handles))

        def items(iteration: Iteration) -> Iterator[tuple[object, ...]]:
            inputs = [source.items(iteration) for source in sources]

            def step() -> tuple[object, ...] | None:
                parts, failure = [], None
                for found in inputs:
                    try:
                        parts.append(next(found))
                    except StopIteration:
                        return None
                    except Error as error:
                        # The others move on too, or they would be out of step from here on.
                        failure = failure or error
                if failure is not None:
                    raise failure
                return tuple(parts)

            return stepping(step)

        sizes = [source.cardinality for source in sources]
        finite = [size for size in sizes if size != INFINITE]
        return Dataset(
            [dtype for source in sources for dtype in source.dtypes],
            items,
            min(finite, default=INFINITE),
            _Zipped([source.encoding for source in sources]),
        )


class _Concatenation(Dataset):
    """It is flat, however many concatenations a loop has made."""

    def __init__(self, first: Dataset, second: Dataset) -> None:
        second.require_dtypes(first.dtypes)
        parts = [part for x in (first, second) for part in getattr(x, "parts", [x])]
        limits.require_memory(8 * len(parts), "the list of its parts")
        self.parts = parts
        sizes = first.cardinality, second.cardinality
        size = INFINITE if INFINITE in sizes else UNKNOWN if UNKNOWN in sizes else sum(sizes)
        super().__init__(first.dtypes, lambda it: flattened(it, iter(parts)), size)


@op("ConcatenateDataset")
class ConcatenateDataset(DatasetOp):
    def build(self, first: Array, second: Array) -> Dataset:
        return _Concatenation(dataset_in(first), dataset_in(second))


@op("DirectedInterleaveDataset", "ExperimentalDirectedInterleaveDataset")
class DirectedInterleaveDataset(DatasetOp):
    stop_on_empty_dataset: bool

    def build(self, selector: Array, handles: list[Array]) -> Dataset:
        choices, sources = dataset_in(selector), list(map(dataset_in, handles))
        choices.require_dtypes([dtypes.int64])
        for source in sources:
            source.require_dtypes(self.output_types)

        def items(iteration: Iteration) -> Iterator[Element]:
            chosen = choices.elements(iteration)
            inputs = dict(enumerate(source.elements(iteration) for source in sources))

            def step() -> Element | None:
                while inputs and (choice := next(chosen, None)) is not None:
                    index = scalar(choice[0], "a choice")
                    if not 0 <= index < len(sources):
                        raise InvalidArgumentError(f"there is no dataset {index} of {len(sources)}")
                    if index in inputs:
                        if (element := next(inputs[index], None)) is not None:
                            return element
                        if self.stop_on_empty_dataset:
                            break
                        del inputs[index]
                return None

            return stepping(step)

        is_endless = any(source.cardinality == INFINITE for source in sources)
        return Dataset(self.output_types, items, INFINITE if is_endless else UNKNOWN)
