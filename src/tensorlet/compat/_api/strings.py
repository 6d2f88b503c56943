"""The rest of `tf.strings`. Most of it gives ragged tensors."""

from collections.abc import Callable
from typing import Any

import tensorlet as tl
from tensorlet.compat._api.ragged import with_ragged_rank
from tensorlet.core import dtypes
from tensorlet.core.dispatch import convert, raw
from tensorlet.models.objects.ragged import RaggedTensor, as_rows
from tensorlet.models.objects.sparse import SparseTensor

Name = str | None


def _to_pieces(input: Any, cut: Callable[[Any], RaggedTensor]) -> Any:
    """Adds a ragged axis to strings of any shape, given how to do that for a vector."""
    x = input if isinstance(input, RaggedTensor) else convert(input, dtypes.string)
    if x.rank == 0:
        return cut(x[None]).values
    if x.rank in (1, None):
        return cut(x)
    x = with_ragged_rank(x, 1)
    return x.with_values(_to_pieces(x.values, cut))


def split(input: Any, sep: Any = None, maxsplit: int = -1, name: Name = None) -> Any:
    return _to_pieces(input, lambda x: RaggedTensor(*tl.strings.split(x, sep, maxsplit)))


def split_v1(
    input: Any = None,
    sep: Any = None,
    maxsplit: int = -1,
    result_type: str = "SparseTensor",
    source: Any = None,
    name: Name = None,
) -> Any:
    x = as_rows(source if input is None else input)
    pieces = split(x[None] if x.rank == 0 else x, sep, maxsplit)
    return pieces.to_sparse() if result_type == "SparseTensor" else pieces


def string_split(
    source: Any,
    sep: Any = None,
    skip_empty: bool = True,
    delimiter: Any = None,
    result_type: str = "SparseTensor",
    name: Name = None,
) -> Any:
    """TensorFlow 1's, which splits at each of the characters of `sep`."""
    characters = next(item for item in (sep, delimiter, " ") if item is not None)
    pieces = SparseTensor(*raw.StringSplit(source, characters, skip_empty=skip_empty))
    return pieces if result_type == "SparseTensor" else RaggedTensor.from_sparse(pieces)


def bytes_split(input: Any, name: Name = None) -> Any:
    return _to_pieces(input, lambda x: string_split(x, "", False, result_type="RaggedTensor"))


def unicode_decode_with_offsets(
    input: Any,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = 0xFFFD,
    replace_control_characters: bool = False,
    name: Name = None,
) -> tuple[Any, Any]:
    offsets = []

    def decode(x: Any) -> RaggedTensor:
        splits, codes, starts = raw.UnicodeDecodeWithOffsets(
            x,
            input_encoding=input_encoding,
            errors=errors,
            replacement_char=replacement_char,
            replace_control_characters=replace_control_characters,
        )
        offsets.append(starts)
        return RaggedTensor(codes, splits)

    codes = _to_pieces(input, decode)
    is_ragged = isinstance(codes, RaggedTensor)
    return codes, codes.with_flat_values(offsets[0]) if is_ragged else offsets[0]


def unicode_decode(input: Any, input_encoding: str, *args: Any, **kwargs: Any) -> Any:
    return unicode_decode_with_offsets(input, input_encoding, *args, **kwargs)[0]


def unicode_encode(
    input: Any,
    output_encoding: str,
    errors: str = "replace",
    replacement_char: int = 0xFFFD,
    name: Name = None,
) -> Any:
    x = as_rows(input)
    if x.rank == 1:
        return unicode_encode(x[None], output_encoding, errors, replacement_char)[0]
    if x.rank > 2 and not isinstance(x, RaggedTensor):
        rows = tl.reshape(x, [-1, tl.shape(x)[-1]])
        encoded = unicode_encode(rows, output_encoding, errors, replacement_char)
        return tl.reshape(encoded, tl.shape(x)[:-1])
    if x.rank > 2:
        return x.with_values(unicode_encode(x.values, output_encoding, errors, replacement_char))
    x = with_ragged_rank(x, 1)
    attrs = {"errors": errors, "replacement_char": replacement_char}
    return raw.UnicodeEncode(x.values, x.row_splits, output_encoding=output_encoding, **attrs)


def unicode_split_with_offsets(
    input: Any,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = 0xFFFD,
    name: Name = None,
) -> tuple[Any, Any]:
    settings = input_encoding, errors, replacement_char
    codes, offsets = unicode_decode_with_offsets(input, *settings)
    if not isinstance(codes, RaggedTensor):
        return unicode_encode(codes[:, None], *settings), offsets
    return codes.with_flat_values(unicode_encode(codes.flat_values[:, None], *settings)), offsets


def unicode_split(input: Any, input_encoding: str, *args: Any, **kwargs: Any) -> Any:
    return unicode_split_with_offsets(input, input_encoding, *args, **kwargs)[0]


def ngrams(
    data: Any,
    ngram_width: Any,
    separator: str = " ",
    pad_values: Any = None,
    padding_width: int | None = None,
    preserve_short_sequences: bool = False,
    name: Name = None,
) -> Any:
    x = as_rows(data)
    settings = ngram_width, separator, pad_values, padding_width, preserve_short_sequences
    if x.rank == 1:
        return ngrams(with_ragged_rank(x[None], 1), *settings).values
    if not isinstance(x, RaggedTensor):
        return ngrams(with_ragged_rank(x, 1), *settings).to_tensor()
    if x.rank != 2:
        return x.with_values(ngrams(x.values, *settings))
    left, right = pad_values if isinstance(pad_values, list | tuple) else [pad_values or ""] * 2
    values, splits = raw.StringNGrams(
        x.values,
        x.row_splits,
        separator=separator,
        ngram_widths=list(ngram_width) if isinstance(ngram_width, list | tuple) else [ngram_width],
        left_pad=left,
        right_pad=right,
        pad_width=0 if pad_values is None else padding_width or -1,
        preserve_short_sequences=preserve_short_sequences,
    )
    return RaggedTensor(values, splits)


def format(
    template: str, inputs: Any, placeholder: str = "{}", summarize: int = 3, name: Name = None
) -> Any:
    tensors = [convert(x) for x in (inputs if isinstance(inputs, list | tuple) else [inputs])]
    attrs = {"template": template, "placeholder": placeholder, "summarize": summarize}
    return raw.StringFormat(tensors, **attrs, name=name)


def to_hash_bucket(input: Any, num_buckets: int, name: Name = None) -> Any:
    return raw.StringToHashBucket(input, num_buckets=num_buckets, name=name)


def unsorted_segment_join(
    inputs: Any, segment_ids: Any, num_segments: Any, separator: str = "", name: Name = None
) -> Any:
    return raw.UnsortedSegmentJoin(
        inputs, segment_ids, num_segments, separator=separator, name=name
    )
