"""Text files, a block of lines at a time."""

import codecs
import gzip
import io
import math
import zlib
from bisect import bisect_left
from collections.abc import Generator
from itertools import accumulate
from typing import Any, NamedTuple

from tensorlet.batch import places
from tensorlet.batch.sources.base import Reading, Source
from tensorlet.core.errors import DataLossError, InvalidValueError
from tensorlet.inputs import text

_BUFFER_LETTERS = 1 << 16


class Lines:
    """A window on a file's lines. Bytes that are not text become surrogates, and spoil one row."""

    def __init__(self, path: places.Place, encoding: str | None) -> None:
        self.first = 1
        """The number of the window's first line."""
        self._held: list[str] = []
        self._blocks = _blocks_of(path, encoding)

    def _read_more(self) -> list[str]:
        block = next(self._blocks, [])
        self._held += block
        return block

    def at(self, index: int) -> str:
        """A line with its end, or "" after the last."""
        while index >= len(self._held):
            if not self._read_more():
                return ""
        return self._held[index]

    def ahead(self, count: int, size: float = math.inf) -> list[str]:
        """`count` lines, or as many as it takes to reach `size` letters."""
        if size == math.inf:
            self.at(count - 1)
            return self._held[:count]
        held = sum(map(len, self._held[:count]))
        while len(self._held) < count and held < size and (block := self._read_more()):
            held += sum(map(len, block))
        lines = self._held[:count]
        if held < size:
            return lines
        return lines[: bisect_left(list(accumulate(map(len, lines))), size) + 1]

    def drop(self, count: int) -> None:
        self.first += count
        while count > len(self._held):
            count -= len(self._held)
            self._held = []
            if not self._read_more():
                return
        del self._held[:count]

    def close(self) -> None:
        self._blocks.close()


def _blocks_of(path: places.Place, encoding: str | None) -> Generator[list[str], None, None]:
    with places.reporting(path), path.open("rb") as stored:
        file: Any = gzip.GzipFile(fileobj=stored) if path.name.lower().endswith(".gz") else stored
        try:
            start = file.peek(4)
            file.read(len(codecs.BOM_UTF8) if start.startswith(codecs.BOM_UTF8) else 0)
            encoding = text.encoding_of(start, encoding)
            stream = io.TextIOWrapper(file, encoding, "surrogateescape", newline="")
            if first := stream.readline().removeprefix(text.BYTE_ORDER_MARK):
                yield [first]
            while block := stream.readlines(_BUFFER_LETTERS):
                yield block
        except LookupError:
            raise InvalidValueError(f"{encoding!r} is not the name of an encoding") from None
        except (EOFError, zlib.error, UnicodeError) as error:
            raise DataLossError(f"{path} is damaged or cut off: {error}") from None


class Span(NamedTuple):
    """The lines of a piece."""

    first: int
    length: int
    is_plain: bool
    """Whether each line is one row, which Arrow reads as we would."""


class TextSource(Source):
    """Reading the pieces in their order takes one pass through the file."""

    unit = "line"

    def __init__(self, path: places.Place, reading: Reading) -> None:
        super().__init__(path, reading)
        self._lines: Lines | None = None

    def lines_from(self, first: int) -> Lines:
        if self._lines is None or first < self._lines.first:
            self.close()
            self._lines = Lines(self.path, self.reading.encoding)
        self._lines.drop(first - self._lines.first)
        return self._lines

    def close(self) -> None:
        if self._lines is not None:
            self._lines.close()
            self._lines = None


def text_fault(line: str) -> InvalidValueError | None:
    try:
        line.isascii() or line.encode()
    except UnicodeEncodeError:
        return InvalidValueError("it is not valid text; name the encoding, as in --encoding cp1252")
    return None
