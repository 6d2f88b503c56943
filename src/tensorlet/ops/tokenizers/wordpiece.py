"""WordPiece over a look-up table: the longest known piece first."""

from collections.abc import Iterator
from functools import cache, partial
from itertools import accumulate

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.limits import check_deadline
from tensorlet.core.registry import Op, private_op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.ops.state.handles import resolve
from tensorlet.ops.state.hash_tables import Table
from tensorlet.ops.text.arrays import flat, strings
from tensorlet.ops.tokenizers.characters import characters
from tensorlet.ops.tokenizers.rows import ANY_LENGTH, TOKENIZING, as_columns, splits_shape
from tensorlet.ops.tokenizers.splitting import TOKEN_KINDS, Token

ABSENT = -1
"""A key with this value counts as not being in the vocabulary."""
_PIECES_PER_LOOK_UP = 64


def _first_known(table: Table, prefix: bytes, word: bytes, start: int, ends: list[int]) -> int:
    """The first of these ends that gives a known piece, or 0."""
    for first in range(0, len(ends), _PIECES_PER_LOOK_UP):
        check_deadline()
        tried = ends[first : first + _PIECES_PER_LOOK_UP]
        ids = table.find(strings([prefix + word[start:end] for end in tried]), np.array(ABSENT))
        if (known := ids != ABSENT).any():
            return tried[known.argmax()]
    return 0


@private_op(
    "WordpieceTokenizeWithOffsets",
    inputs=["input_values: string", "vocab_lookup_table: resource"],
    outputs=[
        *("output_values: string", "output_row_lengths: int64"),
        *("start_values: int64", "limit_values: int64"),
    ],
    attrs=[
        *("suffix_indicator: string", "max_bytes_per_word: int", "max_chars_per_token: int = 0"),
        *("use_unknown_token: bool", "unknown_token: string"),
        "split_unknown_characters: bool = False",
        "output_row_partition_type: {'row_lengths', 'row_splits'} = 'row_lengths'",
    ],
    is_stateful=True,
    traits=TOKENIZING,
)
class WordpieceTokenize(Op):
    suffix_indicator: bytes
    max_bytes_per_word: int
    max_chars_per_token: int
    use_unknown_token: bool
    unknown_token: bytes
    split_unknown_characters: bool
    output_row_partition_type: str

    @property
    def gives_splits(self) -> bool:
        return self.output_row_partition_type == "row_splits"

    def infer(self, words: Spec, table: Spec) -> list[Shape]:
        rows = splits_shape(words) if self.gives_splits else (words.size,)
        return [ANY_LENGTH, rows, ANY_LENGTH, ANY_LENGTH]

    def run(self, words: Array, handle: Array) -> list[Array]:
        table = resolve(handle, Table)
        table.require_dtypes(dtypes.string, dtypes.int64)
        rows = map(cache(partial(self._tokens, table)), flat(words))
        splits, pieces, starts, ends = as_columns(rows, *TOKEN_KINDS)
        return [pieces, splits if self.gives_splits else np.diff(splits), starts, ends]

    def _unknown(self, text: bytes) -> bytes:
        return self.unknown_token if self.use_unknown_token else text

    def _tokens(self, table: Table, word: bytes) -> list[Token]:
        if len(word) > self.max_bytes_per_word:
            # TensorFlow Text measures the token here, and not the word.
            return [(self._unknown(word), 0, len(self._unknown(word)))]
        tokens = list(self._pieces(table, word))
        is_covered = (tokens[-1][2] if tokens else 0) == len(word)
        return tokens if is_covered else [(self._unknown(word), 0, len(word))]

    def _pieces(self, table: Table, word: bytes) -> Iterator[Token]:
        """They stop short where no piece is known."""
        edges = list(accumulate(map(len, characters(word))))
        most = self.max_chars_per_token if self.max_chars_per_token > 0 else len(edges)
        start = done = 0
        while start < len(word):
            prefix = self.suffix_indicator if start else b""
            if end := _first_known(table, prefix, word, start, edges[done : done + most][::-1]):
                yield prefix + word[start:end], start, end
            elif self.split_unknown_characters:
                end = edges[done]
                yield prefix + self._unknown(word[start:end]), start, end
            else:
                return
            start, done = end, edges.index(end, done) + 1
