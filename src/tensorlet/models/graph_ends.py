"""The inputs and outputs of a graph that has no signature."""

import re
from collections.abc import Callable, Iterable

from tensorlet.core.collector import bulk_work
from tensorlet.core.shapes import TensorShape
from tensorlet.graph.graph import Graph
from tensorlet.graph.operation import Operation, Output
from tensorlet.models.savers import VARIABLE_OPS
from tensorlet.models.signatures import Signature, TensorSpec

_PLACEHOLDERS = ("Placeholder", "PlaceholderV2", "PlaceholderWithDefault")
_SOURCES = ("Const", *_PLACEHOLDERS, *VARIABLE_OPS)
_SWITCHES = ("Switch", "RefSwitch", "Enter", "RefEnter")
_EXITS = ("Exit", "RefExit")
_JOINS = ("Merge", "RefMerge", *_EXITS)
_PIPELINE_ENDS = re.compile(r"IteratorGetNext.*|QueueDequeue.*")

# What TensorFlow 1 adds to a graph in order to train it, watch it and save it.
_SCAFFOLD_OPS = re.compile(r".*Summary(V2)?|Assign.*|.*Apply[A-Z].*|Is.*Initialized|VarIsInit.*")
_GRADIENT_SCOPE = re.compile(r"(.*/)?gradients(_\d+)?/.*")
_SAVER_SCOPE = re.compile(r"save(_\d+)?/(filename|Const)")


@bulk_work()
def placeholders_and_results(graph: Graph) -> Signature:
    """The placeholders and the final results, under their tensor names."""
    inputs = [
        op for op in graph.nodes if op.type in _PLACEHOLDERS and not _SAVER_SCOPE.fullmatch(op.name)
    ]
    return Signature(_specs(inputs), _specs(_final_nodes(graph, inputs)))


def _specs(nodes: Iterable[Operation]) -> dict[str, TensorSpec]:
    tensors = (output for op in nodes for output in op.outputs if _is_value(output))
    return {x.name: TensorSpec(x.name, x.dtype, TensorShape(x.spec.shape)) for x in tensors}


def _is_value(tensor: Output) -> bool:
    is_branch_number = tensor.op.type == "Merge" and tensor.index == 1
    return tensor.dtype.kind != "handle" and not tensor.is_ref and not is_branch_number


def _final_nodes(graph: Graph, inputs: list[Operation]) -> list[Operation]:
    has_variables = any(op.type in VARIABLE_OPS for op in graph.nodes)
    scaffold = {op for op in graph.nodes if _SCAFFOLD_OPS.fullmatch(op.type)}
    if has_variables:
        gradients = [op for op in graph.nodes if _GRADIENT_SCOPE.fullmatch(op.name)]
        # A loop's own nodes feed its gradient's stacks, and wait for them.
        scaffold |= _reachable(gradients, lambda op: op.type not in ("NextIteration", "Merge"))
    # What lies in a branch or a loop may have no value at the end of a run.
    switches = [op for op in graph.nodes if op.type in _SWITCHES]
    conditional = _reachable(switches, lambda op: op.type not in _JOINS, through_control=True)

    finals = [
        op
        for op in graph.nodes
        if op.type not in _SOURCES and op not in scaffold and op not in conditional
        if any(map(_is_value, op.outputs)) and not op.name.endswith("/pred_id")
        if all(user in scaffold for user in _users(op))
    ]
    finals = _prefer(finals, lambda op: op.type not in _EXITS and not op.control_outputs)
    if has_variables:
        pipelines = [op for op in graph.nodes if _PIPELINE_ENDS.fullmatch(op.type)]
        fed = _reachable(inputs + pipelines, lambda op: True)
        # Losses leave behind the shapes that they have checked.
        finals = _prefer(finals, lambda op: op in fed and op.type != "Shape")
    return finals


def _prefer(nodes: list[Operation], is_better: Callable[[Operation], bool]) -> list[Operation]:
    return list(filter(is_better, nodes)) or nodes


def _users(op: Operation) -> list[Operation]:
    return [use.op for output in op.outputs for use in output.consumers]


def _reachable(
    starts: list[Operation], may_enter: Callable[[Operation], bool], through_control: bool = False
) -> set[Operation]:
    reached, pending = set(starts), list(starts)
    while pending:
        op = pending.pop()
        for user in _users(op) + (op.control_outputs if through_control else []):
            if user not in reached and may_enter(user):
                reached.add(user)
                pending.append(user)
    return reached
