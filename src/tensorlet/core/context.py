"""What a kernel with state, files or functions may ask of the runtime."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

from tensorlet.core.resources import Resources
from tensorlet.core.spec import Array


class KernelContext(Protocol):
    @property
    def resources(self) -> Resources:
        """The session's named state."""

    @property
    def max_memory(self) -> int:
        """The most bytes that one op's results may take."""

    def call(self, function: Any, arguments: Sequence[Array]) -> list[Array]:
        """Runs a Function; its plan is cached."""

    def check_deadline(self) -> None:
        """Raises DeadlineExceededError once the run's time is up. Long loops call it."""

    def readable(self, path: bytes | str) -> Path:
        """The path, if this model may read it; else PermissionDeniedError."""

    def writable(self, path: bytes | str) -> Path:
        """The path, if this model may write it; else PermissionDeniedError."""
