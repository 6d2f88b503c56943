"""Reads one `--input`: a file, told by its content and its suffix, or a literal."""

import base64
import io
import re
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tensorlet.cli import terminal
from tensorlet.core import dtypes
from tensorlet.core.errors import DataLossError, Error, InvalidValueError, counted, listing
from tensorlet.inputs import audio, examples, images, numbers, records, tables, text, usage
from tensorlet.inputs.opened import Entry
from tensorlet.inputs.ports import Port
from tensorlet.inputs.values import Preparation, Value, converted, fitted, fitted_rows

Values = dict[str, Value]

_NUMPY_FAULTS = (ValueError, EOFError, OSError, SyntaxError, zipfile.BadZipFile, zlib.error)
_MARKED_ENCODINGS = ("utf-8-sig", "utf-16", "utf-32")
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_TABLE_SUFFIXES = (".csv", ".tsv")
_AUDIO_SUFFIXES = (".mp3", ".flac", ".ogg", ".m4a", ".opus")


@dataclass(frozen=True)
class Reader:
    entry: Entry
    preparation: Preparation
    named: Port | None
    """The input that the argument names. Without one, a file may hold several by name."""
    open_ports: list[Port]
    """The inputs that still need a value."""

    @property
    def port(self) -> Port:
        """The input that a single value is meant for."""
        ports = [self.named] if self.named else self.open_ports or [*self.entry.inputs.values()]
        if not ports:
            raise InvalidValueError(
                "the model has no inputs. To feed an inner tensor, give --input NAME=VALUE."
            )
        if len(ports) > 1:
            raise InvalidValueError(
                "say which input this is for, with --input NAME=VALUE:"
                f" {listing(port.key for port in ports)}"
            )
        return ports[0]

    @property
    def _only_port(self) -> Port | None:
        return self.named or (self.open_ports[0] if len(self.open_ports) == 1 else None)

    def read_file(self, data: bytes, suffix: str) -> Values:
        if data.startswith((b"\x93NUMPY", b"PK\x03\x04")) or suffix in (".npy", ".npz"):
            return self._from_numpy(data)
        port = self._only_port
        takes_text = port is not None and port.dtype is dtypes.string
        if not data and not takes_text:
            raise InvalidValueError("the file is empty")
        if audio.is_wav(data):
            value = audio.prepare_audio(data, self.port, self.preparation)
            return self._one(self._as_string(value) if takes_text else value)
        if suffix in _JSON_SUFFIXES:
            return self._from_json(text.parse_json(self._decode(data)))
        if suffix in _TABLE_SUFFIXES:
            return self._from_table(self._decode(data))
        if takes_text:
            return self._from_contents(data)
        if image := images.open_image(data):
            return self._one(images.prepare_image(image, self.port, self.preparation))
        if suffix in _AUDIO_SUFFIXES or (b"\0" in data[:4096] and suffix != ".txt"):
            raise InvalidValueError("it is not an image, nor a WAV, .npy, .npz, JSON or CSV file")
        content = self._decode(data)
        if content.lstrip().startswith(("[", "{")):
            return self._from_json(text.parse_json(content))
        return self._from_table(content)

    def read_literal(self, literal: str) -> Values:
        port = self._only_port
        if port is not None and port.dtype is dtypes.string and not examples.features_of(port):
            # Text that merely looks like JSON, such as 42 or [sic], is still text.
            if not re.fullmatch(r'\s*(\[[\s\[]*)?".*"[\s\]]*', literal, re.DOTALL):
                return self._one(self._as_string(Value(literal.encode(errors="surrogateescape"))))
            return self._from_json(text.parse_json(literal))
        if literal.lstrip().startswith(("[", "{", '"')):
            return self._from_json(text.parse_json(literal))
        if self.port.dtype is dtypes.string:
            names = listing(examples.features_of(self.port))
            raise InvalidValueError(
                f"{self.port.key!r} takes tf.Example records: give a CSV or JSON file, or a JSON"
                f" object, with the features {names}"
            )
        items = [numbers.parse(item, ".") for item in re.split(r"\s*,\s*|\s+", literal.strip())]
        array = text.json_array(items[0] if len(items) == 1 else items)
        return self._one(fitted(array, self.port, may_reshape=True))

    def _one(self, value: Value) -> Values:
        return {self.port.key: value}

    def _decode(self, data: bytes) -> str:
        return text.decode(data, self.preparation.encoding)

    def _as_string(self, value: Value) -> Value:
        return replace(value, array=fitted(np.array(value.array, object), self.port).array)

    def _from_contents(self, data: bytes) -> Values:
        """A file for a string input."""
        if self.preparation.by_lines:
            lines = [[line] for line in self._decode(data).split("\n") if line.strip()]
            if not lines:
                raise InvalidValueError("it holds no lines")
            value = fitted_rows(np.array(lines, object), self.port)
            value.steps.insert(0, counted(len(lines), "line"))
            return self._one(value)
        if usage.takes_base64(self.port) and not data.isascii():
            return self._one(self._as_string(Value(base64.urlsafe_b64encode(data), ["as base64"])))
        # Without a mark or a named encoding it may be binary, such as an image or a record.
        if self.preparation.encoding or text.encoding_of(data, None) in _MARKED_ENCODINGS:
            data = self._decode(data).encode()
        return self._one(self._as_string(Value(data, [f"its {len(data):,} bytes as one string"])))

    def _from_numpy(self, data: bytes) -> Values:
        if not data.startswith((b"\x93NUMPY", b"PK")):
            raise DataLossError("it is not a NumPy file" if data else "the file is empty")
        try:
            found = np.load(io.BytesIO(data), allow_pickle=False)
            arrays = {"arr_0": found} if isinstance(found, np.ndarray) else dict(found)
        except _NUMPY_FAULTS as error:
            if "allow_pickle" in str(error):
                raise InvalidValueError(
                    "it holds Python objects, which are not safe to read. Save strings with"
                    " dtype=str or dtype=bytes."
                ) from None
            raise DataLossError(f"the NumPy file is damaged ({error})") from None
        if not all(isinstance(array, np.ndarray) for array in arrays.values()):
            raise InvalidValueError("it is an archive, but not one of NumPy arrays")
        if len(arrays) == 1 and (self.named or arrays.keys().isdisjoint(self.entry.inputs)):
            return self._one(fitted(arrays.popitem()[1], self.port))
        return {port.key: fitted(arrays[name], port) for name, port in self._match(arrays).items()}

    def _match(self, names: Mapping[str, Any]) -> dict[str, Port]:
        """The inputs among a file's names. The rest, such as the true labels, is left out."""
        ports = [self.named] if self.named else self.entry.inputs.values()
        matched = {name: port for port in ports for name in names if name in port.aliases}
        if not matched:
            keys = listing(port.key for port in ports)
            raise InvalidValueError(f"it holds {listing(names)}, but the model takes {keys}")
        if unused := [name for name in names if name not in matched]:
            terminal.note(f"warning: the model has no use for {listing(unused, limit=8)}")
        return matched

    def _from_json(self, value: Any) -> Values:
        port = self._only_port
        features = examples.features_of(port) if port else {}
        if isinstance(value, dict):
            # The bodies of TensorFlow Serving's requests.
            for wrapper in {"instances", "examples", "inputs"} & (value.keys() - features.keys()):
                if wrapper not in self.entry.inputs:
                    return self._from_json(value[wrapper])
            if features and value.keys().isdisjoint(self.entry.inputs.keys() - features.keys()):
                value = [value]
            elif value.keys() != {"b64"}:
                matched = self._match(value).items()
                return {port.key: self._json_for(port, value[name]) for name, port in matched}
        if isinstance(value, list) and value and all(map(_is_record, value)):
            rows = {f"row {number}": row for number, row in enumerate(value, start=1)}
            return self._from_records(rows, features)
        if self.port.layout != "dense":
            return self._one(_composite(value, self.port))
        return self._one(fitted(text.json_array(value), self.port, may_reshape=True))

    def _json_for(self, port: Port, value: Any) -> Value:
        try:
            return replace(self, named=port)._from_json(value)[port.key]
        except Error as error:
            raise (
                error if repr(port.key) in error.message else error.within(repr(port.key))
            ) from None

    def _from_records(self, rows: records.Records, features: Mapping[str, Any]) -> Values:
        if features:
            return self._one(records.as_examples(rows, self.port, features))
        return records.as_inputs(
            rows, [self.named] if self.named else [*self.entry.inputs.values()]
        )

    def _from_table(self, content: str) -> Values:
        port, decimal = self._only_port, self.preparation.decimal
        features = examples.features_of(port) if port else {}
        wanted: Mapping[str, Any] = features or (
            {self.named.key: self.named} if self.named else self.entry.inputs
        )
        is_text = {name: item.dtype is dtypes.string for name, item in wanted.items()}
        if table := tables.named_table(content, is_text):
            values = self._from_records(tables.records_of(table, is_text, decimal), features)
            unused = [name for name in table.header if name and name not in is_text]
            remarks = table.remarks + [f"leaving out {listing(unused, limit=8)}"] * bool(unused)
            next(iter(values.values())).steps += remarks
            return values
        if port is None or port.dtype is dtypes.string:
            message = f"no row of it is a header with the names {listing(is_text)}"
            if port is not None and not features:
                message += ". To give the whole file as one string, pipe it to --input -"
            raise InvalidValueError(message)
        matrix, remarks = tables.read_matrix(content, decimal)
        value = fitted_rows(matrix, port)
        size = counted(len(matrix), "row"), counted(matrix.shape[1], "number")
        value.steps[:0] = [" of ".join(size), *remarks]
        return self._one(value)


def _is_record(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() != {"b64"}


def _composite(value: Any, port: Port) -> Value:
    """A sparse or ragged input is the list of its component arrays."""
    if not isinstance(value, list) or len(value) != len(port.tensors):
        raise InvalidValueError(
            f"{port.key!r} is {port.layout}: a list of {len(port.tensors)} arrays"
        )
    parts = (
        converted(Value(text.json_array(part)), port.key, tensor.dtype).array
        for part, tensor in zip(value, port.tensors)
    )
    return Value(tuple(parts))
