"""The parsers of `Example` and `SequenceExample` records, in all their versions."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tensorlet.core import dtypes, proto, shapes
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Dims, Shape, TensorShape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait
from tensorlet.ops.text.arrays import flat
from tensorlet.ops.text.binary import parse_message
from tensorlet.ops.text.features import FeatureColumn, SequenceColumn

Types = tuple[DType, ...]
Keys = Sequence[bytes]

_NO_NAMES = np.empty(0, object)


def _parse_records(message_type: Any, serialized: Array) -> list[Any]:
    return [parse_message(message_type, data) for data in flat(serialized)]


def _by_part(results: Sequence[Sequence[Array]]) -> list[Array]:
    """The first part of every feature, then the second, as the ops list their outputs."""
    return [item for part in zip(*results) for item in part]


def _unbatch_sparse(parts: Sequence[Array]) -> list[Array]:
    indices, values, shape = parts
    return [indices[:, 1:], values, shape[1:]]


def _keys(tensors: Iterable[Array]) -> list[bytes]:
    return [key.item() for key in tensors]


def _batch_of(serialized: Spec, names: Spec | None = None) -> Shape:
    """The batch dimensions: one or none."""
    if (serialized.rank or 0) > 1:
        found = shapes.describe(serialized.shape)
        raise InvalidArgumentError(f"the records must be a scalar or a vector, not {found}")
    if names is not None and names.size:
        shapes.merge_dims(names.size, serialized.size, "the numbers of names and of records")
    return serialized.shape


def _after(batch: Shape, dims: Dims) -> Shape:
    return None if batch is None else batch + dims


def _splits_shape(batch: Shape) -> Shape:
    return (batch[0] + 1 if batch and batch[0] is not None else None,)


@dataclass(frozen=True)
class _Layout:
    """The dtypes and shapes of the features that an op is to read from one map of a record."""

    sparse_types: Types
    dense_types: Types
    dense_shapes: tuple[TensorShape, ...]
    ragged_types: Types = ()

    def __post_init__(self) -> None:
        counts = len(self.dense_types), len(self.dense_shapes)
        shapes.merge_dims(*counts, "the numbers of dense dtypes and of dense shapes")
        for shape in self.dense_shapes:
            if shape.dims is None or None in shape.dims[1:]:
                raise InvalidArgumentError(
                    f"only a dense feature's first length may be unknown, but a shape is {shape}"
                )

    @property
    def dense_dims(self) -> list[Any]:
        return [shape.dims for shape in self.dense_shapes]

    def require_static(self) -> "_Layout":
        for shape in self.dense_shapes:
            if not shape.is_fully_defined():
                raise InvalidArgumentError(f"the dense shape {shape} must be fully known")
        return self

    def check_key_counts(self, sparse: int | None, dense: int | None, ragged: int | None) -> None:
        wanted = {"sparse": self.sparse_types, "dense": self.dense_types}
        wanted["ragged"] = self.ragged_types
        for count, (kind, types) in zip((sparse, dense, ragged), wanted.items()):
            shapes.merge_dims(count, len(types), f"the numbers of {kind} keys and of their dtypes")

    def sparse_shapes(self, batch: Shape, inner_rank: int) -> list[Shape]:
        rank = None if batch is None else len(batch) + inner_rank
        parts: list[Any] = [(None, rank), (None,), (rank,)]
        if batch is not None:
            parts[2] = Spec.of_items(dtypes.int64, (*batch, *[None] * inner_rank))
        return [shape for shape in parts for _ in self.sparse_types]

    def infer_features(self, batch: Shape, defaults: Sequence[Spec]) -> list[Shape]:
        for index, (dims, default) in enumerate(zip(self.dense_dims, defaults)):
            if None in dims:
                shapes.merge_dims(default.size, 1, f"the size of padding value {index} and 1")
            elif default.size:
                shapes.merge(default.shape, dims, f"the shapes of default {index} and its feature")
        dense = [_after(batch, dims) for dims in self.dense_dims]
        ragged = [shape for shape in ((None,), _splits_shape(batch)) for _ in self.ragged_types]
        return self.sparse_shapes(batch, 1) + dense + ragged

    def infer_sequences(self, batch: Shape, *, with_lengths: bool = True) -> list[Shape]:
        dense = [_after(batch, (None, *dims)) for dims in self.dense_dims]
        lengths = [batch] * len(dense) if with_lengths else []
        parts = (None,), _splits_shape(batch), (None,)
        ragged = [shape for shape in parts for _ in self.ragged_types]
        return self.sparse_shapes(batch, 2) + dense + lengths + ragged

    def _columns(self, kind: Any, maps: list[Any], names: Array, keys: Sequence[Keys]) -> list[Any]:
        all_types = self.sparse_types, self.dense_types, self.ragged_types
        return [
            [kind(key, dtype, maps, names) for key, dtype in zip(group, types, strict=True)]
            for group, types in zip(keys, all_types)
        ]

    def read_features(
        self,
        maps: list[Any],
        names: Array,
        keys: Sequence[Keys],
        defaults: Sequence[Array],
        *,
        is_batch: bool,
    ) -> list[Array]:
        """`keys` has those of the sparse, the dense and the ragged features."""
        sparse, dense, ragged = self._columns(FeatureColumn, maps, names, keys)
        sparse = [column.sparse() for column in sparse]
        dense = [c.dense(dims, value) for c, dims, value in zip(dense, self.dense_dims, defaults)]
        ragged = [column.ragged() for column in ragged]
        if not is_batch:
            sparse, dense = list(map(_unbatch_sparse, sparse)), [x[0, ...] for x in dense]
            ragged = [(values, splits[:0]) for values, splits in ragged]
        return _by_part(sparse) + dense + _by_part(ragged)

    def read_sequences(
        self,
        maps: list[Any],
        names: Array,
        keys: Sequence[Keys],
        may_be_missing: Sequence[bool],
        *,
        is_batch: bool,
    ) -> list[Array]:
        sparse, dense, ragged = self._columns(SequenceColumn, maps, names, keys)
        sparse = [column.sparse() for column in sparse]
        options = zip(dense, self.dense_dims, may_be_missing, strict=True)
        dense = [column.dense(dims, is_optional) for column, dims, is_optional in options]
        if not is_batch:
            sparse = list(map(_unbatch_sparse, sparse))
            dense = [[x[0, ...] for x in parts] for parts in dense]
        return _by_part(sparse) + _by_part(dense) + _by_part([c.ragged() for c in ragged])


class _ExampleParser(Op):
    sparse_types: Types
    Tdense: Types
    dense_shapes: tuple[TensorShape, ...]
    ragged_value_types: Types = ()

    def __post_init__(self) -> None:
        self.layout = _Layout(
            self.sparse_types, self.Tdense, self.dense_shapes, self.ragged_value_types
        )

    def parse(
        self, serialized: Array, names: Array, keys: Sequence[Keys], defaults: Sequence[Array]
    ) -> list[Array]:
        maps = [record.features.feature for record in _parse_records(proto.Example, serialized)]
        return self.layout.read_features(maps, names, keys, defaults, is_batch=serialized.ndim > 0)


@op("ParseExample", traits=Trait.IRREGULAR)
class ParseExample(_ExampleParser):
    def infer(
        self,
        serialized: Spec,
        names: Spec,
        sparse_keys: list[Spec],
        dense_keys: list[Spec],
        defaults: list[Spec],
    ) -> list[Shape]:
        batch = serialized.require_rank(1, "the records")
        _batch_of(serialized, names)
        self.layout.check_key_counts(len(sparse_keys), len(dense_keys), 0)
        return self.layout.infer_features(batch, defaults)

    def run(
        self,
        serialized: Array,
        names: Array,
        sparse_keys: list[Array],
        dense_keys: list[Array],
        defaults: list[Array],
    ) -> list[Array]:
        return self.parse(serialized, names, (_keys(sparse_keys), _keys(dense_keys), ()), defaults)


@op("ParseExampleV2", traits=Trait.IRREGULAR)
class ParseExampleV2(_ExampleParser):
    num_sparse: int

    def infer(self, serialized: Spec, names: Spec, *keys_and_defaults: Any) -> list[Shape]:
        *keys, defaults = keys_and_defaults
        self.layout.check_key_counts(*(group.size for group in keys))
        return self.layout.infer_features(_batch_of(serialized, names), defaults)

    def run(self, serialized: Array, names: Array, *keys_and_defaults: Any) -> list[Array]:
        *keys, defaults = keys_and_defaults
        return self.parse(serialized, names, [flat(group) for group in keys], defaults)


@op("ParseSingleExample", traits=Trait.IRREGULAR)
class ParseSingleExample(_ExampleParser):
    num_sparse: int
    sparse_keys: Keys
    dense_keys: Keys

    def infer(self, serialized: Spec, defaults: list[Spec]) -> list[Shape]:
        self.layout.check_key_counts(len(self.sparse_keys), len(self.dense_keys), 0)
        return self.layout.infer_features(serialized.require_rank(0, "the record"), defaults)

    def run(self, serialized: Array, defaults: list[Array]) -> list[Array]:
        return self.parse(serialized, _NO_NAMES, (self.sparse_keys, self.dense_keys, ()), defaults)


class _SequenceParser(Op):
    context_sparse_types: Types
    Tcontext_dense: Types
    context_dense_shapes: tuple[TensorShape, ...]
    context_ragged_value_types: Types = ()
    feature_list_sparse_types: Types
    feature_list_dense_types: Types
    feature_list_dense_shapes: tuple[TensorShape, ...]
    feature_list_ragged_value_types: Types = ()

    # These repeat the lengths of the lists of dtypes.
    ignored = ("Ncontext_sparse", "Ncontext_dense", "Nfeature_list_sparse", "Nfeature_list_dense")

    def __post_init__(self) -> None:
        self.context = _Layout(
            self.context_sparse_types,
            self.Tcontext_dense,
            self.context_dense_shapes,
            self.context_ragged_value_types,
        ).require_static()
        self.lists = _Layout(
            self.feature_list_sparse_types,
            self.feature_list_dense_types,
            self.feature_list_dense_shapes,
            self.feature_list_ragged_value_types,
        ).require_static()

    def parse(
        self,
        serialized: Array,
        names: Array,
        keys: Sequence[Keys],
        may_be_missing: Sequence[bool],
        defaults: Sequence[Array],
    ) -> list[Array]:
        """`keys` has three groups for the context, then three for the feature lists."""
        records, is_batch = _parse_records(proto.SequenceExample, serialized), serialized.ndim > 0
        contexts = [record.context.feature for record in records]
        lists = [record.feature_lists.feature_list for record in records]
        return [
            *self.context.read_features(contexts, names, keys[:3], defaults, is_batch=is_batch),
            *self.lists.read_sequences(lists, names, keys[3:], may_be_missing, is_batch=is_batch),
        ]


@op("ParseSequenceExampleV2", traits=Trait.IRREGULAR)
class ParseSequenceExampleV2(_SequenceParser):
    def infer(self, serialized: Spec, names: Spec, *others: Any) -> list[Shape]:
        *keys, may_be_missing, defaults = others
        self.context.check_key_counts(*(group.size for group in keys[:3]))
        self.lists.check_key_counts(*(group.size for group in keys[3:]))
        self.lists.check_key_counts(None, may_be_missing.size, None)
        batch = _batch_of(serialized, names)
        return self.context.infer_features(batch, defaults) + self.lists.infer_sequences(batch)

    def run(self, serialized: Array, names: Array, *others: Any) -> list[Array]:
        *keys, may_be_missing, defaults = others
        return self.parse(serialized, names, list(map(flat, keys)), flat(may_be_missing), defaults)


@op("ParseSequenceExample")
class ParseSequenceExample(_SequenceParser):
    context_sparse_keys: Keys
    context_dense_keys: Keys
    feature_list_sparse_keys: Keys
    feature_list_dense_keys: Keys
    feature_list_dense_missing_assumed_empty: Keys

    def infer(self, serialized: Spec, names: Spec, defaults: list[Spec]) -> list[Shape]:
        batch = _batch_of(serialized, names)
        return self.context.infer_features(batch, defaults) + self.lists.infer_sequences(batch)

    def run(self, serialized: Array, names: Array, defaults: list[Array]) -> list[Array]:
        dense_keys = self.feature_list_dense_keys
        keys: list[Keys] = [self.context_sparse_keys, self.context_dense_keys, ()]
        keys += [self.feature_list_sparse_keys, dense_keys, ()]
        optional = [key in self.feature_list_dense_missing_assumed_empty for key in dense_keys]
        return self.parse(serialized, names, keys, optional, defaults)


@op("ParseSingleSequenceExample")
class ParseSingleSequenceExample(_SequenceParser):
    def infer(self, serialized: Spec, optional_keys: Spec, *others: Any) -> list[Shape]:
        *_, defaults, _name = others
        batch = serialized.require_rank(0, "the record")
        sequences = self.lists.infer_sequences(batch, with_lengths=False)
        return self.context.infer_features(batch, defaults) + sequences

    def run(self, serialized: Array, optional_keys: Array, *others: Any) -> list[Array]:
        *key_tensors, defaults, name = others
        context_sparse, context_dense, sparse, dense = map(_keys, key_tensors)
        keys: list[Keys] = [context_sparse, context_dense, (), sparse, dense, ()]
        optional = [key in flat(optional_keys) for key in dense]
        results = self.parse(serialized, name, keys, optional, defaults)
        return results[: len(results) - len(dense)]  # This version gives no lengths.
