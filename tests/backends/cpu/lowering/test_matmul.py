from dataclasses import replace
from unittest import mock

from hypothesis import given, settings
from hypothesis import strategies as st

from tensorlet import raw_ops as raw
from tensorlet.backends.cpu.lowering import matmul
from tests.support.engines import assert_compiles_right, normal, targets

BATCHES = [((), ()), ((3,), ()), ((), (2,)), ((2, 3), (2, 3)), ((2, 1), (1, 3)), ((2, 3), (1, 1))]


@settings(max_examples=50)
@given(
    targets,
    st.sampled_from(BATCHES),
    st.sampled_from([1, 1, 2, 5, 7, 30]),
    st.integers(1, 40),
    st.integers(1, 150),
    st.tuples(st.booleans(), st.booleans(), st.booleans(), st.booleans()),
)
def test_products(target, batches, rows, depth, columns, flags):
    adj_x, adj_y, is_fed, has_bias = flags
    a = normal(*batches[0], *(rows, depth)[:: -1 if adj_x else 1])
    b = normal(*batches[1], *(depth, columns)[:: -1 if adj_y else 1], seed=1)

    def function(x, y):
        z = raw.BatchMatMulV2(x, y if is_fed else b, adj_x=adj_x, adj_y=adj_y)
        return raw.Tanh(z + normal(columns)) if has_bias else z

    assert_compiles_right(function, a, b, target=target)


@settings(max_examples=25)
@given(targets, st.sampled_from(BATCHES), st.integers(20, 40), st.integers(20, 150), st.booleans())
def test_a_fed_factor_that_outgrows_the_cache_is_packed(target, batches, depth, columns, adj_y):
    a = normal(*batches[0], 9, depth)
    b = normal(*batches[1], *(depth, columns)[:: -1 if adj_y else 1], seed=1)
    small = replace(target, cache_bytes=512)
    with mock.patch.object(matmul, "packed_in_each_run", wraps=matmul.packed_in_each_run) as packed:
        assert_compiles_right(lambda x, y: raw.BatchMatMulV2(x, y, adj_y=adj_y), a, b, target=small)
    is_shared = batches == ((2, 1), (1, 3))
    assert packed.called != is_shared


def test_large_products_give_the_same_bits_on_any_threads():
    weights = normal(300, 700)
    for rows in (1, 50, 1000):
        assert_compiles_right(lambda x: x @ weights, normal(rows, 300), threads=(1, 2, 5))
