import numpy as np
import pytest

import tensorlet as tl
from tensorlet import raw_ops as raw
from tensorlet.runtime.runtime import Runtime
from tests.support.engines import (
    assert_compiles_right,
    body_of,
    left_to_numpy,
    normal,
    plan_of,
    regions_of,
    repeat,
    steps_of,
)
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
    outside = [step.operations for step in steps_of(region) if step.loop is None]
    assert 2 * 7 * 2 * 5 * 6 in outside


def test_state_that_is_swapped_is_read_before_it_is_written():
    def function(x, y):
        return tl.while_loop(lambda i, *_: i < 9, lambda i, a, b: (i + 2, b, a + b), (1, x, y))[1:]

    assert_compiles_right(function, normal(20), normal(20, seed=1))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: tl.while_loop(lambda v: tl.size(v) < 30, lambda v: (tl.tile(v, [2]),), (x,)),
        lambda x: tl.while_loop(
            lambda i, v: i < 30, lambda i, v: (i + 1, raw.Atan2(v, 1.0)), (0, x)
        ),
    ],
    ids=["a shape that grows", "an op with no compiled kernel"],
)
def test_other_loops_stay_loops(function):
    x = normal(4)
    assert "While" in " ".join(left_to_numpy(plan_of(function, x)))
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


def with_row_between(rows, index, row):
    head = raw.Slice(rows, [0, 0], raw.Pack([index, -1]))
    return raw.ConcatV2([head, row, raw.Slice(rows, raw.Pack([index + 1, 0]), [-1, -1])], 0)


def with_row_updated(rows, index, row):
    return raw.XlaDynamicUpdateSlice(rows, row, raw.Pack([index, 0]))


@pytest.mark.parametrize("write", [with_row_between, with_row_updated])
@pytest.mark.parametrize("place", [lambda i: i, lambda i: 11 - i, lambda i: raw.Minimum(i, 4)])
def test_a_list_that_is_kept_as_a_tensor(write, place):
    def function(x, rows):
        def step(i, state, rows):
            state = raw.Tanh(state + x[:, i])
            return state, write(rows, place(i), state)

        return repeat(12, step, tl.zeros([1, 3]), rows)

    assert_compiles_right(function, normal(1, 12, 3), normal(12, 3))


def test_a_tensor_that_the_loop_also_reads_is_written_trip_by_trip():
    def function(rows):
        def step(i, rows):
            return (with_row_updated(rows, i, raw.Sum(rows, [0], keep_dims=True)),)

        return repeat(10, step, rows)

    x = normal(10, 2)
    (got,) = Runtime(engine="compiled").prepare(body_of(function, x)).run([x])
    expected = x.copy()
    for i in range(10):
        expected[i] = expected.sum(0)
    assert_close(got, expected)


def test_tensor_arrays_leave_nothing_behind():
    def function(x):
        source, flow = raw.TensorArrayV3(20, dtype=tl.float32)
        filled = raw.TensorArrayScatterV3(source, raw.Range(0, 20, 1), x, flow)
        results, flow = raw.TensorArrayV3(20, dtype=tl.float32)

        def step(i, state, flow):
            state = raw.Tanh(state + raw.TensorArrayReadV3(source, i, filled, dtype=tl.float32))
            return state, raw.TensorArrayWriteV3(results, i, state, flow)

        _, flow = repeat(20, step, tl.zeros([3]), flow)
        indices = raw.Range(0, raw.TensorArraySizeV3(results, flow), 1)
        return raw.TensorArrayGatherV3(results, indices, flow, dtype=tl.float32)

    assert_compiles_right(function, normal(20, 3))


def test_short_loops_are_unrolled_within_others_or_around_other_ops():
    def nested(x):
        return repeat(20, lambda i, v: repeat(3, lambda j, w: (raw.Sin(w) + v,), v), x)

    assert_compiles_right(nested, normal(4) / 1e6, tolerance=1e-3)
    for iterations in (0, 3):
        plan = plan_of(
            lambda x, n=iterations: repeat(n, lambda i, v: (raw.Atan2(v, 1.0),), x), normal(4)
        )
        assert left_to_numpy(plan) == ["Atan2"] * iterations


def test_integer_and_dynamic_range_products_are_compiled_in_a_loop():
    weights = (normal(150, 150) * 30).astype(np.int8)
    attrs = {"out_type": tl.int8, "output_min": -128, "output_max": 127, "rounding": "twice"}
    attrs |= {"input_zero_point": 3, "filter_zero_point": 0, "output_zero_point": -2}

    def function(x, state):
        def step(i, state, total):
            steps, scale = raw._LiteDynamicQuantize(x[i], asymmetric=True, axes=[1])
            bias = raw.ConcatV2([np.arange(75, dtype=np.int32)] * 2, 0)
            state = raw._LiteMatMul(state, weights, bias, np.full(150, 0.003), **attrs)
            return state, total + steps * scale

        return repeat(10, step, state, tl.zeros([2, 4]))

    assert_compiles_right(function, normal(10, 2, 4), weights[:2])


def test_each_trip_gets_random_numbers_of_its_own():
    def function(x):
        return repeat(400, lambda i, v: (v + raw.RandomUniform([8], dtype=tl.float32),), x)

    x = np.zeros(8, np.float32)
    program = Runtime(engine="compiled").prepare(body_of(function, x))
    assert left_to_numpy(program.plan_for([x])) == ["RandomUniform"]
    (first,), (second,) = program.run([x]), program.run([x])
    assert (abs(first - 200) < 50).all()  # More than eight standard deviations.
    assert (first != second).any()
