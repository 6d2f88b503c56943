"""WordPiece in linear time, on a trie whose failure links say which tokens a mismatch settles.

The method is that of Song et al., "Fast WordPiece Tokenization" (2021).
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from tensorlet.core.errors import FailedPreconditionError
from tensorlet.core.limits import require_memory
from tensorlet.core.registry import private_op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.formats.text_models import (
    IS_SUFFIX,
    NO_LINK,
    WordpieceModel,
    damaged,
    read_wordpiece,
    read_wordpiece_vocabulary,
)
from tensorlet.ops.ragged.partitions import row_count
from tensorlet.ops.text.arrays import flat, strings
from tensorlet.ops.tokenizers.characters import Flag, character_at, flags_of
from tensorlet.ops.tokenizers.rows import (
    ANY_LENGTH,
    TOKENIZING,
    WithModel,
    as_columns,
    require_ids,
    rows_of,
    splits_shape,
)

ENDS_WORD = Flag.SPACE | Flag.STANDS_ALONE

_Token = tuple[bytes, int, int, int]
"""Its text, id, start and end."""


def token_id(token: int) -> int:
    return (token & IS_SUFFIX - 1) >> 8


class _Word:
    """The tokens so far of the word at `start`, and the node for the bytes after them."""

    def __init__(self, model: WordpieceModel, text: bytes, start: int) -> None:
        self._model, self._text = model, text
        self._start = self._settled = start
        self._node = 0
        self._tokens: list[_Token] = []

    def take(self, path: bytes) -> bool:
        """False if no piece goes on with these bytes."""
        while (node := self._model.trie.walk(self._node, path)) is None:
            if not self._fall_back():
                return False
        self._node = node
        return True

    def tokens(self, end: int) -> list[_Token]:
        model = self._model
        if not self._node:
            return self._tokens
        if self._node == model.suffix_root and not self._tokens:
            if [*map(token_id, model.mark_tokens.items[:2])] == [model.unknown_id]:
                return self.unknown(end)
            self._settle(model.mark_tokens.items)
        while self._node not in (model.suffix_root, model.after_punctuation):
            if not self._fall_back():
                return self.unknown(end)
        return self._tokens

    def unknown(self, end: int) -> list[_Token]:
        return [(self._model.unknown_token, self._model.unknown_id, self._start, end)]

    def _fall_back(self) -> bool:
        model = self._model
        if self._node >= len(model.failures):
            raise damaged("a node has no failure link")
        pops, link = divmod(model.failures.items[self._node], 1 << 32)
        if (token := model.trie.value(self._node)) is not None:
            self._settle([token])
        elif link == NO_LINK:
            return False
        else:
            first, more = divmod(pops, 1 << 8)
            if first + more >= len(model.pops):
                raise damaged("a failure link has no tokens")
            self._settle(model.pops.items[first : first + more + 1])
        self._node = link
        return True

    def _settle(self, tokens: list[int]) -> None:
        model = self._model
        for token in tokens:
            start, is_first = self._settled, self._settled == self._start
            # A word may itself begin with the suffix mark.
            self._settled += (token & 0xFF) + 1
            self._settled += len(model.suffix_mark) if is_first and token & IS_SUFFIX else 0
            if self._settled > len(self._text):
                raise damaged("its tokens are longer than the text")
            is_unknown = token_id(token) == model.unknown_id
            piece = model.unknown_token if is_unknown else self._text[start : self._settled]
            piece = piece if is_first else model.suffix_mark + piece
            self._tokens.append((piece, token_id(token), start, self._settled))


def _tokens_of_word(model: WordpieceModel, text: bytes) -> list[_Token]:
    word = _Word(model, text, 0)
    is_short = len(text) <= max(model.most_word_bytes, 0)
    is_known = is_short and all(word.take(text[at : at + 1]) for at in range(len(text)))
    return word.tokens(len(text)) if is_known else word.unknown(len(text))


def _tokens_of_text(model: WordpieceModel, text: bytes) -> Iterator[_Token]:
    at, flags = 0, Flag(0)
    while at < len(text):
        start, word = at, _Word(model, text, at)
        while character := character_at(text, at):
            earlier, flags = flags, flags_of(character)
            if at + len(character) - start > model.most_word_bytes or not word.take(character):
                break
            at += len(character)
        if not character or flags & ENDS_WORD or (at and earlier & Flag.STANDS_ALONE):
            yield from word.tokens(at)
            if character and flags & Flag.SPACE:
                at += len(character)
            elif at == start:
                yield from word.unknown(at := at + len(character))
        else:
            while character and not flags_of(character) & ENDS_WORD:
                character = character_at(text, at := at + len(character))
            yield from word.unknown(at)
            at += len(character) if flags_of(character) & Flag.SPACE else 0


@private_op(
    "FastWordpieceTokenizeWithOffsets",
    inputs=["input_values: string", "wp_model: uint8"],
    outputs=[
        *("output_subwords: string", "output_ids: int64", "output_row_splits: int64"),
        *("start_values: int64", "end_values: int64"),
    ],
    traits=TOKENIZING,
)
class FastWordpieceTokenize(WithModel):
    def infer(self, texts: Spec, model: Spec) -> list[Shape]:
        texts.require_rank(1, "the texts")
        return [ANY_LENGTH, ANY_LENGTH, splits_shape(texts), ANY_LENGTH, ANY_LENGTH]

    def run(self, texts: Array, data: Array) -> list[Array]:
        model = self.model(data, read_wordpiece)
        tokenize = _tokens_of_text if model.splits_words else _tokens_of_word
        rows = map(partial(tokenize, model), flat(texts))
        splits, pieces, ids, starts, ends = as_columns(rows, object, *[np.int64] * 3)
        return [pieces, ids, splits, starts, ends]


class Detokenizing(WithModel):
    def infer(self, ids: Spec, splits: Spec, model: Spec) -> Shape:
        ids.require_rank(1, "the ids")
        return (row_count(splits),)

    def check(self, ids: Array, pieces: list[bytes], can_detokenize: bool) -> None:
        if not can_detokenize:
            raise FailedPreconditionError("the tokenizer was made without support_detokenization")
        require_ids(ids, len(pieces))
        require_memory(sum(len(pieces[i]) for i in flat(ids)), "the text of its result")


@private_op(
    "TFText>FastWordpieceDetokenize",
    inputs=["input_values: int32", "input_row_splits: int64", "wp_model: uint8"],
    outputs=["output_words: string"],
)
class FastWordpieceDetokenize(Detokenizing):
    def run(self, ids: Array, splits: Array, data: Array) -> Array:
        can_detokenize, mark, pieces, is_suffix = self.model(data, read_wordpiece_vocabulary)
        self.check(ids, pieces, can_detokenize)

        def text(row: list[int]) -> bytes:
            first = [mark * bool(is_suffix[i]) + pieces[i] for i in row[:1]]
            return b"".join(first + [b" " * (not is_suffix[i]) + pieces[i] for i in row[1:]])

        return strings([*map(text, rows_of(ids, splits))])
