"""Matches a checkpoint's objects with a program's, by their paths from the root.

A variable that does not exist yet gets its value when it is attached to a module, or else just
before its first use. So layers and optimisers may be built after the restore.
"""

import warnings
import weakref
from pathlib import Path
from typing import Any, Self

from tensorlet.compat._objects import tracking
from tensorlet.core import dispatch, proto
from tensorlet.core.errors import Error, InvalidValueError, listing
from tensorlet.core.resources import Lock
from tensorlet.eager import variable
from tensorlet.eager.tensor import Tensor
from tensorlet.formats.checkpoints import finding
from tensorlet.models.graph_files import OBJECT_GRAPH_KEY
from tensorlet.models.objects.tensors import EagerVariable

_lock = Lock()
_unfinished: list["Restoration"] = []
_in_progress: list["Restoration"] = []


class Restoration:
    """One restore, which goes on while the checkpoint has values that nothing has taken."""

    def __init__(self, root: Any, prefix: Path | None) -> None:
        self._anchors: dict[int, weakref.ref[Any]] = {}
        """The program's objects that more may be attached to, by their numbers in the file."""
        self.restored: weakref.WeakSet[Any] = weakref.WeakSet()
        self.waiting: set[int] = set()
        self.nodes: Any = None
        if prefix is None:
            return
        self._checkpoint = finding.open_prefix(prefix)
        if OBJECT_GRAPH_KEY not in self._checkpoint:
            self._restore_by_name(root)
            return
        self._checkpoint.contents()  # So that the files may be deleted meanwhile.
        stored = self._checkpoint.view(OBJECT_GRAPH_KEY).item()
        self.nodes = proto.coerce(proto.TrackableObjectGraph, stored).nodes
        self.waiting = {index for index, node in enumerate(self.nodes) if node.attributes}
        with _lock:
            self._match([(0, root)])
            taken = {id(ref()) for ref in self._anchors.values()}
            for earlier in _unfinished:
                earlier._anchors = {
                    n: x for n, x in earlier._anchors.items() if id(x()) not in taken
                }
            _unfinished.append(self)
            _forget_finished()

    def _restore_by_name(self, root: Any) -> None:
        """TensorFlow 1's checkpoints have the names of variables as their keys."""
        self.nodes = []
        for item in tracking.ObjectList(root).objects:
            if (
                tracking.is_variable(item)
                and (key := item.name.removesuffix(":0")) in self._checkpoint
            ):
                self._write(item, key, tracking.state_of(item))

    def _match(self, pending: list[tuple[int, Any]]) -> None:
        seen = set()
        _in_progress.append(self)
        try:
            for number, item in pending:
                if (number, id(item)) in seen or not 0 <= number < len(self.nodes):
                    continue
                seen.add((number, id(item)))
                self._give_state(number, item)
                if tracking.has_attributes(item):
                    self._anchors[number] = weakref.ref(item)
                found = _members(item)
                edges = self.nodes[number].children
                pending += [
                    (x.node_id, found[x.local_name]) for x in edges if x.local_name in found
                ]
        finally:
            _in_progress.pop()

    def _give_state(self, number: int, item: Any) -> None:
        if number not in self.waiting or (state := tracking.state_of(item)) is None:
            return
        self.waiting.remove(number)
        keys = {x.name: x.checkpoint_key for x in self.nodes[number].attributes}
        if state.name in keys:
            self._write(item, keys[state.name], state)
        else:
            message = f"{listing(keys.values())} is in a form that only TensorFlow can restore"
            warnings.warn(message, stacklevel=2)

    def _write(self, item: Any, key: str, state: Any) -> None:
        names = [key + suffix for suffix in state.suffixes]
        tensors = [Tensor(self._checkpoint[x], self._checkpoint.describe(x).dtype) for x in names]
        try:
            with dispatch.isolated(None):
                state.write(*tensors)
        except Error as error:
            raise InvalidValueError(f"{key} of {self._checkpoint.prefix}: {error}") from None
        self.restored.add(_identity(item))

    @property
    def _is_anchored(self) -> bool:
        return any(ref() is not None for ref in self._anchors.values())

    def _resume(self) -> None:
        self._match([(number, ref()) for number, ref in self._anchors.items()])


class Status:
    """What `restore` gives. Unlike a restoration, it keeps the root alive."""

    def __init__(self, root: Any, prefix: Path | None) -> None:
        self._root, self._restoration = root, Restoration(root, prefix)

    def assert_nontrivial_match(self) -> Self:
        self._require_checkpoint()
        if not self._restoration.restored:
            raise AssertionError("nothing but the root matches the checkpoint")
        return self

    def assert_existing_objects_matched(self) -> Self:
        self._require_checkpoint()
        objects = tracking.ObjectList(self._root)
        left = [
            path
            for path, item in zip(objects.paths, objects.objects)
            if tracking.state_of(item) and _identity(item) not in self._restoration.restored
            if path != "save_counter"
        ]
        if left:
            raise AssertionError(f"the checkpoint has no values for {listing(left)}")
        return self

    def assert_consumed(self) -> Self:
        self.assert_existing_objects_matched()
        if left := [
            self._restoration.nodes[n].attributes[0].checkpoint_key
            for n in sorted(self._restoration.waiting)
        ]:
            raise AssertionError(f"nothing has taken the checkpoint's {listing(left)}")
        return self

    def expect_partial(self) -> Self:
        return self

    def run_restore_ops(self, session: Any = None) -> None:
        """The values are there already."""

    initialize_or_restore = run_restore_ops

    def _require_checkpoint(self) -> None:
        if self._restoration.nodes is None:
            raise AssertionError("there was no checkpoint to restore: save_path is None")
        resume()


def _identity(item: Any) -> Any:
    return tracking.as_variable(item).cell if tracking.is_variable(item) else item


def _members(item: Any) -> dict[str, Any]:
    """For a Keras object, with the names that Keras 2 gave to the same things."""
    found = tracking.members(item)
    if not tracking.is_keras_object(item):
        return found
    public = {name[1:]: value for name, value in found.items() if tracking.is_variable(value)}
    layers = getattr(item, "layers", ()) if "_functional" in found or "_operations" in found else ()
    weighted = (layer for layer in layers if layer.weights)
    return public | {f"layer_with_weights-{n}": x for n, x in enumerate(weighted)} | found


def resume() -> None:
    """Gives values to whatever has been attached since the last look."""
    if _unfinished:
        with _lock:
            if not _in_progress:
                for restoration in _unfinished:
                    restoration._resume()
                _forget_finished()


def _forget_finished() -> None:
    _unfinished[:] = [x for x in _unfinished if x.waiting and x._is_anchored]
    variable.creation_observers[:] = [_hold_back] if _unfinished else []


class _Unsettled(EagerVariable):
    """A new variable, for which a checkpoint may have a value."""

    __slots__ = ()

    def __getattribute__(self, name: str) -> Any:
        if name in ("handle", "array") and not _in_progress:
            self.__class__ = EagerVariable  # type: ignore[assignment]
            resume()
        return object.__getattribute__(self, name)


def _hold_back(new: Any) -> None:
    new.__class__ = _Unsettled
