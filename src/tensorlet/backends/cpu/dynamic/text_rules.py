"""The rules of the ops on strings and tables."""

from typing import Any

from tensorlet.backends.cpu.dynamic.array_rules import joined_text
from tensorlet.backends.cpu.dynamic.script import Operand
from tensorlet.backends.cpu.dynamic.sparse_rules import VECTOR, as_sparse, checked_splits
from tensorlet.backends.cpu.dynamic.translation import (
    INTEGERS,
    Translation,
    form_of,
    require,
    result_form,
    rule,
    scalar_of,
    value_of,
)
from tensorlet.backends.cpu.kernels.dynamic import (
    hashes,
    matching,
    movement,
    ragged,
    strings,
    tables,
    unicode,
)
from tensorlet.backends.cpu.kernels.dynamic.routine import Form
from tensorlet.core import dtypes
from tensorlet.graph.operation import Operation, Output

_TOKENS = Form(dtypes.string, 1)
_SPACES = b" \t\n\r\v\f"
_LONGEST_SOUGHT = 256
"""A search may compare this much at every place."""
WIDEST_GRAM = 64
_HASHES = {
    "StringToHashBucketFast": "farm",
    "StringToHashBucket": "murmur",
    "StringToHashBucketStrong": "sip",
}


def _members(t: Translation, octets: bytes) -> Operand:
    return t.constant([octet in octets for octet in range(256)], dtypes.bool)


def _text(t: Translation, value: Any) -> Operand:
    return t.constant(value, dtypes.string)


@rule(*_HASHES)
def _hash(t: Translation, op: Operation, x: Output) -> Operand:
    require(op.attrs["num_buckets"] > 0)
    settings = t.constant([op.attrs["num_buckets"], *op.attrs.get("key", ())])
    return t.one(hashes.hash_strings, [t[x], settings], result_form(op), method=_HASHES[op.type])


@rule("LookupTableFindV2")
def _look_up(t: Translation, op: Operation, handle: Output, x: Output, default: Output) -> Operand:
    index, keys, values = t.table(handle)
    require(keys.dtype is x.dtype and t[default].form == (values.dtype, 0))
    form = Form(values.dtype, t[x].rank)
    return t.one(tables.look_up, [index, keys, values, t[x], t[default]], form)


@rule("LookupTableSizeV2")
def _table_size(t: Translation, op: Operation, handle: Output) -> Operand:
    return t.one(movement.size, [t.table(handle)[1]], result_form(op))


@rule("StringLength")
def _length(t: Translation, op: Operation, x: Output) -> Operand:
    in_characters = op.attrs["unit"] != "BYTE"
    return t.one(strings.length, [t[x]], result_form(op), in_characters=in_characters)


@rule("StringStrip")
def _strip(t: Translation, op: Operation, x: Output) -> Operand:
    return t.one(strings.strip, [t[x], _members(t, _SPACES)], result_form(op))


@rule("StringLower", "StringUpper")
def _change_case(t: Translation, op: Operation, x: Output) -> Operand:
    require(not op.attrs["encoding"])
    first = ord("A" if op.type == "StringLower" else "a")
    return t.one(strings.change_case, [t[x]], result_form(op), first_letter=first)


@rule("AsString")
def _as_string(t: Translation, op: Operation, x: Output) -> Operand:
    attrs = op.attrs
    require(x.dtype in INTEGERS and attrs["precision"] < 0 and attrs["width"] < 0)
    require(not (attrs["scientific"] or attrs["shortest"] or attrs["fill"]))
    return t.one(strings.decimal, [t[x]], result_form(op))


@rule("StringJoin")
def _join(t: Translation, op: Operation, parts: list[Output]) -> Operand:
    return joined_text(t, op, op.attrs["separator"], parts)


@rule("UnsortedSegmentJoin")
def _join_segments(t: Translation, op: Operation, x: Output, ids: Output, count: Output) -> Operand:
    require(t[x].rank == t[ids].rank == 1)
    splits = checked_splits(t, t.one(ragged.splits_of_ids, t.of(ids, count), VECTOR), t[x])
    inputs = [_text(t, op.attrs["separator"]), t[x], splits]
    return t.one(strings.join_segments, inputs, result_form(op))


@rule("ReduceJoin")
def _join_rows(t: Translation, op: Operation, x: Output, axes: Output) -> Operand:
    require(t[x].rank and value_of(axes).ravel().tolist() in ([-1], [t[x].rank - 1]))
    return t.one(strings.join_rows, [_text(t, op.attrs["separator"]), t[x]], result_form(op))


@rule("Substr")
def _substring(t: Translation, op: Operation, x: Output, *bounds: Output) -> Operand:
    require(op.attrs["unit"] == "BYTE" and all(t[bound].rank == 0 for bound in bounds))
    return t.one(strings.substring, t.of(x, *bounds), result_form(op))


def pattern_operands(t: Translation, pattern: bytes, **options: Any) -> list[Operand]:
    from tensorlet.backends.cpu.dynamic.patterns import compile_pattern

    arrays = compile_pattern(pattern, **options)
    return [t.constant(array, dtypes.as_dtype(array.dtype)) for array in arrays]


@rule("StaticRegexFullMatch", "RegexFullMatch")
def _full_match(t: Translation, op: Operation, x: Output, *given: Output) -> Operand:
    pattern = pattern_operands(
        t, scalar_of(given[0]) if given else op.attrs["pattern"], is_whole=True
    )
    return t.call(matching.full_match, [t[x], *pattern], [result_form(op), VECTOR])[0]


@rule("StaticRegexReplace", "RegexReplace")
def _replace(t: Translation, op: Operation, x: Output, *given: Output) -> Operand:
    from tensorlet.ops.text.patterns import Replacer

    pattern, new = map(scalar_of, given) if given else (op.attrs["pattern"], op.attrs["rewrite"])
    replacer = Replacer(pattern, new)
    require(replacer.is_well_formed and replacer.has_all_groups)
    groups = [piece if isinstance(piece, int) else -1 for piece in replacer.pieces]
    pieces = [b"" if isinstance(piece, int) else piece for piece in replacer.pieces]
    inputs = [t[x], t.constant(groups), _text(t, pieces)]
    inputs += pattern_operands(t, pattern, marked=frozenset(groups))
    everywhere = bool(op.attrs["replace_global"])
    return t.call(matching.replace, inputs, [result_form(op), VECTOR], everywhere=everywhere)[0]


def _require_plain_utf8(op: Operation, encoding: bytes) -> None:
    require(
        encoding.lower() in (b"utf-8", b"utf8") and 0 <= op.attrs["replacement_char"] < 0x110000
    )


@rule("UnicodeDecode", "UnicodeDecodeWithOffsets")
def _decode(t: Translation, op: Operation, x: Output) -> list[Operand]:
    _require_plain_utf8(op, op.attrs["input_encoding"])
    require(not op.attrs["replace_control_characters"])
    return t.call(unicode.decode, [t[x]], [form_of(y) for y in op.outputs])


@rule("UnicodeEncode")
def _encode(t: Translation, op: Operation, points: Output, splits: Output) -> Operand:
    _require_plain_utf8(op, op.attrs["output_encoding"].encode())
    inputs = [t[points], checked_splits(t, t[splits], t[points])]
    return t.one(unicode.encode, inputs, result_form(op))


@rule("StringSplit")
def _split(t: Translation, op: Operation, x: Output, delimiters: Output) -> list[Operand]:
    if not scalar_of(delimiters):
        return as_sparse(t, *t.call(strings.split_into_bytes, [t[x]], [_TOKENS, VECTOR]))
    return _split_at_class(t, x, scalar_of(delimiters), bool(op.attrs["skip_empty"]))


def _split_at_class(t: Translation, x: Output, gaps: bytes, skip_empty: bool) -> list[Operand]:
    inputs = [t[x], _members(t, gaps)]
    parts = t.call(strings.split_at_class, inputs, [_TOKENS, VECTOR], skip_empty=skip_empty)
    return as_sparse(t, *parts)


@rule("StringSplitV2")
def _split_v2(t: Translation, op: Operation, x: Output, separator: Output) -> list[Operand]:
    most = op.attrs["maxsplit"]
    if not scalar_of(separator):
        require(most < 0)
        return _split_at_class(t, x, _SPACES, True)
    require(len(scalar_of(separator)) <= _LONGEST_SOUGHT)
    inputs = [t[x], _text(t, scalar_of(separator)), t.constant(max(most, -1))]
    return as_sparse(t, *t.call(strings.split_at_separator, inputs, [_TOKENS, VECTOR]))


@rule("StringNGrams")
def _ngrams(t: Translation, op: Operation, tokens: Output, splits: Output) -> list[Operand]:
    attrs = op.attrs
    widths, pad_width = attrs["ngram_widths"], max(attrs["pad_width"], -1)
    require(0 < len(widths) <= WIDEST_GRAM and max(*widths, pad_width) <= WIDEST_GRAM)
    glue = _text(t, [attrs[name] for name in ("separator", "left_pad", "right_pad")])
    inputs = [t[tokens], checked_splits(t, t[splits], t[tokens]), t.constant(widths), glue]
    options = {"pad_width": pad_width, "keeps_short": bool(attrs["preserve_short_sequences"])}
    return t.call(strings.ngrams, inputs, [form_of(y) for y in op.outputs], **options)
