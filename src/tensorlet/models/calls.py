"""A call of a model with one set of names, prepared for many values."""

from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tensorlet.core import dtypes, shapes
from tensorlet.core.conversion import to_array
from tensorlet.core.errors import (
    Error,
    InvalidArgumentError,
    InvalidTypeError,
    InvalidValueError,
    NotFoundError,
    UnfedError,
)
from tensorlet.core.forking import delaying_fork
from tensorlet.core.properties import cached_property
from tensorlet.core.spec import Array, Spec
from tensorlet.graph.named_body import Ends, NamedBody
from tensorlet.runtime.program import Program
from tensorlet.runtime.runtime import Runtime

if TYPE_CHECKING:
    from tensorlet.graph.body import Body
    from tensorlet.models.names import Names


_COMPONENTS = {"sparse": "(indices, values, dense_shape)", "ragged": "(values, *row_splits)"}
_MOST_REMEMBERED_SHAPES = 64


class UnknownNameError(NotFoundError, InvalidValueError):
    """A name that the model lacks is both a bad argument and something not found."""


class Group(NamedTuple):
    """The tensors of a Port."""

    key: str
    count: int  # type: ignore[assignment]
    layout: str


class Interface(NamedTuple):
    """All that a call must know of the graph, as plain data."""

    ends: Ends
    inputs: Sequence[Group]
    outputs: Sequence[Group]
    feeds: Sequence[Spec]
    is_plain: bool
    """Whether each given name and each result is one tensor."""


class Call:
    """A run with fixed inputs and outputs, prepared for many values."""

    def __init__(
        self, runtime: Runtime, interface: Interface, names: "Callable[[], Names]"
    ) -> None:
        self._runtime, self._names = runtime, names
        ends, self._inputs, self._outputs, self._feeds, self._is_plain = interface
        self._body = NamedBody.within(lambda: names().graph, ends)
        self._feed_keys = [key for key, count, _ in self._inputs for _ in range(count)]
        self._output_keys = [port.key for port in self._outputs]
        # Strings get None, as each element has to be looked at.
        self._numpy_dtypes = [
            None if x.dtype is dtypes.string else x.dtype.dtype for x in self._feeds
        ]
        self._accepted_shapes: list[set[tuple[int, ...]]] = [set() for _ in self._feeds]

    @property
    def body(self) -> "Body":
        return self._body.get()

    @cached_property
    @delaying_fork()
    def program(self) -> Program:
        return self._runtime.prepare(self._body, is_reused=True)

    @cached_property
    def _graph_call(self) -> Any:
        from tensorlet.autodiff.calls import GraphCall

        return GraphCall(self.body, self._runtime)

    def run(self, inputs: Mapping[str, Any], timeout: float | None) -> dict[str, Any]:
        arrays = list(inputs.values()) if self._is_plain else self._flatten(inputs)
        for index, value in enumerate(arrays):
            if not (
                type(value) is np.ndarray
                and value.dtype is self._numpy_dtypes[index]
                and value.shape in self._accepted_shapes[index]
            ):
                arrays[index] = self._to_array(index, value)
        try:
            results = self.program.run(arrays, timeout)
        except UnfedError as error:
            raise self._with_keys(error) from None
        return dict(zip(self._output_keys, results)) if self._is_plain else self._group(results)

    def apply(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """Like `run`, as one differentiable op on tensors."""
        from tensorlet.core.dispatch import first_symbol

        values = self._flatten(inputs)
        for index, value in enumerate(values):
            if first_symbol(value) is None:
                values[index] = self._to_array(index, value)
            elif hasattr(value, "spec"):
                self._check(index, value.spec)
        try:
            return self._group(self._graph_call(values))
        except UnfedError as error:
            raise self._with_keys(error) from None

    def _flatten(self, inputs: Mapping[str, Any]) -> list[Any]:
        values = []
        for port in self._inputs:
            value = inputs[port.key]
            if port.layout == "dense":
                values.append(value)
            elif isinstance(value, tuple | list) and len(value) == port.count:
                values += value
            else:
                raise InvalidTypeError(
                    f"input {port.key!r} is {port.layout}, so it takes a tuple of"
                    f" {port.count} arrays {_COMPONENTS.get(port.layout, '')}".rstrip()
                )
        return values

    def _group(self, results: Sequence[Any]) -> dict[str, Any]:
        remaining = iter(results)
        return {
            port.key: next(remaining)
            if port.layout == "dense"
            else tuple(islice(remaining, port.count))
            for port in self._outputs
        }

    def _to_array(self, index: int, value: Any) -> Array:
        dtype = self._feeds[index].dtype
        try:
            array = to_array(value, dtype)
        except Error as error:
            raise error.within(f"input {self._feed_keys[index]!r}") from None
        accepted = self._accepted_shapes[index]
        if array.shape not in accepted:
            self._check(index, Spec(dtype, array.shape))
            if len(accepted) >= _MOST_REMEMBERED_SHAPES:
                accepted.clear()
            accepted.add(array.shape)
        return array

    def _check(self, index: int, given: Spec) -> None:
        tensor = self._feeds[index]
        shape = tensor.shape
        if given.dtype is tensor.dtype and shapes.are_compatible(shape, given.shape):
            return
        message = f"input {self._feed_keys[index]!r} takes {tensor}, not {given}"
        if given.dtype is not tensor.dtype:
            raise InvalidTypeError(message)
        if shape and shapes.are_compatible(shape, (1, *(given.shape or ()))):
            message += ". Add a batch axis with x[None]."
        raise InvalidValueError(message)

    def _with_keys(self, error: UnfedError) -> InvalidArgumentError:
        """The same complaint in the signature's words, if they cover it."""
        missing = {
            key: spec
            for key, spec in self._names().specs("inputs").items()
            if not set(error.tensor_names).isdisjoint(_with_index(spec.components))
        }
        if sum(len(spec.components) for spec in missing.values()) != len(error.tensor_names):
            return error
        wanted = (f"{key!r} ({Spec(spec.dtype, spec.shape.dims)})" for key, spec in missing.items())
        return InvalidValueError(f"this run needs a value for {', '.join(wanted)}")


def _with_index(names: Sequence[str]) -> list[str]:
    return [name if ":" in name else f"{name}:0" for name in names]
