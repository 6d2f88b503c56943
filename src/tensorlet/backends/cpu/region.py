"""Compiles nodes of static shapes into one table of steps."""

from collections.abc import Sequence

from tensorlet.backends.cpu.builder import Builder
from tensorlet.backends.cpu.codegen import jit
from tensorlet.backends.cpu.codegen.driver import Driver, Worker
from tensorlet.backends.cpu.schedule.attention import fuse_attention
from tensorlet.backends.cpu.schedule.chunks import add_chunks
from tensorlet.backends.cpu.schedule.strips import fuse_strips
from tensorlet.backends.cpu.schedule.table import encode
from tensorlet.backends.cpu.translation import translate
from tensorlet.backends.cpu.views import View
from tensorlet.executable.schema import Port, Region
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.precomputed import Weight
from tensorlet.passes.static import shape_of


def compile_region(
    builder: Builder,
    nodes: Sequence[Operation],
    inputs: Sequence[Output],
    outputs: Sequence[Output],
) -> tuple[Region, list[Weight]]:
    """The region, and the weights that it needs."""
    taken = [builder.external(shape_of(x), x.dtype) for x in inputs]
    given = [builder.external(shape_of(y), y.dtype) for y in outputs]
    builder.views.update(zip(inputs, taken))
    builder.destinations.update(zip(outputs, given))
    translate(builder, add_chunks(builder, nodes, outputs), set(outputs))
    fuse_strips(builder)
    fuse_attention(builder)
    builder.budget.share_kernels(builder.steps, builder.constant)
    table = encode(builder.steps, builder.target, builder.threads)
    region = Region(
        table,
        inputs=list(map(_port, taken)),
        outputs=list(map(_port, given)),
        weights=[(buffer.slot or 0, buffer.nbytes) for buffer in builder.weights.values()],
        data=[(buffer.slot or 0, array) for buffer, array in builder.data],
        base_count=builder.base_count,
        driver=jit.compiled(Driver(), builder.target),
        worker=jit.compiled(Worker(), builder.target) if table.is_shared else None,
    )
    return region, list(builder.weights)


def _port(view: View) -> Port:
    return Port(view.shape, view.dtype, view.buffer.slot or 0, view.buffer.nbytes)
