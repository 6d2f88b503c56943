"""What lowering needs to know of the CPU's compiler."""

from collections.abc import Container, Sequence

from tensorlet.backends.cpu import primitives
from tensorlet.graph.body import Body
from tensorlet.graph.calls import with_nested
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.rewriter import Values
from tensorlet.passes.shards import STITCHES, as_selection
from tensorlet.passes.staging import VIEWS
from tensorlet.passes.walk import Capabilities, Walk

_PREPARING = frozenset({"Cast", "Dequantize", "Range"})
"""These make weights, of dtypes that the compiler may not have."""
_MOVING = VIEWS | {"ConcatV2", "PadV2"}
_LARGE_TENSOR = 1 << 16


def capabilities(body: Body) -> Capabilities:
    types = {op.type for op in with_nested(body.graph.nodes)}
    # A run holds the locks of the variables that it updates, so it must not wait for others.
    waits_for_threads = any("PyFunc" in x or "Iterator" in x for x in types)
    return Capabilities(
        primitives.STORED_DTYPES,
        _takes,
        _may_run_early,
        _is_worth_branching,
        prefers_host=lambda op: waits_for_threads or _adds_to_rows(op),
        nests_scans=False,
        rules=(_check_divisor, _select_shards),
    )


def _takes(op: Operation, constant: Container[Operation]) -> bool:
    return primitives.unsupported_reason(op, constant) is None


def _may_run_early(op: Operation) -> bool:
    if op.type in ("Slice", "StridedSlice") and op.inputs[1].spec.value is None:
        return False
    if op.type in _PREPARING:
        return all(x.op.type == "Const" for x in op.inputs[1:])
    return _takes(op, ()) and (op.type in _MOVING or op.type not in primitives.OTHERS)


def _is_worth_branching(nodes: Sequence[Operation]) -> bool:
    """Work on large tensors gains more from a plan of its own, where it is simplified."""
    work = (op for op in nodes if op.type in primitives.ANCHORS)
    return all((op.outputs[0].spec.size or 0) < _LARGE_TENSOR for op in work)


def _adds_to_rows(op: Operation) -> bool:
    """NumPy does that in place, which the op's decomposition would not."""
    return "Scatter" in op.type and not op.type.endswith("Update")


def _check_divisor(walk: Walk, op: Operation, inputs: Sequence[Output]) -> Values | None:
    if op.type not in ("FloorDiv", "FloorMod") or not walk.scope.most_iterations:
        return None
    x, divisor = inputs
    is_data = divisor.dtype.is_integer and divisor.spec.value is None
    if not is_data or divisor.spec.size != 1 or divisor.dtype not in walk.back_end.dtypes:
        return None
    checked = walk.emit("_NonZero", op.name, [divisor], T=divisor.dtype)
    return walk.settle(walk.copy(op, [x, checked]))


def _select_shards(walk: Walk, op: Operation, inputs: Sequence[Output]) -> Values | None:
    if op.type not in STITCHES or op.outputs[0].dtype not in walk.back_end.dtypes:
        return None
    found = as_selection(inputs)
    return None if found is None else [found]
