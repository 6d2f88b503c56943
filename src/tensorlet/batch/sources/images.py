"""Image files, each of them one row."""

from collections.abc import Sequence

import pyarrow as pa

from tensorlet.batch.places import Place
from tensorlet.batch.sources.base import Reading, Rows, Source, Survey

_IMAGES_PER_PIECE = 256


class ImageSource(Source):
    unit = "image"
    has_wholes = True

    def __init__(self, folder: Place, reading: Reading, names: Sequence[str]) -> None:
        super().__init__(folder, reading)
        self._names = names

    def files(self, rows: range | None = None) -> dict[int, Place]:
        return {row: self.path / self._names[row] for row in rows or range(len(self._names))}

    def survey(self, most_rows: int) -> Survey:
        step, total = min(most_rows, _IMAGES_PER_PIECE), len(self._names)
        return Survey([min(step, total - start) for start in range(0, total, step)])

    def read(self, start: int, count: int, survey: Survey) -> Rows:
        names = self._names[start : start + count]
        table = pa.table({"path": [x.encode(errors="backslashreplace").decode() for x in names]})
        paths = [self.path / name for name in names]
        return Rows(table, range(start + 1, start + count + 1), wholes=paths)
