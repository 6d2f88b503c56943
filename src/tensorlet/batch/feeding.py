"""Makes a model's inputs out of the columns of some rows."""

import abc
import base64
import decimal
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tensorlet.batch import columns, places
from tensorlet.batch.sources.base import Rows
from tensorlet.core import dtypes, shapes
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import Error, InvalidValueError
from tensorlet.core.properties import cached_property
from tensorlet.core.spec import Array
from tensorlet.formats.examples import encode_example
from tensorlet.inputs import text, usage
from tensorlet.inputs.ports import Port, Quantization
from tensorlet.inputs.values import Preparation, Value, converted, folded_shape

_GAP = 16


def has_row_axis(port: Port) -> bool:
    return port.shape is None or port.shape[:1] in ((None,), (1,))


def fixed_batch(port: Port) -> int | None:
    """The first length, if it could be a batch of a fixed size above 1."""
    return port.shape[0] if port.shape and len(port.shape) > 1 and not has_row_axis(port) else None


class Feeder(abc.ABC):
    """Supplies one input, from one `cell` for each row."""

    def __init__(self, port: Port, preparation: Preparation, is_whole: bool = False) -> None:
        self.port = port
        self.has_row_axis = has_row_axis(port) and not is_whole
        self._fixed_batch = None if is_whole else fixed_batch(port)
        self._preparation = preparation

    @abc.abstractmethod
    def cells(self, rows: Rows, indices: Array) -> list[Any]: ...

    def row_lengths(self, rows: Rows) -> list[Array]:
        """Numbers in which rows have to agree, to be stacked."""
        return []

    def stacked(self, rows: Rows, indices: Array) -> Array | None:
        """All the rows at once, if there is a quick way and none of them is bad."""
        return None

    def row(self, cell: Any) -> Array:
        """One row's value, with an axis of length 1 in front."""
        if isinstance(cell, bytes) and self.port.dtype is not dtypes.string:
            return self._image(cell)
        port = self.port
        return self._fitted(as_array(cell, port.key, port.dtype, port.quantization)[None])

    def _image(self, data: bytes) -> Array:
        from tensorlet.inputs.images import open_image, prepare_image

        image = open_image(data)
        if image is None:
            raise InvalidValueError("it is not an image")
        array = prepare_image(image, self.port, self._preparation).array
        has_axis = (self.has_row_axis or self._fixed_batch) and len(array) == 1
        return array if has_axis else array[None]

    def _fitted(self, array: Array) -> Array:
        """Gives each row the input's shape, if it is flat or differs only by axes of length 1."""
        port, found = self.port, array.shape[1:]
        shape = _fitting_shape(found, port.shape and port.shape[self.has_row_axis :])
        if shape is None and self._fixed_batch:
            shape = _fitting_shape(found, port.shape and port.shape[1:])
        if shape is None:
            is_whole = shapes.are_compatible(port.shape, found)
            raise InvalidValueError(
                f"{port.key!r} takes {port.type}, which rows of shape {shapes.describe(found)}"
                " do not make" + ". If each is the whole input, add --whole-rows" * is_whole
            )
        return array.reshape(len(array), *shape)


def _fitting_shape(found: tuple[int, ...], wanted: shapes.Shape) -> tuple[int, ...] | None:
    if shapes.are_compatible(wanted, found):
        return found
    shape = folded_shape(math.prod(found), wanted)
    lengths = [length for length in found if length != 1]
    if shape is None or (len(lengths) > 1 and lengths != [x for x in shape if x != 1]):
        return None
    return shape


class ColumnFeeder(Feeder):
    """From a column, or from several whose values are joined into a vector."""

    def __init__(self, names: Sequence[str], *common: Any) -> None:
        super().__init__(*common)
        self._names = names

    def cells(self, rows: Rows, indices: Array) -> list[Any]:
        parts = [_values(rows, name, indices) for name in self._names]
        return parts[0] if len(parts) == 1 else list(map(list, zip(*parts)))

    def row_lengths(self, rows: Rows) -> list[Array]:
        found = (_column(rows, name) for name in self._names)
        arrays = (column for column in found if not isinstance(column, list))
        return [columns.row_lengths(x) for x in arrays if x.null_count or len(self._names) == 1]

    def stacked(self, rows: Rows, indices: Array) -> Array | None:
        parts: list[Any] = []
        for name in self._names:
            column = _taken(rows, name, indices)
            parts.append(None if isinstance(column, list) else columns.to_numpy(column))
        if any(part is None or (len(parts) > 1 and part.ndim > 1) for part in parts):
            return None
        try:
            port = self.port
            if len(parts) > 1 and port.quantization:
                parts = [np.stack(parts).T]
            parts = [converted(Value(x), port.key, port.dtype, port.quantization) for x in parts]
            arrays = [part.array for part in parts]
            return self._fitted(arrays[0] if len(arrays) == 1 else _as_columns(arrays))
        except Error:
            return None


def _as_columns(vectors: Sequence[Array]) -> Array:
    """With a gap after each, since columns that are a power of two apart share cache sets."""
    rows = len(vectors[0])
    room = np.empty((len(vectors), rows + _GAP), vectors[0].dtype)
    return np.stack(vectors, out=room[:, :rows]).T


class ExampleFeeder(Feeder):
    """From the columns that are named as the features which the model parses."""

    def __init__(self, features: Mapping[str, tuple[str, DType]], *common: Any) -> None:
        super().__init__(*common)
        self._features = features

    def cells(self, rows: Rows, indices: Array) -> list[Any]:
        return list(zip(*(_values(rows, name, indices) for name, _ in self._features.values())))

    def row(self, cell: Any) -> Array:
        arrays = {
            feature: as_array(value, feature, dtype)
            for (feature, (_, dtype)), value in zip(self._features.items(), cell)
            if value is not None and value != ""
        }
        return super().row(encode_example(arrays))


class WholeFeeder(Feeder):
    """From a whole record, or a whole image file."""

    def cells(self, rows: Rows, indices: Array) -> list[Any]:
        assert rows.wholes is not None
        return [rows.wholes[index] for index in indices]

    def row(self, cell: Any) -> Array:
        if isinstance(cell, places.Place):
            cell = places.read(cell)
            cell = base64.urlsafe_b64encode(cell) if self._takes_base64 else cell
        return super().row(cell)

    @cached_property
    def _takes_base64(self) -> bool:
        return usage.takes_base64(self.port)


def _column(rows: Rows, name: str) -> Any:
    """An Arrow array, or a list."""
    return rows.exact[name] if name in rows.exact else rows.table[name].chunk(0)


def _taken(rows: Rows, name: str, indices: Array) -> Any:
    column = _column(rows, name)
    if isinstance(column, list):
        return [column[index] for index in indices]
    return columns.taken(column, indices)


def _values(rows: Rows, name: str, indices: Array) -> list[Any]:
    column = _taken(rows, name, indices)
    return column if isinstance(column, list) else column.to_pylist()


def as_array(
    value: Any, name: str, dtype: DType, quantization: Quantization | None = None
) -> Array:
    if value is None:
        raise InvalidValueError(f"there is no value for {name!r}")
    if isinstance(value, str) and dtype is not dtypes.string:
        try:
            value = text.parse_cell(value)
        except Error as error:
            rest = f": {error}" if value.startswith("[") else f", not {value!r:.40}"
            raise InvalidValueError(f"{name!r} takes {dtype}{rest}") from None
    try:
        array = text.json_array(float(value) if isinstance(value, decimal.Decimal) else value)
    except (ValueError, TypeError, OverflowError) as error:
        cause = error if isinstance(error, Error) else f"{value!r:.40} is not a tensor"
        raise InvalidValueError(f"{name!r} takes {dtype}: {cause}") from None
    return converted(Value(array), name, dtype, quantization).array
