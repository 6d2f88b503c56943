"""Regular expressions, with the meaning that RE2 gives them."""

import re
from functools import lru_cache
from typing import Any

from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.limits import check_deadline, is_metered, require_memory
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait
from tensorlet.ops.text.arrays import Elementwise, map_strings, quoted

_REWRITE_PIECE = re.compile(rb"\\(\d)|\\(\\)|([^\\]+)")
# UTF-8, in which RE2 lets surrogates pass.
_CHARACTER = re.compile(
    rb"(?:[\xc2-\xdf]|\xe0[\xa0-\xbf]|[\xe1-\xef][\x80-\xbf]"
    rb"|(?:\xf0[\x90-\xbf]|[\xf1-\xf3][\x80-\xbf]|\xf4[\x80-\x8f])[\x80-\xbf])[\x80-\xbf]"
)
_GROUP_REFERENCE = re.compile(rb"\\(?:(\d)|.)", re.DOTALL)


@lru_cache(maxsize=256)
def compiled(pattern: bytes) -> Any:
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        (reason,) = error.args
        cause = quoted(reason) if isinstance(reason, bytes) else reason
        raise InvalidArgumentError(f"the pattern {quoted(pattern)} is invalid: {cause}") from None


def _full_match(texts: Array, pattern: bytes) -> Array:
    fullmatch = compiled(pattern).fullmatch
    return map_strings(lambda text: fullmatch(text) is not None, texts, bool)


class Replacer:
    """RE2's Replace and GlobalReplace, whose empty matches differ from those of Python's `sub`."""

    def __init__(self, pattern: bytes, rewrite: bytes) -> None:
        self.regex = compiled(pattern)
        self.pieces: list[int | bytes] = []
        """Group numbers and literal text, as far as the first malformed escape."""
        position = 0
        while piece := _REWRITE_PIECE.match(rewrite, position):
            self.pieces.append(int(piece[1]) if piece[1] else piece[2] or piece[3])
            position = piece.end()
        self.is_well_formed = position == len(rewrite)
        named = [int(digit) for digit in _GROUP_REFERENCE.findall(rewrite) if digit]
        self.has_all_groups = max(named, default=0) <= self.regex.groups
        self._is_metered = is_metered()
        self._written = 0

    def _expand(self, match: Any) -> bytes:
        check_deadline()
        if self._is_metered:
            spans = (match.span(x) if isinstance(x, int) else (0, len(x)) for x in self.pieces)
            self._written += sum(end - start for start, end in spans)
            require_memory(self._written, "the text of its result")
        return b"".join(match[x] or b"" if isinstance(x, int) else x for x in self.pieces)

    def replace_first(self, text: bytes) -> bytes:
        match = self.regex.search(text) if self.is_well_formed else None
        if match is None:
            return text
        return text[: match.start()] + self._expand(match) + text[match.end() :]

    def replace_all(self, text: bytes) -> bytes:
        parts = []
        position, last_end = 0, -1
        while position <= len(text) and (match := self.regex.search(text, position)):
            start, end = match.span()
            if end == last_end:
                # An empty match may not touch the match before it.
                end += _character_length(text, end)
                parts.append(text[position:end])
            else:
                parts += text[position:start], self._expand(match)
                last_end = end
            position = end
        return b"".join(parts) + text[position:]


def _character_length(text: bytes, position: int) -> int:
    """The bytes in the UTF-8 character here; 1 if it is malformed or the text has ended."""
    character = _CHARACTER.match(text, position)
    return len(character[0]) if character else 1


def _replace(texts: Array, pattern: bytes, rewrite: bytes, everywhere: bool) -> Array:
    replacer = Replacer(pattern, rewrite)
    if not replacer.has_all_groups:
        return texts  # RE2 declines to replace, and TensorFlow does not report it.
    return map_strings(replacer.replace_all if everywhere else replacer.replace_first, texts)


@op("RegexFullMatch", traits=Trait.IRREGULAR)
class RegexFullMatch(Op):
    def infer(self, texts: Spec, pattern: Spec) -> Shape:
        pattern.require_rank(0, "the pattern")
        return texts.shape

    def run(self, texts: Array, pattern: Array) -> Array:
        return _full_match(texts, pattern.item())


@op("StaticRegexFullMatch", traits=Trait.IRREGULAR)
class StaticRegexFullMatch(Elementwise):
    pattern: bytes

    def run(self, texts: Array) -> Array:
        return _full_match(texts, self.pattern)


@op("RegexReplace", traits=Trait.IRREGULAR)
class RegexReplace(Op):
    replace_global: bool

    def infer(self, texts: Spec, pattern: Spec, rewrite: Spec) -> Shape:
        pattern.require_rank(0, "the pattern")
        rewrite.require_rank(0, "the rewrite")
        return texts.shape

    def run(self, texts: Array, pattern: Array, rewrite: Array) -> Array:
        return _replace(texts, pattern.item(), rewrite.item(), self.replace_global)


@op("StaticRegexReplace", traits=Trait.IRREGULAR)
class StaticRegexReplace(Elementwise):
    pattern: bytes
    rewrite: bytes
    replace_global: bool

    def run(self, texts: Array) -> Array:
        return _replace(texts, self.pattern, self.rewrite, self.replace_global)
