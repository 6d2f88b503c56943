"""Ops that measure, cut, split and recase strings."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.limits import is_metered, require_memory
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait
from tensorlet.ops.text.arrays import Elementwise, flat, map_strings, quoted, sparse_rows, strings

_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))
# Malformed text is not an error here: a character is any byte and the continuations after it.
_CHARACTER = re.compile(rb".[\x80-\xbf]*", re.DOTALL)


@op("StringLength", traits=Trait.IRREGULAR)
class StringLength(Elementwise):
    unit: str

    def run(self, texts: Array) -> Array:
        return map_strings(len if self.unit == "BYTE" else _count_characters, texts, np.int32)


def _count_characters(text: bytes) -> int:
    return len(text.translate(None, _CONTINUATION_BYTES))


@op("StringStrip", traits=Trait.IRREGULAR)
class StringStrip(Elementwise):
    def run(self, texts: Array) -> Array:
        return map_strings(bytes.strip, texts)


@op("StringLower", "StringUpper", traits=Trait.IRREGULAR)
class ChangeCase(Elementwise):
    encoding: bytes

    def run(self, texts: Array) -> Array:
        is_lower = self.op_type == "StringLower"
        if not self.encoding:
            return map_strings(bytes.lower if is_lower else bytes.upper, texts)
        if self.encoding != b"utf-8":
            raise InvalidArgumentError(
                f"the encoding must be '' or 'utf-8', not {quoted(self.encoding)}"
            )
        change = str.lower if is_lower else str.upper

        def recase(text: bytes) -> bytes:
            # TensorFlow hands ICU a C string, which ends at the first NUL.
            return change(text.partition(b"\0")[0].decode(errors="replace")).encode()

        return map_strings(recase, texts)


@op("Substr", traits=Trait.IRREGULAR)
class Substr(Op):
    unit: str

    def infer(self, texts: Spec, starts: Spec, lengths: Spec) -> Shape:
        ranges = shapes.merge(starts.shape, lengths.shape, "the shapes of pos and len")
        return shapes.broadcast(texts.shape, ranges)

    def run(self, texts: Array, starts: Array, lengths: Array) -> Array:
        operands = np.broadcast_arrays(texts, starts, lengths)
        if operands[0].size > texts.size and is_metered():
            whole = np.frompyfunc(len, 1, 1)(operands[0])
            require_memory(int(np.minimum(whole, np.where(lengths < 0, whole, lengths)).sum()))
        return strings(list(map(self._cut, *map(flat, operands))), operands[0].shape)

    def _cut(self, text: bytes, start: int, length: int) -> bytes:
        by_byte = self.unit == "BYTE"
        units: Any = text if by_byte else _CHARACTER.findall(text)
        if abs(start) > len(units):
            raise InvalidArgumentError(f"position {start} is out of range for {quoted(text)}")
        rest = units[start:]
        if by_byte:
            return rest if length < 0 else rest[:length]
        return b"".join(rest[: max(length, 0)])


class _Split(Op):
    splitter: Callable[[bytes], Callable[[bytes], list[bytes]]]

    def infer(self, texts: Spec, separator: Spec) -> list[Shape]:
        texts.require_rank(1, "the input")
        separator.require_rank(0, "the separator")
        return [(None, 2), (None,), (2,)]

    def run(self, texts: Array, separator: Array) -> list[Array]:
        return sparse_rows(list(map(self.splitter(separator.item()), flat(texts))))


@op("StringSplit", traits=Trait.IRREGULAR)
class StringSplit(_Split):
    """Splits at any of the delimiter's bytes; with no delimiter, into single bytes."""

    skip_empty: bool

    def splitter(self, delimiters: bytes) -> Callable[[bytes], list[bytes]]:
        if not delimiters:
            return re.compile(rb".", re.DOTALL).findall
        if self.skip_empty:
            return re.compile(b"[^%s]+" % re.escape(delimiters)).findall
        split = re.compile(b"[%s]" % re.escape(delimiters)).split
        return lambda text: split(text) if text else []


@op("StringSplitV2", traits=Trait.IRREGULAR)
class StringSplitV2(_Split):
    """Splits at the whole separator; with no separator, at runs of white space."""

    maxsplit: int

    def splitter(self, separator: bytes) -> Callable[[bytes], list[bytes]]:
        if self.maxsplit == 0:
            return lambda text: [text]
        if separator:
            return lambda text: text.split(separator, self.maxsplit)
        return self._split_at_spaces

    def _split_at_spaces(self, text: bytes) -> list[bytes]:
        words = text.split(None, self.maxsplit)
        # Unlike Python, TensorFlow keeps what follows the last split even if that is nothing.
        return [*words, b""] if len(words) == self.maxsplit else words
