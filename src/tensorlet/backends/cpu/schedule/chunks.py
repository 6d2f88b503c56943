"""Takes a large batch through the network a few examples at a time, so that they stay in cache.

The layers whose weights outweigh so few examples come afterwards, and take the whole batch.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import reduce

from tensorlet.backends.cpu.builder import Builder
from tensorlet.backends.cpu.primitives import ELEMENTWISE, value_of
from tensorlet.backends.cpu.schedule.attention import FusedAttention, fuse_attention, nodes_of
from tensorlet.backends.cpu.schedule.fusion import fuse
from tensorlet.backends.cpu.schedule.steps import Step
from tensorlet.backends.cpu.translation import place_results, translate
from tensorlet.backends.cpu.views import View
from tensorlet.core.lengths import array_of, example_of, larger
from tensorlet.core.spec import Spec
from tensorlet.core.traits import Trait
from tensorlet.executable.driver import When
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.static import shape_of

_FEWEST_ROWS = 100
"""Of a GEMM, for its arithmetic to hide the time that its weights take to come from memory."""
_CACHES_PER_TENSOR = 2
"""The largest tensor of a chunk may overflow a core's own cache, as the next one is quick too."""


def add_chunks(
    builder: Builder, nodes: Sequence[Operation], outputs: Collection[Output]
) -> Sequence[Operation]:
    """Adds a loop over chunks for the nodes that gain by it, and returns the others."""
    iterations = _count_iterations(builder, nodes)
    if iterations == 1:
        return nodes
    # The loop ends between kernels, and leaves its results where they would be without it. So
    # all batches share the same code.
    units = fuse(nodes, outputs)
    # Attention rounds in its own way, so it is never taken apart, nor cut down to a few queries.
    kernels = [
        nodes_of(x)
        for x in fuse_attention(units, outputs)
        if not isinstance(x, FusedAttention) or len(shape_of(x.scores.root)) > 2
    ]
    parts = _parts_of(builder, nodes, kernels, iterations)
    inside = [op for op in nodes if op.outputs[0] in parts]
    if not any(op.has(Trait.GEMM) for op in inside):
        return nodes
    place_results(builder, nodes, units)
    rest = [op for op in nodes if op.outputs[0] not in parts]
    wanted = {*outputs, *(x for op in rest for x in op.inputs)}
    results = {y: builder.destination(y) for op in inside for y in op.outputs if y in wanted}

    def by_iteration(view: View) -> View:
        rows = view.shape[0] // iterations
        return replace(view.narrow(0, 0, rows), per_iteration=rows * view.strides[0])

    builder.views.update(
        {parts[x]: by_iteration(builder.views[x]) for x in parts if x in builder.views}
    )
    builder.destinations.update({parts[y]: by_iteration(view) for y, view in results.items()})
    builder.wholes.update({parts[op.outputs[0]].op: op for op in inside})
    top = Step((), 0)
    with builder.nested((), iterations):
        builder.land(top)
        translate(builder, [parts[op.outputs[0]].op for op in inside], [parts[y] for y in results])
        builder.jump(When.ITERATIONS_REMAIN, top)
    builder.views.update(results)
    return rest


def _bytes_of(x: Output) -> int:
    return (x.spec.size or 0) * x.dtype.size


def _count_iterations(builder: Builder, nodes: Sequence[Operation]) -> int:
    """1 if the batch is small enough, or has no divisor that suits."""
    if not builder.views:
        return 1
    widest = max(builder.views.values(), key=lambda view: example_of(view.size))
    batch = (*widest.shape, 1)[0]
    if batch == 1:
        return 1
    largest = reduce(larger, (_bytes_of(op.outputs[0]) for op in nodes))
    fitting = _CACHES_PER_TENSOR * builder.target.cache_bytes * batch // largest
    # By powers of two, so that one plan serves a wide range of an open length.
    most = builder.threads
    while 2 * most <= fitting * builder.threads and 2 * most <= batch:
        most *= 2
    if batch < 2 * most:
        return 1
    sizes = (size for size in range(most, (most - 1) // 2, -1) if batch % size == 0)
    return batch // next(sizes, batch)


def _parts_of(
    builder: Builder,
    all_nodes: Sequence[Operation],
    kernels: Sequence[Sequence[Operation]],
    iterations: int,
) -> dict[Output, Output]:
    """One iteration's part of each tensor that the loop takes or makes, as a tensor of its own."""
    graph, members = all_nodes[0].graph, set(all_nodes)
    parts = {
        x: graph.insert_placeholder(Spec(x.dtype, shape), x.op.name)
        for x in builder.views
        if (shape := _part_shape(x, iterations)) is not None
    }

    def add_parts(op: Operation) -> bool:
        shapes = [_part_shape(y, iterations) for y in op.outputs]
        if None in shapes or any(x.op in members and x not in parts for x in op.inputs):
            return False
        if not _keeps_examples_apart(op, parts) or _waits_for_weights(builder, op, iterations):
            return False
        inputs = [parts.get(x, x) for x in op.inputs]
        if op.type in ("Reshape", "Slice"):
            dtype = inputs[-1].dtype
            inputs[-1] = graph.insert_constant(array_of(shapes[0], dtype.dtype), dtype, op.name)
        results = graph.insert(op.signature, op.attrs, op.name, inputs).outputs
        parts.update(zip(op.outputs, results))
        # What pads, reduces or moves the first axis shows itself here.
        return [y.spec.shape for y in results] == shapes

    for nodes in kernels:
        if not all(map(add_parts, nodes)):
            for y in (y for op in nodes for y in op.outputs):
                parts.pop(y, None)
    return parts


def _part_shape(x: Output, iterations: int) -> tuple[int, ...] | None:
    shape = shape_of(x)
    return (
        (shape[0] // iterations, *shape[1:])
        if len(shape) > 1 and shape[0] % iterations == 0
        else None
    )


def _keeps_examples_apart(op: Operation, parts: Mapping[Output, Output]) -> bool:
    """Provided that the shapes agree."""
    cut = [index for index, x in enumerate(op.inputs) if x in parts]
    rank = len(shape_of(op.outputs[0]))
    if op.type == "GatherV2":
        return len(cut) == 1
    if op.type in ("Slice", "StridedSlice"):
        is_forward = op.type == "Slice" or value_of(op.inputs[3]).min(initial=1) > 0
        return cut == [0] and is_forward and shape_of(op.inputs[0])[0] == shape_of(op.outputs[0])[0]
    if op.type == "ConcatV2" and value_of(op.inputs[-1]).item() % rank == 0:
        return False
    if op.type in ELEMENTWISE or op.type in ("BatchMatMulV2", "ConcatV2"):
        return bool(cut) and all(op.inputs[index].rank == rank for index in cut)
    return op.has(Trait.BATCHED) and cut == [0]


def _waits_for_weights(builder: Builder, op: Operation, iterations: int) -> bool:
    if not op.has(Trait.GEMM):
        return False
    if not builder.is_weight(op.inputs[1]):
        # Weights that the run writes or is fed would be packed again for each chunk.
        return op.type != "BatchMatMulV2" or op.inputs[1].rank == 2
    result = op.outputs[0]
    rows = (result.spec.size or 0) // shape_of(result)[-1] // iterations
    return rows < _FEWEST_ROWS and _bytes_of(op.inputs[1]) > builder.target.cache_bytes // 2
