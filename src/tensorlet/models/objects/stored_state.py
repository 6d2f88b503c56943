"""Gives restored variables and tables their contents from the checkpoint."""

import warnings
from collections.abc import Sequence
from typing import Any

from tensorlet.core import proto, shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import DataLossError
from tensorlet.core.resources import Cell
from tensorlet.eager.tensor import Tensor
from tensorlet.formats.checkpoints.base import Checkpoint
from tensorlet.models.graph_files import OBJECT_GRAPH_KEY

_VARIABLE_VALUE = "VARIABLE_VALUE"
_TABLE_PARTS = ("-keys", "-values")


def stored_attributes(nodes: Sequence[Any], checkpoint: Checkpoint) -> dict[int, dict[str, str]]:
    """For each saved object, the checkpoint keys of its state by attribute name.

    The two files number their objects separately, so they are matched by the path from the root.
    """
    if OBJECT_GRAPH_KEY not in checkpoint:
        return {}
    stored = checkpoint.view(OBJECT_GRAPH_KEY).item()
    tracked = proto.coerce(proto.TrackableObjectGraph, stored).nodes
    matches: dict[int, int] = {}
    pending = [(0, 0)]
    for saved_id, tracked_id in pending:
        if saved_id in matches or not (
            0 <= saved_id < len(nodes) and 0 <= tracked_id < len(tracked)
        ):
            continue
        matches[saved_id] = tracked_id
        children = {child.local_name: child.node_id for child in tracked[tracked_id].children}
        pending += [
            (child.node_id, children[child.local_name])
            for child in nodes[saved_id].children
            if child.local_name in children
        ]
    for saved_id, tracked_id in list(matches.items()):
        slots = {
            (slot.original_variable_node_id, slot.slot_name): slot.slot_variable_node_id
            for slot in tracked[tracked_id].slot_variables
        }
        for slot in nodes[saved_id].slot_variables:
            found = slots.get((matches.get(slot.original_variable_node_id), slot.slot_name), -1)
            if 0 <= found < len(tracked):
                matches[slot.slot_variable_node_id] = found
    return {
        saved_id: {item.name: item.checkpoint_key for item in tracked[tracked_id].attributes}
        for saved_id, tracked_id in matches.items()
    }


def restore_variable(cell: Cell, keys: dict[str, str], checkpoint: Checkpoint) -> None:
    """One that the checkpoint lacks stays without a value, and fails only what reads it."""
    key = keys.get(_VARIABLE_VALUE)
    if key is None:
        return
    value = checkpoint.restore(key, cell.dtype)
    if not shapes.are_compatible(cell.declared_shape, value.shape):
        raise DataLossError(
            f"the variable {cell.name!r} has the shape {shapes.describe(cell.declared_shape)},"
            f" but {shapes.describe(value.shape)} in the checkpoint"
        )
    cell.write(value, is_fresh=True)


def restore_table(handle: Tensor, keys: dict[str, str], checkpoint: Checkpoint) -> None:
    """Files name a table's two tensors either one by one, or by what their keys begin with."""
    stems = {key.removesuffix("-keys").removesuffix("-values") for key in keys.values()}
    for stem in stems:
        names = [stem + part for part in _TABLE_PARTS]
        if all(name in checkpoint for name in names):
            parts = [Tensor(checkpoint[name], checkpoint.describe(name).dtype) for name in names]
            raw.LookupTableImportV2(handle, *parts)
        else:
            warnings.warn(f"{stem!r} is not a table, and is left unrestored", stacklevel=2)
