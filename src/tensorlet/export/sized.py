"""The weights that follow from open lengths, such as the zeros that begin a batch's state.

The runtime computes them on NumPy. A library does so in a dynamic region, whose ops are exact.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tensorlet.backends.cpu.dynamic.region import compile_region
from tensorlet.backends.cpu.dynamic.translation import INTEGERS, can_translate
from tensorlet.core import dtypes
from tensorlet.core.lengths import StaysClosedError
from tensorlet.core.spec import Spec
from tensorlet.executable import layouts
from tensorlet.executable.schema import (
    Compiled,
    DynamicRegion,
    Executable,
    Node,
    Region,
    Sized,
    Source,
)
from tensorlet.export.assembler import PREPARED, Assembler, Operand
from tensorlet.export.layout import Op
from tensorlet.export.tensors import Tensor, allocated, grid, narrowed
from tensorlet.graph.graph import Graph
from tensorlet.graph.operation import Operation, Output
from tensorlet.runtime.weights import Linker

_TABLES = (layouts.as_float, layouts.multiples, layouts.grid_offsets)


class SizedWeights(NamedTuple):
    region: DynamicRegion
    inputs: Sequence[Source]
    """Each is `Sized`, or does not depend on the lengths."""
    outputs: Sequence[Source]


def origin(executable: Executable, source: Source) -> Source:
    """All that a library makes is dense already."""
    work, inputs = executable.recipes[source[0]]
    return inputs[0] if work is layouts.as_dense or work is layouts.seldom_read else source


def weights_of(executable: Executable) -> Iterator[Source]:
    yield from executable.main.weights.values()
    for work, _, _ in executable.main.steps:
        yield from work.weights if isinstance(work, Compiled) else ()


def compile_sized_weights(executable: Executable, linker: Linker) -> SizedWeights | None:
    """None if there are no nodes to run. StaysClosedError if a library cannot make them all."""
    for step in executable.main.steps:
        if isinstance(step.work, Compiled) and isinstance(step.work.region, Region):
            for table in (x for _, x in step.work.region.data if isinstance(x, Sized)):
                _require_native(table)
    wanted = [origin(executable, x) for x in weights_of(executable) if x[0] in linker.sized]
    needed = {number for number, _ in wanted}
    for number in range(max(needed, default=-1), -1, -1):
        if number in needed:
            needed.update(x for x, _ in executable.recipes[number].inputs if x in linker.sized)

    graph = Graph()
    nodes: list[Operation] = []
    given: dict[Source, Output] = {}
    made: dict[Source, Output] = {}
    for number in sorted(needed):
        work, inputs = executable.recipes[number]
        if isinstance(work, Sized):
            _require_native(work)
            example = work.array(executable.example_values)
            spec = Spec(dtypes.of_numpy(example.dtype), example.shape)
            given[number, 0] = graph.insert_placeholder(spec, "sizes")
            continue
        if not isinstance(work, Node):
            raise StaysClosedError
        for source, operand in zip(inputs, work.inputs):
            if source[0] not in linker.sized and source not in given:
                (value,) = linker.weights.values([linker[source]])
                given[source] = graph.insert_constant(value, operand.dtype)
        operands = [made[x] if x in made else given[x] for x in inputs]
        nodes.append(graph.insert(work.signature, work.attrs, work.name, operands))
        if not can_translate(nodes[-1]):
            raise StaysClosedError
        made.update(((number, y.index), y) for y in nodes[-1].outputs)
    if not nodes:
        return None
    outputs = [x for x in dict.fromkeys(wanted) if x in made]
    target: Any = executable.target
    region, _ = compile_region(nodes, [*given.values()], [made[x] for x in outputs], (), target)
    return SizedWeights(region, list(given), outputs)


def _require_native(sized: Sized) -> None:
    function = sized.function
    is_vector = isinstance(function, layouts.IntegerArray) and function.dtype in INTEGERS
    if not is_vector and function not in _TABLES:
        raise StaysClosedError


def sized_table(a: Assembler, sized: Sized, sizes: Sequence[Operand]) -> Tensor:
    """`sized.array`, in instructions."""
    function = sized.function
    if function is layouts.as_float:
        number = allocated(a, PREPARED, dtypes.float32, ())
        a.store(number.address, 0, a.apply(Op.AS_FLOAT, sizes[0]), Op.STORE_HALF)
        return number
    if isinstance(function, layouts.IntegerArray):
        words = allocated(a, PREPARED, dtypes.int64, function.shape)
        a.store_all(words.address, 0, sizes)
        return narrowed(a, words, function.dtype)
    offsets = grid(a, PREPARED, list(zip(sizes[::2], sizes[1::2])))
    return offsets if function is layouts.multiples else narrowed(a, offsets, dtypes.int32)
