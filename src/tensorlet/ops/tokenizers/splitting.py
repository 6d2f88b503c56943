"""Ops that cut text at a pattern, at spaces, where the script changes, or where labels say."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.limits import require_memory
from tensorlet.core.registry import Op, private_op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait
from tensorlet.ops.ragged.partitions import check_splits, row_count, splits_of, steps_within
from tensorlet.ops.text.arrays import flat, quoted
from tensorlet.ops.text.patterns import compiled
from tensorlet.ops.text.unicode import scripts_of
from tensorlet.ops.tokenizers.characters import Flag, characters, code_point, flags_at, flags_of
from tensorlet.ops.tokenizers.rows import (
    ANY_LENGTH,
    SPLITS_TYPE,
    TOKENIZING,
    as_columns,
    metered,
    rows_of,
    splits_shape,
)

Token = tuple[bytes, int, int]
"""Its text, its start and its end."""
TOKEN_KINDS = (object, np.int64, np.int64)

_LOOKS_BACK = re.compile(rb"(?<!\[)\^|\\[AbB]")
_BY_FIRST_BYTE = re.compile(rb"[\xc0-\xdf].?|[\xe0-\xef].{0,2}|[\xf0-\xff].{0,3}|.", re.DOTALL)


def _split_at_pattern(delimiter: Any, kept: Any, text: bytes) -> Iterator[Token]:
    """The delimiter is the first group. As in TensorFlow Text, a zero byte ends the text."""
    text, at = text.partition(b"\0")[0], 0
    # Each search sees only the rest of the text, which shows if the pattern looks back.
    cuts = bool(_LOOKS_BACK.search(delimiter.pattern))
    while delimiter.groups:
        base = at if cuts else 0
        found = delimiter.search(text[base:], at - base)
        if found is None:
            break
        start, stop = (base + place for place in found.span(1))
        if base + found.end() == at or start < at:
            raise InvalidArgumentError(
                f"the delimiter {quoted(delimiter.pattern)} matches no text in {quoted(text)},"
                " so the splitting would never end"
            )
        if start > at:
            yield text[at:start], at, start
        if kept is not None and kept.fullmatch(text[start:stop]):
            yield text[start:stop], start, stop
        at = base + found.end()
    if at < len(text):
        yield text[at:], at, len(text)


@private_op(
    "RegexSplitWithOffsets",
    inputs=["input: string", "delim_regex_pattern: string", "keep_delim_regex_pattern: string"],
    outputs=["tokens: string", "begin_offsets: int64", "end_offsets: int64", "row_splits: int64"],
    traits=TOKENIZING,
)
class RegexSplit(Op):
    def infer(self, texts: Spec, delimiter: Spec, kept: Spec) -> list[Shape]:
        delimiter.require_rank(0, "the pattern of the delimiters")
        kept.require_rank(0, "the pattern of the kept delimiters")
        return [ANY_LENGTH, ANY_LENGTH, ANY_LENGTH, splits_shape(texts)]

    def run(self, texts: Array, delimiter: Array, kept: Array) -> list[Array]:
        patterns = compiled(delimiter.item()), compiled(kept.item()) if kept.item() else None
        rows = map(partial(_split_at_pattern, *patterns), flat(texts))
        splits, *columns = as_columns(rows, *TOKEN_KINDS)
        return [*columns, splits]


def split_at_spaces(spaces: bytes, text: bytes) -> Iterator[Token]:
    """`spaces` has a bit for each code point.

    As in TensorFlow Text, a token takes all but the last byte of the space that ends it.
    """
    start, at = None, 0
    for character in metered(characters(text)):
        point = code_point(character)
        if not (0 <= point < 8 * len(spaces) and spaces[point >> 3] >> (point & 7) & 1):
            start = at if start is None else start
        elif start is not None:
            stop = at + len(character) - 1
            yield text[start:stop], start, stop
            start = None
        at += len(character)
    if start is not None:
        yield text[start:], start, at


@private_op(
    "TFText>WhitespaceTokenizeWithOffsetsV2",
    inputs=["input_values: string", "input_config: string"],
    outputs=[
        *("output_tokens: string", "output_row_splits: int64"),
        *("output_start_offsets: int32", "output_end_offsets: int32"),
    ],
    traits=TOKENIZING,
)
class WhitespaceTokenize(Op):
    def infer(self, texts: Spec, spaces: Spec) -> list[Shape]:
        texts.require_rank(1, "the texts")
        spaces.item("the set of spaces")
        return [ANY_LENGTH, splits_shape(texts), ANY_LENGTH, ANY_LENGTH]

    def run(self, texts: Array, spaces: Array) -> list[Array]:
        rows = map(partial(split_at_spaces, spaces.item()), flat(texts))
        splits, tokens, starts, ends = as_columns(rows, *TOKEN_KINDS)
        return [tokens, splits, starts, ends]


_ON_CODE_POINTS: dict[str, Any] = {
    "inputs": ["input_values: int32", "input_splits: Tsplits"],
    "outputs": [
        *("output_values: int32", "output_values_inner_splits: Tsplits"),
        *("output_offset_starts: int64", "output_offset_limits: int64"),
        "output_outer_splits: Tsplits",
    ],
    "traits": Trait.IRREGULAR,
}


@private_op("WhitespaceTokenizeWithOffsets", attrs=[SPLITS_TYPE], **_ON_CODE_POINTS)
class SplitCodePoints(Op):
    keep_whitespace = False

    def kinds(self, points: Array, is_space: Array) -> Array:
        """A token ends where these change."""
        return is_space

    def infer(self, points: Spec, splits: Spec) -> list[Shape]:
        points.require_rank(1, "the code points")
        row_count(splits)
        return [ANY_LENGTH, ANY_LENGTH, ANY_LENGTH, ANY_LENGTH, splits.shape]

    def run(self, points: Array, splits: Array) -> list[Array]:
        check_splits(splits, len(points))
        is_space, columns = flags_at(points) & Flag.SPACE != 0, steps_within(np.diff(splits))
        kinds = self.kinds(points, is_space)
        groups = np.cumsum((columns == 0) | (kinds != np.roll(kinds, 1)))
        kept = np.flatnonzero(~is_space | self.keep_whitespace)
        inner = np.flatnonzero(np.diff(groups[kept], prepend=-1, append=-2))[: len(kept) + 1]
        firsts, lasts = kept[inner[:-1]], kept[inner[1:] - 1]
        outer = np.searchsorted(firsts, splits)
        return [points[kept], inner, columns[firsts], columns[lasts] + 1, outer]


@private_op(
    "UnicodeScriptTokenizeWithOffsets",
    attrs=[SPLITS_TYPE, "keep_whitespace: bool = False"],
    **_ON_CODE_POINTS,
)
class SplitAtScripts(SplitCodePoints):
    keep_whitespace: bool

    def kinds(self, points: Array, is_space: Array) -> Array:
        return 2 * scripts_of(points) + (is_space & self.keep_whitespace)


@private_op(
    "TFText>ByteSplitWithOffsets",
    inputs=["input_values: string"],
    outputs=[
        *("output_bytes: uint8", "output_row_splits: int64"),
        *("output_start_offsets: int32", "output_end_offsets: int32"),
    ],
)
class ByteSplit(Op):
    def infer(self, texts: Spec) -> list[Shape]:
        texts.require_rank(1, "the texts")
        return [ANY_LENGTH, splits_shape(texts), ANY_LENGTH, ANY_LENGTH]

    def run(self, texts: Array) -> list[Array]:
        lengths = np.fromiter(map(len, flat(texts)), np.int64, texts.size)
        require_memory(8 * int(lengths.sum()))
        starts = steps_within(lengths)
        octets = np.frombuffer(b"".join(flat(texts)), np.uint8)
        return [octets, splits_of(lengths), starts, starts + 1]


def _pieces(text: bytes, starts: list[int], ends: list[int]) -> Iterator[tuple[bytes]]:
    for start, end in zip(starts, ends):
        if not 0 <= start <= end <= len(text):
            raise InvalidArgumentError(f"bytes {start} to {end} are not within {quoted(text)}")
        yield (text[start:end],)


@private_op(
    "TFText>ByteSplitByOffsets",
    inputs=[
        *("input_values: string", "input_start_offsets: int32", "input_end_offsets: int32"),
        "input_row_splits: int64",
    ],
    outputs=["output_values: string", "output_row_splits: int64"],
)
class ByteSplitByOffsets(Op):
    def infer(self, texts: Spec, starts: Spec, ends: Spec, splits: Spec) -> list[Shape]:
        shapes.merge(texts.shape, (row_count(splits),), "the numbers of texts and of rows")
        count = shapes.merge(starts.require_rank(1, "the starts"), ends.shape, "starts and ends")
        return [count, splits.shape]

    def run(self, texts: Array, starts: Array, ends: Array, splits: Array) -> list[Array]:
        require_memory(int((ends.astype(np.int64) - starts).sum()), "the text of its result")
        rows = map(_pieces, flat(texts), rows_of(starts, splits), rows_of(ends, splits))
        return as_columns(rows, object)[::-1]


def _split_or_merge(text: bytes, cuts: list[bool], *, cuts_at_spaces: bool) -> Iterable[Token]:
    """`cuts` says for each character whether it starts a token. Spaces are left out."""
    found = _BY_FIRST_BYTE.findall(text)
    if len(found) > len(cuts):
        raise InvalidArgumentError(f"{len(cuts)} labels are too few for {quoted(text)}")
    tokens: list[tuple[bytearray, list[int]]] = []
    at, follows_space = 0, False
    for character, is_cut in metered(zip(found, cuts)):
        is_space = Flag.SPACE in flags_of(characters(character)[0])
        if not is_space:
            if is_cut or not tokens or (follows_space and cuts_at_spaces):
                tokens.append((bytearray(), [at, at]))
            tokens[-1][0].extend(character)
            tokens[-1][1][1] = at + len(character)
        at, follows_space = at + len(character), is_space
    return ((bytes(token), start, end) for token, (start, end) in tokens)


def _labelled_tokens(texts: Array, cuts: Iterable[list[bool]], cuts_at_spaces: bool) -> list[Array]:
    rows = map(partial(_split_or_merge, cuts_at_spaces=cuts_at_spaces), flat(texts), cuts)
    splits, tokens, starts, ends = as_columns(rows, *TOKEN_KINDS)
    return [tokens, splits, starts, ends]


@private_op(
    "SplitMergeTokenizeWithOffsets",
    inputs=["input_values: string", "labels: int32", "row_splits: int32"],
    outputs=[
        *("output_values: string", "output_row_splits: int64"),
        *("start_values: int64", "limit_values: int64"),
    ],
    attrs=["force_split_at_break_character: bool = True"],
)
class SplitMergeTokenize(Op):
    force_split_at_break_character: bool

    def infer(self, texts: Spec, labels: Spec, splits: Spec) -> list[Shape]:
        shapes.merge(texts.shape, (row_count(splits),), "the numbers of texts and of rows")
        labels.require_rank(1, "the labels")
        return [ANY_LENGTH, splits.shape, ANY_LENGTH, ANY_LENGTH]

    def run(self, texts: Array, labels: Array, splits: Array) -> list[Array]:
        cuts = rows_of(labels == 0, splits)
        return _labelled_tokens(texts, cuts, self.force_split_at_break_character)


@private_op(
    "TokenizerFromLogits",
    inputs=["strings: string", "logits: float32", "force_split_at_break_character: bool"],
    outputs=[
        *("output_values: string", "row_splits: int64"),
        *("start_values: int64", "limit_values: int64"),
    ],
)
class TokenizeFromLogits(Op):
    def infer(self, texts: Spec, logits: Spec, cuts_at_spaces: Spec) -> list[Shape]:
        wanted = (*texts.require_rank(1, "the texts"), None, 2)
        shapes.merge(wanted, logits.shape, "the wanted and real shapes of the logits")
        cuts_at_spaces.item("force_split_at_break_character")
        return [ANY_LENGTH, splits_shape(texts), ANY_LENGTH, ANY_LENGTH]

    def run(self, texts: Array, logits: Array, cuts_at_spaces: Array) -> list[Array]:
        cuts = (logits[..., 0] > logits[..., 1]).tolist()
        return _labelled_tokens(texts, cuts, cuts_at_spaces.item())
