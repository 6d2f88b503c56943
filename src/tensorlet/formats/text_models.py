"""The FlatBuffers in which TensorFlow Text's `Fast` tokenizers keep their vocabularies.

Reading checks the layout. The numbers inside, such as a trie's links, are checked as they are used.
"""

from collections.abc import Callable, Iterator
from functools import wraps
from typing import NamedTuple, TypeVar

import numpy as np

from tensorlet.core.errors import DataLossError, ResourceExhaustedError, UnimplementedError
from tensorlet.core.properties import cached_property
from tensorlet.core.spec import Array
from tensorlet.formats.tflite.flatbuffer import Table, span

MOST_BYTES = 1 << 28

LABEL_BITS, VALUE_BITS, HAS_VALUE = 0x800000FF, 0x7FFFFFFF, 0x100
"""Of a trie's unit."""
NO_LINK = 0xFFFFFFFF
IS_SUFFIX = IS_CHANGED = 1 << 30
CHANGE_LENGTH_BITS = 6
SPACES = b" \t\r\n"
SPACE_MARK = "\N{LOWER ONE EIGHTH BLOCK}".encode()

_Model = TypeVar("_Model")


class Vector:
    """Numbers inside a model's bytes, from byte `start` on."""

    def __init__(self, start: int = 0, array: Array | None = None) -> None:
        self.start = start
        self.array = np.zeros(0, np.uint32) if array is None else array

    def __len__(self) -> int:
        return len(self.array)

    @cached_property
    def items(self) -> list[int]:
        return self.array.tolist()


class Trie(Vector):
    """A double-array trie, as darts-clone lays it out. A node is a unit's index; the root is 0."""

    def child(self, node: int, octet: int) -> int | None:
        found = self._base(node) ^ octet
        is_there = found < len(self.items) and self.items[found] & LABEL_BITS == octet
        return found if is_there else None

    def walk(self, node: int, path: bytes) -> int | None:
        for octet in path:
            if (found := self.child(node, octet)) is None:
                return None
            node = found
        return node

    def value(self, node: int) -> int | None:
        if not self._unit(node) & HAS_VALUE:
            return None
        return self._unit(self._base(node)) & VALUE_BITS

    def prefixes(self, text: bytes, start: int) -> Iterator[tuple[int, int]]:
        """The end and the value of each key that `text` has at `start`, the shortest first."""
        node = 0
        for at in range(start, len(text) if self.items else 0):
            if (found := self.child(node, text[at])) is None:
                return
            if (value := self.value(node := found)) is not None:
                yield at + 1, value

    def _unit(self, node: int) -> int:
        if node >= len(self.items):
            raise damaged("a link leads out of its trie")
        return self.items[node]

    def _base(self, node: int) -> int:
        unit = self._unit(node)
        return node ^ (unit >> 10) << (8 if unit & 0x200 else 0)


def damaged(cause: str) -> DataLossError:
    return DataLossError(f"the tokenizer's model is damaged: {cause}")


class _Table(Table):
    def vector(self, slot: int, dtype: str) -> Vector:
        start, data = self._vector(slot, np.dtype(dtype).itemsize)
        return Vector(start, np.frombuffer(data, dtype))

    def trie(self, slot: int) -> Trie:
        units = self.vector(slot, "<u4")
        return Trie(units.start, units.array)

    def nested_trie(self, slot: int) -> Trie:
        position = self._target(slot)
        return Trie() if position is None else _Table(self._file, position).trie(0)

    def string(self, slot: int) -> bytes:
        return bytes(self.view(slot))

    def strings(self, slot: int) -> list[bytes]:
        offsets, found = self.vector(slot, "<u4"), []
        for index, offset in enumerate(offsets.items):
            start = offsets.start + 4 * index + offset
            data = span(self._file.data, start + 4, self._file.read("I", start))
            self._file.spend(len(data))
            found.append(bytes(data))
        return found


def _reader(read: Callable[[_Table], _Model]) -> Callable[[Array], _Model]:
    @wraps(read)
    def from_bytes(data: Array) -> _Model:
        if data.size > MOST_BYTES:
            raise ResourceExhaustedError(
                f"the tokenizer's model has {data.size:,} bytes; the limit is {MOST_BYTES:,}"
            )
        try:
            return read(_Table.root(np.ascontiguousarray(data).ravel().data))  # type: ignore[arg-type]
        except DataLossError as error:
            raise error.within("the tokenizer's model") from None

    return from_bytes


def _require_nodes(trie: Trie) -> Trie:
    if not trie:
        raise DataLossError("it has no trie")
    return trie


class WordpieceModel(NamedTuple):
    """A token in it is one number: a suffix's mark in bit 30, the id, and 8 bits of length - 1."""

    trie: Trie
    failures: Vector
    """For each node, where a mismatch leads (low half) and which of `pops` it emits (high half)."""
    pops: Vector
    suffix_root: int
    most_word_bytes: int
    suffix_mark: bytes
    unknown_token: bytes
    unknown_id: int
    mark_tokens: Vector
    """Of a word that is just the suffix mark."""
    after_punctuation: int
    """The node that a mismatch leads to after punctuation."""
    splits_words: bool


@_reader
def read_wordpiece(table: _Table) -> WordpieceModel:
    return WordpieceModel(
        trie=_require_nodes(table.trie(0)),
        failures=table.vector(1, "<u8"),
        pops=table.vector(2, "<i4"),
        suffix_root=table.scalar(3, "I"),
        most_word_bytes=table.scalar(4, "i"),
        suffix_mark=table.string(5),
        unknown_token=table.string(6),
        unknown_id=table.scalar(7, "i"),
        mark_tokens=table.vector(8, "<i4"),
        after_punctuation=table.scalar(9, "I"),
        splits_words=table.scalar(10, "?"),
    )


class WordpieceVocabulary(NamedTuple):
    can_detokenize: bool
    suffix_mark: bytes
    pieces: list[bytes]
    is_suffix: list[int]


@_reader
def read_wordpiece_vocabulary(table: _Table) -> WordpieceVocabulary:
    pieces, is_suffix = table.strings(12), table.vector(13, "u1").items
    if len(pieces) != len(is_suffix):
        raise DataLossError(f"it has {len(pieces)} pieces, but {len(is_suffix)} suffix flags")
    return WordpieceVocabulary(table.scalar(11, "?"), table.string(5), pieces, is_suffix)


class NormalizerModel(NamedTuple):
    """A change is one number: bit 30, a place in `pool`, and 6 bits of length."""

    changes: Trie
    change_of_nul: int
    pool: Vector


@_reader
def read_normalizer(table: _Table) -> NormalizerModel:
    changes = _require_nodes(table.trie(1))
    return NormalizerModel(changes, table.scalar(2, "i"), table.vector(3, "u1"))


class PhraseModel(NamedTuple):
    stop_percent: int
    """The chance that a phrase is taken though a longer one might follow."""
    unknown_token: bytes
    unknown_id: int
    can_detokenize: bool
    phrases: list[bytes]
    trie: Trie
    whitespace: bytes
    splits_endings: bool


@_reader
def read_phrases(table: _Table) -> PhraseModel:
    return PhraseModel(
        table.scalar(0, "i"),
        table.string(1),
        table.scalar(2, "i"),
        table.scalar(3, "?"),
        table.strings(4),
        _require_nodes(table.nested_trie(5)),
        table.string(6),
        table.scalar(7, "?"),
    )


class UnigramEncoder(NamedTuple):
    start_id: int
    end_id: int
    unknown_id: int
    unknown_score: float
    id_offset: int
    pieces: Trie
    scores: Vector
    squeezes_spaces: bool
    adds_space: bool
    escapes_spaces: bool
    replaced: Trie
    """Its values are places in `replacements`, each of which ends with a zero byte."""
    replacements: Vector


def _require_first_version(table: _Table) -> None:
    if version := table.scalar(0, "b"):
        raise UnimplementedError(f"the tokenizer's model has the unknown version {version}")


@_reader
def read_unigram_encoder(table: _Table) -> UnigramEncoder:
    _require_first_version(table)
    return UnigramEncoder(
        start_id=table.scalar(1, "i"),
        end_id=table.scalar(2, "i"),
        unknown_id=table.scalar(3, "i", -1),
        unknown_score=table.scalar(4, "f"),
        id_offset=table.scalar(5, "i"),
        pieces=_require_nodes(table.nested_trie(6)),
        scores=table.vector(7, "<f4"),
        squeezes_spaces=table.scalar(8, "?"),
        adds_space=table.scalar(9, "?"),
        escapes_spaces=table.scalar(10, "?"),
        replaced=table.nested_trie(11),
        replacements=table.vector(12, "u1"),
    )


class UnigramDecoder(NamedTuple):
    id_offset: int
    pieces: list[bytes]
    drops_space: bool


@_reader
def read_unigram_decoder(table: _Table) -> UnigramDecoder:
    _require_first_version(table)
    return UnigramDecoder(table.scalar(1, "i"), table.strings(2), table.scalar(5, "?"))
