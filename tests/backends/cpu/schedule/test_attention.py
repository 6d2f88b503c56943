import numpy as np
import pytest

from tensorlet import raw_ops as raw
from tensorlet.backends.cpu.kernels.attention import Attention
from tests.support.engines import (
    FLOAT_TARGETS,
    assert_compiles_right,
    kernels_of,
    normal,
    plan_of,
    regions_of,
)


def attention(q, k, v, mask):
    scores = raw.Einsum([q, k], equation="bqhd,bkhd->bhqk") * 0.25 + mask
    weights = raw.Softmax(scores)
    return raw.Einsum([weights, v + 1], equation="bhqk,bkhd->bqhd"), weights


def inputs(batch, queries, keys, heads):
    q, k, v = (normal(batch, n, heads, 16, seed=i) for i, n in enumerate((queries, keys, keys)))
    return q, k, v, np.where(normal(batch, 1, 1, keys) > 1, -np.inf, 0).astype(np.float32)


def is_fused(plan):
    return any(isinstance(kernel, Attention) for kernel in kernels_of(plan))


@pytest.mark.parametrize("target", FLOAT_TARGETS, ids=lambda target: target.name)
@pytest.mark.parametrize("sizes", [(1, 19, 19, 3), (3, 70, 200, 2), (1, 300, 300, 1), (2, 2, 5, 2)])
def test_the_scores_never_exist_whole(sizes, target):
    arrays = inputs(*sizes)
    arrays[3][..., 0] = 0
    plan = assert_compiles_right(
        lambda *x: attention(*x)[0], *arrays, threads=(1, 3), target=target
    )
    assert is_fused(plan)


def test_one_query_is_left_to_the_gemm():
    assert not is_fused(assert_compiles_right(lambda *x: attention(*x)[0], *inputs(2, 1, 40, 2)))


@pytest.mark.parametrize("fill", [-np.inf, -1e9, np.finfo(np.float32).min, -30])
@pytest.mark.parametrize("is_reversed", [False, True])
def test_blocks_that_a_mask_hides_change_nothing(fill, is_reversed):
    q, k, v, _ = inputs(1, 330, 330, 2)
    shows = np.tri(330, dtype=bool)
    mask = np.where(shows.T if is_reversed else shows, 0, fill).astype(np.float32)
    assert is_fused(assert_compiles_right(lambda *x: attention(*x)[0], q, k, v, mask))


@pytest.mark.parametrize("place", [1, 2], ids=["key", "value"])
@pytest.mark.parametrize("special", [np.nan, np.inf, 1e12])
def test_a_hidden_block_still_passes_on_what_the_reference_does(place, special):
    arrays = list(inputs(1, 20, 330, 1))
    arrays[3] = np.where(np.arange(330) < 50, 0, -1e9).astype(np.float32)
    arrays[place][0, 300, 0, 3] = special
    assert_compiles_right(lambda *x: attention(*x)[0], *arrays)


def test_a_row_that_is_all_masked_is_nan():
    q, k, v, _ = inputs(1, 20, 120, 1)
    mask = np.zeros((20, 120), np.float32)
    mask[7] = -np.inf
    assert_compiles_right(lambda *x: attention(*x)[0], q, k, v, mask)


def test_weights_that_are_also_fetched_are_kept():
    assert_compiles_right(attention, *inputs(2, 30, 30, 2))


def test_more_scores_than_an_int32_counts_are_fused_too():
    plan = plan_of(lambda *x: attention(*x)[0], *inputs(1, 6000, 6000, 64))
    (region,) = regions_of(plan)
    assert len(plan.actions) == 1
    assert region.table.arena_bytes < 100 << 20
