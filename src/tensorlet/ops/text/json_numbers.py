"""Finds the dense arrays of numbers in a JSON text, and reads them without a Python object each.

The rest of the text is left to a parser. Whatever is unusual makes the scan decline.
"""

from typing import Any, NamedTuple

import numpy as np

from tensorlet.core.dtypes import DType
from tensorlet.core.spec import Array
from tensorlet.ops.loops import MOST_INTERPRETED, loop

_MOST_ARRAYS = 1024
_MOST_RANK = 8
_START, _STOP, _FIRST, _COUNT, _DOUBT, _RANK, _SHAPE = range(7)
"""The words that describe an array: its place in the text and among the values, and the rest."""
_WHOLE, _EXACT, _SINGLE, _DOUBTFUL = range(4)
"""Its values are integers; or the nearest doubles; or round to the floats that those would."""
_OPEN, _CLOSE, _COMMA, _QUOTE, _BACKSLASH, _MINUS, _PLUS, _POINT, _ZERO, _E = b'[],"\\-+.0e'
_MOST_MANTISSA = 10**17
_POWERS = np.array([float(f"1e{power}") for power in range(80)])
_EXACT_POWERS = 22


class Numbers(NamedTuple):
    values: Array
    doubt: int

    def as_dtype(self, dtype: DType) -> Array | None:
        """None unless a parser would give the same."""
        values = self.values
        if dtype.is_integer and self.doubt == _WHOLE:
            fits = dtype.min <= int(values.min()) and int(values.max()) <= dtype.max
            return values.astype(dtype.dtype) if fits else None
        most = {"float32": _SINGLE, "float64": _EXACT}.get(dtype.name, -1)
        return values.astype(dtype.dtype, copy=False) if self.doubt <= most else None


def split_off_numbers(text: bytes, most_left: int) -> tuple[bytes, list[Numbers]] | None:
    """The text with `[null,i]` in the place of each array, and those. It has no other `null`.

    Native code does it without the GIL. It declines if more than `most_left` bytes would be left.
    """
    values = np.empty(len(text) // 2)
    table = np.empty((min(len(values) + 1, _MOST_ARRAYS), _SHAPE + 2 * _MOST_RANK), np.int64)
    count = _scan.natively(np.frombuffer(text, np.uint8), most_left, _POWERS, values, table)
    if not count:
        return None
    pieces: list[bytes] = []
    arrays: list[Numbers] = []
    end = 0
    for start, stop, first, size, doubt, rank, *shape in table[:count].tolist():
        pieces += text[end:start], b"[null,%d]" % len(arrays)
        arrays.append(Numbers(values[first : first + size].reshape(shape[:rank]), doubt))
        end = stop
    rest = b"".join([*pieces, text[end:]])
    return (rest, arrays) if rest.count(b"null") == count else None


def prepare() -> None:
    """Compiles the scan, so that no caller has to wait for that."""
    split_off_numbers(b" " * MOST_INTERPRETED, 0)


@loop()
def _scan(text: Array, most_left: int, powers: Array, values: Array, table: Array) -> int:
    """The number of arrays; 0 to decline."""
    at = count = filled = taken = 0
    # So that no token runs into the end.
    if len(text) == 0 or 43 <= text[len(text) - 1] <= 122:
        return 0
    while at < len(text):
        if text[at] == _QUOTE:
            at += 1
            while at < min(len(text), most_left + taken) and text[at] != _QUOTE:
                at += 2 if text[at] == _BACKSLASH else 1
        elif text[at] == _OPEN:
            if count == len(table):
                return 0
            stop = _read_array(text, at, powers, values[filled:], table[count])
            if stop < 0:
                return 0
            if table[count, _COUNT]:
                table[count, _START], table[count, _STOP], table[count, _FIRST] = at, stop, filled
                filled, taken = filled + int(table[count, _COUNT]), taken + stop - at
                count += 1
            at = stop - 1
        at += 1
        if at - taken > most_left:
            return 0
    return count


def _read_array(text: Array, at: int, powers: Array, values: Array, words: Array) -> int:
    """Where it ends, or where it turns out to start with no number; -1 if it is not dense."""
    words[:] = 0
    shape, seen = words[_SHAPE : _SHAPE + _MOST_RANK], words[_SHAPE + _MOST_RANK :]
    depth = rank = count = doubt = has_item = 0
    while at < len(text):
        byte = int(text[at])
        if byte == 32 or byte == 10 or byte == 13 or byte == 9:
            at += 1
        elif has_item and byte == _COMMA:
            at, has_item = at + 1, 0
        elif has_item and byte == _CLOSE:
            at, depth = at + 1, depth - 1
            if shape[depth] and shape[depth] != seen[depth]:
                return -1
            shape[depth], seen[depth] = int(seen[depth]), 0
            if depth == 0:
                words[_COUNT], words[_DOUBT], words[_RANK] = count, doubt, rank
                return at
            seen[depth - 1] += 1
        elif has_item:
            return -1
        elif byte == _OPEN:
            if depth == (rank if count else _MOST_RANK):
                return -1
            at, depth = at + 1, depth + 1
        elif byte == _MINUS or _is_digit(byte):
            if count and depth != rank:
                return -1
            at, values[count], own_doubt = _read_number(text, at, powers)
            if at < 0:
                return -1
            count, rank, doubt, has_item = count + 1, depth, max(doubt, own_doubt), 1
            seen[depth - 1] += 1
        else:
            return -1 if count else at
    return -1


def _is_digit(byte: Any) -> Any:
    return np.uint8(byte - _ZERO & 255) < 10


def _read_number(text: Array, at: int, powers: Array) -> tuple[int, Any, int]:
    """Where it ends, or -1 if it is malformed; its value; and the doubt about that."""
    sign = -1.0 if text[at] == _MINUS else 1.0
    first = at = at + int(text[at] == _MINUS)
    mantissa = exponent = doubt = 0
    while _is_digit(int(text[at])):
        if mantissa < _MOST_MANTISSA:
            mantissa = mantissa * 10 + int(text[at]) - _ZERO
        else:
            exponent += 1
        at += 1
    is_sound = at > first and (text[first] != _ZERO or at == first + 1)
    if text[at] == _POINT:
        first = at = at + 1
        while _is_digit(int(text[at])):
            if mantissa < _MOST_MANTISSA:
                mantissa, exponent = mantissa * 10 + int(text[at]) - _ZERO, exponent - 1
            at += 1
        is_sound, doubt = is_sound and at > first, _EXACT
    if text[at] | 32 == _E:
        step = -1 if text[at + 1] == _MINUS else 1
        first = at = at + 1 + int(text[at + 1] == _MINUS or text[at + 1] == _PLUS)
        power = 0
        while _is_digit(int(text[at])):
            power, at = min(power * 10 + int(text[at]) - _ZERO, 2**40), at + 1
        is_sound, doubt, exponent = is_sound and at > first, _EXACT, exponent + step * power
    scale = powers[min(abs(exponent), len(powers) - 1)]
    value = mantissa / scale if exponent < 0 else mantissa * scale
    if mantissa >= 2**53 or abs(exponent) > _EXACT_POWERS:
        # It is off by a few units in its last place, which seldom matters to a float.
        is_settled = np.float32(value * (1 - 1e-15)) == np.float32(value * (1 + 1e-15))
        is_settled = is_settled and abs(exponent) < len(powers) and value < 3.4e38
        doubt = _SINGLE if is_settled else _DOUBTFUL
    if doubt == _WHOLE and mantissa == 0:
        sign = 1.0
    return at if is_sound else -1, value * sign, doubt
