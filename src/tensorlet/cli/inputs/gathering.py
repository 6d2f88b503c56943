"""Matches the `--input` arguments with a model's inputs."""

import math
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tensorlet.cli import terminal
from tensorlet.cli.inputs.sources import Reader, Values
from tensorlet.core import dtypes
from tensorlet.core.errors import (
    Error,
    InvalidValueError,
    NotFoundError,
    ResourceExhaustedError,
    listing,
    printable,
    suggest,
)
from tensorlet.formats import files
from tensorlet.inputs.opened import Entry, Feed
from tensorlet.inputs.ports import describe
from tensorlet.inputs.values import Preparation, Value

_FILE_NAME = re.compile(r"[^\[{\"].*\.(np[yz]|jsonl?|[ct]sv|txt|wav|png|jpe?g|gif|bmp|webp|tiff?)")
_NAME = re.compile(r"[^\s\[{\"]+")


def gather(entry: Entry, arguments: Sequence[str], preparation: Preparation) -> Values:
    """Reads each argument, and says how it was prepared."""
    values: Values = {}
    # Named ones go first, so that an unnamed one can take the input that is left.
    pairs = sorted(
        (_split(entry, argument) for argument in arguments), key=lambda pair: not pair[0]
    )
    for name, source in pairs:
        named = entry.port(name) if name else None
        reader = Reader(entry, preparation, named, entry.missing_inputs(list(values)))
        origin, found = _read(reader, source)
        for key, value in found.items():
            if key in values:
                raise InvalidValueError(f"there are two values for the input {key!r}")
            values[key] = value
            report(key, origin, value)
    return values


def with_shapes(entry: Entry, arguments: Sequence[str]) -> Entry:
    """The entry, with the shapes that `--shape` gives its inputs."""
    inputs = dict(entry.inputs)
    for argument in arguments:
        name, _, spelled = argument.rpartition("=")
        ports = [entry.port(name)] if name else entry.missing_inputs()
        if len(ports) != 1:
            keys = listing(port.key for port in ports)
            raise InvalidValueError(f"say which input --shape is for, as in NAME={spelled}: {keys}")
        dims = spelled.strip("[]()").replace("x", " ").replace(",", " ").split()
        if not all(dim.isdecimal() for dim in dims):
            raise InvalidValueError(f"--shape takes lengths such as 1,224,224,3, not {spelled!r}")
        shape = tuple(map(int, dims))
        if math.prod(filter(None, shape)) * 8 > entry.opened.model.session.runtime.max_memory:
            raise ResourceExhaustedError(f"an input of shape {spelled} does not fit in memory")
        inputs[ports[0].key] = replace(ports[0], shape=shape)
    return replace(entry, inputs=inputs)


def report(key: str, origin: str, value: Value) -> None:
    array = value.array[0, ...] if value.is_series else value.array
    found = " and ".join(map(describe, array if isinstance(array, tuple) else [array]))
    terminal.note(printable(f"{key}: {', '.join([origin, *value.steps])} -> {found}"))


def _split(entry: Entry, argument: str) -> tuple[str, str]:
    """The input's name, if one is given, and the rest. Either may hold an equals sign."""
    for key in sorted(entry.inputs, key=len, reverse=True):
        if argument.startswith(f"{key}="):
            return key, argument[len(key) + 1 :]
    name, sign, source = argument.partition("=")
    is_named = sign and _NAME.fullmatch(name) and not os.path.lexists(argument)
    return (name, source) if is_named else ("", argument)


def _read(reader: Reader, source: str) -> tuple[str, Values]:
    path = Path(os.path.expanduser(source))  # noqa: PTH111 (this one never raises)
    is_file = bool(source) and os.path.lexists(path)
    if source == "-":
        origin, data = "standard input", sys.stdin.buffer.read()
    elif is_file and not (path.is_dir() and _takes_text(reader)):
        with files.reporting(path):
            origin, data = source, path.read_bytes()
    elif _looks_like_file(source, reader):
        siblings = (entry.name for entry in path.parent.iterdir()) if path.parent.is_dir() else ()
        raise NotFoundError(f"{source} does not exist.{suggest(path.name, siblings)}")
    else:
        try:
            return "the given value", reader.read_literal(source)
        except Error as error:
            raise error.within(f"--input {source:.60}") from None
    try:
        return origin, reader.read_file(data, path.suffix.lower())
    except Error as error:
        raise error.within(origin) from None


def _takes_text(reader: Reader) -> bool:
    ports = [reader.named] if reader.named else reader.open_ports
    return any(port.dtype is dtypes.string for port in ports)


def _looks_like_file(source: str, reader: Reader) -> bool:
    if _takes_text(reader):
        return bool(_FILE_NAME.fullmatch(source.lower())) and " " not in source
    return bool(re.fullmatch(r"[^\[{\"].*(/.*|\.[a-df-zA-DF-Z]\w*)", source))


def require_all(entry: Entry, values: Values) -> None:
    if missing := entry.missing_inputs(list(values)):
        wanted = ", ".join(f"{port.key!r} ({port.type})" for port in missing)
        hint = "Give --input NAME=VALUE"
        if entry.opened.model.format == "MetaGraph":
            hint += ", or with --output a tensor that needs fewer inputs"
        raise InvalidValueError(f"the model needs a value for {wanted}. {hint}.")


def feeds_of(values: Mapping[str, Value]) -> list[Feed]:
    """One feed, or one for each row of the values that are series."""
    counts = {key: len(value.array) for key, value in values.items() if value.is_series}
    if len(set(counts.values())) > 1:
        found = ", ".join(f"{key!r} has {count}" for key, count in counts.items())
        raise InvalidValueError(f"the inputs differ in their number of rows: {found}")
    count = max(counts.values(), default=1)
    columns = {key: list(_per_run(value, count)) for key, value in values.items()}
    return [{key: column[run] for key, column in columns.items()} for run in range(count)]


def _per_run(value: Value, count: int) -> Iterator[Any]:
    for run in range(count):
        if value.is_series:
            yield value.array[run, ...]
        elif value.is_batch and count > 1 and len(value.array) == count:
            yield value.array[run : run + 1]
        else:
            yield value.array


def joined(results: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """The results of a series of runs, as if they were those of one batch."""
    if len(results) == 1:
        return dict(results[0])
    batch = {}
    for key in results[0]:
        parts = [result[key] for result in results]
        if isinstance(parts[0], tuple) or len({part.shape for part in parts}) > 1:
            raise InvalidValueError(f"the shape of {key!r} differs from row to row; run each alone")
        batch[key] = np.concatenate(parts) if parts[0].shape[:1] == (1,) else np.stack(parts)
    return batch
