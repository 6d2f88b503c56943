"""Rows with named fields, from CSV or JSON, as a model's inputs or as `tf.Example`s."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.errors import Error, InvalidValueError, counted, listing, suggest
from tensorlet.inputs import examples, text
from tensorlet.inputs.ports import Port
from tensorlet.inputs.values import Value, converted, fitted, fitted_rows

Records = Mapping[str, Mapping[str, Any]]
"""Each row's fields, by the row's place in its file."""


def as_examples(records: Records, port: Port, features: Mapping[str, examples.Feature]) -> Value:
    present = {name for record in records.values() for name in record}
    if present.isdisjoint(features):
        raise InvalidValueError(f"it has none of the model's features: {listing(features)}")
    encoded = []
    for place, record in records.items():
        try:
            encoded.append([examples.encode(record, features)])
        except Error as error:
            raise error.within(place) from None
    value = fitted_rows(np.array(encoded, object), port)
    value.steps.insert(0, f"{counted(len(records), 'row')} as tf.Example")
    if absent := [name for name in features if name not in present]:
        value.steps.append(f"without the features {listing(absent, limit=8)}")
    return value


def as_inputs(records: Records, ports: Sequence[Port]) -> dict[str, Value]:
    present = {name for record in records.values() for name in record}
    values = {
        port.key: _column(records, name, port)
        for port in ports
        for name in present.intersection(port.aliases)
    }
    if not values:
        keys = [port.key for port in ports]
        hint = suggest(min(present, default=""), keys)
        raise InvalidValueError(f"it names none of the model's inputs: {listing(keys)}.{hint}")
    return values


def _column(records: Records, name: str, port: Port) -> Value:
    rows: list[Any] = []
    for place, record in records.items():
        field = record.get(name)
        try:
            if field is None and not (port.dtype is dtypes.string and name in record):
                raise InvalidValueError(f"there is no value for {port.key!r}")
            rows.append(text.json_array("" if field is None else field))
            converted(Value(rows[-1]), port.key, port.dtype, port.quantization)
            if rows[-1].shape != rows[0].shape:
                raise InvalidValueError(f"{port.key!r} has another length than in the first row")
        except Error as error:
            raise error.within(place) from None
    stacked = np.stack(rows)
    if stacked.ndim > 2 and port.shape is not None and port.shape[:1] == (None,):
        value = fitted(stacked, port)
    else:
        value = fitted_rows(stacked.reshape(len(rows), -1), port)
    value.steps.insert(0, counted(len(rows), "row"))
    return value
