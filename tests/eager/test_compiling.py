from contextlib import contextmanager
from unittest import mock

import numpy as np
import pytest

import tensorlet as tl
from tensorlet import raw_ops as raw
from tensorlet.runtime.regions import RegionStep
from tensorlet.runtime.runtime import Runtime
from tests.support.engines import body_of, normal
from tests.support.ops import assert_close

PLAIN = {"strides": [1] * 4, "padding": "SAME"}


@contextmanager
def counting_runs():
    call = RegionStep.__call__
    with tl.Context(), mock.patch.object(RegionStep, "__call__", autospec=True) as runs:
        runs.side_effect = call
        yield runs


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (lambda x: raw.Conv2D(x, normal(3, 3, 8, 8), **PLAIN), normal(1, 40, 40, 8)),
        (raw.Softmax, normal(100, 100)),
        (lambda x: raw.Prod(x, 0), 1 + normal(100, 100) / 50),
        (lambda x: raw.Prod(x, 1), 1 + normal(100, 100) / 50),
        (lambda x: raw.AdjustHue(x, -0.3), normal(60, 60, 3).round(1)),
        (lambda x: raw.MatMul(x, x, transpose_b=True), (normal(90, 99) * 1e6).astype(np.int32)),
        (raw.Sigmoid, normal(100, 100).astype(np.float64)),
        (lambda x: x * x, normal(100, 100).astype(np.float16)),
        (lambda x: x < 0.1, normal(100, 100).astype(np.float16)),
        (lambda x: x // 0.01, normal(400, 400).astype(np.float16)),
        (raw.Lgamma, normal(100, 100)),
        (lambda x: raw.StatelessRandomUniformV2([99, 99], x[:1], x, 1), np.uint64([1, 2])),
        (raw.Relu, normal(400, 400)),
        (lambda x: raw.Transpose(x, [2, 0, 1]), normal(96, 128, 19)),
        (lambda x: raw.StringToHashBucket(x, num_buckets=9), normal(300).astype("S").astype("O")),
    ],
)
def test_a_large_costly_op_is_compiled_from_its_first_call(function, x):
    (expected,) = Runtime(engine="reference").prepare(body_of(function, x)).run([x])
    with counting_runs() as runs:
        first, second = (function(tl.constant(x)).numpy() for _ in range(2))
    assert runs.call_count == 2
    assert_close(first, expected)
    np.testing.assert_array_equal(first, second)


def test_small_and_cheap_ops_stay_on_numpy():
    with counting_runs() as runs:
        raw.Softmax(normal(10, 10))
        raw.AddV2(normal(200, 200), 1.0)
        raw.Relu(normal(200, 200))
        raw.MatMul(*[normal(200, 200).astype(np.float64)] * 2)
    assert not runs.called


def test_bad_data_gets_the_error_of_the_reference_kernel():
    with pytest.raises(tl.errors.InvalidArgumentError, match=r"segment_ids\[0\] = 5 is outside"):
        raw.UnsortedSegmentSum(normal(200, 200), np.full(200, 5), 3)
    with pytest.raises(tl.errors.InvalidArgumentError, match="negative, but one is -1"):
        raw.Bincount(np.arange(-1, 9999, dtype=np.int32), 7, normal(0))


def test_a_setting_that_changes_is_not_taken_from_an_earlier_call():
    x = normal(100, 100)
    for axis in (0, 1, 0):
        assert_close(raw.Cumsum(x, axis).numpy(), x.cumsum(axis))


def test_small_and_large_draws_share_one_sequence():
    def draws(run):
        return [run(np.array([length], np.int32)) for length in (5, 9000, 5, 9000)]

    def draw(shape):
        return raw.RandomUniform(shape, dtype=tl.float32, seed=3)

    with counting_runs() as runs:
        found = draws(lambda shape: draw(shape).numpy())
    assert runs.call_count == 2
    program = Runtime(engine="reference").prepare(body_of(draw, np.ones(1, np.int32)))
    for got, want in zip(found, draws(lambda shape: program.run([shape])[0]), strict=True):
        np.testing.assert_array_equal(got, want)


def test_a_large_update_leaves_earlier_reads_as_they_were():
    start, gradient = normal(2, 400, 400)
    with counting_runs() as runs:
        variable, momentum = tl.Variable(start), tl.Variable(start)
        before = tl.identity(variable)
        raw.ResourceApplyMomentum(variable.handle, momentum.handle, 0.5, gradient, 0.25)
    assert runs.call_count == 1
    assert_close(variable.numpy(), start - (start * 0.25 + gradient) * 0.5)
    np.testing.assert_array_equal(before.numpy(), start)


def test_a_pattern_that_changes_is_not_taken_from_an_earlier_call():
    texts = np.array([b"a-1", b"b 2"] * 200, object)
    with counting_runs() as runs:
        for pattern, first in (("a.*", True), ("b.*", False), ("a.*", True)):
            assert raw.RegexFullMatch(texts, pattern).numpy().tolist() == [first, not first] * 200
        assert raw.StringSplitV2(texts, "-").values.numpy()[:3].tolist() == [b"a", b"1", b"b 2"]
        with pytest.raises(tl.errors.InvalidArgumentError):
            raw.RegexFullMatch(texts, "(")
    assert runs.call_count == 4


@pytest.mark.parametrize(
    ("op_type", "slots", "arguments"),
    [
        ("ProximalGradientDescent", 1, [0.5, 0.3, 0.1, None]),
        ("ProximalAdagrad", 2, [0.5, 0.0, 0.1, None]),
        ("AdagradDA", 3, [None, 0.5, 0.1, 0.1, 3]),
        ("Ftrl", 3, [None, 0.5, 0.3, 0.1, -0.5]),
        ("Ftrl", 3, [None, 0.5, 0.3, 0.1, -0.7]),
        ("PowerSign", 2, [0.5, 1.0, 0.5, 0.9, None]),
    ],
)
def test_a_large_update_agrees_with_that_of_a_few_rows(op_type, slots, arguments):
    start, gradient = 1 + abs(normal(400, 400)), normal(400, 400, seed=1)

    def updated(rows):
        variables = [tl.Variable(start[:rows]) for _ in range(slots)]
        given = [gradient[:rows] if x is None else x for x in arguments]
        getattr(raw, f"ResourceApply{op_type}")(*(x.handle for x in variables), *given)
        return np.array([x.numpy()[:3] for x in variables])

    with counting_runs() as runs:
        assert_close(updated(400), updated(3))
    assert runs.call_count == (arguments[-1] != -0.7)


def test_a_large_update_in_half_precision_rounds_as_a_small_one_does():
    start, gradient = abs(normal(2, 400, 400)).astype(np.float16)

    def updated(rows):
        variables = [tl.Variable(start[:rows]) for _ in range(3)]
        rates = np.float16([0.9, 0.99, 0.1, 0.9, 0.99, 0.001])
        raw.ResourceApplyAdam(*(x.handle for x in variables), *rates, gradient[:rows])
        return np.array([x.numpy()[:3] for x in variables])

    with counting_runs() as runs:
        np.testing.assert_array_equal(updated(400), updated(3))
    assert runs.called


def test_the_two_zeros_are_not_taken_for_each_other():
    one = tl.constant(1.0)
    assert [(one / zero).item() for zero in (0.0, -0.0, 0.0)] == [np.inf, -np.inf, np.inf]
