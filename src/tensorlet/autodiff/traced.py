"""`tl.function`: Python functions that are traced into graphs, and so compiled."""

import functools
import inspect
import types
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorlet.autodiff.calls import GraphCall
from tensorlet.core import dispatch, nest, shapes
from tensorlet.core.dispatch import Symbol
from tensorlet.core.dtypes import as_dtype
from tensorlet.core.errors import InvalidTypeError, InvalidValueError
from tensorlet.core.indexed_slices import IndexedSlices
from tensorlet.core.properties import cached_property
from tensorlet.core.resources import Lock
from tensorlet.core.spec import Spec
from tensorlet.eager.context import current_context
from tensorlet.eager.tensor import Tensor
from tensorlet.eager.variable import Variable, creations
from tensorlet.graph.body import Body
from tensorlet.graph.operation import Operation, Output
from tensorlet.graph.tracing import BodyGraph

_MOST_TRACES = 256
"""How many traces one function keeps; the oldest goes first."""


def function(func: Callable[..., Any] | None = None, input_signature: Any = None) -> Any:
    """A decorator that runs `func` once for each form of arguments, and then the graph it built.

    The form is the dtypes and shapes of tensors and arrays, and the values of other arguments.
    `input_signature`, a `tl.TensorSpec` for each argument, makes one trace serve all that fit it.
    """
    if func is None:
        return functools.partial(function, input_signature=input_signature)
    if not callable(func):
        raise InvalidTypeError(f"tl.function takes a function, not a {type(func).__name__}")
    return TracedFunction(func, input_signature)


@dataclass(frozen=True)
class _Trace:
    call: GraphCall
    structure: Any
    """What the function returned, with a class for each leaf: Tensor, IndexedSlices or NoneType."""

    def __call__(self, tensors: Sequence[Any]) -> Any:
        results = iter(self.call(tensors))

        def rebuild(kind: type) -> Any:
            if kind is IndexedSlices:
                return IndexedSlices(next(results), next(results), next(results))
            return next(results) if kind is Tensor else None

        return nest.map_leaves(rebuild, self.structure)


class TracedFunction:
    """What `tl.function` returns."""

    def __init__(self, python_function: Callable[..., Any], input_signature: Any) -> None:
        functools.update_wrapper(self, python_function, updated=())
        self.python_function = python_function
        self.input_signature = input_signature
        self._traces: dict[Hashable, _Trace] = {}
        self._lock = Lock()

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        """As a method, it keeps each instance's traces on that instance."""
        if instance is None:
            return self
        if not hasattr(instance, "__dict__"):
            return types.MethodType(self, instance)
        key = f"_traces_of_{getattr(self.python_function, '__qualname__', id(self))}"
        bound = vars(instance).get(key)
        if bound is None or bound.python_function.__self__ is not instance:
            method = types.MethodType(self.python_function, instance)
            bound = vars(instance)[key] = type(self)(method, self.input_signature)
        return bound

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.python_function, self.input_signature)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if kwargs or self.input_signature is not None:
            args, kwargs = self._bind(args, kwargs)
        arguments = nest.map_leaves(_as_argument, (args, kwargs))
        tensors = [leaf for leaf in nest.flatten(arguments) if _is_tensor(leaf)]
        if getattr(dispatch.builder_for(tensors), "is_body", False):
            # It may use the outer trace's tensors, so its ops belong in that trace.
            return self.python_function(*arguments[0], **arguments[1])

        if self.input_signature is None:
            key, specs = nest.outline(arguments, _describe), None
        else:
            key, specs = None, [_as_spec(item) for item in nest.flatten(self.input_signature)]
        trace = self._traces.get(key)
        if trace is None:
            with self._lock:
                trace = self._traces.get(key) or self._new_trace(arguments, specs)
                self._traces[key] = trace
                if len(self._traces) > _MOST_TRACES:
                    del self._traces[next(iter(self._traces))]
        return trace(tensors)

    @cached_property
    def _signature(self) -> inspect.Signature:
        return inspect.signature(self.python_function)

    def _bind(self, args: Any, kwargs: Any) -> tuple[Any, Any]:
        """The arguments by position wherever they can be, and as `input_signature` has them."""
        bound = self._signature.bind(*args, **kwargs)
        if self.input_signature is None:
            return bound.args, bound.kwargs
        if len(bound.args) < len(self.input_signature):
            bound.apply_defaults()
        elif bound.kwargs or len(bound.args) > len(self.input_signature):
            raise InvalidTypeError(f"input_signature has only {len(self.input_signature)} items")
        return _fitted(tuple(self.input_signature), bound.args[: len(self.input_signature)]), {}

    def _new_trace(self, arguments: Any, specs: Sequence[Spec] | None) -> _Trace:
        # The first call may create variables, such as an optimiser's; a later one must not.
        for _ in range(2):
            before = creations.count
            trace = _trace(self.python_function, arguments, specs)
            if creations.count == before:
                return trace
        raise InvalidValueError(
            "a traced function creates a variable on every call, but its graph would keep the "
            "first one for ever; create the variable outside"
        )


def _trace(func: Callable[..., Any], arguments: Any, specs: Sequence[Spec] | None) -> _Trace:
    graph = BodyGraph()
    declared = iter(specs or ())
    outputs: list[Output] = []

    def placeholder(leaf: Any) -> Any:
        if not _is_tensor(leaf):
            return leaf
        return graph.add_argument(next(declared, None) or leaf.spec.without_value())

    def result(leaf: Any) -> type:
        if leaf is None or isinstance(leaf, Operation):
            return types.NoneType
        if isinstance(leaf, IndexedSlices):
            outputs.extend(map(graph.convert, leaf.parts))
            return IndexedSlices
        outputs.append(graph.convert(leaf))
        return Tensor

    with graph.recording():
        args, kwargs = nest.map_leaves(placeholder, arguments)
        structure = nest.map_leaves(result, func(*args, **kwargs))
    for outer, _ in graph.captures:
        if isinstance(outer, Output):
            raise InvalidValueError(
                f"a traced function uses {outer.name!r}, a tensor of another graph or of a trace "
                "that has ended; pass it as an argument"
            )
    inputs = [*graph.arguments, *(capture.inner for capture in graph.captures)]
    body = Body(graph, inputs, outputs, graph.effects)
    captured = [capture.outer for capture in graph.captures]
    return _Trace(GraphCall(body, current_context().runtime, captured), structure)


def _as_argument(leaf: Any) -> Any:
    is_array = isinstance(leaf, np.ndarray | np.generic | IndexedSlices)
    return dispatch.convert(leaf) if is_array else leaf


def _is_tensor(leaf: Any) -> bool:
    return isinstance(leaf, Symbol) and not isinstance(leaf, Variable)


class _ByIdentity:
    """A key for an object whose `==` is no guide. It keeps the object, and so its id."""

    def __init__(self, item: Any) -> None:
        self.item = item

    def __hash__(self) -> int:
        return id(self.item)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _ByIdentity) and other.item is self.item


def _describe(leaf: Any) -> Hashable:
    if _is_tensor(leaf):
        return leaf.dtype.enum, leaf.spec.shape
    if isinstance(leaf, float):
        return float, leaf.hex()  # Tells the zeros apart, and NaN is equal to itself.
    if isinstance(leaf, Variable) or not isinstance(leaf, Hashable):
        return _ByIdentity(leaf)
    return type(leaf), leaf


def _as_spec(declared: Any) -> Spec:
    if not (hasattr(declared, "dtype") and hasattr(declared, "shape")):
        raise InvalidTypeError(f"input_signature holds tl.TensorSpecs, not {declared!r}")
    return Spec(as_dtype(declared.dtype), shapes.as_shape(declared.shape))


def _fitted(declared: Any, value: Any) -> Any:
    """`value` as tensors in the structure of `declared`, each checked against its spec."""
    if isinstance(declared, dict):
        if not isinstance(value, dict) or value.keys() != declared.keys():
            raise InvalidTypeError(f"input_signature asks for a dict with keys {list(declared)}")
        return {key: _fitted(item, value[key]) for key, item in declared.items()}
    if isinstance(declared, list | tuple):
        if not isinstance(value, list | tuple) or len(value) != len(declared):
            raise InvalidTypeError(f"input_signature asks for {len(declared)} items")
        return nest.pack_as(declared, nest.flatten(list(map(_fitted, declared, value))))
    spec = _as_spec(declared)
    tensor = dispatch.convert(value, spec.dtype)
    if tensor.dtype is not spec.dtype or not shapes.are_compatible(tensor.spec.shape, spec.shape):
        raise InvalidTypeError(f"input_signature asks for {spec}, but got {tensor.spec}")
    return tensor
