"""Classification and regression: signatures that take serialized `Example`s."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tensorlet.core import dtypes, shapes
from tensorlet.core.errors import InvalidArgumentError, listing
from tensorlet.core.spec import Array
from tensorlet.formats import saved_model_names as names
from tensorlet.serving.servable import Arrays, Endpoint, Job

_CLASSES, _SCORES = names.CLASSIFY_OUTPUT_CLASSES, names.CLASSIFY_OUTPUT_SCORES


def classify(
    endpoint: Endpoint, examples: Sequence[bytes], reply: Callable[[Array, Array], Any]
) -> Job:
    """`reply` gets labels (str) and scores, both of shape [examples, classes]."""
    outputs = _outputs(endpoint, "classification", [_CLASSES, _SCORES])
    finish = partial(_classified, len(examples), reply)
    return Job(endpoint, _inputs(endpoint, examples), finish, outputs, "Classify")


def _classified(count: int, reply: Callable[[Array, Array], Any], results: Arrays) -> Any:
    shape = next(iter(results.values())).shape
    for key, result in results.items():
        if result.ndim != 2 or result.shape != (count, shape[-1]):
            raise _wrong_shape(key, result, f"[{count}, classes]")
    classes = results.get(_CLASSES, np.full(shape, b"", object))
    labels = np.array([x.decode(errors="replace") for x in classes.flat], object).reshape(shape)
    return reply(labels, results.get(_SCORES, np.zeros(shape, np.float32)))


def regress(endpoint: Endpoint, examples: Sequence[bytes], reply: Callable[[Array], Any]) -> Job:
    """`reply` gets one value for each example."""
    outputs = _outputs(endpoint, "regression", [names.REGRESS_OUTPUTS])
    finish = partial(_regressed, len(examples), reply)
    return Job(endpoint, _inputs(endpoint, examples), finish, outputs, "Regress")


def _regressed(count: int, reply: Callable[[Array], Any], results: Arrays) -> Any:
    values = results[names.REGRESS_OUTPUTS]
    if values.shape not in ((count,), (count, 1)):
        raise _wrong_shape(names.REGRESS_OUTPUTS, values, f"[{count}] or [{count}, 1]")
    return reply(values.ravel())


def _inputs(endpoint: Endpoint, examples: Sequence[bytes]) -> Arrays:
    if not examples:
        raise InvalidArgumentError("the request has no examples")
    specs = endpoint.signature.inputs
    if [spec.dtype for spec in specs.values()] != [dtypes.string]:
        raise InvalidArgumentError(
            f"the signature {endpoint.name!r} does not take examples, which need one string input"
        )
    return dict.fromkeys(specs, np.array(examples, object))


def _outputs(endpoint: Endpoint, task: str, keys: Sequence[str]) -> tuple[str, ...]:
    specs = endpoint.signature.outputs
    present = tuple(key for key in keys if key in specs)
    if not present:
        raise InvalidArgumentError(
            f"the signature {endpoint.name!r} is not one for {task}: that needs an output named"
            f" {' or '.join(map(repr, keys))}, and it has {listing(specs)}"
        )
    for key in present:
        wanted = dtypes.string if key == _CLASSES else dtypes.float32
        if specs[key].dtype is not wanted:
            raise InvalidArgumentError(f"{task} needs {key!r} as {wanted}, not {specs[key].dtype}")
    return present


def _wrong_shape(key: str, result: Array, wanted: str) -> InvalidArgumentError:
    found = shapes.describe(result.shape)
    return InvalidArgumentError(f"the output {key!r} must have the shape {wanted}, not {found}")
