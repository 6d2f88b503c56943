"""Reads what a user hands to a Session: feeds, fetches, targets and the config."""

from collections.abc import Iterable, Mapping
from typing import Any

from tensorlet.core import proto, shapes
from tensorlet.core.conversion import to_array
from tensorlet.core.errors import Error, InvalidTypeError, InvalidValueError
from tensorlet.core.spec import Array
from tensorlet.graph.graph import Graph
from tensorlet.graph.operation import Operation, Output


class Feed:
    """A tensor that a run is given."""

    __slots__ = ("_is_shape_binding", "tensor")

    def __init__(self, tensor: Output) -> None:
        self.tensor = tensor
        # Nodes that were built here may rely on any inferred shape; those of a file, on none.
        self._is_shape_binding = tensor.op.type.startswith("Placeholder") or (
            tensor.graph.checks_shapes and not tensor.is_ref
        )

    def convert(self, value: Any) -> Array:
        tensor = self.tensor
        try:
            array = to_array(value, tensor.dtype)
        except Error as error:
            raise error.within(f"the value for {tensor.name!r}") from None
        if self._is_shape_binding and not shapes.are_compatible(tensor.spec.shape, array.shape):
            raise InvalidValueError(
                f"{tensor.name!r} takes {tensor.spec}, but its value has shape "
                f"{shapes.describe(array.shape)}"
            )
        return array


def find_feeds(graph: Graph, keys: Iterable[Any]) -> list[Feed]:
    feeds: dict[Output, Feed] = {}
    for key in keys:
        tensor = fetched(graph, key)
        if isinstance(tensor, Operation):
            raise InvalidValueError(f"{tensor.type} {tensor.name!r} has no output to feed")
        if tensor in feeds:
            raise InvalidValueError(f"{tensor.name!r} is fed twice")
        feeds[tensor] = Feed(tensor)
    return list(feeds.values())


def fetched(graph: Graph, item: Any) -> Output | Operation:
    """The tensor that a fetch stands for; or the operation, if that has no output."""
    found = _find(graph, item)
    return found.outputs[0] if isinstance(found, Operation) and found.outputs else found


def find_target(graph: Graph, item: Any) -> Operation:
    found = _find(graph, item.removeprefix("^") if isinstance(item, str) else item)
    return found.op if isinstance(found, Output) else found


def _find(graph: Graph, item: Any) -> Output | Operation:
    if isinstance(item, str):
        return graph.operation(item) if item in graph else graph.output(item)
    if not isinstance(item, Output | Operation):
        raise InvalidTypeError(
            f"expected a tensor or an operation of the graph, or a name, not {type(item).__name__}"
        )
    if item.graph is not graph:
        raise InvalidValueError(f"{item.name!r} belongs to another graph than the session's")
    return item


def read_config(config: Any) -> Any:
    """A ConfigProto from a message, its bytes, a dict or JSON text."""
    if not isinstance(config, str | Mapping):
        return proto.coerce(proto.ConfigProto, config)
    from google.protobuf import json_format

    try:
        if isinstance(config, str):
            return json_format.Parse(config, proto.ConfigProto())
        return json_format.ParseDict(dict(config), proto.ConfigProto())
    except (json_format.ParseError, TypeError) as error:
        raise InvalidValueError(f"config is not a ConfigProto: {error}") from None
