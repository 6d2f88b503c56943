"""Sets up a loaded model's variables and tables, and takes and restores snapshots of them."""

import copy
import warnings
from collections.abc import Container
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.errors import DataLossError, Error, ResourceExhaustedError, UnimplementedError
from tensorlet.core.limits import check_building_deadline
from tensorlet.core.resources import Cell, Resources, unbox
from tensorlet.formats import files
from tensorlet.graph.body import Body
from tensorlet.graph.calls import with_nested
from tensorlet.graph.operation import Operation
from tensorlet.models import savers
from tensorlet.models.loaded import LoadedModel, SetupStep
from tensorlet.runtime.runtime import RunContext, Runtime

if TYPE_CHECKING:
    from tensorlet.formats.checkpoints.base import Checkpoint
    from tensorlet.formats.checkpoints.slices import Slice

MAX_SETUP_STEPS = 2_000_000

Key = tuple[str, str]
"""A resource's container and name."""
Snapshot = dict[Key, Any]


def cell_of(variable: Operation, runtime: Runtime) -> Cell:
    assert variable.rules is not None
    return unbox(variable.rules.run(runtime.context), Cell)


def set_up(model: LoadedModel, runtime: Runtime) -> None:
    """Restores the variables, then runs the steps that fill tables and the like."""
    for item in model.assignments:
        assert model.checkpoint is not None
        restore_variable(cell_of(item.variable, runtime), model.checkpoint, item.key, item.part)
    for name, value in model.initial_values.items():
        cell = cell_of(model.graph.operation(name), runtime)
        cell.write(value, is_fresh=True, detach=files.detached)
    for step in model.setup:
        limited = one_off_runtime(runtime)
        limited.context = _SetupContext(limited)
        _run_step(model, step, limited)


def restore_variable(cell: Cell, checkpoint: "Checkpoint", key: str, part: "Slice | None") -> None:
    value = checkpoint.restore(key, cell.dtype, part)
    if not shapes.are_compatible(cell.declared_shape, value.shape):
        raise DataLossError(
            f"the checkpoint {checkpoint.prefix} does not fit the graph: {key!r} has"
            f" the shape {shapes.describe(value.shape)} in the one,"
            f" and {shapes.describe(cell.declared_shape)} in the other"
        )
    cell.write(value, is_fresh=True, detach=files.detached)


class _SetupContext(RunContext):
    """Without a timeout, a count of steps is what stops an init op that never ends."""

    _steps = 0

    def check_deadline(self) -> None:
        check_building_deadline()
        self._steps += 1
        if self._steps > MAX_SETUP_STEPS:
            raise ResourceExhaustedError(f"its init op takes more than {MAX_SETUP_STEPS:,} steps")


def one_off_runtime(runtime: Runtime) -> Runtime:
    """A runtime over the same state, for runs that are not worth compiling."""
    return Runtime(
        threads=runtime.threads,
        engine="reference",
        max_memory=runtime.max_memory if runtime.meters_memory else None,
        files=runtime.files,
        resources=runtime.resources,
    )


def _run_step(model: LoadedModel, step: SetupStep, runtime: Runtime) -> None:
    feeds = [model.graph.output(name) for name in step.feeds]

    def attempt(targets: list[Operation]) -> Error | None:
        try:
            runtime.prepare(Body(model.graph, feeds, (), targets)).run(list(step.feeds.values()))
        except Error as error:
            if step.is_optional or isinstance(error, UnimplementedError):
                return error
            raise
        return None

    targets = savers.ungrouped(savers.node_named(model.graph, name) for name in step.targets)
    if targets and attempt(targets):
        # What cannot be set up should stop only the runs that need it, so do the rest.
        failures = {op: error for op in targets if (error := attempt([op]))}
        for op, error in failures.items():
            if _needs_mutable_table(op):
                raise error.within("a table cannot be filled")
        if failures:
            first = next(iter(failures.values()))
            warnings.warn(f"part of the model is left uninitialised: {first}", stacklevel=5)


def _needs_mutable_table(target: Operation) -> bool:
    """Reading other state that was not set up is an error, but such a table gives its default."""
    nodes = with_nested(Body(target.graph, (), (), [target]).nodes_in_order())
    return any("Mutable" in op.type and "HashTable" in op.type for op in nodes)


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
