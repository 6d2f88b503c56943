"""Embeddings, and other look-ups in a table that is an input."""

from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import UnimplementedError
from tensorlet.models.tflite.blockwise import dequantized_blocks
from tensorlet.models.tflite.node import Node, Value, rule
from tensorlet.models.tflite.quantization import to_float
from tensorlet.models.tflite.rules.conversions import as_result_type


@rule("EMBEDDING_LOOKUP")
def embedding_lookup(node: Node, ids: Value, table: Value) -> Any:
    """Only the rows that are asked for are dequantised."""
    if table.tensor.blocks:
        return as_result_type(node, dequantized_blocks(node, table, rows=ids))
    rows = raw.GatherV2(table, ids, 0)
    if not (table.dtype.is_integer and node.result.dtype.is_floating):
        return as_result_type(node, rows)
    if table.tensor.dtype is dtypes.uint8:
        rows = raw.Bitcast(rows, type=dtypes.int8)
    scales = table.channel_scales(0).reshape(-1, *[1] * (len(table.tensor.shape) - 1))
    if scales.size > 1:
        scales = raw.GatherV2(scales, ids, 0)
    return as_result_type(node, to_float(rows) * scales)


@rule("EMBEDDING_LOOKUP_SPARSE")
def embedding_lookup_sparse(
    node: Node, ids: Value, indices: Value, dense_shape: Value, weights: Value, table: Value
) -> Any:
    """Combines the weighted rows whose indices differ only on the last axis."""
    outer_shape = dense_shape[:-1]
    strides = raw.Cumprod(outer_shape, 0, exclusive=True, reverse=True)
    segments, count = raw.Sum(indices[:, :-1] * strides, 1), raw.Prod(outer_shape, 0)
    rows = raw.GatherV2(raw.Reshape(table, [raw.Shape(table)[0], -1]), ids, 0)
    column = raw.ExpandDims(weights, 1)
    sums = raw.UnsortedSegmentSum(rows * column, segments, count)
    if node.options["combiner"] == "MEAN":
        sums = raw.DivNoNan(sums, raw.UnsortedSegmentSum(column, segments, count))
    elif node.options["combiner"] == "SQRTN":
        squares = raw.UnsortedSegmentSum(raw.Square(column), segments, count)
        sums = raw.DivNoNan(sums, raw.Sqrt(squares))
    return raw.Reshape(sums, raw.ConcatV2([outer_shape, raw.Shape(table)[1:]], 0))


@rule("HASHTABLE_LOOKUP")
def hashtable_lookup(node: Node, wanted: Value, keys: Value, values: Value) -> Any:
    """The keys are sorted. A miss gives a row of zeros."""
    count = raw.Size(keys)
    places = raw.LowerBound(raw.ExpandDims(keys, 0), raw.ExpandDims(wanted, 0))[0]
    hits = raw.Equal(raw.GatherV2(keys, raw.Minimum(places, count - 1), 0), wanted)
    with_zeros = raw.ConcatV2([values, raw.ZerosLike(values[:1])], 0)
    rows = raw.GatherV2(with_zeros, raw.SelectV2(hits, places, count), 0)
    return rows, raw.Cast(hits, DstT=dtypes.uint8)


@rule("LSH_PROJECTION")
def lsh_projection(node: Node, seeds: Value, x: Value, weights: Value | None = None) -> Any:
    """Each seed gives a bit: the sign of the weighted sum of its hashes with the rows of `x`."""
    if x.dtype is dtypes.string or node.options["type"] == "UNKNOWN":
        raise UnimplementedError("strings, or a projection that the file does not name")
    functions, bits = seeds.dims(2)
    row_count = raw.Shape(x)[0]
    seed_bytes = raw.Reshape(raw.Bitcast(seeds, type=dtypes.uint8), [-1, 1, 4])
    row_bytes = raw.Reshape(raw.Bitcast(x, type=dtypes.uint8), [1, row_count, -1])
    parts = [raw.Tile(seed_bytes, [1, row_count, 1]), raw.Tile(row_bytes, [functions * bits, 1, 1])]
    keys = raw.Reshape(raw.ConcatV2(parts, 2), [functions * bits * row_count, -1])
    hashes = raw.Bitcast(raw.Fingerprint(keys, "farmhash64"), type=dtypes.int64)
    scores = raw.Cast(raw.Reshape(hashes, [functions, bits, -1]), DstT=dtypes.float64)
    if weights is not None:
        scores *= raw.Cast(weights, DstT=dtypes.float64)
    signs = raw.Cast(raw.Sum(scores, 2) > 0, DstT=dtypes.int64)
    if node.options["type"] == "DENSE":
        return as_result_type(node, raw.Reshape(signs, [-1]))
    numbers = raw.Sum(signs * (1 << np.arange(bits)[::-1]), 1) + (np.arange(functions) << bits)
    return as_result_type(node, numbers)
