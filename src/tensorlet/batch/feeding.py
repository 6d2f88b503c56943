"""Makes a model's inputs out of the columns of some rows."""

import abc
import decimal
import math
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from tensorlet.batch import columns
from tensorlet.batch.sources.base import Rows, Wanted
from tensorlet.core import dtypes, shapes
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import Error, InvalidValueError, UnimplementedError, listing, suggest
from tensorlet.core.spec import Array
from tensorlet.feeds import examples, text
from tensorlet.feeds.opened import Entry
from tensorlet.feeds.ports import Port
from tensorlet.feeds.tables import comparable
from tensorlet.feeds.values import Preparation, Value, converted, folded_shape
from tensorlet.formats import files
from tensorlet.formats.examples import encode_example


def has_row_axis(port: Port) -> bool:
    return port.shape is None or port.shape[:1] in ((None,), (1,))


class Feeder(abc.ABC):
    """Supplies one input, from one `cell` for each row."""

    def __init__(self, port: Port, preparation: Preparation) -> None:
        self.port = port
        self._preparation = preparation

    @abc.abstractmethod
    def cells(self, rows: Rows, indices: Sequence[int]) -> list[Any]: ...

    def stacked(self, rows: Rows, indices: Sequence[int]) -> Array | None:
        """All the rows at once, if there is a quick way and none of them is bad."""
        return None

    def row(self, cell: Any) -> Array:
        """One row's value, with an axis of length 1 in front."""
        if isinstance(cell, bytes) and self.port.dtype is not dtypes.string:
            return self._picture(cell)
        return self._fitted(_as_array(cell, self.port.key, self.port.dtype)[None])

    def _picture(self, data: bytes) -> Array:
        from tensorlet.feeds.pictures import open_picture, prepare_picture

        picture = open_picture(data)
        if picture is None:
            raise InvalidValueError("it is not a picture")
        array = prepare_picture(picture, self.port, self._preparation).array
        has_axis = has_row_axis(self.port) and len(array) == 1
        return array if has_axis else array[None]

    def _fitted(self, array: Array) -> Array:
        """Gives each row the input's shape, if it is flat or differs only by axes of length 1."""
        port, found = self.port, array.shape[1:]
        wanted = port.shape and port.shape[has_row_axis(port) :]
        if shapes.are_compatible(wanted, found):
            return array
        shape = folded_shape(math.prod(found), wanted)
        lengths = [length for length in found if length != 1]
        if shape is None or (len(lengths) > 1 and lengths != [x for x in shape if x != 1]):
            raise InvalidValueError(
                f"{port.key!r} takes {port.type}, which rows of shape {shapes.describe(found)}"
                " do not make"
            )
        return array.reshape(len(array), *shape)


class ColumnFeeder(Feeder):
    """From a column, or from several whose values are joined into a vector."""

    def __init__(self, port: Port, preparation: Preparation, names: Sequence[str]) -> None:
        super().__init__(port, preparation)
        self._names = names

    def cells(self, rows: Rows, indices: Sequence[int]) -> list[Any]:
        parts = [_values(rows, name, indices) for name in self._names]
        return parts[0] if len(parts) == 1 else list(map(list, zip(*parts)))

    def stacked(self, rows: Rows, indices: Sequence[int]) -> Array | None:
        parts: list[Any] = []
        for name in self._names:
            column = _taken(rows, name, indices)
            parts.append(None if isinstance(column, list) else columns.to_numpy(column))
        if any(part is None or (len(parts) > 1 and part.ndim > 1) for part in parts):
            return None
        try:
            parts = [converted(Value(x), self.port.key, self.port.dtype).array for x in parts]
            return self._fitted(parts[0] if len(parts) == 1 else np.stack(parts, axis=1))
        except Error:
            return None


class ExampleFeeder(Feeder):
    """From the columns that are named as the features which the model parses."""

    def __init__(
        self, port: Port, preparation: Preparation, features: Mapping[str, tuple[str, DType]]
    ) -> None:
        super().__init__(port, preparation)
        self._features = features

    def cells(self, rows: Rows, indices: Sequence[int]) -> list[Any]:
        return list(zip(*(_values(rows, name, indices) for name, _ in self._features.values())))

    def row(self, cell: Any) -> Array:
        arrays = {
            feature: _as_array(value, feature, dtype)
            for (feature, (_, dtype)), value in zip(self._features.items(), cell)
            if value is not None and value != ""
        }
        return super().row(encode_example(arrays))


class WholeFeeder(Feeder):
    """From a whole record, or a whole picture file."""

    def cells(self, rows: Rows, indices: Sequence[int]) -> list[Any]:
        assert rows.wholes is not None
        return [rows.wholes[index] for index in indices]

    def row(self, cell: Any) -> Array:
        return super().row(bytes(files.read(cell)) if isinstance(cell, Path) else cell)


def _taken(rows: Rows, name: str, indices: Sequence[int]) -> Any:
    column = rows.exact.get(name)
    if isinstance(column, list):
        return [column[index] for index in indices]
    if column is not None:
        return column.take(indices)
    if name not in rows.table.column_names:
        return [None] * len(indices)
    return rows.table[name].take(indices).combine_chunks()


def _values(rows: Rows, name: str, indices: Sequence[int]) -> list[Any]:
    column = _taken(rows, name, indices)
    return column if isinstance(column, list) else column.to_pylist()


def _as_array(value: Any, name: str, dtype: DType) -> Array:
    if value is None:
        raise InvalidValueError(f"there is no value for {name!r}")
    if isinstance(value, str) and dtype is not dtypes.string:
        try:
            value = text.parse_json(value)
        except Error:
            raise InvalidValueError(f"{name!r} takes {dtype}, not {value!r:.40}") from None
    try:
        array = text.json_array(float(value) if isinstance(value, decimal.Decimal) else value)
    except (ValueError, TypeError, OverflowError) as error:
        cause = error if isinstance(error, Error) else f"{value!r:.40} is not a tensor"
        raise InvalidValueError(f"{name!r} takes {dtype}: {cause}") from None
    return converted(Value(array), name, dtype).array


class Wiring:
    """Decides which columns go to which inputs."""

    def __init__(
        self, entry: Entry, renamed: Mapping[str, Sequence[str]], preparation: Preparation
    ) -> None:
        self._preparation = preparation
        self._required = entry.missing_inputs()
        self._ports = self._required + [x for x in entry.inputs.values() if x.has_default]
        for port in (*self._required, *entry.outputs.values()):
            if port.layout != "dense" or port.dtype.kind == "handle":
                raise UnimplementedError(f"{port.key!r} is {port.type}, which no column can hold")
        if not self._required and len(self._ports) == 1:
            self._required = self._ports
        if not self._ports:
            raise InvalidValueError("the model has no inputs")
        self._features = {port.key: examples.features_of(port) for port in self._ports}
        known = [*self._features, *(name for found in self._features.values() for name in found)]
        self._renamed = {}
        for key, names in renamed.items():
            if (found := _match(key, known)) is None:
                raise InvalidValueError(f"the model has no input {key!r}. It has {listing(known)}.")
            self._renamed[found] = names

    def _names_for(self, key: str) -> Sequence[str]:
        return self._renamed.get(key, [key])

    @cached_property
    def wanted(self) -> dict[str, Wanted]:
        """By the names that the columns should have."""
        wanted = {}
        for port in self._ports:
            for key, feature in self._features[port.key].items():
                wanted[self._names_for(key)[0]] = _any_shape(key, feature.dtype)
            names = self._names_for(port.key)
            whole = Wanted(port.dtype, ColumnFeeder(port, self._preparation, names).row)
            for name in names:
                wanted[name] = whole if len(names) == 1 else _any_shape(port.key, port.dtype)
        return wanted

    def find(self, column: str) -> Wanted | None:
        return self.wanted.get(column) or self._by_comparable.get(comparable(column))

    @cached_property
    def _by_comparable(self) -> dict[str, Wanted]:
        return {comparable(name): wanted for name, wanted in self.wanted.items()}

    def feeders(self, present: Collection[str], has_wholes: bool) -> list[Feeder]:
        feeders = (self._feeder(port, present, has_wholes) for port in self._ports)
        return [feeder for feeder in feeders if feeder is not None]

    def _feeder(self, port: Port, present: Collection[str], has_wholes: bool) -> Feeder | None:
        names = {name: _match(name, present) for name in self._names_for(port.key)}
        if all(names.values()):
            return ColumnFeeder(port, self._preparation, list(filter(None, names.values())))
        is_whole = self._required == [port] and (port.dtype is dtypes.string or not present)
        if has_wholes and is_whole and not self._renamed:
            return WholeFeeder(port, self._preparation)
        features = {
            key: (name, feature.dtype)
            for key, feature in self._features[port.key].items()
            if (name := _match(self._names_for(key)[0], present))
        }
        if features:
            return ExampleFeeder(port, self._preparation, features)
        if port not in self._required and port.key not in self._renamed:
            return None
        missing = next(name for name, found in names.items() if found is None)
        what = f"column {missing!r}"
        if self._features[port.key]:
            what += f", and none of the features {listing(self._features[port.key])}"
        raise InvalidValueError(
            f"it has no {what}. Its columns are {listing(present)}.{suggest(missing, present)}"
            f" Name the one to use with --column {port.key}=NAME."
        )


def _any_shape(name: str, dtype: DType) -> Wanted:
    return Wanted(dtype, lambda value: _as_array(value, name, dtype))


def _match(name: str, present: Collection[str]) -> str | None:
    """The name itself, or the only one that differs from it just in case and spacing."""
    if name in present:
        return name
    near = [other for other in present if comparable(other) == comparable(name)]
    return near[0] if len(near) == 1 else None
