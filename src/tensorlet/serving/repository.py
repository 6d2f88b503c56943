"""Keeps the loaded versions of each model in step with their folders."""

import contextlib
import gc
import logging
import os
import threading
import time
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tensorlet.core.errors import (
    AbortedError,
    Error,
    FailedPreconditionError,
    InternalError,
    InvalidArgumentError,
    NotFoundError,
    Status,
)
from tensorlet.formats import saved_model_names as names
from tensorlet.models.model import load
from tensorlet.serving import messages
from tensorlet.serving.config import ModelConfig, Settings
from tensorlet.serving.metrics import Metrics
from tensorlet.serving.servable import Servable
from tensorlet.serving.warmup import warm_up

_log = logging.getLogger(__name__)

_UNNUMBERED_VERSION = 1
_LARGEST_VERSION = 2**63 - 1
_SETTLING_SECONDS = 0.25
"""How long a version's files must stay as they are, since a copy may still be under way."""


@dataclass
class _Attempt:
    """The last try at loading a version."""

    contents: Hashable
    is_running: bool = True
    error: Error | None = None


@dataclass
class _Versions:
    """Requests read the two mappings without a lock, so they are replaced and never changed."""

    config: ModelConfig
    serving: Mapping[int, Servable] = field(default_factory=dict)
    attempts: Mapping[int, _Attempt] = field(default_factory=dict)
    numbered_folder: Path | None = None
    """Where numbered versions have been seen. Anything else in there is not a model."""


class Repository:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.metrics = Metrics()
        self._models: Mapping[str, _Versions] = {}
        self._updating = threading.Lock()
        self._rejected: tuple[object, str] = None, ""
        """The last configuration that was rejected, with its files, and the reason."""

    def __contains__(self, name: str) -> bool:
        return name in self._models

    def serves(self, name: str) -> bool:
        return any(servable.name == name for servable in self.servables())

    def start(self, configs: Iterable[ModelConfig]) -> None:
        """Returns once every model has a version to serve. It waits while a folder is empty."""
        self._models = {config.name: _Versions(config) for config in configs}
        for model in self._models.values():
            if not _folders_of(model.config):
                _log.info("Waiting for a version of %r in %s", model.config.name, model.config.path)
            while not model.serving:
                self._update(model, is_starting=True)
                errors = [attempt.error for attempt in model.attempts.values() if attempt.error]
                if errors and not model.serving:
                    raise errors[0]
                time.sleep(0 if model.serving else _SETTLING_SECONDS)
            _announce(model)
            for label, version in model.config.labels.items():
                if version not in model.serving:
                    _log.warning("The label %r awaits version %d", label, version)

    def configure(self, configs: Iterable[ModelConfig]) -> None:
        """Takes on another set of models, whole or not at all. Those that stay go on serving."""
        with self._updating:
            earlier = self._models
            models = {
                x.name: replace(earlier.get(x.name) or _Versions(x), config=x) for x in configs
            }
            changed = [
                model
                for name, model in models.items()
                if not model.serving or model.config != earlier[name].config
            ]
            # Polling must not load the versions of a rejected configuration again and again.
            request = [
                (x.config, *map(_contents_of, _folders_of(x.config).values())) for x in changed
            ]
            if request == self._rejected[0]:
                raise FailedPreconditionError(self._rejected[1])
            # New labels may point at new versions, so they are checked after the loading.
            updated = [model for model in changed if self._update(model)]
            for model in () if self._settings.allows_early_labels else changed:
                if reason := _broken_label(model, earlier.get(model.config.name)):
                    self._rejected = request, reason
                    raise FailedPreconditionError(reason)
            self._models, self._rejected = models, (None, "")
            del earlier
            for model in updated:
                _announce(model)

    def refresh(self) -> None:
        with self._updating:
            for model in self._models.values():
                if self._update(model):
                    _announce(model)

    def _update(self, model: _Versions, *, is_starting: bool = False) -> bool:
        """Loads what should be served, and only then lets go of the rest. True for a change."""
        config, before = model.config, set(map(id, model.serving.values()))
        folders = _folders_of(config)
        if folders and config.path not in folders.values():
            model.numbered_folder = config.path
        elif model.numbered_folder == config.path:
            return False
        wanted: dict[int, Servable] = {}
        for version, path in sorted(folders.items(), reverse=True):
            if len(wanted) == config.latest:
                break
            if servable := self._servable(model, version, path, is_starting):
                wanted[version] = servable
        if not wanted or set(map(id, wanted.values())) == before:
            return False
        model.serving = wanted
        return True

    def _servable(
        self, model: _Versions, version: int, path: Path, is_starting: bool
    ) -> Servable | None:
        """A version as it is on disk or, if that does not load, as it was."""
        is_numbered = path != model.config.path
        contents = _contents_of(path) if is_numbered else path
        current, last = model.serving.get(version), model.attempts.get(version)
        if last is not None and last.contents == contents and (current or last.error):
            return current
        attempt = _Attempt(contents)
        model.attempts = {**model.attempts, version: attempt}
        settled = time.monotonic() + (0 if is_starting else _SETTLING_SECONDS)
        loaded: Servable | None
        try:
            loaded = self._load(model.config.name, version, path)
            time.sleep(max(settled - time.monotonic(), 0))
            if is_numbered and not is_starting and _contents_of(path) != contents:
                raise AbortedError(f"{path} is still being written")
        except Error as error:
            # Its traceback would keep the half-loaded model alive.
            attempt.error = type(error)(error.message)
            if is_numbered or not is_starting:
                _log.warning("Version %d of %r is left out: %s", version, model.config.name, error)
            loaded = current
        else:
            model.serving = {**model.serving, version: loaded}
        attempt.is_running = False
        return loaded

    def _load(self, name: str, version: int, path: Path) -> Servable:
        try:
            settings = self._settings
            model = load(path, **settings.load_options)
            ends = settings.inputs, settings.outputs
            servable = Servable(name, version, model, *ends, keeps_state=settings.keeps_state)
            warm_up(servable, path, settings)
            servable.observe_run = self.metrics.observe_run
        except Error:
            raise
        except Exception as error:
            raise InternalError(f"{path}: {type(error).__name__}: {error}") from error
        return servable

    def find(self, spec: Any) -> Servable:
        """The version that a ModelSpec asks for."""
        version = self._version_of(spec)
        model = self._models.get(spec.name)
        serving = model.serving if model else {}
        servable = serving.get(max(serving, default=0) if version is None else version)
        if servable is None:
            asked = f"Latest({spec.name})"
            asked = asked if version is None else f"Specific({spec.name}, {version})"
            raise NotFoundError(f"Servable not found for request: {asked}")
        return servable

    def _version_of(self, spec: Any) -> int | None:
        if not spec.name:
            raise InvalidArgumentError("Missing model name in request.")
        if not spec.HasField("version_label"):
            return spec.version.value if spec.HasField("version") else None
        model = self._models.get(spec.name)
        if model is None or spec.version_label not in model.config.labels:
            raise InvalidArgumentError(f"Unrecognized servable version label: {spec.version_label}")
        return model.config.labels[spec.version_label]

    def status(self, spec: Any) -> Any:
        """A GetModelStatusResponse, with the highest version first."""
        asked = self._version_of(spec)
        model = self._models.get(spec.name)
        if model is None or not (asked is None or asked in model.attempts):
            what = "any versions" if asked is None else f"version {asked}"
            raise NotFoundError(f"Could not find {what} of model {spec.name}")
        response = messages.GetModelStatusResponse()
        for version, attempt in sorted(model.attempts.items(), reverse=True):
            if asked not in (None, version):
                continue
            state, status = "LOADING" if attempt.is_running else "END", Status()
            if version in model.serving:
                state = "AVAILABLE"
            elif attempt.error:
                status = attempt.error.status
            message = status.message.encode(errors="backslashreplace").decode()
            described = {"error_code": int(status.code), "error_message": message}
            response.model_version_status.add(version=version, state=state, status=described)
        return response

    def servables(self) -> list[Servable]:
        return [servable for model in self._models.values() for servable in model.serving.values()]


def _announce(model: _Versions) -> None:
    _log.info("Serving %r, version %s", model.config.name, ", ".join(map(str, model.serving)))
    if model.config.asks_for_logs:
        _log.warning(
            "The logging_config of %r has no effect: requests are not logged", model.config.name
        )
    gc.collect()  # A model's graph is full of cycles, and its weights are large.


def _broken_label(model: _Versions, earlier: _Versions | None) -> str | None:
    """The complaint about a label that would have no version, unless it had none before."""
    for label, version in model.config.labels.items():
        was_awaited = (
            earlier is not None
            and earlier.config.labels.get(label) == version
            and version not in earlier.serving
        )
        if version not in model.serving and not was_awaited:
            return (
                f"Request to assign label to version {version} of model {model.config.name},"
                f" which is not currently available for inference. The label is {label!r}."
            )
    return None


def _folders_of(config: ModelConfig) -> dict[int, Path]:
    """Each version's place. A model that is not in a numbered folder is the only version."""
    path = config.path
    try:
        entries = [entry for entry in path.iterdir() if not entry.name.startswith(".")]
    except OSError:
        return {_UNNUMBERED_VERSION: path}  # `load` takes a file, or says what is wrong.
    numbered = {int(x.name): x for x in entries if x.name.isdecimal() and x.is_dir()}
    if (entries and not numbered) or (path / names.SAVED_MODEL_FILENAME_PB).exists():
        return {_UNNUMBERED_VERSION: path}
    return {
        version: folder
        for version, folder in numbered.items()
        if version <= _LARGEST_VERSION and version in (config.specific or numbered)
    }


def _contents_of(folder: Path) -> Hashable:
    """Differs once a file in the folder has been added, removed or written."""
    stamps = set()
    walk = [(str(folder.parent), [], [folder.name])] if folder.is_file() else os.walk(folder)
    for parent, _, file_names in walk:
        for path in (Path(parent, name) for name in file_names):
            with contextlib.suppress(OSError):
                status = path.stat()
                stamps.add((path, status.st_size, status.st_mtime_ns, status.st_mode))
    return frozenset(stamps)
