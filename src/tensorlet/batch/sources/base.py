"""What all readers share. A file is surveyed once, and read piece by piece."""

import abc
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import pyarrow as pa

from tensorlet.batch.places import Place
from tensorlet.batch.schema import ColumnTypes, Types
from tensorlet.core.dtypes import DType

PIECE_BYTES = 16 << 20


@dataclass(frozen=True)
class Wanted:
    """A column that the model reads."""

    dtype: DType
    check: Callable[[Any], object]
    """Raises an Error for a value that the model cannot take."""
    is_quantized: bool = False


@dataclass(frozen=True)
class Reading:
    """How the files of a job are read."""

    wanted_in: Callable[[Collection[str]], dict[str, Wanted]]
    """Those of these columns that the model reads."""
    names: tuple[str, ...]
    """The columns that the model may read."""
    encoding: str | None = None
    decimal: str | None = None
    output_kind: str = "parquet"


@dataclass
class Survey:
    piece_rows: list[int] = field(default_factory=list)
    found: ColumnTypes = field(default_factory=ColumnTypes)
    types: Types = field(default_factory=dict)
    """Those of this file's columns."""
    job_types: Types = field(default_factory=dict)
    """Those of the output, which suit all files."""
    stamps: Sequence[object] = ()
    """Each file's size and time before the survey."""
    details: Any = None
    """What else the source has to remember."""


@dataclass
class Rows:
    """One piece of a file."""

    table: pa.Table
    """The columns that go into the output."""
    places: Sequence[int]
    """The number of each row's line, or of the row or record itself."""
    faults: dict[int, str] = field(default_factory=dict)
    """Why a row cannot be scored, by its index."""
    exact: Mapping[str, Any] = field(default_factory=dict)
    """Columns as the model should get them, where `table` has them in a wider type."""
    wholes: list[Any] | None = None
    """Each row as one value, for a model's only input: a record's bytes or an image's path."""


class Source(abc.ABC):
    unit: ClassVar[str]
    """What the numbers in `Rows.places` count."""
    has_wholes: ClassVar[bool] = False

    def __init__(self, path: Place, reading: Reading) -> None:
        self.path = path
        self.reading = reading

    @abc.abstractmethod
    def survey(self, most_rows: int) -> Survey: ...

    def survey_gradually(self, most_rows: int, on_piece: Callable[[Survey], None]) -> Survey:
        """It may show `on_piece` the survey so far, while `read` has the last piece at hand."""
        return self.survey(most_rows)

    def premises(self, survey: Survey) -> object:
        """All that `read` takes from a survey and that later pieces could change."""
        return None

    @abc.abstractmethod
    def read(self, start: int, count: int, survey: Survey) -> Rows: ...

    def merged(self, found: ColumnTypes) -> Types:
        return found.merged()

    def files(self, rows: range | None = None) -> dict[int, Place]:
        """The files that hold these rows, by their numbers among all."""
        return {0: self.path}

    def close(self) -> None:  # noqa: B027
        """Lets go of the file."""
