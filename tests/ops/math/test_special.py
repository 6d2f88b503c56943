import math
from statistics import NormalDist

import numpy as np
import pytest

from tests.support.ops import assert_close, check_gradient, run_op

INF, NAN = math.inf, math.nan
AT_ONE_AND_TEN = {
    "BesselJ0": (0.7651976865579666, -0.2459357644513483),
    "BesselJ1": (0.4400505857449335, 0.04347274616886144),
    "BesselY0": (0.08825696421567696, 0.05567116728359939),
    "BesselY1": (-0.7812128213002887, 0.2490154242069539),
    "BesselI0": (1.266065877752008, 2815.716628466254),
    "BesselI1": (0.5651591039924851, 2670.988303701255),
    "BesselK0": (0.4210244382407083, 1.778006231616765e-5),
    "BesselK1": (0.6019072301972346, 1.864877345382558e-5),
    "BesselI0e": (0.4657596075936404, 0.1278333371634286),
    "BesselI1e": (0.2079104153497085, 0.1212626813844555),
    "BesselK0e": (1.144463079806895, 0.3916319344365987),
    "BesselK1e": (1.636153486263258, 0.4107665705957888),
    "Dawsn": (0.5380795069127684, 0.05025384718759853),
    "Expint": (1.895117816355937, 2492.228976241878),
    "FresnelCos": (0.7798934003768228, 0.4998986942055157),
    "FresnelSin": (0.4382591473903548, 0.4681699785848822),
    "Digamma": (-0.5772156649015329, 2.251752589066721),
}


@pytest.mark.parametrize("op_type", AT_ONE_AND_TEN)
def test_tabulated_values(op_type):
    x = np.array([1.0, 10.0])
    np.testing.assert_allclose(run_op(op_type, x), AT_ONE_AND_TEN[op_type], rtol=1e-12)
    assert_close(run_op(op_type, np.float32(1)), AT_ONE_AND_TEN[op_type][0])
    check_gradient(op_type, np.array([0.3, 2.5, 7]))


@pytest.mark.parametrize(
    ("op_type", "reference", "x"),
    [
        ("Erf", math.erf, np.linspace(-7, 7, 201)),
        ("Erfc", math.erfc, np.linspace(-7, 9, 201)),
        ("Lgamma", math.lgamma, np.linspace(-20.3, 70, 101)),
        ("Ndtri", NormalDist().inv_cdf, np.geomspace(1e-30, 0.999, 101)),
    ],
)
def test_accuracy_against_the_standard_library(op_type, reference, x):
    for dtype, tolerance in (("float64", 1e-13), ("float32", 1e-5)):
        want = [reference(item) for item in x.astype(dtype).tolist()]
        near_roots = 1e-14 if op_type == "Lgamma" else 0
        np.testing.assert_allclose(run_op(op_type, x.astype(dtype)), want, tolerance, near_roots)
    check_gradient(op_type, np.array([0.2, 0.7]))


@pytest.mark.parametrize(
    ("op_type", "inputs", "expected"),
    [
        ("Erf", [[-INF, INF, NAN]], [-1, 1, NAN]),
        ("Erfinv", [[math.erf(-0.3), math.erf(2), 0, 1, 2]], [-0.3, 2, 0, INF, NAN]),
        ("Lgamma", [[0, -1, 1, -INF]], [INF, INF, 0, INF]),
        ("Digamma", [[0, -1]], [-INF, NAN]),
        ("BesselK0", [[0, -1]], [INF, INF]),
        ("Spence", [[0, 1, 2, -1]], [math.pi**2 / 6, 0, -(math.pi**2) / 12, NAN]),
        ("Zeta", [[2, 2, 1, 0.5], [1, -0.5, 1, 1]], [math.pi**2 / 6, 4 + math.pi**2 / 2, INF, NAN]),
        ("Polygamma", [[1, 3, 0.5], 1], [math.pi**2 / 6, math.pi**4 / 15, NAN]),
        ("Igamma", [0.5, [0, 0.25, 4]], [0, math.erf(0.5), math.erf(2)]),
        ("Igamma", [[1, INF], [INF, 1]], [1, 0]),
        ("Igammac", [2, [0.5, 9]], [1.5 * math.exp(-0.5), 10 * math.exp(-9)]),
        ("IgammaGradA", [1, 1], -0.4317297106348987),
        ("RandomGammaGrad", [1, 1], 0.4317297106348987 * math.e),
        ("Betainc", [2, 3, [0, 0.2, 0.9, 1, 2]], [0, 0.1808, 0.9963, 1, NAN]),
        ("Betainc", [[1e-17, 0], [3e-17, 1], 0.4], [0.75, 1]),
    ],
)
def test_closed_forms(op_type, inputs, expected):
    assert_close(run_op(op_type, *(np.array(x, float) for x in inputs)), expected)


def test_large_input_is_taken_in_pieces():
    x = np.linspace(-3, 3, 50_001).reshape(3, -1).T
    assert_close(run_op("Erf", x), np.vectorize(math.erf)(x))


def test_other_gradients():
    x = np.array([0.2, 0.7, 4])
    check_gradient("Erfinv", x[:2])
    check_gradient("Spence", np.append(x, 1))
    for op_type in ("BesselI1", "BesselJ1"):
        check_gradient(op_type, np.array([0.0, -1.0]))
    for op_type in ("Igamma", "Igammac"):
        check_gradient(op_type, np.array([[0.6], [5]]), x, wrt=(0, 1))
    for op_type in ("Zeta", "Polygamma"):
        check_gradient(op_type, np.array([[2.0], [3]]), x, wrt=(1,))
    check_gradient("Betainc", x, x + 1, np.array(0.3), wrt=(2,))
