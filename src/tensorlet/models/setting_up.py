"""Brings a model's variables and tables to what they should be after loading."""

import warnings
from typing import Any

from tensorlet.core.errors import Error, ResourceExhaustedError, UnimplementedError
from tensorlet.core.limits import check_building_deadline
from tensorlet.core.resources import Cell, unbox
from tensorlet.formats import files
from tensorlet.graph.body import Body
from tensorlet.graph.calls import CALLS, with_nested
from tensorlet.graph.operation import Operation
from tensorlet.models import savers
from tensorlet.models.loaded import LoadedModel, SetupStep
from tensorlet.models.outline import Outline, StoredVariable
from tensorlet.models.state import restore_variable
from tensorlet.runtime.runtime import RunContext, Runtime

MAX_SETUP_STEPS = 2_000_000
_ASSIGNING = {
    *(*savers.VARIABLE_OPS, *savers.ASSIGNMENTS, *CALLS),
    *("Const", "Fill", "Identity", "NoOp"),
}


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


def outline_of(model: LoadedModel, runtime: Runtime) -> Outline | None:
    """For a model that was just set up. None if that took more than its file and checkpoint."""
    graph, meta = model.graph, model.meta_graph
    named = (savers.node_named(graph, name) for step in model.setup for name in step.targets)
    targets = savers.ungrouped(named)
    if model.parts is not None or model.asset_paths:
        return None
    if targets and not _only_assigns_constants(model, targets):
        return None
    if meta is not None:
        # Which files, or which of their entries, are read would then depend on the folder.
        is_open = not meta.header.saver_def.restore_op_name and savers.variable_nodes(graph)
        if is_open or model.format != "SavedModel":
            return None
    keys = {id(cell): key for key, cell in runtime.resources}
    if targets:
        cells = [(cell, cell.value) for _, cell in runtime.resources if cell.value is not None]
    else:
        values: list[tuple[Any, Any]] = [
            *((item.variable, (item.key, item.part)) for item in model.assignments),
            *((graph.operation(name), value) for name, value in model.initial_values.items()),
        ]
        cells = [(cell_of(op, runtime), value) for op, value in values]
    variables = [
        StoredVariable(keys[id(x)], x.name, x.dtype, x.declared_shape, y) for x, y in cells
    ]
    prefix = None if model.checkpoint is None else model.checkpoint.prefix
    index = getattr(model.checkpoint, "index", None)
    return Outline(model.format, dict(model.signatures), model.own_paths, prefix, variables, index)


def _only_assigns_constants(model: LoadedModel, targets: list[Operation]) -> bool:
    """Whether setting up gives the same values in every process, and does nothing else."""
    if model.assignments or any(step.feeds or step.is_optional for step in model.setup):
        return False
    nodes = with_nested(Body(model.graph, (), (), targets).nodes_in_order())
    return all(op.type in _ASSIGNING for op in nodes)
