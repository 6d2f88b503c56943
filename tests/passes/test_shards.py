import numpy as np
import pytest

from tensorlet import raw_ops as raw
from tests.support.engines import assert_runs_right, integer, normal

TABLES = [normal(rows, 2, 3) for rows in (4, 3, 5)]
RUNS = [
    ([3, 0, 2, 4, 1], [0, 1, 1, 2, 0]),
    ([4, 4, 4, 4, 4], [2, 2, 2, 2, 2]),
    ([3, 0, 2, 4, 1], [1, 1, 1, 2, 0]),
    ([0, 0, 0, 0, 0], [0, 1, 3, 2, 0]),
    ([0, 0, -1, 0, 0], [0, 1, 2, 2, 0]),
]


@pytest.mark.parametrize("is_in_order", [True, False])
def test_a_look_up_in_a_partitioned_table(is_in_order):
    def function(ids, owners):
        order = np.arange(5, dtype=np.int32)[:: 1 if is_in_order else -1]
        places, parts = (raw.DynamicPartition(x, owners, num_partitions=3) for x in (order, ids))
        return raw.DynamicStitch(places, [raw.GatherV2(*pair, 0) for pair in zip(TABLES, parts)])

    left = () if is_in_order else {"DynamicPartition", "GatherV2", "DynamicStitch"}
    assert_runs_right(function, *(list(map(integer, run)) for run in RUNS), on_numpy=left)
