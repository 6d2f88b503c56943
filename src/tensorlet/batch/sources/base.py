"""What all readers share. A file is surveyed once, and then read piece by piece."""

import abc
import gzip
import io
import json
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar

import pyarrow as pa

from tensorlet.core.dtypes import DType
from tensorlet.core.errors import DataLossError, InvalidValueError
from tensorlet.formats import files

PIECE_BYTES = 16 << 20
ARROW_REFUSALS = (pa.ArrowException, OverflowError, UnicodeError, TypeError, RecursionError)
"""What Arrow raises for Python values that do not make a column."""

Types = dict[str, pa.DataType]


@dataclass(frozen=True)
class Wanted:
    """A column that the model reads."""

    dtype: DType
    check: Callable[[Any], object]
    """Raises an Error for a value that the model cannot take."""


@dataclass(frozen=True)
class Reading:
    """How the files of a job are read."""

    find: Callable[[str], Wanted | None]
    """What the model wants from the column of this name."""
    names: tuple[str, ...]
    """The columns that the model may read."""
    encoding: str | None = None
    decimal: str | None = None
    keeps_text: bool = False
    """Whether a CSV file's other columns stay as they are written."""


@dataclass
class Survey:
    piece_rows: list[int] = field(default_factory=list)
    types: Types = field(default_factory=dict)
    decimal: str = "."


@dataclass
class Rows:
    """One piece of a file."""

    table: pa.Table
    """The columns that go into the output."""
    places: list[int] | range
    """The number of each row's line, or of the row or record itself."""
    faults: dict[int, str] = field(default_factory=dict)
    """Why a row cannot be scored, by its index."""
    exact: Mapping[str, Any] = field(default_factory=dict)
    """Columns as the model should get them, where `table` has them in a wider type."""
    wholes: list[Any] | None = None
    """Each row as one value, for a model's only input: a record's bytes or a picture's path."""


class Source(abc.ABC):
    unit: ClassVar[str]
    """What the numbers in `Rows.places` count."""
    has_wholes: ClassVar[bool] = False
    wraps_scalars: ClassVar[bool] = False
    """Whether a single value is only a short list."""

    def __init__(self, path: Path, reading: Reading) -> None:
        self.path = path
        self.reading = reading

    @abc.abstractmethod
    def survey(self, most_rows: int) -> Survey: ...

    @abc.abstractmethod
    def read(self, start: int, count: int, survey: Survey) -> Rows:
        """The types in `survey` are those that suit all the files of the job."""

    def close(self) -> None:  # noqa: B027
        """Lets go of the file."""


Item = tuple[int, int, Any]
"""A row's place, its size in bytes, and its content or the Error that stands for it."""


class SequentialSource(Source):
    """A file that can only be read from its start. Reading the pieces in order takes one pass."""

    def __init__(self, path: Path, reading: Reading) -> None:
        super().__init__(path, reading)
        self._cursor: Any = None
        self._position = 0

    @abc.abstractmethod
    def items(self) -> Iterator[Item]: ...

    def pieces(self, most_rows: int) -> Iterator[list[Item]]:
        piece, size = [], 0
        for item in self.items():
            piece.append(item)
            size += item[1]
            if len(piece) == most_rows or size >= PIECE_BYTES:
                yield piece
                piece, size = [], 0
        if piece:
            yield piece

    def take(self, start: int, count: int) -> list[Item]:
        if self._cursor is None or start < self._position:
            self._cursor, self._position = self.items(), 0
        skipped = start - self._position
        self._position = start + count
        items = list(islice(self._cursor, skipped, skipped + count))
        if len(items) < count:
            raise DataLossError(f"{self.path} has changed since the job began")
        return items

    def close(self) -> None:
        if self._cursor is not None:
            self._cursor.close()
            self._cursor = None


def lines_of(path: Path, encoding: str | None) -> Iterator[str]:
    """The lines with their ends. Bytes that are not text become surrogates, and spoil one row."""
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with files.reporting(path), opener(path, "rb") as file:
        try:
            head = file.peek(4)[:4]
            marked = json.detect_encoding(head)
            encoding = encoding if encoding and marked != "utf-8-sig" else marked
            yield from io.TextIOWrapper(file, encoding, "surrogateescape", newline="")
        except LookupError:
            raise InvalidValueError(f"{encoding!r} is not the name of an encoding") from None
        except (EOFError, zlib.error, UnicodeError) as error:
            raise DataLossError(f"{path} is damaged or cut off: {error}") from None


def text_fault(text: str) -> InvalidValueError | None:
    try:
        text.isascii() or text.encode()
    except UnicodeEncodeError:
        return InvalidValueError("it is not valid text; name the encoding, as in --encoding cp1252")
    return None


def merge_types(
    types: Types, more: Iterable[tuple[str, pa.DataType]], *, wraps_scalars: bool = False
) -> None:
    """Widens `types` to hold `more` too. Text holds what nothing else can."""
    for name, new in more:
        pair = [types.setdefault(name, new), new]
        if wraps_scalars and any(map(pa.types.is_list, pair)):
            pair = [kind if pa.types.is_list(kind) else pa.list_(kind) for kind in pair]
        try:
            schemas = [pa.schema([(name, kind)]) for kind in pair]
            types[name] = pa.unify_schemas(schemas, promote_options="permissive").types[0]
        except pa.ArrowException:
            types[name] = pa.list_(pa.string()) if wraps_scalars else pa.string()
