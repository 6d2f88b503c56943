"""What a dataset is, and what the ops that make one share.

A dataset opens a Python iterator of *items*, and its Encoding turns items into elements. For tensor
slices an item is a row number. Ops that only choose or reorder pass items on as they are, so
`from_tensor_slices(x).shuffle(n).batch(k)` shuffles integers and gathers each batch at once.

An iterator that has raised an error goes on with the next element, as TensorFlow's does. A
generator would be finished, so iterators are made of `map`, `zip`, `chain` and `stepping`.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any, ClassVar, TypeAlias

import numpy as np

from tensorlet.core import limits, shapes
from tensorlet.core.attrs import FunctionRef
from tensorlet.core.context import KernelContext
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError, InvalidTypeError, NotFoundError, listing
from tensorlet.core.registry import Op
from tensorlet.core.resources import box, unbox
from tensorlet.core.spec import Array

INFINITE, UNKNOWN = -1, -2
"""The cardinalities that are not a count."""

Element: TypeAlias = Sequence[Array]

_ITEMS_BETWEEN_CHECKS = 256
_OBJECT_BYTES = 128
"""About what Python spends on an array or an item, apart from its contents."""


class Iteration:
    """One pass over a dataset. It may span many runs, and has the limits of the present one."""

    def __init__(self, context: KernelContext) -> None:
        self.context = context

    def paced(self, items: Sequence[Any]) -> Iterator[Any]:
        """The items, with a look at the deadline now and then."""
        if len(items) <= _ITEMS_BETWEEN_CHECKS:
            self.context.check_deadline()
            return iter(items)

        def part(start: int) -> Sequence[Any]:
            self.context.check_deadline()
            return items[start : start + _ITEMS_BETWEEN_CHECKS]

        return chain.from_iterable(map(part, range(0, len(items), _ITEMS_BETWEEN_CHECKS)))


def stepping(step: Callable[[], Any]) -> Iterator[Any]:
    """An iterator of what `step` returns, up to the first None."""
    return iter(step, None)


class Encoding:
    """How items stand for elements. Here they are the elements themselves."""

    def element(self, iteration: Iteration, item: Any) -> Element:
        return item

    def elements(self, iteration: Iteration, items: Iterator[Any]) -> Iterator[Element]:
        return items if self is PLAIN else map(partial(self.element, iteration), items)

    def batch(self, iteration: Iteration, items: list[Any]) -> Element:
        """The elements of one or more items, stacked."""
        return [_stacked(parts, index) for index, parts in enumerate(zip(*items))]

    def nbytes(self, items: Sequence[Any]) -> int:
        """What it takes to hold the items."""
        return sum([_nbytes(array) for element in items for array in element])


PLAIN = Encoding()


def _nbytes(array: Array) -> int:
    nbytes = _OBJECT_BYTES + array.nbytes
    if array.dtype.hasobject:
        nbytes += sum([len(item) for item in array.flat if type(item) is bytes])
    return nbytes


def _stacked(parts: Sequence[Array], component: int) -> Array:
    first = parts[0]
    if len(found := {part.shape for part in parts}) > 1:
        other = next(shape for shape in found if shape != first.shape)
        raise InvalidArgumentError(
            f"cannot batch tensors with different shapes in component {component}: "
            f"{shapes.describe(first.shape)} and {shapes.describe(other)}; use padded_batch"
        )
    limits.require_memory(first.nbytes * len(parts), "a batch")
    if not first.dtype.hasobject:
        return np.array(parts)
    if first.ndim:
        return np.stack(parts)
    return np.fromiter([part[()] for part in parts], object, len(parts))


class Numbered(Encoding):
    """Items are integers."""

    def nbytes(self, items: Sequence[Any]) -> int:
        return _OBJECT_BYTES // 3 * len(items)


class Rows(Numbered):
    """An item is an index along the first axis of some tensors."""

    def __init__(self, columns: Sequence[Array]) -> None:
        self._columns = columns
        self._row_bytes = max(column.nbytes // max(len(column), 1) for column in columns)

    def element(self, iteration: Iteration, item: int) -> Element:
        return [column[item, ...] for column in self._columns]

    def batch(self, iteration: Iteration, items: list[int]) -> Element:
        limits.require_memory(self._row_bytes * len(items), "a batch")
        indices = np.array(items)
        return [column.take(indices, 0) for column in self._columns]


class Dataset:
    """A sequence of elements, each a few tensors of `dtypes`, that can be read many times."""

    def __init__(
        self,
        dtypes: Sequence[DType],
        items: Callable[[Iteration], Iterator[Any]],
        cardinality: int = UNKNOWN,
        encoding: Encoding = PLAIN,
    ) -> None:
        self.dtypes = tuple(dtypes)
        self.items = items
        self.cardinality = cardinality
        self.encoding = encoding
        self.batch_size: int | None = None
        """The first length that its op declares for the elements, if any."""

    def elements(self, iteration: Iteration) -> Iterator[Element]:
        return self.encoding.elements(iteration, self.items(iteration))

    def selection(
        self, items: Callable[[Iteration], Iterator[Any]], cardinality: int = UNKNOWN
    ) -> "Dataset":
        """A dataset of some of this one's items, in any order."""
        return Dataset(self.dtypes, items, cardinality, self.encoding)

    def require_dtypes(self, wanted: Sequence[DType]) -> None:
        if self.dtypes != tuple(wanted):
            raise InvalidTypeError(
                f"the dataset's elements are ({listing(self.dtypes)}), not ({listing(wanted)})"
            )


def dataset_in(handle: Array) -> Dataset:
    return unbox(handle, Dataset)


def rows_dataset(dtypes: Sequence[DType], columns: Sequence[Array]) -> Dataset:
    """The slices of these tensors along their first axis."""
    if not all(column.ndim for column in columns):
        raise InvalidArgumentError("a scalar cannot be cut into slices")
    if len(lengths := {len(column) for column in columns}) != 1:
        raise InvalidArgumentError(f"the first lengths must be equal, not {sorted(lengths)}")
    count = len(columns[0])
    return Dataset(dtypes, lambda iteration: iteration.paced(range(count)), count, Rows(columns))


def flattened(iteration: Iteration, datasets: Iterator[Dataset]) -> Iterator[Element]:
    """The elements of each dataset in turn."""
    found: Iterator[Element] = iter(())

    def step() -> Element | None:
        nonlocal found
        while (element := next(found, None)) is None:
            if (dataset := next(datasets, None)) is None:
                return None
            found = dataset.elements(iteration)
        return element

    return stepping(step)


class Buffer:
    """Items that an op holds at once. They count towards the memory of the run."""

    def __init__(self, encoding: Encoding) -> None:
        self.items: list[Any] = []
        self._encoding = encoding
        self._nbytes = 0

    def add(self, item: Any) -> None:
        self.items.append(item)
        self._count([item])

    def fill(self, source: Iterator[Any], count: int) -> list[Any]:
        """Takes items until it has `count`, or the source ends. Returns all that it has."""
        items = self.items
        is_bounded = limits.is_metered()
        while (start := len(items)) < count:
            # In steps that double, so that the check comes before much more than the limit is held.
            wanted = min(count - start, max(start, 1 if is_bounded else _ITEMS_BETWEEN_CHECKS))
            items.extend(islice(source, wanted))
            if is_bounded or len(items) > _ITEMS_BETWEEN_CHECKS:
                self._count(items[start:])
            if len(items) - start < wanted:
                break
        return items

    def _count(self, items: list[Any]) -> None:
        self._nbytes += self._encoding.nbytes(items)
        limits.require_working_memory(self._nbytes)


class BoundFunction:
    """A function of an op, with the tensors that it captures."""

    def __init__(
        self,
        ref: FunctionRef,
        arguments: Sequence[DType],
        captured: Sequence[Array],
        captured_dtypes: Sequence[DType],
        results: Sequence[DType],
    ) -> None:
        if ref.function is None:
            raise NotFoundError(f"there is no function {ref.name!r}")
        self.function = ref.function.instantiate(ref.attrs)
        self.captured = list(captured)
        for verb, found, wanted in (
            ("take", self.function.input_dtypes, [*arguments, *captured_dtypes]),
            ("return", self.function.output_dtypes, list(results)),
        ):
            if list(found) != wanted:
                raise InvalidTypeError(
                    f"the function {ref.name!r} must {verb} ({listing(wanted)}), "
                    f"but {verb}s ({listing(found)})"
                )

    def __call__(self, iteration: Iteration, arguments: Element) -> list[Array]:
        context = iteration.context
        context.check_deadline()
        return context.call(self.function, [*arguments, *self.captured])


class DatasetOp(Op):
    """An op that makes a dataset. `build` takes the op's inputs, and reads no element."""

    output_types: tuple[DType, ...]
    output_shapes: tuple[shapes.TensorShape, ...] = ()

    needs_context = True  # A dataset may have state, so each run makes its own.
    differentiable = False
    ignored: ClassVar[tuple[str, ...]] = (
        *("metadata", "replicate_on_split", "is_files"),
        # These tune TensorFlow's threads and buffers. Elements always come in order here.
        *("deterministic", "sloppy", "parallel_copy", "force_synchronous", "use_default_device"),
        *("use_inter_op_parallelism", "use_unbounded_threadpool"),
    )

    build: Callable[..., Dataset]

    def infer(self, *inputs: Any) -> shapes.Shape:
        return ()

    def run(self, context: KernelContext, *inputs: Any) -> Array:
        dataset = self.build(*inputs)
        lengths = (shape.dims[0] for shape in self.output_shapes if shape.dims)
        dataset.batch_size = next(filter(None, lengths), dataset.batch_size)
        return box(dataset)


def scalar(value: Array, what: str) -> Any:
    if value.ndim:
        raise InvalidArgumentError(
            f"{what} must be a scalar, but has shape {shapes.describe(value.shape)}"
        )
    return value.item()


def positive(value: Array, what: str) -> int:
    number = scalar(value, what)
    if number <= 0:
        raise InvalidArgumentError(f"{what} must be greater than zero, not {number}")
    return number
