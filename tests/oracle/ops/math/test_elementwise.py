import itertools

import numpy as np
import pytest

import tensorlet as tl
from tensorlet.core import registry
from tests.support.numbers import COMPLEX, EDGES, FLOATS, SIGNED, UNSIGNED

NUMERIC = FLOATS + COMPLEX + SIGNED + UNSIGNED
UNARY = """Abs Neg Square Sqrt Rsqrt Exp Expm1 Log Log1p Tanh Sigmoid Sin Cos Tan Sinh Cosh Asin
    Acos Atan Asinh Acosh Atanh Sign Reciprocal Inv Floor Ceil Round Rint IsNan IsInf IsFinite
    Invert PopulationCount Conj"""
SPECIAL = """Erf Erfc Erfinv Ndtri Lgamma Digamma Dawsn Expint FresnelCos FresnelSin Spence BesselI0
    BesselI0e BesselI1 BesselI1e BesselJ0 BesselJ1 BesselK0 BesselK0e BesselK1 BesselK1e BesselY0
    BesselY1"""
BINARY = """Add AddV2 Sub Mul MulNoNan Div RealDiv DivNoNan FloorDiv TruncateDiv FloorMod Mod
    TruncateMod Pow SquaredDifference Maximum Minimum Atan2 Xdivy Xlogy Xlog1py NextAfter Equal
    NotEqual Less LessEqual Greater GreaterEqual BitwiseAnd BitwiseOr BitwiseXor LeftShift
    RightShift"""


def dtypes_of(op_type):
    allowed = registry.signature_of(op_type).attrs["T"].allowed
    return [name for name in NUMERIC if not allowed or tl.as_dtype(name) in allowed]


@pytest.mark.parametrize("op_type", UNARY.split())
def test_unary(op_type, agrees, numbers):
    for dtype in dtypes_of(op_type):
        agrees(op_type, numbers(3, 7, dtype=dtype))
        if dtype in ("float32", "float64"):
            agrees(op_type, np.array(EDGES, dtype))


@pytest.mark.parametrize("op_type", SPECIAL.split())
def test_special(op_type, agrees, numbers):
    agrees(op_type, np.array([x for x in EDGES if not np.isinf(x)]))
    if op_type not in ("Erf", "Spence"):  # For these TensorFlow gives NaN in place of the limit.
        agrees(op_type, np.array([np.inf, -np.inf]))
    for dtype in ("float16", "float32"):
        agrees(op_type, numbers(20, dtype=dtype, low=0.1, high=4))
    for low, high in [(0, 1e-6), (0, 1), (-1, 0), (1, 3), (3, 9), (9, 26), (28, 60), (-30, -1)]:
        agrees(op_type, numbers(60, low=low, high=high), tolerance=1e-9 if high < 0.1 else 1e-11)
    agrees(op_type, numbers(9, low=100, high=600))


@pytest.mark.parametrize("op_type", BINARY.split())
def test_binary(op_type, agrees, numbers):
    for dtype in dtypes_of(op_type):
        x, y = numbers(2, 1, 9, dtype=dtype), numbers(3, 9, dtype=dtype)
        if dtype in SIGNED + UNSIGNED:
            if not op_type.startswith("Truncate"):  # There TensorFlow calls it an internal error.
                agrees(op_type, x, y)
            y = np.where(y == 0, 2, abs(y) if op_type == "Pow" else y).astype(dtype)
        agrees(op_type, x, y)
        if dtype == "float32":
            agrees(op_type, *np.meshgrid(*[np.array(EDGES, dtype)] * 2))
            agrees(op_type, x[:0], y[0, 0])
            agrees(op_type, x, y[:, :2])


@pytest.mark.parametrize("stem", ["Tanh", "Sigmoid", "Sqrt", "Rsqrt", "Reciprocal", "Inv"])
def test_gradient_op(stem, agrees, numbers):
    for dtype in FLOATS + COMPLEX:
        agrees(f"{stem}Grad", numbers(9, dtype=dtype), numbers(9, dtype=dtype))
    agrees(f"{stem}Grad", *np.meshgrid(*[np.array(EDGES, "f")] * 2))


@pytest.mark.parametrize("op_type", ["Igamma", "Igammac", "IgammaGradA", "RandomGammaGrad", "Zeta"])
def test_special_of_two(op_type, agrees, numbers):
    for high in (0.1, 3, 20, 200):
        agrees(op_type, numbers(9, 1, low=0, high=high), numbers(9, low=0, high=high))
    agrees(op_type, *np.meshgrid(*[[0, 1, -1, 0.5, -2.5, 2, 3, np.nan]] * 2), T="float64")
    agrees(op_type, *numbers(2, 9, dtype="float32", low=0.5), tolerance=1e-4)


def test_polygamma_and_betainc(agrees, numbers):
    for low, high in [(0.1, 2), (2, 50), (-9, 0)]:
        agrees("Polygamma", np.array([[0], [1], [2], [5], [1.5]]), numbers(9, low=low, high=high))
    for high in (1e-16, 1, 30, 2000):
        agrees("Betainc", *numbers(2, 40, low=0, high=high), numbers(40, low=0, high=1))
    agrees("Betainc", *np.meshgrid(*[np.array([-1, 0, 0.5, 1, 1.5])] * 3))
    agrees("Betainc", np.array(2.0), numbers(3, low=0), np.array(0.3))
    agrees("Betainc", numbers(1), numbers(3), numbers(3))


def test_cast(agrees, numbers):
    kinds = ["bool", "int8", "uint8", "int32", "uint64", *FLOATS, "complex64"]
    for source, target in itertools.product(kinds, kinds):
        agrees("Cast", numbers(9, dtype=source, low=0), DstT=target)
    for source, target in [*itertools.permutations(FLOATS, 2), ("complex128", "complex64")]:
        agrees("Cast", numbers(9, dtype=source), DstT=target, Truncate=True, tolerance=0)
    for target in ["bool", "int8", "uint8", "int16", "int32", "int64", "float16"]:
        agrees("Cast", np.array([*EDGES, 300, -300, 7e4, 1e10, -1e10], "f"), DstT=target)
    agrees("Cast", np.array([1j, 0, 1], "F"), DstT="bool")
    agrees("Cast", np.array([b"1"], object), DstT="int32")


def test_complex_parts(agrees, numbers):
    for whole, part in zip(COMPLEX, ("float32", "float64")):
        for op_type in ("Real", "Imag", "Angle", "ComplexAbs"):
            agrees(op_type, numbers(2, 3, dtype=whole), Tout=part)
        agrees("Complex", numbers(2, 1, dtype=part), np.array(EDGES, part), Tout=whole)


def test_choices(agrees, numbers):
    for shapes in itertools.product([(), (2,), (3,), (2, 3)], [(), (2,), (2, 3)], [(), (2, 3)]):
        x, y = (numbers(*shape) for shape in shapes[1:])
        for op_type in ("Select", "SelectV2"):
            agrees(op_type, numbers(*shapes[0], dtype="bool"), x, y)
        agrees("ClipByValue", x, numbers(*shapes[0]), y)
    agrees("ClipByValue", np.array(EDGES), np.array(-1.0), np.array(1.0))
    for op_type in ("Equal", "NotEqual"):
        agrees(op_type, numbers(2), numbers(3), incompatible_shape_error=False)
        agrees(op_type, np.array([b"a", b""], object), np.array(b"a", object))
    agrees("ApproximateEqual", np.array([1, 1, 1.0]), np.array([1, 1.25, 1.5]))


def test_sums_and_checks(agrees, numbers):
    for count, dtype in itertools.product((1, 2, 9), ("float16", "int8", "complex64")):
        agrees("AddN", list(numbers(count, 2, 3, dtype=dtype)))
    agrees("AddN", [numbers(2), numbers(1)])
    for op_type, x in itertools.product(("CheckNumerics", "CheckNumericsV2"), (1, np.inf, np.nan)):
        agrees(op_type, np.array([0, x], "f"), message="checked")
