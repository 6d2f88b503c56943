"""The output folder, which is also all that a job remembers.

A piece of the input is done once its part is there. Every file appears whole or not at all, and
a piece's bad rows are written before its part, so a job may stop at any moment.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from tensorlet.batch.writing import write_table
from tensorlet.core.errors import FailedPreconditionError
from tensorlet.formats import files

_JOB = "_job.json"
_ERRORS = "_errors.jsonl"
_SUCCESS = "_SUCCESS"
_SCRATCH = r"_.*\.[0-9a-f]{12}\.tmp"
_OWN_NAMES = re.compile(rf"_?part-\d+\.\w+|{_JOB}|{_ERRORS}|{_SUCCESS}|{_SCRATCH}")


class OutputFolder:
    def __init__(self, path: Path, kind: str) -> None:
        self.path = path
        self.errors_path = path / _ERRORS
        self._kind = kind

    def claim(self, job: Mapping[str, Any], *, overwrite: bool) -> None:
        """Makes sure that the folder holds only results of this very job."""
        with files.reporting(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            names = sorted(entry.name for entry in self.path.iterdir())
            if _JOB not in names and (others := [x for x in names if x[0] not in "._"]):
                raise FailedPreconditionError(
                    f"{self.path} holds other files, such as {others[0]!r}. Choose an empty folder."
                )
            if _JOB in names and not overwrite:
                self._check_is_same(job)
            stale = _OWN_NAMES if overwrite else re.compile(f"{_SCRATCH}|{_SUCCESS}")
            for name in names:
                if name != _JOB and stale.fullmatch(name):
                    (self.path / name).unlink(missing_ok=True)
        self._write(self.path / _JOB, json.dumps(job, indent=2) + "\n")

    def _check_is_same(self, job: Mapping[str, Any]) -> None:
        try:
            earlier = dict(json.loads((self.path / _JOB).read_bytes()))
        except (ValueError, TypeError):
            earlier = {}
        if changed := [key for key in job if earlier.get(key) != job[key]]:
            raise FailedPreconditionError(
                f"{self.path} holds the results of a job that differs in its {', '.join(changed)}."
                " Choose another folder, or start afresh with --overwrite."
            )

    def _part(self, number: int) -> Path:
        return self.path / f"part-{number:06}.{self._kind}"

    def _note(self, number: int, suffix: str) -> Path:
        return self.path / f"_part-{number:06}.{suffix}"

    def is_done(self, number: int) -> bool:
        return self._part(number).exists() or self._note(number, "empty").exists()

    def store(self, number: int, table: pa.Table | None, faults: Sequence[Any]) -> None:
        if faults:
            lines = (json.dumps({**fault, "part": number}) + "\n" for fault in faults)
            self._write(self._note(number, "errors"), "".join(lines))
        if table is None:
            self._write(self._note(number, "empty"), "")
            return
        with files.write_whole(self._part(number), hidden_by="_") as file:
            write_table(table, file, self._kind)

    def finish(self, parts: int, rows: int) -> int:
        """Gathers the bad rows in one file, and returns their number."""
        notes = {number: self._note(number, "errors") for number in range(parts)}
        notes = {number: path for number, path in notes.items() if path.exists()}
        count = 0
        with files.write_whole(self.errors_path, hidden_by="_") as file:
            for line in self._fault_lines(notes):
                file.write(line)
                count += 1
        with files.reporting(self.path):
            scratch = [x for x in self.path.iterdir() if re.fullmatch(_SCRATCH, x.name)]
            for path in *notes.values(), *scratch, *([] if count else [self.errors_path]):
                path.unlink(missing_ok=True)
        if count < rows or not rows:
            self._write(self.path / _SUCCESS, "")
        return count

    def _fault_lines(self, notes: Mapping[int, Path]) -> Iterator[bytes]:
        if self.errors_path.exists():
            with self.errors_path.open("rb") as file:
                yield from (line for line in file if _part_of(line) not in notes)
        for path in notes.values():
            with path.open("rb") as file:
                yield from file

    def _write(self, path: Path, text: str) -> None:
        with files.write_whole(path, hidden_by="_") as file:
            file.write(text.encode())


def _part_of(line: bytes) -> int | None:
    found = re.search(rb'"part": (\d+)}\s*$', line)
    return int(found[1]) if found else None
