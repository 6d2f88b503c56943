"""`tf.function`, and `wrap_function` for running TensorFlow 1 graphs eagerly."""

import functools
import inspect
import types
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tensorlet.autodiff import traced
from tensorlet.compat import _config, _default_graph
from tensorlet.compat._autograph.conversion import converted
from tensorlet.compat._graphs import Graph
from tensorlet.compat._variables import global_variables_initializer
from tensorlet.core import dispatch, nest
from tensorlet.core.errors import InvalidTypeError, InvalidValueError
from tensorlet.core.indexed_slices import IndexedSlices
from tensorlet.core.properties import cached_property
from tensorlet.core.resources import Lock
from tensorlet.core.spec import Spec
from tensorlet.eager.context import current_context
from tensorlet.eager.variable import Variable, creations
from tensorlet.graph.body import Body
from tensorlet.graph.operation import Operation, Output
from tensorlet.graph.tracing import BodyGraph
from tensorlet.models.objects import pruning
from tensorlet.models.objects.arguments import Parameters
from tensorlet.models.objects.composites import (
    CompositeSpec,
    RaggedTensor,
    SparseTensor,
    composite_spec,
)
from tensorlet.models.objects.functions import ConcreteFunction, Trace
from tensorlet.models.objects.sparse import Composite
from tensorlet.models.objects.structures import TensorSpec
from tensorlet.models.objects.tensors import EagerTensor, as_tensorflow
from tensorlet.runtime.runtime import Runtime

_MOST_TRACES = 256

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


class MisuseError(InvalidValueError):
    """Running the function eagerly would only hide this."""


@dataclass(frozen=True, repr=False)
class _HandleSpec(CompositeSpec):
    """What a function declares of a dataset, an iterator, a TensorArray or a sparse gradient."""

    description: str = ""
    parts: tuple[TensorSpec, ...] = ()
    rebuild: Any = field(default=None, compare=False)

    @property
    def component_count(self) -> int:
        return len(self.parts)

    @property
    def component_specs(self) -> list[Spec]:
        return [Spec(part.dtype, part.shape.dims) for part in self.parts]

    def assemble(self, components: list[Any]) -> Any:
        return self.rebuild(components)

    def is_compatible_with(self, value: Any) -> bool:
        return spec_of(value) == self

    def __repr__(self) -> str:
        return f"{self.value_type.__name__}({self.description})"


def _components(leaf: Any) -> Sequence[Any]:
    if isinstance(leaf, Composite):
        return leaf.components
    if isinstance(leaf, IndexedSlices):
        return leaf.parts
    return [leaf] if isinstance(leaf, dispatch.Symbol) and not isinstance(leaf, Variable) else ()


def spec_of(leaf: Any) -> Any:
    """What a trace assumes of an argument. Anything that is not made of tensors stays itself."""
    if isinstance(leaf, RaggedTensor | SparseTensor):
        return composite_spec(leaf)
    parts = tuple(TensorSpec(x.shape, x.dtype) for x in _components(leaf))
    if isinstance(leaf, IndexedSlices):
        return _HandleSpec(type(leaf), leaf.shape, leaf.dtype, parts=parts, rebuild=_as_slices)  # type: ignore[arg-type]
    if isinstance(leaf, Composite):
        description = repr(getattr(leaf, "element_spec", None) or leaf.element_shape)  # type: ignore[attr-defined]
        rebuild = leaf.with_components([None] * len(parts)).with_components
        first = parts[0].shape, getattr(leaf, "dtype", parts[0].dtype)
        kind: Any = type(leaf)
        return _HandleSpec(kind, *first, description=description, parts=parts, rebuild=rebuild)
    return parts[0] if parts else leaf


def _as_slices(parts: Sequence[Any]) -> IndexedSlices:
    return IndexedSlices(*parts)


def _key_of(leaf: Any) -> Hashable:
    if isinstance(leaf, TensorSpec):
        return leaf.dtype.enum, leaf.shape.dims
    if isinstance(leaf, dispatch.Wrapper):
        return traced._ByIdentity(leaf)
    if isinstance(leaf, dispatch.Symbol) and not isinstance(leaf, Variable):
        return leaf.dtype.enum, leaf.spec.shape  # type: ignore[attr-defined]
    return traced._describe(spec_of(leaf) if isinstance(leaf, Composite) else leaf)


def _as_argument(leaf: Any) -> Any:
    is_array = isinstance(leaf, np.ndarray | np.generic | IndexedSlices)
    return as_tensorflow(dispatch.convert(leaf)) if is_array else leaf


def _fitted(declared: Any, value: Any) -> Any:
    """`value` as `input_signature` has it."""
    if isinstance(declared, dict | list | tuple):
        is_dict = isinstance(declared, dict)
        if not isinstance(value, dict if is_dict else list | tuple) or len(value) != len(declared):
            raise InvalidTypeError(f"input_signature asks for {declared}, but got {value!r}")
        if is_dict:
            return {key: _fitted(item, value.get(key)) for key, item in declared.items()}  # type: ignore[union-attr]
        return nest.pack_as(declared, nest.flatten(list(map(_fitted, declared, value))))
    if not isinstance(value, TensorSpec | CompositeSpec | Composite):
        value = dispatch.convert(value, declared.dtype)
    if not declared.is_compatible_with(value):
        raise InvalidTypeError(f"input_signature asks for {declared}, but got {spec_of(value)}")
    return value


def trace(func: Callable[..., Any], signature: Arguments) -> Trace:
    """Calls `func` with a placeholder for each spec among the arguments."""
    graph = BodyGraph()

    def placeholder(leaf: Any) -> Any:
        if isinstance(leaf, CompositeSpec):
            return leaf.assemble([graph.add_argument(spec) for spec in leaf.component_specs])
        if isinstance(leaf, TensorSpec):
            return graph.add_argument(Spec(leaf.dtype, leaf.shape.dims), leaf.name or "argument")
        return leaf

    def as_result(leaf: Any) -> Any:
        if leaf is None or isinstance(leaf, Operation):
            return None
        return leaf if isinstance(leaf, Composite | IndexedSlices) else graph.convert(leaf)

    with graph.recording():
        args, kwargs = as_tensorflow(nest.map_leaves(placeholder, signature))
        results = nest.map_leaves(as_result, func(*args, **kwargs))
        outputs = [graph.convert(x) for leaf in nest.flatten(results) for x in _components(leaf)]
    for outer, _ in graph.captures:
        if isinstance(outer, Output):
            raise InvalidValueError(
                f"a traced function uses {outer.name!r}, a tensor of another graph or of a trace "
                "that has ended; pass it as an argument"
            )
    inputs = [*graph.arguments, *(capture.inner for capture in graph.captures)]
    captured = [capture.outer for capture in graph.captures]
    body = Body(graph, inputs, outputs, graph.effects)
    specs = nest.map_leaves(spec_of, results)
    return Trace(body, current_context().runtime, signature, specs, captured)


class Function:
    """What `tf.function` gives. One that cannot be traced runs eagerly."""

    def __init__(
        self,
        python_function: Callable[..., Any],
        input_signature: Any = None,
        autograph: bool = True,
    ) -> None:
        functools.update_wrapper(self, python_function, updated=())
        self.python_function = python_function
        self.input_signature = None if input_signature is None else tuple(input_signature)
        self.name = getattr(python_function, "__name__", type(python_function).__name__)
        self._autograph = autograph
        self._traces: dict[Hashable, ConcreteFunction] = {}
        self._untraced: dict[Hashable, Arguments] = {}
        """The forms of the calls that left no trace here, which a SavedModel has to offer too."""
        self._by_tensors: dict[Hashable, Trace] = {}
        """The traces of calls on nothing but tensors, which are found without binding those."""
        self._runs_eagerly = False
        self._lock = Lock()

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        """As a method, it keeps each instance's traces on that instance."""
        if instance is None:
            return self
        method = types.MethodType(self.python_function, instance)
        if not hasattr(instance, "__dict__"):
            return Function(method, self.input_signature, self._autograph)
        key = f"{BOUND_PREFIX}{getattr(self.python_function, '__qualname__', id(self))}"
        bound = vars(instance).get(key)
        if bound is None or bound.python_function.__self__ is not instance:
            bound = vars(instance)[key] = Function(method, self.input_signature, self._autograph)
        return bound

    def __reduce__(self) -> tuple[Any, ...]:
        return Function, (self.python_function, self.input_signature, self._autograph)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        key = None
        if not kwargs and all(type(x) is EagerTensor for x in args):
            key = tuple([(x.dtype.enum, x.array.shape) for x in args])
            known = self._by_tensors.get(key)
            if known is not None and _default_graph.executing_eagerly() and self._may_trace:
                return known.run(args)
        given, arguments = args, self._bind(args, kwargs)
        args, kwargs = arguments
        if not _default_graph.executing_eagerly():
            self._note_call(arguments)
            if getattr(_default_graph.get_default_graph(), "is_body", False):
                # It may use the outer trace's tensors, so its ops belong in that trace.
                return self._staged(*args, **kwargs)
            with _default_graph.get_default_graph().as_default():
                return self._run(self._concrete(arguments), arguments)
        if not self._may_trace:
            return self._call_eagerly(arguments)
        try:
            concrete = self._concrete(arguments)
        except MisuseError:
            raise
        except Exception:
            # If the fault is another than a tensor used as a Python value, it will come again.
            concrete = None
        if concrete is not None:
            if key is not None and not kwargs and list(map(id, args)) == list(map(id, given)):
                if len(self._by_tensors) >= _MOST_TRACES:
                    self._by_tensors.clear()
                self._by_tensors[key] = concrete.trace
            return self._run(concrete, arguments)
        result = self._call_eagerly(arguments)
        self._runs_eagerly = True
        self._note_call(arguments)
        return result

    @property
    def _may_trace(self) -> bool:
        return not (self._runs_eagerly or _config.settings.runs_functions_eagerly)

    def _note_call(self, arguments: Arguments) -> None:
        signature = self._signature_of(arguments)
        self._untraced[nest.outline(signature, _key_of)] = signature

    def _run(self, concrete: ConcreteFunction, arguments: Arguments) -> Any:
        return concrete.trace.run(
            [x for leaf in nest.flatten(arguments) for x in _components(leaf)]
        )

    def _call_eagerly(self, arguments: Arguments) -> Any:
        args, kwargs = as_tensorflow(arguments)
        return as_tensorflow(self.python_function(*args, **kwargs))

    @property
    def _staged(self) -> Callable[..., Any]:
        return converted(self.python_function) if self._autograph else self.python_function

    @cached_property
    def _python_signature(self) -> inspect.Signature:
        return inspect.signature(self.python_function)

    @cached_property
    def parameters(self) -> Parameters:
        by_kind: dict[Any, list[str]] = {}
        for item in self._python_signature.parameters.values():
            by_kind.setdefault(max(item.kind, item.POSITIONAL_OR_KEYWORD), []).append(item.name)
        kinds = inspect.Parameter
        items = self._python_signature.parameters.values()
        return Parameters(
            by_kind.get(kinds.POSITIONAL_OR_KEYWORD, []),
            by_kind.get(kinds.KEYWORD_ONLY, []),
            {item.name: item.default for item in items if item.default is not item.empty},
            kinds.VAR_POSITIONAL in by_kind,
            kinds.VAR_KEYWORD in by_kind,
        )

    def _bind(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Arguments:
        """The arguments with their defaults, by position wherever they can be."""
        bound = self._python_signature.bind(*args, **kwargs)
        bound.apply_defaults()
        args, kwargs, declared = bound.args, bound.kwargs, self.input_signature or ()
        rest = nest.map_leaves(_as_argument, (args[len(declared) :], kwargs))
        return (*_fitted(declared, args[: len(declared)]), *rest[0]), rest[1]

    def _signature_of(self, arguments: Arguments) -> Arguments:
        args, kwargs = nest.map_leaves(spec_of, arguments)
        declared = self.input_signature or ()
        names = [*self.parameters.positional, *[None] * len(args)]
        args = tuple(map(_named, [*declared, *args[len(declared) :]], names))
        return args, {name: _named(value, name) for name, value in kwargs.items()}

    def _concrete(self, arguments: Arguments) -> ConcreteFunction:
        args, kwargs = arguments
        key = nest.outline((args[len(self.input_signature or ()) :], kwargs), _key_of)
        if (concrete := self._traces.get(key)) is None:
            with self._lock:
                concrete = self._traces.get(key) or self._new_trace(self._signature_of(arguments))
                self._traces[key] = concrete
                if len(self._traces) > _MOST_TRACES:
                    del self._traces[next(iter(self._traces))]
                    self._by_tensors.clear()
        return concrete

    def _new_trace(self, signature: Arguments) -> ConcreteFunction:
        # The first call may create variables, such as an optimiser's; a later one must not.
        for _ in range(2):
            before = creations.count
            made = trace(self._staged, signature)
            if creations.count == before:
                return ConcreteFunction(self.name, lambda: made, self.parameters)  # noqa: B023
        raise MisuseError(
            "a tf.function creates a variable on every call, but its graph would keep the first "
            "one for ever; create the variable outside, or only on the first call"
        )

    def get_concrete_function(self, /, *args: Any, **kwargs: Any) -> ConcreteFunction:
        """The trace for these arguments, which may be TensorSpecs."""
        args = args or (() if kwargs else self.input_signature or ())
        with dispatch.isolated(None):
            return self._concrete(self._bind(args, kwargs))

    @property
    def concrete_functions(self) -> list[ConcreteFunction]:
        """A trace for its input signature, or else for each form in which it has been called."""
        if self.input_signature is not None:
            return [self.get_concrete_function()]
        for signature in list(self._untraced.values()):
            self._concrete(signature)
        return list(self._traces.values())

    def experimental_get_tracing_count(self) -> int:
        return len(self._traces)

    def pretty_printed_concrete_signatures(self, verbose: bool = True) -> str:
        return "\n".join(item.pretty_printed_signature() for item in self.concrete_functions)


BOUND_PREFIX = "_traces_of_"
"""Begins the attributes in which an object keeps the traces of its methods."""


def _named(spec: Any, name: str | None) -> Any:
    is_unnamed = type(spec) is TensorSpec and not spec.name
    return TensorSpec(spec.shape, spec.dtype, name) if is_unnamed else spec


def function(
    func: Any = None, input_signature: Any = None, autograph: bool = True, **hints: Any
) -> Any:
    """A decorator that traces a function into a graph. Hints such as `jit_compile` are ignored."""
    if func is None:
        return functools.partial(function, input_signature=input_signature, autograph=autograph)
    if not callable(func):
        raise InvalidTypeError(f"tf.function takes a function, not a {type(func).__name__}")
    return Function(func, input_signature, autograph)


def wrap_function(
    fn: Callable[..., Any], signature: Sequence[Any], name: str | None = None
) -> ConcreteFunction:
    """Runs graph-building code once. The result can be called, and `prune` gives its parts."""
    graph, runtime = Graph(), Runtime(threads=_config.settings.threads)
    feeds = []

    def placeholder(spec: Any) -> Any:
        if not isinstance(spec, TensorSpec):
            return spec
        feeds.append(graph.placeholder(spec.dtype, spec.shape, name=spec.name))
        return feeds[-1]

    with dispatch.isolated(graph):
        fetches = fn(*nest.map_leaves(placeholder, list(signature)))
        initializer = global_variables_initializer() if graph.get_collection("variables") else None
    prune = functools.partial(pruning.prune, graph, runtime)
    if initializer is not None:
        with dispatch.isolated(None):
            prune([], initializer)()
    wrapped: Any = prune(feeds, fetches, name or "wrapped")
    wrapped.prune = prune
    return wrapped
