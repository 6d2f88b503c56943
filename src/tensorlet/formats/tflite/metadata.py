"""The labels and normalisation that a model's author packed into it."""

import io
import zipfile
import zlib

from tensorlet.core.dataclasses import dataclass
from tensorlet.core.errors import DataLossError
from tensorlet.formats.tflite.flatbuffer import Table
from tensorlet.formats.tflite.model import LiteFile

_BUFFER_NAME = "TFLITE_METADATA"
_NORMALIZATION = 1
_AUDIO_PROPERTIES = 4
_AXIS_LABELS = 2
_VALUE_LABELS = 3
_LARGEST_LABEL_FILE = 64 << 20


@dataclass(frozen=True)
class TensorMetadata:
    name: str = ""
    description: str = ""
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    """An input is to be given as (value - mean) / std; each has one item, or one per channel."""
    labels: tuple[str, ...] = ()
    labels_values: bool = False
    """Whether the labels name the tensor's values, rather than the positions on its last axis."""
    sample_rate: int = 0
    """In Hz, if the tensor holds audio."""


@dataclass(frozen=True)
class Metadata:
    name: str
    description: str
    version: str
    author: str
    license: str
    inputs: tuple[TensorMetadata, ...]
    """In the order of the first subgraph's inputs."""
    outputs: tuple[TensorMetadata, ...]


def read_metadata(file: LiteFile) -> Metadata | None:
    data = file.metadata.get(_BUFFER_NAME)
    if not data:
        return None
    root = Table.root(data)
    main = root.tables(3)[:1]
    return Metadata(
        name=root.text(0),
        description=root.text(1),
        version=root.text(2),
        author=root.text(4),
        license=root.text(5),
        inputs=tuple(_tensor(item, file) for graph in main for item in graph.tables(2)),
        outputs=tuple(_tensor(item, file) for graph in main for item in graph.tables(3)),
    )


def _tensor(table: Table, file: LiteFile) -> TensorMetadata:
    mean = std = ()
    for unit in table.tables(4):
        options = unit.table(1)
        if options and unit.scalar(0, "B") == _NORMALIZATION:
            mean, std = (tuple(options.array(slot, "f").tolist()) for slot in (0, 1))
    # Further label files are translations of the first.
    for packed in table.tables(6):
        kind = packed.scalar(2, "b")
        if kind in (_AXIS_LABELS, _VALUE_LABELS):
            labels = _lines(file, packed.text(0))
            return TensorMetadata(
                table.text(0), table.text(1), mean, std, labels, kind == _VALUE_LABELS
            )
    return TensorMetadata(table.text(0), table.text(1), mean, std, sample_rate=_sample_rate(table))


def _sample_rate(table: Table) -> int:
    content = table.table(3)
    is_audio = content and content.scalar(0, "B") == _AUDIO_PROPERTIES
    properties = content.table(1) if content and is_audio else None
    return properties.scalar(0, "I") if properties else 0


def _lines(file: LiteFile, name: str) -> tuple[str, ...]:
    """The lines of a file in the zip archive at the model's end; none if it is not there."""
    stream = io.BytesIO(file.data)
    if not zipfile.is_zipfile(stream):
        return ()
    try:
        with zipfile.ZipFile(stream) as archive:
            if name not in archive.namelist():
                return ()
            with archive.open(name) as member:
                content = member.read(_LARGEST_LABEL_FILE)
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        raise DataLossError(f"the packed label file {name!r} is damaged ({error})") from error
    content = content.removeprefix(b"\xef\xbb\xbf")
    return tuple(line.decode("utf-8", "replace").strip() for line in content.splitlines())
