"""Gradients through calls, branches and loops, held against the same code run eagerly."""

import numpy as np
import pytest

import tensorlet as tl
from tensorlet import raw_ops as ops
from tests.support.graphs import evaluate, imported
from tests.support.ops import assert_close

X = np.array([0.3, -0.8, 1.1])


def repeat(count, body, state):
    return tl.while_loop(lambda i, _: i < count, lambda i, s: (i + 1, body(i, s)), (0, state))[1]


def branch(x):
    return tl.cond(x[0] > 0, lambda: tl.sin(x * x) * x, lambda: tl.ones_like(x))


def loop(x):
    return repeat(3, lambda _, y: tl.tanh(y * x + 1), x)


def no_iterations(x):
    return repeat(0, lambda _, y: y * x, x**3)


def nested(x):
    def outer(i, y):
        return repeat(i, lambda j, z: tl.cond(j == 0, lambda: tl.sin(z * x), lambda: z * y), y)

    return repeat(3, outer, x)


def swapping(x):
    """The gradient reaches the second variable only in the second iteration."""
    return repeat(3, lambda _, pair: (pair[1] * 2, tl.sin(pair[0])), (x, tl.ones_like(x)))[1]


def growing(x):
    return repeat(2, lambda _, y: tl.concat([y, tl.sin(y) * x[0]], 0), x)


def lists(x):
    items = ops.TensorListFromTensor(x, np.int32([]))

    def step(i, state):
        total = tl.sin(state[0] + ops.TensorListGetItem(items, i, -1, element_dtype=x.dtype))
        return total, ops.TensorListSetItem(state[1], i, total)

    start = x[0], ops.TensorListReserve(np.int32([]), 3, element_dtype=x.dtype)
    return ops.TensorListStack(repeat(3, step, start)[1], -1, element_dtype=x.dtype)


def function_of(name, f):
    x = tl.Graph().placeholder(tl.float64)
    return x.graph.to_function(name, [x], [f(x)])


COSINE, LOOP, ONES = (function_of(f.__name__, f) for f in (tl.cos, loop, tl.ones_like))


def call(x):
    return ops.PartitionedCall([x * x], Tout=[x.dtype], f=LOOP)[0]


def case(x):
    branches = [COSINE, LOOP, ONES]
    return ops.Case(tl.cast(x[0] > 0, tl.int32), [x], Tout=[x.dtype], branches=branches)[0]


FUNCTIONS = [branch, loop, no_iterations, nested, swapping, growing, lists, call, case]


def derivative(f):
    return tl.grad(lambda x: tl.sin(f(x)))


@pytest.mark.parametrize("f", FUNCTIONS)
def test_the_eager_gradient_is_the_slope(f):
    direction, step = np.array([1.0, 0.5, -2.0]), 1e-6
    up, down = (np.sin(f(tl.constant(X + h * direction))).sum() for h in (step, -step))
    assert_close(derivative(f)(X).numpy() @ direction, (up - down) / (2 * step), 1e-6)


@pytest.mark.parametrize("f", FUNCTIONS)
def test_graphs_agree_to_the_second_order_after_export(f):
    x = tl.Graph().placeholder(tl.float64, [None])
    with x.graph.as_default():
        (first,) = tl.gradients(tl.sin(f(x)), x)
        (second,) = tl.gradients(tl.sin(first), x)
    copy = imported(x.graph.as_graph_def())
    for value in (X, -X):
        expected = [derivative(f)(value), derivative(derivative(f))(value)]
        found = evaluate([copy.output(y.name) for y in (first, second)], {x.name: value})
        assert_close(found, np.array(expected))


@pytest.mark.parametrize("f", [branch, loop, lists])
def test_traces_agree_to_the_third_order(f):
    third = derivative(derivative(derivative(f)))
    assert_close(tl.function(third)(X).numpy(), third(X).numpy())


@pytest.mark.parametrize("f", FUNCTIONS)
def test_a_tape_follows_a_traced_function(f):
    assert_close(derivative(tl.function(f))(X).numpy(), derivative(f)(X).numpy())


def test_a_call_by_name_keeps_its_results():
    x = tl.Graph().placeholder(tl.float64)
    x.graph.add_function(LOOP)
    (y,) = x.graph.add_operation("loop", [x]).outputs
    with tl.Session(x.graph) as session:
        before = session.run(y, {x: X})
        gradients = [tl.gradients(y, x)[0] for _ in range(2)]
        expected = tl.grad(loop)(X).numpy()
        assert_close(session.run([y, *gradients], {x: X}), [before, expected, expected])


def test_random_draws_and_effects_are_not_repeated():
    runs = tl.Variable(0)

    def noisy(x):
        def step(_, y):
            runs.assign_add(1)
            return tl.cond(runs > 0, lambda: y * tl.random.uniform([50], 1, 2), lambda: y)

        return repeat(3, step, x)

    value, gradient = tl.function(tl.value_and_grad(noisy))(tl.ones([50]))
    assert_close(gradient.numpy(), value.numpy())
    assert runs.item() == 3


def test_variables_in_loops_and_branches_and_sparse_rows():
    table, weight = tl.Variable(np.arange(12.0).reshape(6, 2)), tl.Variable(np.float64(0.5))

    def gradients():
        def step(i, total):
            row = tl.cond(i > 0, lambda: tl.gather(table, i), lambda: total)
            return total * weight + row

        with tl.GradientTape() as tape:
            y = repeat(3, step, np.ones(2))
        return tape.gradient(y, [table, weight])

    traced = tl.function(gradients)()
    assert isinstance(traced[0], tl.IndexedSlices)
    for got, want in zip(traced, gradients()):
        assert_close(got.numpy(), want.numpy())


def test_a_missing_rule_matters_only_on_the_path():
    def f(x):
        def step(_, pair):
            return pair[0] * x, ops.PreventGradient(pair[1] * x)

        return repeat(2, step, (x, x))

    assert tl.function(tl.grad(lambda x: f(x)[0]))(2.0).item() == 12
    with pytest.raises(tl.errors.NotFoundError, match="PreventGradient"):
        tl.function(tl.grad(lambda x: f(x)[1]))(2.0)


def switched(x, flag, when_true=tl.square):
    when_off, when_on = ops.Switch(x, flag)
    return ops.Merge([tl.sin(when_off), when_true(when_on)])[0]


def test_switch_and_merge():
    x = tl.Graph().placeholder(tl.float64)
    (first,) = tl.gradients(switched(x, x > 0), x)
    (second,) = tl.gradients(first, x)
    assert_close(evaluate([first, second], {x: 3.0}), [6, 2])
    assert_close(evaluate([first, second], {x: -3.0}), [np.cos(3), np.sin(3)])


@pytest.mark.parametrize("wrap", [lambda f: f, tl.function], ids=["eager", "traced"])
def test_a_random_switch_branch_inside_a_call(wrap):
    def noisy(y):
        return y * ops.RandomUniform(tl.shape(y), dtype=y.dtype)

    function = function_of("noisy", lambda x: switched(x, x > 0, noisy))
    both = wrap(
        tl.value_and_grad(lambda x: ops.StatefulPartitionedCall([x], Tout=[x.dtype], f=function)[0])
    )
    value, gradient = both(np.float64(1))
    assert value.item() == gradient.item()
    assert_close(both(np.float64(-1))[1].numpy(), np.cos(1))
