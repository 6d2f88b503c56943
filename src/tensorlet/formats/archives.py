"""Unpacks the archives in which models are handed around, within a folder and a size limit."""

import bz2
import contextlib
import gzip
import io
import lzma
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import IO, Any

from tensorlet.core.errors import (
    DataLossError,
    InvalidArgumentError,
    PermissionDeniedError,
    ResourceExhaustedError,
)
from tensorlet.core.limits import check_building_deadline, memory_left
from tensorlet.formats import files, sniffing

MAX_MEMBERS = 100_000
MAX_EXPANSION = 100
"""An archive may unpack to this many times its size, or else to ALWAYS_ALLOWED_BYTES."""
ALWAYS_ALLOWED_BYTES = 1 << 30

_CHUNK_BYTES = 1 << 20
_MOST_PADDING = 3
_ZIP_HEADER = struct.Struct("<26xHH")
_DECOMPRESSORS: dict[bytes, Any] = {b"\x1f": gzip.open, b"B": bz2.open, b"\xfd": lzma.open}
_DAMAGE = (
    EOFError,
    OSError,
    OverflowError,
    RuntimeError,
    ValueError,
    lzma.LZMAError,
    struct.error,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
)


def expansion_limit(size: int) -> int:
    return max(min(ALWAYS_ALLOWED_BYTES, memory_left()), MAX_EXPANSION * size)


def unpack(data: memoryview, name: object, folder: Path) -> Path:
    """Unpacks a zip, a tar or one compressed file. Returns `folder`, or that one file in it."""
    unpacker = _Unpacker(name, folder, expansion_limit(len(data)))
    stream: Any = io.BufferedReader(ViewReader(data))
    with _reading(name):
        kind = sniffing.identify(data)
        if kind is sniffing.Kind.COMPRESSED:
            stream = _DECOMPRESSORS[bytes(data[:1])](stream)
            kind = sniffing.identify(memoryview(stream.read(tarfile.BLOCKSIZE)))
            stream.seek(0)
            if kind is not sniffing.Kind.TAR:
                return unpacker.write("model", stream)
        if kind is sniffing.Kind.ZIP:
            unpacker.unpack_zip(stream)
        else:
            unpacker.unpack_tar(stream)
    return folder


def _open_zip(stream: IO[bytes]) -> zipfile.ZipFile:
    archive = zipfile.ZipFile(stream)
    # In a zip that is cut off, the last directory may be that of a member which is a zip itself.
    if min((member.header_offset for member in archive.infolist()), default=0) > _MOST_PADDING:
        raise zipfile.BadZipFile("its directory is missing")
    return archive


def zip_members(data: memoryview, name: object) -> list[str]:
    with _reading(name), _open_zip(io.BufferedReader(ViewReader(data))) as archive:
        return archive.namelist()


def zip_contents(data: memoryview, name: object) -> dict[str, memoryview]:
    """Every file of a zip, in memory. One that is not compressed is a view of `data`."""
    with _reading(name), _open_zip(io.BufferedReader(ViewReader(data))) as archive:
        members = [member for member in archive.infolist() if not member.is_dir()]
        size = sum(member.file_size for member in members)
        _check_limits(name, size, len(members), expansion_limit(len(data)))
        return {
            member.filename.replace("\\", "/"): _zip_content(archive, member, data)
            for member in members
        }


def _zip_content(archive: zipfile.ZipFile, member: zipfile.ZipInfo, data: memoryview) -> memoryview:
    with archive.open(member) as stream:  # This checks the member's header.
        if member.compress_type != zipfile.ZIP_STORED:
            return memoryview(stream.read(member.file_size))
    name_and_extra = _ZIP_HEADER.unpack_from(data, member.header_offset)
    start = member.header_offset + _ZIP_HEADER.size + sum(name_and_extra)
    content = data[start : start + member.file_size]
    if zlib.crc32(content) != member.CRC:
        raise zipfile.BadZipFile(f"{member.filename!r} fails its checksum")
    return content


def _check_limits(name: object, size: int, members: int, limit: int) -> None:
    check_building_deadline()
    if size > limit or members > MAX_MEMBERS:
        raise ResourceExhaustedError(
            f"the archive {name} unpacks to more than the limit of {limit:,} bytes"
            f" or {MAX_MEMBERS:,} files. If you trust it, unpack it yourself."
        )


@contextlib.contextmanager
def _reading(name: object) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise DataLossError(f"the archive {name} is damaged or cut off: {error}") from None


class ViewReader(io.RawIOBase):
    """A file over memory. BytesIO would copy it."""

    def __init__(self, data: memoryview) -> None:
        self._data = data
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origin = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: len(self._data)}[whence]
        self._position = max(0, origin + offset)
        return self._position

    def readinto(self, buffer: Any) -> int:
        chunk = self._data[self._position : self._position + len(buffer)]
        buffer[: len(chunk)] = chunk
        self._position += len(chunk)
        return len(chunk)


class _Unpacker:
    """Makes only folders and regular files, so no member can lead another out of the folder."""

    def __init__(self, name: object, folder: Path, limit: int) -> None:
        self._name = name
        self._folder = folder
        self._limit = limit
        self._written = 0

    def unpack_zip(self, stream: IO[bytes]) -> None:
        with _open_zip(stream) as archive:
            members = archive.infolist()
            self._check_limits(sum(member.file_size for member in members), len(members))
            for member in members:
                if not member.filename.endswith(("/", "\\")):
                    with archive.open(member) as content:
                        self.write(member.filename, content)

    def unpack_tar(self, stream: IO[bytes]) -> None:
        links = []
        with tarfile.open(fileobj=stream, mode="r:") as archive:
            for count, member in enumerate(archive, 1):
                self._check_limits(self._written + member.size, count)
                if member.issym() or member.islnk():
                    links.append(member)
                elif member.isfile():
                    self._write_member(archive, member)
            for member in links:
                self._write_member(archive, member)
        # A compressed stream's checksum is tested only at its end.
        stream.read(_CHUNK_BYTES)

    def _write_member(self, archive: tarfile.TarFile, member: tarfile.TarInfo) -> None:
        """A link becomes a copy of the member that it points to."""
        try:
            content = archive.extractfile(member)
        except KeyError:
            raise PermissionDeniedError(
                f"{member.name!r} in the archive {self._name} is a link that leads outside it"
            ) from None
        if content is not None:
            self.write(member.name, content)

    def write(self, member: str, content: IO[bytes]) -> Path:
        # Windows' rules take both kinds of slash, and know drive letters.
        relative = PureWindowsPath(member)
        if relative.anchor or ".." in relative.parts:
            raise PermissionDeniedError(f"{member!r} in the archive {self._name} lies outside it")
        if not relative.parts:
            raise InvalidArgumentError(f"the archive {self._name} holds a file without a name")
        path = self._folder.joinpath(*relative.parts)
        with files.reporting(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as file:
                file.writelines(self._chunks(content))
        return path

    def _chunks(self, content: IO[bytes]) -> Iterator[bytes]:
        with _reading(self._name):
            while chunk := content.read(_CHUNK_BYTES):
                self._written += len(chunk)
                self._check_limits(self._written, 1)
                yield chunk

    def _check_limits(self, size: int, members: int) -> None:
        _check_limits(self._name, size, members, self._limit)
