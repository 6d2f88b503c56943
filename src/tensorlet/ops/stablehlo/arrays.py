"""The rules of the ops that make, measure, cut and join tensors."""

from collections.abc import Sequence
from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidArgumentError, UnimplementedError
from tensorlet.core.shapes import MAX_RANK
from tensorlet.formats.stablehlo.program import Opaque
from tensorlet.ops.stablehlo.arithmetic import convert
from tensorlet.ops.stablehlo.dims import (
    Dim,
    Symbolic,
    clamped,
    common,
    is_at_most,
    known,
    larger,
    product,
    settled,
    smaller,
    tensor_of,
    vector_of,
)
from tensorlet.ops.stablehlo.instruction import Instruction, rule
from tensorlet.ops.stablehlo.scalars import widening
from tensorlet.ops.stablehlo.values import (
    INDEX_DTYPES,
    Value,
    elementwise,
    filled,
    iota,
    of_items,
    scalar,
    value_of,
)


@rule("constant")
def _constant(op: Instruction) -> Value:
    array = op.attrs["value"]
    if isinstance(array, Opaque):
        raise UnimplementedError(f"it holds numbers of the type {array.name}")
    return value_of(array, array.shape)


@rule("iota")
def _iota(op: Instruction) -> Value:
    return op.as_op("dynamic_iota", of_items(op.dims, dtypes.int64))


@rule("dynamic_iota")
def _dynamic_iota(op: Instruction, shape: Value) -> Value:
    dims = result_dims(op, shape)
    return convert(iota(dims, op.axis("iota_dimension", len(dims))), op.dtype)


def result_dims(op: Instruction, shape: Value) -> Sequence[Dim]:
    """Those that an operand gives, with what the result's type knows of them."""
    return _as_stated(op, shape.as_dims())


@rule("get_dimension_size")
def _get_dimension_size(op: Instruction, x: Value) -> Value:
    return scalar(x.dims[op.axis("dimension", x.rank)])


@rule("set_dimension_size")
def _set_dimension_size(op: Instruction, x: Value, size: Value) -> Value:
    (length,) = size.as_dims()
    return narrowed(x, op.axis("dimension", x.rank), 0, length)


@rule("broadcast")
def _broadcast(op: Instruction, x: Value) -> Value:
    return x.broadcast([*op.integers("broadcast_sizes"), *x.dims])


@rule("broadcast_in_dim")
def _broadcast_in_dim(op: Instruction, x: Value) -> Value:
    return x.broadcast(op.dims, op.integers("broadcast_dimensions"))


@rule("dynamic_broadcast_in_dim")
def _dynamic_broadcast_in_dim(op: Instruction, x: Value, shape: Value) -> Value:
    return x.broadcast(result_dims(op, shape), op.integers("broadcast_dimensions"))


@rule("reshape")
def _reshape(op: Instruction, x: Value) -> Value:
    return _reshaped(x, op.dims)


@rule("dynamic_reshape")
def _dynamic_reshape(op: Instruction, x: Value, shape: Value) -> Value:
    return _reshaped(x, result_dims(op, shape))


def _reshaped(x: Value, dims: Sequence[Dim]) -> Value:
    is_static = not any(isinstance(dim, Symbolic) for dim in (*x.dims, *dims))
    if is_static and product(x.dims) != product(dims):
        raise InvalidArgumentError(f"{x} does not fit shape {list(dims)}")
    return x.reshaped(dims)


@rule("transpose")
def _transpose(op: Instruction, x: Value) -> Value:
    return x.transposed(op.integers("permutation"))


def reversed_along(x: Value, axes: Sequence[int]) -> Value:
    places = [place for place, axis in enumerate(x.axes) if axis in axes]
    return elementwise(widening(lambda tensor: raw.ReverseV2(tensor, places)), x) if places else x


@rule("reverse")
def _reverse(op: Instruction, x: Value) -> Value:
    return reversed_along(x, op.axes("dimensions", x.rank))


def concatenated(parts: Sequence[Value], axis: int) -> Value:
    first = parts[0]
    columns = list(zip(*(x.dims for x in parts), strict=True))
    dims: list[Dim] = [sum(x) if i == axis else common(x) for i, x in enumerate(columns)]
    if first.rank == 1 and first.dtype in INDEX_DTYPES and is_at_most(dims[0], MAX_RANK):
        items: list[Any] = [x.items for x in parts if x.dtype is first.dtype]
        if len(items) == len(parts) and None not in items:
            return of_items([item for found in items for item in found], first.dtype)
    if len(parts) == 1:
        return first
    # Parts that were transposed alike, as images may have been, are joined as they are stored.
    frame: Any = max(parts, key=lambda x: len(x.held)).axes
    if any(dim != 1 and i not in frame for i, dim in enumerate(dims)) or axis not in frame:
        frame = range(first.rank)
    parts = [
        x.viewed([*dims[:axis], x.dims[axis], *dims[axis + 1 :]], range(x.rank)) for x in parts
    ]
    tensors = [x.whole().arranged(frame, keeps_rank=True) for x in parts]
    return value_of(raw.ConcatV2(tensors, frame.index(axis)), dims, frame)


@rule("concatenate")
def _concatenate(op: Instruction, *parts: Value) -> Value:
    return concatenated(parts, op.axis("dimension", parts[0].rank))


def sliced(
    x: Value, starts: Sequence[Dim], sizes: Sequence[Dim], strides: Sequence[int] | None = None
) -> Value:
    """A box that lies within `x`. `sizes` are those of the result."""
    strides = strides or [1] * x.rank
    cuts: list[Any] = list(zip(starts, sizes, strides, x.dims, strict=True))
    for start, size, stride, dim in cuts:
        is_static = all(isinstance(n, int) for n in (start, size, dim))
        if is_static and (min(start, size) < 0 or (size and start + (size - 1) * stride >= dim)):
            raise InvalidArgumentError(f"{list(sizes)} from {list(starts)} does not fit {x}")
    if 0 in sizes:
        return filled(0, x.dtype, sizes)
    if isinstance(x.source, tuple) and x.rank == 1 and x.items and is_static:
        return of_items(x.items[start::stride][:size], x.dtype)
    x = x.whole() if x.loose else x
    cut = [axis for axis in x.held if (starts[axis], sizes[axis]) != (0, x.dims[axis])]
    if not cut:
        return x.viewed(sizes, range(x.rank))
    if len(cut) == 1 and sizes[cut[0]] == 1 and isinstance(starts[cut[0]], Symbolic):
        # In this form a loop knows that it reads the rows of one tensor.
        row = raw.GatherV2(x.stored, tensor_of(starts[cut[0]]), x.axes.index(cut[0]))
        return value_of(row, sizes, [axis for axis in x.axes if axis != cut[0]])
    begin = vector_of(starts[axis] if axis in cut else 0 for axis in x.axes)
    if all(strides[axis] == 1 for axis in cut):
        size = vector_of(sizes[axis] if axis in cut else -1 for axis in x.axes)
        return value_of(raw.Slice(x.stored, begin, size), sizes, x.axes)
    end = vector_of(1 if a is None else starts[a] + sizes[a] * strides[a] for a in x.axes)
    steps = vector_of(1 if axis is None else strides[axis] for axis in x.axes)
    return value_of(raw.StridedSlice(x.stored, begin, end, steps), sizes, x.axes)


def narrowed(x: Value, axis: int, start: Dim, size: Dim, stride: int = 1) -> Value:
    starts, sizes, strides = [0] * x.rank, list(x.dims), [1] * x.rank
    starts[axis], sizes[axis], strides[axis] = start, size, stride  # type: ignore[assignment]
    return sliced(x, starts, sizes, strides)


def row_of(x: Value, axis: int, index: Dim) -> Value:
    return narrowed(x, axis, index, 1).reshaped(x.dims[:axis] + x.dims[axis + 1 :])


@rule("slice")
def _slice(op: Instruction, x: Value) -> Value:
    starts, limits = (op.per_axis(name, x.rank) for name in ("start_indices", "limit_indices"))
    strides = op.steps("strides", x.rank)
    sizes = [(b - a + step - 1) // step for a, b, step in zip(starts, limits, strides)]
    return sliced(x, starts, _as_stated(op, sizes), strides)


def _as_stated(op: Instruction, dims: Sequence[Dim]) -> Sequence[Dim]:
    stated = op.result.shape if op.types else None
    if stated is None:
        return dims
    return [dim if n is None else common([dim, n]) for dim, n in zip(dims, stated, strict=True)]


@rule("real_dynamic_slice")
def _real_dynamic_slice(op: Instruction, x: Value, *bounds: Value) -> Value:
    starts, limits, strides = (vector.as_dims() for vector in bounds)
    return op.as_op("slice", x, start_indices=starts, limit_indices=limits, strides=strides)


def as_index(x: Value) -> Value:
    """In a signed dtype. A number that is too large for that is far beyond the end anyway."""
    if not x.dtype.is_integer:
        raise InvalidArgumentError(f"{x} cannot hold indices")
    if x.dtype is dtypes.uint64:
        x = elementwise(lambda tensor: raw.Minimum(tensor, 2**62), x)
    return convert(x, dtypes.int32 if x.dtype.size < 4 or x.dtype is dtypes.int32 else dtypes.int64)


def corner_of(x: Value, starts: Sequence[Value], sizes: Sequence[Dim]) -> list[Dim]:
    """A box that would stick out is moved until it fits."""
    corner = []
    for start, size, dim in zip(map(as_index, starts), sizes, x.dims, strict=True):
        (index,) = [0] if dim == size else start.as_dims()
        corner.append(clamped(0, settled(index, start.dtype), dim - size))
    return corner


@rule("dynamic_slice")
def _dynamic_slice(op: Instruction, x: Value, *starts: Value) -> Value:
    sizes = op.per_axis("slice_sizes", x.rank)
    return sliced(x, corner_of(x, starts, sizes), sizes)


def with_box(x: Value, box: Value, corner: Sequence[Dim]) -> Value:
    if box.dims == x.dims or 0 in box.dims:
        return box if box.dims == x.dims else x
    return value_of(raw.XlaDynamicUpdateSlice(x.tensor, box.tensor, vector_of(corner)), x.dims)


@rule("dynamic_update_slice")
def _dynamic_update_slice(op: Instruction, x: Value, box: Value, *starts: Value) -> Value:
    return with_box(x, box, corner_of(x, starts, box.dims))


def padded(
    x: Value,
    fill: Value,
    margins: Sequence[tuple[Dim, Dim]],
    gaps: Sequence[Dim] | None = None,
) -> Value:
    """With `gaps` between the elements. A negative margin cuts elements off."""
    if fill.rank or fill.dtype is not x.dtype:
        raise InvalidArgumentError(f"{x} cannot be padded with {fill}")
    for axis, gap in enumerate(gaps or ()):
        if gap != 0 and x.dims[axis] not in (0, 1):
            x = _spaced(x, fill, axis, gap)
    grown = [(larger(low, 0), larger(high, 0)) for low, high in margins]
    dims = [dim + low + high for dim, (low, high) in zip(x.dims, margins, strict=True)]
    if any(pair != (0, 0) for pair in grown):
        x = _with_margins(x, fill, grown)
    return sliced(x, [-smaller(low, 0) for low, _ in margins], dims)


def _with_margins(x: Value, fill: Value, margins: Sequence[tuple[Dim, Dim]]) -> Value:
    dims = [dim + low + high for dim, (low, high) in zip(x.dims, margins)]
    x = x.whole()
    is_held = all(axis in x.axes for axis, pair in enumerate(margins) if pair != (0, 0))
    frame: Any = x.axes if is_held else range(x.rank)
    amounts = vector_of(n for axis in frame for n in ((0, 0) if axis is None else margins[axis]))
    tensor, filler = x.arranged(frame, keeps_rank=True), fill.tensor
    if fill.number is None and x.dtype.is_floating:
        # PadV2 gives its filler no gradient.
        amounts = raw.Reshape(amounts, [-1, 2])
        inside = raw.Pad(raw.Fill(raw.Shape(tensor), True), amounts)
        return value_of(raw.SelectV2(inside, raw.Pad(tensor, amounts), filler), dims, frame)
    return value_of(raw.PadV2(tensor, raw.Reshape(amounts, [-1, 2]), filler), dims, frame)


def _spaced(x: Value, fill: Value, axis: int, gap: Dim) -> Value:
    if (known(gap) or 0) < 0:
        raise InvalidArgumentError(f"the interior padding {gap} is negative")
    before, length, after = x.dims[:axis], x.dims[axis], x.dims[axis + 1 :]
    margins: list[tuple[Dim, Dim]] = [(0, 0)] * (x.rank + 1)
    margins[axis + 1] = 0, gap
    runs = _with_margins(x.reshaped([*before, length, 1, *after]), fill, margins)
    total = length * (gap + 1)
    return narrowed(runs.reshaped([*before, total, *after]), axis, 0, larger(total - gap, 0))


@rule("pad")
def _pad(op: Instruction, x: Value, fill: Value) -> Value:
    names = ("edge_padding_low", "edge_padding_high", "interior_padding")
    low, high, gaps = (op.per_axis(name, x.rank) for name in names)
    return padded(x, fill, list(zip(low, high)), gaps)


@rule("dynamic_pad")
def _dynamic_pad(op: Instruction, x: Value, fill: Value, *amounts: Value) -> Value:
    low, high, gaps = (vector.as_dims() for vector in amounts)
    return padded(x, fill, list(zip(low, high, strict=True)), gaps)
