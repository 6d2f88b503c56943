"""Between spans of text and the BOISE tags of its tokens: begin, outside, inside, single, end."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.registry import Op, private_op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.ops.ragged.partitions import row_count
from tensorlet.ops.tokenizers.rows import ANY_LENGTH, as_columns, rows_of

_Records = list[tuple[Any, ...]]


def _check_shapes(values: tuple[Spec, ...], splits: tuple[Spec, ...]) -> None:
    for x in values:
        x.require_rank(1, "each input")
    if len({*map(row_count, splits)} - {None}) > 1:
        raise InvalidArgumentError("its inputs differ in their numbers of rows")


def _records(values: tuple[Array, ...], splits: tuple[Array, ...]) -> Iterator[_Records]:
    if any((x != splits[0]).any() for x in splits):
        raise InvalidArgumentError("starts, ends and tags must have the same row splits")
    return (list(zip(*fields)) for fields in zip(*map(rows_of, values, splits), strict=True))


def _tags(tokens: _Records, spans: _Records, *, is_strict: bool) -> Iterator[tuple[bytes]]:
    """With `is_strict`, a token that reaches beyond its span's edge is outside."""
    waiting = spans[::-1]
    for start, end in tokens:
        tag = b"O"
        while waiting and end > waiting[-1][0]:
            first, last, kind = waiting[-1]
            if start >= last:
                waiting.pop()
            elif end < last or (start < first and end == last):
                if start > first:
                    tag = b"I-" + kind
                elif start == first or not is_strict:
                    tag = b"B-" + kind
                break
            else:
                waiting.pop()
                if (start, end) == (first, last):
                    tag = b"S-" + kind
                    break
                if start >= first and end != last and is_strict:
                    break
                tag = (b"E-" if start >= first else b"B-") + kind
        yield (tag,)


@private_op(
    "TFText>OffsetsToBoiseTags",
    inputs=[
        *("input_token_begin_offsets: int32", "input_token_end_offsets: int32"),
        *("input_span_begin_offsets: int32", "input_span_end_offsets: int32"),
        "input_span_type: string",
        *("input_token_begin_row_splits: int64", "input_token_end_row_splits: int64"),
        *("input_span_begin_row_splits: int64", "input_span_end_row_splits: int64"),
        *("input_span_type_row_splits: int64", "input_use_strict_boundary_mode: bool"),
    ],
    outputs=["output_boise_tags: string"],
)
class OffsetsToBoiseTags(Op):
    def infer(self, *inputs: Spec) -> Shape:
        _check_shapes(inputs[:5], inputs[5:10])
        inputs[10].item("use_strict_boundary_mode")
        return inputs[0].shape

    def run(self, *inputs: Array) -> Array:
        tokens, spans = _records(inputs[:2], inputs[5:7]), _records(inputs[2:5], inputs[7:10])
        rows = map(partial(_tags, is_strict=inputs[10].item()), tokens, spans)
        return as_columns(rows, object)[1]


def _spans(tokens: _Records) -> Iterator[tuple[int, int, bytes]]:
    """A span needs neither its B nor its E, and its last tag gives its kind."""
    first, last, kind = None, 0, b""
    for start, end, tag in tokens:
        if tag.startswith((b"B-", b"I-", b"E-", b"S-")):
            first, kind = start if first is None else first, tag[2:].partition(b"\0")[0]
        if first is not None and tag.startswith((b"O", b"E-", b"S-")):
            yield first, last if tag.startswith(b"O") else end, kind
            first = None
        last = end
    if first is not None:
        yield first, last, kind


@private_op(
    "TFText>BoiseTagsToOffsets",
    inputs=[
        *("input_token_begin_offsets: int32", "input_token_end_offsets: int32"),
        "input_boise_tags: string",
        *("input_token_begin_row_splits: int64", "input_token_end_row_splits: int64"),
        "input_boise_tags_row_splits: int64",
    ],
    outputs=[
        *("output_span_begin_offsets: int32", "output_span_end_offsets: int32"),
        *("output_span_type: string", "output_row_splits: int64"),
    ],
)
class BoiseTagsToOffsets(Op):
    def infer(self, *inputs: Spec) -> list[Shape]:
        _check_shapes(inputs[:3], inputs[3:])
        return [ANY_LENGTH, ANY_LENGTH, ANY_LENGTH, inputs[3].shape]

    def run(self, *inputs: Array) -> list[Array]:
        rows = map(_spans, _records(inputs[:3], inputs[3:]))
        splits, *columns = as_columns(rows, np.int32, np.int32, object)
        return [*columns, splits]
