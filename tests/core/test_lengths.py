import operator

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tensorlet.core.lengths import Trace, exported, is_below, is_open, larger, smaller

ARITHMETIC = [operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod]
BRANCHES = [min, max, lambda a, b: a if a == b else a + 1, lambda a, b: int(a) + b]
lines = st.tuples(
    st.sampled_from([*ARITHMETIC, *ARITHMETIC, smaller, larger, is_below, *BRANCHES]),
    st.integers(0, 20),
    st.integers(0, 20),
)
pairs = st.tuples(st.integers(2, 12), st.integers(2, 12))


def computed(program, lengths):
    values = [*lengths, 1, 3, -4]
    for operation, left, right in program:
        a, b = values[left % len(values)], values[right % len(values)]
        values.append(operation(a, b or 5))
    return values


@given(st.lists(lines, max_size=8), pairs, st.lists(pairs, max_size=20))
def test_formulas_give_what_python_would_wherever_their_guards_hold(program, example, others):
    trace = Trace(example)
    results = list(map(exported, computed(program, trace.lengths)))
    formulas = trace.formulas()
    assert formulas.evaluate(example) is not None
    for lengths in (example, *others):
        if (values := formulas.evaluate(lengths)) is not None:
            found = [x if isinstance(x, int) else values[x.register] for x in results]
            assert found == computed(program, lengths)


def test_equal_polynomials_compare_with_no_guard():
    trace = Trace([6, 10])
    a, b = trace.lengths
    assert (a + 1) * b * 4 // 2 == 2 * b + b * a * 2
    assert a * b * 8 // b == 8 * a
    assert trace.formulas().evaluate([1000, 3]) is not None


@pytest.mark.parametrize("learn", [int, hash, float, range, lambda x: [0] * x])
def test_what_python_reads_is_fixed(learn):
    trace = Trace([6])
    learn(trace.lengths[0])
    assert not is_open(trace.lengths[0])
    assert trace.formulas().evaluate([7]) is None
