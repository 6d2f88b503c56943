from unittest import mock

import numpy as np
import pytest

import tensorlet as tl
from tensorlet import raw_ops as raw
from tensorlet.runtime.program import Program
from tensorlet.runtime.runtime import Runtime
from tests.support.engines import body_of, normal
from tests.support.ops import assert_close

PLAIN = {"strides": [1] * 4, "padding": "SAME"}


def counting_runs():
    return mock.patch.object(Program, "run", autospec=True, side_effect=Program.run)


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (lambda x: raw.Conv2D(x, normal(3, 3, 8, 8), **PLAIN), normal(1, 40, 40, 8)),
        (raw.Softmax, normal(100, 100)),
        (lambda x: raw.Prod(x, 0), 1 + normal(100, 100) / 50),
        (lambda x: raw.Prod(x, 1), 1 + normal(100, 100) / 50),
        (lambda x: raw.AdjustHue(x, -0.3), normal(60, 60, 3).round(1)),
        (lambda x: raw.MatMul(x, x, transpose_b=True), (normal(90, 99) * 1e6).astype(np.int32)),
    ],
)
def test_a_large_costly_op_is_compiled_from_its_first_call(function, x):
    (expected,) = Runtime(engine="reference").prepare(body_of(function, x)).run([x])
    with counting_runs() as runs:
        first, second = (function(tl.constant(x)).numpy() for _ in range(2))
    assert runs.call_count == 2
    assert_close(first, expected)
    np.testing.assert_array_equal(first, second)


def test_small_cheap_and_wide_ops_stay_on_numpy():
    with counting_runs() as runs:
        raw.Softmax(normal(10, 10))
        raw.AddV2(normal(200, 200), 1.0)
        raw.Softmax(normal(200, 200).astype(np.float64))
        raw.ResizeBilinear(normal(1, 300, 400, 3), [224, 224])
    assert not runs.called


def test_bad_data_gets_the_error_of_the_reference_kernel():
    with pytest.raises(tl.errors.InvalidArgumentError, match=r"segment_ids\[0\] = 5 is outside"):
        raw.UnsortedSegmentSum(normal(200, 200), np.full(200, 5), 3)
