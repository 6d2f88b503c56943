"""Ops between encoded text and code points."""

import codecs
import re
from functools import cache
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from tensorlet.core.errors import InvalidArgumentError, UnimplementedError
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait
from tensorlet.ops.ragged.partitions import check_splits, splits_of
from tensorlet.ops.text.arrays import (
    Elementwise,
    flat,
    joined_rows,
    map_strings,
    quoted,
    strings,
)

SCRIPTS_FILE = Path(__file__).with_name("scripts.tsv")
"""The first code point of each run of one script, and ICU's number for that script."""

_LAST_CODE_POINT = 0x10FFFF
_FIRST_SURROGATE, _LAST_SURROGATE = 0xD800, 0xDFFF
_MARK = "tensorlet.mark"
_MARKS = "\ud800-\udfff"

# Python's codecs for these give what ICU's converters give, for malformed text too.
_EXACT_CODECS = re.compile(r"utf-(8|(16|32)(-[bl]e)?)|ascii|iso8859-\d+|koi8-[ru]")
# For these ICU knows more characters, so what Python cannot decode is refused, not replaced.
_PARTIAL_CODECS = re.compile(r"cp(125\d|932|950)|gbk|gb18030|euc_kr")
# So are the few characters whose bytes ICU reads as something else.
_DISPUTED = {
    "cp932": re.compile("[\x1a\x1c\x7f\x80\uf8f0-\uf8f3]"),
    "cp950": re.compile("[\u0401-\u0451\u2460-\u247d\u3005\u3041-\u30fe]"),
    "euc_kr": re.compile("[\xae\u20ac]"),
    "gb18030": re.compile("[\u1e3f\ue5e5\ue78d-\ue864]"),
}
_ICU_ALIASES = {"shift_jis": "cp932", "big5": "cp950"}
_BYTE_ORDER_MARKS = {
    "utf-16": {codecs.BOM_UTF16_BE: "utf-16-be", codecs.BOM_UTF16_LE: "utf-16-le"},
    "utf-32": {codecs.BOM_UTF32_BE: "utf-32-be", codecs.BOM_UTF32_LE: "utf-32-le"},
}


def _mark_malformed(error: Any) -> tuple[str, int]:
    """Decodes a malformed run as a surrogate, which no text holds, and which tells its length."""
    return chr(_FIRST_SURROGATE + error.end - error.start), error.end


codecs.register_error(_MARK, _mark_malformed)


def _find_codec(encoding: bytes) -> str:
    try:
        name = codecs.lookup(encoding.decode() or "utf-8").name
    except (LookupError, ValueError):
        raise InvalidArgumentError(f"there is no encoding {quoted(encoding)}") from None
    name = _ICU_ALIASES.get(name, name)
    if not (_EXACT_CODECS.fullmatch(name) or _PARTIAL_CODECS.fullmatch(name)):
        raise UnimplementedError(f"the encoding {quoted(encoding)} is not supported")
    return name


class _Replacing(Op):
    errors: str
    replacement_char: int

    @property
    def replacement(self) -> str:
        if not 0 <= self.replacement_char <= _LAST_CODE_POINT:
            raise InvalidArgumentError(f"replacement_char {self.replacement_char} is not Unicode")
        return "" if self.errors == "ignore" else chr(self.replacement_char)


class _Decoding(_Replacing):
    input_encoding: bytes
    replace_control_characters: bool

    def decoder(self) -> "_Decoder":
        return _Decoder(self)


class _Decoder:
    def __init__(self, options: _Decoding) -> None:
        self.codec = _find_codec(options.input_encoding)
        self.is_partial = bool(_PARTIAL_CODECS.fullmatch(self.codec))
        self.replacement = options.replacement
        self.is_strict = options.errors == "strict"
        controls = "\0-\x1f" if options.replace_control_characters else ""
        self.unwanted = re.compile(f"[{_MARKS}{controls}]")

    def _byte_order(self, data: bytes) -> tuple[str, int]:
        """The codec for this text, and the length of its byte order mark."""
        if self.codec not in _BYTE_ORDER_MARKS:
            return self.codec, 0
        for mark, codec in _BYTE_ORDER_MARKS[self.codec].items():
            if data.startswith(mark):
                return codec, len(mark)
        return f"{self.codec}-be", 0

    def marked(self, data: bytes) -> str:
        """The text, with a surrogate for each malformed run."""
        codec, start = self._byte_order(data)
        handler = "strict" if self.is_strict or self.is_partial else _MARK
        try:
            text = data[start:].decode(codec, handler)
        except UnicodeDecodeError as error:
            failure = UnimplementedError if self.is_partial else InvalidArgumentError
            raise failure(
                f"{quoted(data)} cannot be read as {codec}, at byte {start + error.start}"
            ) from None
        if codec in _DISPUTED and (found := _DISPUTED[codec].search(text)):
            raise UnimplementedError(f"the character {found[0]!a} is not supported in {codec}")
        return text

    def text(self, data: bytes) -> str:
        return self.unwanted.sub(lambda _: self.replacement, self.marked(data))

    def offsets(self, data: bytes) -> list[int]:
        """Where each character of `text(data)` starts."""
        characters, (codec, mark_length) = self.marked(data), self._byte_order(data)
        lengths = (
            ord(c) - _FIRST_SURROGATE if "\ud800" <= c <= "\udfff" else len(c.encode(codec))
            for c in characters
        )
        starts = [0, *(mark_length + end for end in accumulate(lengths))]
        kept = zip(characters, starts)
        return [start for c, start in kept if self.replacement or not self.unwanted.match(c)]


@op("UnicodeDecode", "UnicodeDecodeWithOffsets", traits=Trait.IRREGULAR)
class UnicodeDecode(_Decoding):
    @property
    def with_offsets(self) -> bool:
        return self.op_type == "UnicodeDecodeWithOffsets"

    def infer(self, texts: Spec) -> list[Shape]:
        splits = (None if texts.size is None else texts.size + 1,)
        return [splits, (None,), (None,)] if self.with_offsets else [splits, (None,)]

    def run(self, texts: Array) -> list[Array]:
        decoder = self.decoder()
        rows = list(map(decoder.text, flat(texts)))
        points = np.frombuffer("".join(rows).encode("utf-32-le", "surrogatepass"), "<i4")
        results = [splits_of([len(row) for row in rows]), points]
        if self.with_offsets:
            results.append(joined_rows(list(map(decoder.offsets, flat(texts))), np.int64))
        return results


@op("UnicodeTranscode", traits=Trait.IRREGULAR)
class UnicodeTranscode(_Decoding, Elementwise):
    output_encoding: str

    def run(self, texts: Array) -> Array:
        decoder = self.decoder()

        def transcode(data: bytes) -> bytes:
            # Unlike the decoding ops, this one is strict about control characters too.
            if decoder.is_strict and decoder.unwanted.search(decoder.marked(data)):
                raise InvalidArgumentError(f"{quoted(data)} holds a control character")
            return decoder.text(data).encode(self.output_encoding)

        return map_strings(transcode, texts)


@op("UnicodeEncode", traits=Trait.IRREGULAR)
class UnicodeEncode(_Replacing):
    output_encoding: str

    def infer(self, points: Spec, splits: Spec) -> Shape:
        points.require_rank(1, "the code points")
        (count,) = splits.require_rank(1, "the splits")
        if count == 0:
            raise InvalidArgumentError("the splits are empty")
        return (None if count is None else count - 1,)

    def run(self, points: Array, splits: Array) -> Array:
        check_splits(splits, len(points), may_be_empty=True)
        replacement = self.replacement
        is_surrogate = (points >= _FIRST_SURROGATE) & (points <= _LAST_SURROGATE)
        is_invalid = is_surrogate | (points < 0) | (points > _LAST_CODE_POINT)
        if self.errors == "strict" and is_invalid.any():
            raise InvalidArgumentError(f"{points[is_invalid][0]} is not a valid code point")
        marked = np.where(is_invalid, _FIRST_SURROGATE, points).astype("<u4")
        text = marked.tobytes().decode("utf-32-le", "surrogatepass")
        rows = (text[start:stop] for start, stop in pairwise(flat(splits)))
        mark = chr(_FIRST_SURROGATE)
        return strings(
            [row.replace(mark, replacement).encode(self.output_encoding) for row in rows]
        )


@cache
def _scripts() -> Array:
    """By code point. The last is for all that are invalid."""
    starts, scripts = np.loadtxt(SCRIPTS_FILE, np.int32, encoding="ascii").T
    return scripts.astype(np.int16).repeat(np.diff(starts, append=starts[-1] + 1))


def scripts_of(points: Array) -> Array:
    unsigned = points.astype(np.int64).view(np.uint64)
    return (
        _scripts().take(np.minimum(unsigned, len(_scripts()) - 1).view(np.int64)).astype(np.int32)
    )


@op("UnicodeScript", traits=Trait.IRREGULAR)
class UnicodeScript(Elementwise):
    def run(self, points: Array) -> Array:
        return scripts_of(points)
