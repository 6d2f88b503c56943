"""The iterators of TensorFlow 2 and of TensorFlow 1, and optionals."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tensorlet.compat import _default_graph
from tensorlet.compat._conventions import op_function
from tensorlet.compat._data import structure
from tensorlet.core import dispatch
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import FailedPreconditionError, InvalidTypeError, OutOfRangeError
from tensorlet.core.resources import unbox
from tensorlet.eager.context import current_context
from tensorlet.eager.tensor import Tensor, wrap
from tensorlet.graph.tracing import fresh_name
from tensorlet.lite.errors import also
from tensorlet.models.objects.sparse import Composite
from tensorlet.models.objects.tensors import EagerTensor, unwrapped
from tensorlet.ops.datasets.iterators import DatasetIterator

_MOST_TRACED_READS = 1000


class Optional:
    """An element, or nothing."""

    def __init__(self, variant: Any, element_spec: Any) -> None:
        self._variant_tensor = variant
        self.element_spec = element_spec

    @staticmethod
    def from_value(value: Any) -> "Optional":
        tensors, specs = structure.encode(value)
        return Optional(raw.OptionalFromValue(tensors), specs)

    @staticmethod
    def empty(element_spec: Any) -> "Optional":
        return Optional(raw.OptionalNone(), element_spec)

    @op_function
    def has_value(self, name: str | None = None) -> Any:
        return raw.OptionalHasValue(self._variant_tensor)

    def get_value(self, name: str | None = None) -> Any:
        attrs = structure.attrs_of(self.element_spec)
        flat = raw.OptionalGetValue(self._variant_tensor, **attrs)
        return structure.decode(self.element_spec, flat)


@dataclass(frozen=True)
class IteratorSpec:
    element_spec: Any


class Described:
    """TensorFlow 1's views of `element_spec`."""

    element_spec: Any

    @property
    def output_types(self) -> Any:
        return structure.map_leaves(lambda spec: spec.dtype, self.element_spec)

    @property
    def output_shapes(self) -> Any:
        return structure.map_leaves(lambda spec: spec.shape, self.element_spec)


class _Reading(Described):
    def __init__(self, handle: Any, element_spec: Any) -> None:
        self._iterator_resource = handle
        self.element_spec = element_spec

    @op_function
    def get_next(self, name: str | None = None) -> Any:
        """The next element. At the end it raises `tf.errors.OutOfRangeError`."""
        attrs = structure.attrs_of(self.element_spec)
        flat = raw.IteratorGetNext(self._iterator_resource, name=name, **attrs)
        return structure.decode(self.element_spec, flat)

    @op_function
    def get_next_as_optional(self) -> Optional:
        attrs = structure.attrs_of(self.element_spec)
        variant = raw.IteratorGetNextAsOptional(self._iterator_resource, **attrs)
        return Optional(variant, self.element_spec)


def _tensor(array: Any, dtype: Any) -> EagerTensor:
    tensor = EagerTensor.__new__(EagerTensor)
    tensor.array, tensor.dtype = array, dtype
    return tensor


def _array(array: Any, dtype: Any) -> Any:
    return unwrapped(array.copy() if array.ndim else array)


class OwnedIterator(_Reading, Composite):
    """What `iter(dataset)` gives. Outside a trace it reads without going through an op."""

    _make: Callable[[Any, Any], Any] = staticmethod(_tensor)

    def __init__(self, handle: Any, element_spec: Any) -> None:
        super().__init__(handle, element_spec)
        self._build = structure.builder_of(element_spec, self._make) or self._decode
        self._state = unbox(handle.array, DatasetIterator) if isinstance(handle, Tensor) else None
        self._traced_reads = 0
        self._context = current_context().runtime.context

    @classmethod
    def over(cls, dataset: Any) -> Self:
        handle = raw.AnonymousIteratorV3(**structure.attrs_of(dataset.element_spec))
        raw.MakeIterator(dataset._variant_tensor, handle)
        return cls(handle, dataset.element_spec)

    @property
    def components(self) -> list[Any]:
        return [self._iterator_resource]

    def with_components(self, components: list[Any]) -> Self:
        return type(self)(components[0], self.element_spec)

    def _decode(self, arrays: Any) -> Any:
        types = self._state.dtypes  # type: ignore[union-attr]
        return structure.decode(self.element_spec, list(map(wrap, arrays, types)))

    def __iter__(self) -> Self:
        return self

    @np.errstate(all="ignore")
    def __next__(self) -> Any:
        graphs = dispatch.state.graphs
        if self._state is None or (graphs and graphs[-1] is not None):
            self._traced_reads += 1
            if self._traced_reads > _MOST_TRACED_READS:
                raise InvalidTypeError("a trace cannot tell where a dataset ends; use its reduce")
            return self.get_next()
        try:
            arrays = self._state.next(self._context)
        except OutOfRangeError:
            arrays = None
        if arrays is None:
            raise StopIteration
        return self._build(arrays)

    next = __next__


class NumpyIterator(OwnedIterator):
    """What `as_numpy_iterator` gives."""

    _make = staticmethod(_array)

    def _decode(self, arrays: Any) -> Any:
        return structure.map_leaves(structure.to_numpy, super()._decode(arrays))


class Iterator(_Reading):
    """TensorFlow 1's iterator, whose place belongs to a session."""

    _initializer: Any = None

    @staticmethod
    @op_function
    def from_structure(
        output_types: Any, output_shapes: Any = None, shared_name: str | None = None, **classes: Any
    ) -> "Iterator":
        return Iterator._of_specs(structure.from_types(output_types, output_shapes), shared_name)

    @staticmethod
    def _of_specs(specs: Any, shared_name: str | None) -> "Iterator":
        attrs = structure.attrs_of(specs)
        return Iterator(raw.IteratorV2(shared_name=shared_name or "", container="", **attrs), specs)

    @staticmethod
    @op_function
    def from_string_handle(
        string_handle: Any, output_types: Any, output_shapes: Any = None, output_classes: Any = None
    ) -> "Iterator":
        specs = structure.from_types(output_types, output_shapes)
        handle = raw.IteratorFromStringHandleV2(string_handle, **structure.attrs_of(specs))
        return Iterator(handle, specs)

    @property
    def initializer(self) -> Any:
        if self._initializer is None:
            message = "this iterator has no initializer; use make_initializer"
            raise also(ValueError, FailedPreconditionError(message))
        return self._initializer

    @op_function
    def make_initializer(self, dataset: Any, name: str | None = None) -> Any:
        structure.relaxed(self.element_spec, dataset.element_spec)
        return raw.MakeIterator(dataset._variant_tensor, self._iterator_resource, name=name)

    @op_function
    def string_handle(self, name: str | None = None) -> Any:
        return raw.IteratorToStringHandle(self._iterator_resource, name=name)


@op_function
def make_initializable_iterator(dataset: Any, shared_name: str | None = None) -> Iterator:
    if _default_graph.executing_eagerly():
        message = "an initializable iterator needs a graph; use `for element in dataset`"
        raise also(RuntimeError, FailedPreconditionError(message))
    iterator = Iterator._of_specs(dataset.element_spec, shared_name)
    iterator._initializer = iterator.make_initializer(dataset)
    return iterator


@op_function
def make_one_shot_iterator(dataset: Any) -> Any:
    variant = dataset._variant_tensor
    if variant.graph is None or variant.graph.is_body:
        return OwnedIterator.over(dataset)
    factory = variant.graph.to_function(fresh_name("make_dataset"), [], [variant])
    attrs = structure.attrs_of(dataset.element_spec)
    return Iterator(raw.OneShotIterator(dataset_factory=factory, **attrs), dataset.element_spec)


def get_output_types(dataset_or_iterator: Described) -> Any:
    return dataset_or_iterator.output_types


def get_output_shapes(dataset_or_iterator: Described) -> Any:
    return dataset_or_iterator.output_shapes
