"""TensorFlow 1's default graph, and the functions that act on it."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from tensorlet.compat._graphs import Graph, as_name
from tensorlet.core import dispatch, nest
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import (
    FailedPreconditionError,
    InvalidTypeError,
    InvalidValueError,
    listing,
)
from tensorlet.lite.errors import also
from tensorlet.models.objects import tensors


class _Mode:
    """What TensorFlow keeps in globals."""

    def __init__(self) -> None:
        self.is_eager = True
        self.graph = Graph()


mode = _Mode()


def disable_eager_execution() -> None:
    """From now on, ops become nodes of the default graph."""
    mode.is_eager = False


def enable_eager_execution(*args: Any, **kwargs: Any) -> None:
    mode.is_eager = True


def executing_eagerly() -> bool:
    return dispatch.state.graphs[-1] is None if dispatch.state.graphs else mode.is_eager


def executing_eagerly_outside_functions() -> bool:
    return mode.is_eager and all(graph is None or graph.is_body for graph in dispatch.state.graphs)


def inside_function() -> bool:
    return bool(get_default_graph().is_body)


def get_current_name_scope() -> str:
    graph = get_default_graph()
    return graph.get_name_scope() if isinstance(graph, Graph) else ""


def get_default_graph() -> Any:
    """The graph of the innermost `as_default` block or trace, or else the global one."""
    innermost = dispatch.state.graphs[-1] if dispatch.state.graphs else None
    return mode.graph if innermost is None else Graph.adopt(innermost)


def init_scope() -> AbstractContextManager[Any]:
    """The ops of this block happen outside all traces: at once, or in the graph around them."""
    outer = [graph for graph in dispatch.state.graphs if graph is None or not graph.is_body]
    return dispatch.isolated(outer[-1] if outer else None if mode.is_eager else mode.graph)


def outside_traces(value: Any) -> Any:
    """The value of a trace's tensor, for use in an `init_scope`."""
    if not getattr(getattr(value, "graph", None), "is_body", False):
        return value
    if value.spec.value is None:
        raise InvalidValueError(f"{value.name!r} has no value yet; make it outside the function")
    return value.spec.value


def reset_default_graph() -> None:
    if dispatch.state.graphs:
        message = "the default graph cannot be reset inside a `with graph.as_default()` block"
        raise also(AssertionError, FailedPreconditionError(message))
    mode.graph = Graph()


def name_scope(
    name: str | None, default_name: str | None = None, *args: Any, **kwargs: Any
) -> AbstractContextManager[str]:
    graph, name = get_default_graph(), default_name if name is None else name
    return graph.name_scope(name) if isinstance(graph, Graph) else nullcontext(f"{name}/")


def control_dependencies(control_inputs: Iterable[Any] | None) -> AbstractContextManager[None]:
    graph = get_default_graph()
    if not isinstance(graph, Graph):
        return nullcontext()  # A trace keeps its effects in order by itself.
    return graph.control_dependencies(control_inputs and _not_yet_run(control_inputs))


def _not_yet_run(items: Any) -> list[Any]:
    """Eager ops have run already, and return None if they have no result."""
    return [item for item in nest.flatten(items) if getattr(item, "graph", None) is not None]


def add_to_collection(name: str, value: Any) -> None:
    get_default_graph().add_to_collection(name, value)


def add_to_collections(names: str | Iterable[str], value: Any) -> None:
    for name in [names] if isinstance(names, str) else set(names):
        add_to_collection(name, value)


def get_collection(key: str, scope: str | None = None) -> list[Any]:
    return get_default_graph().get_collection(key, scope)


def get_collection_ref(key: str) -> list[Any]:
    return get_default_graph().get_collection_ref(key)


def placeholder(dtype: Any, shape: Any = None, name: str | None = None) -> Any:
    """An input of the default graph. As in TensorFlow 1, it needs no `disable_eager_execution`."""
    return get_default_graph().placeholder(dtype, shape, name=name)


def placeholder_with_default(input: Any, shape: Any, name: str | None = None) -> Any:
    with get_default_graph().as_default():
        return raw.PlaceholderWithDefault(input, shape=shape, name=name)


def group(*inputs: Any, name: str | None = None) -> Any:
    """An operation that runs all of these."""
    graph = get_default_graph()
    waited_for = [getattr(item, "snapshot", item) for item in _not_yet_run(inputs)]
    graph = waited_for[0].graph if waited_for else graph
    return graph.add_operation("NoOp", name=name or "group_deps", control_inputs=waited_for)


def no_op(name: str | None = None) -> Any:
    return group(name=name or "NoOp")


def import_graph_def(
    graph_def: Any,
    input_map: Mapping[str, Any] | None = None,
    return_elements: Sequence[str] | None = None,
    name: str | None = None,
    op_dict: Any = None,
    producer_op_list: Any = None,
) -> list[Any] | None:
    """Adds a GraphDef to the default graph, under the prefix `import` unless `name` is given."""
    with name_scope(name, "import") as prefix:
        return import_under(prefix, graph_def, input_map, return_elements)


def import_under(
    prefix: str,
    graph_def: Any,
    input_map: Mapping[str, Any] | None,
    return_elements: Sequence[str] | None = None,
) -> list[Any] | None:
    if isinstance(return_elements, str):
        raise InvalidTypeError(f"return_elements is a list of names, not {return_elements!r}")
    graph = get_default_graph()
    wanted = [as_name(item) for item in return_elements or ()]
    with graph.transaction():
        result = graph.import_graph_def(
            graph_def,
            prefix=prefix.strip("/"),
            input_map={as_name(key): value for key, value in (input_map or {}).items()},
            return_outputs=[item for item in wanted if ":" in item],
            return_operations=[item for item in wanted if ":" not in item],
            uniquify_names=True,
        )
        if unused := result.unused_input_map_keys:
            raise InvalidValueError(f"input_map names what the GraphDef lacks: {listing(unused)}")
    outputs, nodes = iter(result.outputs), iter(result.operations)
    elements = [next(outputs if ":" in item else nodes) for item in wanted]
    return None if return_elements is None else tensors.as_tensorflow(elements)
