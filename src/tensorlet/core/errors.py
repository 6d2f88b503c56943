"""Status codes, and the exception class of each."""

import enum
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, Self

from tensorlet.core.dataclasses import dataclass


class Code(enum.IntEnum):
    """The canonical status codes, with the numbers that gRPC and TensorFlow use."""

    OK = 0
    CANCELLED = 1
    UNKNOWN = 2
    INVALID_ARGUMENT = 3
    DEADLINE_EXCEEDED = 4
    NOT_FOUND = 5
    ALREADY_EXISTS = 6
    PERMISSION_DENIED = 7
    RESOURCE_EXHAUSTED = 8
    FAILED_PRECONDITION = 9
    ABORTED = 10
    OUT_OF_RANGE = 11
    UNIMPLEMENTED = 12
    INTERNAL = 13
    UNAVAILABLE = 14
    DATA_LOSS = 15
    UNAUTHENTICATED = 16


@dataclass(frozen=True)
class Status:
    """A code and a message. The default is OK."""

    code: Code = Code.OK
    message: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "code", Code(self.code))

    @property
    def ok(self) -> bool:
        return self.code is Code.OK

    def __str__(self) -> str:
        return f"{self.code.name}: {self.message}" if self.message else self.code.name


_ESCAPES = {
    code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160)) if chr(code) not in "\t\n"
}


def _as_text(message: object) -> str:
    """A message may quote a model, whose names must not steer the terminal that shows it."""
    return str(message).translate(_ESCAPES)


class Error(Exception):
    """The base of every error that tensorlet raises."""

    code: ClassVar[Code] = Code.UNKNOWN

    node_name: str | None = None
    """The node at fault, where there is one."""

    def __init__(self, message: str = "") -> None:
        message = _as_text(message)
        super().__init__(message)
        self.message = message

    @property
    def status(self) -> Status:
        return Status(self.code, self.message)

    def __str__(self) -> str:
        return self.message

    def within(self, place: object) -> Self:
        """Puts a file or other place in front of the message, and returns this error."""
        self.message = f"{_as_text(place)}: {self.message}"
        return self

    def at_node(self, op_type: str, name: str, details: Iterable[str] = ()) -> Self:
        """Names the node at fault, unless an inner one is named already."""
        if self.node_name is None:
            self.node_name = name
            op_type = op_type if op_type.isprintable() else repr(op_type)
            self.within(f"{op_type} {name!r}" if name else op_type)
            self.message += "".join(f"\n  {_as_text(line)}" for line in details)
        return self


class CancelledError(Error):
    """The work was cancelled."""

    code = Code.CANCELLED


class UnknownError(Error):
    """A failure that fits no other class."""

    code = Code.UNKNOWN


class InvalidArgumentError(Error):
    """A value, dtype, shape, attribute or name that cannot be right."""

    code = Code.INVALID_ARGUMENT


class UnfedError(InvalidArgumentError):
    """A run needs placeholders that it was not given."""

    tensor_names: Sequence[str] = ()


class DeadlineExceededError(Error):
    """A run passed its timeout."""

    code = Code.DEADLINE_EXCEEDED


class NotFoundError(Error):
    """A file, op, node or key does not exist."""

    code = Code.NOT_FOUND


class AlreadyExistsError(Error):
    """Something to be created exists already."""

    code = Code.ALREADY_EXISTS


class PermissionDeniedError(Error):
    """A file is out of reach of the process or of the model."""

    code = Code.PERMISSION_DENIED


class ResourceExhaustedError(Error):
    """Memory or disk space ran out, or a stated limit was passed."""

    code = Code.RESOURCE_EXHAUSTED


class FailedPreconditionError(Error):
    """The state is not ready, such as a variable that has no value yet."""

    code = Code.FAILED_PRECONDITION


class AbortedError(Error):
    """The work was stopped by something concurrent."""

    code = Code.ABORTED


class OutOfRangeError(Error):
    """The end of a range or of the input was passed."""

    code = Code.OUT_OF_RANGE


class UnimplementedError(Error):
    """A valid op, attribute, dtype or format that tensorlet does not run."""

    code = Code.UNIMPLEMENTED


class InternalError(Error):
    """An invariant does not hold."""

    code = Code.INTERNAL


class UnavailableError(Error):
    """A service or device is not there at the moment."""

    code = Code.UNAVAILABLE


class DataLossError(Error):
    """A file is damaged, cut off, or changed while in use."""

    code = Code.DATA_LOSS


class UnauthenticatedError(Error):
    """A request lacks valid credentials."""

    code = Code.UNAUTHENTICATED


class InvalidValueError(InvalidArgumentError, ValueError):
    """A bad argument in a place where Python programs catch `ValueError`."""


class InvalidTypeError(InvalidArgumentError, TypeError):
    """A bad argument in a place where Python programs catch `TypeError`."""


def suggest(name: str, valid: Iterable[str]) -> str:
    """A sentence, with a leading space, that offers the nearest valid name; or nothing."""
    import difflib

    by_folded = {item.casefold(): item for item in valid}
    nearest = difflib.get_close_matches(str(name).casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""


def printable(text: str) -> str:
    """`text` with line breaks, escape codes and other control characters spelled out."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listing(names: Iterable[object], limit: int = 20) -> str:
    """Quoted names for a message, cut short after `limit`."""
    items = [repr(name) for name in names]
    rest = f" and {len(items) - limit} more" if len(items) > limit else ""
    return (", ".join(items[:limit]) or "none") + rest


def blame(node: Any, error: Error, found: Sequence[object] | None = None) -> Error:
    """`error`, naming a node of a graph or an executable, and its inputs if they are `found`."""
    details = [f"input {x.name!r}  {spec}" for x, spec in zip(node.inputs[:8], found or ())]
    if node.origin:
        details.append(f"created at {node.origin}")
    return error.at_node(node.type, node.name, details)
