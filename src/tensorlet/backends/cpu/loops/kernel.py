"""A loop as a native kernel."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tensorlet.core.dataclasses import dataclass
from tensorlet.executable.loops import HEADER

if TYPE_CHECKING:
    from tensorlet.backends.cpu.codegen.emitter import Emitter


@dataclass(frozen=True)
class LoopKernel:
    function: Callable[..., Any]
    kinds: tuple[Any, ...]
    """For each argument: an ArrayKind, the type `int` or `float`, or the value itself."""
    description: str
    """It changes with those, and with the source of any function that is called."""

    parameters = HEADER

    def emit(self, k: "Emitter") -> None:
        from tensorlet.backends.cpu.loops.statements import emit_loop

        emit_loop(k, self.function, self.kinds)

    def __repr__(self) -> str:
        return self.description
