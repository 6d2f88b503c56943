"""Matches the `--input` arguments with a model's inputs."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tensorlet.cli import terminal
from tensorlet.cli.inputs import pictures
from tensorlet.cli.inputs.values import Preparation, Value, fitted
from tensorlet.cli.opened import Entry
from tensorlet.cli.ports import describe
from tensorlet.core.errors import DataLossError, Error, InvalidValueError, listing
from tensorlet.formats import files


def gather(entry: Entry, arguments: Sequence[str], preparation: Preparation) -> dict[str, Value]:
    values = {}
    for argument in arguments:
        name, _, source = argument.partition("=") if "=" in argument else ("", "", argument)
        ports = [entry.port(name)] if name else entry.missing_inputs()
        if len(ports) != 1:
            raise InvalidValueError(f"name the input: one of {listing(entry.inputs)}")
        data = bytes(files.read(Path(source)))
        try:
            if picture := pictures.open_picture(data):
                value = pictures.prepare_picture(picture, ports[0], preparation)
            else:
                try:
                    array = np.load(io.BytesIO(data), allow_pickle=False)
                except (ValueError, EOFError):
                    raise DataLossError("it is neither a picture nor a whole .npy file") from None
                value = fitted(array, ports[0])
        except Error as error:
            raise error.within(source) from None
        values[ports[0].key] = value
        terminal.note(
            f"{ports[0].key}: {', '.join([source, *value.steps])} -> {describe(value.array)}"
        )
    return values
