"""The ops that read datasets: iterators, reductions, and filling a table."""

import sys
import weakref
from collections.abc import Iterator, Sequence

import numpy as np

from tensorlet.core import dtypes, shapes
from tensorlet.core.attrs import FunctionRef
from tensorlet.core.context import KernelContext
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import (
    DeadlineExceededError,
    FailedPreconditionError,
    InvalidArgumentError,
    InvalidTypeError,
    NotFoundError,
    OutOfRangeError,
    PermissionDeniedError,
    ResourceExhaustedError,
    listing,
)
from tensorlet.core.registry import Op, op
from tensorlet.core.resources import Lock, box, unbox
from tensorlet.core.shapes import Shape, TensorShape
from tensorlet.core.spec import Array, Spec
from tensorlet.ops.datasets.base import (
    BoundFunction,
    Buffer,
    Dataset,
    Element,
    Iteration,
    dataset_in,
)
from tensorlet.ops.state.handles import ANONYMOUS, NamedResource, resolve
from tensorlet.ops.state.hash_tables import StaticTable
from tensorlet.ops.state.optionals import OptionalValue

_NOT_STARTED = "the iterator has not been initialized; run its initializer first"


class DatasetIterator:
    """A place in a dataset."""

    def __init__(self, element_dtypes: Sequence[DType]) -> None:
        self.dtypes = tuple(element_dtypes)
        self.lock = Lock()
        self._iteration: Iteration | None = None
        self._elements: Iterator[Element] = iter(())
        self._refusal = _NOT_STARTED
        self._dataset: Dataset | None = None
        self.position = 0
        """How many elements have been asked of it."""

    @property
    def is_started(self) -> bool:
        return self._iteration is not None

    def start(self, context: KernelContext, dataset: Dataset) -> None:
        dataset.require_dtypes(self.dtypes)
        with self.lock:
            iteration = Iteration(context)
            self._elements, self._iteration = dataset.elements(iteration), iteration
            self._dataset, self.position = dataset, 0

    def seek(self, context: KernelContext, position: int) -> None:
        """Goes to a position by reading up to it, from the start if it lies behind."""
        with self.lock:
            if position < self.position and self._dataset is not None:
                self.start(context, self._dataset)
            while self.position < position and self.next(context) is not None:
                pass

    def next(self, context: KernelContext) -> Element | None:
        self.lock.acquire(context.check_deadline)
        try:
            if self._iteration is None:
                raise FailedPreconditionError(self._refusal)
            self._iteration.context = context
            self.position += 1
            element = next(self._elements, None)
            if element is None:
                self._elements = iter(())  # That frees its buffers and files.
            return element
        except (DeadlineExceededError, ResourceExhaustedError, KeyboardInterrupt):
            # These may come at any point, so elements may have been lost.
            self._iteration, self._elements = None, iter(())
            self._refusal = "the iterator was interrupted, and must be initialized again"
            raise
        finally:
            self.lock.release()

    def __reduce__(self) -> tuple[object, ...]:
        return DatasetIterator, (self.dtypes,)


@op("Iterator", "IteratorV2", "AnonymousIterator", "AnonymousIteratorV3")
class IteratorHandle(NamedResource):
    output_types: tuple[DType, ...]

    # The anonymous forms have neither attr.
    container = b""
    shared_name = ANONYMOUS
    ignored = ("output_shapes",)

    def infer(self) -> Shape:
        return ()

    def run(self, context: KernelContext) -> Array:
        return box(self.find(context, DatasetIterator, lambda: DatasetIterator(self.output_types)))


@op("AnonymousIteratorV2")
class IteratorWithDeleter(Op):
    output_types: tuple[DType, ...]
    ignored = ("output_shapes",)

    def infer(self) -> list[Shape]:
        return [(), ()]

    def run(self) -> list[Array]:
        return [box(DatasetIterator(self.output_types)), box(None)]


@op("DeleteIterator")
class DeleteIterator(Op):
    """An iterator goes with its last handle anyway."""

    def infer(self, handle: Spec, deleter: Spec) -> None:
        return None

    def run(self, handle: Array, deleter: Array) -> None:
        return None


@op("OneShotIterator")
class OneShotIterator(IteratorHandle):
    dataset_factory: FunctionRef
    is_handle = False  # Its function must run within a run's limits.

    def run(self, context: KernelContext) -> Array:
        handle = super().run(context)
        iterator = unbox(handle, DatasetIterator)
        with iterator.lock:
            if not iterator.is_started:
                factory = BoundFunction(self.dataset_factory, [], [], [], [dtypes.variant])
                iterator.start(context, dataset_in(factory(Iteration(context), [])[0]))
        return handle


@op("MakeIterator")
class MakeIterator(Op):
    needs_context = True

    def infer(self, dataset: Spec, iterator: Spec) -> None:
        return None

    def run(self, context: KernelContext, dataset: Array, iterator: Array) -> None:
        unbox(iterator, DatasetIterator).start(context, dataset_in(dataset))


class _Names:
    """The iterators of a session that a string can stand for."""

    def __init__(self) -> None:
        self.iterators: weakref.WeakValueDictionary[bytes, DatasetIterator]
        self.iterators = weakref.WeakValueDictionary()

    @classmethod
    def of(cls, context: KernelContext) -> "weakref.WeakValueDictionary[bytes, DatasetIterator]":
        return context.resources.get("_datasets", "iterators", cls, cls).iterators

    def __reduce__(self) -> tuple[object, ...]:
        return _Names, ()


@op("IteratorToStringHandle")
class IteratorToStringHandle(Op):
    needs_context = True

    def infer(self, handle: Spec) -> Shape:
        return ()

    def run(self, context: KernelContext, handle: Array) -> Array:
        iterator = unbox(handle, DatasetIterator)
        name = b"iterator_%x" % id(iterator)
        _Names.of(context)[name] = iterator
        return box(name)


@op("IteratorFromStringHandle", "IteratorFromStringHandleV2")
class IteratorFromStringHandle(Op):
    needs_context = True
    ignored = ("output_types", "output_shapes")  # The node that reads it checks them.

    def infer(self, name: Spec) -> Shape:
        return name.require_rank(0, "the handle")

    def run(self, context: KernelContext, name: Array) -> Array:
        if (iterator := _Names.of(context).get(name.item())) is None:
            raise NotFoundError(f"this session has no iterator {name.item()!r}")
        return box(iterator)


class _Reader(Op):
    """An op whose results are the components of an element."""

    output_types: tuple[DType, ...]
    output_shapes: tuple[TensorShape, ...]
    needs_context = True
    differentiable = False
    ignored = ("metadata", "use_inter_op_parallelism")

    def infer(self, *inputs: Spec) -> list[Shape] | Shape:
        return [shape.dims for shape in self.output_shapes]

    def checked(self, element: Element) -> Element:
        for component, shape in zip(element, self.output_shapes, strict=True):
            shapes.merge(component.shape, shape.dims, "an element's shape and the declared one")
        return element

    def next_of(self, context: KernelContext, handle: Array) -> Element | None:
        iterator = unbox(handle, DatasetIterator)
        if iterator.dtypes != self.output_types:
            found, wanted = listing(iterator.dtypes), listing(self.output_types)
            raise InvalidTypeError(f"the iterator gives ({found}), not ({wanted})")
        try:
            element = iterator.next(context)
        except (FailedPreconditionError, NotFoundError, PermissionDeniedError) as error:
            if self.node_name and self.op_type != "IteratorGetNextAsOptional":
                specs = map(Spec, self.output_types, (shape.dims for shape in self.output_shapes))
                ends = ", ".join(f"'{self.node_name}:{i}' ({x})" for i, x in enumerate(specs))
                error.message += f"\n  To do without the input pipeline, feed {ends} instead."
            raise
        return None if element is None else self.checked(element)


@op("IteratorGetNext", "IteratorGetNextSync")
class IteratorGetNext(_Reader):
    def run(self, context: KernelContext, handle: Array) -> Element:
        if (element := self.next_of(context, handle)) is None:
            raise OutOfRangeError("End of sequence")
        return element


@op("IteratorGetNextAsOptional")
class IteratorGetNextAsOptional(_Reader):
    def infer(self, *inputs: Spec) -> Shape:
        return ()

    def run(self, context: KernelContext, handle: Array) -> Array:
        element = self.next_of(context, handle)
        return box(OptionalValue(self.output_types, tuple(element)) if element else OptionalValue())


@op("DatasetToSingleElement")
class DatasetToSingleElement(_Reader):
    def run(self, context: KernelContext, handle: Array) -> Element:
        dataset = dataset_in(handle)
        dataset.require_dtypes(self.output_types)
        elements = dataset.elements(Iteration(context))
        if (element := next(elements, None)) is None:
            raise InvalidArgumentError("the dataset is empty")
        if next(elements, None) is not None:
            raise InvalidArgumentError("the dataset has more than one element")
        return self.checked(element)


@op("ReduceDataset")
class ReduceDataset(_Reader):
    f: FunctionRef
    Tstate: tuple[DType, ...]
    Targuments: tuple[DType, ...]

    def run(
        self, context: KernelContext, handle: Array, state: list[Array], captured: list[Array]
    ) -> Element:
        if self.Tstate != self.output_types:
            raise InvalidTypeError("its state and its results must have the same dtypes")
        dataset, iteration = dataset_in(handle), Iteration(context)
        arguments = self.Tstate + dataset.dtypes
        function = BoundFunction(self.f, arguments, captured, self.Targuments, self.Tstate)
        for element in dataset.elements(iteration):
            state = function(iteration, [*state, *element])
        return self.checked(state)


@op("DatasetCardinality", "ExperimentalDatasetCardinality")
class DatasetCardinality(Op):
    ignored = ("cardinality_options",)

    def infer(self, dataset: Spec) -> Shape:
        return ()

    def run(self, handle: Array) -> int:
        return min(dataset_in(handle).cardinality, dtypes.int64.max)


@op("InitializeTableFromDataset")
class InitializeTableFromDataset(Op):
    needs_context = True

    def infer(self, table: Spec, dataset: Spec) -> None:
        return None

    def run(self, context: KernelContext, table_handle: Array, handle: Array) -> None:
        table, dataset = resolve(table_handle, StaticTable), dataset_in(handle)
        dataset.require_dtypes([table.key_dtype, table.value_dtype])
        iteration = Iteration(context)
        items = Buffer(dataset.encoding).fill(dataset.items(iteration), sys.maxsize)
        if not items:
            table.load(*(np.empty(0, dtype.dtype) for dtype in dataset.dtypes))
            return
        keys, values = dataset.encoding.batch(iteration, items)
        if keys.ndim != 1 or values.ndim != 1:
            raise InvalidArgumentError("the dataset's keys and values must be scalars")
        table.load(keys, values)
