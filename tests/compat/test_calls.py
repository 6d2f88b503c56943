import pytest

from tests.compat.calls import CALLS, assert_alike, evaluate


@pytest.mark.parametrize("source", CALLS)
def test_a_trace_gives_the_eager_results(tf, source):
    assert_alike(evaluate(tf, source, traced=True), evaluate(tf, source, traced=False))
