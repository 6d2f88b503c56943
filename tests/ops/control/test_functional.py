import numpy as np
import pytest

import tensorlet as tl
from tensorlet.errors import InvalidArgumentError, NotFoundError
from tests.support.ops import run_op

INT = [tl.int32]


def function(name, compute, arguments=1):
    graph = tl.Graph()
    inputs = [graph.placeholder(tl.int32) for _ in range(arguments)]
    return graph.to_function(name, inputs, [compute(*inputs)])


DOUBLE = function("double", lambda x: x * 2)
NEGATE = function("negate", lambda x: -x)
IS_SMALL = function("is_small", lambda x: x < 20)
ADD = function("add", lambda i, total: total + i, arguments=2)

TRUTHS = [
    (True, True),
    (0, False),
    (np.nan, True),
    ("", False),
    ("a", True),
    ([], False),
    ([0], True),
]


@pytest.mark.parametrize("op_type", ["PartitionedCall", "StatefulPartitionedCall"])
def test_call(op_type):
    assert run_op(op_type, [[1, 2]], Tout=INT, f=DOUBLE)[0].tolist() == [2, 4]


@pytest.mark.parametrize("op_type", ["If", "StatelessIf", "_If", "XlaIf"])
@pytest.mark.parametrize(("condition", "is_true"), TRUTHS)
def test_if(op_type, condition, is_true):
    result = run_op(op_type, condition, [3], Tout=INT, then_branch=DOUBLE, else_branch=NEGATE)
    assert result == [6 if is_true else -3]


@pytest.mark.parametrize(("value", "is_true"), TRUTHS)
def test_to_bool(value, is_true):
    assert run_op("ToBool", value) == is_true


@pytest.mark.parametrize("op_type", ["Case", "StatelessCase"])
@pytest.mark.parametrize(("index", "expected"), [(0, 6), (1, -3), (2, -3), (-2, -3)])
def test_case_falls_back_on_its_last_branch(op_type, index, expected):
    assert run_op(op_type, index, [3], Tout=INT, branches=[DOUBLE, NEGATE]) == [expected]


@pytest.mark.parametrize("op_type", ["While", "StatelessWhile", "_While", "XlaWhile"])
def test_while(op_type):
    assert run_op(op_type, [3], cond=IS_SMALL, body=DOUBLE) == [24]


@pytest.mark.parametrize(("bounds", "total"), [((0, 5, 2), 6), ((5, 0, -2), 9), ((0, 0, 0), 0)])
def test_for(bounds, total):
    assert run_op("For", *bounds, [0], body=ADD) == [total]


def test_fake_param_and_device_index():
    assert run_op("FakeParam", dtype=tl.int32, shape=[2, None]).shape == (2, 0)
    assert run_op("DeviceIndex", device_names=["GPU", "CPU", "TPU"]) == 1
    assert run_op("DeviceIndex", device_names=["GPU", "TPU"]) == 2


@pytest.mark.parametrize(
    ("op_type", "inputs", "attrs", "message"),
    [
        ("For", [0, 5, 0, [0]], {"body": ADD}, "never lead"),
        ("For", [0, 5, -1, [0]], {"body": ADD}, "never lead"),
        ("Case", [[0], [1]], {"Tout": INT, "branches": [DOUBLE]}, "must be a scalar"),
        ("While", [[1]], {"cond": IS_SMALL, "body": IS_SMALL}, r"must return \(int32\)"),
        ("PartitionedCall", [[1.0]], {"Tout": INT, "f": DOUBLE}, r"must take \(float32\)"),
        ("ToBool", [1j], {}, "complex"),
    ],
)
def test_bad_arguments(op_type, inputs, attrs, message):
    with pytest.raises(InvalidArgumentError, match=message):
        run_op(op_type, *inputs, **attrs)


def test_an_absent_function_is_named():
    with pytest.raises(NotFoundError, match="no function 'absent'"):
        run_op("PartitionedCall", [1], Tout=INT, f="absent")
