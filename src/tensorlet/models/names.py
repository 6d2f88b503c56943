"""Turns the names in a call of a model into tensors of its graph."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tensorlet.core.dataclasses import dataclass
from tensorlet.core.errors import (
    Error,
    InvalidTypeError,
    InvalidValueError,
    listing,
    suggest,
)
from tensorlet.core.spec import Spec
from tensorlet.graph.named_body import Ends
from tensorlet.graph.operation import Operation, Output
from tensorlet.models.calls import Group, Interface, UnknownNameError
from tensorlet.models.loaded import LoadedModel
from tensorlet.models.savers import node_named
from tensorlet.models.signatures import Signature, TensorSpec

_PLACEHOLDERS = ("Placeholder", "PlaceholderV2", "PlaceholderWithDefault")


@dataclass(frozen=True)
class Port:
    """One input or output of a call, under the name by which it was asked for."""

    key: str
    tensors: tuple[Output, ...]
    layout: str = "dense"
    is_signature_key: bool = False


class Names:
    """Looks up signature keys first, then the file's names for tensors, then the graph's."""

    def __init__(self, model: LoadedModel, signature: Callable[[], Signature | None]) -> None:
        self.graph = model.graph
        self._model = model
        self._signature = signature

    def port(self, key: Any, side: str) -> Port:
        """`side` is "inputs" or "outputs"."""
        if isinstance(key, Output) and key.graph is self.graph:
            return Port(key, (key,))  # type: ignore[arg-type]
        if not isinstance(key, str):
            raise InvalidTypeError(f"{side} are named by strings, not by {key!r}")
        # Without signatures the keys are tensor names, and working them out costs time.
        spec = self.specs(side).get(key) if self._model.signatures else None
        tensor = self._tensor(key) if spec is None else None
        if tensor is not None:
            return Port(key, (tensor,))
        spec = spec or self.specs(side).get(key)
        if spec is None:
            raise self._unknown(key, side)
        return self.port_of(key, spec)

    def port_of(self, key: str, spec: TensorSpec) -> Port:
        tensors = tuple(map(self.graph.output, spec.components))
        return Port(key, tensors, spec.layout, is_signature_key=True)

    def specs(self, side: str) -> Mapping[str, TensorSpec]:
        return getattr(self._signature(), side, {})

    def node(self, name: Any) -> Operation:
        if isinstance(name, Operation) and name.graph is self.graph:
            return name
        if not isinstance(name, str):
            raise InvalidTypeError(f"targets are named by strings, not by {name!r}")
        return node_named(self.graph, name)

    def _tensor(self, name: str) -> Output | None:
        graph, aliases = self.graph, self._model.aliases
        for spelling in name, f"{name}:0", name.removesuffix(":0"):
            if spelling in aliases:
                return graph.output(aliases[spelling])
        if name in graph or name.rpartition(":")[0] in graph:
            return graph.output(name)
        return None

    def _unknown(self, key: str, side: str) -> Error:
        keys = list(self.specs(side))
        tensors = [*self._model.aliases, *(op.name for op in self.graph.nodes)]
        message = f"the model has no {side[:-1]} or tensor {key!r}."
        message += suggest(key, keys) or suggest(key, tensors)
        if self._signature() is None:
            choices = listing(self._model.signatures)
            return UnknownNameError(f"{message} Keys need signature=, one of {choices}.")
        return UnknownNameError(f"{message} Its {side} are {listing(keys)}.")


def interface_of(
    given: Sequence[Port], outputs: Sequence[Port], targets: Sequence[Operation]
) -> Interface:
    inputs = _without_shadowed(given)
    feeds, fetches = ([x for port in side for x in port.tensors] for side in (inputs, outputs))
    return Interface(
        Ends(*([item.name for item in items] for items in (feeds, fetches, targets))),
        [Group(port.key, len(port.tensors), port.layout) for port in inputs],
        [Group(port.key, len(port.tensors), port.layout) for port in outputs],
        [
            Spec(x.dtype, x.op.attrs["shape"].dims if x.op.type in _PLACEHOLDERS else None)
            for x in feeds
        ],
        len(inputs) == len(given) and all(x.layout == "dense" for x in (*given, *outputs)),
    )


def _without_shadowed(inputs: Sequence[Port]) -> list[Port]:
    """Where a signature has two keys for one tensor the later value wins, as in TensorFlow."""
    by_tensors: dict[tuple[Output, ...], Port] = {}
    for port in inputs:
        earlier = by_tensors.get(port.tensors)
        if earlier is not None and not (earlier.is_signature_key and port.is_signature_key):
            raise InvalidValueError(f"{earlier.key!r} and {port.key!r} are the same input")
        by_tensors[port.tensors] = port
    return list(by_tensors.values())
