"""Turns the features of parsed `Example` records into tensors."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorlet.core import dtypes, shapes
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.shapes import Dims
from tensorlet.core.spec import Array
from tensorlet.ops.ragged.partitions import splits_of
from tensorlet.ops.text.arrays import (
    flat,
    joined_rows,
    quoted,
    row_positions,
    sparse_rows,
)

_LIST_FIELDS = {
    dtypes.float32: "float_list",
    dtypes.int64: "int64_list",
    dtypes.string: "bytes_list",
}

Values = Sequence[Any]


class Column:
    """One named feature, or feature list, across a batch of records."""

    def __init__(self, key: bytes, dtype: DType, maps: Sequence[Any], names: Array) -> None:
        self.key = key
        self.dtype = dtype
        self.names = names
        self.field = _LIST_FIELDS[dtype]
        name = key.decode(errors="backslashreplace")
        self.entries = [entries.get(name) for entries in maps]

    def fault(self, record: int, problem: str) -> InvalidArgumentError:
        name = f" ({quoted(self.names.flat[record])})" if record < self.names.size else ""
        return InvalidArgumentError(
            f"feature {quoted(self.key)} of record {record}{name} {problem}"
        )

    def values_of(self, feature: Any, record: int) -> Values | None:
        """None for a feature that is absent or has no kind."""
        kind = None if feature is None else feature.WhichOneof("kind")
        if kind is None:
            return None
        if kind != self.field:
            raise self.fault(record, f"must hold {self.dtype.name} values, but is a {kind}")
        return getattr(feature, kind).value[:]

    def padded(self, rows: Sequence[Values], shape: tuple[int, ...], padding: Any) -> Array:
        """Each row as a run of blocks of `shape`, padded to the longest."""
        longest, block = max(map(len, rows), default=0), math.prod(shape)
        result = np.full((len(rows), longest), padding, self.dtype.dtype)
        for index, row in enumerate(rows):
            result[index, : len(row)] = np.array(row, self.dtype.dtype)
        return result.reshape(len(rows), longest // block if block else 0, *shape)


class FeatureColumn(Column):
    def found(self) -> list[Values | None]:
        return [self.values_of(feature, record) for record, feature in enumerate(self.entries)]

    def rows(self) -> list[Values]:
        return [values or () for values in self.found()]

    def sparse(self) -> list[Array]:
        return sparse_rows(self.rows(), self.dtype.dtype)

    def ragged(self) -> list[Array]:
        rows = self.rows()
        return [joined_rows(rows, self.dtype.dtype), splits_of([len(row) for row in rows])]

    def dense(self, shape: Dims, default: Array) -> Array:
        if not shapes.is_static(shape):
            return self._variable_length(tuple(dim or 0 for dim in shape[1:]), default.flat[0])
        size, fallback = math.prod(shape), flat(default)
        rows = []
        for record, values in enumerate(self.found()):
            if values is None:
                if not fallback:
                    raise self.fault(record, "is missing, and has no default")
                values = fallback
            if len(values) != size:
                wanted = shapes.describe(shape)
                raise self.fault(record, f"has {len(values)} values, but its shape is {wanted}")
            rows.append(values)
        return joined_rows(rows, self.dtype.dtype).reshape(len(rows), *shape)

    def _variable_length(self, shape: tuple[int, ...], padding: Any) -> Array:
        rows, block = self.rows(), math.prod(shape)
        for record, row in enumerate(rows):
            if len(row) % block if block else row:
                raise self.fault(record, f"has {len(row)} values, not a multiple of {block}")
        return self.padded(rows, shape, np.array(padding, self.dtype.dtype))


class SequenceColumn(Column):
    def steps(self) -> list[list[Values]]:
        """For each record, the values of each step."""
        return [
            []
            if entry is None
            else [self.values_of(feature, record) or () for feature in entry.feature]
            for record, entry in enumerate(self.entries)
        ]

    def _flattened(self) -> tuple[Array, list[int], list[int]]:
        """All the values, the steps in each record, and the values in each step."""
        records = self.steps()
        steps = [step for record in records for step in record]
        values = joined_rows(steps, self.dtype.dtype)
        return values, [len(record) for record in records], [len(step) for step in steps]

    def sparse(self) -> list[Array]:
        values, step_counts, value_counts = self._flattened()
        steps, columns = row_positions(value_counts).T
        indices = np.column_stack([row_positions(step_counts)[steps], columns])
        shape = [len(step_counts), max(step_counts, default=0), max(value_counts, default=0)]
        return [indices, values, np.array(shape, np.int64)]

    def ragged(self) -> list[Array]:
        values, step_counts, value_counts = self._flattened()
        return [values, splits_of(step_counts), splits_of(value_counts)]

    def dense(self, shape: tuple[int, ...], may_be_missing: bool) -> list[Array]:
        """The padded values, and each record's number of steps."""
        records, size = self.steps(), math.prod(shape)
        for record, steps in enumerate(records):
            if self.entries[record] is None and not may_be_missing:
                raise self.fault(record, "is missing, and is not assumed to be empty")
            for step, values in enumerate(steps):
                if len(values) != size:
                    problem = f"has {len(values)} values at step {step}"
                    raise self.fault(record, f"{problem}, but its shape is {list(shape)}")
        rows = [[value for values in steps for value in values] for steps in records]
        padding = b"" if self.dtype is dtypes.string else 0
        lengths = np.array([len(steps) for steps in records], np.int64)
        return [self.padded(rows, shape, padding), lengths]
