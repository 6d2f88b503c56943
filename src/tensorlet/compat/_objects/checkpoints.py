"""`tf.train.Checkpoint` and `CheckpointManager`."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tensorlet.compat import _default_graph, _savers
from tensorlet.compat._objects import restoring, tracking
from tensorlet.compat._objects.modules import AutoTrackable
from tensorlet.compat._unavailable import refuse
from tensorlet.core import dispatch, dtypes, proto
from tensorlet.core.errors import InvalidValueError, NotFoundError
from tensorlet.core.resources import box
from tensorlet.formats import files
from tensorlet.formats import saved_model_names as names
from tensorlet.formats.checkpoints import finding, v2
from tensorlet.formats.checkpoints.base import SavedValue
from tensorlet.models.graph_files import OBJECT_GRAPH_KEY
from tensorlet.models.objects.tensors import EagerVariable


def describe(objects: tracking.ObjectList) -> bytes:
    """The TrackableObjectGraph that a checkpoint of these objects holds."""
    graph = proto.TrackableObjectGraph()
    for index, (item, edges) in enumerate(zip(objects.objects, objects.edges)):
        node = graph.nodes.add(children=[{"local_name": k, "node_id": n} for k, n in edges.items()])
        if state := tracking.state_of(item):
            name = item.name.removesuffix(":0") if tracking.is_variable(item) else ""
            key = objects.key(index, state)
            node.attributes.add(name=state.name, full_name=name, checkpoint_key=key)
    return graph.SerializeToString()


def write(objects: tracking.ObjectList, prefix: Path) -> None:
    def values() -> Iterator[SavedValue]:
        yield SavedValue(OBJECT_GRAPH_KEY, dtypes.string, box(describe(objects)))
        for index, state in enumerate(map(tracking.state_of, objects.objects)):
            for suffix, x in zip(state.suffixes, state.read()) if state else ():
                yield SavedValue(objects.key(index, state) + suffix, x.dtype, x.array)  # type: ignore[arg-type]

    with files.reporting(prefix):
        prefix.parent.mkdir(parents=True, exist_ok=True)
    with dispatch.isolated(None):
        v2.write(prefix, values())


def _as_path(path: Any) -> Path:
    if not _default_graph.executing_eagerly():
        refuse("a Checkpoint in a graph or a trace", "Use it eagerly, or tf.compat.v1.train.Saver.")
    return files.as_path(os.fsdecode(path.numpy()) if hasattr(path, "numpy") else path)


class Checkpoint(AutoTrackable):
    """Saves and restores the variables that its attributes, and those of `root`, lead to."""

    def __init__(self, root: Any = None, **kwargs: Any) -> None:
        for name, value in {**kwargs, **({} if root is None else {"root": root})}.items():
            if not (tracking.is_trackable(value) or isinstance(value, list | tuple | dict)):
                raise InvalidValueError(
                    f"a Checkpoint holds variables, modules, layers and optimisers, "
                    f"but {name} is {value!r}"
                )
        vars(self).update(sorted(kwargs.items()), _root=root)

    def _members(self) -> dict[str, Any]:
        own = dict(vars(self))
        if (root := own.pop("_root")) is None:
            return own
        return {**tracking.members(root), **own, "root": root}

    @property
    def save_counter(self) -> Any:
        if "save_counter" not in vars(self):
            with dispatch.isolated(None):
                counter = EagerVariable(np.int64(0), False, name="save_counter:0")
            vars(self)["save_counter"] = counter
        return vars(self)["save_counter"]

    def write(self, file_prefix: Any, options: Any = None) -> str:
        """Writes exactly this prefix, and counts nothing."""
        write(tracking.ObjectList(self), _as_path(file_prefix))
        return os.fsdecode(file_prefix.numpy() if hasattr(file_prefix, "numpy") else file_prefix)

    def save(self, file_prefix: Any, options: Any = None) -> str:
        """Writes the next numbered checkpoint, and makes it its folder's latest."""
        path = self.write(f"{os.fspath(file_prefix)}-{int(self.save_counter.assign_add(1))}")
        _savers.update_checkpoint_state(Path(path).parent, path)
        return path

    def read(self, save_path: Any, options: Any = None) -> restoring.Status:
        if save_path is None:
            return restoring.Status(self, None)
        prefix = _as_path(save_path)
        if (prefix / names.SAVED_MODEL_FILENAME_PB).is_file():
            prefix = prefix / names.VARIABLES_DIRECTORY / names.VARIABLES_FILENAME
        if not finding.files_of(prefix):
            raise NotFoundError(f"{prefix} is not a checkpoint: there is no {prefix}.index")
        return restoring.Status(self, prefix)

    def restore(self, save_path: Any, options: Any = None) -> restoring.Status:
        """Also restores `save_counter`. A path of None restores nothing."""
        _ = self.save_counter
        return self.read(save_path)

    def sync(self) -> None:
        """Nothing is written in the background."""


class CheckpointManager:
    """Keeps the latest few checkpoints of a folder, and deletes the older ones that it wrote."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        directory: Any,
        max_to_keep: int | None,
        keep_checkpoint_every_n_hours: float | None = None,
        checkpoint_name: str = "ckpt",
        step_counter: Any = None,
        checkpoint_interval: int | None = None,
        init_fn: Callable[[], Any] | None = None,
    ) -> None:
        if max_to_keep is not None and max_to_keep <= 0:
            raise InvalidValueError(f"max_to_keep must be None or positive, not {max_to_keep}")
        if checkpoint_interval is not None and step_counter is None:
            raise InvalidValueError("checkpoint_interval needs a step_counter")
        self.checkpoint, self.directory = checkpoint, os.fspath(directory)
        self.checkpoint_interval = checkpoint_interval
        self._limit, self._hours = max_to_keep, keep_checkpoint_every_n_hours
        self._name, self._step, self._init_fn = checkpoint_name, step_counter, init_fn
        self._last_step: int | None = None
        found = _savers.get_checkpoint_state(self.directory)
        self.latest_checkpoint = found and found.model_checkpoint_path
        self._preserved_at = (
            min(found.last_preserved_timestamp, time.time()) if found else time.time()
        )
        pairs = (
            zip(found.all_model_checkpoint_paths, found.all_model_checkpoint_timestamps)
            if found
            else ()
        )
        self._times = {path: at for path, at in pairs if at > self._preserved_at}

    @property
    def checkpoints(self) -> list[str]:
        """From the oldest to the newest, without those that are kept for good."""
        return list(self._times)

    def save(
        self, checkpoint_number: Any = None, check_interval: bool = True, options: Any = None
    ) -> str | None:
        if self.checkpoint_interval is not None:
            step = int(self._step)
            if self._last_step is not None and (
                step == self._last_step
                or (check_interval and step < self._last_step + self.checkpoint_interval)
            ):
                return None
            self._last_step = step
        count = self.checkpoint.save_counter.assign_add(1)
        number = int(count if checkpoint_number is None else checkpoint_number)
        path = self.checkpoint.write(os.path.join(self.directory, f"{self._name}-{number}"))  # noqa: PTH118
        self._times.pop(path, None)
        self._times[path], self.latest_checkpoint = time.time(), path
        expired = self._expire()
        _savers.update_checkpoint_state(
            self.directory,
            path,
            self.checkpoints,
            None,
            list(self._times.values()),
            self._preserved_at,
        )
        for old in expired:
            _savers.remove_checkpoint(old)
        return path

    def _expire(self) -> Sequence[str]:
        expired = []
        for path in self.checkpoints[: -self._limit] if self._limit else ():
            written_at = self._times.pop(path)
            if self._hours and written_at - self._hours * 3600 >= self._preserved_at:
                self._preserved_at = written_at
            else:
                expired.append(path)
        return expired

    def restore_or_initialize(self) -> str | None:
        if self.latest_checkpoint:
            self.checkpoint.restore(self.latest_checkpoint)
            self._last_step = None if self._step is None else int(self._step)
        elif self._init_fn is not None:
            self._init_fn()
        return self.latest_checkpoint

    def sync(self) -> None:
        """Nothing is written in the background."""
