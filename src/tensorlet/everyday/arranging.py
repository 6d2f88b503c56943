"""Measuring, reshaping, joining and splitting tensors."""

import numbers
from typing import Any

from tensorlet.core import dtypes, shapes
from tensorlet.core.dispatch import convert, raw
from tensorlet.core.errors import InvalidValueError
from tensorlet.everyday.support import as_vector, lengths, require_choice
from tensorlet.ops.gradient_support import cast, dim_of


def shape(input: Any, out_type: Any = None, name: str | None = None) -> Any:
    """The lengths as a tensor (int32 by default), which also has those unknown before a run."""
    return raw.Shape(input, out_type=out_type, name=name)


def size(input: Any, out_type: Any = None, name: str | None = None) -> Any:
    """The number of elements, as a tensor."""
    return raw.Size(input, out_type=out_type, name=name)


def rank(input: Any, name: str | None = None) -> Any:
    """The number of axes, as a tensor."""
    return raw.Rank(input, name=name)


def identity(input: Any, name: str | None = None) -> Any:
    """The same value as a new tensor."""
    return raw.Identity(input, name=name)


def stop_gradient(input: Any, name: str | None = None) -> Any:
    """The same value, which derivatives take for a constant."""
    return raw.StopGradient(input, name=name)


def ensure_shape(x: Any, shape: Any, name: str | None = None) -> Any:
    """`x`, checked against a shape in which None stands for any length."""
    return raw.EnsureShape(x, shape=shape, name=name)


def reshape(tensor: Any, shape: Any, name: str | None = None) -> Any:
    """The same elements in another shape. One length may be -1, for whatever fits."""
    return raw.Reshape(tensor, as_vector(shape), name=name)


def transpose(a: Any, perm: Any = None, conjugate: bool = False, name: str | None = None) -> Any:
    """Axis `i` of the result is axis `perm[i]` of `a`. By default the axes are reversed."""
    a = convert(a)
    if perm is None:
        perm = raw.Range(raw.Rank(a) - 1, -1, -1) if a.rank is None else range(a.rank)[::-1]
    op = raw.ConjugateTranspose if conjugate and a.dtype.is_complex else raw.Transpose
    return op(a, as_vector(perm), name=name)


def expand_dims(input: Any, axis: Any, name: str | None = None) -> Any:
    """Inserts an axis of length 1."""
    return raw.ExpandDims(input, axis, name=name)


def squeeze(input: Any, axis: Any = None, name: str | None = None) -> Any:
    """Removes the given axes of length 1; by default, all of them."""
    axes = [axis] if isinstance(axis, numbers.Integral) else axis
    return raw.Squeeze(input, squeeze_dims=axes, name=name)


def broadcast_to(input: Any, shape: Any, name: str | None = None) -> Any:
    """Repeats `input` along new first axes and those of length 1, to have `shape`."""
    return raw.BroadcastTo(input, as_vector(shape), name=name)


def concat(values: Any, axis: Any, name: str | None = None) -> Any:
    """Joins tensors along an axis that they have."""
    values = list(values) if isinstance(values, list | tuple) else [values]
    if len(values) == 1:
        return raw.Identity(values[0], name=name)
    return raw.ConcatV2(values, axis, name=name)


def stack(values: Any, axis: int = 0, name: str | None = None) -> Any:
    """Joins tensors of one shape along a new axis."""
    return raw.Pack(list(values), axis=axis, name=name)


def unstack(value: Any, num: int | None = None, axis: int = 0, name: str | None = None) -> Any:
    """The list of slices along an axis. `num` is needed only where its length is unknown."""
    value = convert(value)
    num = value.spec.dim(axis) if num is None else num
    if num is None:
        raise InvalidValueError(f"pass num: the length of axis {axis} of {value.spec} is unknown")
    return raw.Unpack(value, num=num, axis=axis, name=name)


def split(
    value: Any,
    num_or_size_splits: Any,
    axis: Any = 0,
    num: int | None = None,
    name: str | None = None,
) -> Any:
    """A list of that many equal parts, or of parts of those lengths (one may be -1)."""
    if isinstance(num_or_size_splits, numbers.Integral):
        return raw.Split(axis, value, num_split=num_or_size_splits, name=name)
    sizes = convert(num_or_size_splits, beside=value)
    num = sizes.spec.require_rank(1, "the list of lengths")[0] if num is None else num
    if num is None:
        raise InvalidValueError("pass num: the number of parts is unknown")
    return raw.SplitV(value, sizes, axis, num_split=num, name=name)


def tile(input: Any, multiples: Any, name: str | None = None) -> Any:
    """Repeats the whole tensor, `multiples[i]` times along axis `i`."""
    return raw.Tile(input, as_vector(multiples), name=name)


def repeat(input: Any, repeats: Any, axis: int | None = None, name: str | None = None) -> Any:
    """Repeats each slice along `axis` (by default, each element of the flattened tensor)."""
    x = convert(input)
    if axis is None or x.rank == 0:
        x, axis = raw.Reshape(x, [-1]), 0
    counts = cast(convert(repeats, beside=x), dtypes.int32)
    if counts.spec.size == 1 and x.rank is not None:
        axis = shapes.checked_axis(axis, x.rank)
        count, merged = raw.Reshape(counts, as_vector([])), lengths(x, "repeat")
        merged[axis] = merged[axis] * count
        multiples = [count if index == axis + 1 else 1 for index in range(x.rank + 1)]
        return raw.Reshape(raw.Tile(raw.ExpandDims(x, axis + 1), multiples), merged, name=name)
    counts = raw.BroadcastTo(counts, [dim_of(x, axis)])
    if any(count is not None and count < 0 for count in counts.spec.items() or ()):
        raise InvalidValueError("repeats cannot be negative")
    places = raw.Range(0, raw.Sum(counts, 0), 1)
    sources = raw.UpperBound(raw.Cumsum(counts, 0)[None], places[None])[0]
    return raw.GatherV2(x, sources, axis, name=name)


def reverse(tensor: Any, axis: Any, name: str | None = None) -> Any:
    """Reverses the order along each of these axes."""
    return raw.ReverseV2(tensor, as_vector(axis), name=name)


def roll(input: Any, shift: Any, axis: Any, name: str | None = None) -> Any:
    """Moves elements along axes; those that fall off the end come in at the start."""
    return raw.Roll(input, shift, axis, name=name)


def pad(
    tensor: Any,
    paddings: Any,
    mode: str = "CONSTANT",
    constant_values: Any = 0,
    name: str | None = None,
) -> Any:
    """Adds `paddings[i] = (before, after)` elements to axis `i`: CONSTANT, REFLECT or SYMMETRIC."""
    mode = mode.upper()
    require_choice("mode", mode, ("CONSTANT", "REFLECT", "SYMMETRIC"))
    if mode != "CONSTANT":
        return raw.MirrorPad(tensor, paddings, mode=mode, name=name)
    if type(constant_values) is int and constant_values == 0:
        return raw.Pad(tensor, paddings, name=name)
    return raw.PadV2(tensor, paddings, constant_values, name=name)
