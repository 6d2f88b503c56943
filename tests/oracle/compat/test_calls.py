import pytest
import tensorflow

import tensorlet.compat
from tests.compat.calls import CALLS, assert_alike, evaluate


@pytest.mark.parametrize("source", CALLS)
def test_a_call_gives_tensorflows_results(source):
    expected = evaluate(tensorflow, source, traced=False)
    assert_alike(evaluate(tensorlet.compat, source, traced=False), expected)
