"""TFRecord files. The features of each `Example` are its columns."""

import contextlib
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tensorlet.batch.places import Place
from tensorlet.batch.schema import ColumnTypes, Types
from tensorlet.batch.sources.base import PIECE_BYTES, Reading, Rows, Source, Survey
from tensorlet.core import proto
from tensorlet.core.errors import Error
from tensorlet.formats.records import salvage_records

_ITEM_TYPES = {"float_list": pa.float32(), "int64_list": pa.int64(), "bytes_list": pa.binary()}


class RecordSource(Source):
    """Reading the pieces in their order takes one pass through the file."""

    unit = "record"
    has_wholes = True

    def __init__(self, path: Place, reading: Reading) -> None:
        super().__init__(path, reading)
        self._cursor: Any = None
        self._position = 0

    def merged(self, found: ColumnTypes) -> Types:
        return found.merged(wraps_scalars=True)

    def _records(self) -> Iterator[bytes | Error]:
        return salvage_records(self.path)  # type: ignore[arg-type]

    def _pieces(self, most_rows: int) -> Iterator[list[bytes | Error]]:
        piece, size = [], 0
        for record in self._records():
            piece.append(record)
            size += 0 if isinstance(record, Error) else len(record)
            if len(piece) == most_rows or size >= PIECE_BYTES:
                yield piece
                piece, size = [], 0
        if piece:
            yield piece

    def survey(self, most_rows: int) -> Survey:
        survey = Survey()
        for piece in self._pieces(most_rows):
            survey.piece_rows.append(len(piece))
            for name, lists in _features(piece, {}).items():
                survey.found.add(name, _narrowest_type(lists), lists)
        return survey

    def read(self, start: int, count: int, survey: Survey) -> Rows:
        if self._cursor is None or start < self._position:
            self._cursor, self._position = self._records(), 0
        skipped, self._position = start - self._position, start + count
        records = list(islice(self._cursor, skipped, skipped + count))
        faults: dict[int, str] = {}
        features = _features(records, faults)
        columns = {name: _column(x, survey.job_types[name]) for name, x in features.items()}
        places = range(start + 1, start + count + 1)
        table = pa.table(columns if survey.job_types else {"record": places})
        return Rows(table, places, faults, exact=features, wholes=records)

    def close(self) -> None:
        if self._cursor is not None:
            self._cursor.close()
            self._cursor = None


def _features(items: Sequence[bytes | Error], faults: dict[int, str]) -> dict[str, pa.Array]:
    """A list for each record. A record that is no Example has none: a model may still take it."""
    columns: dict[str, dict[str, list[Any]]] = {}
    for index, record in enumerate(items):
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
    if pa.types.is_list(kind):
        return lists
    return pc.list_element(pc.if_else(pc.equal(pc.list_value_length(lists), 0), None, lists), 0)
