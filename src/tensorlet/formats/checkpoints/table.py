"""The sorted key-value file, in LevelDB's table layout, that both checkpoint formats use.

Damage is raised as InvalidArgumentError; callers name the file with `files.parsing`.
"""

import bisect
from collections.abc import Iterator, Mapping
from typing import BinaryIO

from tensorlet.core.errors import InvalidArgumentError
from tensorlet.formats import wire
from tensorlet.formats.checksums import stored_crc
from tensorlet.formats.files import OpenFile
from tensorlet.formats.wire import Buffer

MAGIC = (0xDB4775248B80FB57).to_bytes(8, "little")

_FOOTER_BYTES = 48
_TRAILER_BYTES = 5
_PLAIN, _SNAPPY = 0, 1
_BLOCK_BYTES = 256 << 10
# Snappy's best case is 64 bytes from 3, so a block that claims more is damaged.
_MAX_SNAPPY_RATIO = 22


def is_table(data: Buffer | OpenFile) -> bool:
    return len(data) >= _FOOTER_BYTES and data[-len(MAGIC) :] == MAGIC


class Table:
    """Reads, and checks, only the blocks that are asked for."""

    def __init__(self, data: memoryview | OpenFile) -> None:
        if not is_table(data):
            raise InvalidArgumentError("it does not end as a checkpoint file does")
        self._data = data
        footer = data[-_FOOTER_BYTES:]
        _, after_meta_handle = wire.read_varints(footer, 2)
        index = self._block(footer[after_meta_handle:])
        self._last_keys = list(index)
        self._handles = list(index.values())
        self._recent: tuple[int, dict[bytes, memoryview]] = (-1, {})

    def items(self) -> Iterator[tuple[bytes, memoryview]]:
        for handle in self._handles:
            yield from self._block(handle).items()

    def get(self, key: bytes) -> memoryview | None:
        number = bisect.bisect_left(self._last_keys, key)
        if number == len(self._handles):
            return None
        recent_number, block = self._recent
        if number != recent_number:
            block = self._block(self._handles[number])
            self._recent = number, block
        return block.get(key)

    def _block(self, handle: memoryview) -> dict[bytes, memoryview]:
        (start, size), _ = wire.read_varints(handle, 2)
        end = start + size
        if end + _TRAILER_BYTES > len(self._data):
            raise InvalidArgumentError("a block lies past the end of the file")
        stored = self._data[start : end + _TRAILER_BYTES]
        if stored_crc(stored[: size + 1]) != stored[size + 1 :]:
            raise InvalidArgumentError(f"the checksum of the block at byte {start} is wrong")
        block, compression = stored[:size], stored[size]
        if compression == _SNAPPY:
            block = _decompress(block)
        elif compression != _PLAIN:
            raise InvalidArgumentError(f"a block has the unknown compression {compression}")
        return _entries(block)


def _decompress(block: memoryview) -> memoryview:
    import cramjam

    if wire.read_varint(block, 0)[0] > _MAX_SNAPPY_RATIO * len(block):
        raise InvalidArgumentError("a compressed block claims an impossible size")
    try:
        return memoryview(bytes(cramjam.snappy.decompress_raw(block)))
    except cramjam.DecompressionError as error:
        raise InvalidArgumentError(f"a compressed block cannot be unpacked: {error}") from None


def _entries(block: memoryview) -> dict[bytes, memoryview]:
    """Each key is stored as a length shared with the one before, and the rest."""
    restart_count = int.from_bytes(block[-4:], "little")
    end = len(block) - 4 * (restart_count + 1)
    entries = {}
    key, position = b"", 0
    while position < end:
        (shared, own, value_size), position = wire.read_varints(block, 3, position)
        if shared > len(key):
            raise InvalidArgumentError("a key shares more than the key before it holds")
        key = key[:shared] + block[position : position + own]
        position += own + value_size
        entries[key] = block[position - value_size : position]
    if position != end:
        raise InvalidArgumentError("an entry runs past the end of its block")
    return entries


def write_table(file: BinaryIO, entries: Mapping[bytes, bytes]) -> None:
    index: dict[bytes, bytes] = {}
    block: dict[bytes, bytes] = {}
    size = 0
    keys = sorted(entries)
    for key in keys:
        block[key] = entries[key]
        size += len(key) + len(entries[key])
        if size >= _BLOCK_BYTES or key == keys[-1]:
            index[key] = _write_block(file, block)
            block, size = {}, 0
    handles = _write_block(file, {}) + _write_block(file, index)
    file.write(handles.ljust(_FOOTER_BYTES - len(MAGIC), b"\0") + MAGIC)


def _write_block(file: BinaryIO, entries: Mapping[bytes, bytes]) -> bytes:
    """Returns the block's handle. No key is shortened, so every entry is a restart point."""
    block = bytearray()
    restarts = []
    for key, value in entries.items():
        restarts.append(len(block))
        block += b"\0" + wire.varint(len(key)) + wire.varint(len(value)) + key + value
    restarts = restarts or [0]
    for number in (*restarts, len(restarts)):
        block += number.to_bytes(4, "little")
    handle = wire.varint(file.tell()) + wire.varint(len(block))
    block.append(_PLAIN)
    file.write(block)
    file.write(stored_crc(memoryview(block)))
    return handle
