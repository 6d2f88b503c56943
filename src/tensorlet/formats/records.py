"""TFRecord files: each record is a length, its checksum, the data and its checksum."""

import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, Self

from tensorlet.core.errors import DataLossError, FailedPreconditionError, InvalidValueError
from tensorlet.formats import files
from tensorlet.formats.checksums import stored_crc
from tensorlet.formats.tensor_proto import as_bytes

_LENGTH_BYTES = 8
_CRC_BYTES = 4
_HEADER_BYTES = _LENGTH_BYTES + _CRC_BYTES
_CHUNK_BYTES = 1 << 20
_WINDOW_BITS = {"ZLIB": zlib.MAX_WBITS, "GZIP": zlib.MAX_WBITS + 16}
_EITHER_WINDOW_BITS = zlib.MAX_WBITS + 32


class CutOffError(DataLossError):
    """The file ends within a record, as one that is still being written may."""


def framed(record: bytes) -> bytes:
    """A record as it stands in a file."""
    length = len(record).to_bytes(_LENGTH_BYTES, "little")
    return b"".join((length, stored_crc(length), record, stored_crc(record)))


class TFRecordWriter:
    """Writes records to a file. `options` is None, "GZIP" or "ZLIB"."""

    def __init__(self, path: files.PathLike, options: str | None = None) -> None:
        if options and options not in list(_WINDOW_BITS):
            raise InvalidValueError(f"the compression must be 'GZIP' or 'ZLIB', not {options!r}")
        self._path = files.as_path(path)
        self._compressor = zlib.compressobj(wbits=_WINDOW_BITS[options]) if options else None
        with files.reporting(self._path):
            self._file = self._path.open("wb")

    def write(self, record: bytes | str) -> None:
        if self._file.closed:
            raise FailedPreconditionError(f"the writer of {self._path} is closed")
        data = framed(as_bytes(record))
        with files.reporting(self._path):
            self._file.write(self._compressor.compress(data) if self._compressor else data)

    def flush(self) -> None:
        self._flush(zlib.Z_SYNC_FLUSH)

    def close(self) -> None:
        if not self._file.closed:
            with files.reporting(self._path), self._file:
                self._flush(zlib.Z_FINISH)

    def _flush(self, mode: int) -> None:
        if self._file.closed:
            return
        with files.reporting(self._path):
            if self._compressor:
                self._file.write(self._compressor.flush(mode))
            self._file.flush()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()


def read_records(path: files.PathLike) -> Iterator[bytes]:
    """The records of a file, which may be compressed with gzip or zlib."""
    path = files.as_path(path)
    with files.reporting(path):
        path.stat()  # A missing file fails here, not at the first record.
    return _records_of(path)


def _records_of(path: Path) -> Iterator[bytes]:
    for record in salvage_records(path):
        if isinstance(record, DataLossError):
            raise record.within(path) from None
        yield record


def salvage_records(path: Path) -> Iterator[bytes | DataLossError]:
    """Gives an error in the place of each damaged record, and goes on for as long as it can."""
    with files.reporting(path), path.open("rb") as file:
        try:
            yield from _split(_chunks(file))
        except zlib.error as error:
            yield DataLossError(f"its compressed data is damaged ({error})")
        except DataLossError as error:
            yield error


def _is_header(data: bytes | bytearray) -> bool:
    return stored_crc(bytes(data[:_LENGTH_BYTES])) == data[_LENGTH_BYTES:_HEADER_BYTES]


def _is_compressed(head: bytes) -> bool:
    is_zlib = head[:1] == b"x" and int.from_bytes(head[:2]) % 31 == 0
    return (is_zlib or head.startswith(b"\x1f\x8b")) and not _is_header(head)


def _chunks(file: BinaryIO) -> Iterator[bytes]:
    data = file.read(_CHUNK_BYTES)
    if not _is_compressed(data):
        while data:
            yield data
            data = file.read(_CHUNK_BYTES)
        return
    yield from decompressed(file, data)


def decompressed(file: BinaryIO, data: bytes) -> Iterator[bytes]:
    """The content of a gzip or zlib file in pieces. `data` is what has been read of it."""
    # Compressed files may have been concatenated.
    while data:
        stream = zlib.decompressobj(_EITHER_WINDOW_BITS)
        while not stream.eof:
            chunk = stream.decompress(data, _CHUNK_BYTES)
            data = stream.unconsumed_tail or (b"" if stream.eof else file.read(_CHUNK_BYTES))
            if not (chunk or data or stream.eof):
                raise CutOffError("its compressed data is cut off")
            yield chunk
        data = stream.unused_data or file.read(_CHUNK_BYTES)


def _split(chunks: Iterator[bytes]) -> Iterator[bytes | DataLossError]:
    pending = bytearray()
    count = 0
    for chunk in chunks:
        pending += chunk
        while len(pending) >= _HEADER_BYTES:
            if not _is_header(pending):
                fault = f"record {count} is damaged" if count else "it is not a TFRecord file"
                raise DataLossError(f"{fault}: the checksum of a length is wrong")
            end = _HEADER_BYTES + int.from_bytes(pending[:_LENGTH_BYTES], "little")
            if len(pending) < end + _CRC_BYTES:
                break
            record = bytes(pending[_HEADER_BYTES:end])
            if stored_crc(record) == pending[end : end + _CRC_BYTES]:
                yield record
            else:
                yield DataLossError(f"record {count} is damaged: its checksum is wrong")
            del pending[: end + _CRC_BYTES]
            count += 1
    if pending:
        raise CutOffError(f"it is cut off in record {count}")
