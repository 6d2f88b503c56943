"""Compiles nodes of static shapes into one table of steps."""

from collections.abc import Mapping, Sequence
from itertools import takewhile

from tensorlet.backends.cpu.builder import Builder
from tensorlet.backends.cpu.codegen import jit
from tensorlet.backends.cpu.codegen.driver import Driver, Worker
from tensorlet.backends.cpu.schedule.chunks import add_chunks
from tensorlet.backends.cpu.schedule.hoisting import hoist_copies
from tensorlet.backends.cpu.schedule.table import encode
from tensorlet.backends.cpu.translation import translate
from tensorlet.backends.cpu.views import View
from tensorlet.core.lengths import exported
from tensorlet.executable.schema import Port, Region
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.precomputed import Weight
from tensorlet.passes.static import shape_of

WHOLE_BATCH = "whole batch"
"""A choice that leaves chunks out. They divide the batch, so each plan would serve few lengths."""


def compile_region(
    builder: Builder,
    nodes: Sequence[Operation],
    inputs: Sequence[Output],
    outputs: Sequence[Output],
    old_values: Mapping[Output, Output],
) -> tuple[Region, list[Weight]]:
    """The region, and the weights that it needs. Some outputs replace the `old_values`."""
    taken = [builder.external(shape_of(x), x.dtype) for x in inputs]
    given = [builder.external(shape_of(y), y.dtype) for y in outputs]
    builder.views.update(zip(inputs, taken))
    builder.destinations.update(zip(outputs, given))
    rest = nodes if builder.chosen(WHOLE_BATCH) else add_chunks(builder, nodes, outputs)
    state = {new: (old, builder.destinations[new]) for new, old in old_values.items()}
    in_place = translate(builder, rest, outputs, state if rest is nodes else {})
    hoist_copies(builder.steps)
    builder.budget.share_kernels(builder.steps, builder.constant)
    table = encode(builder.steps, builder.target, builder.threads)
    overwritten = {state[y][1].buffer for y in in_place}
    pairs = {outputs.index(y): inputs.index(old_values[y]) for y in in_place}
    are_safe = (overwritten.isdisjoint(step.buffers()) for step in builder.steps)
    region = Region(
        table,
        inputs=list(map(_port, taken)),
        outputs=list(map(_port, given)),
        weights=[
            (buffer.slot or 0, exported(buffer.nbytes)) for buffer in builder.weights.values()
        ],
        data=[(buffer.slot or 0, array) for buffer, array in builder.data],
        in_place={} if builder.may_meet_unusual_data else pairs,
        safe_steps=len(list(takewhile(bool, are_safe))) if in_place else len(builder.steps),
        base_count=builder.base_count,
        driver=jit.compiled(Driver(has_helpers=builder.threads > 1), builder.target),
        worker=jit.compiled(Worker(), builder.target) if table.is_shared else None,
    )
    return region, list(builder.weights)


def _port(view: View) -> Port:
    return Port(tuple(map(exported, view.shape)), view.dtype, view.buffer.slot or 0)
