"""One load of a model: its state, and its graph, which a warm start builds only on demand."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

from tensorlet.core.collector import bulk_work
from tensorlet.core.errors import Error, ResourceExhaustedError
from tensorlet.core.resources import Lock
from tensorlet.executable.store import ModelStore
from tensorlet.formats.sniffing import Kind
from tensorlet.models.file_policy import FilePolicy
from tensorlet.models.loaded import LoadedModel
from tensorlet.models.origin import Origin
from tensorlet.models.outline import Outline
from tensorlet.models.signatures import Signature
from tensorlet.runtime.runtime import Runtime

if TYPE_CHECKING:
    from tensorlet.formats.checkpoints.base import Checkpoint
    from tensorlet.runtime.session import Session

_MOST_REMEMBERED = 16
"""A process adds no more entries for one model, however many ways it is called in."""

_Item = TypeVar("_Item")


class Instance:
    def __init__(self, origin: Origin, **settings: Any) -> None:
        """The settings are those of a Runtime."""
        self.origin, self.runtime = origin, Runtime(**settings)
        self._source, self._lock = origin.source, Lock()
        self._loaded: LoadedModel | None = None
        self._session: Session | None = None
        self._ends: Signature | None = None
        self._room = 0
        source = origin.source
        # What came as bytes never reaches the disk, and the others let a graph depend on more.
        if source.path is not None and not source.custom_layers and not source.allow_files:
            options = origin.kind.name, source.tags and sorted(source.tags)
            self.runtime.store = ModelStore(
                source.data, self.runtime.resources, options, self.loaded
            )
        place = source.path if origin.kind is Kind.SAVED_MODEL else None
        entry = self.runtime.store and self.runtime.store.entry(place, settings["max_memory"])
        with _within_limits(source.name):
            if entry and (outline := entry.load()) and self._start_from(outline):
                return
            if (outline := self._start_from_files()) and entry:
                entry.save(outline)

    def _start_from(self, outline: Outline) -> bool:
        """False if the checkpoint does not serve, which the loader can say better."""
        with contextlib.suppress(Error):
            checkpoint = outline.open_checkpoint()
            self._adopt(outline, checkpoint)
            outline.restore(checkpoint, self.runtime.resources)
            self._source, self._room = (
                replace(self._source, checkpoint=checkpoint),
                _MOST_REMEMBERED,
            )
            return True
        return False

    def _start_from_files(self) -> Outline | None:
        """Returns the outline, if that is enough for another start."""
        from tensorlet.models import setting_up

        loaded = self.loaded()
        outline = Outline(loaded.format, loaded.signatures, loaded.own_paths)
        self._adopt(outline, loaded.checkpoint, loaded.parts)
        try:
            setting_up.set_up(loaded, self.runtime)
        except Error as error:
            raise error.within(self._source.name) from None
        whole = setting_up.outline_of(loaded, self.runtime) if self.runtime.store else None
        self._room = _MOST_REMEMBERED if whole else 0
        return whole

    def _adopt(self, outline: Outline, checkpoint: "Checkpoint | None", parts: Any = None) -> None:
        """This copies the checkpoint's files, so variables are read afterwards, as views."""
        self.outline, source = outline, self._source
        self.policy = self.runtime.files = FilePolicy(
            source.path, outline.own_paths, self.origin.scratch, allow_all=source.allow_files
        )
        self.origin = self.origin.with_files(checkpoint, parts)

    def loaded(self) -> LoadedModel:
        if self._loaded is None:
            with bulk_work(), self._lock, _within_limits(self._source.name):
                self._loaded = self._loaded or self._read()
        return self._loaded

    def _read(self) -> LoadedModel:
        from tensorlet.core import dispatch
        from tensorlet.models.loaders import read_model

        with dispatch.isolated(None):
            loaded = read_model(self.origin.kind, self._source)
        if self.runtime.store is not None:
            self.runtime.store.attach(loaded.graph, loaded.parts or {}, loaded.asset_paths)
        return loaded

    def session(self) -> "Session":
        from tensorlet.runtime.session import Session

        graph = self.loaded().graph
        with self._lock:
            if self._session is None:
                session = Session(graph)
                session.runtime, self._session = self.runtime, session
            return self._session

    def ends(self) -> Signature:
        if self._ends is None:
            self._ends = self.remembered("ends", lambda: self.loaded().ends)
        return self._ends

    def remembered(self, key: object, make: Callable[[], _Item]) -> _Item:
        """What follows from the graph, from the cache if that can spare building it."""
        entry = self.runtime.store.entry(key) if self._room and self.runtime.store else None
        if entry is None:
            return make()
        if (item := entry.load()) is None:
            entry.save(item := make())
            self._room = max(self._room - 1, 0)
        return item


@contextlib.contextmanager
def _within_limits(name: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise ResourceExhaustedError(f"{name}: there is not enough memory to load it") from None
    except RecursionError:
        raise ResourceExhaustedError(f"{name}: its parts are nested too deeply") from None
