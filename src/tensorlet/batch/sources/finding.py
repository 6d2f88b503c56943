"""Finds the files of a job, and their kind."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import unquote

from tensorlet.batch import places
from tensorlet.batch.places import Place
from tensorlet.batch.sources.base import Reading, Source
from tensorlet.batch.sources.delimited import CsvSource
from tensorlet.batch.sources.images import ImageSource
from tensorlet.batch.sources.json_lines import JsonLinesSource
from tensorlet.batch.sources.parquet import ParquetSource
from tensorlet.batch.sources.records import RecordSource
from tensorlet.core.errors import InvalidValueError, NotFoundError

IMAGES = "pictures"  # As options and unfinished jobs name it.

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_SHARD = r"(-\d+(-of-\d+)?)?"
_ENDINGS = {
    "parquet": r"\.(parquet|parq|pq)$",
    "csv": rf"\.(csv|tsv){_SHARD}(\.gz)?$",
    "jsonl": rf"\.(jsonl|ndjson|json){_SHARD}(\.gz)?$",
    "tfrecord": rf"\.(tfrecords?|tfrec|tfr|record){_SHARD}(\.gz|\.zlib)?$",
    IMAGES: r"\.(png|jpe?g|gif|bmp|webp|tiff?|ppm|pgm)$",
}
_SOURCES: dict[str, type[Source]] = {
    "parquet": ParquetSource,
    "csv": CsvSource,
    "jsonl": JsonLinesSource,
    "tfrecord": RecordSource,
}


@dataclass(frozen=True)
class Inputs:
    kind: str
    folder: Place
    names: tuple[str, ...]
    """Paths from the folder, in the order in which they are scored."""
    left_out: tuple[str, ...] = ()

    def sources(self, reading: Reading) -> list[Source]:
        if self.kind == IMAGES:
            return [ImageSource(self.folder, reading, self.names)]
        return [_SOURCES[self.kind](self.folder / name, reading) for name in self.names]

    def partition(self, source: int) -> dict[str, str | None]:
        """The columns that the folders of a source spell in Hive's way, as in `country=de/`."""
        folders = [] if self.kind == IMAGES else self.names[source].split("/")[:-1]
        pairs = (map(unquote, folder.split("=", 1)) for folder in folders if "=" in folder[1:])
        return {name: None if value == _HIVE_NULL else value for name, value in pairs}


def find_inputs(path: Place, kind: str | None, output: Place) -> Inputs:
    """A file, or the files below a folder: those of the given kind, or of the commonest."""
    with places.reporting(path):
        if not path.exists():
            raise NotFoundError(f"{path}: No such file or directory")
    if path.resolve() == output.resolve():
        raise InvalidValueError(f"{path} cannot be both the input and the output")
    if path.is_dir():
        folder, names = path, sorted(_names_below(path, {output.resolve()}))
    elif path.is_file():
        folder, names = path.parent, [path.name]
    else:
        raise InvalidValueError(f"{path} must be a file or a folder, as it is read more than once")
    by_kind: dict[str | None, list[str]] = defaultdict(list)
    for name in names:
        by_kind[_kind_of(name)].append(name)
    known = [found for found in by_kind if found is not None]
    chosen = kind or max(known, key=lambda found: len(by_kind[found]), default=None)
    if chosen is None or not names:
        raise NotFoundError(
            f"{path}: found no Parquet, CSV, JSON Lines, TFRecord or image file."
            " If a file's name does not tell its kind, give --input-format."
        )
    taken = by_kind[chosen] or by_kind[None] or names
    return Inputs(chosen, folder.absolute(), tuple(taken), tuple(sorted({*names} - {*taken})))


def _kind_of(name: str) -> str | None:
    return next((kind for kind, end in _ENDINGS.items() if re.search(end, name.lower())), None)


def _names_below(folder: Place, barred: set[Place]) -> Iterator[str]:
    """Without hidden files and bookkeeping such as `_SUCCESS`, but with a camera's `_DSC1.JPG`.

    Links are followed, except to the `barred` folders, to which each adds itself.
    """
    barred = barred | {folder.resolve()}
    for name, is_folder in places.listing(folder).items():
        is_kept = "=" in name if is_folder else _kind_of(name) == IMAGES
        if name[0] == "." or (name[0] == "_" and not is_kept):
            continue
        if not is_folder:
            yield name
        elif (folder / name).resolve() not in barred:
            yield from (f"{name}/{below}" for below in _names_below(folder / name, barred))
