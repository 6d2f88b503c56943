import numpy as np
import pytest

import tensorlet as tl
from tensorlet import raw_ops as raw
from tensorlet.runtime.runtime import Runtime
from tests.support.engines import body_of, left_to_numpy, normal, plan_of
from tests.support.ops import assert_close

TABLE = normal(7, 3)


def embedding_column(ids):
    """The graph that TensorFlow writes for one, where -1 pads the rows of ids."""
    places, shape = raw.Where(raw.NotEqual(ids, -1)), raw.Shape(ids, out_type=tl.int64)
    values = raw.GatherNd(ids, places)
    values = raw.SelectV2(values >= 7, raw.Fill(raw.Shape(values), np.int64(0)), values)
    places, shape = raw.SparseReshape(places, shape, [-1, ids.shape[1]])
    valid = raw.Reshape(raw.Where(values >= 0), [-1])
    places, values = raw.GatherV2(places, valid, 0), raw.GatherV2(values, valid, 0)
    places, values, is_empty, _ = raw.SparseFillEmptyRows(places, values, shape, np.int64(0))
    distinct, picks = raw.Unique(values)
    means = raw.SparseSegmentMean(raw.GatherV2(TABLE, distinct, 0), picks, places[:, 0])
    return raw.Select(raw.Tile(raw.Reshape(is_empty, [-1, 1]), [1, 3]), raw.ZerosLike(means), means)


@pytest.mark.parametrize(
    "ids", [[[1, 2], [2, 2], [6, 0]], [[-1, -1], [9, 3], [-5, 4]], [[-1, -1]] * 3], ids=str
)
def test_an_embedding_column_takes_fewer_steps(ids):
    ids = np.int64(ids)
    steps = set(left_to_numpy(plan_of(embedding_column, ids)))
    assert not steps & {"Unique", "GatherNd", "GatherV2", "Tile", "Fill", "SparseReshape"}
    rows = [TABLE[[i if i < 7 else 0 for i in row if i >= 0]] for row in ids]
    expected = np.float32([row.mean(0) if len(row) else np.zeros(3) for row in rows])
    (got,) = Runtime(engine="compiled").prepare(body_of(embedding_column, ids)).run([ids])
    assert_close(got, expected)


def test_a_mask_need_not_be_as_long_as_its_tensor():
    def function(x, mask):
        return raw.GatherV2(x, raw.Squeeze(raw.Where(mask), squeeze_dims=[1]), 0)

    x, mask = np.float32([5, 6]), np.array([False, True, False])
    assert "_Masked" in set(left_to_numpy(plan_of(function, x, mask)))
    program = Runtime(engine="compiled").prepare(body_of(function, x, mask))
    assert program.run([x, mask])[0].tolist() == [6]
    with pytest.raises(tl.errors.InvalidArgumentError, match="2"):
        program.run([x, ~mask])
