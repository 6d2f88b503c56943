import numpy as np
import pytest

from tensorlet import raw_ops as raw
from tests.support.engines import FLOAT_TARGETS, assert_compiles_right, assert_runs_right, normal

IDS = np.random.default_rng(0).integers(-1, 7, 500).astype(np.int32)


@pytest.mark.parametrize("kind", ["Sum", "Prod", "Max", "Min"])
@pytest.mark.parametrize("row", [(), (3,), (2, 77)])
@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_segments(kind, row, dtype):
    x = (1 + normal(500, *row) * (0.01 if dtype is np.float32 else 3)).astype(dtype)
    reduce = getattr(raw, f"UnsortedSegment{kind}")
    assert_compiles_right(lambda x, ids: reduce(x, ids, 9), x, IDS, threads=(1, 3))
    assert_runs_right(lambda x, ids: reduce(x, ids, 6), [x, IDS])


@pytest.mark.parametrize("target", FLOAT_TARGETS, ids=lambda target: target.name)
@pytest.mark.parametrize(
    "scatter",
    [
        lambda at, x: raw.ScatterNd(at, x, [7, 7, 21]),
        lambda at, x: raw.TensorScatterAdd(normal(7, 7, 21), at, x),
        lambda at, x: raw.TensorScatterMax(normal(7, 7, 21), at, x),
        lambda at, x: raw.TensorScatterMin(normal(7, 7, 21), at, x),
    ],
)
def test_coordinates(scatter, target):
    places, x = IDS.reshape(250, 2), normal(250, 21)
    assert_compiles_right(scatter, np.abs(places), x, target=target)
    assert_runs_right(scatter, [places, x], [np.abs(places) + 1, x])
