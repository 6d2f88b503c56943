"""Prunes inside the branches of an If or a Case, as TensorFlow does when it lowers one to Switch.

There, only what a used result needs is run. A branch's other effects run only if the node itself is
a target or a control input.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tensorlet.core.attrs import FunctionRef
from tensorlet.graph.body import Body
from tensorlet.graph.function import Function
from tensorlet.graph.operation import Operation

_STATEFUL_BRANCHES = frozenset({"If", "Case"})


def partly_used_branches(body: Body) -> dict[Operation, list[int]]:
    """The used outputs of each such node that is needed only for some of its results."""
    if not any(map(_is_lowered, body.graph.nodes)):
        return {}
    nodes = body.needed_nodes()
    awaited = {*body.targets, *(other for op in nodes for other in op.control_inputs)}
    read = {*body.outputs, *(source for op in nodes for source in op.inputs)}
    candidates = (op for op in nodes if _is_lowered(op) and op not in awaited)
    used = {op: [y.index for y in op.outputs if y in read] for op in candidates}
    return {op: indices for op, indices in used.items() if len(indices) < len(op.outputs)}


def pruned_attrs(op: Operation, used: Sequence[int]) -> dict[str, Any]:
    """The attrs of the same node with only these outputs."""

    def pruned(ref: FunctionRef) -> FunctionRef:
        body = ref.function.body
        kept = Body(body.graph, body.inputs, [body.outputs[index] for index in used])
        return replace(ref, function=Function(ref.name, kept))

    attrs = {**op.attrs, "Tout": tuple(op.attrs["Tout"][i] for i in used), "output_shapes": ()}
    for name in op.signature.function_attrs:
        value = attrs[name]
        attrs[name] = tuple(map(pruned, value)) if isinstance(value, tuple) else pruned(value)
    return attrs


def _is_lowered(op: Operation) -> bool:
    if op.type not in _STATEFUL_BRANCHES or op.attrs.get("_lower_using_switch_merge") is not True:
        return False
    refs = op.attrs.get("branches") or (op.attrs.get("then_branch"), op.attrs.get("else_branch"))
    functions = [getattr(ref, "function", None) for ref in refs]
    return all(f is not None and len(f.output_dtypes) == len(op.outputs) for f in functions)
