"""Results as plain values, for JSON."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from tensorlet.cli.outputs.ranking import Ranking
from tensorlet.core.errors import InvalidTypeError
from tensorlet.formats import json_bytes


def plain(result: Any) -> Any:
    """Nested lists. What JSON lacks is spelled as in protobuf's JSON and TensorFlow Serving."""
    if isinstance(result, tuple):
        return [plain(component) for component in result]
    if result.dtype.kind == "c":
        return plain(np.stack([result.real, result.imag], axis=-1))
    if result.dtype.kind == "V":
        result = result.astype(np.float32)
    if result.dtype == object:
        return np.asarray(np.frompyfunc(_plain_string, 1, 1)(result), object).tolist()
    if result.dtype.kind == "f" and not np.isfinite(result).all():
        return np.asarray(np.frompyfunc(plain_number, 1, 1)(result), object).tolist()
    return result.tolist()


def plain_number(number: float) -> float | str:
    if math.isfinite(number):
        return float(number)
    return "NaN" if math.isnan(number) else "Infinity" if number > 0 else "-Infinity"


def _plain_string(item: Any) -> Any:
    if not isinstance(item, bytes):
        raise InvalidTypeError("a resource or variant has no value that could be written")
    return json_bytes.as_text_if_possible(item)


def plain_results(results: Mapping[str, Any], rankings: Mapping[str, Ranking]) -> dict[str, Any]:
    """With rankings, only those."""
    if not rankings:
        return {key: plain(result) for key, result in results.items()}
    return {
        key: [[{**vars(x), "score": plain_number(x.score)} for x in row] for row in ranking]
        for key, ranking in rankings.items()
    }
