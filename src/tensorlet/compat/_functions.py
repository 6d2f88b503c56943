"""`tf.function`, and `wrap_function` for running TensorFlow 1 graphs eagerly."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensorlet.autodiff.traced import TracedFunction
from tensorlet.compat import _config
from tensorlet.compat._graphs import Graph
from tensorlet.compat._variables import global_variables_initializer
from tensorlet.core import dispatch, nest
from tensorlet.core.errors import InvalidTypeError
from tensorlet.models.objects import pruning
from tensorlet.models.objects.functions import ConcreteFunction
from tensorlet.models.objects.structures import TensorSpec
from tensorlet.models.objects.tensors import as_tensorflow
from tensorlet.runtime.runtime import Runtime


class _NeedsValuesError(Exception):
    """The function cannot be traced."""


class Function(TracedFunction):
    """Where TensorFlow would rewrite an `if` or a loop on tensors, this runs the Python itself."""

    _runs_eagerly = False

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if not self._runs_eagerly:
            try:
                return as_tensorflow(super().__call__(*args, **kwargs))
            except _NeedsValuesError:
                self._runs_eagerly = True
        args, kwargs = nest.map_leaves(_array_as_tensor, self._bind(args, kwargs))
        return as_tensorflow(self.python_function(*args, **kwargs))

    def get_concrete_function(self, /, *args: Any, **kwargs: Any) -> "Function":
        """The function for tensors like these, which may be TensorSpecs."""
        if not args and not kwargs:
            return self
        bound = self._signature.bind(*args, **kwargs)
        takes_tensor = {
            name: all(hasattr(leaf, "dtype") for leaf in nest.flatten(value))
            for name, value in bound.arguments.items()
        }
        fixed = {name: bound.arguments[name] for name in takes_tensor if not takes_tensor[name]}
        if fixed or bound.kwargs:
            return Function(functools.partial(self.python_function, **fixed), None)
        specs = nest.map_leaves(lambda leaf: TensorSpec(leaf.shape, leaf.dtype), bound.args)
        return Function(self.python_function, specs)

    def _new_trace(self, *arguments: Any) -> Any:
        try:
            return super()._new_trace(*arguments)
        except TypeError:
            # If the fault is another than a tensor used as a Python value, it will come again.
            raise _NeedsValuesError from None


def _array_as_tensor(leaf: Any) -> Any:
    return dispatch.convert(leaf) if isinstance(leaf, np.ndarray | np.generic) else leaf


def function(func: Any = None, input_signature: Any = None, **hints: Any) -> Any:
    """A decorator that traces a function into a graph. Hints such as `jit_compile` are ignored."""
    if func is None:
        return functools.partial(function, input_signature=input_signature)
    if not callable(func):
        raise InvalidTypeError(f"tf.function takes a function, not a {type(func).__name__}")

    @functools.wraps(func, updated=())
    def with_tensorflow_arguments(*args: Any, **kwargs: Any) -> Any:
        return func(*as_tensorflow(args), **as_tensorflow(kwargs))

    return Function(with_tensorflow_arguments, input_signature)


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
