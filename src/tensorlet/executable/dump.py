"""An Executable as text. `%3` is a slot, and `w3` a precomputed weight."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.errors import counted
from tensorlet.core.resources import Cell
from tensorlet.core.spec import Spec
from tensorlet.executable.schema import (
    Block,
    Compiled,
    DynamicRegion,
    Executable,
    Host,
    Load,
    Node,
    Recipe,
    Region,
    Sized,
    Source,
    Store,
    resolved,
)
from tensorlet.executable.verifier import calls_in


def dump(executable: Executable) -> str:
    return "\n".join(_lines(executable))


def _lines(executable: Executable) -> Iterator[str]:
    engine = "NumPy" if executable.target is None else executable.target.name
    yield f"executable for {engine} on {counted(executable.threads, 'thread')}"
    if (formulas := executable.formulas) is not None:
        examples = ", ".join(f"n{number} = {x}" for number, x in enumerate(formulas.examples))
        guards = counted(len(formulas.bounds) + len(formulas.exclusions), "guard")
        yield f"  open lengths with {guards}, shown for {examples}"
    for number, recipe in enumerate(executable.recipes):
        yield f"  w{number} = {_recipe(recipe)}"
    for cell, shape in executable.cell_shapes.items():
        state = "has no value" if shape is None else f"is {Spec(cell.dtype, shape)}"
        yield f"  assume variable {cell.name!r} {state}"
    for source, answer in executable.assumptions.items():
        yield f"  assume {_weights([source])} is {answer}"
    yield from _block(executable.main, executable.reasons, executable.example_values)
    if executable.tail is not None:
        yield "  the rest is planned from the shapes of these"


def _recipe(recipe: Recipe) -> str:
    work, inputs = recipe
    if isinstance(work, np.ndarray):
        kind = "objects" if work.dtype.hasobject else Spec(dtypes.of_numpy(work.dtype), work.shape)
        return f"constant {kind}"
    if isinstance(work, Cell):
        return f"variable {work.name!r}"
    if isinstance(work, Sized):
        return "sizes from the open lengths"
    name = work.type if isinstance(work, Node) else getattr(work, "__name__", type(work).__name__)
    return f"{name}({_weights(inputs)})"


def _weights(sources: Iterable[Source]) -> str:
    return ", ".join(f"w{number}" + f":{index}" * bool(index) for number, index in sources)


def _block(block: Block, reasons: Mapping[str, str], values: Sequence[int]) -> Iterator[str]:
    def slots(numbers: Iterable[int]) -> str:
        known = block.weights
        return ", ".join(_weights([known[n]]) if n in known else f"%{n}" for n in numbers)

    yield f"  take {slots(range(block.input_count))}".rstrip()
    for work, inputs, outputs in block.steps:
        start = f"  {slots(outputs)} = " if outputs else "  "
        if isinstance(work, Host):
            reason = f": {reasons[work.node.name]}" if work.node.name in reasons else ""
            yield f"{start}{work.node.type}({slots(inputs)}) on NumPy, {work.node.name!r}{reason}"
        elif isinstance(work, Load | Store):
            names = ", ".join(repr(cell.name) for cell in work.cells)
            yield f"{start}{type(work).__name__.lower()}({slots(inputs)}) {names}"
        elif isinstance(work, Compiled):
            yield f"{start}region({slots(inputs)}) with {_weights(work.weights) or 'no weights'}"
            yield from (f"    changes {cell.name!r} in place" for cell, _ in work.updates)
            yield from (f"    {line}" for line in _region(work.region, values))
        else:
            yield f"{start}fetch({slots(inputs)})"
    yield f"  return {slots(block.results)}".rstrip()


def _region(region: object, values: Sequence[int]) -> Iterator[str]:
    if isinstance(region, DynamicRegion):
        yield f"{region.label.ops}: {' '.join(code.name for _, code in region.frame.relocations)}"
    elif isinstance(region, Region):
        table = region.table
        yield f"arena of {resolved(table.arena_bytes, values):,} bytes"
        names = {place: code.name for code, places in table.relocations.items() for place in places}
        calls: dict[int, Counter[str]] = defaultdict(Counter)
        for call in calls_in(table.words_at(values), len(table.labels)):
            calls[call.step][names[call.place]] += call.tasks
        for step, label in enumerate(table.labels):
            work = ", ".join(f"{count} x {name}" for name, count in calls[step].items())
            yield f"{step}: {label.ops} -> {label.result}: {work}" if work else f"{step}: jump"
