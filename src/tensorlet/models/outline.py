"""What the cache remembers of a model, so that a warm start need not build its graph."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from tensorlet.core.dtypes import DType
from tensorlet.core.resources import Cell, Resources
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array
from tensorlet.formats import files
from tensorlet.models import savers, state
from tensorlet.models.loaded import LoadedModel
from tensorlet.models.signatures import Signature
from tensorlet.runtime.runtime import Runtime

if TYPE_CHECKING:
    from tensorlet.formats.checkpoints.base import Checkpoint
    from tensorlet.formats.checkpoints.slices import Slice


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

    def open_checkpoint(self) -> "Checkpoint | None":
        if self.checkpoint is None:
            return None
        from tensorlet.formats.checkpoints.finding import open_prefix

        return open_prefix(self.checkpoint)

    def restore(self, checkpoint: "Checkpoint | None", resources: Resources) -> None:
        for key, name, dtype, shape, value in self.variables:
            cell = resources.get(*key, Cell, partial(Cell, name, dtype, shape))
            if isinstance(value, tuple):
                assert checkpoint is not None
                state.restore_variable(cell, checkpoint, *value)
            else:
                cell.write(value, is_fresh=True, detach=files.detached)


def outline_of(model: LoadedModel, runtime: Runtime) -> Outline | None:
    """For a model that was just set up. None if that took more than its file and checkpoint."""
    graph, meta = model.graph, model.meta_graph
    targets = (savers.node_named(graph, name) for step in model.setup for name in step.targets)
    if model.parts is not None or model.asset_paths or savers.ungrouped(targets):
        return None
    if meta is not None:
        # Which files, or which of their entries, are read would then depend on the folder.
        is_open = not meta.header.saver_def.restore_op_name and savers.variable_nodes(graph)
        if is_open or model.format != "SavedModel":
            return None
    keys = {id(cell): key for key, cell in runtime.resources}
    values: list[tuple[Any, Any]] = [
        *((item.variable, (item.key, item.part)) for item in model.assignments),
        *((graph.operation(name), value) for name, value in model.initial_values.items()),
    ]
    cells = ((state.cell_of(op, runtime), value) for op, value in values)
    variables = [
        StoredVariable(keys[id(x)], x.name, x.dtype, x.declared_shape, y) for x, y in cells
    ]
    prefix = None if model.checkpoint is None else model.checkpoint.prefix
    return Outline(model.format, dict(model.signatures), model.own_paths, prefix, variables)
