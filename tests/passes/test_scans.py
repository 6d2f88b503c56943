import numpy as np
import pytest

import tensorlet as tl
from tensorlet import raw_ops as raw
from tensorlet.runtime.runtime import Runtime
from tests.passes.test_loops import LIST, recurrent
from tests.support.engines import (
    assert_compiles_right,
    body_of,
    left_to_numpy,
    normal,
    regions_of,
    steps_of,
)
from tests.support.ops import assert_close

STEPS = 11
INPUTS = normal(STEPS, 2, 5), normal(5, 6), normal(6, 6) / 3


def results_of(function, *arrays):
    return Runtime(engine="compiled").prepare(body_of(function, *arrays)).run(arrays)


@pytest.mark.parametrize(("backwards", "keeps_all"), [(False, True), (True, True), (False, False)])
def test_the_gradient_of_a_recurrent_network_is_one_region(backwards, keeps_all):
    def looped(x, w, u):
        def cell(row, state, time):
            return raw.Tanh(row @ w + state @ u)

        y, _ = recurrent(x, cell, backwards=backwards, keeps_all=keeps_all)
        return tl.gradients(tl.reduce_sum(y * y), [x, w, u])

    def written_out(x, w, u):
        states = [tl.zeros([2, 6])]
        for time in range(STEPS)[:: -1 if backwards else 1]:
            states.append(raw.Tanh(x[time] @ w + states[-1] @ u))
        y = tl.stack(states[1:] if keeps_all else states[-1:])
        return tl.gradients(tl.reduce_sum(y * y), [x, w, u])

    plan = assert_compiles_right(looped, *INPUTS, threads=(1, 2))
    for got, want in zip(results_of(looped, *INPUTS), results_of(written_out, *INPUTS)):
        assert_close(got, want)
    (region,) = regions_of(plan)
    assert not left_to_numpy(plan)
    # Only the state's matmul is left in each loop.
    inside = [step.operations for step in steps_of(region) if step.loop and step.operations]
    assert inside == [2 * 2 * 6 * 6] * 2


@pytest.mark.parametrize("offset", [-1, 0, 1])
def test_a_list_may_be_read_beside_where_it_is_written(offset):
    def function(x):
        def step(i, items):
            near = raw.TensorListGetItem(items, i + offset, [-1], **LIST)
            return i + 1, raw.TensorListSetItem(items, i, near * 2 + 1)

        start = 1, raw.TensorListFromTensor(x, [3])
        _, items = tl.while_loop(lambda i, _: i < STEPS, step, start)
        return raw.TensorListStack(items, [3], **LIST)

    want = x = normal(STEPS + 1, 3)
    want = want.copy()
    for i in range(1, STEPS):
        want[i] = want[i + offset] * 2 + 1
    assert_close(results_of(function, x)[0], want)


@pytest.mark.parametrize("held", [0, 2])
def test_a_loop_may_append_to_a_list(held):
    def function(x):
        def step(i, state, items):
            return i + 1, state + x, raw.TensorListPushBack(items, state)

        items = raw.EmptyTensorList([3], -1, **LIST)
        for _ in range(held):
            items = raw.TensorListPushBack(items, x)
        *_, items = tl.while_loop(lambda i, *_: i < STEPS, step, (0, x, items))
        return raw.TensorListStack(items, [3], **LIST)

    x = normal(3)
    factors = np.float32([1] * held + list(range(1, STEPS + 1)))
    assert_close(results_of(function, x)[0], factors[:, None] * x)


def test_a_list_with_too_little_room_still_refuses():
    def function(x):
        start = 0, raw.EmptyTensorList([3], STEPS - 1, **LIST)
        _, items = tl.while_loop(
            lambda i, _: i < STEPS, lambda i, xs: (i + 1, raw.TensorListPushBack(xs, x)), start
        )
        return raw.TensorListStack(items, [3], **LIST)

    with pytest.raises(tl.errors.InvalidArgumentError):
        results_of(function, normal(3))


def test_a_result_that_nothing_reads_is_not_computed():
    def function(x, w, u):
        def step(i, state, items):
            return i + 1, state * 0.5 + x[i], raw.TensorListPushBack(items, raw.Exp(state))

        start = 0, x[0], raw.EmptyTensorList([2, 5], -1, **LIST)
        return tl.while_loop(lambda i, *_: i < STEPS, step, start)[1]

    (region,) = regions_of(assert_compiles_right(function, *INPUTS))
    assert not any("Exp" in str(step.label) for step in steps_of(region))
    assert any("Mul" in str(step.label) for step in steps_of(region))
