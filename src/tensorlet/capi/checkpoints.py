"""TF_CheckpointReader."""

from pathlib import Path

from tensorlet.capi import values
from tensorlet.capi.handles import Handle
from tensorlet.capi.shim.memory import Words
from tensorlet.core.errors import InvalidArgumentError, OutOfRangeError
from tensorlet.formats.checkpoints.finding import open_prefix


class Reader(Handle):
    c_name = "TF_CheckpointReader"

    def __init__(self, prefix: str) -> None:
        self.checkpoint = open_prefix(Path(prefix))
        self.names, self.texts = sorted(self.checkpoint), values.Texts()


def TF_NewCheckpointReader(prefix: str) -> Reader:
    return Reader(prefix)


def TF_CheckpointReaderSize(reader: Reader) -> int:
    return len(reader.names)


def TF_CheckpointReaderGetVariable(reader: Reader, index: int) -> int:
    if not 0 <= index < len(reader.names):
        raise OutOfRangeError(f"the checkpoint has no variable number {index}")
    return reader.texts.address(reader.names[index])


def TF_CheckpointReaderHasTensor(reader: Reader, name: str) -> bool:
    return name in reader.checkpoint


def TF_CheckpointReaderGetVariableDataType(reader: Reader, name: str) -> int:
    return reader.checkpoint.describe(name).dtype.enum


def TF_CheckpointReaderGetVariableNumDims(reader: Reader, name: str) -> int:
    return len(reader.checkpoint.describe(name).shape) if name in reader.checkpoint else -1


def TF_CheckpointReaderGetVariableShape(reader: Reader, name: str, dims: Words, rank: int) -> None:
    shape = reader.checkpoint.describe(name).shape
    if rank != len(shape):
        raise InvalidArgumentError(f"{name!r} has the rank {len(shape)}, not {rank}")
    dims.write(shape)


def TF_CheckpointReaderGetTensor(reader: Reader, name: str) -> int:
    return values.new_tensor(reader.checkpoint[name].copy(), reader.checkpoint.describe(name).dtype)
