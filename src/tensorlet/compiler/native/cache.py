"""Object code on disk. Whatever goes wrong here costs only the time to compile again."""

import contextlib
import hashlib
import os
import stat
import tempfile
from pathlib import Path

SETTING = "TENSORLET_CACHE_DIR"
MAX_BYTES = 128 << 20

_SUFFIX = ".kernel"
_DIGEST_BYTES = 32
_WRITES_BETWEEN_TRIMS = 512

_writes = 0


def folder() -> Path:
    chosen = os.environ.get(SETTING)
    if chosen:
        return Path(chosen)
    import platformdirs

    return platformdirs.user_cache_path("tensorlet", appauthor=False)


def load(key: str) -> bytes | None:
    place = folder()
    try:
        if not _is_trusted(place):
            return None
        content = (place / f"{key}{_SUFFIX}").read_bytes()
    except OSError:
        return None
    # LLVM crashes on a damaged object file, so none may reach it.
    digest, code = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
    return code if digest == _digest(key, code) else None


def store(key: str, code: bytes) -> None:
    global _writes
    place = folder()
    with contextlib.suppress(OSError):
        place.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not _is_trusted(place):
            return
        descriptor, name = tempfile.mkstemp(_SUFFIX, "partial-", place)
        partial = Path(name)
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(_digest(key, code) + code)
            partial.chmod(0o644)
            partial.replace(place / f"{key}{_SUFFIX}")
        finally:
            partial.unlink(missing_ok=True)
        if _writes % _WRITES_BETWEEN_TRIMS == 0:
            trim(place)
        _writes += 1


def trim(place: Path) -> None:
    """Removes the oldest entries until the rest fit in MAX_BYTES."""
    entries = [(path.stat(), path) for path in place.glob(f"*{_SUFFIX}")]
    total = 0
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        total += status.st_size
        if total > MAX_BYTES:
            path.unlink(missing_ok=True)


def _digest(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()


def _is_trusted(place: Path) -> bool:
    """Whether nobody but this user, or the administrator, can put code there."""
    if not hasattr(os, "geteuid"):
        return True  # Windows keeps a user's cache folder private with access lists.
    status = place.stat()
    is_shared = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    return status.st_uid in (0, os.geteuid()) and not is_shared
