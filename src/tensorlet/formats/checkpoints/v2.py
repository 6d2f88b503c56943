"""V2 checkpoints: `prefix.index` says where each tensor lies in the `prefix.data-*` shards."""

import contextlib
import functools
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from tensorlet.core import dtypes, proto
from tensorlet.core.errors import (
    DataLossError,
    Error,
    InvalidArgumentError,
    NotFoundError,
    UnimplementedError,
)
from tensorlet.formats import files, tensor_proto, wire
from tensorlet.formats.checkpoints.base import Checkpoint, SavedValue, StoredTensor
from tensorlet.formats.checkpoints.slices import Array, Slice, decode_name, encode_name
from tensorlet.formats.checkpoints.table import Table, write_table
from tensorlet.formats.checksums import masked_crc, stored_crc

_VERSION = 1
_MAX_SHARDS = 99_999
_ALIGNMENT = 64

NAMELESS = ".index"
"""Stands for the empty name of a prefix such as `run/`, which a Path cannot hold."""


def file_of(prefix: Path, suffix: str) -> Path:
    return prefix.with_name(suffix) if prefix.name == NAMELESS else Path(f"{prefix}{suffix}")


def index_path(prefix: Path) -> Path:
    return file_of(prefix, ".index")


def shard_path(prefix: Path, shard: int, count: int) -> Path:
    return file_of(prefix, f".data-{shard:05d}-of-{count:05d}")


class Index(NamedTuple):
    """What an index file says."""

    data: bytes
    shard_count: int
    is_big_endian: bool
    places: dict[bytes, tuple[int, int, int, int]]
    """By key: the shard, the offset, the size and the checksum."""
    tensors: dict[str, StoredTensor]


class CheckpointV2(Checkpoint):
    def __init__(self, prefix: Path, known: Index | None = None) -> None:
        """A `known` index spares parsing the same bytes again."""
        self.prefix = prefix.absolute()
        self._shards: dict[int, files.OpenFile] = {}
        path = index_path(prefix)
        data = bytes(files.open_part(path)[:])
        try:
            with files.parsing(path):
                self.index = known if known and known.data == data else _parse_index(data)
        except UnimplementedError as error:
            raise error.within(path) from None
        self.tensors = self.index.tensors

    def paths(self) -> list[Path]:
        count = self.index.shard_count
        return [index_path(self.prefix), *(shard_path(self.prefix, i, count) for i in range(count))]

    def contents(self) -> dict[Path, memoryview]:
        index, *shards = self.paths()
        present = {i: path for i, path in enumerate(shards) if i in self._shards or path.is_file()}
        return {index: memoryview(self.index.data)} | {
            path: self._shard(i).whole() for i, path in present.items()
        }

    def read_stored(self, name: str, part: Slice | None) -> Array:
        stored = self.tensors[name]
        place = self.index.places.get(part.key(name) if part else encode_name(name))
        if place is None:
            raise DataLossError(f"{index_path(self.prefix)} lacks a slice of {name!r}")
        if stored.dtype.kind == "handle":
            raise UnimplementedError(f"{name!r} in {self.prefix} is a {stored.dtype} tensor")
        shard, offset, size, crc = place
        data = self._bytes_of(name, shard, offset, offset + size)
        shape = part.shape if part else stored.shape
        try:
            if stored.dtype is dtypes.string:
                return _decode_strings(data, shape, crc)
            if masked_crc(data) != crc:
                raise InvalidArgumentError("its checksum is wrong")
            array = tensor_proto.decode_content(data, stored.dtype, shape)
        except InvalidArgumentError as error:
            path = self._shard_path(shard)
            raise DataLossError(f"{path} is damaged: tensor {name!r}: {error}") from None
        return array.byteswap() if self.index.is_big_endian else array

    def _shard_path(self, number: int) -> Path:
        return shard_path(self.prefix, number, self.index.shard_count)

    def _shard(self, number: int) -> files.OpenFile:
        if number not in self._shards:
            path = self._shard_path(number)
            try:
                self._shards[number] = files.open_part(path)
            except NotFoundError:
                raise NotFoundError(f"the checkpoint's data file {path} is missing") from None
        return self._shards[number]

    def _bytes_of(self, name: str, number: int, start: int, end: int) -> memoryview:
        shard = self._shard(number)
        if not 0 <= start <= end <= len(shard):
            raise DataLossError(
                f"{self._shard_path(number)} is cut off: it has {len(shard)} bytes,"
                f" but tensor {name!r} ends at byte {end}"
            )
        return shard[start:end]


# Old graphs have one restoring op per variable, each of which opens the same checkpoint.
@functools.lru_cache(maxsize=1)
def _parse_index(data: bytes) -> Index:
    values = dict(Table(memoryview(data)).items())
    if b"" not in values:
        raise InvalidArgumentError("it has no header")
    header = proto.coerce(proto.BundleHeaderProto, values.pop(b""))
    if not 0 <= header.num_shards <= _MAX_SHARDS:
        raise InvalidArgumentError(f"it claims {header.num_shards} shards")
    if header.version.min_consumer > _VERSION:
        raise UnimplementedError("it is in a newer checkpoint format than version 1")
    entries = {key: proto.coerce(proto.BundleEntryProto, value) for key, value in values.items()}
    # The key of a slice starts with a zero byte.
    tensors = {decode_name(key): _describe(entry) for key, entry in entries.items() if key[0]}
    places = {key: (x.shard_id, x.offset, x.size, x.crc32c) for key, x in entries.items()}
    return Index(data, header.num_shards, header.endianness == header.BIG, places, tensors)


def _describe(entry: Any) -> StoredTensor:
    shape = tensor_proto.decode_static_shape(entry.shape)
    parts = tuple(Slice.decode(shape, part) for part in entry.slices)
    return StoredTensor(tensor_proto.decode_dtype(entry.dtype), shape, parts)


def _fixed_lengths(lengths: list[int]) -> bytes:
    """Checksums take each length as 32 bits, although the file holds varints."""
    return np.array(lengths, np.uint64).astype("<u4").tobytes()


def _decode_strings(data: memoryview, shape: tuple[int, ...], crc: int) -> Array:
    """The lengths, a checksum of them, then the bytes."""
    lengths, start = wire.read_varints(data, math.prod(shape))
    if sum(lengths) > len(data) or masked_crc(_fixed_lengths(lengths), data[start:]) != crc:
        raise InvalidArgumentError("its checksum is wrong")
    strings = tensor_proto.split_strings(data[start + 4 :], lengths).reshape(shape)
    strings.flags.writeable = False
    return strings


def write(prefix: Path, values: Iterable[SavedValue]) -> None:
    """Writes a checkpoint of one shard. At every moment `prefix` names a whole checkpoint."""
    data = files.scratch_beside(prefix)
    with files.reporting(prefix):
        prefix.parent.mkdir(parents=True, exist_ok=True)
        try:
            with files.write_whole(data) as file:
                entries = _write_values(file, values)
            replaced = _existing_shards(prefix)
            if shard_path(prefix, 0, 1) in replaced:
                # The old index needs the name that the new data is to have. So go by way of
                # a checkpoint of two shards, whose names are free.
                _publish(prefix, data, entries, shard_count=2)
                replaced = [shard_path(prefix, shard, 2) for shard in range(2)]
            _publish(prefix, data, entries, shard_count=1)
            for path in replaced:
                path.unlink(missing_ok=True)
        finally:
            data.unlink(missing_ok=True)


def _existing_shards(prefix: Path) -> list[Path]:
    with contextlib.suppress(Error):
        return [Path(prefix.parent, path.name) for path in CheckpointV2(prefix).paths()[1:]]
    return []


def _publish(prefix: Path, data: Path, entries: dict[bytes, Any], shard_count: int) -> None:
    """Puts `data` in place as the first shard, with the others empty, and then the index."""
    link = files.scratch_beside(prefix)
    try:
        files.link_or_copy(data, link)
        link.replace(shard_path(prefix, 0, shard_count))
    finally:
        link.unlink(missing_ok=True)
    for shard in range(1, shard_count):
        shard_path(prefix, shard, shard_count).touch()
    header = proto.BundleHeaderProto(num_shards=shard_count, version={"producer": _VERSION})
    messages = {b"": header} | entries
    with files.write_whole(index_path(prefix)) as file:
        write_table(file, {key: message.SerializeToString() for key, message in messages.items()})


def _write_values(file: BinaryIO, values: Iterable[SavedValue]) -> dict[bytes, Any]:
    entries: dict[bytes, Any] = {}
    for value in values:
        key = encode_name(value.name)
        if value.part is not None and value.part.shape != value.part.full_shape:
            whole = entries.setdefault(key, _new_entry(value, value.part.full_shape))
            stored = _describe(whole)
            is_alike = (stored.dtype, stored.shape) == (value.dtype, value.part.full_shape)
            if not is_alike or whole.size:
                raise InvalidArgumentError(f"the slices of {value.name!r} are not of one tensor")
            value.part.encode(whole.slices.add())
            key = value.part.key(value.name)
        if key in entries:
            raise InvalidArgumentError(f"{value.name!r} is saved twice")
        entries[key] = _write_value(file, value)
    return entries


def _new_entry(value: SavedValue, shape: tuple[int, ...]) -> Any:
    return proto.BundleEntryProto(dtype=value.dtype.enum, shape=tensor_proto.encode_shape(shape))


def _write_value(file: BinaryIO, value: SavedValue) -> Any:
    if value.dtype.kind == "handle":
        raise UnimplementedError(f"{value.name!r} is a {value.dtype} tensor, which cannot be saved")
    entry = _new_entry(value, value.array.shape)
    if value.array.nbytes >= _ALIGNMENT:
        file.write(bytes(-file.tell() % _ALIGNMENT))
    else:
        file.write(bytes(-file.tell() % max(value.dtype.size, 1)))
    entry.offset = file.tell()
    if value.dtype is dtypes.string:
        strings = value.array.ravel().tolist()
        lengths = [len(string) for string in strings]
        fixed = _fixed_lengths(lengths)
        rest = stored_crc(fixed) + b"".join(strings)
        file.write(b"".join(map(wire.varint, lengths)))
        file.write(rest)
        entry.crc32c = masked_crc(fixed, rest)
    else:
        data = np.ascontiguousarray(value.array, value.dtype.dtype).ravel().view(np.uint8).data
        file.write(data)
        entry.crc32c = masked_crc(data)
    entry.size = file.tell() - entry.offset
    return entry
