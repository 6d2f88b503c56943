"""Which tensors carry a mask while a model is translated."""

from typing import Any

from tensorlet.core import nest
from tensorlet.graph.operation import Output


class Masks:
    """Keras hangs a mask on a tensor object, and a later layer may change it there.

    A layer that returns its argument, as dropout does, returns that same object. Here each result
    has a node of its own, for its name, so aliases record which nodes stand for one object.
    """

    def __init__(self) -> None:
        self._masks: dict[Output, Output | None] = {}
        self._originals: dict[Output, Output] = {}
        self.of_ragged: set[Output] = set()
        """The masks that mark the padding of what Keras holds as a ragged tensor."""

    def get(self, x: Any) -> Any:
        return self._masks.get(self._originals.get(x, x)) if isinstance(x, Output) else None

    def get_all(self, structure: Any) -> Any:
        return nest.map_leaves(self.get, structure)

    def set(self, x: Output, mask: Output | None) -> None:
        self._masks[self._originals.get(x, x)] = mask

    def add_alias(self, alias: Output, x: Output) -> None:
        self._originals[alias] = self._originals.get(x, x)
