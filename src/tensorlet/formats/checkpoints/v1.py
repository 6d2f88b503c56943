"""V1 checkpoints: each shard is one table, whose values are slices of tensors as protos."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from tensorlet.core import proto
from tensorlet.core.errors import InvalidArgumentError, UnimplementedError
from tensorlet.formats import files, tensor_proto
from tensorlet.formats.checkpoints.base import Checkpoint, SavedValue, StoredTensor
from tensorlet.formats.checkpoints.slices import Array, Slice
from tensorlet.formats.checkpoints.table import Table, write_table


class CheckpointV1(Checkpoint):
    def __init__(self, prefix: Path, shards: Sequence[Path]) -> None:
        self.prefix = prefix.absolute()
        self.tensors = {}
        self._shards: dict[Path, tuple[files.OpenFile, Table]] = {}
        self._shard_of: dict[tuple[str, Slice | None], Path] = {}
        for path in shards:
            with files.parsing(path):
                self._add_shard(path.absolute())
        self.tensors = dict(sorted(self.tensors.items()))

    def _add_shard(self, path: Path) -> None:
        file = files.open_part(path)
        table = Table(file)
        self._shards[path] = file, table
        listing = proto.coerce(proto.SavedTensorSlices, table.get(b"") or b"")
        if not listing.HasField("meta"):
            raise InvalidArgumentError("it has no list of tensors")
        for meta in listing.meta.tensor:
            dtype = tensor_proto.decode_dtype(meta.type)
            shape = tensor_proto.decode_static_shape(meta.shape)
            known = self.tensors.get(meta.name, StoredTensor(dtype, shape))
            parts = tuple(Slice.decode(shape, part) for part in meta.slice)
            if (known.dtype, known.shape) != (dtype, shape) or not parts:
                raise InvalidArgumentError(f"the slices of {meta.name!r} are not of one tensor")
            self.tensors[meta.name] = StoredTensor(dtype, shape, known.parts + parts)
            self._shard_of.update({(meta.name, part): path for part in parts})

    def paths(self) -> list[Path]:
        return list(self._shards)

    def contents(self) -> dict[Path, memoryview]:
        return {path: file.whole() for path, (file, _) in self._shards.items()}

    def read_stored(self, name: str, part: Slice | None) -> Array:
        assert part is not None, "every V1 tensor is stored as slices"
        dtype = self.tensors[name].dtype
        if dtype.kind == "handle":
            raise UnimplementedError(f"{name!r} in {self.prefix} is a {dtype} tensor")
        path = self._shard_of[name, part]
        _, table = self._shards[path]
        with files.parsing(path):
            saved = proto.coerce(proto.SavedTensorSlices, table.get(part.key(name)) or b"")
            values = tensor_proto.typed_values(saved.data.data, dtype)
            if len(values) != math.prod(part.shape):
                raise InvalidArgumentError(
                    f"tensor {name!r} holds {len(values)} values, not {math.prod(part.shape)}"
                )
        values.flags.writeable = False
        return values.reshape(part.shape)


def write(path: Path, values: Iterable[SavedValue]) -> None:
    listing = proto.SavedTensorSlices(meta={"versions": {"producer": 1}})
    metas: dict[str, Any] = {}
    entries = {}
    for value in values:
        part = value.part or Slice.whole(value.array.shape)
        shape = tensor_proto.encode_shape(part.full_shape)
        if value.name not in metas:
            metas[value.name] = listing.meta.tensor.add(
                name=value.name, type=value.dtype.enum, shape=shape
            )
        meta = metas[value.name]
        if (meta.type, meta.shape) != (value.dtype.enum, shape):
            raise InvalidArgumentError(f"the slices of {value.name!r} are not of one tensor")
        if part.key(value.name) in entries:
            raise InvalidArgumentError(f"{value.name!r} is saved twice")
        part.encode(meta.slice.add())
        saved = proto.SavedTensorSlices(data={"name": value.name})
        part.encode(saved.data.slice)
        tensor_proto.set_typed_values(saved.data.data, value.array.ravel(), value.dtype)
        entries[part.key(value.name)] = saved.SerializeToString()
    entries[b""] = listing.SerializeToString()
    with files.write_whole(path) as file:
        write_table(file, entries)
