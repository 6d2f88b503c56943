"""Reads files without copying them, and writes files whole or not at all."""

import contextlib
import errno
import mmap
import os
import stat
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, Self

import numpy as np

from tensorlet.core import errors

PathLike = str | os.PathLike[str]

SMALLEST_MAPPED = 4 << 20
"""A smaller file is read into memory, where nothing that happens to the file can reach it."""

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
    """A file in memory that can tell whether it has been overwritten since."""

    path: Path
    status: os.stat_result
    address: int

    def __new__(cls, path: Path, descriptor: int) -> Self:
        mapped = super().__new__(cls, descriptor, 0, access=mmap.ACCESS_READ)
        mapped.path = path.absolute()
        mapped.status = os.fstat(descriptor)
        mapped.address = np.frombuffer(mapped, np.uint8).ctypes.data
        return mapped

    def check_unchanged(self) -> None:
        """Call this before reading: pages of a file that was cut short crash the process."""
        try:
            now = self.path.stat()
        except OSError:
            now = None
        # A file that was deleted, or replaced by another, lives on under the mapping.
        if now is not None and os.path.samestat(now, self.status):
            changed = _stamp(now) != _stamp(self.status)
        else:
            changed = self.size() != len(self)
        if changed:
            raise errors.DataLossError(f"{self.path} was overwritten while in use; load it again")


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


_mapped_files: weakref.WeakValueDictionary[tuple[int, ...], MappedFile] = (
    weakref.WeakValueDictionary()
)


def read(path: PathLike) -> memoryview:
    """A file's bytes, read-only. A large file is mapped, and only once."""
    path = Path(path)
    with reporting(path):
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise errors.FailedPreconditionError(f"{path} is not a regular file")
        if status.st_size < SMALLEST_MAPPED:
            return memoryview(path.read_bytes())
        mapped = _mapped_files.get(_stamp(status))
        if mapped is None:
            with path.open("rb") as file:
                mapped = _mapped_files[_stamp(status)] = MappedFile(path, file.fileno())
        return memoryview(mapped)


def refuse_pointer(path: PathLike, data: bytes | memoryview) -> None:
    if data[: len(_LFS_MARK)] == _LFS_MARK:
        raise errors.DataLossError(
            f"{path} is a Git LFS pointer, not the file itself. Run `git lfs pull`."
        )


def read_part(path: PathLike) -> memoryview:
    """Like `read`, for a file that goes with a model, and has no mark of its own to check."""
    data = read(path)
    refuse_pointer(path, data)
    return data


def is_stored_with(model: Path, path: Path, folder: Path) -> bool:
    """Whether a link under the model's folder leads where a cache keeps the model's files.

    A cache links them all into one store, or to a copy of their layout.
    """
    if not model.is_symlink():
        return False
    store, target = Path(os.path.realpath(model)).parent, Path(os.path.realpath(path))
    is_beside_model = target.parent == store and not target.name.startswith(".")
    return is_beside_model or target == store / path.relative_to(folder)


def mapped_file_of(data: Any) -> MappedFile | None:
    """The mapped file that an array or a memoryview lies in, if any."""
    while isinstance(data, np.ndarray | memoryview):
        data = data.base if isinstance(data, np.ndarray) else data.obj
    return data if isinstance(data, MappedFile) else None


def check_unchanged(data: Any) -> None:
    """Raises DataLossError if an array or a memoryview lies in a file that was overwritten."""
    mapped = mapped_file_of(data)
    if mapped is not None:
        mapped.check_unchanged()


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
    check_unchanged(array)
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
