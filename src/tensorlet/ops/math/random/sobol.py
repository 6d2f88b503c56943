"""Sobol's low-discrepancy sequence, with the direction numbers of Joe and Kuo (2008)."""

from functools import cache
from pathlib import Path

import numpy as np

from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError, UnimplementedError
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.ops.loops import loop

TABLE_FILE = Path(__file__).with_name("sobol_directions.npz")
"""For each dimension after the first, a primitive polynomial and its first direction numbers."""
BITS = 31
_MOST_DIMENSIONS = 21200


def extend_directions(polynomial: int, first: list[int]) -> list[int]:
    """All direction numbers of one dimension, by the recurrence that its polynomial spells."""
    degree = polynomial.bit_length() - 1
    numbers = first[:degree]
    while len(numbers) < BITS:
        number = numbers[-degree]
        for back in range(1, degree + 1):
            if polynomial >> (degree - back) & 1:
                number ^= numbers[-back] << back
        numbers.append(number)
    return numbers


@cache
def _directions(dimensions: int) -> Array:
    """Binary fractions of BITS digits, by bit and dimension."""
    with np.load(TABLE_FILE) as table:
        polynomials, first = table["polynomials"], table["first"]
    if dimensions > len(polynomials) + 1:
        raise UnimplementedError(f"more than {len(polynomials) + 1} dimensions")
    rows = map(extend_directions, polynomials[: dimensions - 1].tolist(), first.tolist())
    return (np.array([[1] * BITS, *rows]) << np.arange(BITS)[::-1]).T.astype(np.int32, order="C")


@loop()
def _accumulate(steps: Array) -> None:
    for row in range(1, len(steps)):
        steps[row] ^= steps[row - 1]


@op("SobolSample")
class SobolSample(Op):
    dtype: DType

    def infer(self, dimensions: Spec, count: Spec, skip: Spec) -> Shape:
        limits = {"dim": (1, _MOST_DIMENSIONS), "num_results": (1, 2**BITS), "skip": (0, 2**BITS)}
        for scalar, (what, (least, most)) in zip((dimensions, count, skip), limits.items()):
            scalar.require_rank(0, what)
            value = scalar.item()
            if value is not None and not least <= value <= most:
                raise InvalidArgumentError(f"{what} must be in [{least}, {most}], but is {value}")
        if (count.item() or 0) + (skip.item() or 0) >= 2**BITS - 1:
            raise InvalidArgumentError(f"num_results + skip must be less than {2**BITS - 1}")
        return count.item(), dimensions.item()

    def run(self, dimensions: Array, count: Array, skip: Array) -> Array:
        directions, first = _directions(dimensions.item()), skip.item() + 1
        numbers = np.arange(first, first + count.item())
        # From one point to the next, one bit of the Gray code changes: the number's lowest.
        steps = directions.take(np.bitwise_count(numbers ^ numbers - 1) - 1, 0)
        bits = (first ^ first >> 1) >> np.arange(BITS) & 1
        steps[0] = np.bitwise_xor.reduce(directions[bits == 1], 0)
        if _accumulate.natively(steps) is None:
            steps = np.bitwise_xor.accumulate(steps, 0)
        return steps.astype(self.dtype.dtype) * self.dtype.dtype.type(2.0**-BITS)
