"""The bodies of REST requests, and of their replies."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import Error, InvalidArgumentError, listing
from tensorlet.core.spec import Array
from tensorlet.formats.examples import encode_example
from tensorlet.ops.text.json_numbers import Numbers, split_off_numbers
from tensorlet.serving import examples, json_tensors
from tensorlet.serving.json_tensors import is_named, serialize, show
from tensorlet.serving.servable import Arrays, Endpoint, Job, Servable

_FEWEST_SCANNED_BYTES = 8 << 10
_MOST_PARSED_BYTES = 64 << 10


def predict_on_numbers(servable: Servable, body: bytes) -> Job | None:
    """`predict`, if the body is mostly arrays of numbers. That holds the GIL only briefly."""
    if (
        len(body) < _FEWEST_SCANNED_BYTES
        or (found := split_off_numbers(body, _MOST_PARSED_BYTES)) is None
    ):
        return None
    try:
        return predict(servable, *found)
    except Error:
        return None  # The whole body is needed to word the error.


def predict(servable: Servable, body: bytes, arrays: Sequence[Numbers] = ()) -> Job:
    endpoint, document = _open(servable, body)
    if "instances" in document and "inputs" in document:
        raise InvalidArgumentError("the request may have 'inputs' or 'instances', but not both")
    reply: Callable[[Arrays], bytes]
    if "instances" in document:
        columns, reply = _columns_of(_filled_list(document, "instances"), endpoint), _as_rows
    elif "inputs" in document:
        given, reply = document["inputs"], _as_columns
        columns = given if is_named(given) else {_only_input(endpoint, "inputs"): given}
        if columns.keys() >= endpoint.signature.inputs.keys():  # So no other key is a slip.
            columns = {key: columns[key] for key in endpoint.signature.inputs}
    else:
        raise InvalidArgumentError("Missing 'inputs' or 'instances' key")
    inputs = {}
    for key, column in columns.items():
        dtype = endpoint.input_spec(key).dtype
        try:
            found = _marked_array(column, arrays, dtype) if arrays else None
            inputs[key] = json_tensors.decode(column, dtype) if found is None else found
        except Error as error:
            raise error.within(f"input {key!r}") from None
    return Job(endpoint, inputs, reply)


def _marked_array(column: Any, arrays: Sequence[Numbers], dtype: DType) -> Array | None:
    """What a mark of `split_off_numbers` stands for, or a list of them."""
    if _is_mark(column):
        return arrays[column[1]].as_dtype(dtype)
    if not (type(column) is list and column and all(map(_is_mark, column))):
        return None
    rows = [arrays[index] for _, index in column]
    if len({row.values.shape for row in rows}) > 1:
        return None
    values, doubts = zip(*rows)
    return Numbers(np.array(values), max(doubts)).as_dtype(dtype)


def _is_mark(value: Any) -> bool:
    return type(value) is list and len(value) == 2 and value[0] is None


def classify(servable: Servable, body: bytes) -> Job:
    endpoint, document = _open(servable, body)
    return examples.classify(endpoint, _examples_of(document), _as_classes)


def regress(servable: Servable, body: bytes) -> Job:
    endpoint, document = _open(servable, body)
    return examples.regress(endpoint, _examples_of(document), _as_values)


def _open(servable: Servable, body: bytes) -> tuple[Endpoint, dict[str, Any]]:
    document = json_tensors.parse_object(body)
    name = document.get("signature_name", "")
    if not isinstance(name, str):
        raise InvalidArgumentError(f"'signature_name' must be a string, not {show(name)}")
    return servable.endpoint(name), document


def _filled_list(document: dict[str, Any], key: str) -> list[Any]:
    if key not in document:
        raise InvalidArgumentError(f"Missing {key!r} key")
    if not isinstance(document[key], list):
        raise InvalidArgumentError(f"{key!r} must be a list, not {show(document[key])}")
    if not document[key]:
        raise InvalidArgumentError(f"No values in {key!r} array")
    return document[key]


def _only_input(endpoint: Endpoint, field: str) -> str:
    keys = endpoint.required_inputs or list(endpoint.signature.inputs)
    if len(keys) != 1:
        raise InvalidArgumentError(
            f"{field!r} must give values by name, as the signature's inputs are {listing(keys)}"
        )
    return keys[0]


def _columns_of(rows: list[Any], endpoint: Endpoint) -> dict[str, Any]:
    if not is_named(rows[0]):
        return {_only_input(endpoint, "instances"): rows}
    keys = rows[0].keys()
    for index, row in enumerate(rows):
        if not isinstance(row, dict) or row.keys() != keys:
            raise InvalidArgumentError(
                f"instance {index} must be an object with the keys of the first, {listing(keys)},"
                f" but is {show(row)}"
            )
    return {key: [row[key] for row in rows] for key in keys}


def _as_columns(results: Arrays) -> bytes:
    columns = {key: json_tensors.encode(array, key) for key, array in results.items()}
    return serialize({"outputs": columns if len(columns) != 1 else columns.popitem()[1]})


def _as_rows(results: Arrays) -> bytes:
    if len(results) == 1:
        ((key, array),) = results.items()
        if array.ndim:
            return serialize({"predictions": json_tensors.encode(array, key)})
    counts = {array.shape[:1] for array in results.values()}
    if len(counts) > 1 or () in counts:
        found = ", ".join(f"{key!r} is {shapes.describe(x.shape)}" for key, x in results.items())
        raise InvalidArgumentError(
            f"the outputs do not make rows: {found}. Send 'inputs' in place of 'instances'."
        )
    columns = [json_tensors.encode(array, key) for key, array in results.items()]
    return serialize({"predictions": [dict(zip(results, row)) for row in zip(*columns)]})


def _as_classes(labels: Array, scores: Array) -> bytes:
    rows = zip(labels.tolist(), json_tensors.encode(scores))
    return serialize({"results": [list(zip(*row)) for row in rows]})


def _as_values(values: Array) -> bytes:
    return serialize({"results": json_tensors.encode(values)})


def _examples_of(document: dict[str, Any]) -> list[bytes]:
    # Messages that are joined parse as one.
    context = _example(document["context"], "the context") if "context" in document else b""
    given = _filled_list(document, "examples")
    return [context + _example(item, f"example {index}") for index, item in enumerate(given)]


def _example(features: Any, place: str) -> bytes:
    if not isinstance(features, dict):
        raise InvalidArgumentError(f"{place} must be a JSON object, not {show(features)}")
    try:
        return encode_example({name: _feature(name, value) for name, value in features.items()})
    except Error as error:
        raise error.within(place) from None
    except (ValueError, OverflowError) as error:
        raise InvalidArgumentError(f"{place}: {error}") from None


def _feature(name: str, value: Any) -> list[Any]:
    items = value if isinstance(value, list) else [value]
    for item in items:
        if item is None or isinstance(item, list) or is_named(item):
            raise InvalidArgumentError(f"feature {name!r} holds {show(item)} in place of a value")
    return [json_tensors.decode_string(x) if isinstance(x, dict) else x for x in items]
