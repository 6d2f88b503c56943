"""Turns pure loops and branches of static shapes into `_Loop` and `_Branch`.

As for `_Scan`, their functions are spliced into the outer graph, so variables and constants are
read outside. But a body may never run, so only work that cannot fail moves out of it. Within one,
a list is a tensor of its rows, and effects are carried as `carrying.py` tells.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from tensorlet.core import dtypes, registry
from tensorlet.core.dispatch import raw
from tensorlet.core.resources import box
from tensorlet.core.shapes import is_static
from tensorlet.graph.body import Body, topological_order
from tensorlet.graph.calls import CASES, IFS, WHILES, functions_of, with_nested
from tensorlet.graph.function import Function
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes import array_logs, sequences
from tensorlet.passes.array_logs import Log
from tensorlet.passes.assignments import assigns
from tensorlet.passes.carrying import CHECKS, Carried, leave, marks_since, present_parts, subject_of
from tensorlet.passes.conds import UNSTRUCTURED
from tensorlet.passes.constant_folding import READS
from tensorlet.passes.counting import Counters, counters_of
from tensorlet.passes.loops import is_setting
from tensorlet.passes.rewriter import Values
from tensorlet.passes.walk import SOURCES, Walk

_DEEPEST_LOOPS = 4
_LEAVING_TRACES = frozenset({"TensorListSetItem", "TensorArrayWriteV3", "Assert"})


def lower_assertion(walk: Walk, op: Operation, inputs: Sequence[Output]) -> Values | None:
    if op.type != "Assert" or not walk.scope.most_iterations or inputs[0].spec.shape != ():
        return None
    condition, *data = inputs
    if not np.array_equal(condition.spec.value, True):  # type: ignore[arg-type]
        computed = [x for x in data if x.spec.value is None]
        attrs = {
            "summarize": op.attrs["summarize"],
            "known": box(tuple(x.spec.value for x in data)),
            "T": tuple(x.dtype for x in computed),
        }
        sources = [*present_parts(walk, CHECKS), condition, *computed]
        leave(walk, {CHECKS: [walk.emit("_Checked", walk.prefix + op.name, sources, **attrs)]})
    return []


def on_sequence(walk: Walk, op: Operation, inputs: Sequence[Output]) -> Values | None:
    """Reads or writes a list or a TensorArray as the tensor of its rows."""
    if walk.scope.scan is not None or not op.type.startswith(("TensorL", "TensorA", "ConcatV2")):
        return None
    if walk.scope.first_effect is None:
        found = sequences.on_known_row(op, inputs)
    elif op.type in ("TensorArrayWriteV3", "TensorArraySizeV3"):
        found = _on_log(walk, op, inputs)
    else:
        found = sequences.on_rows(op, inputs)
    return None if found is None else [walk.graph.convert(found, op.outputs[0].dtype)]


def _on_log(walk: Walk, op: Operation, inputs: Sequence[Output]) -> Any:
    handle, first_effect = inputs[0], walk.scope.first_effect
    parts = marks_since(walk, first_effect).get(handle)
    log = None if parts is None else Log(*parts)
    size = array_logs.size_if_untouched(handle, walk.effects[:first_effect])
    if size is None:
        return None
    can_grow = handle.op.attrs["dynamic_size"]
    if op.type == "TensorArraySizeV3":
        return log.size if log and can_grow else size
    _, index, item, flow = inputs
    if can_grow:
        # There is room for one write on each iteration.
        bounds = [most_iterations() for most_iterations in walk.scope.most_iterations]
        is_first = log is None or log.used.op.type == "Placeholder"
        size = math.prod(x or 0 for x in bounds) if is_first else 0
    log = log or array_logs.first_log(handle, size, item.spec)
    log = log.after(index, item) if log and size and index.spec.shape == () else None
    if log is None:
        return None
    leave(walk, {handle: log})
    return flow


def as_loop(walk: Walk, op: Operation, inputs: Sequence[Output]) -> Values | None:
    cond, body = (op.attrs[name].function for name in ("cond", "body"))
    if cond is None or body is None or _nests_too_deeply(op):
        return None
    if not walk.can_inline(walk.linear(body), op, inputs):
        return None
    if [x.dtype for x in cond.body.inputs] != [x.dtype for x in inputs]:
        return None
    plain = walk.linear(body).body
    varying = [i for i, y in enumerate(plain.outputs) if y is not plain.inputs[i]]

    def whole(state: Carried) -> list[Output]:
        by_place = dict(zip(varying, state.values))
        return [by_place.get(i, x) for i, x in enumerate(inputs)]

    def iteration(state: Carried) -> tuple[Output, Carried] | None:
        leave(walk, state.marks)
        test = _called(walk, cond, op, whole(state))
        if test is None or test.marks or _kinds(test.values) != [(dtypes.bool, ())]:
            return None
        counters = Counters(counters_of(plain, inputs, whole(state)))
        most = partial(counters.most_iterations, test.values[0])
        with walk.within(most_iterations=(*walk.scope.most_iterations, most)):
            after = _called(walk, body, op, whole(state))
        return after and (test.values[0], Carried([after.values[i] for i in varying], after.marks))

    start = Carried([inputs[i] for i in varying], {})
    if any(x.type in _LEAVING_TRACES or assigns(x) for x in with_nested(plain.graph.nodes)):
        # A first iteration tells what it changes, and the shapes of the items of its lists.
        with _inside(walk):
            unknown = [x if x.dtype is dtypes.variant else _any(walk, x) for x in start.values]
            trial = iteration(Carried(unknown, {}))
        if trial is None:
            return None
        start = start.widened_to(trial[1], walk)
    if not start.marks and any(x.type in READS for x in with_nested(cond.body.graph.nodes)):
        return None  # It may be waiting for another thread to set that variable.
    if not (starts := start.tensors()):
        return None

    first_node, first_effect = len(walk.graph.nodes), len(walk.effects)
    with _inside(walk):
        state = [_any(walk, x) for x in starts]
        found = iteration(start.holding(state))
        if found is None or not _is_pure_since(walk, first_effect):
            return None
    test, after = found
    following = after.tensors() or []
    if list(after.marks) != list(start.marks) or _kinds(following) != _kinds(state):
        return None
    if any(state[i] not in following[i].op.inputs[:1] for i in after.too_large_to_copy()):
        return None
    if (parts := _bodies(walk, [[test], following], state, first_node)) is None:
        return None
    bodies, captured = parts
    attrs = {"cond": box(bodies[0]), "body": box(bodies[1])}
    final = _added(walk, "_Loop", op, [*starts, *captured], start, attrs)
    return final and whole(final)


def as_branch(walk: Walk, op: Operation, inputs: Sequence[Output]) -> Values | None:
    if op.type not in IFS and op.type not in CASES:
        return None
    if inputs[0].spec.shape == () and inputs[0].spec.value is not None:
        return None
    if (results := _branch(walk, op, inputs)) is not None:
        return results.values
    nodes = op.attrs.get(UNSTRUCTURED)
    return None if nodes is None else walk.splice_as_it_is(nodes, inputs[1 : 1 + len(nodes.inputs)])


def _branch(walk: Walk, op: Operation, inputs: Sequence[Output]) -> Carried | None:
    selector, *arguments = inputs
    if op.type in CASES:
        functions = [ref.function for ref in op.attrs["branches"]]
    else:
        functions = [op.attrs[name].function for name in ("else_branch", "then_branch")]
    wanted = dtypes.int32 if op.type in CASES else dtypes.bool
    if (selector.dtype, selector.spec.shape) != (wanted, ()) or None in functions:
        return None
    if not all(walk.can_inline(walk.linear(f), op, arguments) for f in functions):
        return None
    first_node, first_effect = len(walk.graph.nodes), len(walk.effects)
    sides = []
    for function in functions:
        with _inside(walk):
            side = _called(walk, function, op, arguments)
            if side is None or not _is_pure_since(walk, first_effect):
                return None
        sides.append(side)

    widest = Carried(sides[0].values, {k: x for side in sides for k, x in side.marks.items()})
    for side in sides:
        widest = widest.widened_to(Carried(side.values, widest.marks), walk)
    sides = [side.widened_to(widest, walk) for side in sides]
    groups = [side.tensors() or [] for side in sides]
    like = groups[0]
    if not like or widest.too_large_to_copy() or any(_kinds(x) != _kinds(like) for x in groups):
        return None
    if not sequences.have_same_lists([side.values for side in sides]):
        return None
    if (parts := _bodies(walk, groups, [], first_node)) is None:
        return None
    is_outermost = walk.scope.scan is None and walk.scope.first_effect is None
    if is_outermost and not walk.back_end.is_worth_branching(walk.graph.nodes[first_node:]):
        return None
    if selector.dtype is dtypes.bool:
        selector = raw.SelectV2(selector, np.int32(1), np.int32(0))
    bodies, captured = parts
    attrs = {"bodies": box(tuple(bodies))}
    return _added(walk, "_Branch", op, [selector, *captured], sides[0], attrs)


def _nests_too_deeply(loop: Operation) -> bool:
    """Each body is spliced a few times, so the work multiplies from one level to the next."""
    loops = [loop]
    for _ in range(_DEEPEST_LOOPS):
        functions = {function for op in loops for function in functions_of(op)}
        nodes = (op for function in functions for op in function.body.graph.nodes)
        loops = [op for op in with_nested(nodes, skipped=WHILES) if op.type in WHILES]
    return bool(loops)


@contextmanager
def _inside(walk: Walk) -> Iterator[None]:
    """Within this, a body is spliced. Its effects are taken back afterwards."""
    scope, first_effect = walk.scope, len(walk.effects)
    with walk.within(
        scan=None,
        may_scan=scope.may_scan and (walk.back_end.nests_scans or scope.scan is None),
        first_effect=first_effect if scope.first_effect is None else scope.first_effect,
    ):
        yield
    del walk.effects[first_effect:]


def _called(
    walk: Walk, function: Function, op: Operation, inputs: Sequence[Output]
) -> Carried | None:
    """Its results, and the marks that it leaves. Its other effects are left to be judged."""
    first_effect = len(walk.effects)
    values = walk.inline(walk.linear(function), op, inputs)
    return Carried(values, marks_since(walk, first_effect)) if walk.are_sure(values) else None


def _is_pure_since(walk: Walk, first_effect: int) -> bool:
    effects = walk.effects[first_effect:]
    return all(subject_of(op) is not None and not walk.is_guarded(op) for op in effects)


def _any(walk: Walk, like: Output) -> Output:
    return walk.graph.insert_placeholder(like.spec.without_value(), like.op.name)


def _bodies(
    walk: Walk, groups: Sequence[Sequence[Output]], state: Sequence[Output], first_node: int
) -> tuple[list[Body], list[Output]] | None:
    """A Body for each list of results, and what they read from outside."""
    results = [y for group in groups for y in group]
    inside, scan = {x.op for x in state}, walk.scope.scan
    needed = topological_order(
        [y.op for y in results], lambda op: op.predecessors() if op.index >= first_node else ()
    )
    for op in needed:
        if op.index < first_node or op.type in SOURCES:
            continue
        if not (
            (state or op in walk.fixed)
            and not any(x.op in inside for x in op.inputs)
            and all(is_static(x.spec.shape) for x in (*op.inputs, *op.outputs))
            and not walk.is_guarded(op)
            and walk.back_end.may_run_early(op)
        ):
            inside.add(op)
        elif scan is not None and any(x.op in scan.inner for x in op.inputs):
            scan.inner.add(op)
    nodes = [op for op in needed if op in inside and op.type != "Placeholder"]
    if not walk.accepts(nodes, {op for op in needed if walk.is_constant(op) and op not in inside}):
        return None
    read = dict.fromkeys([*(x for op in nodes for x in op.inputs), *results])
    captured = [x for x in read if x.op not in inside and (x in results or not is_setting(x))]
    return [Body(walk.graph, [*state, *captured], group) for group in groups], captured


def _added(
    walk: Walk,
    op_type: str,
    replaced: Operation,
    sources: Sequence[Output],
    like: Carried,
    attrs: dict[str, Any],
) -> Carried | None:
    """Adds the node, and leaves the marks that it carries."""
    attrs["Tin"] = tuple(x.dtype for x in sources[op_type == "_Branch" :])
    attrs["Tout"] = tuple(y.dtype for y in like.tensors() or ())
    name = walk.prefix + replaced.name
    op = walk.graph.insert(registry.signature_of(op_type), attrs, name, sources)
    if not walk.back_end.takes(op, ()):
        return None
    results = like.holding(walk.adopt(op).outputs)
    leave(walk, results.marks)
    return results


def _kinds(tensors: Sequence[Output]) -> list[Any]:
    return [(tensor.dtype, tensor.spec.shape) for tensor in tensors]
