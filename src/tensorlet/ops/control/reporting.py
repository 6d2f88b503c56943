"""Assertions and printing."""

import itertools
import re
import sys
from typing import Any

from tensorlet.core.errors import InvalidArgumentError, UnimplementedError
from tensorlet.core.registry import Op, op, private_op
from tensorlet.core.resources import unbox
from tensorlet.core.spec import Array, Spec
from tensorlet.formats import files

_TERMINAL_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_LOG_STREAMS = (b"stderr", b"log(info)", b"log(warning)", b"log(error)")


def _text(data: bytes) -> str:
    """Text that a model supplies, without the characters that would steer a terminal."""
    decoded = data.decode(errors="backslashreplace")
    return _TERMINAL_CONTROLS.sub(lambda match: f"\\x{ord(match[0]):02x}", decoded)


def _summary(tensor: Array, most: int) -> str:
    """The first `most` elements in brackets; all of them if `most` is negative."""
    shown = tensor.flat[: tensor.size if most < 0 else most]
    items = " ".join(_text(x) if isinstance(x, bytes) else str(x) for x in shown)
    return f"[{items}{'...' if len(shown) < tensor.size else ''}]"


@op("Assert")
class Assert(Op):
    summarize: int

    def infer(self, condition: Spec, data: list[Spec]) -> None:
        return None

    def run(self, condition: Array, data: list[Array]) -> None:
        if condition.ndim:
            found = list(condition.shape)
            raise InvalidArgumentError(f"the condition must be a scalar, but has shape {found}")
        if not condition:
            summaries = " ".join(_summary(tensor, self.summarize) for tensor in data)
            raise InvalidArgumentError(f"assertion failed: {summaries}")


@private_op(
    "_Checked",
    inputs=["token: int32", "condition: bool", "computed: T"],
    outputs=["passed: int32"],
    attrs=["T: list(type)", "known: tensor", "summarize: int"],
)
class Checked(Assert):
    """An Assert within a compiled loop, which passes a token on. `known` has None for the data
    that is `computed`."""

    known: Array
    differentiable = False

    def infer(self, *inputs: Any) -> Any:
        return ()

    def run(self, token: Array, condition: Array, computed: list[Array]) -> Array:  # type: ignore[override]
        rest = iter(computed)
        super().run(condition, [next(rest) if x is None else x for x in unbox(self.known, tuple)])
        return token


@private_op("_Passed", inputs=["token: int32"], is_stateful=True)
class Passed(Op):
    """Does nothing but need the token, so that the checks behind it run."""

    def infer(self, token: Spec) -> None:
        return None

    def run(self, token: Array) -> None:
        return None


@op("Print")
class Print(Op):
    message: bytes
    first_n: int
    summarize: int

    def __post_init__(self) -> None:
        self._calls = itertools.count()

    def infer(self, x: Spec, data: list[Spec]) -> Spec:
        return x.without_value()

    def run(self, x: Array, data: list[Array]) -> Array:
        if self.first_n < 0 or next(self._calls) < self.first_n:
            summaries = "".join(_summary(tensor, self.summarize) for tensor in data)
            sys.stderr.write(f"{_text(self.message)}{summaries}\n")
        return x

    def gradient(self, dy: Any, y: Any, x: Any, data: list[Any]) -> tuple[Any, ...]:
        return dy, None


@op("PrintV2")
class PrintV2(Op):
    output_stream: bytes
    end: bytes
    needs_context = True

    def infer(self, text: Spec) -> None:
        text.require_rank(0, "the text")

    def run(self, context: Any, text: Array) -> None:
        line = text.item() + self.end
        if self.output_stream.startswith(b"file://"):
            path = context.writable(self.output_stream.removeprefix(b"file://"))
            with files.reporting(path), path.open("ab") as file:
                file.write(line)
        elif self.output_stream == b"stdout":
            sys.stdout.write(_text(line))
        elif self.output_stream in _LOG_STREAMS:
            sys.stderr.write(_text(line))
        else:
            raise InvalidArgumentError(
                f"{_text(self.output_stream)!r} is not an output stream; "
                "use stdout, stderr, log(info), log(warning), log(error) or file://PATH"
            )


@op("Abort")
class Abort(Op):
    error_msg: bytes
    ignored = ("exit_without_error",)
    needs_context = True

    def infer(self) -> None:
        return None

    def run(self, context: Any) -> None:
        raise UnimplementedError(
            f"a graph may not end the process. It says: {_text(self.error_msg)}"
        )
