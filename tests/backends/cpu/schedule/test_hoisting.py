import pytest

import tensorlet as tl
from tensorlet import raw_ops as raw
from tensorlet.backends.cpu.kernels.transposition import Transposition
from tests.support.engines import assert_compiles_right, normal, regions_of, steps_of

INPUTS = normal(20, 20) / 4, normal(20, 20, seed=1) / 4


def transpositions_are_in_loops(cell, is_counted=True):
    def looped(x, w):
        limit = 12 if is_counted else 12 + tl.cast(x[0, 0] > 9, tl.int32)
        return tl.while_loop(
            lambda i, *_: i < limit, lambda i, x, y: (i + 1, *cell(x, y, w)), (0, x, w)
        )[1:]

    (region,) = regions_of(assert_compiles_right(looped, *INPUTS, threads=(1, 2)))
    return [
        step.loop is not None
        for step in steps_of(region)
        if any(isinstance(x.kernel, Transposition) for group in step.groups for x in group.calls)
    ]


def product(x, w):
    return raw.Tanh(raw.MatMul(x, w, transpose_b=True))


@pytest.mark.parametrize("is_counted", [True, False])
def test_a_fixed_matrix_is_transposed_before_the_loop(is_counted):
    assert transpositions_are_in_loops(lambda x, y, w: (product(x, w), y), is_counted) == [False]


def test_a_matrix_that_the_loop_changes_is_transposed_in_each_iteration():
    assert transpositions_are_in_loops(lambda x, y, w: (product(x, y), 0.9 * y)) == [True]


def test_state_that_is_reset_keeps_its_first_value_for_one_iteration():
    assert transpositions_are_in_loops(lambda x, y, w: (x + y, tl.transpose(w))) == [False]
