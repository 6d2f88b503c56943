"""Which files the ops of a loaded model may touch."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from tensorlet.core.errors import PermissionDeniedError
from tensorlet.formats import files


class FilePolicy:
    """Lets a model read the files and folders that are its own, and write nothing."""

    def __init__(
        self,
        model_file: Path | None,
        own: Sequence[Path],
        scratch: Sequence[object] = (),
        *,
        allow_all: bool = False,
    ) -> None:
        """`scratch` holds temporary folders, which must last for as long as ops may read them."""
        self._scratch = scratch
        self._model_file = model_file
        self._own = [_normal(path) for path in own]
        self._allow_all = allow_all
        self._granted: list[Path] = []

    def readable(self, path: bytes | str) -> Path:
        wanted = files.as_path(path)
        if self.may_read(wanted):
            allowed = wanted if self._allow_all else _normal(wanted)
            _require_fetched(allowed)
            return allowed
        raise _refusal("read", wanted)

    def writable(self, path: bytes | str) -> Path:
        wanted = files.as_path(path)
        if self._allow_all or self._is_granted(wanted):
            return wanted if self._allow_all else _normal(wanted)
        raise _refusal("write", wanted)

    def may_read(self, path: Path) -> bool:
        if self._allow_all or self._is_granted(path):
            return True
        path = _normal(path)
        return any(_is_within(path, root) and self._stays_in(path, root) for root in self._own)

    @contextlib.contextmanager
    def granting(self, folder: Path) -> Iterator[None]:
        """Opens a new folder to the model's ops, for its own saver to write in."""
        self._granted.append(_normal(folder))
        try:
            yield
        finally:
            self._granted.remove(_normal(folder))

    def _is_granted(self, path: Path) -> bool:
        return any(_normal(path).is_relative_to(folder) for folder in list(self._granted))

    def _stays_in(self, path: Path, root: Path) -> bool:
        """Whether no symbolic link leads to a file that is not the model's."""
        if _has_no_link(path, root):
            return True
        target = _real(path)
        if target.is_relative_to(_real(root.parent) / root.name):
            return True
        return self._model_file is not None and files.is_stored_with(
            self._model_file, path, root.parent
        )


def _require_fetched(path: Path) -> None:
    """A pointer in the place of a vocabulary would be read as three words."""
    with contextlib.suppress(OSError):
        if path.is_file():
            with path.open("rb", buffering=0) as file:
                files.refuse_pointer(path, file.read(64))


def _normal(path: Path) -> Path:
    is_normal = os.name == "posix" and path.is_absolute() and os.pardir not in path.parts
    return path if is_normal else Path(os.path.normpath(path.absolute()))


def _is_within(path: Path, root: Path) -> bool:
    """As `is_relative_to`, which takes longer than reading a small file."""
    return path.parts[: len(root.parts)] == root.parts or path.is_relative_to(root)


def _has_no_link(path: Path, root: Path) -> bool:
    """From `root` itself down to `path`. False on Windows, which has other kinds of link."""
    name = str(path)
    for _ in range(len(path.parts) - len(root.parts) + 1):
        if os.path.islink(name):  # noqa: PTH114
            return False
        name = os.path.dirname(name)  # noqa: PTH120
    return os.name == "posix"


def _real(path: Path) -> Path:
    """Unlike `Path.resolve`, this does not raise on a loop of links."""
    return Path(os.path.realpath(path))


def _refusal(verb: str, path: Path) -> PermissionDeniedError:
    return PermissionDeniedError(
        f"the model may not {verb} {str(path)!r}: it can read only its own assets and variables."
        " If you trust it, load it with allow_files=True."
    )
