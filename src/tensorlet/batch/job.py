"""A job: its input cut into pieces, each of which any process can turn into a part."""

import contextlib
import hashlib
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tensorlet.batch import columns, migration, places, schema
from tensorlet.batch.feeding import Feeder
from tensorlet.batch.folder import CUTTING, GUESS, OutputFolder
from tensorlet.batch.ranking import Ranking
from tensorlet.batch.scoring import Scorer, row_bytes
from tensorlet.batch.sources.base import Reading, Rows, Source, Survey
from tensorlet.batch.sources.finding import IMAGES, Inputs
from tensorlet.batch.wiring import Wiring
from tensorlet.core import dtypes
from tensorlet.core.errors import DataLossError, Error, InvalidArgumentError
from tensorlet.core.properties import cached_property
from tensorlet.eager.memory import keep_freed_blocks
from tensorlet.inputs.opened import OpenModel
from tensorlet.inputs.values import Preparation

_PART_ROWS = 16_384
_PART_OUTPUT_BYTES = 32 << 20
_SECONDS_AT_STAKE, _STAKE_PER_READING = 30, 20
"""A wrong guess wastes the scoring, so a slow model has the rest of its input surveyed first."""
_EARLY_FAULTS = 10

Fault = dict[str, Any]
"""A bad row's file, its place in there, and the reason."""


@dataclass(frozen=True)
class Request:
    """All that the user has asked for. It is what travels to a cluster's workers."""

    model: Path
    inputs: Inputs
    output: places.Place
    output_kind: str = "parquet"
    signature: str | None = None
    outputs: Mapping[str, str] = field(default_factory=dict)
    """The model's outputs by the columns that they become; by default the signature's."""
    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The columns of the inputs and features that are not named as they are."""
    preparation: Preparation = field(default_factory=Preparation)
    inner_inputs: tuple[str, ...] = ()
    whole_rows: bool = False
    keeps_state: bool = False
    top: int | None = None
    labels: Sequence[Sequence[str]] = ()
    """Lists of the classes' names, of which the one of the right length is used."""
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
        keep_freed_blocks()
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
        if not request.keeps_state:
            self._entry = self._entry.isolated(self._wiring.required)
        names = request.outputs or {key: key for key in self._entry.outputs}
        self._outputs = {name: self._entry.outputs[key] for name, key in names.items()}
        ranking = Ranking(self._outputs, request.top, request.labels) if request.top else None
        self._scorer = Scorer(
            self._entry, names, request.batch_size, ranking, keeps_state=request.keeps_state
        )
        reading = Reading(
            self._wiring.wanted_in,
            tuple(self._wiring.wanted),
            request.preparation.encoding,
            request.preparation.decimal,
            request.output_kind,
        )
        self._sources = request.inputs.sources(reading)
        self._open_source: Source | None = None
        self._input_files: set[object] = set()
        self._stamps: list[list[object]] = []

    @cached_property
    def _most_rows(self) -> int:
        size = sum(map(row_bytes, self._entry.outputs.values()))
        return self.request.part_rows or max(1, min(_PART_ROWS, _PART_OUTPUT_BYTES // size))

    def survey(self, on_piece: Callable[[Piece, Survey], bool] | None = None) -> list[Survey]:
        """Counts the rows, and finds types that suit all parts.

        Until `on_piece` gives False, it may be shown each piece with what is known so far.
        """
        statuses = [list(map(places.status, x.files().values())) for x in self._sources]
        self._input_files = {x.identity for found in statuses for x in found if x}
        self._stamps = [[status and status.stamp for status in own] for own in statuses]
        surveys: list[Survey] = []
        found, partitions = schema.ColumnTypes(), schema.ColumnTypes()

        def noted(survey: Survey) -> Survey:
            number = len(surveys)
            types = self._sources[number].merged(survey.found)
            survey = replace(survey, types=types, stamps=self._stamps[number])
            found.update(survey.found)
            self._add_partition(partitions, number, survey)
            return survey

        def job_types() -> schema.Types:
            every = schema.ColumnTypes()
            every.update(found)
            every.update(partitions)
            return self._sources[0].merged(every)

        def show(survey: Survey) -> None:
            nonlocal on_piece
            if on_piece is not None:
                *before, rows = survey.piece_rows
                piece = Piece(earlier + len(before), len(surveys), sum(before), rows)
                if not on_piece(piece, replace(noted(survey), job_types=job_types())):
                    on_piece = None

        earlier = 0
        for number, source in enumerate(self._sources):
            with (
                contextlib.closing(source),
                _unchanged(source.files(range(1)), self._stamps[number]),
            ):
                survey = noted(source.survey_gradually(self._most_rows, show))
            if survey.piece_rows and (survey.types or source.has_wholes):
                self._feeders(number, survey)
            surveys.append(survey)
            earlier += len(survey.piece_rows)
        types = job_types()
        return [replace(survey, job_types=types) for survey in surveys]

    def survey_and_score(
        self, advance: Callable[[int], object]
    ) -> tuple[list[Survey], dict[int, list[Fault]]]:
        """Scores pieces during the survey, on the guess that later ones will change no type.

        It also gives the first bad rows of each. `claim_folder` removes the parts of a wrong guess.
        """
        if self.request.keeps_state or self.folder.has_job():
            return self.survey(), {}
        faults: dict[int, list[Fault]] = {}
        guess, started, scoring = "", time.monotonic(), 0.0

        def score(piece: Piece, survey: Survey) -> bool:
            nonlocal guess, scoring
            before = time.monotonic()
            premises = self._premises(piece.source, survey)
            try:
                if not guess:
                    job = self._identity() | {GUESS: premises}
                    self.folder.claim(job, self._input_files, lambda *_: False, overwrite=False)
                    guess = premises
                if premises != guess:
                    return False
                faults[piece.number] = self.process(piece, survey, advance)[:_EARLY_FAULTS]
            except InvalidArgumentError:
                return False  # It comes again, unless the guess is its cause.
            scoring += time.monotonic() - before
            reading = time.monotonic() - started - scoring
            return scoring < _SECONDS_AT_STAKE + _STAKE_PER_READING * reading

        try:
            return self.survey(score), faults
        except InvalidArgumentError:
            if guess:  # The same command must work once the input is mended.
                with contextlib.suppress(Error):
                    self.folder.abandon()
            raise

    def _premises(self, source: int, survey: Survey) -> str:
        types = [(name, str(kind)) for name, kind in survey.job_types.items()]
        return _digest((types, self._sources[source].premises(survey)))

    def _partition(self, source: int, survey: Survey) -> dict[str, str | None]:
        """A file's own column goes before a folder's."""
        named = self.request.inputs.partition(source)
        return {name: value for name, value in named.items() if name not in survey.types}

    def _add_partition(self, found: schema.ColumnTypes, source: int, survey: Survey) -> None:
        partition = self._partition(source, survey)
        wanted = self._wiring.wanted_in(partition)
        for name, value in partition.items():
            if name in wanted and wanted[name].dtype is dtypes.string:
                found.add(name, pa.string())
            else:
                found.add_text(name, pa.array([value or ""]))

    def _feeders(self, number: int, survey: Survey) -> list[Feeder]:
        source = self._sources[number]
        try:
            present = [*survey.types, *self._partition(number, survey)]
            return self._wiring.feeders(present, source.has_wholes)
        except Error as error:
            raise error.within(source.path) from None

    @cached_property
    def model_digest(self) -> str:
        origin = self._entry.opened.origin
        digest = hashlib.sha256(origin.source.data)
        others = {**origin.checkpoint_files, **origin.assets, **(origin.source.parts or {})}
        for _, data in sorted(others.items()):
            digest.update(data)
        return digest.hexdigest()

    def _identity(self) -> dict[str, str]:
        """What must be the same for one run to go on where another has stopped."""
        request = self.request
        stamps = list(zip(request.inputs.names, (x for own in self._stamps for x in own)))
        loading = [request.load_options.get(name) for name in ("tags", "weights")]
        choices = request.signature, request.outputs, request.columns, request.preparation, loading
        # Left out unless given, so that folders from before these options can be resumed.
        more = request.inner_inputs, request.whole_rows, "state" * request.keeps_state
        precision = request.load_options.get("precision", "float32").removeprefix("float32")
        return {
            "model": self.model_digest,
            "input": _digest(stamps),
            "options": _digest(
                (*choices, *filter(None, (*more, request.top, request.labels, precision)))
            ),
            "format": request.output_kind,
            CUTTING: f"at most {self._most_rows} rows",
        }

    def claim_folder(self, surveys: Sequence[Survey], *, overwrite: bool) -> int:
        """Returns how many parts of the first release have to be done again."""
        pieces = pieces_of(surveys)

        def can_stay(number: int, part: bytes) -> bool:
            is_quantized = any(port.quantization for port in self._wiring.required)
            if self._entry.is_isolated or is_quantized or number >= len(pieces):
                return False
            piece = pieces[number]
            rows = self._read(piece, surveys[piece.source])
            good = np.delete(np.arange(piece.rows), list(rows.faults))
            table = columns.rows_of(rows.table, good)
            return migration.has_rows_of(part, table, self.request.output_kind, len(self._outputs))

        def premises_of(number: int) -> str | None:
            source = pieces[number].source if number < len(pieces) else None
            return None if source is None else self._premises(source, surveys[source])

        cutting = {CUTTING: _digest([survey.piece_rows for survey in surveys])}
        if not overwrite:
            self.folder.settle(self._identity(), premises_of, cutting)
        identity = self._identity() | cutting
        return self.folder.claim(identity, self._input_files, can_stay, overwrite=overwrite)

    def _read(self, piece: Piece, survey: Survey) -> Rows:
        """With the columns that all parts have."""
        source = self._sources[piece.source]
        if self._open_source and self._open_source is not source:
            self._open_source.close()
        self._open_source = source
        rows = source.read(piece.start, piece.rows, survey)
        own = dict(zip(rows.table.column_names, map(columns.in_one_piece, rows.table.columns)))
        table = {} if survey.job_types else own
        partition = self._partition(piece.source, survey)
        for name, kind in survey.job_types.items():
            column = own.get(name)
            if column is None and partition.get(name) is None:
                column = pa.nulls(piece.rows, kind)
            elif column is None:
                column = pa.repeat(partition[name], piece.rows)
            try:
                table[name] = schema.conformed(name, column, kind)
            except Error as error:
                raise error.within(source.path) from None
        return replace(rows, table=pa.table(table), exact={**own, **rows.exact})

    def _scored(
        self, piece: Piece, survey: Survey, advance: Callable[[int], object]
    ) -> tuple[pa.Table | None, list[Fault]]:
        source, table = self._sources[piece.source], None
        with _unchanged(source.files(range(piece.start, piece.start + piece.rows)), survey.stamps):
            rows = self._read(piece, survey)
            if len(rows.faults) < piece.rows:
                table = self._scorer.score(rows, self._feeders(piece.source, survey), advance)
            else:
                advance(piece.rows)
        return table, [self._fault(source, rows, index) for index in sorted(rows.faults)]

    def process(
        self, piece: Piece, survey: Survey, advance: Callable[[int], object] = int
    ) -> list[Fault]:
        """Scores a piece and stores its part. Doing so twice changes nothing."""
        table, faults = self._scored(piece, survey, advance)
        self.folder.store(piece.number, table, faults)
        return faults

    def describe(self, piece: Piece) -> str:
        source, last = self._sources[piece.source], piece.start + piece.rows
        return f"part-{piece.number:06} (rows {piece.start + 1:,} to {last:,} of {source.path})"

    def _fault(self, source: Source, rows: Rows, index: int) -> Fault:
        if self.request.inputs.kind == IMAGES and rows.wholes:
            return {"file": str(rows.wholes[index]), "error": rows.faults[index]}
        place = rows.places[index]
        return {"file": str(source.path), source.unit: place, "error": rows.faults[index]}

    def run(
        self, pieces: Iterable[Piece], surveys: Sequence[Survey], advance: Callable[[int], object]
    ) -> Iterator[Fault]:
        """Processes the pieces here, and gives the bad rows as they come."""
        every, following = pieces_of(surveys), 0
        for piece in pieces:
            # The state in which an earlier run stopped is made again.
            for earlier in every[following : piece.number] if self.request.keeps_state else ():
                self._scored(earlier, surveys[earlier.source], int)
            following = piece.number + 1
            yield from self.process(piece, surveys[piece.source], advance)

    def finish(self, surveys: Sequence[Survey]) -> int:
        """Marks the folder as complete, and returns the number of bad rows."""
        for source, survey in zip(self._sources, surveys):
            source.close()
            _check_unchanged(source.files(), survey.stamps)
        if not all(port.shape for port in self._outputs.values()):
            self.folder.share_schema()
        return self.folder.finish(sum(sum(survey.piece_rows) for survey in surveys))


def pieces_of(surveys: Sequence[Survey]) -> list[Piece]:
    pieces: list[Piece] = []
    for source, survey in enumerate(surveys):
        start = 0
        for rows in survey.piece_rows:
            pieces.append(Piece(len(pieces), source, start, rows))
            start += rows
    return pieces


@contextlib.contextmanager
def _unchanged(files: Mapping[int, places.Place], stamps: Sequence[object]) -> Iterator[None]:
    """If a file has changed, that is also the cause of any other failure."""
    try:
        yield
    finally:
        _check_unchanged(files, stamps)


def _check_unchanged(files: Mapping[int, places.Place], stamps: Sequence[object]) -> None:
    for number, file in files.items():
        status = places.status(file)
        if (status and status.stamp) != stamps[number]:
            raise DataLossError(
                f"{file} has changed since the job began. Once it is complete, start afresh with"
                " --overwrite."
            ) from None


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()
