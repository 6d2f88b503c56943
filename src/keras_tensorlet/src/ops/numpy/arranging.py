"""Reshaping, joining, splitting and padding."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from keras.src.backend.common.backend_utils import (
    canonicalize_axes,
    canonicalize_axis,
    normalize_shift_and_axis,
    slice_along_axis,
)

import tensorlet as tl
from keras_tensorlet.src.ops.tensors import (
    as_dtype,
    axes_of,
    cast,
    convert_to_tensor,
    is_tensor,
    promote,
    shape,
    vector,
)
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidValueError


def ndim(x: Any) -> int:
    return convert_to_tensor(x).ndim


def size(x: Any) -> Any:
    return tl.size(convert_to_tensor(x))


def reshape(x: Any, newshape: Any) -> Any:
    return raw.Reshape(convert_to_tensor(x), vector(newshape))


def ravel(x: Any) -> Any:
    return reshape(x, [-1])


def flat_unless_along(x: Any, axis: int | None) -> tuple[Any, int]:
    """Where NumPy is given no axis, it works along the flattened array."""
    x = convert_to_tensor(x)
    return (ravel(x), 0) if axis is None else (x, canonicalize_axis(axis, x.ndim))


def view(x: Any, dtype: Any = None) -> Any:
    x = convert_to_tensor(x)
    old, new = x.dtype, as_dtype(dtype or x.dtype)
    if old.is_bool or new.is_bool:
        return cast(
            view(cast(x, "uint8") if old.is_bool else x, "uint8" if new.is_bool else new), new
        )
    if old.size == new.size:
        return tl.bitcast(x, new)
    if not x.ndim or (x.shape[-1] or 0) * old.size % new.size:
        raise InvalidValueError(f"the last axis of {x.spec} is not a whole number of {new} values")
    *outer, last = shape(x)
    if old.size < new.size:
        x = reshape(x, [*outer, last * old.size // new.size, new.size // old.size])
    return reshape(tl.bitcast(x, new), [*outer, last * old.size // new.size])


def expand_dims(x: Any, axis: Any) -> Any:
    x = convert_to_tensor(x)
    count = len(axis) if isinstance(axis, list | tuple) else 1
    for place in sorted(canonicalize_axes(axis, x.ndim + count)):
        x = raw.ExpandDims(x, place)
    return x


def squeeze(x: Any, axis: Any = None) -> Any:
    x = convert_to_tensor(x)
    if axis is None:
        return raw.Squeeze(x)
    axes = axes_of(x, axis)
    if any(x.shape[a] not in (1, None) for a in axes):
        raise InvalidValueError(f"Cannot squeeze axis={axis} of {x.spec}: its length is not 1")
    return raw.Squeeze(x, axis=axes) if axes else x


def transpose(x: Any, axes: Any = None) -> Any:
    x = convert_to_tensor(x)
    order = axes_of(x, None)[::-1] if axes is None else axes_of(x, list(axes))
    # Even where nothing moves the result is a new tensor, which has no mask.
    return raw.Identity(x) if order == axes_of(x, None) else raw.Transpose(x, order)


def swapaxes(x: Any, axis1: int, axis2: int) -> Any:
    x = convert_to_tensor(x)
    first, second = axes_of(x, (axis1, axis2))
    return transpose(x, [{first: second, second: first}.get(a, a) for a in range(x.ndim)])


def moveaxis(x: Any, source: Any, destination: Any) -> Any:
    x = convert_to_tensor(x)
    sources, destinations = axes_of(x, source), axes_of(x, destination)
    if len(sources) != len(destinations):
        raise InvalidValueError(f"cannot move the axes {source} to {destination}")
    moved = dict(zip(destinations, sources))
    others = (a for a in range(x.ndim) if a not in sources)
    return transpose(x, [moved[a] if a in moved else next(others) for a in range(x.ndim)])


def broadcast_to(x: Any, shape: Any) -> Any:
    return raw.BroadcastTo(convert_to_tensor(x), vector(shape))


def flip(x: Any, axis: Any = None) -> Any:
    x = convert_to_tensor(x)
    return raw.ReverseV2(x, vector(axes_of(x, axis)))


def rot90(array: Any, k: int = 1, axes: Sequence[int] = (0, 1)) -> Any:
    x = convert_to_tensor(array)
    if x.ndim < 2:
        raise InvalidValueError(f"Input array must have at least 2 dimensions, but is {x.spec}")
    if len(axes) != 2 or len(set(axes_of(x, axes))) != 2:
        raise InvalidValueError(f"Invalid axes: {axes}. They must be two different axes.")
    if k % 2 == 0:
        return flip(x, axes) if k % 4 else x
    return swapaxes(flip(x, axes[1 if k % 4 == 1 else 0]), *axes)


def roll(x: Any, shift: Any, axis: Any = None) -> Any:
    x = convert_to_tensor(x)
    if axis is None:
        return reshape(raw.Roll(ravel(x), tl.reduce_sum(vector(shift)), 0), shape(x))
    if is_tensor(shift):
        shift = tl.unstack(vector(shift))
    shifts, axes = normalize_shift_and_axis(shift, axis)
    return raw.Roll(x, vector(shifts), axes)


def concatenate(xs: Sequence[Any], axis: int | None = 0) -> Any:
    xs = promote(*xs)
    return tl.concat([ravel(x) for x in xs], 0) if axis is None else tl.concat(xs, axis)


def append(x1: Any, x2: Any, axis: int | None = None) -> Any:
    return concatenate([x1, x2], axis)


def stack(x: Sequence[Any], axis: int = 0) -> Any:
    return raw.Pack(promote(*x), axis=axis)


def _of_rank(x: Any, rank: int) -> Any:
    x = convert_to_tensor(x)
    return expand_dims(x, list(range(rank - x.ndim)))


def hstack(xs: Sequence[Any]) -> Any:
    xs = [_of_rank(x, 1) for x in xs]
    return concatenate(xs, 0 if xs[0].ndim == 1 else 1)


def vstack(xs: Sequence[Any]) -> Any:
    return concatenate([_of_rank(x, 2) for x in xs])


def column_stack(xs: Sequence[Any]) -> Any:
    return concatenate([x if ndim(x) > 1 else reshape(x, [-1, 1]) for x in xs], 1)


def split(x: Any, indices_or_sections: Any, axis: int = 0) -> list[Any]:
    x = convert_to_tensor(x)
    if not is_tensor(indices_or_sections) and not np.ndim(indices_or_sections):
        return list(tl.split(x, int(indices_or_sections), axis))
    limits = itertools.pairwise([0, *indices_or_sections, None])
    return [slice_along_axis(x, start, stop, axis=axis) for start, stop in limits]


def tile(x: Any, repeats: Any) -> Any:
    repeats = vector(repeats)
    repeats = tl.unstack(repeats) if is_tensor(repeats) else list(repeats)
    x = _of_rank(x, len(repeats))
    return raw.Tile(x, vector([*[1] * (x.ndim - len(repeats)), *repeats]))


def repeat(x: Any, repeats: Any, axis: int | None = None) -> Any:
    x, axis = flat_unless_along(x, axis)
    if not isinstance(repeats, int):
        return tl.repeat(x, cast(repeats, "int32"), axis)
    dims = list(shape(x))
    copies = broadcast_to(expand_dims(x, axis + 1), [*dims[: axis + 1], repeats, *dims[axis + 1 :]])
    dims[axis] *= repeats
    return reshape(copies, dims)


def pad(x: Any, pad_width: Any, mode: str = "constant", constant_values: Any = None) -> Any:
    x = convert_to_tensor(x)
    widths = raw.BroadcastTo(cast(pad_width, "int32"), [x.ndim, 2])
    if mode == "constant":
        if constant_values is None:
            return raw.Pad(x, widths)
        return raw.PadV2(x, widths, cast(constant_values, x.dtype))
    if constant_values is not None:
        raise InvalidValueError(
            "Argument `constant_values` can only be provided when `mode == 'constant'`. "
            f"Received: mode={mode}"
        )
    known = widths.spec.value
    if mode in ("reflect", "symmetric") and known is not None:
        room = [math.inf if n is None else n - (mode == "reflect") for n in x.shape]
        if (known.max(axis=1) <= room).all():
            return raw.MirrorPad(x, widths, mode=mode.upper())
    for axis, length in enumerate(shape(x)):
        places = tl.range(-widths[axis, 0], length + widths[axis, 1])
        x = tl.gather(x, folded_index(places, length, mode), axis=axis)
    return x


def folded_index(index: Any, length: Any, mode: str) -> Any:
    """The place in `range(length)` that `index` reads under one of `numpy.pad`'s modes."""
    if mode == "edge":
        return tl.minimum(tl.maximum(index, 0), length - 1)
    if mode == "wrap":
        return index % length
    if mode not in ("reflect", "symmetric"):
        raise InvalidValueError(f"{mode!r} is not a padding mode")
    repeats_edge = int(mode == "symmetric")
    period = tl.maximum(2 * (length - 1 + repeats_edge), 1)
    index = index % period
    return tl.where(index < length, index, period - index - repeats_edge)
