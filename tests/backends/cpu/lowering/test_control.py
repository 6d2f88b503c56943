from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tensorlet as tl
from tensorlet import raw_ops as raw
from tensorlet.graph.body import Body
from tensorlet.runtime.native.trial import Trial
from tensorlet.runtime.runtime import Runtime
from tests.support.engines import (
    assert_compiles_right,
    assert_runs_right,
    body_of,
    integer,
    left_to_numpy,
    normal,
    plan_of,
    regions_of,
    repeat,
    steps_of,
    targets,
)
from tests.support.graphs import variable
from tests.support.ops import assert_close


def for_each(numbers, *arrays):
    return [[integer(number), *arrays] for number in numbers]


def test_a_loop_takes_as_many_trips_as_its_data_asks_for():
    def function(n, x, y):
        return repeat(n, lambda i, a, b: (b, raw.Tanh(a @ normal(20, 20)) + b), x, y)

    assert_runs_right(function, *for_each([3, 0, 1, -2, 8], normal(2, 20), normal(2, 20, seed=1)))


def test_branches_within_a_loop():
    def collatz(n):
        def step(n, steps):
            return tl.cond(raw.Equal(n % 2, 0), lambda: n // 2, lambda: 3 * n + 1), steps + 1

        return tl.while_loop(lambda n, _: n > 1, step, (n, 0))

    assert_runs_right(collatz, *for_each([27, 1, 6]))


@pytest.mark.parametrize("outer", [None, 12])
@pytest.mark.parametrize("inner", [None, 11])
def test_counted_and_open_loops_nest_in_any_way(outer, inner):
    def function(n, x, rows):
        def iteration(i, total):
            def step(j, state):
                return (raw.Tanh(state @ (normal(5, 5) / 3) + rows[j] * rows[i]),)

            return (total / 2 + repeat(inner or i, step, x + total)[0],)

        return repeat(outer or n, iteration, x)[0] + tl.cast(n, tl.float32)

    assert_runs_right(function, *for_each([4, 0, 12], normal(3, 5), normal(12, 5)))


def test_only_the_branch_that_is_taken_can_fail():
    def function(index, x):
        twice = lambda y: (y, y, x)  # noqa: E731
        return tl.cond(index < 6, lambda: twice(x + x[index]), lambda: (x, -x, normal(4)))

    assert_runs_right(function, *for_each([1, 9, -1, 5, 3], normal(4)))


def test_a_case_has_its_last_branch_as_the_default():
    def times(factor):
        graph = tl.Graph()
        x = graph.placeholder(tl.float32)
        return graph.to_function(f"times{factor}", [x], [x * factor])

    def function(index, x):
        return raw.Case(index, [x], Tout=[tl.float32], branches=[times(n) for n in (2, 3, 5)])

    assert_runs_right(function, *for_each([0, 1, 2, 3, -1], normal(4)))


def test_weights_are_prepared_once_and_follow_their_variable():
    weights = tl.Variable(normal(24, 24) / 5)

    def function(n, x):
        def step(i, x):
            return tl.cond(i > 0, lambda: x @ tl.transpose(weights * 2), lambda: -x)

        return repeat(n, lambda i, x: (step(i, x),), x)

    n, x = integer(3), normal(2, 24)
    plan = assert_runs_right(function, [n, x])
    assert "Mul" not in [step.label.ops for step in steps_of(regions_of(plan)[0])]
    program = Runtime(engine="compiled").prepare(body_of(function, n, x))
    assert program.run([n, x])[0].any()
    weights.assign(np.zeros((24, 24), np.float32))
    assert not program.run([n, x])[0].any()


def test_threads_share_the_steps_of_a_loop():
    def function(n, x):
        return repeat(n, lambda i, x: (raw.Tanh(x @ (normal(256, 256) / 16)),), x)

    assert_compiles_right(function, integer(3), normal(64, 256), threads=(1, 2), tolerance=1e-4)


def recurrence(width, iterations=21):
    """The input is added on every iteration, so that columns that one missed would show."""
    weights = normal(width, width) / np.float32(width)
    return lambda x: repeat(iterations, lambda i, state: (raw.Tanh(state @ weights + x),), x)


@settings(max_examples=20)
@given(targets, st.integers(1, 13), st.integers(40, 400), st.integers(20, 21))
def test_trips_take_all_columns_whichever_way_they_go(target, rows, width, iterations):
    function, x = recurrence(width, iterations), normal(rows, width)
    assert_compiles_right(function, x, target=target, threads=(1, 2, 3), tolerance=1e-5)


@pytest.mark.parametrize("threads", [2, 7])
def test_brief_steps_give_the_same_bits_shared_or_not(threads):
    x = normal(1, 224)
    body = body_of(recurrence(224), x)
    program = Runtime(engine="compiled", threads=threads).prepare(body)
    (region,) = regions_of(program.plan_for([x]))
    assert region.table.is_on_trial
    (expected,) = Runtime(engine="compiled", threads=1).prepare(body).run([x])
    for shares in (True, False):
        with mock.patch.object(Trial, "shares", return_value=shares):
            assert program.run([x])[0].tobytes() == expected.tobytes()


def test_an_endless_loop_stops_at_the_deadline_and_works_afterwards():
    def function(step):
        return tl.while_loop(lambda i: i < 100, lambda i: (i + step,), (0,))

    program = Runtime(engine="compiled").prepare(body_of(function, integer(0)))
    assert regions_of(program.plan_for([integer(0)]))
    with pytest.raises(tl.errors.DeadlineExceededError):
        program.run([integer(0)], timeout=0.05)
    assert program.run([integer(7)]) == [105]


def test_a_fault_stops_a_loop_that_would_not_end():
    def function(chain):
        return tl.while_loop(lambda i: raw.NotEqual(i, 3), lambda i: (chain[i],), (0,))

    assert_runs_right(function, [integer([2, 3, 1, 0])], [integer([2, 3, 7, 0])])


def test_a_row_of_the_state_is_replaced_in_place_after_its_last_read():
    def function(n, rows):
        def step(i, rows, total):
            return raw.TensorScatterUpdate(rows, [[i]], [rows[i - 1] + 1]), total + rows[i]

        return repeat(n, step, rows, tl.zeros([3]))

    plan = assert_runs_right(function, *for_each([5, 0, 6, 7], normal(6, 3)))
    in_loop = [step for step in steps_of(regions_of(plan)[0]) if step.loop]
    calls = [call for step in in_loop for group in step.groups for call in group.calls]
    whole = [x for x in calls if getattr(x.arguments.get("out"), "size", 0) == 6 * 3]
    assert [type(call.kernel).__name__ for call in whole] in ([], ["Locate"])


@pytest.mark.parametrize("declared", [[3], -1])
def test_lists_are_read_and_written_at_any_index(declared):
    attrs = {"element_dtype": tl.float32}

    def function(n, x):
        source = raw.TensorListFromTensor(x, [3])

        def step(i, every, some):
            item = raw.TensorListGetItem(source, 5 - i, [3], **attrs) * 2
            written = lambda items: raw.TensorListSetItem(items, i, item)  # noqa: E731
            return written(every), tl.cond(item[0] > 0, lambda: written(some), lambda: some)

        blank = raw.TensorListReserve(declared, 6, **attrs)
        return [raw.TensorListStack(x, [3], **attrs) for x in repeat(n, step, blank, blank)]

    assert_runs_right(function, *for_each([6, 2, 0, 7], normal(6, 3)))


ARRAY_OPS = {"TensorArrayV3", "_TensorArrayReplay", "TensorArrayGatherV3"}


def test_writes_to_a_tensor_array_are_replayed_with_their_errors():
    def function(n, places, x):
        handle, flow = raw.TensorArrayV3(4, dtype=tl.float32, element_shape=[3])

        def step(i, flow):
            return (raw.TensorArrayWriteV3(handle, places[i], x[i], flow),)

        (flow,) = repeat(n, step, flow)
        return raw.TensorArrayGatherV3(handle, [0, 1, 2, 3], flow, dtype=tl.float32)

    places = [[3, 0, 2, 1, 0], [1, 1, 2, 3, 0], [0, 4, 1, 2, 3]]
    runs = [run for x in places for run in for_each([2, 4, 0, 5], integer(x), normal(5, 3))]
    assert_runs_right(function, *runs, on_numpy=ARRAY_OPS)


@pytest.mark.parametrize(("writes", "is_bounded"), [(1, True), (2, True), (1, False)])
def test_an_array_that_grows_needs_a_bound_on_its_writes(writes, is_bounded):
    def function(n, x):
        handle, flow = raw.TensorArrayV3(0, dtype=tl.float32, dynamic_size=True, element_shape=[])

        def append(item, flow):
            for _ in range(writes):
                size = raw.TensorArraySizeV3(handle, flow)
                flow = raw.TensorArrayWriteV3(handle, size, item, flow)
            return flow

        def step(i, flow):
            return i + 1, tl.cond(x[i] > 0, lambda: append(x[i], flow), lambda: flow)

        def goes_on(i, _):
            return (i < n) & (i < 20) if is_bounded else i < n

        flow = tl.while_loop(goes_on, step, (0, flow))[1]
        every = raw.Range(0, raw.TensorArraySizeV3(handle, flow), 1)
        return raw.TensorArrayGatherV3(handle, every, flow, dtype=tl.float32)

    left = ARRAY_OPS | {"TensorArraySizeV3", "Range"}
    if writes > 1 or not is_bounded:
        left = left - {"_TensorArrayReplay"} | {"While"}
    runs = [*for_each([20, 7, 0], normal(20)), [integer(20), abs(normal(20))]]
    assert_runs_right(function, *runs, on_numpy=left)


def test_a_list_of_empty_items_is_written():
    def function(x, item):
        items = raw.TensorListSetItem(raw.TensorListFromTensor(x, [0, 2]), 1, item)
        return raw.TensorListStack(items, [0, 2], element_dtype=tl.float32)

    arrays = normal(3, 0, 2), normal(0, 2)
    (result,) = Runtime(engine="compiled").prepare(body_of(function, *arrays)).run(arrays)
    assert result.shape == (3, 0, 2)


def test_a_list_that_was_begun_before_the_loop():
    attrs = {"element_dtype": tl.float32}

    def function(x):
        source = raw.TensorListFromTensor(x, [3])
        first = raw.TensorListGetItem(source, 0, [3], **attrs)
        begun = raw.TensorListSetItem(raw.TensorListReserve([3], 14, **attrs), 0, first)

        def step(i, total, totals):
            total += raw.TensorListGetItem(source, i + 1, [3], **attrs)
            return total, raw.TensorListSetItem(totals, i + 1, total)

        return raw.TensorListStack(repeat(11, step, first, begun)[1], [3], **attrs)

    assert_runs_right(function, [normal(12, 3)])


@pytest.mark.parametrize("gap", [1, 2])
def test_a_row_that_is_set_by_two_slices_and_a_concat(gap):
    def function(n, rows):
        def step(i, rows):
            head = raw.Slice(rows, [0, 0], raw.Pack([i, -1]))
            tail = raw.Slice(rows, raw.Pack([i + gap, 0]), [-1, -1])
            return (raw.ConcatV2([head, rows[i][None] * 2, tail], 0),)

        return repeat(n, step, rows)

    left = {"StatelessWhile"} if gap > 1 else ()
    assert_runs_right(function, *for_each([2, 0, 6, 7], normal(6, 3)), on_numpy=left)


def test_division_by_data_leaves_other_divisors_than_positive_ones_to_the_reference():
    def function(a, b):
        return tl.while_loop(lambda a, b: raw.NotEqual(b, 1), lambda a, b: (b, a % b), (a, b))

    assert_runs_right(function, *([integer(a), integer(b)] for a, b in [(89, 55), (-7, 5), (8, 4)]))
    program = Runtime(engine="compiled").prepare(body_of(function, integer(0), integer(0)))
    with pytest.raises(tl.errors.InvalidArgumentError, match="zero"):
        program.run([integer(-89), integer(-55)])


def test_an_assertion_in_a_loop_gives_its_message():
    @tl.function
    def function(n, x):
        def step(i, x):
            raw.Assert(i < 3, ["too far:", i])
            return (x * 2,)

        return repeat(n, step, x)

    arrays = [integer(5), normal(4)]
    assert_runs_right(function, *for_each([3, 0, 4], normal(4)), on_numpy={"_Passed"})
    with pytest.raises(tl.errors.InvalidArgumentError, match=r"\[too far:\] \[3\]"):
        Runtime(engine="compiled").prepare(body_of(function, *arrays)).run(arrays)


@pytest.mark.parametrize("iterations", [None, 3, 12])
def test_variables_are_carried_through_loops_and_branches(iterations):
    def run_on(engine):
        state, resets = tl.Variable(normal(5)), tl.Variable(0)

        def reset():
            state.assign(tl.ones([5]))
            resets.assign(resets + 1)
            return state + 1

        def step(i, total):
            state.assign(state * 1.5 + total / 100)
            return (total + tl.cond(tl.reduce_max(state) > 4, reset, state.read_value),)

        @tl.function
        def function(n):
            before = state + 0
            (total,) = repeat(iterations or n, step, tl.zeros([5]))
            return before, total, state + tl.cast(n, tl.float32)

        program = Runtime(engine=engine).prepare(body_of(function, integer(0)))
        results = [y for n in (0, 7, 2) for y in program.run([integer(n)])]
        return program.plan_for([integer(0)]), [*results, state.numpy(), resets.numpy()]

    (plan, results), (_, expected) = run_on("compiled"), run_on("reference")
    assert set(left_to_numpy(plan)) == {"AssignVariableOp"}
    assert expected[-1] > 0
    for got, want in zip(results, expected, strict=True):
        assert_close(got, want)


def test_a_loop_that_is_given_up_leaves_its_variables_as_they_were():
    state = tl.Variable(np.float32([1, 2]))

    @tl.function
    def function(n):
        def step(i):
            state.assign(raw.Atan2(state, 1.0))
            return ()

        state.assign(state * 2)
        before = state + 0
        repeat(n, step)
        return before, state + 0

    program = Runtime(engine="compiled").prepare(body_of(function, integer(0)))
    before, after = program.run([integer(2)])
    assert before.tolist() == [2, 4]
    assert_close(after, np.arctan(np.arctan(before)))


def test_a_loop_that_waits_for_a_variable_reads_it_on_every_trip():
    done = tl.Variable(False)

    @tl.function
    def function(x):
        return tl.while_loop(lambda _: ~done, lambda x: (x + 1,), (x,))

    plan = plan_of(function, integer(0))
    assert left_to_numpy(plan) == ["While"]


@pytest.mark.parametrize("is_eager", [False, True])
def test_an_update_in_a_loop_is_compiled_whoever_holds_the_variable(is_eager):
    graph, runtime = tl.Graph(), Runtime(engine="compiled")
    n = graph.placeholder(tl.int32, [])
    with graph.as_default():
        handle = raw.Identity(tl.Variable(0).handle) if is_eager else variable(graph, "count")
    runtime.prepare(Body(graph, [], [], [raw.AssignVariableOp(handle, 5)])).run([])

    def step(i):
        raw.AssignAddVariableOp(handle, i)
        return ()

    loop = tl.while_loop(lambda i: i < n, lambda i: (i + 1, *step(i)), [graph.constant(0)])
    program = runtime.prepare(Body(graph, [n], loop))
    program.run([integer(10)])
    assert regions_of(program.plan_for([integer(10)]))
    read = raw.ReadVariableOp(handle, dtype=tl.int32)
    assert runtime.prepare(Body(graph, [], [read])).run([]) == [50]


def test_of_deeply_nested_loops_only_the_inner_ones_are_compiled():
    def function(n, x, depth=9):
        return repeat(n, lambda i, x: function(n, x, depth - 1), x) if depth else (x + 1,)

    assert_runs_right(function, [integer(2), normal(3)], on_numpy={"StatelessWhile"})
