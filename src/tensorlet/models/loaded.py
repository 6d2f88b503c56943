"""What a loader makes of a file: plain data, from which a `Model` is built."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tensorlet.core.dataclasses import dataclass
from tensorlet.core.properties import cached_property
from tensorlet.core.spec import Array
from tensorlet.models.signatures import Signature

if TYPE_CHECKING:
    from tensorlet.formats.checkpoints.base import Checkpoint
    from tensorlet.formats.meta_graph import MetaGraph
    from tensorlet.graph.graph import Graph
    from tensorlet.models.keras.table import ModelTable
    from tensorlet.models.savers import Assignment


@dataclass(frozen=True)
class Source:
    """The file to load, and the arguments of `tl.load` that say how to read it."""

    data: memoryview
    path: Path | None = None
    """None if the model was given as bytes."""
    tags: frozenset[str] | None = None
    weights: Path | None = None
    custom_layers: Mapping[Any, Callable[..., Any]] | None = None
    name: str = "the model"
    """What to call the file in a message."""
    allow_files: bool = False
    """Whether the loader may read files that the model names."""
    parts: Mapping[str, memoryview] | None = None
    """The other files of a Keras architecture, once they have been read."""
    checkpoint: "Checkpoint | None" = None
    """A SavedModel's variables, if they are open already."""


@dataclass(frozen=True)
class SetupStep:
    """A run that brings the model's state to what it should be after loading."""

    targets: Sequence[str]
    feeds: Mapping[str, Any] = field(default_factory=dict)
    is_optional: bool = False
    """Whether a failure is only worth a warning, as the model may be of use without it."""


@dataclass
class LoadedModel:
    """Tensors and nodes are given by their names in `graph`."""

    format: str
    graph: "Graph"
    signatures: Mapping[str, Signature] = field(default_factory=dict)
    implicit_signature: Callable[[], Signature] | None = None
    """Makes the inputs and outputs of a model without signatures. By default they are its
    placeholders and final results."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    """The file's own names for tensors, which are matched whole and before the graph's."""
    checkpoint: "Checkpoint | None" = None
    assignments: "Sequence[Assignment]" = ()
    """What to take from the checkpoint, before the setup steps run."""
    initial_values: Mapping[str, Array] = field(default_factory=dict)
    """The values of variables that no checkpoint holds, by node."""
    setup: Sequence[SetupStep] = ()
    own_paths: Sequence[Path] = ()
    """The only files and folders that the model's ops may read."""
    asset_paths: Sequence[bytes] = ()
    """The graph holds these as constants, so it differs from one folder to another."""
    meta_graph: "MetaGraph | None" = None
    trainable: Callable[[], Collection[str] | None] | None = None
    """Lists the nodes of the variables that training changes. None means all that are floats."""
    parts: Mapping[str, memoryview] | None = None
    """What `Source.parts` must be to load the model again without the disk."""
    keras: "ModelTable | None" = None

    @cached_property
    def ends(self) -> Signature:
        """The inputs and outputs that apply if there are no signatures."""
        if self.implicit_signature is not None:
            return self.implicit_signature()
        from tensorlet.models.graph_ends import placeholders_and_results

        return placeholders_and_results(self.graph)
