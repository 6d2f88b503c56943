"""Ops that cut a document into fragments, each of which ends where a sentence might."""

import re
from collections.abc import Iterator
from enum import IntFlag
from typing import Any, NamedTuple

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.errors import InvalidArgumentError, UnimplementedError
from tensorlet.core.limits import check_deadline
from tensorlet.core.registry import Op, private_op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.ops.ragged.partitions import splits_of
from tensorlet.ops.text.arrays import flat, quoted
from tensorlet.ops.tokenizers.characters import Flag, character_at, flags_of
from tensorlet.ops.tokenizers.rows import ANY_LENGTH, as_columns, rows_of

_ELLIPSES = b"...", "\N{HORIZONTAL ELLIPSIS}".encode()
_ELLIPSIS = re.compile(b"|".join(map(re.escape, _ELLIPSES)))
_ACRONYM = re.compile(rb"(?:[A-Z]\.){2,}")
_PUNCTUATION = re.compile(rb"[!-#%-*,-/:-<>-@\[-\]_`{}~]")
# Those that TensorFlow Text finds, each in the length that it finds first.
_EMOTICONS = rb"""
    #-) (=^..^=) (=^.^=) (]:{ *) *-) -<@% -_- 0:) 0:-) 0;^) 3:-) 8'( 8-) :# :$ :& :'( :') :'-( :'-)
    :( :(:) :) :* :-# :-& :-( :-) :-)) :-))) :-)))) :-))))) :-* :-, :-. :-/ :-< :-D :-J :-O :-P :-S
    :-[ :-\ :-c :-o :-p :-s :-| :-|| :/ :3 :< :> :@ :D :O :P :S :X) :[ :\ :] :^) :^* :c :o :o) :p :s
    :{ :| :} ;( ;) ;* ;-) ;-*=( ;-P ;-] ;-p ;P ;] ;^) ;_; ;p <3 <\3 ='( =) =/ =D =O =P =\ =] =^_^=
    =o =p =| >.< >:( >:) >:-( >:-) >:/ >:O >:P >:[ >:\ >;) >=( >_< >_>^ B) B-) D: D:< DX O.O O:-)
    O=) T_T X( X-( X-O X-o XD ^<_< ^_^ o.o o_o; u_u x_x |-O |;-) }:) }:-) }=) ~@~
""".split()
_EMOTICON = re.compile(b"|".join(map(re.escape, sorted(_EMOTICONS, key=len, reverse=True))))
_IS_EMOTICON, _IS_ACRONYM = 0x80, 0x100
"""Among the properties of a token."""


class _Property(IntFlag):
    TERMINATED = 1
    TERMINATED_TWICE = 2
    CLOSED = 4
    ENCLOSED = 8


class _Item(NamedTuple):
    """A token, or what starts at one byte of a text."""

    size: int
    flags: Flag
    is_ellipsis: bool
    is_emoticon: bool
    is_acronym: bool

    @property
    def is_terminal(self) -> bool:
        return self.is_emoticon or self.is_ellipsis or Flag.ENDS_SENTENCE in self.flags


class _Fragment(NamedTuple):
    start: int
    terminal: int
    """Where its final punctuation starts, or -1."""
    closing: int
    """Where the closing brackets after that start."""
    end: int


class _Document:
    """A fragment ends with terminal punctuation, and then with closing brackets."""

    def __init__(self, size: int) -> None:
        self.size = size

    def item(self, at: int) -> _Item:
        raise NotImplementedError

    def fragment(self, start: int) -> _Fragment:
        at, terminal, closing = start, -1, -1
        while at < self.size:
            check_deadline()
            item = self.item(at)
            if terminal < 0:
                terminal = at if item.is_terminal or item.is_acronym else -1
                closing = at + item.size
            elif closing == at and item.is_terminal:
                closing = at + item.size
            elif not (Flag.CLOSES in item.flags or item.is_ellipsis or item.is_emoticon):
                break
            at += item.size
        return _Fragment(start, terminal, closing, at)

    def closing_property(self, fragment: _Fragment) -> int:
        places = range(fragment.closing, fragment.end)
        return _Property.CLOSED * any(Flag.CLOSES in self.item(at).flags for at in places)


class _Tokens(_Document):
    def __init__(self, words: list[bytes], properties: list[int]) -> None:
        super().__init__(len(words))
        self._words, self._properties = words, properties

    def item(self, at: int) -> _Item:
        word, properties = self._words[at], self._properties[at]
        is_acronym = bool(properties & _IS_ACRONYM) and word.endswith(b".")
        flags = flags_of(word) if len(word) <= 4 else Flag(0)
        return _Item(1, flags, word in _ELLIPSES, bool(properties & _IS_EMOTICON), is_acronym)

    def fragments(self) -> Iterator[tuple[int, int, int, int]]:
        at, is_enclosed = 0, False
        while at < self.size:
            start, terminal, closing, at = fragment = self.fragment(at)
            opening = [i for i in range(start, at) if Flag.OPENS in self.item(i).flags]
            is_enclosed = opening[-1] == start if opening else is_enclosed
            properties = 0
            if terminal >= 0:
                items = {i: self.item(i) for i in range(terminal, closing)}
                soft = [i for i, x in items.items() if x.is_ellipsis or x.is_emoticon]
                is_twice = len(items) - 1 > len(set(soft) - {terminal})
                properties = _Property.TERMINATED | _Property.TERMINATED_TWICE * is_twice
                if self.closing_property(fragment):
                    properties |= _Property.CLOSED | _Property.ENCLOSED * is_enclosed
                terminal = soft[-1] + 1 if soft and soft[-1] + 1 < closing else terminal
            yield start, at, properties, terminal


class _Text(_Document):
    def __init__(self, text: bytes) -> None:
        super().__init__(len(text))
        self._text = text

    def item(self, at: int) -> _Item:
        character = character_at(self._text, at)
        found = [x.match(self._text, at) for x in (_ELLIPSIS, _EMOTICON, _ACRONYM)]
        ellipsis, emoticon, acronym = found
        longer = emoticon or acronym or ellipsis
        size = len(longer[0] if longer else character)
        return _Item(size, flags_of(character), bool(ellipsis), bool(emoticon), bool(acronym))

    def _is_soft(self, at: int) -> bool:
        item = self.item(at)
        return item.is_ellipsis or item.is_emoticon

    def _is_terminated_twice(self, fragment: _Fragment) -> bool:
        at = fragment.terminal
        while (at := at + (self.item(at).size if self._is_soft(at) else 1)) < fragment.closing:
            is_mark = _PUNCTUATION.match(self._text, at) or self.item(at).is_terminal
            if is_mark and not self._is_soft(at):
                return True
        return False

    def fragments(self) -> Iterator[tuple[int, int, int, int]]:
        at = 0
        while at < self.size:
            # Of a space of several bytes, TensorFlow Text skips only the first.
            if Flag.SPACE in self.item(at).flags:
                at += 1
                continue
            start, terminal, closing, at = fragment = self.fragment(at)
            properties = 0
            if terminal >= 0:
                properties = _Property.TERMINATED | self.closing_property(fragment)
                properties |= _Property.TERMINATED_TWICE * self._is_terminated_twice(fragment)
                soft = next(filter(self._is_soft, range(closing, terminal, -1)), closing)
                terminal = terminal if soft == closing else soft
            yield start, at, properties, terminal


_OUTPUTS = [
    *("fragment_start: int64", "fragment_end: int64", "fragment_properties: int64"),
    *("terminal_punc_token: int64", "output_row_lengths: int64"),
]


def _results(documents: Iterator[Any]) -> list[Array]:
    splits, *columns = as_columns((x.fragments() for x in documents), *[np.int64] * 4)
    return [*columns, np.diff(splits)]


@private_op("SentenceFragmentsV2", inputs=["doc: string"], outputs=_OUTPUTS)
class FragmentsOfText(Op):
    def infer(self, texts: Spec) -> list[Shape]:
        return [*[ANY_LENGTH] * 4, texts.require_rank(1, "the documents")]

    def run(self, texts: Array) -> list[Array]:
        return _results(map(_Text, flat(texts)))


@private_op(
    "SentenceFragments",
    inputs=[
        *("row_lengths: int64", "token_start: int64", "token_end: int64"),
        *("token_word: string", "token_properties: int64"),
    ],
    outputs=_OUTPUTS,
    attrs=[
        *("input_encoding: string", "errors: {'strict', 'replace', 'ignore'} = 'replace'"),
        *("replacement_char: int = 65533", "replace_control_characters: bool = False"),
    ],
)
class FragmentsOfTokens(Op):
    input_encoding: bytes
    ignored = ("errors", "replacement_char", "replace_control_characters")

    def infer(self, lengths: Spec, starts: Spec, ends: Spec, words: Spec, kinds: Spec) -> Any:
        for x in (starts, ends, kinds):
            shapes.merge(words.require_rank(1, "the words"), x.shape, "the numbers of tokens")
        return [*[ANY_LENGTH] * 4, lengths.require_rank(1, "the row lengths")]

    def run(self, lengths: Array, starts: Array, ends: Array, words: Array, kinds: Array) -> Any:
        if self.input_encoding.lower() not in (b"utf-8", b"utf8"):
            raise UnimplementedError(f"the encoding {quoted(self.input_encoding)} is not supported")
        if b"" in flat(words):
            raise InvalidArgumentError("a token is empty")
        splits = splits_of(lengths)
        return _results(map(_Tokens, rows_of(words, splits), rows_of(kinds, splits)))
