"""The functions of `keras.ops` that make, move and pick elements, with NumPy's meanings."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tensorlet import math
from tensorlet.core import dtypes
from tensorlet.core.dispatch import convert, raw
from tensorlet.everyday import arranging, creation, selecting
from tensorlet.everyday.support import lengths
from tensorlet.models.keras.operations.arithmetic import alike, flat_unless
from tensorlet.ops.gradient_support import cast, dim_of


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple | np.ndarray) else [value]


def _with_batch(shape: Any) -> list[Any]:
    return [-1 if length is None else length for length in _listed(shape)]


def _converted(x: Any, dtype: Any = None) -> Any:
    return raw.Identity(x) if dtype is None else convert(cast(x, dtypes.as_dtype(dtype)))


def _span(x: Any, axis: int, start: Any, stop: Any) -> Any:
    return x[(*[slice(None)] * (axis % x.rank), slice(start, stop))]


def _expand_dims(x: Any, axis: Any) -> Any:
    rank = x.rank + len(_listed(axis))
    for position in sorted(item % rank for item in _listed(axis)):
        x = raw.ExpandDims(x, position)
    return x


def _move_axes(x: Any, source: Any, destination: Any) -> Any:
    # An empty array whose lengths are the numbers of its axes shows where each one goes.
    return raw.Transpose(x, np.moveaxis(np.empty(range(x.rank)), source, destination).shape)


def _swap_axes(x: Any, axis1: int, axis2: int) -> Any:
    return raw.Transpose(x, np.swapaxes(np.empty(range(x.rank)), axis1, axis2).shape)


def _split(x: Any, indices_or_sections: Any, axis: int = 0) -> Any:
    if isinstance(indices_or_sections, int):
        return arranging.split(x, indices_or_sections, axis)
    bounds = [None, *map(int, indices_or_sections), None]
    return [_span(x, axis, start, stop) for start, stop in zip(bounds, bounds[1:])]  # noqa: RUF007


def _pad(x: Any, constant_values: Any = None, *, pad_width: Any, mode: str = "constant") -> Any:
    widths = np.broadcast_to(pad_width, (x.rank, 2)).astype(np.int32)
    return arranging.pad(x, widths, mode.upper(), 0 if constant_values is None else constant_values)


def _tile(x: Any, repeats: Any) -> Any:
    repeats = _listed(repeats)
    while x.rank < len(repeats):
        x = raw.ExpandDims(x, 0)
    return raw.Tile(x, [1] * (x.rank - len(repeats)) + repeats)


def _roll(x: Any, shift: Any, axis: Any = None) -> Any:
    if axis is None:
        return raw.Reshape(arranging.roll(raw.Reshape(x, [-1]), shift, 0), raw.Shape(x))
    shifts, axes = np.broadcast_arrays(_listed(shift), axis)
    return arranging.roll(x, shifts.tolist(), axes.tolist())


def _from_start(indices: Any, x: Any, axis: int) -> Any:
    indices = convert(cast(indices, dtypes.int32))
    return raw.SelectV2(indices < 0, indices + dim_of(x, axis), indices)


def _take(x: Any, indices: Any, axis: int | None = None) -> Any:
    x, axis = flat_unless(axis, convert(x))
    return raw.GatherV2(x, _from_start(indices, x, axis), axis)


def _take_along_axis(x: Any, indices: Any, axis: int | None = None) -> Any:
    x, axis = flat_unless(axis, x)
    x, indices = (_move_axes(item, axis, -1) for item in (x, _from_start(indices, x, axis)))
    outer = raw.BroadcastArgs(raw.Shape(x)[:-1], raw.Shape(indices)[:-1])
    x, indices = (
        raw.BroadcastTo(item, raw.ConcatV2([outer, [dim_of(item, -1)]], 0)) for item in (x, indices)
    )
    return _move_axes(raw.GatherV2(x, indices, -1, batch_dims=x.rank - 1), -1, axis)


def _triangle(keeps_lower: bool, x: Any, k: int = 0) -> Any:
    rows, columns = (raw.Range(0, length, 1) for length in lengths(x, "a triangle")[-2:])
    diagonals = columns - raw.ExpandDims(rows, 1)
    return raw.SelectV2(diagonals <= k if keeps_lower else diagonals >= k, x, raw.ZerosLike(x))


def _difference(a: Any, n: int = 1, axis: int = -1) -> Any:
    for _ in range(min(n, a.spec.dim(axis) or n)):
        a = _span(a, axis, 1, None) - _span(a, axis, None, -1)
    return a


def _broadcast_to(x: Any, shape: Any) -> Any:
    from_end = enumerate(shape, -len(shape))
    return raw.BroadcastTo(x, [dim_of(x, axis) if n is None else n for axis, n in from_end])


def _full_like(x: Any, fill_value: Any, dtype: Any = None) -> Any:
    return raw.BroadcastTo(cast(fill_value, dtypes.as_dtype(dtype or x.dtype)), raw.Shape(x))


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "append": lambda x1, x2, axis=None: raw.ConcatV2(
        [flat_unless(axis, x)[0] for x in alike(x1, x2)], axis or 0
    ),
    "argsort": lambda x, axis=-1: selecting.argsort(*flat_unless(axis, x)),
    "array": _converted,
    "broadcast_to": _broadcast_to,
    "cast": _converted,
    "concatenate": lambda xs, axis=0: arranging.concat(alike(*xs), axis),
    "convert_to_tensor": _converted,
    "copy": _converted,
    "diff": _difference,
    "expand_dims": _expand_dims,
    "flip": lambda x, axis=None: raw.ReverseV2(
        x, [*range(x.rank)] if axis is None else _listed(axis)
    ),
    "full_like": _full_like,
    "get_item": lambda x, key: convert(x)[tuple(key) if isinstance(key, list) else key],
    "hstack": lambda xs: arranging.concat(alike(*xs), min(1, xs[0].rank - 1)),
    "moveaxis": _move_axes,
    "ones_like": creation.ones_like,
    "pad": _pad,
    "ravel": lambda x: raw.Reshape(x, [-1]),
    "repeat": lambda x, repeats, axis=None: arranging.repeat(x, repeats, axis),
    "reshape": lambda x, newshape: raw.Reshape(x, _with_batch(newshape)),
    "roll": _roll,
    "slice": lambda inputs, start_indices, shape: raw.Slice(
        inputs, start_indices, _with_batch(shape)
    ),
    "sort": lambda x, axis=-1: selecting.sort(*flat_unless(axis, x)),
    "split": _split,
    "squeeze": arranging.squeeze,
    "stack": lambda x, axis=0: arranging.stack(alike(*x), axis),
    "stop_gradient": arranging.stop_gradient,
    "swapaxes": _swap_axes,
    "take": _take,
    "take_along_axis": _take_along_axis,
    "tile": _tile,
    "top_k": lambda x, k, sorted=True, is_stable=True: list(math.top_k(x, k)),
    "transpose": lambda x, axes=None: arranging.transpose(x, axes and [a % x.rank for a in axes]),
    "tril": partial(_triangle, True),
    "triu": partial(_triangle, False),
    "unstack": arranging.unstack,
    "vstack": lambda xs: (arranging.concat if xs[0].rank > 1 else arranging.stack)(alike(*xs), 0),
    "where": lambda condition, x1, x2: raw.SelectV2(cast(condition, dtypes.bool), *alike(x1, x2)),
    "zeros_like": creation.zeros_like,
}
