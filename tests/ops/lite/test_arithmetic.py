"""The roundings and fixed-point functions behind the quantised ops."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tensorlet as tl
from tensorlet.ops.lite import fixed_point as fixed
from tensorlet.ops.lite.rescale import rescale, split_multiplier
from tensorlet.ops.rounding import round_away
from tests.support.ops import run_op


@pytest.mark.parametrize(
    ("rounding", "expected"),
    [
        ("twice", [-2, -1, -1, 0, 1, 1, 2, 2]),
        ("short", [-1, -1, 0, 0, 0, 1, 1, 2]),
        ("float", [-2, -1, -1, 0, 0, 1, 1, 2]),
    ],
)
def test_the_three_roundings_of_quarters(rounding, expected):
    assert rescale(np.array([-6, -5, -2, -1, 1, 2, 5, 6]), 0.25, rounding).tolist() == expected


@pytest.mark.parametrize(
    ("real", "expected"),
    [(0.75, (3 << 29, 0)), (1 - 2**-40, (1 << 30, 1)), (0, (0, 0)), (2**-40, (0, 0))],
)
def test_a_multiplier_has_31_bits(real, expected):
    assert split_multiplier(real) == expected


def test_rounding_is_not_fooled_by_the_float_below_a_half():
    values = np.float32([np.nextafter(np.float32(0.5), 0), 0.5, -2.5, 8388609, np.inf])
    assert round_away(values).tolist() == [0, 1, -3, 8388609, np.inf]


def test_fixed_point_functions_are_close_to_the_real_ones():
    x = np.arange(-32768, 32768, 37)
    assert_allclose(fixed.logistic(x, 3, 16) / 2**15, 1 / (1 + np.exp(-x / 2**12)), atol=4e-4)
    assert_allclose(fixed.tanh(x, 6, 16) / 2**15, np.tanh(x / 2**9), atol=6e-4)
    x = np.geomspace(2**19, 2**31 - 1, 200).astype(np.int64)
    assert_allclose(fixed.exp_of_negative(-x, 5) / 2**31, np.exp(-x / 2**26), atol=1e-6)
    assert_allclose(fixed.log(x, 12, 5) / 2**26, np.log(x / 2**19), atol=1e-6)
    multiplier, shift = fixed.inverse_square_root(x)
    assert_allclose(multiplier * 2.0 ** (shift - 31), x**-0.5, rtol=1e-5)


WIDE = {
    "out_type": tl.int32,
    "output_zero_point": 0,
    "output_min": -(2**31),
    "output_max": 2**31 - 1,
}


def test_long_integer_sums_are_exact():
    x = np.full((1, 3001), 255, np.uint8)
    attrs = {"input_zero_point": 0, "filter_zero_point": 0, "rounding": "float", **WIDE}
    assert run_op("_LiteMatMul", x, x.T, [0], [1.0], **attrs) == 3001 * 255 * 255


def test_quantised_division_by_zero_is_an_error():
    attrs = {"x_zero_point": 0, "y_zero_point": 3, "multiplier": 1 << 30, "shift": 1, **WIDE}
    assert run_op("_LiteDiv", np.int8([-90]), np.int8([9]), **attrs) == -15
    with pytest.raises(tl.errors.InvalidArgumentError, match="division by zero"):
        run_op("_LiteDiv", np.int8([1]), np.int8([3]), **attrs)


@pytest.mark.parametrize(("asymmetric", "steps"), [(False, [-32, 0, 127]), (True, [-51, 0, 204])])
def test_dynamic_quantisation_keeps_zero_exact_and_survives_a_zero_row(asymmetric, steps):
    rows = np.float32([[-1, 0, 4], [0, 0, 0]])
    found, scale = run_op("_LiteDynamicQuantize", rows, asymmetric=asymmetric, axes=[1])
    assert found.tolist() == [steps, [0, 0, 0]]
    assert_allclose(scale.ravel(), [4 / steps[2], 1])


@pytest.mark.parametrize("value", [-(2**63), 2**31 + 1])
@pytest.mark.parametrize("name", ["x_zero_point", "y_shift", "multiplier", "output_max"])
def test_an_attr_past_32_bits_is_refused_by_name(name, value):
    attrs = {"combine": "add", "out_type": tl.int8, "left_shift": 20, "output_max": 127}
    attrs |= dict.fromkeys(["x_zero_point", "y_zero_point", "output_zero_point", "output_min"], 0)
    for prefix in ("", "x_", "y_"):
        attrs |= {f"{prefix}multiplier": 1 << 30, f"{prefix}shift": 0}
    with pytest.raises(tl.errors.InvalidArgumentError, match=f"'{name}' must fit 32 bits"):
        run_op("_LiteAdd", np.int8([1]), np.int8([2]), **attrs | {name: value})
