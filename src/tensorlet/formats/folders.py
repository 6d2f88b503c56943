"""Replaces a folder's content so that a failure, or a kill, leaves the old or the new whole."""

import contextlib
import ctypes
import os
import shutil
import sys
from collections.abc import Collection, Iterator
from pathlib import Path

from tensorlet.core.errors import FailedPreconditionError
from tensorlet.formats import files

_CURRENT_FOLDER = -100  # AT_FDCWD
_EXCHANGE = 2  # RENAME_EXCHANGE on Linux, and RENAME_SWAP on macOS


@contextlib.contextmanager
def replacing(folder: Path, owned: Collection[str], marker: str) -> Iterator[Path]:
    """An empty folder to fill, whose entries then take the place of the `owned` ones in `folder`.

    Other entries stay. `marker` is the entry by which readers know that the content is there.
    """
    folder = Path(os.path.realpath(folder))
    with files.reporting(folder):
        if folder.exists() and not folder.is_dir():
            raise FailedPreconditionError(f"{folder} is a file, not a folder")
        folder.parent.mkdir(parents=True, exist_ok=True)
        has_old = any(os.path.lexists(folder / name) for name in owned)
        is_in_place = folder.exists() and not (has_old and _can_be_moved(folder))
        staging = files.scratch_beside(folder / "new" if is_in_place else folder)
        staging.mkdir()
        try:
            yield staging
            if is_in_place:
                _move_entries(staging, folder, owned, marker)
            elif folder.exists():
                _link_others(folder, staging, owned)
                _exchange(staging, folder)
            else:
                staging.rename(folder)
        finally:
            shutil.rmtree(staging, ignore_errors=True)


def _can_be_moved(folder: Path) -> bool:
    is_in_use = os.path.ismount(folder) or Path.cwd().is_relative_to(folder)
    return not is_in_use and os.access(folder.parent, os.W_OK)


def _move_entries(staging: Path, folder: Path, owned: Collection[str], marker: str) -> None:
    for name in sorted(owned, key=lambda name: name == marker):
        new, old = staging / name, folder / name
        if new.exists() and os.path.lexists(old):
            _exchange(new, old)
        elif new.exists():
            new.rename(old)
        elif os.path.lexists(old):
            old.rename(new)


def _link_others(folder: Path, staging: Path, owned: Collection[str]) -> None:
    def skipped(parent: str, _: list[str]) -> Collection[str]:
        return owned if Path(parent) == folder else ()

    shutil.copytree(
        folder,
        staging,
        symlinks=True,
        ignore=skipped,
        copy_function=files.link_or_copy,
        dirs_exist_ok=True,
    )


def _exchange(new: Path, old: Path) -> None:
    if _exchange_atomically(os.fsencode(new), os.fsencode(old)):
        return
    # A kill between these two renames leaves the old content whole, under its hidden name.
    aside = files.scratch_beside(old)
    old.rename(aside)
    try:
        new.rename(old)
    except BaseException:
        aside.rename(old)
        raise
    aside.rename(new)


def _exchange_atomically(a: bytes, b: bytes) -> bool:
    if sys.platform == "win32":
        return False
    system = ctypes.CDLL(None)
    if hasattr(system, "renameat2"):
        return system.renameat2(_CURRENT_FOLDER, a, _CURRENT_FOLDER, b, _EXCHANGE) == 0
    return hasattr(system, "renamex_np") and system.renamex_np(a, b, _EXCHANGE) == 0
