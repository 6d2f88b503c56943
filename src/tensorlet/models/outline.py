"""What the cache remembers of a model, so that a warm start need not build its graph."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from tensorlet.core.dtypes import DType
from tensorlet.core.resources import Cell, Resources
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array
from tensorlet.formats import files
from tensorlet.models import state
from tensorlet.models.signatures import Signature

if TYPE_CHECKING:
    from tensorlet.formats.checkpoints.base import Checkpoint
    from tensorlet.formats.checkpoints.slices import Slice
    from tensorlet.formats.checkpoints.v2 import Index


class StoredVariable(NamedTuple):
    key: state.Key
    name: str
    dtype: DType
    shape: Shape
    value: "Array | tuple[str, Slice | None]"
    """A part of the model's file, or the name of an entry in its checkpoint."""


class Outline(NamedTuple):
    format: str
    signatures: Mapping[str, Signature]
    own_paths: Sequence[Path]
    checkpoint: Path | None = None
    variables: Sequence[StoredVariable] = ()
    checkpoint_index: "Index | None" = None

    def open_checkpoint(self) -> "Checkpoint | None":
        if self.checkpoint is None:
            return None
        from tensorlet.formats.checkpoints.finding import open_prefix

        return open_prefix(self.checkpoint, self.checkpoint_index)

    def restore(self, checkpoint: "Checkpoint | None", resources: Resources) -> None:
        for key, name, dtype, shape, value in self.variables:
            cell = resources.get(*key, Cell, partial(Cell, name, dtype, shape))
            if isinstance(value, tuple):
                assert checkpoint is not None
                state.restore_variable(cell, checkpoint, *value)
            else:
                cell.write(value, is_fresh=True, detach=files.detached)
