"""Shortcuts through the small ops that masks, feature columns and sparse embeddings are made of.

Their shapes depend on data, so they run one by one, and each node that goes saves a call.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.dispatch import raw
from tensorlet.graph.body import Body
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.rewriter import Rewriter, Values

_SIGNS = frozenset({"Where", "Unique", "SparseFillEmptyRows"})
"""A body without any of these is left alone."""


def shorten_sparse_features(body: Body) -> Body:
    has_any = any(op.type in _SIGNS for op in body.graph.nodes)
    return _Shortener().rewrite(body) if has_any else body


class _Shortener(Rewriter):
    def settle(self, op: Operation) -> Values:
        rule = _RULES.get(op.type)
        if rule is None or self.graph.guards.touches(op):
            return op.outputs
        with self.graph.naming(op.name):
            return rule(op, *op.inputs) or op.outputs


def _has_value(source: Output, *values: Any) -> bool:
    known = source.spec.value
    return known is not None and any(np.array_equal(known, value) for value in values)


def _mask_of(places: Output) -> Output | None:
    is_masked = places.op.type == "Where" and places.op.inputs[0].dtype is dtypes.bool
    return places.op.inputs[0] if is_masked and places.op.inputs[0].spec.rank else None


def _gather_masked(op: Operation, x: Output, places: Output) -> Values | None:
    """gather_nd(x, where(mask)) = x[mask]"""
    mask = _mask_of(places)
    if mask is None or op.attrs["bad_indices_policy"] not in ("", b""):
        return None
    return [raw._Masked(x, mask)]


def _gather_masked_rows(op: Operation, x: Output, rows: Output, axis: Output) -> Values | None:
    """gather(x, flatten(where(mask))) = x[mask]"""
    if op.attrs["batch_dims"] or not _has_value(axis, 0) or rows.spec.rank != 1:
        return None
    is_flattened = (
        rows.op.type == "Squeeze" and rows.op.attrs["squeeze_dims"] in ((1,), (-1,))
    ) or (rows.op.type == "Reshape" and _has_value(rows.op.inputs[1], [-1]))
    mask = _mask_of(rows.op.inputs[0]) if is_flattened else None
    return None if mask is None or mask.spec.rank != 1 else [raw._Masked(x, mask)]


def _embed_directly(op: Operation, rows: Output, picks: Output, segments: Output) -> Values | None:
    """table[distinct][picks] = table[ids], where distinct, picks = unique(ids)"""
    unique, gather = picks.op, rows.op
    if unique.type != "Unique" or picks is not unique.outputs[1] or gather.type != "GatherV2":
        return None
    table, distinct, axis = gather.inputs
    if distinct is not unique.outputs[0] or gather.attrs["batch_dims"] or not _has_value(axis, 0):
        return None
    if distinct.dtype not in (dtypes.int32, dtypes.int64):
        return None
    return [getattr(raw, op.type)(table, unique.inputs[0], segments)]


def _select_rows(op: Operation, condition: Output, x: Output, y: Output) -> Values | None:
    """A vector that is tiled across a matrix picks whole rows, as it would by itself."""
    if condition.op.type != "Tile" or y.spec.rank != 2:
        return None
    column, multiples = condition.op.inputs
    if column.op.type != "Reshape" or not _has_value(column.op.inputs[1], [-1, 1]):
        return None
    vector = column.op.inputs[0]
    if vector.spec.rank != 1 or not _has_value(multiples, [1, y.spec.dim(1)]):
        return None
    return [raw.Select(vector, x, y)]


def _select_scalar(op: Operation, condition: Output, x: Output, y: Output) -> Values | None:
    """A scalar that is spread to the shape of the other choice would broadcast there anyway."""
    if x.op.type != "Fill":
        return None
    shape, scalar = x.op.inputs
    is_like_other = shape.op.type == "Shape" and shape.op.inputs[0] is y
    return [raw.SelectV2(condition, scalar, y)] if is_like_other and scalar.spec.rank == 0 else None


def _same_sparse_shape(op: Operation, indices: Output, shape: Output, _: Output) -> Values | None:
    before = shape.spec.value
    is_same = before is not None and _has_value(op.outputs[1], before)
    return [indices, shape] if is_same and indices.spec.shape == op.outputs[0].spec.shape else None


_RULES: dict[str, Callable[..., Values | None]] = {
    "GatherNd": _gather_masked,
    "GatherV2": _gather_masked_rows,
    "SparseSegmentSum": _embed_directly,
    "SparseSegmentMean": _embed_directly,
    "SparseSegmentSqrtN": _embed_directly,
    "Select": _select_rows,
    "SelectV2": _select_scalar,
    "SparseReshape": _same_sparse_shape,
}
