"""Keeps a model's executables in the cache, under a key that changes with all they depend on."""

import contextlib
import os
import sys
import weakref
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from importlib.util import source_hash
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tensorlet.core import registry
from tensorlet.core.collector import bulk_work
from tensorlet.core.resources import Resources
from tensorlet.core.version import __version__
from tensorlet.executable import cache as disk
from tensorlet.executable.loading import Environment, from_bytes
from tensorlet.formats.files import SMALLEST_MAPPED, release_pages, status_of

if TYPE_CHECKING:
    from tensorlet.graph.function import Function
    from tensorlet.graph.graph import Graph

_PLANNING_PACKAGES = (
    *("backends", "core", "executable", "formats", "graph"),
    *("models", "ops", "passes", "planner", "runtime"),
)
_SAMPLES, _SAMPLE_BYTES = 64, 1024
_HASHED_BYTES = 4 << 20


class Store(NamedTuple):
    """One entry of the cache, and those under it. Whatever fails here costs only time."""

    key: str
    environment: Environment

    def within(self, *parts: object) -> "Store":
        """The `repr` of the parts must say all that they mean."""
        return Store(f"{self.key} {parts!r}", self.environment)

    def load(self) -> Any:
        data = disk.load(self.key)
        if data is not None:
            # It may, for one, need a variable or a table that the model has yet to create.
            with contextlib.suppress(Exception), bulk_work():
                return from_bytes(data, self.environment)
        return None

    def save(self, item: object) -> None:
        from tensorlet.executable import saving

        with contextlib.suppress(saving.UnsavableError), bulk_work():
            disk.store(self.key, saving.to_bytes(item, self.environment))


class ModelStore:
    """Finds the entries of a graph that follows from some files and options alone."""

    def __init__(
        self, data: memoryview, resources: Resources, options: object, load: Callable[[], object]
    ) -> None:
        """`load` builds the graph and attaches it."""
        self.graph: Graph | None = None
        self._load, self._files = load, [data]
        key = f"Executable {versions()} {_content_digest(data)} {options!r}"
        self.identities: weakref.WeakKeyDictionary[Function, str] = weakref.WeakKeyDictionary()
        environment = Environment(self._files, resources, self._own_functions, self.identities)
        self._root = Store(key, environment)

    def attach(
        self, graph: "Graph", parts: Mapping[str, memoryview], paths: Sequence[bytes]
    ) -> None:
        """With the other files that it was read from, and the paths that it holds as constants."""
        self._functions, self._as_loaded = dict(graph.functions), _changes_of(graph)
        if parts or paths:
            names = sorted(parts)
            self._files += map(parts.__getitem__, names)
            self._root = self._root.within(
                names, list(map(_content_digest, self._files[1:])), paths
            )
        self.graph = graph

    def entry(self, *parts: object) -> Store | None:
        """None once the program has added to the graph or to the ops."""
        is_changed = self.graph is not None and _changes_of(self.graph) != self._as_loaded
        return None if is_changed or registry.user_ops else self._root.within(*parts)

    def _own_functions(self) -> Mapping[str, "Function"]:
        if self.graph is None:
            self._load()
        return self._functions


def _changes_of(graph: "Graph") -> object:
    return len(graph.nodes), graph.shape_assertions


def _content_digest(data: memoryview) -> str:
    """A file is hashed once. After that its status and some samples lead to the digest.

    The samples tell apart files of read-only images, whose times and numbers may all be fixed.
    """
    if (status := status_of(data)) is None:
        return _digest(data)
    is_small = len(data) < SMALLEST_MAPPED
    samples = [data] if is_small else _pieces(data, len(data) // _SAMPLES, _SAMPLE_BYTES)
    key = f"Digest {status} {b''.join(map(source_hash, samples)).hex()}"
    release_pages(data)
    known = disk.load(key)
    if known is None:
        known = _digest(data).encode()
        disk.store(key, known)
    return known.decode()


def _pieces(data: memoryview, step: int, size: int) -> list[memoryview]:
    return [data[start : start + size] for start in range(0, len(data), step)]


def _digest(data: memoryview) -> str:
    import hashlib

    digest = hashlib.sha256()
    for piece in _pieces(data, _HASHED_BYTES, _HASHED_BYTES):
        digest.update(piece)
        release_pages(piece)
    return digest.hexdigest()


@cache
def versions() -> str:
    """The sizes and times of our sources stand for their content, which takes longer to read."""
    folders = [str(Path(__file__).parents[1] / name) for name in _PLANNING_PACKAGES]
    stamps = []
    for folder in folders:
        for entry in os.scandir(folder):
            if not entry.is_dir():
                status = entry.stat()
                # A container image keeps only whole seconds.
                stamps.append(f"{entry.name} {status.st_size} {int(status.st_mtime)}")
            elif entry.name != "__pycache__":
                folders.append(entry.path)
    sources = source_hash("".join(sorted(stamps)).encode()).hex()
    return f"{__version__} {sources} {np.__version__} {sys.version} {sys.platform}"
