import numpy as np
import pytest

from tensorlet.ops import loops
from tensorlet.ops.sparse.coordinates import group, row_major_order


@pytest.mark.parametrize("most", [0, 2**16, 2**62])
@pytest.mark.parametrize("least", [0, -3])
@pytest.mark.parametrize("rank", [0, 1, 3])
def test_rows_are_sorted_and_grouped_natively(rank, least, most, monkeypatch):
    monkeypatch.setattr(loops, "MOST_INTERPRETED", -1)
    indices = np.random.default_rng(0).choice([least, 1, 2, most], (50, rank))
    rows = list(map(tuple, indices.tolist()))
    assert row_major_order(indices).tolist() == sorted(range(50), key=rows.__getitem__)
    distinct, groups = group(indices)
    assert list(map(tuple, distinct.tolist())) == sorted(set(rows))
    np.testing.assert_array_equal(distinct[groups], indices)
