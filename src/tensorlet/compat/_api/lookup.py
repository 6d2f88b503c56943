"""`tf.lookup`."""

import uuid
from typing import Any

import tensorlet as tl
from tensorlet.compat import _default_graph, _functions
from tensorlet.compat._conventions import op_function
from tensorlet.compat._graphs import GraphKeys
from tensorlet.compat._objects.saving import Asset
from tensorlet.compat._objects.tracking import Trackable
from tensorlet.core import dtypes
from tensorlet.core.dispatch import convert, raw
from tensorlet.core.errors import InvalidTypeError, InvalidValueError
from tensorlet.models.objects.ragged import RaggedTensor
from tensorlet.models.objects.sparse import SparseTensor
from tensorlet.models.objects.tensors import as_tensorflow
from tensorlet.ops.state.handles import ANONYMOUS

Name = str | None


class _Initializer(Trackable):
    _key_dtype: Any
    _value_dtype: Any

    @property
    def key_dtype(self) -> dtypes.DType:
        return dtypes.as_dtype(self._key_dtype)

    @property
    def value_dtype(self) -> dtypes.DType:
        return dtypes.as_dtype(self._value_dtype)


class KeyValueTensorInitializer(_Initializer):
    def __init__(
        self,
        keys: Any,
        values: Any,
        key_dtype: Any = None,
        value_dtype: Any = None,
        name: Name = None,
    ) -> None:
        with _default_graph.init_scope():
            self._keys = _lifted(keys, key_dtype)
            self._values = _lifted(values, value_dtype)
        self._key_dtype, self._value_dtype = self._keys.dtype, self._values.dtype

    def initialize(self, table: Any) -> Any:
        return raw.LookupTableImportV2(table.resource_handle, self._keys, self._values)


def _lifted(value: Any, dtype: Any) -> Any:
    return tl.convert_to_tensor(_default_graph.outside_traces(value), dtype)


class TextFileIndex:
    WHOLE_LINE, LINE_NUMBER = -2, -1


class TextFileInitializer(_Initializer):
    def __init__(
        self,
        filename: Any,
        key_dtype: Any,
        key_index: int,
        value_dtype: Any,
        value_index: int,
        vocab_size: int | None = None,
        delimiter: str = "\t",
        name: Name = None,
        value_index_offset: int = 0,
    ) -> None:
        self._filename = filename if hasattr(filename, "asset_path") else Asset(filename)
        self._key_dtype, self._value_dtype = key_dtype, value_dtype
        self._attrs = {"key_index": key_index, "value_index": value_index, "delimiter": delimiter}
        self._attrs |= {"vocab_size": vocab_size, "offset": value_index_offset}

    def initialize(self, table: Any) -> Any:
        path = self._filename.asset_path
        return raw.InitializeTableFromTextFileV2(table.resource_handle, path, **self._attrs)


class DatasetInitializer(_Initializer):
    """It reads the dataset when the table is made, and keeps the pairs for a SavedModel."""

    def __init__(self, dataset: Any) -> None:
        self._keys, self._values = dataset.batch(dtypes.int64.max).get_single_element()
        self._key_dtype, self._value_dtype = self._keys.dtype, self._values.dtype

    initialize = KeyValueTensorInitializer.initialize


class _Lookup(Trackable):
    key_dtype: dtypes.DType

    @op_function
    def lookup(self, keys: Any, *args: Any, name: Name = None, **kwargs: Any) -> Any:
        if isinstance(keys, RaggedTensor | SparseTensor):
            return keys.with_values(self.lookup(keys.values, *args, **kwargs))
        keys = convert(keys, self.key_dtype)
        if keys.dtype is not self.key_dtype:
            raise InvalidTypeError(f"the table's keys are {self.key_dtype}, not {keys.dtype}")
        return self._find(keys, *args, **kwargs)

    def __getitem__(self, keys: Any) -> Any:
        return self.lookup(keys)

    def _find(self, keys: Any) -> Any:
        raise NotImplementedError


class _Table(_Lookup):
    def __init__(self, key_dtype: Any, value_dtype: Any, default_value: Any, name: Name) -> None:
        self.key_dtype, self.value_dtype = map(dtypes.as_dtype, (key_dtype, value_dtype))
        self.name, shared_name = name or "hash_table", f"table_{uuid.uuid4().hex}"
        with _default_graph.init_scope():
            self.default_value = as_tensorflow(_lifted(default_value, self.value_dtype))
            is_eager = _default_graph.executing_eagerly()
            self.resource_handle = self._create(ANONYMOUS if is_eager else shared_name)
        # A SavedModel makes the table again by these two.
        self._create_resource = _functions.Function(lambda: self._create(shared_name), ())
        self._initialize = _functions.Function(lambda: (self._fill(), 1)[1], ())

    def _create(self, shared_name: Any) -> Any:
        types = {"key_dtype": self.key_dtype, "value_dtype": self.value_dtype}
        return raw.HashTableV2(shared_name=shared_name, **types, name=self.name)

    def _fill(self) -> Any:
        return None

    def _find(self, keys: Any, dynamic_default_values: Any = None) -> Any:
        default = self.default_value if dynamic_default_values is None else dynamic_default_values
        values = raw.LookupTableFindV2(
            self.resource_handle, keys, convert(default, self.value_dtype)
        )
        if values.graph is not None:
            values.set_shape(keys.shape + self.default_value.shape)
        return values

    @op_function
    def size(self, name: Name = None) -> Any:
        return raw.LookupTableSizeV2(self.resource_handle, name=name)

    @op_function
    def export(self, name: Name = None) -> tuple[Any, ...]:
        types = {"Tkeys": self.key_dtype, "Tvalues": self.value_dtype}
        return tuple(raw.LookupTableExportV2(self.resource_handle, **types, name=name))


class StaticHashTable(_Table):
    def __init__(
        self,
        initializer: Any,
        default_value: Any,
        name: Name = None,
        experimental_is_anonymous: bool = False,
    ) -> None:
        super().__init__(initializer.key_dtype, initializer.value_dtype, default_value, name)
        self._initializer = initializer
        with _default_graph.init_scope():
            self.initializer = self._fill()
            if not _default_graph.executing_eagerly():
                _default_graph.add_to_collection(GraphKeys.TABLE_INITIALIZERS, self.initializer)

    def _fill(self) -> Any:
        return self._initializer.initialize(self)


class MutableHashTable(_Table):
    def __init__(
        self,
        key_dtype: Any,
        value_dtype: Any,
        default_value: Any,
        name: Name = "MutableHashTable",
        checkpoint: bool = True,
        experimental_is_anonymous: bool = False,
    ) -> None:
        super().__init__(key_dtype, value_dtype, default_value, name)

    def _create(self, shared_name: Any) -> Any:
        attrs = {
            "key_dtype": self.key_dtype,
            "value_dtype": self.value_dtype,
            "shared_name": shared_name,
        }
        if self.default_value.rank == 0:
            return raw.MutableHashTableV2(**attrs)
        return raw.MutableHashTableOfTensorsV2(**attrs, value_shape=self.default_value.shape)

    @op_function
    def insert(self, keys: Any, values: Any, name: Name = None) -> Any:
        pairs = convert(keys, self.key_dtype), convert(values, self.value_dtype)
        return raw.LookupTableInsertV2(self.resource_handle, *pairs, name=name)

    @op_function
    def remove(self, keys: Any, name: Name = None) -> Any:
        return raw.LookupTableRemoveV2(
            self.resource_handle, convert(keys, self.key_dtype), name=name
        )

    insert_or_assign, erase = insert, remove


class StaticVocabularyTable(_Lookup):
    """Keys that it lacks are hashed into buckets, whose ids follow the vocabulary's."""

    value_dtype = dtypes.int64

    def __init__(
        self,
        initializer: Any,
        num_oov_buckets: int,
        lookup_key_dtype: Any = None,
        name: Name = None,
        experimental_is_anonymous: bool = False,
    ) -> None:
        if num_oov_buckets <= 0:
            raise InvalidValueError(f"num_oov_buckets must be positive, not {num_oov_buckets}")
        self._table, self._buckets = StaticHashTable(initializer, -1), num_oov_buckets
        self.key_dtype = dtypes.as_dtype(lookup_key_dtype or initializer.key_dtype)
        self.initializer = self._table.initializer

    @op_function
    def size(self, name: Name = None) -> Any:
        return self._table.size() + self._buckets

    def _find(self, keys: Any) -> Any:
        ids = self._table.lookup(tl.cast(keys, self._table.key_dtype))
        text = keys if keys.dtype is dtypes.string else tl.strings.as_string(keys)
        buckets = tl.strings.to_hash_bucket_fast(text, self._buckets) + self._table.size()
        return tl.where(tl.equal(ids, -1), buckets, ids)
