"""Turns loops whose iterations can be counted ahead into `_Scan`, which a back end runs whole.

The body is spliced into the outer graph, on placeholders for what changes between iterations.
So whatever does not depend on those lies outside the loop by itself. Reading item `i` of a list
becomes a row of a stacked input, and writing one a row of a stacked result.

A counted loop that cannot be a `_Scan` is unrolled, if it has only a few iterations.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tensorlet.core import dtypes, registry
from tensorlet.core.dispatch import raw
from tensorlet.core.resources import box
from tensorlet.core.shapes import is_static
from tensorlet.graph.body import Body
from tensorlet.graph.guards import SWITCHES
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes import sequences
from tensorlet.passes.counting import Counters, Progression, counters_of
from tensorlet.passes.open_loop import OpenLoop
from tensorlet.passes.rewriter import Values, has_effect
from tensorlet.passes.static import shape_of
from tensorlet.passes.walk import Walk

_MOST_UNROLLED_ITERATIONS = 8
_MOST_UNROLLED_NODES = 2000
"""In one plan, however its loops nest."""


class Counted(NamedTuple):
    """A loop of known iterations."""

    body: Body
    current: list[Output]
    """Its variables, with a placeholder for each that varies."""
    varying: list[int]
    counters: dict[Output, Progression]
    """By placeholder."""
    iterations: int

    @property
    def is_straight(self) -> bool:
        nodes = self.body.graph.nodes
        return not any(op.type in SWITCHES or op.signature.function_attrs for op in nodes)


def count(walk: Walk, op: Operation, inputs: Sequence[Output]) -> Counted | None:
    functions = [op.attrs[name].function for name in ("cond", "body")]
    if None in functions or len(functions[0].body.inputs) != len(inputs):
        return None
    if not walk.can_inline(functions[1], op, inputs):
        return None
    cond, body = (walk.linear(function).body for function in functions)
    if len(cond.outputs) != 1:
        return None
    varying = [i for i, y in enumerate(body.outputs) if y is not body.inputs[i]]
    current = list(inputs)
    for i in varying:
        current[i] = walk.graph.insert_placeholder(inputs[i].spec.without_value(), op.name)
    counters = counters_of(body, inputs, current)
    first_effect = len(walk.effects)
    (condition,) = walk.splice(cond, current)
    is_pure = len(walk.effects) == first_effect
    del walk.effects[first_effect:]
    iterations = (
        Counters(counters).iterations(condition) if is_pure and condition is not None else None
    )
    return None if iterations is None else Counted(body, current, varying, counters, iterations)


def on_rows(walk: Walk, op: Operation, inputs: Sequence[Output]) -> Values | None:
    """Stacks or counts known rows, or reads or writes the row of the iteration at hand."""
    found = sequences.known_result(op, inputs)
    if found is None and walk.scope.scan is not None:
        found = walk.scope.scan.visit(op, inputs)
    return None if found is None else [walk.graph.convert(found, op.outputs[0].dtype)]


def skip_reshape(walk: Walk, op: Operation, inputs: Sequence[Output]) -> Values | None:
    """Gradients are full of reshapes that change nothing, and no later pass looks into a scan."""
    if op.type != "Reshape" or walk.scope.scan is None:
        return None
    shape, wanted = inputs[0].spec.shape, inputs[1].spec.value
    is_same = wanted is not None and wanted.ndim == 1 and tuple(wanted.tolist()) == shape
    return inputs[:1] if is_same else None


def unrolled(walk: Walk, op: Operation, inputs: Sequence[Output], loop: Counted) -> Values | None:
    total = walk.unrolled_nodes + loop.iterations * len(loop.body.graph.nodes)
    if loop.iterations > _MOST_UNROLLED_ITERATIONS or total > _MOST_UNROLLED_NODES:
        return None
    walk.unrolled_nodes = total
    values: Values = inputs
    for _ in range(loop.iterations):
        values = walk.inline(op.attrs["body"].function, op, values)
        if not walk.are_sure(values):
            return None
    return values


def as_scan(walk: Walk, op: Operation, inputs: Sequence[Output], counted: Counted) -> Values | None:
    body, current, varying, counters, iterations = counted
    if walk.scope.scan is not None or not walk.scope.may_scan or not iterations:
        return None
    starts = {current[i]: inputs[i] for i in varying}
    loop = OpenLoop(walk.graph, Counters(counters), iterations, {x.op for x in starts}, starts)
    first_effect = len(walk.effects)
    with walk.within(scan=loop):
        following = walk.splice(body, current)
    if set(walk.effects[first_effect:]) - loop.draws or any(y is None for y in following):
        return None

    results = list(inputs)
    carried, written = [], []
    for i in varying:
        shape = inputs[i].spec.shape
        if (counter := counters.get(current[i])) is not None:
            if loop.counters.scalar(current[i], iterations + 1) is None:
                return None
            values = walk.graph.convert(counter.values(iterations, inputs[i].dtype.dtype))
            loop.stacked[current[i]] = raw.Reshape(values, [iterations, *(shape or ())])
            last = walk.graph.convert([counter.at(iterations)], inputs[i].dtype)
            results[i] = raw.Reshape(last, np.array(shape or (), np.int32))
        elif current[i] in loop.writes and loop.writes[current[i]][0] is following[i]:
            written.append(i)
        elif is_static(shape) and following[i].spec.shape == shape:
            carried.append(i)
        else:
            return None
    writes = [loop.writes[current[i]][1] for i in written]
    if len(writes) != len(loop.writes) or not loop.reads_as_it_writes():
        return None
    changing = [write.item for write in writes if write.item.op in loop.inner]
    starts = {current[i]: inputs[i] for i in carried} | dict(loop.carried_items.values())
    ends = [*(following[i] for i in carried), *(loop.writes[x][1].item for x in loop.carried_items)]
    ends += changing
    if (outputs := _add_scan(walk, loop, starts, ends, walk.prefix + op.name)) is None:
        return None
    stacks = dict(zip(changing, outputs[len(starts) :]))
    for i, final in zip(carried, outputs):
        results[i] = final
    for i, write in zip(written, writes):
        rows = stacks.get(write.item)
        if rows is None:
            rows = raw.BroadcastTo(write.item, [iterations, *shape_of(write.item)])
        if (after := sequences.after_writes(inputs[i], write, rows)) is None:
            return None
        results[i] = after
    return results


def _add_scan(
    walk: Walk, loop: OpenLoop, starts: dict[Output, Output], results: list[Output], name: str
) -> Sequence[Output] | None:
    placeholders = [*starts, *loop.stacked]
    needed = Body(walk.graph, placeholders, results).needed_nodes()
    nodes = [op for op in needed if op in loop.inner]
    if any(map(has_effect, nodes)) or not walk.accepts(
        nodes, set(filter(walk.is_constant, needed))
    ):
        return None
    read = dict.fromkeys([*(x for op in nodes for x in op.inputs), *results])
    inner = [x for x in read if x.op in loop.inner]
    if any(x.op.type == "Placeholder" and x not in placeholders for x in inner):
        return None
    rows = [x for x in loop.stacked if x in read]
    captured = [x for x in read if x.op not in loop.inner and (x in results or not is_setting(x))]
    sources = [*starts.values(), *(loop.stacked[x] for x in rows), *captured]
    attrs = {
        "Tin": tuple(x.dtype for x in sources),
        "Tout": tuple(y.dtype for y in results),
        "body": box(Body(walk.graph, [*starts, *rows, *captured], results)),
        "carried": len(starts),
        "stacked": len(rows),
    }
    sources.append(walk.graph.convert(loop.iterations, dtypes.int32))
    signature = registry.signature_of("_Scan")
    return walk.adopt(walk.graph.insert(signature, attrs, name, sources)).outputs


def is_setting(source: Output) -> bool:
    """Whether it is a constant that can only describe work, as scales and a scalar's shape do."""
    return source.op.type == "Const" and (source.dtype is dtypes.float64 or not source.spec.size)
