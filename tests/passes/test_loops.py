import numpy as np
import pytest

import tensorlet as tl
from tensorlet import raw_ops as raw
from tensorlet.runtime.runtime import Runtime
from tests.support.engines import assert_compiles_right, body_of, normal, plan_of, regions_of
from tests.support.ops import assert_close

LIST = {"element_dtype": tl.float32}


def recurrent(x, cell, *, backwards=False, keeps_all=True):
    """The stacked outputs and the last state of `cell` over x of [time, batch, features]."""
    steps, batch = x.shape[:2]
    items = raw.TensorListFromTensor(x, list(x.shape[1:]))
    results = raw.TensorListReserve([batch, 6], steps if keeps_all else 1, **LIST)

    def step(time, state, results):
        place = steps - 1 - time if backwards else time
        state = cell(raw.TensorListGetItem(items, place, [-1, -1], **LIST), state, time)
        return time + 1, state, raw.TensorListSetItem(results, place if keeps_all else 0, state)

    start = (0, tl.zeros([batch, 6]), results)
    time, state, results = tl.while_loop(lambda time, *_: time < steps, step, start)
    return raw.TensorListStack(results, [batch, 6], **LIST), raw.Mul(
        state, tl.cast(time, tl.float32)
    )


CELLS = {
    "simple": lambda x, h, time: raw.Tanh(x @ normal(5, 6) + normal(6) + h @ normal(6, 6)),
    "joined": lambda x, h, time: raw.Sigmoid(raw.ConcatV2([x, h], 1) @ normal(11, 6)),
    "timed": lambda x, h, time: raw.SelectV2(time < np.int32([[3], [5]]), h + x @ normal(5, 6), h),
}


@pytest.mark.parametrize("cell", CELLS)
@pytest.mark.parametrize(("backwards", "keeps_all"), [(False, True), (True, True), (False, False)])
def test_a_recurrent_network_is_one_region_with_its_input_products_hoisted(
    cell, backwards, keeps_all
):
    def function(x):
        return recurrent(x, CELLS[cell], backwards=backwards, keeps_all=keeps_all)

    (region,) = regions_of(assert_compiles_right(function, normal(7, 2, 5), threads=(1, 2)))
    outside = [step.operations for step in region.table.steps if step.loop is None]
    assert 2 * 7 * 2 * 5 * 6 in outside


def test_state_that_is_swapped_is_read_before_it_is_written():
    def function(x, y):
        return tl.while_loop(lambda i, *_: i < 9, lambda i, a, b: (i + 2, b, a + b), (1, x, y))[1:]

    assert_compiles_right(function, normal(20), normal(20, seed=1))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: tl.while_loop(lambda v: tl.reduce_sum(v * v) < 1e3, lambda v: (v * 2,), (x,)),
        lambda x: tl.while_loop(lambda i, v: i < 0, lambda i, v: (i + 1, v * 2), (0, x)),
        lambda x: tl.while_loop(lambda i, v: i < 3, lambda i, v: (i + 1, raw.Sin(v)), (0, x)),
    ],
    ids=["trips from data", "no trips", "an op with no compiled kernel"],
)
def test_other_loops_stay_loops(function):
    x = normal(4)
    assert "While" in " ".join(op.type for op in plan_of(function, x).reasons)
    body = body_of(function, x)
    results = (
        Runtime(engine=engine).prepare(body).run([x]) for engine in ("compiled", "reference")
    )
    for got, want in zip(*results):
        assert_close(got, want)


def test_a_bad_index_inside_a_compiled_loop_is_reported():
    def function(ids):
        def step(i, total):
            return i + 1, total + raw.GatherV2(normal(5, 3), raw.GatherV2(ids, i, 0), 0)

        return tl.while_loop(lambda i, _: i < 4, step, (0, tl.zeros([3])))[1]

    good = np.int32([0, 4, 2, 2])
    assert_compiles_right(function, good)
    with pytest.raises(tl.errors.InvalidArgumentError, match="9"):
        Runtime(engine="compiled").prepare(body_of(function, good)).run([np.int32([0, 1, 9, 2])])


def test_a_long_compiled_loop_stops_at_the_deadline_and_works_afterwards():
    weights, x = normal(256, 256) / 20, normal(64, 256)

    def function(x):
        return tl.while_loop(
            lambda i, _: i < 10**6, lambda i, v: (i + 1, raw.Tanh(v @ weights)), (0, x)
        )[1]

    program = Runtime(engine="compiled").prepare(body_of(function, x))
    assert regions_of(program.plan_for([x]))
    for _ in range(2):
        with pytest.raises(tl.errors.DeadlineExceededError):
            program.run([x], timeout=0.05)
