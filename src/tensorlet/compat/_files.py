"""`tf.io.gfile` on local files, and the conversions between text and bytes."""

import functools
import glob as globs
import numbers
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, Self

from tensorlet.compat._unavailable import refuse
from tensorlet.core.errors import AlreadyExistsError, InvalidTypeError, InvalidValueError
from tensorlet.formats import files

join = os.path.join


bytes_or_text_types = bytes, str
integral_types, real_types = (numbers.Integral,), (numbers.Real,)


def as_bytes(bytes_or_text: Any, encoding: str = "utf-8") -> bytes:
    if isinstance(bytes_or_text, str):
        return bytes_or_text.encode(encoding)
    return bytes(_require_bytes(bytes_or_text))


def as_text(bytes_or_text: Any, encoding: str = "utf-8") -> str:
    if isinstance(bytes_or_text, str):
        return bytes_or_text
    return _require_bytes(bytes_or_text).decode(encoding)


def _require_bytes(value: Any) -> bytes | bytearray:
    if not isinstance(value, bytes | bytearray):
        raise InvalidTypeError(f"expected text or bytes, not {value!r}")
    return value


def as_str_any(value: Any, encoding: str = "utf-8") -> str:
    return as_text(value, encoding) if isinstance(value, bytes) else str(value)


def path_to_str(path: Any) -> Any:
    return as_str_any(os.fspath(path)) if isinstance(path, os.PathLike) else path


def _local(path: Any) -> str:
    name = os.fsdecode(path).removeprefix("file://")
    if "://" in name:
        refuse(f"remote files, such as {name!r}", "Copy them to a local folder first.")
    return name


def _on_path(function: Callable[..., Any]) -> Callable[..., Any]:
    """Checks the path that comes first, and reports failures as `tf.errors`."""

    @functools.wraps(function)
    def wrapper(path: Any, *args: Any, **kwargs: Any) -> Any:
        with files.reporting(_local(path)):
            return function(_local(path), *args, **kwargs)

    return wrapper


class GFile:
    """A file object. Text is UTF-8. Reading by lines drops carriage returns, as in TensorFlow."""

    def __init__(self, name: Any, mode: str = "r") -> None:
        if mode.replace("b", "") not in ("r", "w", "a", "r+", "w+", "a+"):
            raise InvalidValueError(f"{mode!r} is not a mode for a file")
        text: Any = {} if "b" in mode else {"encoding": "utf-8", "newline": "\n"}
        self.name, self.mode = name, mode
        with files.reporting(_local(name)):
            self._file = Path(_local(name)).open(mode, **text)  # noqa: SIM115

    def write(self, file_content: str | bytes) -> None:
        self._file.write(as_bytes(file_content) if "b" in self.mode else as_text(file_content))

    def readline(self) -> Any:
        line = self._file.readline()
        return line.replace(b"\r", b"") if "b" in self.mode else line.replace("\r", "")

    def readlines(self) -> list[Any]:
        return list(self)

    def size(self) -> int:
        return os.fstat(self._file.fileno()).st_size

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._file, name)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if line := self.readline():
            return line
        raise StopIteration

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def __del__(self) -> None:
        # `GFile(path).read()` without a `close` is the usual spelling.
        if "_file" in vars(self):
            self._file.close()


class FileStatistics(NamedTuple):
    length: int
    mtime_nsec: int
    is_directory: bool


exists = _on_path(os.path.exists)
isdir = _on_path(os.path.isdir)
listdir = _on_path(os.listdir)
makedirs = _on_path(functools.partial(os.makedirs, exist_ok=True))
remove = _on_path(os.remove)
rmtree = _on_path(shutil.rmtree)


@_on_path
def mkdir(path: str) -> None:
    Path(path).mkdir(exist_ok=True)


@_on_path
def stat(path: str) -> FileStatistics:
    status = Path(path).stat()
    return FileStatistics(status.st_size, status.st_mtime_ns, Path(path).is_dir())


def copy(src: Any, dst: Any, overwrite: bool = False) -> None:
    _on_path(shutil.copyfile)(src, _target(dst, overwrite))


def rename(src: Any, dst: Any, overwrite: bool = False) -> None:
    _on_path(os.replace)(src, _target(dst, overwrite))


def _target(path: Any, overwrite: bool) -> str:
    if not overwrite and exists(path):
        raise AlreadyExistsError(f"{_local(path)} exists already; pass overwrite=True")
    return _local(path)


def glob(pattern: Any) -> list[str]:
    """The paths that match a pattern, or any of a list of patterns."""
    patterns = pattern if isinstance(pattern, list | tuple) else [pattern]
    matches = (globs.glob(_local(item), include_hidden=True) for item in patterns)  # noqa: PTH207
    return [path for paths in matches for path in sorted(paths)]


def walk(top: Any, topdown: bool = True, onerror: Any = None) -> Iterator[Any]:
    return os.walk(_local(top), topdown, onerror)
