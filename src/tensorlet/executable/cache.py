"""Code and executables on disk. Whatever goes wrong here costs only the time to compile again."""

import contextlib
import os
import stat
from importlib.util import source_hash
from pathlib import Path

SETTING = "TENSORLET_CACHE_DIR"
MAX_BYTES = 128 << 20

_SUFFIX = ".kernel"
_CHECKSUM_BYTES = 8
_BYTES_BETWEEN_TRIMS = 4 << 20
_FAULTS = (OSError, RuntimeError)
"""The second is for a user without a home folder."""


def folder() -> Path:
    chosen = os.environ.get(SETTING)
    if chosen:
        return Path(chosen)
    import platformdirs

    return platformdirs.user_cache_path("tensorlet", appauthor=False)


def entry_path(place: Path, key: str) -> Path:
    """A key begins with a word that says what the entry is."""
    return place / f"{key.partition(' ')[0]}.{source_hash(key.encode()).hex()}{_SUFFIX}"


def load(key: str) -> bytes | None:
    try:
        place = folder()
        if not _is_trusted(place):
            return None
        content = entry_path(place, key).read_bytes()
    except _FAULTS:
        return None
    # Damaged code would crash the process.
    code = content[_CHECKSUM_BYTES + len(key.encode()) + 1 :]
    return code if content == _entry(key, code) else None


def store(key: str, code: bytes) -> None:
    import tempfile

    entry = _entry(key, code)
    with contextlib.suppress(*_FAULTS):
        place = folder()
        place.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not _is_trusted(place):
            return
        descriptor, name = tempfile.mkstemp(_SUFFIX, "partial-", place)
        partial = Path(name)
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(entry)
            partial.chmod(0o644)
            partial.replace(entry_path(place, key))
        finally:
            partial.unlink(missing_ok=True)
        # The checksum serves as a lot, so that processes need not keep count together.
        if int.from_bytes(entry[:_CHECKSUM_BYTES]) % _BYTES_BETWEEN_TRIMS < len(entry):
            trim(place)


def trim(place: Path) -> None:
    """Removes the oldest entries until the rest fit in MAX_BYTES."""
    entries = [(path.stat(), path) for path in place.glob(f"*{_SUFFIX}")]
    total = 0
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        total += status.st_size
        if total > MAX_BYTES:
            path.unlink(missing_ok=True)


def _entry(key: str, code: bytes) -> bytes:
    """It holds its whole key, so a short hash will do, and hashlib need not be imported."""
    content = key.encode() + b"\0" + code
    return source_hash(content) + content


def _is_trusted(place: Path) -> bool:
    """Whether nobody but this user, or the administrator, can put code there."""
    if not hasattr(os, "geteuid"):
        return True  # Windows keeps a user's cache folder private with access lists.
    status = place.stat()
    is_shared = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    return status.st_uid in (0, os.geteuid()) and not is_shared
