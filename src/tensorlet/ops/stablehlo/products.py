"""The rules of `dot_general` and `convolution`."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.dispatch import raw
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError, UnimplementedError
from tensorlet.ops.stablehlo.arithmetic import apply, convert
from tensorlet.ops.stablehlo.arrays import padded, reversed_along, sliced
from tensorlet.ops.stablehlo.dims import Dim, common, known, product, static, vector_of
from tensorlet.ops.stablehlo.geometry import MOST_UNROLLED_TAPS, Slide
from tensorlet.ops.stablehlo.instruction import Instruction, checked_axes, other_axes, rule
from tensorlet.ops.stablehlo.scalars import working_dtype
from tensorlet.ops.stablehlo.values import Value, filled, measured, value_of

Pairs = Sequence[tuple[int, int]]
_CONVOLVED_DTYPES = (dtypes.float16, dtypes.bfloat16, dtypes.float32, dtypes.float64, dtypes.int32)


def _in_sum_dtype(op: Instruction, *operands: Value) -> list[Value]:
    dtype = working_dtype(op.dtype)
    if dtype.is_bool or (dtype.is_integer and dtype.size < 4):
        dtype = dtypes.int32
    kinds: list[DType] = [x.dtype for x in operands if x.dtype.kind == dtype.kind != "int"]
    if any(kind is not dtype and kind.size >= dtype.size for kind in kinds) and dtype.size == 2:
        kinds.append(dtypes.float32)
    return [convert(x, max([dtype, *kinds], key=lambda kind: kind.size)) for x in operands]


def _is_weight(x: Value) -> bool:
    """A guess: an argument or a constant of static shape, as it came."""
    source = x.source
    while hasattr(source, "op") and source.op.type in (
        "EnsureShape",
        "Cast",
        "Reshape",
        "GatherV2",
    ):
        source = source.op.inputs[0]
    is_given = not hasattr(source, "op") or source.op.type in ("Placeholder", "Const")
    return is_given and None not in x.shape


def _are_better_swapped(x: Value, y: Value) -> bool:
    """The kernels pack their second operand ahead of time, and fuse a softmax that is the first."""
    if y.made_by == "Softmax":
        return True
    return _is_weight(x) and not _is_weight(y)


def dot(x: Value, y: Value, batch: Pairs, inner: Pairs) -> Value:
    """The result has the batch dims, and then the remaining ones of `x` and of `y`."""
    x_free, y_free = (
        other_axes(z.rank, [pair[side] for pair in (*batch, *inner)])
        for side, z in enumerate((x, y))
    )
    for a, b in (*batch, *inner):
        if None not in (x.shape[a], y.shape[b]) and x.shape[a] != y.shape[b]:
            raise InvalidArgumentError(f"axis {a} of {x} and axis {b} of {y} differ")
    dims = [common([x.dims[a], y.dims[b]]) for a, b in batch]
    dims += [x.dims[axis] for axis in x_free] + [y.dims[axis] for axis in y_free]
    if 0 in (*x.dims, *y.dims):
        return filled(0, x.dtype, dims)
    # For each axis of an operand, its place in the result. Those that are summed come after.
    places = [{pair[side]: i for i, pair in enumerate(batch)} for side in (0, 1)]
    places[0] |= {axis: len(batch) + i for i, axis in enumerate(x_free)}
    places[1] |= {axis: len(batch) + len(x_free) + i for i, axis in enumerate(y_free)}
    for side in (0, 1):
        places[side] |= {pair[side]: len(dims) + i for i, pair in enumerate(inner)}
    all_dims = dims + [common([x.dims[a], y.dims[b]]) for a, b in inner]
    sides = [
        z.viewed(all_dims, [own[axis] for axis in range(z.rank)])
        for z, own in zip((x.whole(), y.whole()), places)
    ]
    if all(dim == 1 for dim in all_dims[len(dims) :]):
        return apply("multiply", *sides).reshaped(dims)
    if _are_better_swapped(x, y):
        sides.reverse()
    return _matmul(*sides, rank=len(dims))


def _matmul(x: Value, y: Value, *, rank: int) -> Value:
    """Sums the product over the dims from `rank` on. Axes stay in the order of their storage."""
    dims = x.dims
    inner = [axis for axis in x.held if axis >= rank]
    batch = [axis for axis in x.held if axis < rank and axis in y.held]
    rows = [axis for axis in x.held if axis not in y.held]
    columns = [axis for axis in y.held if axis not in x.held]
    if batch:
        # The heads that share keys are a batch to the attention kernel.
        longest = sorted(rows, key=lambda axis: known(dims[axis]) or math.inf)[-1:]
        batch, rows = sorted(batch) + sorted(set(rows) - set(longest)), longest

    def matrices(z: Value, first: list[int], second: list[int]) -> tuple[Any, bool]:
        is_flipped = bool(first and second) and z.held[-1] in first and not z.dtype.is_complex
        first, second = (second, first) if is_flipped else (first, second)
        frame = [*batch, *first, *second]
        lengths = [dims[axis] if axis in z.held else 1 for axis in frame]
        grouped = [
            *lengths[: len(batch)],
            *(product(dims[a] for a in part) for part in (first, second)),
        ]
        places = [frame.index(axis) if axis in z.held else None for axis in range(z.rank)]
        return z.viewed(lengths, places).reshaped(grouped).tensor, is_flipped

    (a, flips_a), (b, flips_b) = matrices(x, rows, inner), matrices(y, inner, columns)
    if batch:
        result = raw.BatchMatMulV2(a, b, adj_x=flips_a, adj_y=flips_b)
    else:
        result = raw.MatMul(a, b, transpose_a=flips_a, transpose_b=flips_b)
    order = [*batch, *rows, *columns]
    grouped = [
        *(dims[a] for a in batch),
        *(product(dims[a] for a in part) for part in (rows, columns)),
    ]
    return value_of(result, grouped).reshaped([dims[a] for a in order]).viewed(dims[:rank], order)


@rule("dot_general")
def _dot_general(op: Instruction, x: Value, y: Value) -> Value:
    batch, inner = (
        list(
            zip(
                op.axes(f"lhs_{kind}_dimensions", x.rank),
                op.axes(f"rhs_{kind}_dimensions", y.rank),
                strict=True,
            )
        )
        for kind in ("batching", "contracting")
    )
    x, y = _in_sum_dtype(op, x, y)
    return convert(dot(x, y, batch, inner), op.dtype)


@rule("dot")
def _dot(op: Instruction, x: Value, y: Value) -> Value:
    attrs = {"lhs_contracting_dimensions": [x.rank - 1], "rhs_contracting_dimensions": [0]}
    return op.as_op("dot_general", x, y, **attrs)


@rule("einsum", "unary_einsum")
def _einsum(op: Instruction, *operands: Value) -> Value:
    tensors = [x.tensor for x in _in_sum_dtype(op, *operands)]
    result = raw.Einsum(tensors, equation=op.attrs["einsum_config"])
    return convert(measured(result, result.spec.shape), op.dtype)


@rule("dynamic_conv")
def _dynamic_conv(op: Instruction, x: Value, kernel: Value, padding: Value) -> Value:
    return op.as_op("convolution", x, kernel, padding=padding.as_dims())


@rule("convolution")
def _convolution(op: Instruction, x: Value, kernel: Value) -> Value:
    def layout(tensor: str, *parts: str) -> list[int]:
        axes = [
            op.integers(f"{tensor}_spatial_dimensions")
            if part == "spatial"
            else [op.integer(f"{tensor}_{part}_dimension")]
            for part in parts
        ]
        return checked_axes(
            [axis for part in axes for axis in part], x.rank, f"the {tensor}'s axes"
        )

    rank = x.rank - 2
    x, kernel = _in_sum_dtype(op, x, kernel)
    x = x.transposed(layout("input", "batch", "spatial", "feature"))
    kernel = kernel.transposed(layout("kernel", "spatial", "input_feature", "output_feature"))
    reversals = op.per_axis("window_reversal", rank, 0)
    kernel = reversed_along(kernel, [axis for axis in range(rank) if reversals[axis]])
    steps = (op.steps(name, rank) for name in ("window_strides", "rhs_dilation", "lhs_dilation"))
    geometry = zip(x.dims[1:-1], kernel.dims, op.padding(rank), *steps)
    slides = [Slide(length, taps, *margins, *rest) for length, taps, margins, *rest in geometry]
    groups, batch_groups = op.integer("feature_group_count"), op.integer("batch_group_count")
    if min(groups, batch_groups) != 1:
        raise InvalidArgumentError(
            f"it has {groups} feature groups and {batch_groups} batch groups"
        )
    if batch_groups > 1:
        x, groups = _batch_groups_as_features(x, batch_groups), batch_groups
    y = convert(convolved(x, kernel, slides, groups), op.dtype)
    return y.moved(layout("output", "batch", "spatial", "feature"))


def _batch_groups_as_features(x: Value, groups: int) -> Value:
    batch, *image, channels = x.dims
    split = x.reshaped([groups, batch // groups, *image, channels])
    moved = split.transposed([*range(1, x.rank), 0, x.rank])
    return moved.reshaped([*moved.dims[:-2], groups * channels])


def convolved(x: Value, kernel: Value, slides: Sequence[Slide], groups: int) -> Value:
    """`x` has its channels last, and `kernel` is [*taps, inputs of a group, outputs]."""
    dims = [x.dims[0], *(slide.count for slide in slides), kernel.dims[-1]]
    if None not in (x.shape[-1], kernel.shape[-2]) and x.dims[-1] != kernel.dims[-2] * groups:
        raise InvalidArgumentError(f"{x} does not fit {groups} groups of the kernel {kernel}")
    if 0 in (*dims, *x.dims, *kernel.dims):
        return filled(0, x.dtype, dims)
    if x.dtype not in _CONVOLVED_DTYPES or len(slides) > 2 + x.dtype.is_floating or not slides:
        return _tap_by_tap(*_spelt_out(x, slides), kernel=kernel, groups=groups)
    if len(slides) == 1:
        image = x.reshaped([x.dims[0], 1, *x.dims[1:]])
        planar = convolved(
            image, kernel.reshaped([1, *kernel.dims]), [Slide(1, 1), *slides], groups
        )
        return planar.reshaped(dims)
    if len(slides) == 2 and groups == 1 and (found := _transposed(x, kernel, slides, dims)):
        return found
    if len(slides) == 3 or not all(slide.is_plain for slide in slides):
        x, slides = _spelt_out(x, slides)
    attrs: dict[str, Any] = {
        "strides": [1, *(slide.stride for slide in slides), 1],
        "dilations": [1, *(slide.dilation for slide in slides), 1],
    }
    if len(slides) == 3:
        return value_of(raw.Conv3D(x.tensor, kernel.tensor, padding="VALID", **attrs), dims)
    attrs |= _padding_attrs(slides)
    if groups > 1 and kernel.dims[-2] == 1 and x.dtype.is_floating:
        kernel = kernel.reshaped([*kernel.dims[:2], groups, kernel.dims[-1] // groups])
        return value_of(raw.DepthwiseConv2dNative(x.tensor, kernel.tensor, **attrs), dims)
    return value_of(raw.Conv2D(x.tensor, kernel.tensor, **attrs), dims)


def _padding_attrs(slides: Sequence[Slide]) -> dict[str, Any]:
    amounts = [n for slide in slides for n in (slide.low, slide.high)]
    if not any(amounts):
        return {"padding": "VALID"}
    return {"padding": "EXPLICIT", "explicit_paddings": [0, 0, *amounts, 0, 0]}


def _spelt_out(x: Value, slides: Sequence[Slide]) -> tuple[Value, list[Slide]]:
    """With the zeros of the padding, and those between the elements, put into `x`."""
    margins = [(0, 0), *((slide.low, slide.high) for slide in slides), (0, 0)]
    x = padded(x, filled(0, x.dtype), margins, [0, *(slide.spread - 1 for slide in slides), 0])
    return x, [slide.on_padded() for slide in slides]


def _transposed(
    x: Value, kernel: Value, slides: Sequence[Slide], dims: Sequence[Dim]
) -> Value | None:
    """A convolution over a spread input is the gradient of a strided one, which skips the zeros."""
    if all(slide.spread == 1 for slide in slides):
        return None
    forward = []
    for slide in slides:
        before, after = known(slide.span - 1 - slide.low), known(slide.span - 1 - slide.high)
        if (
            before is None
            or after is None
            or before < 0
            or after <= -slide.spread
            or slide.stride > 1
        ):
            return None
        forward.append(replace(slide, low=before, high=max(after, 0)))
    flipped = reversed_along(kernel, [0, 1]).transposed([0, 1, 3, 2])
    attrs = _padding_attrs(forward)
    attrs["strides"] = [1, *(slide.spread for slide in slides), 1]
    attrs["dilations"] = [1, *(slide.dilation for slide in slides), 1]
    return value_of(
        raw.Conv2DBackpropInput(vector_of(dims), flipped.tensor, x.tensor, **attrs), dims
    )


def _tap_by_tap(x: Value, slides: Sequence[Slide], *, kernel: Value, groups: int) -> Value:
    """A sum of matmuls, for the dtypes and ranks that have no convolution op."""
    taps, rank = [static(slide.taps) for slide in slides], len(slides)
    if math.prod(taps) > MOST_UNROLLED_TAPS:
        raise UnimplementedError(
            f"a kernel of {x.dtype} over {rank} axes has more than {MOST_UNROLLED_TAPS:,} taps"
        )
    image, (depth, outputs) = [x.dims[0], *(slide.count for slide in slides)], kernel.dims[-2:]
    strides = [1, *(slide.stride for slide in slides), 1]

    def term(tap: Sequence[int]) -> Value:
        starts = [0, *(place * slide.dilation for place, slide in zip(tap, slides)), 0]
        pixels = sliced(x, starts, [*image, x.dims[-1]], strides).reshaped([*image, groups, depth])
        weights = sliced(kernel, [*tap, 0, 0], [*(1,) * rank, depth, outputs])
        weights = weights.reshaped([depth, groups, outputs // groups])
        return dot(pixels, weights, [(rank + 1, 1)], [(rank + 2, 0)])

    total = reduce(lambda a, b: apply("add", a, b), map(term, itertools.product(*map(range, taps))))
    return total.transposed([*range(1, rank + 2), 0, rank + 2]).reshaped([*image, outputs])
