"""Ops that make, fill and read look-up tables."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tensorlet.core import dtypes, shapes
from tensorlet.core.context import KernelContext
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import FailedPreconditionError, InvalidArgumentError
from tensorlet.core.registry import Op, op
from tensorlet.core.resources import box
from tensorlet.core.shapes import Shape, TensorShape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait
from tensorlet.ops.state.handles import ANONYMOUS, NamedResource, reference_handle, resolve
from tensorlet.ops.state.hash_tables import DenseTable, MutableTable, StaticTable, Table
from tensorlet.ops.state.vocabularies import Vocabulary


def _forms(name: str) -> tuple[str, ...]:
    return name, f"{name}V2", f"Anonymous{name}"


class _TableHandle(NamedResource):
    key_dtype: DType
    value_dtype: DType
    value_shape: TensorShape = TensorShape([])

    # The anonymous forms have neither attr.
    container = b""
    shared_name = ANONYMOUS
    ignored = ("use_node_name_sharing",)  # A table with no shared name goes by its node's anyway.

    create: Callable[..., Table]

    @property
    def gives_reference(self) -> bool:
        return not self.op_type.endswith("V2") and not self.op_type.startswith("Anonymous")

    @property
    def value_dims(self) -> tuple[int, ...]:
        dims = self.value_shape.dims
        if not shapes.is_static(dims) or len(dims) > 1:
            raise InvalidArgumentError(f"values must be scalars or vectors, not {self.value_shape}")
        return dims

    def infer(self, *reserved_keys: Spec) -> Spec:
        key = Spec(self.key_dtype, reserved_keys[0].shape if reserved_keys else ())
        held = key, Spec(self.value_dtype, self.value_dims)
        if self.gives_reference:
            return Spec(dtypes.string, (2,), handle=held)
        return Spec(dtypes.resource, (), handle=held)

    def run(self, context: KernelContext, *reserved_keys: Array) -> Array:
        table = self.find(context, Table, lambda: self.create(*reserved_keys))
        table.require_dtypes(self.key_dtype, self.value_dtype)
        if self.gives_reference:
            return reference_handle(self.container or b"localhost", table.name.encode(), table)
        return box(table)


@op(*_forms("HashTable"))
class HashTable(_TableHandle):
    def create(self) -> Table:
        return StaticTable(self.resource_name, self.key_dtype, self.value_dtype)


@op(*_forms("MutableHashTable"), *_forms("MutableHashTableOfTensors"))
class MutableHashTable(_TableHandle):
    def create(self) -> Table:
        return MutableTable(self.resource_name, self.key_dtype, self.value_dtype, self.value_dims)


@op(*_forms("MutableDenseHashTable"))
class MutableDenseHashTable(_TableHandle):
    initial_num_buckets: int
    max_load_factor: float
    is_handle = False  # It has inputs.

    def create(self, *reserved_keys: Array) -> Table:
        shape, count = reserved_keys[0].shape, self.initial_num_buckets
        shapes.merge(shape, reserved_keys[-1].shape, "the shapes of the empty and deleted keys")
        if len(shape) > 1 or shape == (0,):
            raise InvalidArgumentError(f"keys must be scalars or vectors, not {list(shape)}")
        if count < 4 or count.bit_count() != 1:
            raise InvalidArgumentError(f"the buckets must number 4, 8, 16 or so on, not {count}")
        if not 0 < self.max_load_factor < 1:
            raise InvalidArgumentError(f"max_load_factor {self.max_load_factor} is not in (0, 1)")
        table = self.resource_name, self.key_dtype, self.value_dtype, self.value_dims
        return DenseTable(table, reserved_keys, count, self.max_load_factor)


def _table(handle: Array, key_dtype: DType, value_dtype: DType | None = None) -> Table:
    table = resolve(handle, Table)
    table.require_dtypes(key_dtype, value_dtype)
    return table


@op("LookupTableFind", "LookupTableFindV2", traits=Trait.IRREGULAR)
class LookupTableFind(Op):
    Tin: DType
    Tout: DType
    differentiable = False

    def infer(self, handle: Spec, keys: Spec, default: Spec) -> Shape:
        if not handle.handle or len(handle.handle) != 2:
            return None
        key, value = handle.handle
        if keys.shape is None or key.rank is None or value.shape is None:
            return None
        return keys.shape[: len(keys.shape) - key.rank] + value.shape

    def run(self, handle: Array, keys: Array, default: Array) -> Array:
        return _table(handle, self.Tin, self.Tout).find(keys, default)


class _TableUpdate(Op):
    Tin: DType
    Tout: DType

    def infer(self, handle: Spec, *contents: Spec) -> None:
        return None


@op("LookupTableInsert", "LookupTableInsertV2")
class LookupTableInsert(_TableUpdate):
    def run(self, handle: Array, keys: Array, values: Array) -> None:
        _table(handle, self.Tin, self.Tout).insert(keys, values)


@op("LookupTableImport", "LookupTableImportV2")
class LookupTableImport(_TableUpdate):
    def run(self, handle: Array, keys: Array, values: Array) -> None:
        _table(handle, self.Tin, self.Tout).load(keys, values)


@op("LookupTableRemoveV2")
class LookupTableRemove(_TableUpdate):
    def run(self, handle: Array, keys: Array) -> None:
        _table(handle, self.Tin).remove(keys)


@op("LookupTableSize", "LookupTableSizeV2")
class LookupTableSize(Op):
    differentiable = False

    def infer(self, handle: Spec) -> Shape:
        return ()

    def run(self, handle: Array) -> int:
        return len(resolve(handle, Table))


@op("LookupTableExport", "LookupTableExportV2")
class LookupTableExport(Op):
    Tkeys: DType
    Tvalues: DType
    differentiable = False

    def infer(self, handle: Spec) -> list[Shape]:
        return [None, None]

    def run(self, handle: Array) -> list[Array]:
        return _table(handle, self.Tkeys, self.Tvalues).export()


@op("InitializeTable", "InitializeTableV2")
class InitializeTable(Op):
    Tkey: DType
    Tval: DType

    def infer(self, handle: Spec, keys: Spec, values: Spec) -> None:
        shapes.merge(keys.require_rank(1, "the keys"), values.shape, "the keys' and values' shapes")

    def run(self, handle: Array, keys: Array, values: Array) -> None:
        table = resolve(handle, StaticTable)
        table.require_dtypes(self.Tkey, self.Tval)
        table.load(keys, values)


@op("InitializeTableFromTextFile", "InitializeTableFromTextFileV2")
class InitializeTableFromTextFile(Op):
    key_index: int
    value_index: int
    vocab_size: int
    delimiter: bytes
    offset: int
    needs_context = True

    def infer(self, handle: Spec, filename: Spec) -> None:
        filename.require_rank(0, "the file name")
        if len(self.delimiter) != 1:
            raise InvalidArgumentError(f"the delimiter must be one byte, not {self.delimiter!r}")

    def run(self, context: KernelContext, handle: Array, filename: Array) -> None:
        table = resolve(handle, StaticTable)
        vocabulary = Vocabulary(context, filename.item(), self.vocab_size)
        keys = vocabulary.column(self.key_index, table.key_dtype, self.delimiter, self.offset)
        values = vocabulary.column(self.value_index, table.value_dtype, self.delimiter, self.offset)
        try:
            table.load(keys, values)
        except FailedPreconditionError as error:
            # Several nodes may fill one shared table; the first of them wins.
            if not table.is_initialized:
                raise error.within(vocabulary.name) from None


@op("GenerateVocabRemapping")
class GenerateVocabRemapping(Op):
    new_vocab_offset: int
    num_new_vocab: int
    old_vocab_size: int
    needs_context = True

    def infer(self, new_file: Spec, old_file: Spec) -> list[Shape]:
        new_file.require_rank(0, "the new file's name")
        old_file.require_rank(0, "the old file's name")
        return [(self.num_new_vocab,), ()]

    def run(self, context: KernelContext, new_file: Array, old_file: Array) -> list[Any]:
        new = Vocabulary(context, new_file.item(), self.new_vocab_offset + self.num_new_vocab)
        old = Vocabulary(context, old_file.item(), self.old_vocab_size)
        table = StaticTable(old.name, dtypes.string, dtypes.int64)
        table.load(np.array(old.lines, object), np.arange(len(old.lines)))
        rows = table.find(np.array(new.lines[self.new_vocab_offset :], object), np.array(-1))
        return [rows, np.count_nonzero(rows >= 0)]
