"""Files and folders, on this machine or in one of Arrow's file systems."""

import contextlib
import io
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO, NamedTuple, Self

import pyarrow as pa
import pyarrow.fs

from tensorlet.core.errors import InvalidValueError
from tensorlet.formats import files

_URI = re.compile(r"([a-z][a-z0-9+]+://)(?:[^/]*@)?([^?]*)")
_BUFFER_BYTES = 1 << 20
_WHOLE_UPLOADS = ("s3", "gcs")
"""In these file systems, a file appears only once all of it has arrived."""


@dataclass(frozen=True)
class RemotePath:
    """As much of `pathlib.Path` as a job needs."""

    system: Any = field(compare=False, repr=False)
    key: str = field(repr=False)
    shown: str
    """The URI without its credentials and options."""

    def __str__(self) -> str:
        return self.shown

    def __truediv__(self, name: str) -> Self:
        return replace(self, key=f"{self.key}/{name}", shown=f"{self.shown}/{name}")

    @property
    def parent(self) -> Self:
        return replace(self, key=self.key.rpartition("/")[0], shown=self.shown.rpartition("/")[0])

    @property
    def name(self) -> str:
        return PurePosixPath(self.key).name

    def resolve(self) -> Self:
        return self

    absolute = resolve

    def info(self) -> Any:
        return self.system.get_file_info(self.key)

    def exists(self) -> bool:
        return self.info().type != pa.fs.FileType.NotFound

    def is_file(self) -> bool:
        return self.info().is_file

    def is_dir(self) -> bool:
        return self.info().type == pa.fs.FileType.Directory

    def mkdir(self, *, parents: bool, exist_ok: bool) -> None:
        self.system.create_dir(self.key, recursive=parents)

    def unlink(self, *, missing_ok: bool) -> None:
        if not missing_ok or self.exists():
            self.system.delete_file(self.key)

    def open(self, mode: str) -> BinaryIO:
        return io.BufferedReader(self.system.open_input_file(self.key), _BUFFER_BYTES)


Place = Path | RemotePath


def as_place(spelled: str) -> Place:
    uri = _URI.match(spelled)
    if uri is None:
        return files.as_path(spelled)
    shown = uri[1] + uri[2].rstrip("/")
    try:
        system, key = pa.fs.FileSystem.from_uri(spelled)
    except (pa.ArrowException, OSError, ImportError) as error:
        raise InvalidValueError(f"{shown}: {str(error).replace(spelled, shown)}") from None
    return Path(key) if system.type_name == "local" else RemotePath(system, key.rstrip("/"), shown)


def reporting(place: Place) -> contextlib.AbstractContextManager[None]:
    return files.reporting(str(place))


def listing(folder: Place) -> dict[str, bool]:
    """The names in a folder, and whether each is a folder."""
    with reporting(folder):
        if isinstance(folder, Path):
            with os.scandir(folder) as entries:
                return {entry.name: entry.is_dir() for entry in entries}
        infos = folder.system.get_file_info(pa.fs.FileSelector(folder.key))
        return {info.base_name: not info.is_file for info in infos}


def read(place: Place) -> bytes:
    if isinstance(place, Path):
        return bytes(files.read(place))
    with reporting(place), place.open("rb") as file:
        return file.read()


@contextlib.contextmanager
def writing_whole(place: Place) -> Iterator[BinaryIO]:
    """Until it is whole, the file is absent or has a name that readers of the folder skip."""
    if isinstance(place, Path):
        with files.write_whole(place, hidden_by="_") as file:
            yield file
        return
    # Arrow would complete an upload that an exception has cut short.
    yield (gathered := io.BytesIO())
    target = place
    if place.system.type_name not in _WHOLE_UPLOADS:
        target = place.parent / files.scratch_beside(Path(place.name), "_").name
    with reporting(place):
        with place.system.open_output_stream(target.key, compression=None) as stream:
            stream.write(gathered.getbuffer())
        if target is not place:
            place.system.move(target.key, place.key)


def write_whole(place: Place, data: Any) -> None:
    with writing_whole(place) as file:
        file.write(data)


class Status(NamedTuple):
    stamp: tuple[int, int]
    """The size, and the time of the last change."""
    identity: object
    """The same under each name that the file has on this machine."""


def status(place: Place) -> Status | None:
    """None if there is no such file."""
    if isinstance(place, RemotePath):
        with reporting(place):
            info = place.info()
        return Status((info.size, info.mtime_ns), place) if info.is_file else None
    try:
        found = place.stat()
    except OSError:
        return None
    identity = (found.st_dev, found.st_ino) if found.st_ino else place.resolve()
    return Status((found.st_size, found.st_mtime_ns), identity)


def lines(place: Place) -> Iterator[bytes]:
    with reporting(place), place.open("rb") as file:
        yield from file
