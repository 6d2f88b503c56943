"""Lowering: specialises a body on its inputs, and leaves what it can as a back end's primitives."""

from collections.abc import Callable, Sequence

from tensorlet.core import dtypes
from tensorlet.core.context import KernelContext
from tensorlet.core.spec import Spec
from tensorlet.graph.body import Body
from tensorlet.graph.calls import WHILES
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes import assignments, control, loops, sequences
from tensorlet.passes.constant_folding import Specialized
from tensorlet.passes.rewriter import Values
from tensorlet.passes.walk import Capabilities, Rule, Walk

STORED_DTYPES = frozenset(
    {dtypes.float32, dtypes.bool, dtypes.int8, dtypes.uint8, dtypes.int16}
    | {dtypes.int32, dtypes.int64}
)
"""Those that every back end has."""


def lower(
    body: Body, specs: Sequence[Spec] | None, context: KernelContext, back_end: Capabilities
) -> Specialized:
    walk = Walk(context, back_end, [*back_end.rules, *_RULES])
    return Specialized(sequences.without_unread_arrays(walk.rewrite(body, specs)), walk.variables)


def _lower_while(walk: Walk, op: Operation, inputs: Sequence[Output]) -> Values | None:
    if op.type not in WHILES:
        return None
    counted = loops.count(walk, op, inputs)
    if counted is None:
        return control.as_loop(walk, op, inputs)
    # Unrolling would repeat the loops and branches within, which gain nothing by it.
    ways: list[Callable[..., Values | None]] = [loops.as_scan, loops.unrolled]
    ways.insert(1 + counted.is_straight, lambda walk, op, xs, _: control.as_loop(walk, op, xs))
    results = (walk.attempt(way, op, inputs, counted) for way in ways)
    return next((found for found in results if found is not None), None)


_RULES: Sequence[Rule] = (
    assignments.lower_update,
    control.on_sequence,
    control.lower_assertion,
    _lower_while,
    control.as_branch,
    loops.on_rows,
    loops.skip_reshape,
)
