"""The output folder, which is also all that a job remembers.

A piece of the input is done once its part is there. Every file appears whole or not at all, and
a piece's bad rows are written before its part, so a job may stop at any moment.
"""

import json
import re
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from tensorlet.batch import columns, places
from tensorlet.batch.places import Place
from tensorlet.batch.writing import serialized
from tensorlet.core.errors import FailedPreconditionError, InvalidValueError

CUTTING = "cutting into parts"
GUESS = "guessed types"
"""In the record of a job that has written parts before the end of its survey."""

_LAYOUT = {"layout": 2}
_JOB = "_job.json"
_ERRORS = "_errors.jsonl"
_SUCCESS = "_SUCCESS"
_SCRATCH = r"_.*\.[0-9a-f]{12}\.tmp"
_OWN_NAMES = re.compile(rf"_?part-\d+\.\w+|{_JOB}|{_ERRORS}|{_SUCCESS}|{_SCRATCH}")


class OutputFolder:
    def __init__(self, path: Place, kind: str) -> None:
        self.path = path
        self.errors_path = path / _ERRORS
        self._kind = kind

    def claim(
        self,
        job: Mapping[str, Any],
        inputs: Container[object],
        can_stay: Callable[[int, bytes], bool],
        *,
        overwrite: bool,
    ) -> int:
        """Makes sure that the folder holds only results of this very job.

        `inputs` are the identities of the files that the job reads. `can_stay` judges each part
        that the first release has written, and the result is how many of those had to go.
        """
        with places.reporting(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
        names = sorted(places.listing(self.path))
        own = list(filter(_OWN_NAMES.fullmatch, names))
        for name in own:
            if (status := places.status(self.path / name)) and status.identity in inputs:
                raise InvalidValueError(
                    f"the job reads {self.path / name}, so it cannot write to that folder"
                )
        if _JOB not in names and (others := [x for x in names if x[0] not in "._"]):
            raise FailedPreconditionError(
                f"{self.path} holds other files, such as {others[0]!r}. Choose an empty folder."
            )
        if overwrite or _JOB not in names:
            self._remove([name for name in own if name != _JOB])
            outdated = []
        else:
            outdated = self._outdated(job, can_stay)
            self._remove([name for name in own if re.fullmatch(f"{_SCRATCH}|{_SUCCESS}", name)])
            self._forget(outdated)
        self._record(job)
        return len(outdated)

    def has_job(self) -> bool:
        with places.reporting(self.path):
            return (self.path / _JOB).exists()

    def settle(
        self,
        job: Mapping[str, Any],
        premises_of: Callable[[int], str | None],
        findings: Mapping[str, Any],
    ) -> None:
        """If this very job has written parts on a guess, keeps those for which that has held."""
        earlier = self._recorded() if self.has_job() else {}
        guess = earlier.pop(GUESS, None)
        if guess is None:
            return
        self._require_same([key for key, value in job.items() if earlier.get(key) != value])
        numbers = sorted(self._numbers(r"_?part-(\d+)\.\w+"))
        self._forget([number for number in numbers if premises_of(number) != guess])
        self._record({**job, **findings})

    def abandon(self) -> None:
        self._remove(
            sorted(filter(_OWN_NAMES.fullmatch, places.listing(self.path)), key=_JOB.__eq__)
        )

    def _record(self, job: Mapping[str, Any]) -> None:
        text = json.dumps({**job, **_LAYOUT}, indent=2) + "\n"
        places.write_whole(self.path / _JOB, text.encode())

    def _recorded(self) -> dict[str, Any]:
        try:
            return dict(json.loads(places.read(self.path / _JOB)))
        except (ValueError, TypeError):
            return {}

    def _outdated(
        self, job: Mapping[str, Any], can_stay: Callable[[int, bytes], bool]
    ) -> list[int]:
        earlier = self._recorded()
        changed = [key for key, value in {**job, **_LAYOUT}.items() if earlier.get(key) != value]
        if "layout" not in earlier:
            changed.remove("layout")
            if changed == [CUTTING]:
                return sorted(self._numbers(r"_?part-(\d+)\.\w+"))
            if not changed:
                parts = self._numbers(r"part-(\d+)\.\w+")
                return [x for x in sorted(parts) if not can_stay(x, places.read(self._part(x)))]
        self._require_same(changed)
        return []

    def _require_same(self, changed: Sequence[str]) -> None:
        if changed:
            raise FailedPreconditionError(
                f"{self.path} holds the results of a job that differs in its {', '.join(changed)}."
                " Choose another folder, or start afresh with --overwrite."
            )

    def _forget(self, numbers: Sequence[int]) -> None:
        """Leaves an empty list of bad rows for each part, which replaces what is on record."""
        for number in numbers:
            self._remove([self._part(number).name, self._note(number, "empty").name])
            places.write_whole(self._note(number, "errors"), b"")

    def _remove(self, names: Sequence[str]) -> None:
        # No reader may take the folder for complete while parts are going.
        for name in sorted(names, key=lambda name: name != _SUCCESS):
            with places.reporting(self.path / name):
                (self.path / name).unlink(missing_ok=True)

    def _part(self, number: int) -> Place:
        return self.path / f"part-{number:06}.{self._kind}"

    def _note(self, number: int, suffix: str) -> Place:
        return self.path / f"_part-{number:06}.{suffix}"

    def _numbers(self, pattern: str) -> set[int]:
        matches = (re.fullmatch(pattern, name) for name in places.listing(self.path))
        return {int(match[1]) for match in matches if match}

    def done(self) -> set[int]:
        return self._numbers(rf"_?part-(\d+)\.(?:{self._kind}|empty)")

    def store(self, number: int, table: pa.Table | None, faults: Sequence[Any]) -> None:
        if faults:
            lines = (json.dumps({**fault, "part": number}) + "\n" for fault in faults)
            places.write_whole(self._note(number, "errors"), "".join(lines).encode())
        if table is None:
            places.write_whole(self._note(number, "empty"), b"")
        else:
            places.write_whole(self._part(number), serialized(table, self._kind))

    def share_schema(self) -> None:
        """Where an output of unknown rank was [rows, 1] in only some parts, those get lists too."""
        types = {}
        for part in map(self._part, sorted(self._numbers(r"part-(\d+)\.parquet"))):
            with places.reporting(part), part.open("rb") as file:
                types[part] = pq.read_schema(file).types
        widest = [next(filter(columns.is_list, x), x[0]) for x in zip(*types.values())]
        for part in (part for part, kinds in types.items() if kinds != widest):
            table = pq.read_table(pa.BufferReader(places.read(part)))
            for index, (name, kind) in enumerate(zip(table.column_names, widest)):
                column = table[index].combine_chunks()
                if column.type != kind:
                    column = pa.ListArray.from_arrays(range(len(column) + 1), column)
                if column.type != kind:
                    raise InvalidValueError(
                        f"the rank of the output {name!r} varies from row to row"
                    )
                table = table.set_column(index, name, column)
            places.write_whole(part, serialized(table, self._kind))

    def finish(self, rows: int) -> int:
        """Gathers the bad rows in one file, and returns their number."""
        numbers = sorted(self._numbers(r"_part-(\d+)\.errors"))
        notes = {number: self._note(number, "errors") for number in numbers}
        count = 0
        with places.writing_whole(self.errors_path) as file:
            for line in self._fault_lines(notes):
                file.write(line)
                count += 1
        scratch = [name for name in places.listing(self.path) if re.fullmatch(_SCRATCH, name)]
        self._remove([*(x.name for x in notes.values()), *scratch, *([] if count else [_ERRORS])])
        if count < rows or not rows:
            places.write_whole(self.path / _SUCCESS, b"")
        return count

    def _fault_lines(self, notes: Mapping[int, Place]) -> Iterator[bytes]:
        if self.errors_path.exists():
            yield from (x for x in places.lines(self.errors_path) if _part_of(x) not in notes)
        for path in notes.values():
            yield from places.lines(path)


def _part_of(line: bytes) -> int | None:
    found = re.search(rb'"part": (\d+)}\s*$', line)
    return int(found[1]) if found else None
