"""The rest of `tf.io`: every kind of feature of an Example, and CSV."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

import tensorlet as tl
from tensorlet.core import dtypes
from tensorlet.core.dispatch import convert, raw
from tensorlet.core.errors import InvalidTypeError, InvalidValueError
from tensorlet.formats import files
from tensorlet.io import FixedLenFeature
from tensorlet.models.objects.ragged import RaggedTensor
from tensorlet.models.objects.sparse import SparseTensor, zero_of

Name = str | None


class VarLenFeature(NamedTuple):
    dtype: Any


class FixedLenSequenceFeature(NamedTuple):
    shape: Sequence[int]
    dtype: Any
    allow_missing: bool = False
    default_value: Any = None


class RaggedFeature(NamedTuple):
    dtype: Any
    value_key: str | None = None
    partitions: Sequence[Any] = ()
    row_splits_dtype: Any = dtypes.int32
    validate: bool = False


class _Features:
    """Features sorted into the three kinds that the parsing ops know."""

    def __init__(self, features: Mapping[str, Any] | None) -> None:
        self.dense: dict[str, Any] = {}
        self.sparse: dict[str, Any] = {}
        self.ragged: dict[str, Any] = {}
        kinds = {
            FixedLenFeature: self.dense,
            FixedLenSequenceFeature: self.dense,
            VarLenFeature: self.sparse,
            RaggedFeature: self.ragged,
        }
        for key, feature in sorted((features or {}).items()):
            if type(feature) not in kinds or getattr(feature, "partitions", None):
                raise InvalidTypeError(f"the feature {key!r} cannot be parsed as {feature!r}")
            kinds[type(feature)][key] = feature

    @property
    def keys(self) -> list[Any]:
        ragged = [feature.value_key or key for key, feature in self.ragged.items()]
        return [convert(list(keys), dtypes.string) for keys in (self.sparse, self.dense, ragged)]

    def attrs(self, prefix: str) -> dict[str, Any]:
        return {
            f"{prefix}sparse_types": [item.dtype for item in self.sparse.values()],
            f"{prefix}ragged_value_types": [item.dtype for item in self.ragged.values()],
            f"{prefix}ragged_split_types": [item.row_splits_dtype for item in self.ragged.values()],
        }

    def dense_shapes(self) -> list[Any]:
        return [
            [*[None] * isinstance(feature, FixedLenSequenceFeature), *_dims(feature)]
            for feature in self.dense.values()
        ]

    def results(self, parts: Sequence[Any], is_batch: bool) -> dict[str, Any]:
        """From an op's results: three lists for the sparse, one for the dense, two for the rest."""
        ragged = map(RaggedTensor, parts[4], parts[5]) if is_batch else parts[4]
        values = *map(SparseTensor, *parts[:3]), *parts[3], *ragged
        return dict(zip([*self.sparse, *self.dense, *self.ragged], values))


def _dims(feature: Any) -> list[int]:
    return list(tl.TensorShape(feature.shape))  # type: ignore[arg-type]


def _default(feature: Any) -> Any:
    dtype = dtypes.as_dtype(feature.dtype)
    if isinstance(feature, FixedLenSequenceFeature):
        value = zero_of(dtype) if feature.default_value is None else feature.default_value
        return convert(value, dtype)
    if feature.default_value is None:
        return convert([], dtype)
    return raw.Reshape(convert(feature.default_value, dtype), np.array(_dims(feature), np.int32))


def parse_example(
    serialized: Any, features: Mapping[str, Any], example_names: Any = None, name: Name = None
) -> dict[str, Any]:
    if not features:
        raise InvalidValueError("name at least one feature")
    wanted, serialized = _Features(features), convert(serialized, dtypes.string)
    parts = raw.ParseExampleV2(
        serialized,
        convert([] if example_names is None else example_names, dtypes.string),
        *wanted.keys,
        list(map(_default, wanted.dense.values())),
        num_sparse=len(wanted.sparse),
        dense_shapes=wanted.dense_shapes(),
        **wanted.attrs(""),
        name=name,
    )
    return wanted.results(parts, serialized.rank != 0)


def parse_single_example(
    serialized: Any, features: Mapping[str, Any], example_names: Any = None, name: Name = None
) -> dict[str, Any]:
    serialized = tl.ensure_shape(convert(serialized, dtypes.string), [])
    return parse_example(serialized, features, example_names, name)


def parse_sequence_example(
    serialized: Any,
    context_features: Mapping[str, Any] | None = None,
    sequence_features: Mapping[str, Any] | None = None,
    example_names: Any = None,
    name: Name = None,
) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
    context, lists = _Features(context_features), _Features(sequence_features)
    serialized = convert(serialized, dtypes.string)
    parts = raw.ParseSequenceExampleV2(
        serialized,
        convert([] if example_names is None else example_names, dtypes.string),
        *context.keys,
        *lists.keys,
        np.array([feature.allow_missing for feature in lists.dense.values()], bool),
        list(map(_default, context.dense.values())),
        Ncontext_sparse=len(context.sparse),
        context_dense_shapes=context.dense_shapes(),
        Nfeature_list_sparse=len(lists.sparse),
        Nfeature_list_dense=len(lists.dense),
        feature_list_dense_types=[feature.dtype for feature in lists.dense.values()],
        feature_list_dense_shapes=list(map(_dims, lists.dense.values())),
        **context.attrs("context_"),
        **lists.attrs("feature_list_"),
    )
    is_batch = serialized.rank != 0
    lengths, values, outer, inner = parts[10:]
    steps = list(map(RaggedTensor, values, inner))
    sequences = lists.results([*parts[6:10], steps, outer], is_batch)
    return context.results(parts, is_batch), sequences, dict(zip(lists.dense, lengths))


def parse_single_sequence_example(
    serialized: Any,
    context_features: Mapping[str, Any] | None = None,
    sequence_features: Mapping[str, Any] | None = None,
    example_name: Any = None,
    name: Name = None,
) -> tuple[dict[str, Any], dict[str, Any]]:
    serialized = tl.ensure_shape(convert(serialized, dtypes.string), [])
    return parse_sequence_example(serialized, context_features, sequence_features)[:2]


def as_default(default: Any) -> Any:
    """A CSV column's default, for which a dtype means that it has none."""
    return convert([], default) if isinstance(default, dtypes.DType) else convert(default)


def decode_csv(
    records: Any,
    record_defaults: Sequence[Any],
    field_delim: str = ",",
    use_quote_delim: bool = True,
    na_value: str = "",
    select_cols: Sequence[int] | None = None,
    name: Name = None,
) -> Any:
    attrs = {"field_delim": field_delim, "use_quote_delim": use_quote_delim, "na_value": na_value}
    defaults = list(map(as_default, record_defaults))
    return raw.DecodeCSV(records, defaults, **attrs, select_cols=select_cols, name=name)


def is_jpeg(contents: Any, name: Name = None) -> Any:
    return raw.Equal(raw.Substr(contents, 0, 3), b"\xff\xd8\xff", name=name)


def serialize_sparse(
    sp_input: SparseTensor, out_type: Any = dtypes.string, name: Name = None
) -> Any:
    return raw.SerializeSparse(*sp_input.components, out_type=out_type, name=name)


def serialize_many_sparse(
    sp_input: SparseTensor, out_type: Any = dtypes.string, name: Name = None
) -> Any:
    return raw.SerializeManySparse(*sp_input.components, out_type=out_type, name=name)


def deserialize_many_sparse(serialized_sparse: Any, dtype: Any, rank: Any = None) -> SparseTensor:
    return SparseTensor(*raw.DeserializeManySparse(serialized_sparse, dtype=dtype))


class TFRecordCompressionType:
    NONE, ZLIB, GZIP = "", "ZLIB", "GZIP"


class TFRecordOptions(str):
    """The name of a compression. The other settings change only a file's size."""

    def __new__(cls, compression_type: str | None = None, *tuning: Any, **more: Any) -> Any:
        return super().__new__(cls, compression_type or "")

    @property
    def compression_type(self) -> str:
        return str(self)


def write_graph(graph_or_graph_def: Any, logdir: Any, name: str, as_text: bool = True) -> str:
    is_graph = hasattr(graph_or_graph_def, "as_graph_def")
    graph_def = graph_or_graph_def.as_graph_def() if is_graph else graph_or_graph_def
    path = files.as_path(logdir) / name
    with files.reporting(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    with files.write_whole(path) as file:
        file.write(str(graph_def).encode() if as_text else graph_def.SerializeToString())
    return str(path)


def parse_example_v1(
    serialized: Any, features: Mapping[str, Any], name: Name = None, example_names: Any = None
) -> dict[str, Any]:
    return parse_example(serialized, features, example_names, name)
