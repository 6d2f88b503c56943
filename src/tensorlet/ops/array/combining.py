"""Combines rows into the places that indices name, in order."""

import math
from typing import Any

import numpy as np

from tensorlet.core.limits import require_working_memory
from tensorlet.core.spec import Array
from tensorlet.ops.loops import loop

_FEWEST_NATIVE = 256
_NATIVE_KINDS: dict[Any, str] = {
    **dict.fromkeys((np.add, np.subtract, np.multiply, np.maximum, np.minimum), "iuf"),
    np.divide: "f",
}


def combine_at(
    combine: np.ufunc,
    out: Array,
    places: Array,
    rows: Array,
    picks: Array | None = None,
    weights: Array | None = None,
) -> None:
    """out[places[i]] = combine(itself, rows[picks[i]] * weights[i]), for a dense `out`.

    The indices are in range. Without `picks`, the rows are taken in order.
    """
    width = math.prod(out.shape[1:])
    if not out.size or not places.size:
        return
    out, rows = out.reshape(len(out), width), rows.reshape(rows.size // width, width)
    is_plain = rows.dtype == out.dtype and out.dtype.kind in _NATIVE_KINDS.get(combine, "")
    repays = is_plain and len(places) * width >= _FEWEST_NATIVE
    if repays and _combine_rows.natively(combine, out, places, rows, picks, weights) is not None:
        return
    if picks is not None:
        require_working_memory(len(picks) * rows[:1].nbytes)
        rows = rows.take(picks, 0)
    if weights is not None:
        rows = rows * weights[:, None]
    # `ufunc.at` is quick only on vectors.
    flat = places if width == 1 else places.astype(np.int64)[:, None] * width + np.arange(width)
    combine.at(out.reshape(-1), flat.ravel(), rows.ravel())


@loop(narrow=("out", "rows"))
def _combine_rows(
    combine: Any, out: Array, places: Array, rows: Array, picks: Any, weights: Any
) -> None:
    for i in range(len(places)):
        place, row = places[i], rows[i if picks is None else picks[i]]
        out[place] = combine(out[place], row if weights is None else row * weights[i])
