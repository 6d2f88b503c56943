"""Exponential, logarithm, reciprocal and their kin in fixed point, with LiteRT's bits.

A number of `width` bits with `whole` integer bits is stored as value * 2**(width - 1 - whole), in
an int64 array. A product has the integer bits of both its factors.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from tensorlet.ops.lite.rescale import clamp, high_product, rounding_shift
from tensorlet.ops.rounding import round_away


def bit_length(x: np.ndarray) -> np.ndarray:
    return np.frexp(x)[1].astype(np.int64)


def saturating_shift(x: Any, bits: Any, width: int = 32) -> np.ndarray:
    return clamp(x << bits, -(1 << (width - 1)), (1 << (width - 1)) - 1)


@cache
def _constant(value: float, whole: int = 0, width: int = 32) -> int:
    """Narrow constants are rounded from the 32-bit ones."""
    return int(rounding_shift(round(value * 2 ** (31 - whole)), 32 - width))


def _almost_one(width: int) -> int:
    return (1 << (width - 1)) - 1


def exp_of_negative(x: np.ndarray, whole: int, width: int = 32) -> np.ndarray:
    """exp(x) for x <= 0, with no integer bits."""
    fraction = width - 1 - whole
    quarter = 1 << (fraction - 2)
    last_quarter = (x & (quarter - 1)) - quarter
    result = _exp_of_last_quarter(last_quarter << whole, width)
    # The rest is a sum of powers of two, and each contributes a constant factor.
    rest = last_quarter - x
    for power in range(-2, min(whole, 5)):
        scaled = high_product(result, _constant(math.exp(-(2.0**power)), 0, width), width)
        result = np.where(rest & (1 << (fraction + power)), scaled, result)
    result = np.where(x < -(32 << fraction), 0, result)
    return np.where(x == 0, _almost_one(width), result)


def _exp_of_last_quarter(a: np.ndarray, width: int) -> np.ndarray:
    """exp(a) for -1/4 <= a < 0, by the Taylor series of degree 4 about -1/8."""
    x = a + (1 << (width - 4))
    square = high_product(x, x, width)
    cube = high_product(square, x, width)
    fourth = high_product(square, square, width)
    tail = high_product(rounding_shift(fourth, 2) + cube, _constant(1 / 3, 0, width), width)
    series = x + rounding_shift(tail + square, 1)
    at_centre = _constant(math.exp(-1 / 8), 0, width)
    return np.minimum(at_centre + high_product(at_centre, series, width), _almost_one(width))


def _two_over_one_plus(x: np.ndarray, width: int) -> np.ndarray:
    """2 / (1 + x) for 0 <= x < 1, with two integer bits, by Newton's method."""
    half = (x + _almost_one(width) + 1) >> 1
    guess = _constant(48 / 17, 2, width) + high_product(half, _constant(-32 / 17, 2, width), width)
    for _ in range(3):
        error = (1 << (width - 3)) - high_product(half, guess, width)
        guess = guess + saturating_shift(high_product(guess, error, width), 2, width)
    return guess


def _one_over_one_plus(x: np.ndarray, width: int = 32) -> np.ndarray:
    return saturating_shift(_two_over_one_plus(x, width), 1, width)


def reciprocal(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For x > 0, the multiplier and the count with 1 / x = multiplier * 2**(-31 - count)."""
    length = bit_length(x)
    return _one_over_one_plus((x << (32 - length)) - (1 << 31)), length - 1


def logistic(x: np.ndarray, whole: int, width: int) -> np.ndarray:
    of_magnitude = _one_over_one_plus(exp_of_negative(-np.abs(x), whole, width), width)
    result = np.where(x > 0, of_magnitude, _almost_one(width) - of_magnitude)
    return np.where(x == 0, 1 << (width - 2), result)


def tanh(x: np.ndarray, whole: int, width: int) -> np.ndarray:
    decay = exp_of_negative(-np.abs(x), whole + 1, width)
    of_magnitude = _two_over_one_plus(decay, width) - (1 << (width - 3))
    return np.sign(x) * saturating_shift(of_magnitude, 2, width)


def inverse_square_root(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """1 / sqrt(x) of an integer, as a multiplier and a shift. 0 is taken for 1."""
    is_trivial = x <= 1
    x = np.maximum(x, 2)
    # Bring x into [2**27, 2**29) by a power of four.
    pairs = (29 - bit_length(x)) >> 1
    x = (x << np.maximum(2 * pairs, 0)) >> np.maximum(-2 * pairs, 0)
    half_x = rounding_shift(x >> 1, 1)
    guess = np.full_like(x, _constant(1, 3))
    for _ in range(5):
        cube = saturating_shift(high_product(high_product(guess, guess), guess), 6)
        step = high_product(_constant(1.5, 3), guess) - high_product(half_x, cube)
        guess = saturating_shift(step, 3)
    multiplier = high_product(guess, _constant(math.sqrt(0.5))) << np.maximum(pairs - 11, 0)
    shift = np.minimum(pairs - 11, 0)
    return np.where(is_trivial, _almost_one(32), multiplier), np.where(is_trivial, 0, shift)


def log(x: np.ndarray, whole: int, result_whole: int) -> np.ndarray:
    """The natural logarithm of x >= 1, in 32 bits."""
    sum_whole = result_whole + 1
    mantissa, exponent = _split_for_log(x, whole, sum_whole)
    root = 2**0.25
    centre = _constant(1 / root)
    mean, gap = (mantissa + centre + 1) >> 1, 2 * (mantissa - centre)
    # A rational approximation of log(mantissa / centre).
    square = high_product(gap, gap)
    cubic = high_product(high_product(gap, square), _constant(11 / 240 * root))
    numerator = high_product(gap, mantissa) + cubic
    quadratic = _constant(2 / root - root) + gap + high_product(_constant(root / 20), square)
    denominator_less_one = high_product(mean, quadratic) + high_product(_constant(root / 4), gap)
    of_mantissa = high_product(
        rounding_shift(numerator, sum_whole), _one_over_one_plus(denominator_less_one)
    )
    return saturating_shift(high_product(exponent, _constant(math.log(2))) + of_mantissa, 1)


def _split_for_log(x: np.ndarray, whole: int, sum_whole: int) -> tuple[np.ndarray, np.ndarray]:
    """x as a mantissa in [sqrt(1/2), 1] and an exponent of two, less a quarter, in half steps."""
    root_half = _constant(math.sqrt(0.5))
    quarter = _constant(0.25, sum_whole)
    room = 31 - bit_length(x)
    half_step_room = 31 - bit_length(high_product(x, root_half))
    mantissa = np.minimum(
        saturating_shift(high_product(x << room, root_half), 1),
        saturating_shift(x, half_step_room),
    )
    exponent = np.maximum(
        ((whole - room - 1) << (31 - sum_whole)) + quarter,
        ((whole - half_step_room) << (31 - sum_whole)) - quarter,
    )
    return mantissa, exponent


def interpolation_knots(
    function: Callable[[np.ndarray], np.ndarray], first: Any, last: Any, output_range: Any
) -> np.ndarray:
    """513 int16 samples of a function from `first` to `last`, whose float type is used.

    Each is moved by half of the error that a straight line makes midway to the next.
    """
    step = (last - first) / 512
    points = first + np.arange(513, dtype=step.dtype) * step
    per_unit = 65536 / output_range
    exact = function(points) * per_unit
    samples = round_away(exact[:-1])
    true_middle = round_away(function(points[:-1] + step / 2) * per_unit)
    error = round_away((exact[1:] + samples) / 2) - true_middle
    knots = np.append(samples - round_away(error / 2), round_away(function(last) * per_unit))
    return np.clip(np.nan_to_num(knots, nan=32767), -32768, 32767).astype(np.int64)


def interpolate(knots: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The function of `interpolation_knots`, at int16 values."""
    index = 256 + (x >> 7)
    slope = (knots[index + 1] - knots[index]).astype(np.int16)
    return knots[index] + ((slope * (x & 127) + 64) >> 7)
