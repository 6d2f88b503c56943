"""What a loader makes of a file: plain data, from which a `Model` is built."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tensorlet.models.signatures import Signature

if TYPE_CHECKING:
    from tensorlet.graph.graph import Graph


@dataclass(frozen=True)
class Source:
    """The file to load, and the arguments of `tl.load` that say how to read it."""

    data: memoryview
    path: Path | None = None
    """None if the model was given as bytes."""
    tags: frozenset[str] | None = None
    weights: Path | None = None
    custom_layers: Mapping[Any, Callable[..., Any]] | None = None


@dataclass(frozen=True)
class SetupStep:
    """A run that brings the model's state to what it should be after loading."""

    targets: Sequence[str]
    feeds: Mapping[str, Any] = field(default_factory=dict)


@dataclass
class LoadedModel:
    """Tensors and nodes are given by their names in `graph`."""

    format: str
    graph: Graph
    signatures: Mapping[str, Signature] = field(default_factory=dict)
    implicit_signature: Callable[[], Signature] | None = None
    """Makes the inputs and outputs of a model without signatures. By default they are its
    placeholders and final results."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    """The file's own names for tensors, which are matched whole and before the graph's."""
    setup: Sequence[SetupStep] = ()
    companions: Sequence[Path] = ()
    """The other files that belong to the model: the only ones that its ops may read."""
