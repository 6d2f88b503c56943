"""One executable for many lengths."""

from unittest import mock

import numpy as np
import pytest

import tensorlet as tl
from tensorlet import raw_ops as raw
from tensorlet.executable.dump import dump
from tensorlet.executable.verifier import verify
from tensorlet.graph.body import Body
from tensorlet.runtime.program import Program
from tensorlet.runtime.runtime import Runtime
from tests.support.engines import FLOAT_TARGETS, compiling_for, counting_fallbacks, normal

WIDTH = 32


def dense(x):
    return tl.nn.relu(tl.matmul(x, normal(WIDTH, WIDTH) / 6) + normal(WIDTH))


def attention(x):
    batch, length = tl.shape(x)[0], tl.shape(x)[1]
    x += tl.gather(normal(100, WIDTH), tl.range(length))
    heads = tl.transpose(tl.reshape(dense(x), [batch, length, 4, 8]), [0, 2, 1, 3])
    scores = tl.nn.softmax(tl.matmul(heads, heads, transpose_b=True))
    mixed = tl.reshape(tl.transpose(tl.matmul(scores, heads), [0, 2, 1, 3]), [batch, length, WIDTH])
    return mixed - tl.reduce_mean(mixed, -1, keepdims=True)


def convolutions(x):
    x = raw.Conv2D(
        tl.tile(x, [1, 6, 1])[:, :, None], normal(3, 1, WIDTH, 16), strides=[1] * 4, padding="SAME"
    )
    return tl.reduce_max(tl.nn.relu(x), 1)


def recurrence(x, index=lambda step, length: step):
    rows, length = tl.transpose(x, [1, 0, 2]), tl.shape(x)[1]
    inputs = raw.TensorListFromTensor(rows, [-1, WIDTH])

    def step(i, state, outputs):
        row = raw.TensorListGetItem(inputs, index(i, length), [-1, WIDTH], element_dtype=tl.float32)
        state = tl.math.tanh(dense(row) + dense(state))
        return i + 1, state, raw.TensorListSetItem(outputs, index(i, length), state)

    outputs = raw.TensorListReserve([-1, WIDTH], length, element_dtype=tl.float32)
    *_, outputs = tl.while_loop(lambda i, *_: i < length, step, (0, rows[0] * 0, outputs))
    return raw.TensorListStack(outputs, [-1, WIDTH], element_dtype=tl.float32)


def backward_recurrence(x):
    return recurrence(x, lambda step, length: length - 1 - step)


def program_of(function, engine="compiled", threads=1):
    graph = tl.Graph()
    x = graph.placeholder(tl.float32, [None, None, WIDTH])
    with graph.as_default():
        return Runtime(engine=engine, threads=threads).prepare(Body(graph, [x], [function(x)]))


def counting_plans():
    return mock.patch.object(Program, "_compile", autospec=True, side_effect=Program._compile)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(
    "function", [dense, attention, convolutions, recurrence, backward_recurrence]
)
def test_new_lengths_need_no_planning_and_give_the_bits_of_their_own_plans(function, threads):
    program = program_of(function, threads=threads)
    for shape in (2, 20), (3, 25), (5, 37):
        program.run([normal(*shape, WIDTH)])
    inputs = [normal(*shape, WIDTH) for shape in [(7, 21), (2, 63), (6, 34), (3, 50)]]
    with counting_plans() as planning, counting_fallbacks() as fallback:
        results = [program.run([x])[0] for x in inputs]
    assert not planning.called
    assert not fallback.called
    for x, y in zip(inputs, results):
        np.testing.assert_array_equal(y, program_of(function, threads=threads).run([x])[0])
        expected = program_of(function, "reference").run([x])[0]
        np.testing.assert_allclose(y, expected, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize("target", FLOAT_TARGETS, ids=str)
def test_a_long_convolution_keeps_its_length_open_on_each_target(target):
    with compiling_for(target):
        program = program_of(convolutions)
        for length in 20, 25:
            program.run([normal(2, length, WIDTH)])
        with counting_plans() as planning:
            program.run([normal(2, 63, WIDTH)])
    assert not planning.called


def test_a_vector_of_integers_keeps_its_open_length():
    program = program_of(lambda x: tl.reshape(tl.argmax(dense(x)[:, 0], 1), [-1]) + 1)
    for batch in 3, 5, 7:
        assert program.run([normal(batch, 2, WIDTH)])[0].shape == (batch,)


def test_lengths_outside_the_guards_get_their_own_result_or_error():
    program = program_of(attention)
    for shape in (2, 20), (3, 25), (1, 1), (0, 5), (2, 100):
        assert program.run([normal(*shape, WIDTH)])[0].shape == (*shape, WIDTH)
    with pytest.raises(tl.errors.InvalidArgumentError, match="100"):
        program.run([normal(2, 101, WIDTH)])


def test_the_fallback_of_a_loop_takes_the_lengths_of_the_run():
    def function(x):
        return tl.gather(recurrence(x), tl.cast(x[0, 0, 0], tl.int32))

    program = program_of(function)
    for length in 20, 25, 30:
        program.run([np.zeros((2, length, WIDTH), np.float32)])
    with pytest.raises(tl.errors.InvalidArgumentError, match=r"\[0, 33\)"):
        program.run([np.full((2, 33, WIDTH), 40, np.float32)])


def test_an_open_executable_verifies_and_dumps():
    program = program_of(attention)
    executable = [program.plan_for([normal(2, n, WIDTH)]) for n in (20, 25)][-1].executable
    verify(executable)
    assert "shown for n0 = 25" in dump(executable)
    assert "float32[2,n0,32]" in dump(executable)


def test_a_reversed_range_keeps_its_open_length():
    with tl.Graph().as_default() as graph:
        x = graph.placeholder(tl.float32, [None, 3])
        y = tl.gather(x, tl.reverse(tl.range(tl.shape(x)[0]), [0])) * 2
    session = tl.Session(graph, engine="compiled")
    for count in (1, 2, 3, 5):
        rows = np.arange(3 * count, dtype=np.float32).reshape(count, 3)
        np.testing.assert_array_equal(session.run(y, {x: rows}), rows[::-1] * 2)
