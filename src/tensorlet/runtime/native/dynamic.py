"""Runs a dynamic region, with the weights and the static tables that it reads."""

import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

from tensorlet.core.context import KernelContext
from tensorlet.core.spec import Array
from tensorlet.executable import schema
from tensorlet.executable.driver import Fault, FaultCode
from tensorlet.runtime.native.machine import Machine, as_pairs


class _Index(NamedTuple):
    contents: Any
    """The table's snapshot when this was made."""
    arrays: list[Array] | None
    memory: Any = None


_indexes: "weakref.WeakKeyDictionary[Any, _Index]" = weakref.WeakKeyDictionary()


def _index_of(table: Any, indexing: schema.Frame, context: KernelContext) -> _Index:
    """All regions share one index for each table."""
    contents, index = table.snapshot(), _indexes.get(table)
    if index is not None and index.contents is contents:
        return index
    index = _Index(contents, None)
    if contents is not None:
        columns = [as_pairs(x) if x.dtype.hasobject else (x, None) for x in table.export()]
        (keys, values), memory = zip(*columns)
        places = Machine(indexing).run(context, [keys])
        index = _Index(contents, places and [*places, keys, values], memory)
    _indexes[table] = index
    return index


class DynamicRegion:
    def __init__(self, region: schema.DynamicRegion) -> None:
        self.label = region.label
        self._tables, self._picks = region.tables, region.picks
        self._indexes = [_Index(None, None)] * len(self._tables)
        self._weights: Sequence[Array] = ()
        self._machine = Machine(region.frame)

    def set_weights(self, arrays: Sequence[Array]) -> None:
        self._weights = arrays

    def run(self, context: KernelContext, inputs: Sequence[Array]) -> list[Array] | Fault:
        arrays, in_use = [*inputs, *self._weights], []
        for number, (table, indexing) in enumerate(self._tables):
            index = self._indexes[number]
            if index.contents is not table.snapshot():
                index = self._indexes[number] = _index_of(table, indexing, context)
            if index.arrays is None:
                return Fault(FaultCode.UNUSUAL, *self.label[:2])
            arrays += index.arrays
            in_use.append(index)  # It keeps the strings alive, should the table be replaced.
        results = self._machine.run(context, [arrays[place] for place in self._picks])
        return Fault(FaultCode.UNUSUAL, *self.label[:2]) if results is None else results
