"""Keeps what a model prints apart from results, and free of escape codes."""

import contextlib
import io
import sys
from collections.abc import Iterator
from typing import Any

from tensorlet.core.errors import printable


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


class _Remarks(io.TextIOBase):
    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(printable_lines(text))
        return len(text)


@contextlib.contextmanager
def model_prints_aside() -> Iterator[None]:
    """Sends what a model's Print ops write to standard error, as plain text."""
    remarks: Any = _Remarks(sys.stderr)
    with contextlib.redirect_stdout(remarks), contextlib.redirect_stderr(remarks):
        yield
