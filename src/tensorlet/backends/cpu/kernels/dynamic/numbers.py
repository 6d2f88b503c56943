"""Reads decimal numbers and CSV records. Rare spellings and doubtful roundings are faults."""

from tensorlet.backends.cpu.codegen.values import Value, at_most, select
from tensorlet.backends.cpu.kernels.dynamic.routine import Scope, Tensor, Text
from tensorlet.backends.cpu.kernels.dynamic.strings import are_equal, byte_at
from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType

POWERS_OF_TEN = [float(10**exponent) for exponent in range(64)]
_LAST_EXACT_POWER = 22
_FULL = 10**18
"""From here, one more digit may not fit in 64 bits."""
_DROPPED_BITS = 29
"""Those of a float64 that a float32 lacks."""
_MOST_ERROR = 8
"""In the last place of a float64, after all its roundings."""
_QUOTE = ord('"')


class _Scanner:
    def __init__(self, k: Scope, text: Text) -> None:
        self._k, self._text, self.at = k, text, k.variable(0)

    def peek(self) -> Value:
        """The next byte, or -1."""
        octet = self._k.variable(-1)
        with self._k.when(self.at.get() < self._text.size):
            octet.set(byte_at(self._text, self.at.get()))
        return octet.get()

    def skip(self, *characters: str) -> Value:
        """Whether the next byte was one of these."""
        octet = self.peek()
        is_there = octet.equals(ord(characters[0])) | octet.equals(ord(characters[-1]))
        self.at.set(self.at.get() + is_there.cast(dtypes.int64))
        return is_there

    def skip_spaces(self) -> None:
        with self._k.while_(lambda: self.skip(" ", "\t")):
            pass

    def is_negative(self) -> Value:
        is_minus = self.peek().equals(ord("-"))
        self.skip("-", "+")
        return is_minus

    def digits(self, first: Value) -> tuple[Value, Value, Value]:
        """`first` with the digits appended, how many that took, and how many did not fit."""
        k = self._k
        number, taken, dropped = k.variable(first), k.variable(0), k.variable(0)
        with k.while_(lambda: (self.peek() - ord("0")).cast(dtypes.uint64) < 10):
            digit = (byte_at(self._text, self.at.get()) - ord("0")).cast(dtypes.uint64)
            fits = number.get() < _FULL
            number.set(select(fits, number.get() * 10 + digit, number.get()))
            taken.set(taken.get() + fits.cast(dtypes.int64))
            dropped.set(dropped.get() + (~fits).cast(dtypes.int64))
            self.at.set(self.at.get() + 1)
        return number.get(), taken.get(), dropped.get()


def _integer(k: Scope, scanner: _Scanner, is_negative: Value, dtype: DType) -> Value:
    number, taken, dropped = scanner.digits(k.constant(0, dtypes.uint64))
    k.require((taken > 0) & dropped.equals(0))
    k.require(number <= is_negative.cast(dtypes.uint64) + dtype.max)
    return number.cast(dtype)


def _float(k: Scope, scanner: _Scanner, powers: Tensor, dtype: DType) -> Value:
    whole, count, beyond = scanner.digits(k.constant(0, dtypes.uint64))
    scanner.skip(".")
    digits, places, dropped = scanner.digits(whole)
    k.require(count + places > 0)
    number, exponent = k.variable(digits), k.variable(beyond - places)
    with k.when(scanner.skip("e", "E")):
        is_negative = scanner.is_negative()
        given = _integer(k, scanner, is_negative, dtypes.int32).cast(dtypes.int64)
        k.require(given >= 0)
        exponent.set(exponent.get() + select(is_negative, -given, given))
    with k.while_(
        lambda: (exponent.get() < 0) & (number.get() > 0) & (number.get() % 10).equals(0)
    ):
        number.set(number.get() // 10)
        exponent.set(exponent.get() + 1)
    is_small, size = exponent.get() < 0, select(exponent.get() < 0, -exponent.get(), exponent.get())
    k.require_below(size, powers.size)
    exact = number.get().cast(dtypes.float64)
    wide = select(is_small, exact / powers[size], exact * powers[size])
    has_all_digits = (number.get() < 2**53) & (beyond + dropped).equals(0)
    if dtype is dtypes.float64:
        k.require(has_all_digits & (size <= _LAST_EXACT_POWER))
        return wide
    off_tie = (wide.bitcast(dtypes.int64) & (2**_DROPPED_BITS - 1)) - 2 ** (_DROPPED_BITS - 1)
    is_clear = (off_tie > _MOST_ERROR) | (off_tie < -_MOST_ERROR)
    k.require(is_clear | (has_all_digits & ~is_small & (wide < 2.0**53)))
    k.require(wide.equals(0) | (wide >= 2.0**-126))
    return wide.cast(dtype)


def _number(k: Scope, text: Text, powers: Tensor, dtype: DType) -> Value:
    scanner = _Scanner(k, text)
    scanner.skip_spaces()
    is_negative = scanner.is_negative()
    if dtype.is_integer:
        number = _integer(k, scanner, is_negative, dtype)
    else:
        number = _float(k, scanner, powers, dtype)
    scanner.skip_spaces()
    k.require(scanner.at.get().equals(text.size))
    return select(is_negative, -number, number)


def to_number(k: Scope, texts: Tensor, powers: Tensor, out: Tensor) -> None:
    out.allocate(*texts.dims)
    with k.loop(out.size) as index:
        out[index] = _number(k, texts.text(index), powers, out.dtype)


def csv_fields(k: Scope, records: Tensor, layout: Tensor, out: Tensor, *, has_quotes: bool) -> None:
    """`layout` is the number of columns and the delimiter. A quote within a field is a fault."""
    columns, delimiter = layout[0], layout[1]
    out.allocate(columns, *records.dims)
    with k.loop(records.size) as row:
        text = records.text(row)
        scanner = _Scanner(k, text)
        k.require(text.size > 0)
        with k.loop(columns) as column:
            is_quoted = scanner.skip('"') if has_quotes else text.size < 0
            start, closer = scanner.at.get(), select(is_quoted, k.constant(_QUOTE), delimiter)
            with k.while_(lambda: (scanner.at.get() < text.size) & scanner.peek().differs(closer)):
                octet = byte_at(text, scanner.at.get())
                is_special = octet.equals(ord("\n")) | octet.equals(ord("\r"))
                k.require(~(is_special | octet.equals(_QUOTE) if has_quotes else is_special))
                scanner.at.set(scanner.at.get() + 1)
            out[column * records.size + row] = text.between(start, scanner.at.get())
            with k.when(is_quoted):
                k.require(scanner.skip('"'))
            k.require(scanner.peek().equals(select(column + 1 < columns, delimiter, -1)))
            scanner.at.set(at_most(scanner.at.get() + 1, text.size))


def csv_column(
    k: Scope,
    fields: Tensor,
    column: Tensor,
    blank: Tensor,
    default: Tensor,
    powers: Tensor,
    out: Tensor,
) -> None:
    k.require(default.size <= 1)
    out.allocate(*fields.dims[1:])
    with k.loop(out.size) as row:
        text = fields.text(column[0] * out.size + row)
        is_missing = text.size.equals(0) | are_equal(k, text, blank.text())
        with k.when(is_missing):
            k.require(default.size > 0)
            out[row] = default[0]
        with k.when(~is_missing):
            out[row] = text if out.dtype is dtypes.string else _number(k, text, powers, out.dtype)
