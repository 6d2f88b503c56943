import numpy as np
import pytest

from tensorlet import raw_ops as raw
from tests.support.engines import assert_compiles_right, normal, plan_of, regions_of, steps_of


def attention(q, k, v, mask):
    scores = raw.Einsum([q, k], equation="bqhd,bkhd->bhqk") * 0.25 + mask
    weights = raw.Softmax(scores)
    return raw.Einsum([weights, v + 1], equation="bhqk,bkhd->bqhd"), weights


def inputs(batch, queries, keys, heads):
    q, k, v = (normal(batch, n, heads, 16, seed=i) for i, n in enumerate((queries, keys, keys)))
    return q, k, v, np.where(normal(batch, 1, 1, keys) > 1, -np.inf, 0).astype(np.float32)


@pytest.mark.parametrize(
    "sizes", [(1, 19, 19, 3), (3, 70, 200, 2), (1, 300, 300, 1), (2, 1, 40, 2)]
)
def test_the_scores_never_exist_whole(sizes):
    plan = assert_compiles_right(lambda *x: attention(*x)[0], *inputs(*sizes), threads=(1, 3))
    assert any(step.label.ops.count(" > ") == 2 for step in steps_of(regions_of(plan)[0]))


def test_weights_that_are_also_fetched_are_kept():
    assert_compiles_right(attention, *inputs(2, 30, 30, 2))


def test_more_scores_than_an_int32_counts_are_fused_too():
    plan = plan_of(lambda *x: attention(*x)[0], *inputs(1, 6000, 6000, 64))
    (region,) = regions_of(plan)
    assert len(plan.actions) == 1
    assert region.table.arena_bytes < 100 << 20
