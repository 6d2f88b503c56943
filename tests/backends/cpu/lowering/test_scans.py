import numpy as np
import pytest

from tensorlet import raw_ops as raw
from tests.support.engines import assert_compiles_right, normal


@pytest.mark.parametrize("scan", [raw.Cumsum, raw.Cumprod, raw.CumulativeLogsumexp])
@pytest.mark.parametrize("shape", [(11, 1, 37), (70, 90, 3)])
def test_scans_along_each_axis_and_in_each_manner(scan, shape):
    def function(x):
        flags = [{"exclusive": e, "reverse": r} for e in (False, True) for r in (False, True)]
        return [scan(x, axis, **each) for axis in (0, 1, -1) for each in flags]

    x = 1 + normal(*shape) / 20
    x.flat[[0, 1, 40, 41, 77]] = -np.inf, -np.inf, np.inf, np.inf, np.nan
    assert_compiles_right(function, x, threads=(1, 2))


def test_integer_sums_wrap():
    x = (normal(9, 50) * 50).astype(np.int8)
    assert_compiles_right(lambda x: [raw.Cumsum(x, 0), raw.Cumprod(x, 1)], x)


@pytest.mark.parametrize("length", [1, 2, 13, 64])
def test_searches_agree_on_ties_nan_and_unsorted_rows(length):
    rows, values = np.sort(normal(6, length).round(1)), normal(6, 21).round(1)
    rows[0], rows[1, 0], values[2, 3] = rows[0, ::-1], np.nan, np.nan
    assert_compiles_right(lambda *x: [raw.LowerBound(*x), raw.UpperBound(*x)], rows, values)
