import numpy as np
import pytest

from tensorlet import raw_ops as raw
from tests.support.engines import assert_runs_right, normal

X = normal(2, 3, 5, 4)


def runs(shape, high, dtype):
    """Good indices, and then one that is a little or far out of range."""
    good = np.random.default_rng(0).integers(0, high, shape).astype(dtype)
    bad = [good.copy() for _ in range(3)]
    bad[0].flat[0], bad[1].flat[-1], bad[2].flat[0] = np.ravel(high)[0], -1, np.iinfo(dtype).min
    return [[X, indices] for indices in (good, *bad)]


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize(
    ("batch_dims", "axis", "shape"),
    [(1, 1, (2, 7)), (1, 2, (2,)), (2, 2, (2, 3, 2, 9)), (1, -1, (2, 6)), (2, 3, (2, 3))],
)
def test_a_gather_for_each_of_a_batch(batch_dims, axis, shape, dtype):
    def function(x, indices):
        return raw.GatherV2(x, indices, axis, batch_dims=batch_dims)

    assert_runs_right(function, *runs(shape, X.shape[axis], dtype))


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("shape", [(1,), (4,), (19, 2), (3, 2, 3), (5, 4)])
def test_a_gather_at_coordinates(shape, dtype):
    assert_runs_right(raw.GatherNd, *runs(shape, X.shape[: shape[-1]], dtype))


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize(("batch_dim", "seq_dim"), [(0, 1), (2, 0), (1, 3)])
def test_reversed_sequences(batch_dim, seq_dim, dtype):
    def function(x, lengths):
        return raw.ReverseSequence(x, lengths, seq_dim=seq_dim, batch_dim=batch_dim)

    whole = np.full(X.shape[batch_dim], X.shape[seq_dim], dtype)
    assert_runs_right(function, [X, whole], *runs(whole.shape, X.shape[seq_dim] + 1, dtype))
