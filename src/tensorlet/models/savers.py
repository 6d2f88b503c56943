"""Reads from a graph's saver which checkpoint entry belongs in which variable.

Most of a restore is plain assignments. Done directly, they need no plan and copy nothing.
"""

from collections.abc import Iterable, Mapping
from dataclasses import field
from typing import Any

import numpy as np

from tensorlet.core.dataclasses import dataclass
from tensorlet.formats.checkpoints.slices import Slice, decode_name
from tensorlet.graph.calls import CALLS
from tensorlet.graph.graph import Graph
from tensorlet.graph.operation import Operation, Output

VARIABLE_OPS = ("VarHandleOp", "VariableV2", "Variable")
ASSIGNMENTS = ("Assign", "AssignVariableOp")

_RESTORES = ("RestoreV2", "RestoreSlice", "Restore")
_WITHOUT_EFFECT = ("Const", "Identity", "NoOp", "Placeholder", *_RESTORES)


@dataclass(frozen=True)
class Assignment:
    variable: Operation
    key: str
    part: Slice | None = None


@dataclass
class RestorePlan:
    assignments: list[Assignment] = field(default_factory=list)
    targets: list[Operation] = field(default_factory=list)
    """What else restoring takes, such as filling tables: nodes that have to run."""


def variable_nodes(graph: Graph) -> list[Operation]:
    return [op for op in graph.nodes if op.type in VARIABLE_OPS]


def node_named(graph: Graph, name: str) -> Operation:
    """Files name a node either plainly or by one of its tensors."""
    return graph.operation(name) if name in graph else graph.output(name).op


def ungrouped(targets: Iterable[Operation]) -> list[Operation]:
    """The targets, with each NoOp replaced by the nodes that it waits for."""
    found = list(dict.fromkeys(targets))
    seen = set(found)
    for op in found:
        if op.type == "NoOp":
            found += [other for other in op.control_inputs if other not in seen]
            seen.update(op.control_inputs)
    return [op for op in found if op.type != "NoOp"]


def plan_restore(restore_op: Operation) -> RestorePlan:
    plan = RestorePlan()
    for op in ungrouped([restore_op]):
        if assignment := _as_assignment(op, {}):
            plan.assignments.append(assignment)
        elif op.type in CALLS:
            _add_call(plan, op)
        else:
            plan.targets.append(op)
    return plan


def plan_by_name(graph: Graph, variable_defs: Iterable[Any]) -> RestorePlan:
    """What TensorFlow's default saver would do, for a graph that has none."""
    partitions = {
        variable.variable_name: variable.save_slice_info_def
        for variable in variable_defs
        if variable.HasField("save_slice_info_def")
    }
    plan = RestorePlan()
    for op in variable_nodes(graph):
        key, part = op.name, None
        if info := partitions.get(op.outputs[0].name):
            extents = tuple(zip(info.var_offset, info.var_shape))
            key, part = info.full_name, Slice(tuple(info.full_shape), extents)
        plan.assignments.append(Assignment(op, key, part))
    return plan


def _add_call(plan: RestorePlan, call: Operation) -> None:
    """TensorFlow 2 restores in one function, to which it passes every resource."""
    function = call.attrs["f"].function
    if function is None:
        plan.targets.append(call)
        return
    arguments = dict(zip(function.body.inputs, call.inputs))
    effects = [op for op in function.body.graph.nodes if op.type not in _WITHOUT_EFFECT]
    assignments = [found for op in effects if (found := _as_assignment(op, arguments))]
    plan.assignments += assignments
    if len(assignments) < len(effects):
        plan.targets.append(call)


def _as_assignment(op: Operation, arguments: Mapping[Output, Output]) -> Assignment | None:
    if op.type not in ASSIGNMENTS:
        return None
    handle, value = map(origin_of, op.inputs)
    variable = arguments.get(handle, handle).op
    if variable.type not in VARIABLE_OPS or value.op.type not in _RESTORES:
        return None
    strings = []
    for source in value.op.inputs[1:]:
        items = source.op.attrs["value"] if source.op.type == "Const" else None
        if not isinstance(items, np.ndarray) or items.dtype != object:
            return None
        if items.size != len(value.op.outputs):
            return None
        strings.append(decode_name(items.flat[value.index]))
    key, spec = [*strings, ""][:2]
    return Assignment(variable, key, Slice.parse(spec) if spec else None)


def origin_of(tensor: Output) -> Output:
    """The tensor of which this one is a chain of identities."""
    seen = set()
    while tensor.op.type == "Identity" and tensor not in seen:
        seen.add(tensor)
        tensor = tensor.op.inputs[0]
    return tensor
