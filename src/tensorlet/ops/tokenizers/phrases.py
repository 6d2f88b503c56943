"""The tokenizer whose tokens are runs of whole words."""

import random
from collections.abc import Iterator
from functools import partial

import numpy as np

from tensorlet.core.registry import private_op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.formats.text_models import PhraseModel, read_phrases
from tensorlet.ops.text.arrays import flat, strings
from tensorlet.ops.tokenizers.fast_wordpiece import Detokenizing
from tensorlet.ops.tokenizers.rows import ANY_LENGTH, WithModel, as_columns, rows_of, splits_shape
from tensorlet.ops.tokenizers.splitting import split_at_spaces

_ENDINGS = (b".", b",", b"!", b"?", b"'d", b"'ll", b"'m", b"'re", b"'s", b"'t", b"'ve")


def _with_ending_apart(word: bytes) -> bytes:
    ending = next(filter(word.endswith, _ENDINGS), None)
    return word.removesuffix(ending) + b" " + ending if ending else word


def _phrases(model: PhraseModel, text: bytes) -> Iterator[tuple[bytes, int]]:
    words = [word for word, _, _ in split_at_spaces(model.whitespace, text)]
    text, at = b" ".join(map(_with_ending_apart, words) if model.splits_endings else words), 0
    while at < len(text):
        found = None
        for end, number in model.trie.prefixes(text, at):
            if text[end : end + 1] in (b"", b" "):
                found = text[at:end], number
                if model.stop_percent > 100 * random.random():
                    break
        yield found or (model.unknown_token, model.unknown_id)
        at = at + len(found[0]) + 1 if found else text.find(b" ", at) + 1 or len(text)


@private_op(
    "PhraseTokenize",
    inputs=["input_values: string", "phrase_model: uint8"],
    outputs=["output_subwords: string", "output_ids: int64", "output_row_splits: int64"],
)
class PhraseTokenize(WithModel):
    def infer(self, texts: Spec, model: Spec) -> list[Shape]:
        texts.require_rank(1, "the texts")
        return [ANY_LENGTH, ANY_LENGTH, splits_shape(texts)]

    def run(self, texts: Array, data: Array) -> list[Array]:
        rows = map(partial(_phrases, self.model(data, read_phrases)), flat(texts))
        splits, phrases, ids = as_columns(rows, object, np.int64)
        return [phrases, ids, splits]


@private_op(
    "TFText>PhraseDetokenize",
    inputs=["input_values: int32", "input_row_splits: int64", "phrase_model: uint8"],
    outputs=["output_words: string"],
)
class PhraseDetokenize(Detokenizing):
    def run(self, ids: Array, splits: Array, data: Array) -> Array:
        model = self.model(data, read_phrases)
        self.check(ids, model.phrases, model.can_detokenize)

        def text(row: list[int]) -> bytes:
            phrases = [model.phrases[i] for i in row]
            if not model.splits_endings:
                return b" ".join(phrases)
            result = bytearray()
            for phrase in phrases:
                result += b" " + phrase if result and phrase not in _ENDINGS else phrase
            return bytes(result)

        return strings([*map(text, rows_of(ids, splits))])
