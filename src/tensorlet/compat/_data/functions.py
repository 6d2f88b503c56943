"""The Python functions that `map` and its like take, traced into functions of graphs."""

from collections.abc import Callable
from typing import Any, NamedTuple

from tensorlet.compat._autograph.conversion import converted
from tensorlet.compat._data import structure
from tensorlet.core import dispatch
from tensorlet.core.errors import InvalidTypeError
from tensorlet.graph.function import Function
from tensorlet.graph.tracing import BodyGraph, fresh_name


class Traced(NamedTuple):
    function: Function
    captured: list[Any]
    specs: Any
    """Those of its result."""


def trace(func: Callable[..., Any], specs: Any, like: Any = None) -> Traced:
    """Calls `func` on an element of `specs`; a plain tuple is spread over its parameters.

    Plain values in its result take the dtypes of `like`.
    """
    if not callable(func):
        raise InvalidTypeError(f"expected a function, not a {type(func).__name__}")
    graph = BodyGraph(dispatch.state.graphs[-1] if dispatch.state.graphs else None)
    with graph.recording():
        flat = [graph.add_argument(spec) for spec in structure.flat_specs(specs)]
        element = structure.decode(specs, flat)
        func = converted(func)
        result = func(*element) if type(specs) is tuple else func(element)
        tensors, found = structure.encode(tuple(result) if type(result) is list else result, like)
    function = graph.finish(fresh_name("dataset_function"), tensors)
    return Traced(function, [capture.outer for capture in graph.captures], found)


def trace_with_state(
    func: Callable[..., Any], state_specs: Any, element_specs: Any, *, has_output: bool
) -> tuple[Traced, Any]:
    """For `func(state, element)`, which may change the shapes of its state. Also gives those."""

    def step(state: Any, element: Any) -> Any:
        result = converted(func)(state, element)
        if has_output and not (isinstance(result, tuple | list) and len(result) == 2):
            raise InvalidTypeError("the function of scan must return a new state and an element")
        new_state, output = result if has_output else (result, ())
        values = structure.leaves_like(state_specs, new_state)
        typed = map(structure.as_leaf, values, structure.leaves(state_specs))
        return structure.pack(state_specs, typed), output

    while True:
        traced = trace(step, (state_specs, element_specs))
        assumed, state_specs = state_specs, structure.relaxed(state_specs, traced.specs[0])
        if assumed == state_specs:
            return traced, state_specs
