import numpy as np
import pytest

from tensorlet import raw_ops as raw
from tests.support.engines import assert_runs_right, integer, normal

X = normal(4, 5, 19)
PLACES = [(1, 2), (0, 0), (3, 4), (-1, -5), (2, 3), (4, 0), (0, -6), (2**31 - 1, 0)]

FUNCTIONS = {
    "items": lambda x, i, j: x[i, j],
    "among ranges": lambda x, i, j: x[None, i, ::-2, ..., j],
    "of a view": lambda x, i, j: raw.Transpose(x, [2, 0, 1])[::-1][3:, i, j],
    "box": lambda x, i, j: raw.Slice(x, [i, j, 3], [2, 2, -1]),
    "clamped box": lambda x, i, j: raw.XlaDynamicSlice(x, [i, j, i], [2, 2, 17]),
    "clamped update": lambda x, i, j: raw.XlaDynamicUpdateSlice(x, normal(2, 1, 17), [i, j, i]),
    "row update": lambda x, i, j: raw.TensorScatterUpdate(x, [[i, j]], normal(1, 19)),
    "row among zeros": lambda x, i, j: raw.ScatterNd([[i, j]], x[0, :1], X.shape),
    "update in a concat": lambda x, i, j: raw.ConcatV2(
        [x, raw.TensorScatterUpdate(x, [[[i]]], [[x[j]]])], 2
    ),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_place_that_comes_from_data(name):
    assert_runs_right(FUNCTIONS[name], *([X, integer(i), integer(j)] for i, j in PLACES))


def test_a_wide_index_is_not_cut_short():
    runs = ([X, np.array([[place]], np.int64)] for place in (2, 2**32 + 1, -(2**63)))
    assert_runs_right(lambda x, at: raw.TensorScatterUpdate(x, at, normal(1, 5, 19)), *runs)


def test_many_updates_stay_on_the_reference_kernel():
    def function(x, places):
        return raw.TensorScatterUpdate(x, places, normal(2, 5, 19))

    assert_runs_right(function, [X, integer([[1], [3]])], on_numpy={"TensorScatterUpdate"})
