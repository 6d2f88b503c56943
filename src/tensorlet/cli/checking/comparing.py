"""How far two results are apart."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorlet.core.spec import Array
from tensorlet.inputs.ports import Port, describe

_HALF_PRECISION_TOLERANCE = 1e-2
_LEAST_SCALE = 0.01
"""A result that cancels to nearly nothing keeps the rounding errors of its terms."""


@dataclass(frozen=True)
class Difference:
    agrees: bool
    description: str


def difference(found: Any, wanted: Any, tolerance: float, port: Port) -> Difference:
    """Floats may differ by `tolerance` times their scale, and quantised values by one step."""
    if isinstance(found, tuple):
        parts = [difference(*pair, tolerance, port) for pair in zip(found, wanted, strict=True)]
        return min(reversed(parts), key=lambda part: part.agrees)
    if describe(found) != describe(wanted):
        return Difference(False, f"{describe(found)} against {describe(wanted)}")
    if np.array_equal(found, wanted, equal_nan=found.dtype.kind in "fc"):
        return Difference(True, "identical")
    if found.dtype.kind in "iu" and port.quantization is not None:
        steps = np.abs(found.astype(np.int64) - wanted).max()
        return Difference(bool(steps <= 1), f"largest difference {steps} in quantised steps")
    if found.dtype.kind in "iubO":
        return Difference(False, f"{np.sum(found != wanted):,} of {found.size:,} values differ")
    if found.dtype.itemsize <= 2:
        tolerance = max(tolerance, _HALF_PRECISION_TOLERANCE)
    wide = np.complex128 if found.dtype.kind == "c" else np.float64
    return _float_difference(found.astype(wide), wanted.astype(wide), tolerance)


def _float_difference(found: Array, wanted: Array, tolerance: float) -> Difference:
    finite = np.isfinite(found) & np.isfinite(wanted)
    if not np.array_equal(found[~finite], wanted[~finite], equal_nan=True):
        return Difference(False, "the NaNs or infinities differ")
    errors, sizes = np.abs(found[finite] - wanted[finite]), np.abs(wanted[finite])
    scale = sizes.max(initial=0)
    agrees = bool((errors <= tolerance * np.maximum(scale + sizes, _LEAST_SCALE)).all())
    largest = errors.max(initial=0)
    return Difference(agrees, f"largest difference {largest:.2g} in values up to {scale:.3g}")
