"""Compiles nodes on strings, or on lengths that depend on data, into one frame of calls."""

from collections.abc import Container, Sequence
from typing import Any

# These register the rules.
from tensorlet.backends.cpu.dynamic import (
    array_rules,  # noqa: F401
    audio_rules,  # noqa: F401
    box_rules,  # noqa: F401
    forest_rules,  # noqa: F401
    record_rules,  # noqa: F401
    sparse_rules,  # noqa: F401
    text_rules,  # noqa: F401
    tokenizer_rules,  # noqa: F401
)
from tensorlet.backends.cpu.dynamic.layout import lay_out
from tensorlet.backends.cpu.dynamic.script import Script
from tensorlet.backends.cpu.dynamic.translation import Translation
from tensorlet.backends.cpu.kernels.dynamic import tables
from tensorlet.backends.cpu.kernels.dynamic.routine import Form
from tensorlet.core import dtypes
from tensorlet.core.traits import Trait
from tensorlet.executable.layouts import as_dense
from tensorlet.executable.schema import DynamicRegion, Label
from tensorlet.executable.target import Target
from tensorlet.graph.operation import Operation, Output
from tensorlet.ops.state.hash_tables import StaticTable
from tensorlet.passes.precomputed import Weight


def compile_region(
    nodes: Sequence[Operation],
    inputs: Sequence[Output],
    outputs: Sequence[Output],
    precomputed: Container[Operation],
    target: Target,
) -> tuple[DynamicRegion, list[Weight]]:
    """The region, and the weights that it needs."""
    script = Translation()
    for op in nodes:
        script.add(op)
    for y in outputs:
        script.result(script[y])
    weights = [x for x in script.sources if isinstance(x, Output) and x.op in precomputed]
    read_tables = [*dict.fromkeys(x for x in script.sources if not isinstance(x, Output))]
    places: dict[Any, range] = {x: range(i, i + 1) for i, x in enumerate([*inputs, *weights])}
    for number, table in enumerate(read_tables):
        start = len(inputs) + len(weights) + 3 * number
        places[table] = range(start, start + 3)
    region = DynamicRegion(
        lay_out(script, target),
        tables=[(table, lay_out(_indexing(table), target)) for table in read_tables],
        picks=[place for source in script.sources for place in places[source]],
        label=_label(nodes),
    )
    return region, [Weight(as_dense, (x,)) for x in weights]


def _indexing(table: StaticTable) -> Script:
    script = Script()
    keys = script.argument(Form(table.key_dtype, 1), as_pairs=True)
    script.result(script.one(tables.index_keys, [keys], Form(dtypes.int64, 1)))
    return script


def _label(nodes: Sequence[Operation]) -> Label:
    named = [op for op in nodes if op.has(Trait.IRREGULAR)] or nodes
    ops = " + ".join(dict.fromkeys(op.type for op in named))
    others = f" + {len(nodes) - len(named)} more" if len(nodes) > len(named) else ""
    result = next((str(y.spec) for op in reversed(nodes) for y in op.outputs), "")
    return Label(ops + others, named[0].name, result)
