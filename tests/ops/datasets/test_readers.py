"""Datasets built from raw ops, as in a model. `test_add_ons.py` has TensorFlow's results."""

import numpy as np
import pytest

import tensorlet as tl
from tensorlet import raw_ops as raw

NUMBERS = {"output_types": [tl.int64], "output_shapes": [[]]}
VECTORS = {"output_types": [tl.int64], "output_shapes": [[None]]}


@pytest.fixture
def session():
    with tl.Graph().as_default() as graph, tl.Session(graph, engine="reference") as session:
        yield session


def filled_table(session, keys, values):
    pairs = raw.TensorSliceDataset([np.array(keys, object), values], output_shapes=[[], []])
    table = raw.HashTableV2(key_dtype=tl.string, value_dtype=tl.int64, shared_name="words")
    session.run([], targets=[raw.InitializeTableFromDataset(table, pairs)])
    return table


def test_a_table_is_filled_from_a_dataset(session):
    table = filled_table(session, [b"a", b"b"], np.int64([5, 7]))
    found = raw.LookupTableFindV2(table, np.array([b"b", b"c"], object), np.int64(-1))
    assert session.run(found).tolist() == [7, -1]


def test_a_table_refuses_other_dtypes_and_shapes(session):
    with pytest.raises(tl.errors.InvalidArgumentError, match="float32"):
        filled_table(session, [b"a"], np.float32([5]))
    with pytest.raises(tl.errors.InvalidArgumentError, match="scalars"):
        filled_table(session, [b"a"], np.int64([[5]]))


@pytest.mark.parametrize("find", [raw.IteratorFromStringHandle, raw.IteratorFromStringHandleV2])
def test_a_string_stands_for_an_iterator(session, find):
    iterator = raw.IteratorV2(shared_name="one", container="", **NUMBERS)
    session.run([], targets=[raw.MakeIterator(raw.RangeDataset(3, 5, 1, **NUMBERS), iterator)])
    (item,) = raw.IteratorGetNext(find(raw.IteratorToStringHandle(iterator)), **NUMBERS)
    assert [session.run(item), session.run(item)] == [3, 4]
    with pytest.raises(tl.errors.NotFoundError, match="no iterator"):
        session.run(raw.IteratorGetNext(find(b"other"), **NUMBERS))


def rows():
    return raw.TensorSliceDataset([np.int64([[1, 2], [3, 4]])], output_shapes=[[2]])


def test_padding(session):
    def padded(width):
        shape = {"output_shapes": [[None, None]]}
        batches = raw.PaddedBatchDatasetV2(rows(), 2, [[width]], [np.int64(9)], False, **shape)
        return session.run(raw.DatasetToSingleElement(batches, output_types=[tl.int64], **shape))

    assert padded(3)[0].tolist() == [[1, 2, 9], [3, 4, 9]]
    with pytest.raises(tl.errors.DataLossError, match="smaller"):
        padded(1)


def test_rebatching_needs_positive_sizes(session):
    def whole(size):
        batches = raw.RebatchDatasetV2(rows(), [size], False, **VECTORS)
        return session.run(raw.DatasetToSingleElement(batches, **VECTORS))

    assert whole(9)[0].tolist() == [1, 2, 3, 4]
    with pytest.raises(tl.errors.InvalidArgumentError, match="greater than zero"):
        whole(0)


@pytest.mark.parametrize(
    "make", [raw.DenseToSparseBatchDataset, raw.ExperimentalDenseToSparseBatchDataset]
)
def test_a_sparse_batch_must_fit_its_rows(session, make):
    held = {"output_types": [tl.variant], "output_shapes": [[3]]}

    def whole(width):
        (parts,) = raw.DatasetToSingleElement(make(rows(), 2, [width], **held), **held)
        return session.run(list(raw.DeserializeSparse(parts, dtype=tl.int64)))

    assert [x.tolist() for x in whole(5)[1:]] == [[1, 2, 3, 4], [2, 5]]
    with pytest.raises(tl.errors.DataLossError, match="does not fit"):
        whole(1)
