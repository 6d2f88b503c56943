"""A loop as a native kernel: what it is specialised on, and how it takes its arguments."""

from collections.abc import Callable
from enum import IntEnum
from typing import TYPE_CHECKING, Any, NamedTuple

from tensorlet.core.dataclasses import dataclass

if TYPE_CHECKING:
    from tensorlet.backends.cpu.codegen.emitter import Emitter

C_FUNCTIONS = ("exp", "log", "log1p", "sin", "cos")
HEADER = ("status", "result", "pause", *C_FUNCTIONS)
"""The words before the arguments. From `pause` on, they are the addresses of functions."""


class Status(IntEnum):
    FINE = 0
    FAULT = 1
    STOPPED = 2
    """It is set before each pause, which clears it if the loop may go on."""


class ArrayKind(NamedTuple):
    """Of a dense array, which is passed as the address of its Python object."""

    dtype: str
    rank: int
    width: int | None = None
    """The length of its last axis, if the code depends on that."""


@dataclass(frozen=True)
class LoopKernel:
    function: Callable[..., Any]
    kinds: tuple[Any, ...]
    """For each argument: an ArrayKind, the type `int` or `float`, or the value itself."""
    sources: str
    """It changes with the source of the function, or of any that it calls."""

    parameters = HEADER

    def emit(self, k: "Emitter") -> None:
        from tensorlet.backends.cpu.loops.statements import emit_loop

        emit_loop(k, self.function, self.kinds)

    def __repr__(self) -> str:
        names = [
            f"{getattr(x, '__module__', '')}.{x.__name__}" if callable(x) else repr(x)
            for x in (self.function, *self.kinds)
        ]
        return f"{' '.join(names)} {self.sources}"
