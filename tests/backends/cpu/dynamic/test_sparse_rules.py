import numpy as np
import pytest

import tensorlet as tl
from tensorlet.core.dispatch import raw
from tests.support.dynamic import assert_runs_natively, random_splits, random_texts


def sparse(rng, rank=2, rows=None):
    shape = rng.integers(1, 5, rank)
    shape[0] = rows or shape[0]
    indices = np.argwhere(rng.random(shape) < 0.4)
    return indices, random_texts(rng, len(indices)), shape


def whole_floats(rng, *shape):
    return rng.integers(-9, 10, shape).astype(np.float32)


@pytest.mark.parametrize("rank", [1, 3])
@pytest.mark.parametrize("validate", [False, True])
def test_sparse_to_dense(rank, validate):
    def function(indices, values, shape):
        ones = raw.SparseToDense(indices, shape, 1, 0, validate_indices=validate)
        return raw.SparseToDense(indices, shape, values, "?", validate_indices=validate), ones

    assert_runs_natively(function, lambda rng: sparse(rng, rank), fixed=[2])


@pytest.mark.parametrize("order", [[0, 1, 2], [2, 0, 1], [1, -1], [-1]])
def test_sparse_reshape(order):
    def make(rng):
        indices, _, shape = sparse(rng, 3)
        return indices, shape, np.array([-1 if axis < 0 else shape[axis] for axis in order])

    assert_runs_natively(lambda *inputs: raw.SparseReshape(*inputs), make, fixed=[1, 2])


def test_empty_rows_are_filled_in_any_order():
    def make(rng):
        indices, values, shape = sparse(rng)
        return rng.permutation(indices), values, shape

    assert_runs_natively(lambda *parts: raw.SparseFillEmptyRows(*parts, "none"), make)


def test_counts():
    def function(x, size, weights):
        return (
            raw.Bincount(x, size, weights),
            raw.DenseBincount(x, size, weights),
            raw.DenseBincount(x, size, weights, binary_output=True),
            raw.DenseBincount(raw.Reshape(x, [-1]), size, np.zeros(0, np.int64)),
        )

    def make(rng):
        x = rng.integers(0, 6, rng.integers(0, 6, 2), np.int32)
        return x, np.int32(rng.integers(7)), whole_floats(rng, *x.shape)

    assert_runs_natively(function, make)


@pytest.mark.parametrize("kind", ["Sum", "Mean", "SqrtN"])
def test_sparse_segments(kind):
    def function(data, picks, ids, count):
        counted = getattr(raw, f"SparseSegment{kind}WithNumSegments")(data, picks, ids, count)
        return getattr(raw, f"SparseSegment{kind}")(data, picks, ids), counted

    def make(rng):
        size = rng.integers(12)
        ids = np.sort(rng.integers(0, 5, size, np.int32))
        return (
            whole_floats(rng, 6, rng.choice([0, 1, 19])),
            rng.integers(0, 6, size),
            ids,
            np.int32(6),
        )

    assert_runs_natively(function, make)


def test_segments():
    def function(data, ids, any_ids):
        unsorted = raw.UnsortedSegmentSum(data, any_ids, 4)
        return raw.SegmentSum(data, ids), raw.SegmentMean(data, ids), unsorted

    def make(rng):
        size = rng.integers(9)
        ids = np.sort(rng.integers(0, 5, size))
        return whole_floats(rng, size, 2, 9), ids, rng.integers(-1, 4, (size, 2))

    assert_runs_natively(function, make)


@pytest.mark.parametrize("by_ids", [False, True])
def test_ragged_to_dense(by_ids):
    def function(shape, values, *parts):
        kinds = ["FIRST_DIM_SIZE", "VALUE_ROWIDS"] if by_ids else ["ROW_SPLITS"]
        return [
            raw.RaggedTensorToTensor(wanted, values, "pad", parts, row_partition_types=kinds)
            for wanted in (shape, np.int64(-1))
        ]

    def make(rng):
        splits = random_splits(rng)
        rows = len(splits) - 1
        parts = [np.int64(rows), np.arange(rows).repeat(np.diff(splits))] if by_ids else [splits]
        shape = np.array([*rng.integers(-1, 5, 2), rng.choice([-1, 2])])
        return shape, random_texts(rng, (splits[-1], 2)), *parts

    assert_runs_natively(function, make, fixed=[0])


@pytest.mark.parametrize("inner_kind", ["ROW_SPLITS", "VALUE_ROWIDS"])
def test_nested_rows_to_dense(inner_kind):
    def function(shape, values, *parts):
        kinds = ["ROW_SPLITS", inner_kind]
        return raw.RaggedTensorToTensor(shape, values, -1, parts, row_partition_types=kinds)

    def make(rng):
        outer = random_splits(rng)
        lengths = rng.integers(0, 4, outer[-1])
        ids = np.arange(len(lengths)).repeat(lengths)
        inner = np.cumsum([0, *lengths]) if inner_kind == "ROW_SPLITS" else ids
        return rng.integers(-1, 4, 3), np.arange(len(ids)), outer, inner

    assert_runs_natively(function, make, fixed=[0])


def test_ragged_rows_are_picked_and_made_sparse():
    def function(splits, values, picks):
        gathered = raw.RaggedGather([splits], values, picks, OUTPUT_RAGGED_RANK=1)
        return *gathered, *raw.RaggedTensorToSparse([splits], values)

    def make(rng):
        splits = np.concatenate([[0], random_splits(rng)]).astype(np.int32)
        return splits, random_texts(rng, splits[-1]), rng.integers(0, len(splits) - 1, 5)

    assert_runs_natively(function, make)


def test_ragged_ranges():
    def make(rng):
        rows = rng.integers(5)
        return rng.integers(-5, 5), rng.integers(-9, 9, rows), rng.choice([-2, 1, 3], rows)

    assert_runs_natively(lambda *bounds: raw.RaggedRange(*bounds), make)


@pytest.mark.parametrize("buckets", [0, 1000])
def test_hashed_crosses(buckets):
    def function(indices, values, shape, numbers, words):
        attrs = {"hashed_output": True, "num_buckets": buckets, "hash_key": 956888297470}
        types = {"out_type": tl.int64, "internal_type": tl.int64}
        sparse_parts = [indices], [values], [shape]
        crossed = raw.SparseCross(*sparse_parts, [numbers, words], **attrs, **types)
        rows = [raw.Reshape(words, [-1])], [np.int32([0, 1, 1, 6])]
        kinds = {"out_values_type": tl.int64, "out_row_splits_type": tl.int32, "input_order": "DRS"}
        return crossed, raw.RaggedCross(*rows, *sparse_parts, [numbers], **attrs, **kinds)

    def make(rng):
        return *sparse(rng, rows=3), rng.integers(-9, 9, (3, 2)), random_texts(rng, (3, 2))

    assert_runs_natively(function, make)
