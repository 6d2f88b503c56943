import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tensorlet import raw_ops as raw
from tests.support.engines import ALL_TARGETS, assert_compiles_right, normal, regions_of


def weights_and_scales(units, blocks, size):
    weights = np.random.default_rng(units).integers(-128, 128, (units, blocks, size), np.int8)
    return weights, normal(units, blocks) / 100


@settings(max_examples=16)
@given(
    st.sampled_from(ALL_TARGETS),
    st.sampled_from([1, 3, 8]),
    st.sampled_from([(5, 1, 8), (70, 3, 32), (300, 2, 128)]),
    st.booleans(),
)
def test_product(target, rows, shape, is_rounded_here):
    weights, x = weights_and_scales(*shape), normal(rows, shape[1] * shape[2]) + 1

    def function(x):
        steps = raw._LiteDynamicQuantize(x, asymmetric=True, axes=[1])[0] if is_rounded_here else x
        return raw.Tanh(raw._LiteMatMulBlocks(steps, *weights) * (normal(shape[0]) / 99))

    assert_compiles_right(function, np.round(x * 40), target=target, threads=(1, 2))


def test_zeros_give_exact_zeros_and_weights_stay_small():
    weights = weights_and_scales(64, 4, 32)

    def function(x):
        return raw._LiteMatMulBlocks(
            raw._LiteDynamicQuantize(x, asymmetric=True, axes=[1])[0], *weights
        )

    (region,) = regions_of(assert_compiles_right(function, np.zeros((2, 128), "f"), tolerance=0))
    assert sum(nbytes for _, nbytes in region._region.weights) == 64 * 128 * 3 // 4
