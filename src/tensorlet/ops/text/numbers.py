"""Numbers to text and back."""

import math
import re
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError, UnimplementedError
from tensorlet.core.limits import require_memory
from tensorlet.core.registry import op
from tensorlet.core.spec import Array
from tensorlet.core.traits import Trait
from tensorlet.ops.text.arrays import Elementwise, flat, map_strings, quoted

_INTEGER = re.compile(rb"\s*([+-]?)0*(\d{1,20})\s*")
_DECIMAL = re.compile(rb"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)", re.IGNORECASE)
_HEXADECIMAL = re.compile(rb"[+-]?0x([\da-f]+\.?[\da-f]*|\.[\da-f]+)(p[+-]?\d+)?", re.IGNORECASE)
_NAN_WITH_PAYLOAD = re.compile(rb"[+-]?nan\(\w*\)", re.IGNORECASE)


def parse_numbers(texts: Sequence[bytes], dtype: DType) -> Array:
    """A vector of the numbers that the texts spell, with white space allowed around each."""
    if dtype.is_integer:
        limits = range(dtype.min, dtype.max + 1)
        return np.array([_parse_integer(text, dtype, limits) for text in texts], dtype.dtype)
    wide = np.array([_parse_float(text, dtype) for text in texts], np.float64)
    return wide if dtype is dtypes.float64 else _rounded_once(wide, texts)


def _not_a_number(text: bytes, dtype: DType) -> InvalidArgumentError:
    return InvalidArgumentError(f"{quoted(text)} is not a valid {dtype.name}")


def _parse_integer(text: bytes, dtype: DType, limits: range) -> int:
    match = _INTEGER.fullmatch(text)
    if match and not (dtype.is_unsigned and match[1] == b"-"):
        number = int(match[1] + match[2])
        if number in limits:
            return number
    raise _not_a_number(text, dtype)


def _parse_float(text: bytes, dtype: DType) -> float:
    bare = text.strip()
    if _DECIMAL.fullmatch(bare):
        return float(bare)
    if _NAN_WITH_PAYLOAD.fullmatch(bare):
        return math.nan
    if not _HEXADECIMAL.fullmatch(bare):
        raise _not_a_number(text, dtype)
    try:
        return float.fromhex(bare.decode())
    except OverflowError:
        return -math.inf if bare.startswith(b"-") else math.inf


def _rounded_once(wide: Array, texts: Sequence[bytes]) -> Array:
    """As float32. Where float64 fell just between two of those, the text decides."""
    dropped_bits = 29
    is_tie = wide.view(np.uint64) % 2**dropped_bits == 2 ** (dropped_bits - 1)
    for index in np.flatnonzero(is_tie).tolist():
        if _DECIMAL.fullmatch(text := texts[index].strip()):
            exact, near = Fraction(text.decode()), float(wide[index])
            if exact != near:
                wide[index] = math.nextafter(near, math.inf if exact > near else -math.inf)
    return wide.astype(np.float32)


@op("StringToNumber", traits=Trait.IRREGULAR)
class StringToNumber(Elementwise):
    out_type: DType

    def run(self, texts: Array) -> Array:
        return parse_numbers(flat(texts), self.out_type).reshape(texts.shape)


@op("AsString", traits=Trait.IRREGULAR)
class AsString(Elementwise):
    T: DType
    precision: int
    scientific: bool
    shortest: bool
    width: int
    fill: bytes

    def _format(self) -> bytes:
        """The printf format for one number, or one part of a complex number."""
        is_real = self.T.is_floating or self.T.is_complex
        is_text = self.T is dtypes.string
        if not (is_real or is_text) and (self.scientific or self.shortest or self.precision >= 0):
            raise InvalidArgumentError(
                f"precision, scientific and shortest do not apply to {self.T.name}"
            )
        if self.scientific and self.shortest:
            raise InvalidArgumentError("scientific and shortest cannot both be set")
        if self.fill not in (b"", b" ", b"+", b"-", b"0", b"#"):
            raise InvalidArgumentError(f"the fill must be one of ' +-0#', not {quoted(self.fill)}")
        width = b"%d" % self.width if self.width >= 0 else b""
        precision = b".%d" % self.precision if self.precision >= 0 else b""
        if is_real:
            conversion = b"g" if self.shortest else b"e" if self.scientific else b"f"
        else:
            conversion = b"s" if is_text else b"d"
        is_signless = self.T.is_unsigned and self.fill in (b" ", b"+")
        return b"%" + (b"" if is_signless else self.fill) + width + precision + conversion

    def run(self, x: Array) -> Array:
        form = self._format()
        require_memory(x.size * max(self.width, self.precision))
        if self.T.kind == "handle":
            raise UnimplementedError(f"it cannot describe {self.T.name} values")
        if self.T is dtypes.string and self.width <= 0:
            return x
        if self.T.is_bool:
            return map_strings(lambda value: b"true" if value else b"false", x)
        if self.T.is_complex:
            return map_strings(
                lambda z: b"(%s,%s)" % (print_float(form, z.real), print_float(form, z.imag)), x
            )
        if self.T.is_floating and not np.isfinite(x := x.astype(np.float64)).all():
            return map_strings(lambda value: print_float(form, value), x)
        return map_strings(form.__mod__, x)


def print_float(form: bytes, value: Any) -> bytes:
    if math.isfinite(value):
        return form % value
    # Unlike Python, C pads these with spaces, and shows the sign of a NaN.
    text = form.replace(b"%0", b"%") % math.copysign(math.inf, value)
    return text.replace(b"inf", b"nan") if math.isnan(value) else text
