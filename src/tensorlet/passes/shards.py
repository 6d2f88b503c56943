"""Rewrites a look-up in a partitioned table without the shapes that depend on data."""

from collections.abc import Sequence

import numpy as np

from tensorlet.core.dispatch import raw
from tensorlet.core.shapes import is_static, size_of
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.sequences import is_range

STITCHES = frozenset({"DynamicStitch", "ParallelDynamicStitch"})

_MOST_SHARDS = 8
_MOST_GATHERED_ELEMENTS = 1 << 17
"""In all, if there are more shards than that."""


def as_selection(stitched: Sequence[Output]) -> Output | None:
    """Every shard is asked for each id, or for row 0 if another has it; the owner's row is kept."""
    count = len(stitched) // 2
    places, gathers = stitched[:count], [x.op for x in stitched[count:]]
    if not all(map(_gathers_rows, gathers)):
        return None
    dealt = _dealt(places), _dealt([op.inputs[1] for op in gathers])
    if dealt[0] is None or dealt[1] is None:
        return None
    (order, owners), (ids, same) = dealt[0].inputs, dealt[1].inputs
    if owners is not same or owners.spec.rank != 1 or ids.spec.shape != owners.spec.shape:
        return None
    length, tables = owners.spec.dim(0), [op.inputs[0] for op in gathers]
    rows = {(table.spec.shape or ())[1:] for table in tables}
    if not length or not is_range(order, length) or len(rows) != 1:
        return None
    (row,) = rows
    if count > _MOST_SHARDS and count * length * (size_of(row) or 0) > _MOST_GATHERED_ELEMENTS:
        return None

    owners = raw.GatherV2(np.arange(count, dtype=np.int32), owners, 0)  # This checks them.
    result = None
    for shard, table in enumerate(tables):
        is_own = raw.Equal(owners, shard)
        found = raw.GatherV2(table, raw.SelectV2(is_own, ids, raw.ZerosLike(ids)), 0)
        is_own = raw.Reshape(is_own, [length, *[1] * len(row)])
        result = found if result is None else raw.SelectV2(is_own, found, result)
    return result


def _gathers_rows(op: Operation) -> bool:
    if op.type == "GatherV2":
        if op.attrs["batch_dims"] or not np.array_equal(op.inputs[2].spec.value, 0):  # type: ignore[arg-type]
            return False
    elif op.type != "Gather":
        return False
    table = op.inputs[0].spec
    return is_static(table.shape) and bool(table.rank and table.size)


def _dealt(parts: Sequence[Output]) -> Operation | None:
    """The DynamicPartition of which these are all the results, in order."""
    op = parts[0].op
    return op if op.type == "DynamicPartition" and list(op.outputs) == list(parts) else None
