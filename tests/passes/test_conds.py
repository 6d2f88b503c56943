"""TensorFlow 1 conds, wired by hand."""

import numpy as np
import pytest

import tensorlet as tl
from tensorlet import raw_ops as raw
from tensorlet.runtime.runtime import Runtime
from tests.support.engines import assert_runs_right, body_of, integer, normal, regions_of, steps_of
from tests.support.graphs import enter, loop


def cond(predicate, then, otherwise, *operands):
    """As TensorFlow builds it: constants hang on a pivot, and operands pass through Switch."""
    pivots = [raw.Identity(x) for x in raw.Switch(predicate, predicate)]
    named = raw.Identity(predicate)
    switched = [raw.Switch(x, named) for x in operands]
    sides = []
    for side, function in enumerate((otherwise, then)):
        first = len(predicate.graph.nodes)
        sides.append(function(*(x[side] for x in switched)))
        for op in predicate.graph.nodes[first:]:
            if not op.inputs:
                op.connect([], [pivots[side].op])
    return [raw.Merge(pair)[0] for pair in zip(*sides)]


def runs(*numbers):
    return [[integer(number), normal(2, 6)] for number in numbers]


def test_nested_conds_with_several_results_share_their_work():
    def function(n, x):
        def inner(n, x):
            y = x @ normal(6, 6)
            return cond(n > 5, lambda y: (y, -y), lambda y: (y * 2, tl.ones([2, 6])), y)

        return cond(n > 0, inner, lambda n, x: (x, x + 1), n, x)

    (region,) = regions_of(assert_runs_right(function, *runs(0, 3, 9)))
    assert sum("MatMul" in step.label.ops for step in steps_of(region)) == 1


def test_a_cond_that_takes_the_result_of_another_on_the_same_predicate():
    def function(n, x):
        predicate = n > 0
        (first,) = cond(predicate, lambda x: [x + 1], lambda x: [x * 3], x)
        return first, *cond(predicate, lambda x: [x * x], lambda x: [-x], first)

    assert_runs_right(function, *runs(0, 1))


def test_a_cond_within_a_frame():
    def function(n, x):
        one, two = (x.graph.constant(number) for number in (1, 2))

        def step(i, x):
            is_early = i < enter(two, "f")
            return i + enter(one, "f"), *cond(is_early, lambda x: [x + x], lambda x: [-x], x)

        return loop("f", lambda i, _: i < enter(n, "f"), step, [x.graph.constant(0), x])

    assert_runs_right(function, *runs(5, 0, 1))


def test_a_cond_that_cannot_be_compiled_keeps_its_nodes():
    def function(n, x):
        return cond(n < 2, lambda n, x: [raw.Atan2(x, 1.0) + x[n]], lambda n, x: [x], n, x)

    left = {"Switch", "Merge", "Identity", "Atan2", "AddV2", "Pack", "StridedSlice", "Const"}
    assert_runs_right(function, *runs(1, 7, -9), on_numpy=left)


@pytest.mark.parametrize("is_taken", [False, True])
def test_effects_keep_their_order_around_a_cond(is_taken):
    count = tl.Variable(1)

    def function(n, x):
        handle = raw.Identity(count.handle)

        def read(handle):
            return raw.ReadVariableOp(handle, dtype=tl.int32)

        (before,) = cond(n > 0, lambda _, h: [read(h)], lambda n, _: [n], n, handle)
        written, after = raw.AssignVariableOp(handle, 7), read(handle)
        written.connect([], [before.op])
        after.op.connect([], [written])
        return after, before

    (arrays,) = runs(int(is_taken))
    results = Runtime(engine="compiled").prepare(body_of(function, *arrays)).run(arrays)
    np.testing.assert_array_equal(results, [7, int(is_taken)])
