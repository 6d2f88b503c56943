"""TFRecord files. The features of each `Example` are its columns."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tensorlet.batch.sources import base
from tensorlet.batch.sources.base import Item, Rows, SequentialSource, Survey
from tensorlet.core import proto
from tensorlet.core.errors import Error
from tensorlet.formats.records import salvage_records

_ITEM_TYPES = {"float_list": pa.float32(), "int64_list": pa.int64(), "bytes_list": pa.binary()}


class RecordSource(SequentialSource):
    unit = "record"
    has_wholes = True
    wraps_scalars = True

    def items(self) -> Iterator[Item]:
        for number, record in enumerate(salvage_records(self.path), start=1):
            yield number, 0 if isinstance(record, Error) else len(record), record

    def survey(self, most_rows: int) -> Survey:
        survey = Survey()
        for piece in self.pieces(most_rows):
            survey.piece_rows.append(len(piece))
            for name, lists in _features(piece, {}).items():
                base.merge_types(survey.types, [(name, _narrowest_type(lists))], wraps_scalars=True)
        return survey

    def read(self, start: int, count: int, survey: Survey) -> Rows:
        items = self.take(start, count)
        faults: dict[int, str] = {}
        features = _features(items, faults)
        columns = {
            name: _column(features[name], kind) if name in features else pa.nulls(count, kind)
            for name, kind in survey.types.items()
        }
        places = [number for number, _, _ in items]
        records = [record for _, _, record in items]
        table = pa.table(columns or {"record": places})
        return Rows(table, places, faults, exact=features, wholes=records)


def _features(items: Sequence[Item], faults: dict[int, str]) -> dict[str, pa.Array]:
    """A list for each record. A record that is no Example has none: a model may still take it."""
    columns: dict[str, dict[str, list[Any]]] = {}
    for index, (_, _, record) in enumerate(items):
        if isinstance(record, Error):
            faults[index] = record.message
            continue
        try:
            features = proto.coerce(proto.Example, record).features.feature
        except Error:
            continue
        for name, feature in features.items():
            if kind := feature.WhichOneof("kind"):
                kinds = columns.setdefault(name, {})
                if kind not in kinds:
                    kinds[kind] = [None] * len(items)
                kinds[kind][index] = getattr(feature, kind).value[:]
    return {name: _commonest(name, columns[name], faults) for name in sorted(columns)}


def _commonest(name: str, kinds: dict[str, list[Any]], faults: dict[int, str]) -> pa.Array:
    usual = min(kinds, key=lambda kind: kinds[kind].count(None))
    for kind in kinds.keys() - {usual}:
        for index, values in enumerate(kinds[kind]):
            if values:
                faults.setdefault(index, f"feature {name!r} is a {kind}, but elsewhere a {usual}")
    return pa.array(kinds[usual], pa.list_(_ITEM_TYPES[usual]))


def _narrowest_type(lists: pa.Array) -> pa.DataType:
    """Single values lose their lists, and bytes that are text become text."""
    kind = lists.type.value_type
    if kind == pa.binary():
        with contextlib.suppress(pa.ArrowInvalid):
            kind = lists.flatten().cast(pa.string()).type
    return pa.list_(kind) if pc.max(pc.list_value_length(lists)).as_py() > 1 else kind


def _column(lists: pa.Array, kind: pa.DataType) -> pa.Array:
    if not pa.types.is_list(kind):
        lists = pa.array([x[0] if x else None for x in lists.to_pylist()], lists.type.value_type)
    try:
        return lists.cast(kind, safe=lists.type in (pa.binary(), pa.list_(pa.binary())))
    except pa.ArrowException:  # Another piece has a different kind under this name.
        return pa.nulls(len(lists), kind)
