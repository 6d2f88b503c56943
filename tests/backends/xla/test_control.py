import numpy as np
import pytest

import tensorlet as tl
from tests.support.devices import assert_same_on_device, on_device
from tests.support.engines import normal


def scalar(value):
    return np.array(value, np.int32)


def collatz(n):
    def step(n, count):
        return tl.cond(n % 2 > 0, lambda: 3 * n + 1, lambda: n // 2), count + 1

    return tl.while_loop(lambda n, count: n > 1, step, [n, 0])[1]


def test_a_branch_in_a_loop_of_unknown_length():
    program = on_device(collatz, scalar(1))
    assert [program.run([scalar(n)])[0] for n in (1, 6, 27)] == [0, 8, 111]


def test_loops_nest_and_read_variables():
    weights = tl.Variable(normal(4, 4))

    def recurrent(rows, limit):
        def step(i, h):
            h = tl.tanh(h @ weights + rows[i])
            halved = tl.while_loop(lambda h: tl.reduce_max(h) > limit, lambda h: [h / 2], [h])
            return i + 1, halved[0]

        return tl.while_loop(lambda i, h: i < 20, step, [0, tl.zeros([1, 4])])[1]

    assert_same_on_device(recurrent, normal(20, 4), np.array(0.3, np.float32), tolerance=1e-4)


def test_a_fault_counts_only_on_the_branch_that_is_taken():
    def pick(x, i, j):
        return tl.cond(i < 3, lambda: tl.gather(x, i + j), lambda: -x[0])

    x = normal(3)
    assert_same_on_device(pick, x, scalar(9), scalar(0))
    with pytest.raises(tl.errors.InvalidArgumentError, match="GatherV2"):
        on_device(pick, x, scalar(0), scalar(0)).run([x, scalar(1), scalar(5)])


def test_a_fault_ends_a_loop():
    def first_large(x):
        return tl.while_loop(lambda i: tl.slice(x, [i], [1])[0] < 9, lambda i: [i + 1], [0])

    program = on_device(first_large, normal(3))
    assert program.run([np.array([1, 2, 10], np.float32)]) == [2]
    with pytest.raises(tl.errors.InvalidArgumentError, match="do not fit"):
        program.run([normal(3)])


def test_an_endless_loop_meets_its_deadline():
    def spin(x):
        return tl.while_loop(lambda x: x > 0, lambda x: [tl.abs(x)], [x])

    with pytest.raises(tl.errors.DeadlineExceededError):
        on_device(spin, scalar(1)).run([scalar(1)], timeout=0.3)


def test_the_last_case_is_the_default():
    def times(factor):
        graph = tl.Graph()
        x = graph.placeholder(tl.int32)
        return graph.to_function(f"times_{factor}", [x], [x * factor])

    def chosen(index):
        return tl.raw_ops.Case(index, [index], Tout=[tl.int32], branches=[*map(times, (2, 3, 5))])

    program = on_device(chosen, scalar(0))
    assert [program.run([scalar(index)])[0] for index in (1, 2, 7, -1)] == [3, 10, 35, -5]
