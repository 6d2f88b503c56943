"""What lowering needs to know of the CPU's compiler."""

import math
from collections.abc import Container, Sequence
from typing import Any

from tensorlet.backends.cpu import primitives
from tensorlet.core.lengths import holds_open
from tensorlet.core.registry import user_ops
from tensorlet.core.traits import LARGE_ELEMENTS, Trait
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
_BEST_WHOLE = frozenset({"Conv2DBackpropFilter", "Conv3DBackpropFilterV2", "ResizeBilinear"})
_LARGE_TENSOR = 1 << 16


def capabilities(body: Body) -> Capabilities:
    types = {op.type for op in with_nested(body.graph.nodes)}
    # A run holds the locks of the variables that it updates, so it must not wait for others.
    waits_for_threads = any("PyFunc" in x or "Iterator" in x for x in types)
    return Capabilities(
        primitives.COMPUTED_DTYPES,
        _takes,
        _may_run_early,
        _is_worth_branching,
        prefers_host=lambda op: waits_for_threads or _adds_to_rows(op),
        nests_scans=False,
        rules=(_check_divisor, _select_shards, _draw_apart, _trace_kernel, _keep_whole),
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


def _draw_apart(walk: Walk, op: Operation, inputs: Sequence[Output]) -> Values | None:
    """A large random result is made by a stateless op, which compiles."""
    if not op.signature.is_stateful or not op.has(Trait.COSTLY) or op.type in user_ops:
        return None
    rules: Any = op.rules
    if not hasattr(rules, "reserved"):
        return None
    place = [x.name for x in op.signature.inputs].index("shape")
    shape = inputs[place].spec.value
    if shape is None or shape.ndim != 1 or holds_open(shape) or (shape < 0).any():
        return None
    if math.prod(shape.tolist()) < LARGE_ELEMENTS:
        return None
    state = rules.reserved(*inputs)
    # A node's state goes by its name, so these must not take that of a later node.
    with walk.graph.naming(f"{walk.prefix}{op.name}/sample"):
        (drawn,) = rules.from_state(state, *inputs[place:])
        return _traced(walk, drawn.op) or [drawn]


def _keep_whole(walk: Walk, op: Operation, inputs: Sequence[Output]) -> Values | None:
    """These have decompositions for the cases that their own kernels do not take."""
    if op.type not in _BEST_WHOLE or op.type in user_ops:
        return None
    node = walk.copy(op, inputs)
    return node.outputs if _takes(node, ()) else walk.settle(node)


def _trace_kernel(walk: Walk, op: Operation, inputs: Sequence[Output]) -> Values | None:
    if not op.has(Trait.TRACEABLE) or op.type in user_ops:
        return None
    node = walk.copy(op, inputs)
    return _traced(walk, node) or walk.settle(node)


def _traced(walk: Walk, node: Operation) -> Values | None:
    if walk.is_guarded(node) or _takes(node, ()):
        return None
    from tensorlet.passes.kernel_tracing import traced

    return traced(walk, node)
