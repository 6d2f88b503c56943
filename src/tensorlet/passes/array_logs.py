"""Keeps what a compiled loop writes to a TensorArray in tensors, to be replayed after the loop."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.dispatch import raw
from tensorlet.core.shapes import is_static
from tensorlet.core.spec import Spec
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.sequences import MOST_HELD_ELEMENTS, with_row, zeros

REPLAY = "_TensorArrayReplay"


class Log(NamedTuple):
    indices: Output
    items: Output
    used: Output
    """How many of those have been written."""
    size: Output
    """Of the array."""

    def after(self, index: Output, item: Output) -> "Log | None":
        if item.dtype is not self.items.dtype or item.spec.shape != self.items.spec.shape[1:]:  # type: ignore[index]
            return None
        indices, items = (with_row(x, self.used, y) for x, y in zip(self[:2], (index, item)))
        return Log(indices, items, self.used + 1, raw.Maximum(self.size, index + 1))


def size_if_untouched(handle: Output, effects: Sequence[Operation]) -> int | None:
    array = handle.op
    if array.type != "TensorArrayV3" or array.inputs[0].spec.shape != ():
        return None
    is_touched = any(x is handle for op in effects for x in op.inputs)
    return None if is_touched else array.inputs[0].spec.item()


def first_log(handle: Output, capacity: int, item: Spec) -> Log | None:
    if not is_static(item.shape) or not 0 < capacity * math.prod(item.shape) <= MOST_HELD_ELEMENTS:
        return None
    return empty_log(handle, Spec(item.dtype, (capacity, *item.shape)))


def empty_log(handle: Output, items: Spec) -> Log:
    graph = handle.graph
    indices = zeros(graph, Spec(dtypes.int32, (items.dim(0),)))
    used = graph.convert(np.int32(0))
    return Log(indices, zeros(graph, items), used, handle.op.inputs[0])
