"""A job: its input cut into pieces, each of which any process can turn into a part."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from tensorlet.batch.folder import OutputFolder
from tensorlet.batch.scoring import Scorer, row_bytes
from tensorlet.batch.sources.base import Reading, Rows, Source, Survey, Types, merge_types
from tensorlet.batch.sources.finding import PICTURES, Inputs
from tensorlet.batch.wiring import Wiring
from tensorlet.core.errors import Error
from tensorlet.feeds.opened import OpenModel
from tensorlet.feeds.values import Preparation

_PART_ROWS = 16_384
_PART_OUTPUT_BYTES = 32 << 20

Fault = dict[str, Any]
"""A bad row's file, its place in there, and the reason."""


@dataclass(frozen=True)
class Request:
    """All that the user has asked for. It is what travels to a cluster's workers."""

    model: Path
    inputs: Inputs
    output: Path
    output_kind: str = "parquet"
    signature: str | None = None
    outputs: Mapping[str, str] = field(default_factory=dict)
    """The model's outputs by the columns that they become; by default the signature's."""
    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The columns of the inputs and features that are not named as they are."""
    preparation: Preparation = field(default_factory=Preparation)
    inner_inputs: tuple[str, ...] = ()
    whole_rows: bool = False
    batch_size: int | None = None
    part_rows: int | None = None
    load_options: Mapping[str, Any] = field(default_factory=dict)


class Piece(NamedTuple):
    number: int
    source: int
    start: int
    rows: int


class Job:
    def __init__(self, request: Request) -> None:
        self.request = request
        self.folder = OutputFolder(request.output, request.output_kind)
        opened = OpenModel(request.model, **request.load_options)
        self._entry = opened.entry(request.signature, list(request.outputs.values()))
        self._wiring = Wiring(
            self._entry,
            request.columns,
            request.preparation,
            request.inner_inputs,
            request.whole_rows,
        )
        names = request.outputs or {key: key for key in self._entry.outputs}
        self._scorer = Scorer(self._entry, names, request.batch_size)
        reading = Reading(
            self._wiring.find,
            tuple(self._wiring.wanted),
            request.preparation.encoding,
            request.preparation.decimal,
            keeps_text=request.output_kind == "csv",
        )
        self._sources = request.inputs.sources(reading)
        self._open_source: Source | None = None

    def survey(self) -> list[Survey]:
        """Goes through the files once, to count the rows and to find types that suit all parts."""
        size = sum(map(row_bytes, self._entry.outputs.values()))
        most_rows = self.request.part_rows or max(1, min(_PART_ROWS, _PART_OUTPUT_BYTES // size))
        surveys = []
        types: Types = {}
        for source in self._sources:
            survey = source.survey(most_rows)
            try:
                if survey.piece_rows and (survey.types or source.has_wholes):
                    self._wiring.feeders(survey.types, source.has_wholes)
            except Error as error:
                raise error.within(source.path) from None
            merge_types(types, survey.types.items(), wraps_scalars=source.wraps_scalars)
            surveys.append(replace(survey, types=types))
        return surveys

    @cached_property
    def model_digest(self) -> str:
        origin = self._entry.opened.origin
        digest = hashlib.sha256(origin.source.data)
        for _, data in sorted((origin.checkpoint_files | origin.assets).items()):
            digest.update(data)
        return digest.hexdigest()

    def identity(self, surveys: Sequence[Survey]) -> dict[str, str]:
        """What must be the same for one run to go on where another has stopped."""
        request, inputs = self.request, self.request.inputs
        stamps = [(name, _stamp(inputs.folder / name)) for name in inputs.names]
        loading = [request.load_options.get(name) for name in ("tags", "weights")]
        choices = request.signature, request.outputs, request.columns, request.preparation, loading
        # Left out unless given, so that folders from before these options can be resumed.
        more = filter(None, (request.inner_inputs, request.whole_rows))
        return {
            "model": self.model_digest,
            "input": _digest(stamps),
            "options": _digest((*choices, *more)),
            "format": request.output_kind,
            "cutting into parts": _digest([survey.piece_rows for survey in surveys]),
        }

    def process(
        self, piece: Piece, survey: Survey, advance: Callable[[int], object] = int
    ) -> list[Fault]:
        """Scores a piece and stores its part. Doing so twice changes nothing."""
        source = self._sources[piece.source]
        if self._open_source and self._open_source is not source:
            self._open_source.close()
        self._open_source = source
        rows = source.read(piece.start, piece.rows, survey)
        table = None
        if len(rows.faults) < piece.rows:
            present = survey.types if source.has_wholes else rows.table.column_names
            try:
                feeders = self._wiring.feeders(present, source.has_wholes)
            except Error as error:
                raise error.within(source.path) from None
            table = self._scorer.score(rows, feeders, advance)
        else:
            advance(piece.rows)
        faults = [self._fault(source, rows, index) for index in sorted(rows.faults)]
        self.folder.store(piece.number, table, faults)
        return faults

    def _fault(self, source: Source, rows: Rows, index: int) -> Fault:
        if self.request.inputs.kind == PICTURES and rows.wholes:
            return {"file": str(rows.wholes[index]), "error": rows.faults[index]}
        place = rows.places[index]
        return {"file": str(source.path), source.unit: place, "error": rows.faults[index]}

    def run(
        self, pieces: Iterable[Piece], surveys: Sequence[Survey], advance: Callable[[int], object]
    ) -> Iterator[Fault]:
        """Processes the pieces here, and gives the bad rows as they come."""
        for piece in pieces:
            yield from self.process(piece, surveys[piece.source], advance)


def pieces_of(surveys: Sequence[Survey]) -> list[Piece]:
    pieces: list[Piece] = []
    for source, survey in enumerate(surveys):
        start = 0
        for rows in survey.piece_rows:
            pieces.append(Piece(len(pieces), source, start, rows))
            start += rows
    return pieces


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None  # Such a picture is a bad row.
    return status.st_size, status.st_mtime_ns


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()
