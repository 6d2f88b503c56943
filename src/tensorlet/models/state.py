"""Takes and restores snapshots of a model's variables and tables."""

import copy
from collections.abc import Container
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.errors import DataLossError
from tensorlet.core.resources import Cell, Resources
from tensorlet.formats import files

if TYPE_CHECKING:
    from tensorlet.formats.checkpoints.base import Checkpoint
    from tensorlet.formats.checkpoints.slices import Slice

Key = tuple[str, str]
"""A resource's container and name."""
Snapshot = dict[Key, Any]


def restore_variable(cell: Cell, checkpoint: "Checkpoint", key: str, part: "Slice | None") -> None:
    value = checkpoint.restore(key, cell.dtype, part)
    if not shapes.are_compatible(cell.declared_shape, value.shape):
        raise DataLossError(
            f"the checkpoint {checkpoint.prefix} does not fit the graph: {key!r} has"
            f" the shape {shapes.describe(value.shape)} in the one,"
            f" and {shapes.describe(cell.declared_shape)} in the other"
        )
    cell.write(value, is_fresh=True, detach=files.detached)


def snapshot(resources: Resources) -> Snapshot:
    """Variables and tables are never changed in place, so this does not copy them."""
    return {key: _state_of(resource) for key, resource in resources}


def restore(resources: Resources, saved: Snapshot) -> None:
    for key, resource in resources:
        _set_state(resources, key, resource, saved.get(key))


def undo_writes(resources: Resources, saved: Snapshot, spared: Container[Any]) -> None:
    """Like `restore`, for just the variables and tables that have been written."""
    for key, resource in resources:
        is_table = hasattr(resource, "snapshot")
        if is_table or (isinstance(resource, Cell) and resource not in spared):
            earlier = saved.get(key)
            if _state_of(resource) is not earlier:
                _set_state(resources, key, resource, earlier)


def changed_since(resources: Resources, saved: Snapshot) -> dict[Key, Any]:
    return {key: item for key, item in resources if _state_of(item) is not saved.get(key)}


def adopt(resources: Resources, others: dict[Key, Any]) -> None:
    """Takes on the state of another model's resources."""
    for key, other in others.items():
        _set_state(resources, key, _get_or_add(resources, key, other), _state_of(other))


def renumbered(changes: dict[Key, Any], present: Snapshot) -> dict[Key, Any]:
    """A Keras state's name ends in a number, which follows another order in the first release."""
    by_stem = {name.rpartition("/")[0]: (container, name) for container, name in present}
    return {
        key if key in present else by_stem.get(key[1].rpartition("/")[0], key): resource
        for key, resource in changes.items()
    }


def _get_or_add(resources: Resources, key: Key, resource: Any) -> Any:
    return resources.get(*key, type(resource), lambda: copy.deepcopy(resource))


def _state_of(resource: Any) -> Any:
    if isinstance(resource, Cell):
        return resource.value
    return resource.snapshot() if hasattr(resource, "snapshot") else copy.deepcopy(resource)


def _set_state(resources: Resources, key: Key, resource: Any, state: Any) -> None:
    """Variables and tables change in place, since plans hold them. The rest go by their names."""
    if isinstance(resource, Cell):
        if resource.value is not state or (isinstance(state, np.ndarray) and state.flags.writeable):
            resource.write(state, detach=files.detached)
    elif hasattr(resource, "snapshot"):
        resource.restore(state)
    else:
        resources.discard(*key)
        if state is not None:
            _get_or_add(resources, key, state)
