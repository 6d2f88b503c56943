"""State that outlives a run, and the handles by which ops pass it around."""

import itertools
import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, TypeVar

import numpy as np

from tensorlet.core.conversion import frozen
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import FailedPreconditionError, InvalidArgumentError
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array

_T = TypeVar("_T")

_clock = itertools.count(1)
_locks: "weakref.WeakSet[Lock]" = weakref.WeakSet()


class Lock:
    """A re-entrant lock that is free again in a forked child, and in a pickled or deep copy."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        _locks.add(self)

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def acquire(self, while_waiting: Callable[[], None]) -> None:
        """Takes it. `while_waiting` is called now and then, and may raise to give up."""
        while not (self._lock.acquire(False) or self._lock.acquire(timeout=0.02)):
            while_waiting()

    def release(self) -> None:
        self._lock.release()

    def __reduce__(self) -> tuple[Any, ...]:
        return Lock, ()


def _renew_locks() -> None:
    for lock in _locks:
        # The forking thread may hold a lock, and will release it; only others' are stuck.
        if lock._lock.acquire(blocking=False):
            lock._lock.release()
        else:
            lock._lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_locks)


def box(item: object) -> Array:
    """The scalar tensor that carries a resource, a variable reference or a variant."""
    handle = np.empty((), object)
    handle[()] = item
    return handle


def unbox(handle: Array, kind: type[_T]) -> _T:
    """What a handle carries, which must be a `kind`."""
    item = handle.flat[0] if handle.size else None
    if not isinstance(item, kind):
        found = type(item).__name__
        raise InvalidArgumentError(f"expected a handle to a {kind.__name__}, not to a {found}")
    return item


class Resident:
    """A variable's value in a device's memory, which stays there until the host reads it."""

    base = True
    """As for an array: the memory is another's."""

    def __init__(self, buffer: Any, device: Any) -> None:
        self.buffer = buffer
        self.device = device
        self.shape: tuple[int, ...] = buffer.shape
        self.dtype = buffer.dtype
        self._fetched: Array | None = None

    def fetch(self) -> Array:
        if self._fetched is None:
            self._fetched = self.device.fetch(self.buffer)
        return self._fetched


class _Lent:
    """A variable's value while it changes in place. Other threads wait for the result."""

    base = True

    def __init__(self, cell: "Cell", array: Array) -> None:
        self.cell, self.array, self.shape, self.dtype = cell, array, array.shape, array.dtype

    def fetch(self) -> Array:
        with self.cell.lock:
            return self.array if self.cell.value is self else self.cell.read_in_place()

    def references(self) -> int:
        return sys.getrefcount(self.array)


_ONE_HOLDER = _Lent(None, np.empty(0)).references()  # type: ignore[arg-type]
SMALL_BYTES = 16 << 10
"""Up to this size, an array is simply copied."""


class Cell:
    """A variable, of the reference or the resource kind.

    A write replaces the array and raises `version`, so readers need no copy, and what is computed
    from it knows when it is stale. The array changes in place only if nothing else holds it. Hold
    `lock` around a read and the write that depends on it.
    """

    latest_write: ClassVar[int] = 0
    """The version that any cell got last, so one comparison tells a plan that nothing changed."""

    def __init__(self, name: str, dtype: DType, shape: Shape = None) -> None:
        self.name = name
        self.dtype = dtype
        self.declared_shape = shape
        self.value: Array | Resident | _Lent | None = None
        self.version = 0
        """When it was last written, by a clock that all cells share."""
        self.lock = Lock()
        self._detach: Callable[[Array], Array] | None = None
        self._detached: Array | None = None

    def read(self) -> Array:
        """The value, in memory that nothing can change."""
        value = self.value
        if value is not None and value.base is None:
            return value
        with self.lock:
            if self._detach is None:
                return self.read_in_place()
            if self._detached is None:
                self._detached = self._detach(self.read_in_place())
            return self._detached

    def read_in_place(self) -> Array:
        """The value, which may lie in a mapped file; the caller checks that it is unchanged."""
        value = self.value
        if value is None:
            raise FailedPreconditionError(f"the variable {self.name!r} has no value yet")
        return value.fetch() if isinstance(value, Resident | _Lent) else value

    def write(
        self,
        value: Array | Resident | None,
        *,
        is_fresh: bool = False,
        detach: Callable[[Array], Array] | None = None,
    ) -> None:
        """Stores a value (None: none). `is_fresh` spares the copy if nobody else holds it.

        A value that may lie in a mapped file comes with `detach`, which moves it into memory.
        """
        if value is not None and not isinstance(value, Resident):
            value = np.asarray(value)
            if value.dtype != self.dtype.dtype:
                raise InvalidArgumentError(
                    f"the variable {self.name!r} holds {self.dtype.name}, not {value.dtype.name}"
                )
            if is_fresh:
                value.flags.writeable = False
            else:
                value = frozen(value)
        with self.lock:
            # Raised first for a reader that meets the new value, and again for what was
            # computed from the old one meanwhile.
            self.version = Cell.latest_write = next(_clock)
            self.value, self._detach, self._detached = value, detach, None
            self.version = Cell.latest_write = next(_clock)

    def lend(self) -> Array | None:
        """The value, to be changed in place; None if it is small or something else holds it.

        Hold `lock` until `take_back`.
        """
        value = self.value
        if type(value) is not np.ndarray or value.nbytes <= SMALL_BYTES:
            return None
        if not (value.flags.owndata and value.flags.c_contiguous):
            return None
        # A reader either has the array by now, and so counts, or finds it lent.
        self.value = lent = _Lent(self, value)
        del value
        if lent.references() > _ONE_HOLDER:
            self.value = lent.array
            return None
        lent.array.flags.writeable = True
        return lent.array

    def take_back(self) -> None:
        if type(lent := self.value) is _Lent:
            Cell.take_over([self], [lent.array])

    @contextmanager
    def changing(self) -> Iterator[Array]:
        """The value, or else a copy, for the block to change once it can no longer fail."""
        with self.lock:
            try:
                array = self.lend()
                array = self.read().copy() if array is None else array
                yield array
                self.write(array, is_fresh=True)
            finally:
                self.take_back()

    @staticmethod
    def take_over(cells: Sequence["Cell"], arrays: Sequence[Array]) -> None:
        """Like `write`, but quicker, for fresh arrays that are sure to have the right dtypes."""
        try:
            for cell, array in zip(cells, arrays):
                array.setflags(write=False)
                with cell.lock._lock:
                    cell.value, cell._detach, cell._detached = array, None, None
                    cell.version = next(_clock)
        finally:
            Cell.latest_write = next(_clock)

    def __getstate__(self) -> dict[str, Any]:
        value = None if self.value is None else self.read()
        return vars(self) | {"value": value, "_detach": None, "_detached": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, version=0)  # The clock is another process's.


class Resources:
    """The cells and tables of one session or eager context, by container and name."""

    def __init__(self) -> None:
        self._items: dict[tuple[str, str], Any] = {}
        self._lock = Lock()

    def get(self, container: str, name: str, kind: type[_T], create: Callable[[], _T]) -> _T:
        """The resource of this name, which is created on first use."""
        with self._lock:
            item = self._items.get((container, name))
            if item is None:
                item = self._items[container, name] = create()
        if not isinstance(item, kind):
            found = type(item).__name__
            raise InvalidArgumentError(f"the resource {name!r} is a {found}, not a {kind.__name__}")
        return item

    def __getitem__(self, key: tuple[str, str]) -> Any:
        return self._items[key]

    def discard(self, container: str, name: str | None = None) -> None:
        """Forgets one resource of a container, or all of them."""
        with self._lock:
            keys = [(container, name)] if name is not None else list(self._items)
            for key in keys:
                if key[0] == container:
                    self._items.pop(key, None)

    def __iter__(self) -> Iterator[tuple[tuple[str, str], Any]]:
        with self._lock:
            return iter(list(self._items.items()))
