"""Text files, a block of lines at a time."""

import codecs
import gzip
import io
import math
import zlib
from collections.abc import Generator, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tensorlet.batch import places
from tensorlet.batch.sources.base import Reading, Source
from tensorlet.core.errors import DataLossError, InvalidValueError
from tensorlet.core.properties import cached_property
from tensorlet.core.spec import Array
from tensorlet.inputs import text

_BUFFER_LETTERS = 1 << 19


class Excerpt(Sequence[str]):
    """Whole lines with their ends. They are held as one string, since most are never looked at."""

    def __init__(self, text: str = "", offsets: Array | None = None) -> None:
        self.text = text
        self.offsets = _line_offsets(text) if offsets is None else offsets
        """Where each line starts, and the last one stops."""

    @classmethod
    def joining(cls, parts: Sequence["Excerpt"]) -> "Excerpt":
        lengths = np.concatenate([[0], *(np.diff(part.offsets) for part in parts)])
        return cls("".join(part.text for part in parts), lengths.cumsum())

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, slice):
            return self.text[self.offsets[index] : self.offsets[index + 1]]
        start, stop, _ = index.indices(len(self))
        offsets = self.offsets[start : stop + 1]
        return Excerpt(self.text[offsets[0] : offsets[-1]], offsets - offsets[0])

    def __iter__(self) -> Iterator[str]:
        return (self.text[start:stop] for start, stop in pairwise(self.offsets.tolist()))

    @cached_property
    def utf8(self) -> bytes:
        return self.text.encode()

    def as_column(self) -> pa.Array:
        if not self.text.isascii():
            return pa.array(list(self), pa.large_string())
        buffers = map(pa.py_buffer, (self.offsets, self.utf8))
        return pa.LargeStringArray.from_buffers(len(self), *buffers)


def _line_offsets(text: str) -> Array:
    encoding, dtype = ("ascii", "u1") if text.isascii() else ("utf-32-le", "<u4")
    letters = np.frombuffer(text.encode(encoding, "surrogatepass"), dtype)
    is_end = letters == ord("\n")
    if "\r" in text:
        is_end[:-1] |= (letters[:-1] == ord("\r")) & ~is_end[1:]
    is_end[-1:] = True
    return np.append(0, np.flatnonzero(is_end) + 1)


class Lines:
    """A window on a file's lines. Bytes that are not text become surrogates, and spoil one row."""

    def __init__(self, path: places.Place, encoding: str | None) -> None:
        self.first = 1
        """The number of the window's first line."""
        self._held = Excerpt()
        self._blocks = _blocks_of(path, encoding)

    def _hold(self, count: int, size: float = math.inf) -> None:
        parts, lines, letters = [self._held], len(self._held), len(self._held.text)
        while lines < count and letters < size and (block := next(self._blocks, None)):
            parts.append(block)
            lines, letters = lines + len(block), letters + len(block.text)
        if len(parts) > 1:
            self._held = Excerpt.joining(parts)

    def at(self, index: int) -> str:
        """A line with its end, or "" after the last."""
        if index >= len(self._held):
            self._hold(index + 1)
        return self._held[index] if index < len(self._held) else ""

    def ahead(self, count: int, size: float = math.inf) -> Excerpt:
        """`count` lines, or as many as it takes to reach `size` letters."""
        self._hold(count, size)
        return self._held[: min(count, int(np.searchsorted(self._held.offsets, size)))]

    def drop(self, count: int) -> None:
        self.first += count
        while count > len(self._held):
            count -= len(self._held)
            self._held = next(self._blocks, Excerpt())
            if not self._held:
                return
        self._held = self._held[count:]

    def close(self) -> None:
        self._blocks.close()


def _blocks_of(path: places.Place, encoding: str | None) -> Generator[Excerpt, None, None]:
    with places.reporting(path), path.open("rb") as stored:
        file: Any = gzip.GzipFile(fileobj=stored) if path.name.lower().endswith(".gz") else stored
        try:
            start = file.peek(4)
            file.read(len(codecs.BOM_UTF8) if start.startswith(codecs.BOM_UTF8) else 0)
            encoding = text.encoding_of(start, encoding)
            stream = io.TextIOWrapper(file, encoding, "surrogateescape", newline="")
            if first := stream.readline().removeprefix(text.BYTE_ORDER_MARK):
                yield Excerpt(first)
            while block := stream.read(_BUFFER_LETTERS):
                yield Excerpt(block + stream.readline())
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
