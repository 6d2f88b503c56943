"""Feature crosses: for each row of a batch, every way to take one value from each column."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from tensorlet.core import dtypes, shapes
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.limits import require_memory
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Dim, Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait
from tensorlet.ops.ragged.partitions import check_splits, splits_of
from tensorlet.ops.text.arrays import (
    flat,
    map_strings,
    row_positions,
    strings,
)
from tensorlet.ops.text.hashes import combine_fingerprints, fingerprint64, fingerprints, siphash

_SEPARATOR = b"_X_"


class _Column(NamedTuple):
    values: Array
    splits: Array
    is_dense: bool = False


def _sparse_column(indices: Array, values: Array, shape: Array) -> _Column:
    rows = indices[:, 0]
    if shape[0] < 0 or np.count_nonzero(rows[1:] < rows[:-1]) or (len(rows) and rows[0] < 0):
        raise InvalidArgumentError("the rows of a sparse input must be in order, from 0 up")
    require_memory(8 * int(shape[0]), "the splits of its rows")
    return _Column(values, rows.searchsorted(np.arange(shape[0] + 1)))


def _dense_column(values: Array) -> _Column:
    return _Column(values.ravel(), np.arange(len(values) + 1) * values.shape[1], is_dense=True)


def _ragged_column(values: Array, splits: Array) -> _Column:
    if splits.size == 0:
        raise InvalidArgumentError("the splits of a ragged input are empty")
    check_splits(splits, len(values), may_be_empty=True)
    return _Column(values, splits.astype(np.int64))


def _check_columns(
    indices: list[Spec], values: list[Spec], dense_shapes: list[Spec], dense: list[Spec]
) -> Dim:
    """The batch size, as far as it is known."""
    shapes.merge_dims(len(indices), len(values), "the numbers of sparse indices and values")
    batch: Dim = None
    for index, value, shape in zip(indices, values, dense_shapes):
        count, rank = index.require_rank(2, "sparse indices")
        shapes.merge_dims(rank, 2, "the rank of a sparse input and 2")
        shapes.merge(value.shape, (count,), "the numbers of sparse values and indices")
        shapes.merge(shape.shape, (2,), "the rank of a sparse input and 2")
    for matrix in dense:
        batch = shapes.merge_dims(batch, matrix.require_rank(2, "a dense input")[0], "the batches")
    return batch


def _combinations(columns: Sequence[_Column]) -> tuple[Array, list[Array]]:
    """The number of crosses in each row; and for each column, which value each cross takes."""
    if not columns:
        return np.zeros(0, np.int64), []
    lengths = [column.splits[1:] - column.splits[:-1] for column in columns]
    for other in lengths:
        shapes.merge_dims(len(lengths[0]), len(other), "the batch sizes of the inputs")
    total = reduce(np.multiply, lengths[1:], lengths[0].astype(np.float64)).sum()
    if total >= 2**62:
        raise InvalidArgumentError("there are too many crosses to count")
    require_memory(16 * int(total))
    counts = reduce(np.multiply, lengths)
    rows, remaining = row_positions(counts).T
    picks = []
    for column, length in zip(reversed(columns), reversed(lengths)):
        remaining, position = np.divmod(remaining, length[rows])
        picks.append(column.splits[rows] + position)
    return counts, picks[::-1]


def _joined(columns: Sequence[_Column], picks: list[Array], separator: bytes) -> Array:
    texts = [
        x if x.dtype.hasobject else map_strings(b"%d".__mod__, x)
        for x in (column.values for column in columns)
    ]
    parts = (flat(text[pick]) for text, pick in zip(texts, picks))
    return strings(list(map(separator.join, zip(*parts))))


def _codes(column: _Column) -> Array:
    """A string counts as its fingerprint, an integer as itself."""
    if column.values.dtype.hasobject:
        return fingerprints(column.values)
    return column.values.astype(np.uint64)


def _bucketed(hashes: Sequence[Array], num_buckets: int) -> Array:
    if not hashes:
        return np.zeros(0, np.int64)
    modulus = num_buckets if num_buckets > 0 else dtypes.int64.max
    return reduce(combine_fingerprints, hashes) % np.uint64(modulus)


class _KeyedCross(Op):
    """The base of the ops that either join the values or hash them, starting from a key."""

    hashed_output: bool
    num_buckets: int
    hash_key: int

    def crossed(self, columns: Sequence[_Column], dtype: DType) -> tuple[Array, Array]:
        counts, picks = _combinations(columns)
        if dtype is dtypes.string:
            return counts, _joined(columns, picks, _SEPARATOR)
        start = np.full(counts.sum(), self.hash_key % 2**64, np.uint64)
        codes = [_codes(column)[pick] for column, pick in zip(columns, picks)]
        return counts, _bucketed([start, *codes], self.num_buckets)


class _SparseCross(Op):
    cross: Callable[..., tuple[Array, Array]]

    def infer(self, *inputs: Any) -> list[Shape]:
        _check_columns(*inputs[:4])
        return [(None, 2), (None,), (2,)]

    def run(
        self,
        indices: list[Array],
        values: list[Array],
        dense_shapes: list[Array],
        dense: list[Array],
        *options: Array,
    ) -> list[Array]:
        columns = [*map(_sparse_column, indices, values, dense_shapes), *map(_dense_column, dense)]
        counts, crosses = self.cross(columns, *options)
        return [row_positions(counts), crosses, np.array([len(counts), counts.max(initial=0)])]


@op("SparseCross", traits=Trait.IRREGULAR)
class SparseCross(_SparseCross, _KeyedCross):
    out_type: DType
    ignored = ("internal_type",)

    def cross(self, columns: list[_Column]) -> tuple[Array, Array]:
        return self.crossed(columns, self.out_type)


@op("SparseCrossV2", traits=Trait.IRREGULAR)
class SparseCrossV2(_SparseCross):
    def cross(self, columns: list[_Column], separator: Array) -> tuple[Array, Array]:
        Spec(dtypes.string, separator.shape).require_rank(0, "the separator")
        counts, picks = _combinations(columns)
        return counts, _joined(columns, picks, separator.item())


@op("SparseCrossHashed", traits=Trait.IRREGULAR)
class SparseCrossHashed(_SparseCross):
    def cross(
        self, columns: list[_Column], num_buckets: Array, is_strong: Array, salt: Array
    ) -> tuple[Array, Array]:
        if salt.size != 2:
            raise InvalidArgumentError(f"the salt must have 2 items, but has {salt.size}")
        hash_bytes = partial(siphash, tuple(flat(salt))) if is_strong else fingerprint64

        def codes(column: _Column) -> Array:
            values = column.values
            if not values.dtype.hasobject:
                if column.is_dense and not is_strong:
                    return values.astype(np.uint64)
                # TensorFlow hashes only the low four bytes of an integer.
                values = strings([low.tobytes() for low in values.astype("<u4")])
            return map_strings(hash_bytes, values, np.uint64)

        counts, picks = _combinations(columns)
        hashes = [codes(column)[pick] for column, pick in zip(columns, picks)]
        return counts, _bucketed(hashes, num_buckets.item())


@op("RaggedCross", traits=Trait.IRREGULAR)
class RaggedCross(_KeyedCross):
    input_order: bytes
    out_values_type: DType

    def infer(self, ragged: list[Spec], splits: list[Spec], *others: list[Spec]) -> list[Shape]:
        batch = _check_columns(*others)
        shapes.merge_dims(len(ragged), len(splits), "the numbers of ragged values and splits")
        for vector in (*ragged, *splits):
            vector.require_rank(1, "the values and splits of a ragged input")
        wanted = b"D" * len(others[3]) + b"R" * len(ragged) + b"S" * len(others[0])
        if bytes(sorted(self.input_order)) != wanted:
            raise InvalidArgumentError(
                f"input_order {self.input_order!r} must be an ordering of {wanted!r}"
            )
        return [(None,), (None if batch is None else batch + 1,)]

    def run(self, ragged: list[Array], splits: list[Array], *others: list[Array]) -> list[Array]:
        *sparse, dense = others
        sources = {
            "R": map(_ragged_column, ragged, splits),
            "S": map(_sparse_column, *sparse),
            "D": map(_dense_column, dense),
        }
        columns = [next(sources[kind]) for kind in self.input_order.decode()]
        counts, crosses = self.crossed(columns, self.out_values_type)
        return [crosses, splits_of(counts)]
