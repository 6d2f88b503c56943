"""A part of a graph that may not have been built yet."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from tensorlet.graph.body import Body
    from tensorlet.graph.graph import Graph


class Ends(NamedTuple):
    """The names of a body's inputs, outputs and targets."""

    inputs: Sequence[str]
    outputs: Sequence[str]
    targets: Sequence[str]


class NamedBody(NamedTuple):
    ends: Ends
    get: "Callable[[], Body]"

    @classmethod
    def of(cls, body: "Body") -> "NamedBody":
        parts = body.inputs, body.outputs, body.targets
        return cls(Ends(*([item.name for item in part] for part in parts)), lambda: body)

    @classmethod
    def within(cls, get_graph: "Callable[[], Graph]", ends: Ends) -> "NamedBody":
        def get() -> "Body":
            from tensorlet.graph.body import Body

            graph = get_graph()
            inputs, outputs = (list(map(graph.output, names)) for names in ends[:2])
            return Body(graph, inputs, outputs, list(map(graph.operation, ends.targets)))

        return cls(ends, get)
