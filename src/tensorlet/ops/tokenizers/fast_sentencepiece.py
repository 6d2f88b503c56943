"""The unigram tokenizer that TensorFlow Text has for phones. It needs no SentencePiece library.

It works on bytes and treats spaces in its own way, so its tokens can differ from the library's.
"""

import re
from array import array
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import UnimplementedError
from tensorlet.core.limits import check_deadline, require_memory
from tensorlet.core.registry import private_op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.formats.text_models import (
    SPACE_MARK,
    SPACES,
    UnigramEncoder,
    damaged,
    read_unigram_decoder,
    read_unigram_encoder,
)
from tensorlet.ops.ragged.partitions import row_count, splits_of
from tensorlet.ops.text.arrays import flat, joined_rows, strings
from tensorlet.ops.tokenizers.rows import (
    ANY_LENGTH,
    SPLITS_TYPE,
    TOKENIZING,
    WithModel,
    metered,
    require_ids,
    rows_of,
    splits_shape,
)
from tensorlet.ops.tokenizers.sentencepiece import TOKEN_TYPE, TOKENIZING_INPUTS

_SPACE = re.compile(b"[%b]" % SPACES)
_SEVERAL_SPACES = re.compile(b"[%b]{2,}" % SPACES)
_UP_TO_NUL = re.compile(rb"[^\0]*")


def _replaced(model: UnigramEncoder, text: bytes) -> bytes:
    result, at = bytearray(), 0
    while at < len(text):
        check_deadline()
        end, place = max(model.replaced.prefixes(text, at), default=(0, None))
        if place is None:
            result.append(text[at])
        elif place < len(model.replacements):
            result += _UP_TO_NUL.match(model.replacements.array.data, place)[0]  # type: ignore[index]
            require_memory(len(result), "the normalised text")
        else:
            raise damaged("a replacement lies outside it")
        at = end or at + 1
    return bytes(result)


def _normalized(model: UnigramEncoder, text: bytes) -> bytes:
    text = _replaced(model, b" " + text if text and model.adds_space else text)
    if model.squeezes_spaces:
        text = _SEVERAL_SPACES.sub(b" ", text)
        text = text[:-1] if text and text[-1] in SPACES else text
    return _SPACE.sub(SPACE_MARK, text) if model.escapes_spaces else text


def _best_ids(model: UnigramEncoder, text: bytes) -> list[int]:
    """By Viterbi's algorithm in float32, last id first. A run of unknown bytes is one token."""
    scores, rounded = array("f", bytes(4 * len(text) + 4)), array("f", [0])
    ids, starts = [-1] * (len(text) + 1), [-1] * (len(text) + 1)

    def offer(end: int, score: float, number: int, start: int) -> None:
        rounded[0] = score
        if starts[end] < 0 or scores[end] < rounded[0]:
            scores[end], ids[end], starts[end] = rounded[0], number, start

    for at in metered(range(len(text))):
        if at and starts[at] < 0:
            continue
        if model.unknown_id >= 0:
            start = starts[at] if ids[at] == model.unknown_id else at
            offer(at + 1, scores[at] + model.unknown_score, model.unknown_id, start)
        for end, number in model.pieces.prefixes(text, at):
            if number >= len(model.scores):
                raise damaged("a piece has no score")
            offer(end, scores[at] + model.scores.items[number], number, at)
    found, at = [], len(text)
    while starts[at] >= 0:
        found.append(ids[at] + (model.id_offset if ids[at] != model.unknown_id else 0))
        at = starts[at]
    return found


@private_op(
    "TFText>FastSentencepieceTokenize",
    inputs=["sp_model: uint8", *TOKENIZING_INPUTS],
    outputs=["output_values: out_type", "output_splits: Tsplits"],
    attrs=[TOKEN_TYPE, "Tsplits: {int32, int64} = 'int32'"],
    traits=TOKENIZING,
)
class FastSentencepieceTokenize(WithModel):
    """It never samples, whatever `nbest_size` and `alpha` are."""

    out_type: DType

    def infer(self, model: Spec, texts: Spec, *options: Spec) -> list[Shape]:
        for flag in options[2:]:
            flag.item("each of add_bos, add_eos and reverse")
        return [ANY_LENGTH, splits_shape(texts)]

    def run(self, data: Array, texts: Array, *options: Any) -> list[Array]:
        if self.out_type is not dtypes.int32:
            raise UnimplementedError("it gives only ids, as it does in TensorFlow Text")
        model = self.model(data, read_unigram_encoder)
        adds_start, adds_end, reverses = (flag.item() for flag in options[2:])
        first, last = [model.start_id] * adds_start, [model.end_id] * adds_end
        rows = [
            last + _best_ids(model, _normalized(model, x)) + first for x in metered(flat(texts))
        ]
        rows = rows if reverses else [row[::-1] for row in rows]
        return [joined_rows(rows, np.int64), splits_of([*map(len, rows)])]


@private_op(
    "TFText>FastSentencepieceDetokenize",
    inputs=["sp_model: uint8", "input_values: int32", "input_splits: Tsplits"],
    outputs=["output: string"],
    attrs=[SPLITS_TYPE],
)
class FastSentencepieceDetokenize(WithModel):
    def infer(self, model: Spec, ids: Spec, splits: Spec) -> Shape:
        ids.require_rank(1, "the ids")
        return (row_count(splits),)

    def run(self, data: Array, ids: Array, splits: Array) -> Array:
        offset, pieces, drops_space = self.model(data, read_unigram_decoder)
        require_ids(ids, len(pieces), offset)
        require_memory(sum(len(pieces[i - offset]) for i in flat(ids)), "the text of its result")

        def text(row: list[int]) -> bytes:
            parts = [pieces[i - offset].partition(b"\0")[0] for i in row]
            if parts and drops_space:
                parts[0] = parts[0].removeprefix(b" ")
            return b"".join(parts)

        return strings([*map(text, rows_of(ids, splits))])
