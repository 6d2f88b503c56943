"""Reads files so that later changes cannot reach them, and writes files whole or not at all."""

import contextlib
import errno
import mmap
import os
import stat
import time
import weakref
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import Any, BinaryIO, Self

import numpy as np

from tensorlet.core import errors

PathLike = str | os.PathLike[str]

SMALLEST_MAPPED = 4 << 20
"""A smaller file is read into memory."""
_COPIED_BYTES = 1 << 20
_WRITTEN_BYTES = 16 << 10
"""Linux caches a longer write in one large block, which a hypervisor may be slow to give."""
_COARSEST_CLOCK_SECONDS = 2
"""Two writes within this time may leave a file with the same times."""

_LFS_MARK = b"version https://git-lfs"

_ERROR_CLASSES = {
    errno.ENOENT: errors.NotFoundError,
    errno.ENOTDIR: errors.NotFoundError,
    errno.EACCES: errors.PermissionDeniedError,
    errno.EPERM: errors.PermissionDeniedError,
    errno.EROFS: errors.PermissionDeniedError,
    errno.EEXIST: errors.AlreadyExistsError,
    errno.EISDIR: errors.FailedPreconditionError,
    errno.ENOTEMPTY: errors.FailedPreconditionError,
    errno.ENAMETOOLONG: errors.InvalidArgumentError,
    errno.ELOOP: errors.InvalidArgumentError,
    errno.ENOSPC: errors.ResourceExhaustedError,
    errno.EDQUOT: errors.ResourceExhaustedError,
    errno.EFBIG: errors.ResourceExhaustedError,
    errno.EMFILE: errors.ResourceExhaustedError,
    errno.ENOMEM: errors.ResourceExhaustedError,
}


def as_path(value: Any) -> Path:
    try:
        text = os.fsdecode(value)
    except TypeError:
        raise errors.InvalidTypeError(f"expected a path, not {type(value).__name__}") from None
    if not text or "\0" in text:
        raise errors.InvalidValueError(f"{text!r} is not a path")
    return Path(text)


@contextlib.contextmanager
def reporting(path: PathLike) -> Iterator[None]:
    """Turns the operating system's errors into ours, naming the path."""
    try:
        yield
    except OSError as error:
        error_class = _ERROR_CLASSES.get(error.errno or 0, errors.UnknownError)
        raise error_class(f"{path}: {error.strerror or error}") from None


@contextlib.contextmanager
def parsing(path: PathLike) -> Iterator[None]:
    """Reports content that cannot be parsed as damage to the file."""
    try:
        yield
    except errors.InvalidArgumentError as error:
        raise errors.DataLossError(f"{path} is damaged or cut off: {error.message}") from None


class MappedFile(mmap.mmap):
    """A private copy of a file, whose pages take memory only while they are in use.

    A mapping of the file itself would end the process if the file were cut short.
    """

    address: int
    status: tuple[int, ...] | None = None

    def __new__(cls, descriptor: int) -> Self:
        mapped = super().__new__(cls, descriptor, 0, access=mmap.ACCESS_READ)
        mapped.address = np.frombuffer(mapped, np.uint8).ctypes.data
        return mapped


class _SmallFile(np.ndarray[Any, Any]):
    status: tuple[int, ...] | None = None


_mapped_files: weakref.WeakValueDictionary[tuple[int, ...], MappedFile] = (
    weakref.WeakValueDictionary()
)


class OpenFile:
    """A file as it was when it was opened: a slice has those bytes, or is a DataLossError."""

    def __init__(self, path: PathLike) -> None:
        self._path, self._opened = Path(path), time.time()
        self._whole: memoryview | None = None
        with reporting(path):
            if not stat.S_ISREG(self._path.stat().st_mode):
                raise errors.FailedPreconditionError(f"{path} is not a regular file")
            self._file = self._path.open("rb", buffering=0)
            weakref.finalize(self, self._file.close)
            self._status = os.fstat(self._file.fileno())
            if len(self) < SMALLEST_MAPPED:
                content = np.frombuffer(self._file.readall(), np.uint8).view(_SmallFile)
                self._check_unchanged()
                content.status = self._settled_status()
                self._whole = content.data
                self._file.close()

    def __len__(self) -> int:
        return self._status.st_size

    def __getitem__(self, part: slice) -> memoryview:
        if self._whole is not None:
            return self._whole[part]
        start, stop, _ = part.indices(len(self))
        data = np.empty(max(stop - start, 0), np.uint8).data
        with reporting(self._path):
            done = 0
            while done < len(data) and (count := self._read_into(data[done:], start + done)):
                done += count
            self._check_unchanged(is_short=done < len(data))
        return data.toreadonly()

    def whole(self) -> memoryview:
        """All its bytes. From now on, nothing that happens to the file matters."""
        if self._whole is None:
            key = _identity(self._status)
            try:
                mapped = _mapped_files[key] = _mapped_files.get(key) or self._mapped_copy()
                self._whole = memoryview(mapped)
            except OSError:  # There is no room for temporary files.
                self._whole = self[:]
        return self._whole

    def _mapped_copy(self) -> MappedFile:
        import tempfile

        with tempfile.TemporaryFile() as copy:
            for start in range(0, len(self), _COPIED_BYTES):
                part = self[start : start + _COPIED_BYTES]
                for at in range(0, len(part), _WRITTEN_BYTES):
                    copy.write(part[at : at + _WRITTEN_BYTES])
            copy.flush()
            mapped = MappedFile(copy.fileno())
        mapped.status = self._settled_status()
        return mapped

    def _settled_status(self) -> tuple[int, ...] | None:
        status = _identity(self._status)
        is_settled = self._status.st_ctime < self._opened - _COARSEST_CLOCK_SECONDS
        return status if is_settled and status == _identity(os.fstat(self._file.fileno())) else None

    def _read_into(self, data: memoryview, start: int) -> int:
        if hasattr(os, "preadv"):  # Threads and forks share the position of a file.
            return os.preadv(self._file.fileno(), [data], start)
        with self._path.open("rb") as file:  # On Windows, a file that is open keeps its name.
            file.seek(start)
            return file.readinto(data)

    def _check_unchanged(self, *, is_short: bool = False) -> None:
        then, now = self._status, os.fstat(self._file.fileno())
        if is_short or (now.st_size, now.st_mtime_ns) != (then.st_size, then.st_mtime_ns):
            raise errors.DataLossError(
                f"{self._path} was overwritten while it was being read; load it again"
            )


def _identity(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def read(path: PathLike) -> memoryview:
    """A file's bytes, read-only. For a large file, all callers share one `MappedFile`."""
    return OpenFile(path).whole()


def status_of(data: memoryview) -> tuple[int, ...] | None:
    """Of the file that `read` gave this for, if any later change to it is sure to change that."""
    file = data.obj
    is_whole = isinstance(file, MappedFile | _SmallFile) and len(file) == len(data)
    return file.status if is_whole else None  # type: ignore[attr-defined]


def refuse_pointer(path: PathLike, data: bytes | memoryview | OpenFile) -> None:
    if data[: len(_LFS_MARK)] == _LFS_MARK:
        raise errors.DataLossError(
            f"{path} is a Git LFS pointer, not the file itself. Run `git lfs pull`."
        )


def open_part(path: PathLike) -> OpenFile:
    """For a file that goes with a model, and has no mark of its own to check."""
    file = OpenFile(path)
    refuse_pointer(path, file)
    return file


def is_stored_with(model: Path, path: Path, folder: Path) -> bool:
    """Whether a link under the model's folder leads where a cache keeps the model's files.

    A cache links them all into one store, or to a copy of their layout.
    """
    if not model.is_symlink():
        return False
    store, target = Path(os.path.realpath(model)).parent, Path(os.path.realpath(path))
    is_beside_model = target.parent == store and not target.name.startswith(".")
    return is_beside_model or target == store / path.relative_to(folder)


def read_beside(model: Path, name: str) -> memoryview:
    """A file that a model names as its own. It must lie in the model's folder, or below it."""
    folder, relative = model.parent, PureWindowsPath(name)
    if relative.anchor or ".." in relative.parts or "\0" in name or not relative.parts:
        raise errors.PermissionDeniedError(f"the file {name!r} lies outside the model's folder")
    path = folder.joinpath(*relative.parts)
    try:
        is_inside = Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))
    except UnicodeError:
        raise errors.InvalidArgumentError(f"{name!r} is not the name of a file") from None
    if not (is_inside or is_stored_with(model, path, folder)):
        raise errors.PermissionDeniedError(f"{path} is a link that leads outside the model")
    return open_part(path).whole()


def mapped_file_of(data: Any) -> MappedFile | None:
    """The mapped file that an array or a memoryview lies in, if any."""
    while isinstance(data, np.ndarray | memoryview):
        data = data.base if isinstance(data, np.ndarray) else data.obj
    return data if isinstance(data, MappedFile) else None


def release_pages(data: Any) -> None:
    """Gives back the memory under a view of a mapped file. The view stays valid."""
    mapped = mapped_file_of(data)
    if mapped is None or not hasattr(mmap, "MADV_DONTNEED"):
        return
    low, high = np.lib.array_utils.byte_bounds(np.asarray(data))
    start = (low - mapped.address) // mmap.PAGESIZE * mmap.PAGESIZE
    if high > low:
        with contextlib.suppress(OSError):
            mapped.madvise(mmap.MADV_DONTNEED, start, high - mapped.address - start)


def detached(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """The array itself, or a read-only copy if it lies in a mapped file."""
    return array if mapped_file_of(array) is None else read_only_copy(array)


def read_only_copy(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    copy = array.copy()
    copy.flags.writeable = False
    release_pages(array)
    return copy


def scratch_beside(path: Path, hidden_by: str = ".") -> Path:
    """An unused hidden name in the same folder, from which a rename is atomic."""
    return path.with_name(f"{hidden_by}{path.name[:40]}.{os.urandom(6).hex()}.tmp")


@contextlib.contextmanager
def write_whole(path: PathLike, hidden_by: str = ".") -> Iterator[BinaryIO]:
    """A file to write, which takes the place of `path` only once the block has ended well."""
    path = Path(path)
    scratch = scratch_beside(path, hidden_by)
    with reporting(path):
        try:
            with scratch.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)


def link_or_copy(source: PathLike, target: PathLike) -> None:
    try:
        os.link(source, target)
    except OSError:
        import shutil

        shutil.copy2(source, target)
