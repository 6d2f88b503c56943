import cmath
import math

import numpy as np
import pytest

import tensorlet as tl
from tensorlet.core.dispatch import raw
from tests.support.numbers import Numbers
from tests.support.ops import assert_close, check_gradient, run_op

INF, NAN = math.inf, math.nan
SMOOTH = {
    **{name: getattr(cmath, name.lower()) for name in ("Sqrt", "Exp", "Log", "Sin", "Cos", "Tan")},
    **{name: getattr(cmath, name.lower()) for name in ("Sinh", "Cosh", "Tanh", "Asin", "Acos")},
    **{name: getattr(cmath, name.lower()) for name in ("Atan", "Asinh", "Acosh", "Atanh")},
    "Neg": lambda x: -x,
    "Square": lambda x: x * x,
    "Rsqrt": lambda x: x**-0.5,
    "Reciprocal": lambda x: 1 / x,
    "Inv": lambda x: 1 / x,
    "Expm1": lambda x: cmath.exp(x) - 1,
    "Log1p": lambda x: cmath.log(1 + x),
    "Sigmoid": lambda x: 1 / (1 + cmath.exp(-x)),
}
SMOOTH_PAIRS = {
    "Add": lambda x, y: x + y,
    "AddV2": lambda x, y: x + y,
    "Sub": lambda x, y: x - y,
    "Mul": lambda x, y: x * y,
    "MulNoNan": lambda x, y: x * y,
    **dict.fromkeys(("Div", "RealDiv", "DivNoNan", "Xdivy"), lambda x, y: x / y),
    "Pow": lambda x, y: x**y,
    "Xlogy": lambda x, y: x * np.log(y),
    "Xlog1py": lambda x, y: x * np.log(1 + y),
}
SLOPES = {"Tanh": 0.75, "Sigmoid": 0.25, "Sqrt": 1, "Rsqrt": -1 / 16, "Reciprocal": -0.25}
SLOPES["Inv"] = SLOPES["Reciprocal"]


@pytest.mark.parametrize("op_type", SMOOTH)
def test_smooth_function(op_type):
    real = np.array([0.2, 0.7]) + (op_type == "Acosh")
    assert_close(run_op(op_type, real.astype("f")), [SMOOTH[op_type](x).real for x in real])
    assert_close(run_op(op_type, real - 0.4j), [SMOOTH[op_type](x) for x in real - 0.4j])
    check_gradient(op_type, real)
    check_gradient(op_type, real - 0.4j)


@pytest.mark.parametrize("op_type", SMOOTH_PAIRS)
@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_smooth_pair(op_type, dtype):
    numbers = Numbers()
    x, y = numbers(2, 1, 3, dtype=dtype, low=0.5), numbers(4, 1, dtype=dtype, low=0.5)
    assert_close(run_op(op_type, x, y), SMOOTH_PAIRS[op_type](x, y))
    check_gradient(op_type, x, y, wrt=(0, 1))


@pytest.mark.parametrize("stem", SLOPES)
def test_gradient_op(stem):
    assert_close(run_op(f"{stem}Grad", [0.5], [2.0]), [2 * SLOPES[stem]])
    for dtype in ("float64", "complex128"):
        check_gradient(f"{stem}Grad", *Numbers()(2, 3, dtype=dtype, low=0.5), wrt=(0, 1))


@pytest.mark.parametrize(
    ("op_type", "inputs", "expected"),
    [
        ("Abs", [[-2, 3]], [2, 3]),
        ("Sign", [[-2.0, 0.0, NAN]], [-1, 0, NAN]),
        ("Floor", [[-1.5, 1.5]], [-2, 1]),
        ("Ceil", [[-1.5, 1.5]], [-1, 2]),
        ("Round", [[0.5, 1.5, -2.5]], [0, 2, -2]),
        ("Rint", [[0.5, 1.5, -2.6]], [0, 2, -3]),
        ("IsNan", [[0, INF, NAN]], [False, False, True]),
        ("IsInf", [[0, INF, NAN]], [False, True, False]),
        ("IsFinite", [[0, INF, NAN]], [True, False, False]),
        ("Log1p", [[1e-20 + 2e-20j]], [1e-20 + 2e-20j]),
        ("Sigmoid", [[-200.0, 200.0]], [0, 1]),
        ("SqrtGrad", [[0.0, 0.0], [0.0, 1.0]], [0, INF]),
        ("Add", [[b"a", b"b"], b"c"], [b"ac", b"bc"]),
        ("AddN", [[[1, 2], [10, 20], [100, 200]]], [111, 222]),
        ("Div", [[7, -7], 2], [3, -3]),
        ("TruncateDiv", [[7, -7], 2], [3, -3]),
        ("FloorDiv", [[7, -7], 2], [3, -4]),
        ("FloorDiv", [[7.0, -7.0], 2.0], [3, -4]),
        ("FloorMod", [[7, -7], [-3, 3]], [-2, 2]),
        ("Mod", [[7, -7], [-3, 3]], [1, -1]),
        ("TruncateMod", [[7.5, -7.5], 2.0], [1.5, -1.5]),
        ("DivNoNan", [[1.0, NAN], 0.0], [0, 0]),
        ("MulNoNan", [[INF, NAN], 0.0], [0, 0]),
        ("Xlogy", [0.0, [0.0, NAN]], [0, 0]),
        ("Pow", [[-2.0, 3.0], 3.0], [-8, 27]),
        ("Pow", [[-INF, 4.0, -1.0], 0.5], [INF, 2, NAN]),
        ("SquaredDifference", [[1 + 2j], [4 - 2j]], [25]),
        ("Maximum", [[1, NAN, 5], 2.0], [2, NAN, 5]),
        ("Minimum", [[1, NAN, 5], 2.0], [1, NAN, 2]),
        ("Atan2", [[1.0], [-1.0]], [0.75 * math.pi]),
        ("Equal", [[b"a", b"b"], b"a"], [True, False]),
        ("NotEqual", [[1, NAN], [1, NAN]], [False, True]),
        ("ApproximateEqual", [[1.0, 1.0], [1.000001, 1.1]], [True, False]),
        ("Less", [[1, 2, 3], 2], [True, False, False]),
        ("LessEqual", [[1, 2, 3], 2], [True, True, False]),
        ("Greater", [[1, 2, 3], 2], [False, False, True]),
        ("GreaterEqual", [[1, 2, 3], 2], [False, True, True]),
        ("LogicalAnd", [[True, False], True], [True, False]),
        ("LogicalOr", [[True, False], False], [True, False]),
        ("LogicalNot", [[True, False]], [False, True]),
        ("BitwiseAnd", [12, 10], 8),
        ("BitwiseOr", [12, 10], 14),
        ("BitwiseXor", [12, 10], 6),
        ("Invert", [5], -6),
        ("LeftShift", [1, [-1, 3, 99]], [1, 8, -(2**31)]),
        ("RightShift", [-16, [-1, 3, 99]], [-16, -2, -1]),
        ("PopulationCount", [[7, -1]], [3, 32]),
        ("Select", [[True, False], [[1, 2], [3, 4]], [[5, 6], [7, 8]]], [[1, 2], [7, 8]]),
        ("SelectV2", [[True, False], [[1, 2], [3, 4]], 0], [[1, 0], [3, 0]]),
        ("ClipByValue", [[1, 5, 9], 2, [3, 6, 7]], [2, 5, 7]),
        ("Complex", [1.0, [2.0, 3.0]], [1 + 2j, 1 + 3j]),
        ("Real", [3 - 4j], 3),
        ("Imag", [3 - 4j], -4),
        ("ComplexAbs", [3 - 4j], 5),
        ("Angle", [-2j], -math.pi / 2),
        ("Conj", [3 - 4j], 3 + 4j),
    ],
)
def test_value(op_type, inputs, expected):
    assert_close(run_op(op_type, *inputs), expected)


def test_values_that_depend_on_attrs():
    assert run_op("NextAfter", 1.0, 2.0) == np.float32(1 + 2**-23)
    assert run_op(
        "_UnaryOpsComposition", [-4.0, 1.0], op_names=["Neg", "Relu", "Sqrt"]
    ).tolist() == [2, 0]
    assert run_op("AccumulateNV2", [[1], [2]], shape=[1]).tolist() == [3]
    assert run_op("NotEqual", [1, 2], [1, 2, 3], incompatible_shape_error=False).tolist() is True
    assert run_op("Cast", [-1.9, 1.9], DstT="int8").tolist() == [-1, 1]
    assert run_op("_HostCast", [0, 256], DstT="bool").tolist() == [False, True]
    assert run_op("Cast", [2.5 + 1j], DstT="float8_e5m2").tolist() == [2.5]
    assert run_op("Cast", 1.007, DstT="bfloat16") > 1
    assert run_op("Cast", 1.007, DstT="bfloat16", Truncate=True) == 1


@pytest.mark.parametrize("op_type", ["CheckNumerics", "CheckNumericsV2"])
def test_check_numerics(op_type):
    assert_close(run_op(op_type, [1.0], message="loss"), [1])
    check_gradient(op_type, np.ones(2), message="loss")
    with pytest.raises(tl.errors.InvalidArgumentError, match=r"loss : Tensor had .?Inf and NaN"):
        run_op(op_type, [INF, NAN], message="loss")


@pytest.mark.parametrize(
    ("op_type", "inputs", "message"),
    [
        ("FloorDiv", [1, 0], "division by zero"),
        ("Pow", [2, -1], "negative power"),
        ("Mul", [[1, 2], [1, 2, 3]], "do not broadcast"),
        ("AddN", [[[1], [1, 2]]], "shapes of the terms"),
        ("Select", [[True], [1, 2], [1, 2]], "length of the condition"),
    ],
)
def test_error(op_type, inputs, message):
    with pytest.raises(tl.errors.InvalidArgumentError, match=message):
        run_op(op_type, *inputs)


def test_other_gradients():
    numbers = Numbers()
    x, y, z = numbers(2, 3), numbers(3), numbers(2, 3, dtype="complex128")
    for op_type in ("Maximum", "Minimum", "SquaredDifference", "Atan2", "FloorMod", "NextAfter"):
        check_gradient(op_type, x, y, wrt=(0, 1))
    for op_type in ("Real", "Imag", "Angle", "ComplexAbs"):
        check_gradient(op_type, z, Tout="float64")
    for op_type in ("Abs", "Sign"):
        check_gradient(op_type, x)
    check_gradient("Conj", z)
    check_gradient("Complex", x, y, wrt=(0, 1), Tout="complex128")
    check_gradient("Cast", x, DstT="complex128")
    check_gradient("AddN", [x, 2 * x], wrt=(0, 1))
    check_gradient("Select", [True, False], x, 2 * x, wrt=(1, 2))
    check_gradient("SelectV2", [[True], [False]], x, y, wrt=(1, 2))
    check_gradient("ClipByValue", x, np.array(-1.0), np.ones((2, 3)), wrt=(0, 1, 2))


def test_arithmetic_on_shapes_keeps_the_known_items():
    shape = raw.Shape(tl.Graph().placeholder("float32", [None, 6, 10]))
    halved = raw.Maximum(raw.Cast(shape, DstT="int64") // 2 * [1, 1, 3] - 1, 4)
    assert halved.spec.items() == (None, 4, 14)
    assert (shape // 0).spec.items() == (None, None, None)


def test_exp_of_a_few_numbers_is_rounded_correctly():
    x = np.linspace(-20, 20, 500, dtype=np.float32)
    assert run_op("Exp", x).tolist() == np.float32([math.exp(item) for item in x]).tolist()
