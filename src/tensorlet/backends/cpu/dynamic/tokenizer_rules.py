"""The rules of TensorFlow Text's ops."""

from collections.abc import Callable
from functools import cache
from typing import TypeVar

import numpy as np

from tensorlet.backends.cpu.dynamic.script import Operand
from tensorlet.backends.cpu.dynamic.sparse_rules import VECTOR, checked_splits
from tensorlet.backends.cpu.dynamic.text_rules import WIDEST_GRAM, pattern_operands
from tensorlet.backends.cpu.dynamic.translation import (
    Translation,
    form_of,
    require,
    rule,
    scalar_of,
    value_of,
)
from tensorlet.backends.cpu.kernels.dynamic import (
    characters,
    strings,
    tokens,
    tries,
    wordpiece,
)
from tensorlet.backends.cpu.kernels.dynamic.characters import BLOCK_BITS, POINT_BITS, Field
from tensorlet.backends.cpu.kernels.dynamic.routine import Form
from tensorlet.core import dtypes
from tensorlet.core.spec import Array
from tensorlet.formats import text_models
from tensorlet.graph.operation import Operation, Output
from tensorlet.ops.text.patterns import compiled
from tensorlet.ops.text.unicode import scripts_of
from tensorlet.ops.tokenizers import normal_forms
from tensorlet.ops.tokenizers.characters import CODE_POINTS, Flag, flags_at, table

_TEXTS = Form(dtypes.string, 1)
_Model = TypeVar("_Model")


def _forms(op: Operation) -> list[Form]:
    return [form_of(y) for y in op.outputs]


def _in_blocks(entries: Array) -> Array:
    """An entry for each code point, as `characters.entry_of` reads them. Equal blocks are one."""
    rows = entries.astype(np.uint32).reshape(-1, 1 << BLOCK_BITS)
    blocks: dict[bytes, int] = {}
    numbers = np.array([blocks.setdefault(row.tobytes(), len(blocks)) for row in rows])
    distinct = np.frombuffer(b"".join(blocks), np.uint32)
    return np.concatenate([len(rows) + (numbers << BLOCK_BITS), distinct])


@cache
def _flags() -> Array:
    return _in_blocks(flags_at(np.arange(CODE_POINTS)))


@cache
def _kinds(by_script: bool, keeps_spaces: bool) -> Array:
    points = np.arange(CODE_POINTS)
    is_space = flags_at(points) & Flag.SPACE != 0
    kinds = 2 * scripts_of(points) + (is_space & keeps_spaces) if by_script else is_space
    return _in_blocks(2 * kinds + (is_space & (not keeps_spaces)))


@cache
def _normal_form(form: str) -> tuple[Array, Array, Array]:
    """The table, parts and pairs of `characters.normalize`."""
    replaced, entries = (
        normal_forms.decompositions(normal_forms.DECOMPOSING[form]),
        np.zeros(CODE_POINTS, np.int64),
    )
    marks, weights = table("weights")
    entries[marks] = weights.astype(np.int64) | 1 << Field.IS_ACTIVE
    points, lengths = np.array([*replaced]), np.array([*map(len, replaced.values())])
    parts = np.frombuffer("".join(replaced.values()).encode("utf-32-le"), "<i4")
    starts, pairs = lengths.cumsum() - lengths, [np.iinfo(np.int64).max]
    changes = starts << Field.START | lengths << Field.LENGTH | 1 << Field.IS_REPLACED
    entries[points] |= changes | 1 << Field.IS_ACTIVE
    if normal_forms.composes(form):
        canonical, wholes = normal_forms.decompositions("NFD"), normal_forms.compositions()
        stable = [x for x in map(ord, wholes.values()) if replaced.get(x) == canonical[x]]
        entries[stable] &= ~(1 << Field.IS_ACTIVE)
        entries[[*map(ord, normal_forms.joiners())]] |= 1 << Field.JOINS | 1 << Field.IS_ACTIVE
        for pair, whole in wholes.items():
            first, second = map(ord, pair)
            pairs.append((first << POINT_BITS | second) << POINT_BITS | ord(whole))
    return _in_blocks(entries), parts, np.sort(pairs)


@rule("CaseFoldUTF8", "NormalizeUTF8")
def _normalize(t: Translation, op: Operation, x: Output) -> Operand:
    form = op.rules.form  # type: ignore[union-attr]
    entries, parts, pairs = _normal_form(form)
    inputs = [t[x], t.constant(entries, dtypes.uint32), t.constant(parts, dtypes.int32)]
    forms, composes = [*_forms(op), VECTOR], normal_forms.composes(form)
    return t.call(characters.normalize, [*inputs, t.constant(pairs)], forms, composes=composes)[0]


@rule("RegexSplitWithOffsets")
def _split_at_pattern(t: Translation, op: Operation, x: Output, *given: Output) -> list[Operand]:
    delimiter, kept = map(scalar_of, given)
    inputs = [t[x], *pattern_operands(t, delimiter, marked=frozenset([1]))]
    require(compiled(delimiter).groups)
    inputs += pattern_operands(t, kept, is_whole=True) if kept else []
    return t.call(tokens.split_at_pattern, inputs, [*_forms(op), VECTOR, VECTOR])[:4]


@rule("TFText>WhitespaceTokenizeWithOffsetsV2")
def _split_at_spaces(t: Translation, op: Operation, x: Output, spaces: Output) -> list[Operand]:
    require(t[spaces].rank == 0)
    return t.call(tokens.split_at_spaces, t.of(x, spaces), _forms(op))


@rule("WhitespaceTokenizeWithOffsets", "UnicodeScriptTokenizeWithOffsets")
def _split_by_kind(t: Translation, op: Operation, x: Output, splits: Output) -> list[Operand]:
    kinds = _kinds("keep_whitespace" in op.attrs, bool(op.attrs.get("keep_whitespace")))
    inputs = [t[x], checked_splits(t, t[splits], t[x]), t.constant(kinds, dtypes.uint32)]
    return t.call(tokens.split_by_kind, inputs, _forms(op))


@rule("WordpieceTokenizeWithOffsets")
def _wordpiece(t: Translation, op: Operation, x: Output, handle: Output) -> list[Operand]:
    attrs, (index, keys, ids) = op.attrs, t.table(handle)
    require(keys.dtype is dtypes.string and ids.dtype is dtypes.int64)
    require(not attrs["split_unknown_characters"])
    names = t.constant([attrs["suffix_indicator"], attrs["unknown_token"]], dtypes.string)
    limits = t.constant([attrs["max_bytes_per_word"], attrs["max_chars_per_token"] or -1])
    inputs, is_named = [t[x], index, keys, ids, names, limits], bool(attrs["use_unknown_token"])
    pieces, rows, *offsets = t.call(wordpiece.by_table, inputs, _forms(op), names_unknown=is_named)
    if attrs["output_row_partition_type"] == "row_lengths":
        rows = t.one(tokens.lengths_of_rows, [rows], VECTOR)
    return [pieces, rows, *offsets]


def _model(t: Translation, x: Output, read: Callable[[Array], _Model]) -> tuple[_Model, Operand]:
    """A constant model, and its bytes, which stay where the graph has them."""
    require(x.op.type == "Const" and x.spec.rank == 1)
    t.sources.append(x)
    return read(value_of(x)), t.argument(Form(dtypes.uint8, 1))


def _spans(t: Translation, *vectors: text_models.Vector) -> Operand:
    return t.constant([[vector.start, len(vector)] for vector in vectors])


@rule("FastWordpieceTokenizeWithOffsets")
def _fast_wordpiece(t: Translation, op: Operation, x: Output, source: Output) -> list[Operand]:
    model, data = _model(t, source, text_models.read_wordpiece)
    settings = model.suffix_root, model.after_punctuation, model.unknown_id, model.most_word_bytes
    inputs = [
        *(t[x], t.constant(_flags(), dtypes.uint32), data),
        _spans(t, model.trie, model.failures, model.pops, model.mark_tokens),
        t.constant(settings),
        t.constant([model.suffix_mark, model.unknown_token], dtypes.string),
    ]
    return t.call(wordpiece.by_trie, inputs, _forms(op), splits_words=model.splits_words)


@rule("FastBertNormalize")
def _fast_normalize(t: Translation, op: Operation, x: Output, source: Output) -> list[Operand]:
    model, data = _model(t, source, text_models.read_normalizer)
    require(model.change_of_nul >= 0)
    tables = [data, _spans(t, model.changes, model.pool), t.constant(model.change_of_nul)]
    texts, wanted = t.one(tries.bert_normalize, [t[x], *tables], _TEXTS), op.attrs["get_offsets"]
    return [texts, *t.call(tries.bert_offsets, [t[x], texts, *tables], [VECTOR] * 2, wanted=wanted)]


@rule("TFText>FastSentencepieceTokenize")
def _unigram(
    t: Translation, op: Operation, source: Output, x: Output, *rest: Output
) -> list[Operand]:
    require(op.attrs["out_type"] is dtypes.int32)
    (model, data), texts = _model(t, source, text_models.read_unigram_encoder), t[x]
    if model.adds_space:
        texts = t.one(tries.prepend_space, [texts], _TEXTS)
    spans = _spans(t, model.replaced, model.replacements)
    texts = t.one(tries.replace_longest, [texts, data, spans], _TEXTS)
    how = {"squeezes": model.squeezes_spaces, "escapes": model.escapes_spaces}
    inputs = [
        *(t.one(tries.tidy_spaces, [texts], _TEXTS, **how), data),
        _spans(t, model.pieces, model.scores),
        t.constant([model.start_id, model.end_id, model.unknown_id, model.id_offset]),
        t.constant(model.unknown_score, dtypes.float32),
    ]
    flags = dict(zip(("adds_start", "adds_end", "reverses"), map(scalar_of, rest[2:])))
    forms = [*_forms(op), Form(dtypes.float32, 1), VECTOR, VECTOR]
    return t.call(tries.unigram_ids, inputs, forms, **flags)[:2]


@rule("TFText>RoundRobinGenerateMasks", "TFText>RoundRobinTrim")
def _trim(
    t: Translation, op: Operation, budget: Output, values: list[Output], splits: list[Output]
) -> list[Operand]:
    require(t[budget].rank == 0 and len(values) <= 8)
    rows = [checked_splits(t, t[edges], t[x]) for edges, x in zip(splits, values)]
    shares = t.call(tokens.round_robin, [t[budget], *rows], [x.form for x in rows])
    if op.type.endswith("Masks"):
        forms = _forms(op)
        return [t.one(tokens.mask_heads, pair, forms[0]) for pair in zip(rows, shares)]
    parts = zip(t.of(*values), rows, shares)
    return [*(t.one(tokens.take_heads, part, part[0].form) for part in parts), *shares]


@rule("TFText>NgramsStringJoin")
def _ngrams(t: Translation, op: Operation, x: Output, nested: list[Output]) -> list[Operand]:
    require(nested and op.attrs["width"] <= WIDEST_GRAM)
    *outer, splits = t.of(*nested)
    glue = t.constant([op.attrs["string_separator"], b"", b""], dtypes.string)
    inputs = [t[x], checked_splits(t, splits, t[x]), t.constant([op.attrs["width"]]), glue]
    grams, inner = t.call(strings.ngrams, inputs, [_TEXTS, VECTOR], pad_width=0, keeps_short=False)
    return [grams, *outer, inner]
