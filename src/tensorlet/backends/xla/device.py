"""A device that JAX drives, and the way to and from its memory."""

import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import jax
import numpy as np

from tensorlet.backends.xla.primitives import DTYPES
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import (
    FailedPreconditionError,
    InternalError,
    ResourceExhaustedError,
    UnavailableError,
)
from tensorlet.core.properties import cached_property
from tensorlet.core.resources import Cell, Resident
from tensorlet.core.spec import SMALL, Array
from tensorlet.formats.files import detached

Buffer = jax.Array
"""An array in a device's memory."""

_STAGED_FROM = 128 << 10
"""A GPU fills pinned memory many times sooner than other memory, so this many bytes go by it."""


@cache
def _first_process() -> int:
    """The process that started XLA's threads, which a forked child does not inherit."""
    return os.getpid()


_residents: "weakref.WeakSet[Resident]" = weakref.WeakSet()


def _fetch_variables() -> None:
    """A forked child cannot reach the device, but goes on with the variables."""
    for resident in list(_residents):
        resident.fetch()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_fetch_variables)


def handles_of(platform: str) -> list[Any]:
    """JAX's devices for `"cpu"` or `"gpu"`. If it has none, the error quotes its reason."""
    _first_process()
    try:
        return jax.local_devices(backend=platform)
    except (RuntimeError, AssertionError) as error:
        # It fails a bare assertion if it has none of the platforms that it was told to use.
        reason = (
            str(error) or f"none of JAX_PLATFORMS={jax.config.values['jax_platforms']} is there"
        )
        raise UnavailableError(f"JAX cannot start its {platform} back end: {reason}") from error


class XlaDevice:
    def __init__(self, name: str, handle: Any) -> None:
        self.name = name
        self.sharding = jax.sharding.SingleDeviceSharding(handle)
        self._shares_memory = handle.platform == "cpu"
        self._copies: dict[int, Buffer] = {}

    @property
    def is_lost(self) -> bool:
        """Whether this process is a fork, in which a call to XLA would hang."""
        return os.getpid() != _first_process()

    def holds(self, dtype: DType) -> bool:
        return dtype in DTYPES or dtype.is_complex

    @contextmanager
    def working(self) -> Iterator[None]:
        """Keeps 64-bit types as they are, on this thread alone, and words XLA's errors."""
        if self.is_lost:
            raise FailedPreconditionError(
                f"{self.name} cannot be used after a fork; start processes with 'spawn'"
            )
        try:
            with jax.enable_x64(True):
                yield
        except jax.errors.JaxRuntimeError as error:
            is_full = "RESOURCE_EXHAUSTED" in str(error) or "Out of memory" in str(error)
            kind = ResourceExhaustedError if is_full else InternalError
            raise kind(f"{self.name}: {error}") from None

    def put(self, value: Array | Buffer) -> Buffer:
        """The value in this device's memory. It must never change."""
        if isinstance(value, np.ndarray):
            value = detached(value)
        elif value.sharding == self.sharding:
            return value
        with self.working():
            return jax.device_put(value, self.sharding)

    def put_once(self, array: Array) -> Buffer:
        """Like `put`, but keeps the copy for as long as the array lives."""
        key = id(array)
        found = self._copies.get(key)
        if found is None:
            # A buffer that shared the array's memory would keep it alive for ever.
            found = self._copies[key] = self.put(array.copy() if self._shares_memory else array)
            weakref.finalize(array, self._copies.pop, key, None)
        return found

    def load(self, cell: Cell) -> Array | Buffer:
        """The value of a variable, with no trip through the host if it is on a device."""
        value = cell.value
        if isinstance(value, Resident):
            return self.put(value.buffer)
        array = cell.read()
        return self.put_once(array) if array.size > SMALL and self.holds(cell.dtype) else array

    def store(self, cell: Cell, value: Buffer) -> None:
        """Gives a variable a value of its dtype, which stays here."""
        resident = Resident(value, self)
        _residents.add(resident)
        cell.write(resident)

    def fetch(self, value: Any) -> Any:
        """A buffer as a read-only array that owns its memory; any other value as it is."""
        if not isinstance(value, Buffer):
            return value
        with self.working():
            if value.nbytes >= _STAGED_FROM and not self._shares_memory:
                value = jax.device_put(value, self._pinned)
            array = np.array(value)
        array.flags.writeable = False
        return array

    @cached_property
    def _pinned(self) -> Any:
        return self.sharding.with_memory_kind("pinned_host")
