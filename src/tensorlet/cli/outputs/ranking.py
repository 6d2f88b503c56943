"""The best classes of a classifier's output."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorlet.cli.inputs.labels import Labels
from tensorlet.core.errors import InvalidValueError, counted
from tensorlet.core.spec import Array
from tensorlet.inputs.ports import Port


@dataclass(frozen=True)
class Choice:
    index: int
    label: str | None
    score: float


Ranking = list[list[Choice]]
"""The best choices for each row of scores."""


def rank_outputs(
    results: Mapping[str, Any], ports: Mapping[str, Port], count: int, labels: Labels | None
) -> dict[str, Ranking]:
    """Ranks each output that holds scores. Given labels go to the outputs that they fit."""
    scores = {key: _rows(ports[key].real_values(y)) for key, y in results.items() if _is_numeric(y)}
    fractions = {key: rows for key, rows in scores.items() if rows.dtype.kind not in "iu"}
    scores = fractions or scores
    scores = {key: rows for key, rows in scores.items() if rows.shape[1] > 1} or scores
    if not scores:
        found = ", ".join(f"{key!r} ({ports[key].type})" for key in results)
        raise InvalidValueError(f"--top needs an output that holds scores, but there is {found}")
    if labels is not None:
        scores = _fitting(scores, labels)
    rankings = {}
    for key, rows in scores.items():
        given = labels.for_count(rows.shape[1]) if labels else None
        names = _label_rows(rows, ports[key], given, results)
        rankings[key] = [_best(row, count, row_names) for row, row_names in zip(rows, names)]
    return rankings


def _is_numeric(result: Any) -> bool:
    return isinstance(result, np.ndarray) and result.dtype.kind in "fiuV" and result.size > 0


def _rows(scores: Array) -> Array:
    """The classes lie on the last axis, apart from axes of length 1 behind it."""
    shape = list(scores.shape) or [1]
    while len(shape) > 2 and shape[-1] == 1:
        shape.pop()
    return scores.reshape(-1, shape[-1])


def _fitting(scores: dict[str, Array], labels: Labels) -> dict[str, Array]:
    if fitting := {key: rows for key, rows in scores.items() if labels.for_count(rows.shape[1])}:
        return fitting
    label_count = len(labels.likeliest)
    found = ", ".join(f"{key!r} has {rows.shape[1]} scores" for key, rows in scores.items())
    message = f"the label file has {counted(label_count, 'label')}, but {found}."
    differences = {rows.shape[1] - label_count for rows in scores.values()}
    if 1 in differences:
        message += " If class 0 is the background, add a first line for it."
    elif min(differences) < 0:
        message += " Remove any title, header or background line."
    raise InvalidValueError(message)


def _label_rows(
    rows: Array, port: Port, labels: Sequence[str] | None, results: Mapping[str, Any]
) -> list[Sequence[str] | None]:
    if labels is None and len(port.metadata.labels) == rows.shape[1]:
        labels = port.metadata.labels
    # A classify signature names its classes in a second output.
    for other in results.values() if labels is None else ():
        if isinstance(other, np.ndarray) and other.dtype == object and other.shape == rows.shape:
            return [[name.decode(errors="replace") for name in row] for row in other]
    return [labels] * len(rows)


def _best(scores: Array, count: int, labels: Sequence[str] | None) -> list[Choice]:
    values = scores.astype(np.float64)
    order = np.argsort(-values, kind="stable")[:count].tolist()
    return [
        Choice(index, labels[index] if labels else None, float(values[index])) for index in order
    ]
