"""A dynamic region: a script for some nodes, with the constants and tables that it reads."""

import weakref
from collections.abc import Callable, Container, Sequence
from typing import Any, NamedTuple

import numpy as np

# These register the rules.
from tensorlet.compiler.dynamic import (  # noqa: F401
    array_rules,
    box_rules,
    record_rules,
    sound_rules,
    sparse_rules,
    text_rules,
)
from tensorlet.compiler.dynamic.machine import Machine, as_pairs
from tensorlet.compiler.dynamic.script import Script
from tensorlet.compiler.dynamic.translation import Translation
from tensorlet.compiler.kernels.dynamic import tables
from tensorlet.compiler.kernels.dynamic.routine import Form
from tensorlet.compiler.native.target import Target
from tensorlet.core import dtypes
from tensorlet.core.context import KernelContext
from tensorlet.core.spec import Array
from tensorlet.graph.operation import Operation, Output
from tensorlet.ops.state.hash_tables import StaticTable


class _Need(NamedTuple):
    transform: Callable[..., Array]
    sources: Sequence[Output]


class _Index(NamedTuple):
    contents: Any
    """The table's snapshot when this was made."""
    arrays: list[Array] | None
    memory: Any = None


_indexes: "weakref.WeakKeyDictionary[StaticTable, _Index]" = weakref.WeakKeyDictionary()


def _in_order(array: Array) -> Array:
    return np.asarray(array, order="C")


def _index_of(table: StaticTable, context: KernelContext, target: Target) -> _Index:
    """All regions share one index for each table."""
    contents, index = table.snapshot(), _indexes.get(table)
    if index is not None and index.contents is contents:
        return index
    index = _Index(contents, None)
    if contents is not None:
        columns = [as_pairs(x) if x.dtype.hasobject else (x, None) for x in table.export()]
        (keys, values), memory = zip(*columns)
        script = Script()
        operand = script.argument(Form(table.key_dtype, 1), as_pairs=True)
        script.result(script.one(tables.index_keys, [operand], Form(dtypes.int64, 1)))
        places = Machine(script, target).run(context, [keys])
        index = _Index(contents, places and [*places, keys, values], memory)
    _indexes[table] = index
    return index


class DynamicRegion:
    def __init__(
        self,
        nodes: Sequence[Operation],
        inputs: Sequence[Output],
        outputs: Sequence[Output],
        derived: Container[Operation],
        target: Target,
    ) -> None:
        self.nodes = nodes
        script = Translation()
        for op in nodes:
            script.add(op)
        for y in outputs:
            script.result(script[y])
        tensors = [x for x in script.sources if isinstance(x, Output)]
        weights = [x for x in tensors if x.op in derived]
        self.needs = [_Need(_in_order, [x]) for x in weights]
        self._tables = [x for x in script.sources if isinstance(x, StaticTable)]
        self._indexes = [_Index(None, None)] * len(self._tables)
        # A run lists its inputs, the weights and the tables' arrays, and picks from those.
        places: dict[Any, range] = {x: range(i, i + 1) for i, x in enumerate([*inputs, *weights])}
        for number, table in enumerate(self._tables):
            start = len(inputs) + len(weights) + 3 * number
            places[table] = range(start, start + 3)
        self._picks = [place for source in script.sources for place in places[source]]
        self._weights: Sequence[Array] = ()
        self._target = target
        self._machine = Machine(script, target)

    def set_weights(self, arrays: Sequence[Array]) -> None:
        self._weights = arrays

    def run(self, context: KernelContext, inputs: Sequence[Array]) -> list[Array] | None:
        """Fresh results; None if the reference kernels must run instead."""
        arrays, in_use = [*inputs, *self._weights], []
        for number, table in enumerate(self._tables):
            index = self._indexes[number]
            if index.contents is not table.snapshot():
                index = self._indexes[number] = _index_of(table, context, self._target)
            if index.arrays is None:
                return None
            arrays += index.arrays
            in_use.append(index)  # It keeps the strings alive, should the table be replaced.
        return self._machine.run(context, [arrays[place] for place in self._picks])
