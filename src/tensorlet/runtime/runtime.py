"""The state and settings that the runs of one session or eager context share."""

import copy
import os
import sys
import time
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from tensorlet.core.errors import (
    DeadlineExceededError,
    InvalidArgumentError,
    InvalidValueError,
    ResourceExhaustedError,
    listing,
)
from tensorlet.core.machine import usable_cores, usable_memory
from tensorlet.core.resources import Resources
from tensorlet.core.spec import Array
from tensorlet.executable.store import ModelStore
from tensorlet.graph.named_body import NamedBody
from tensorlet.runtime import devices
from tensorlet.runtime.native.arenas import Arenas
from tensorlet.runtime.placement import placed_device
from tensorlet.runtime.program import PlanBytes, Program
from tensorlet.runtime.steps import DEAD
from tensorlet.runtime.turns import Turns
from tensorlet.runtime.weights import Weights

if TYPE_CHECKING:
    from tensorlet.graph.body import Body


ENGINES = ("auto", "compiled", "reference")
PRECISIONS = ("float32", "bfloat16", "int8")


class FilePolicy(Protocol):
    """Which files a graph's ops may touch. Each method raises PermissionDeniedError to refuse."""

    def readable(self, path: bytes | str) -> Path: ...
    def writable(self, path: bytes | str) -> Path: ...


class Runtime:
    def __init__(
        self,
        *,
        threads: int | None = None,
        engine: str = "auto",
        max_memory: int | None = None,
        files: FilePolicy | None = None,
        resources: Resources | None = None,
        device: str | None = None,
        precision: str = "float32",
    ) -> None:
        """Without `files`, ops have the rights of the process. Without `device`, nodes choose."""
        for name, choice, known in (
            ("engine", engine, ENGINES),
            ("precision", precision, PRECISIONS),
        ):
            if not isinstance(choice, str) or choice not in known:
                raise InvalidValueError(f"{name} must be one of {listing(known)}, not {choice!r}")
        for name, value in (("threads", threads), ("max_memory", max_memory)):
            if value is not None and not (hasattr(value, "__index__") and value > 0):
                raise InvalidValueError(f"{name} must be a positive integer, not {value!r}")
        self.threads = int(threads or usable_cores())
        self.engine, self.precision = engine, precision
        self.max_memory = int(max_memory or usable_memory() or sys.maxsize)
        self.meters_memory = max_memory is not None
        """Whether the total of a run's results is bounded too, which costs time at each step."""
        self.files = files
        self.resources = Resources() if resources is None else resources
        self.turns = Turns()
        self.arenas = Arenas()
        self.store: ModelStore | None = None
        """Where the executables of a loaded model's graph are kept between processes."""
        self.follows_nodes = device is None
        self._by_device: dict[str, Runtime] = {}
        self._start_on(devices.CPU if device is None else devices.resolve(device))

    def _start_on(self, device: str) -> None:
        self.device = device
        self.context = RunContext(self)
        self.weights: Weights = Weights(self.context)
        self.plan_bytes = PlanBytes()
        self._programs: weakref.WeakKeyDictionary[Any, Program] = weakref.WeakKeyDictionary()

    def on(self, device: str) -> "Runtime":
        """A runtime with the same state and settings, for the device of this full name."""
        if device == self.device:
            return self
        if device not in self._by_device:
            other = copy.copy(self)
            other._by_device = {}
            other._start_on(device)
            self._by_device.setdefault(device, other)
        return self._by_device[device]

    def prepare(
        self,
        body: "Body | NamedBody",
        *,
        is_inner: bool = False,
        is_reused: bool = False,
        identity: str | None = None,
    ) -> Program:
        """A NamedBody is a part of the store's graph. With an identity, the store knows it too."""
        limit = self.meters_memory and self.max_memory
        settings = self.engine, self.precision, self.threads, limit, is_reused
        is_own = self.store and (isinstance(body, NamedBody) or body.graph is self.store.graph)
        body = body if isinstance(body, NamedBody) else NamedBody.of(body)
        names = body.ends if is_own else identity
        store = self.store.entry(settings, names) if self.store and names else None
        if self.engine == "reference":
            return Program(self, body, store=store)
        device = self.device
        if device == devices.CPU:
            program = Program(self, body, is_reused=is_reused, store=store)
            placed = placed_device(program.policy.devices) if self.follows_nodes else None
            if placed is None:
                return program
            device = placed
        from tensorlet.runtime.offloading import DeviceProgram

        return DeviceProgram(self.on(device), body.get(), is_inner=is_inner)

    def program_of(self, function: Any) -> Program:
        program = self._programs.get(function)
        if program is None:
            identity = self.store.identities.get(function) if self.store else None
            program = self.prepare(function.body, is_inner=True, identity=identity)
            self._programs[function] = program
        return program

    def context_until(self, timeout: float) -> "RunContext":
        if not (isinstance(timeout, int | float) and timeout >= 0):
            raise InvalidValueError(f"timeout must be a number of seconds, not {timeout!r}")
        return RunContext(self, timeout)


class RunContext:
    """The KernelContext of a run."""

    def __init__(self, runtime: Runtime, timeout: float | None = None) -> None:
        self._runtime = runtime
        self.max_memory = runtime.max_memory
        self._timeout = timeout
        self._deadline = None if timeout is None else time.monotonic() + timeout

    @property
    def engine(self) -> str:
        return self._runtime.engine

    @property
    def resources(self) -> Resources:
        return self._runtime.resources

    def call(self, function: Any, arguments: Sequence[Array]) -> list[Array]:
        try:
            results = self._runtime.program_of(function).call(self, arguments)
        except RecursionError:
            raise ResourceExhaustedError("its calls are nested too deeply") from None
        if id(DEAD) in map(id, results):
            raise InvalidArgumentError(f"a result of {function.name!r} is on a branch not taken")
        return results

    def check_deadline(self) -> None:
        if self._deadline is not None and time.monotonic() > self._deadline:
            raise DeadlineExceededError(f"the run took longer than its {self._timeout} s")

    def readable(self, path: bytes | str) -> Path:
        files = self._runtime.files
        return Path(os.fsdecode(path)) if files is None else files.readable(path)

    def writable(self, path: bytes | str) -> Path:
        files = self._runtime.files
        return Path(os.fsdecode(path)) if files is None else files.writable(path)
