"""The rules of the parsers: of `Example` and `SequenceExample` records, CSV and numbers."""

from collections.abc import Sequence
from typing import Any

from tensorlet.backends.cpu.dynamic.array_rules import regrouped
from tensorlet.backends.cpu.dynamic.script import Operand
from tensorlet.backends.cpu.dynamic.sparse_rules import VECTOR, as_sparse
from tensorlet.backends.cpu.dynamic.translation import (
    FLOATS,
    INTEGERS,
    Translation,
    form_of,
    require,
    result_form,
    rule,
    scalar_of,
    value_of,
)
from tensorlet.backends.cpu.kernels.dynamic import examples, movement, numbers, ragged, tables
from tensorlet.backends.cpu.kernels.dynamic.routine import Form
from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType
from tensorlet.core.shapes import is_static
from tensorlet.graph.operation import Operation, Output

_NOTES = Form(dtypes.int64, 3)

Keys = Sequence[Sequence[bytes]]
"""Those of the sparse, the dense and the ragged features."""


class _Notes:
    """Where some features are in each record."""

    def __init__(self, t: Translation, notes: Operand, keys: Sequence[bytes]) -> None:
        self._t, self._notes = t, notes
        self._rows = {key: row for row, key in enumerate(keys)}

    @classmethod
    def scan(cls, t: Translation, records: Operand, groups: Keys, part: str) -> "_Notes":
        keys = list(dict.fromkeys(key for group in groups for key in group))
        require(all(key == key.decode(errors="ignore").encode() for key in keys))
        names = t.constant(keys, dtypes.string)
        inputs = [records, t.one(tables.index_keys, [names], VECTOR), names]
        return cls(t, t.one(examples.scan, inputs, _NOTES, part=part), keys)

    def _of(self, key: bytes) -> list[Operand]:
        return [self._notes, self._t.constant(self._rows[key])]

    def ragged(self, key: bytes, dtype: DType, splits: DType = dtypes.int64) -> list[Operand]:
        forms = [Form(dtype, 1), Form(splits, 1)]
        return self._t.call(examples.ragged_feature, self._of(key), forms)

    def dense(self, key: bytes, dims: Any, default: Operand) -> Operand:
        t, form = self._t, Form(default.dtype, len(dims) + 1)
        if is_static(dims):
            return t.one(examples.dense_feature, [*self._of(key), default, t.constant(dims)], form)
        inputs = [*self.ragged(key, default.dtype), default, t.constant(dims[1:])]
        return t.one(examples.padded_feature, inputs, form)

    def steps(
        self, key: bytes, splits: DType = dtypes.int64, *, is_required: bool = False
    ) -> tuple["_Notes", Operand, Operand]:
        """The steps of a feature list as records, their splits, and how many each record has."""
        forms = [_NOTES, Form(splits, 1), VECTOR]
        notes, *rows = self._t.call(examples.steps, self._of(key), forms, is_required=is_required)
        return _Notes(self._t, notes, [key]), rows[0], rows[1]


def _by_part(features: Sequence[Sequence[Operand]]) -> list[Operand]:
    return [y for part in zip(*features) for y in part]


def _ragged_kinds(op: Operation, prefix: str) -> list[Sequence[DType]]:
    return [op.attrs.get(f"{prefix}ragged_{part}_types", ()) for part in ("value", "split")]


def _features(
    t: Translation, op: Operation, x: Output, keys: Keys, defaults: list[Output], prefix: str = ""
) -> list[Operand]:
    notes = _Notes.scan(t, t[x], keys, examples.CONTEXT if prefix else examples.FEATURES)
    kinds = op.attrs[f"{prefix}sparse_types"]
    sparse = [as_sparse(t, *notes.ragged(*pair)) for pair in zip(keys[0], kinds)]
    shapes = [shape.dims for shape in op.attrs[f"{prefix}dense_shapes"]]
    dense = [notes.dense(*triple) for triple in zip(keys[1], shapes, t.of(*defaults))]
    rows = [notes.ragged(*triple) for triple in zip(keys[2], *_ragged_kinds(op, prefix))]
    if not t[x].rank:
        require(not rows)
        dense = [regrouped(t, y, list(range(1, y.rank))) for y in dense]
        sparse = [[_last(t, indices), values, _last(t, shape)] for indices, values, shape in sparse]
    return [*_by_part(sparse), *dense, *_by_part(rows)]


def _last(t: Translation, pairs: Operand) -> Operand:
    return t.one(movement.gather, [pairs, t.constant([1])], pairs.form, axis=pairs.rank - 1)


def _feature_lists(
    t: Translation, op: Operation, x: Output, keys: Keys, may_be_missing: list[bool]
) -> list[Operand]:
    notes, attrs = _Notes.scan(t, t[x], keys, examples.FEATURE_LISTS), op.attrs
    sparse, dense, rows = [], [], []
    for key, dtype in zip(keys[0], attrs["feature_list_sparse_types"]):
        steps, outer, _ = notes.steps(key)
        values, inner = steps.ragged(key, dtype)
        sparse.append(as_sparse(t, values, outer, inner))
    kinds = attrs["feature_list_dense_types"], attrs["feature_list_dense_shapes"], may_be_missing
    for key, dtype, shape, is_optional in zip(keys[1], *kinds):
        require(all(shape.dims))
        steps, outer, lengths = notes.steps(key, is_required=not is_optional)
        values = steps.dense(key, shape.dims, t.constant([], dtype))
        padding = t.constant(b"" if dtype is dtypes.string else 0, dtype)
        inputs, form = [t.constant(-1), values, padding, outer], Form(dtype, values.rank + 1)
        dense.append([t.one(ragged.to_dense, inputs, form, level=0), lengths])
    for key, dtype, splits in zip(keys[2], *_ragged_kinds(op, "feature_list_")):
        steps, outer, _ = notes.steps(key, splits)
        values, inner = steps.ragged(key, dtype, splits)
        rows.append([values, outer, inner])
    return [*_by_part(sparse), *_by_part(dense), *_by_part(rows)]


def _lists_of(tensors: Sequence[Output]) -> list[list[Any]]:
    return [value_of(x).ravel().tolist() for x in tensors]


@rule("ParseExample")
def _parse_example(t: Translation, op: Operation, x: Output, names: Output, *rest: Any) -> Any:
    *keys, defaults = rest
    require(names.spec.size == 0)
    return _features(t, op, x, [*(list(map(scalar_of, group)) for group in keys), []], defaults)


@rule("ParseExampleV2")
def _parse_example_v2(t: Translation, op: Operation, x: Output, names: Output, *rest: Any) -> Any:
    *keys, defaults = rest
    require(names.spec.size == 0)
    return _features(t, op, x, _lists_of(keys), defaults)


@rule("ParseSingleExample")
def _parse_single_example(t: Translation, op: Operation, x: Output, defaults: list[Output]) -> Any:
    return _features(t, op, x, [op.attrs["sparse_keys"], op.attrs["dense_keys"], []], defaults)


@rule("ParseSequenceExampleV2")
def _parse_sequences(t: Translation, op: Operation, x: Output, names: Output, *rest: Any) -> Any:
    require(names.spec.size == 0 and t[x].rank == 1)
    *keys, may_be_missing = _lists_of(rest[:-1])
    context = _features(t, op, x, keys[:3], rest[-1], "context_")
    return [*context, *_feature_lists(t, op, x, keys[3:], may_be_missing)]


def _powers(t: Translation) -> Operand:
    return t.constant(numbers.POWERS_OF_TEN, dtypes.float64)


@rule("StringToNumber")
def _to_number(t: Translation, op: Operation, x: Output) -> Operand:
    require(result_form(op).dtype in (*INTEGERS, *FLOATS))
    return t.one(numbers.to_number, [t[x], _powers(t)], result_form(op))


@rule("DecodeCSV")
def _decode_csv(t: Translation, op: Operation, x: Output, defaults: list[Output]) -> list[Operand]:
    attrs, (delimiter,) = op.attrs, op.attrs["field_delim"]
    require(not attrs["select_cols"] and delimiter not in b'"\r\n')
    inputs, form = [t[x], t.constant([len(defaults), delimiter])], Form(x.dtype, t[x].rank + 1)
    fields = t.one(numbers.csv_fields, inputs, form, has_quotes=bool(attrs["use_quote_delim"]))
    blank, powers = t.constant(attrs["na_value"], dtypes.string), _powers(t)
    return [
        t.one(numbers.csv_column, [fields, t.constant(i), blank, t[default], powers], form_of(y))
        for i, (default, y) in enumerate(zip(defaults, op.outputs))
    ]
