"""Crops, the resizes that mix many pixels, and the gradients of resizes."""

import math
from typing import Any

import numpy as np

from tensorlet.backends.cpu.builder import Builder
from tensorlet.backends.cpu.expressions import load
from tensorlet.backends.cpu.kernels.sampling import Bilinear, Crop, Resample
from tensorlet.backends.cpu.primitives import OTHERS, is_float, primitive, value_of
from tensorlet.backends.cpu.schedule.steps import Call, Group, PerTask
from tensorlet.backends.cpu.views import View
from tensorlet.core import dtypes
from tensorlet.core.spec import Array
from tensorlet.executable.layouts import ceil_div
from tensorlet.graph.operation import Operation
from tensorlet.ops.image.resampling import Resampler, axes_in_order
from tensorlet.passes.static import shape_of

_LONGEST_SIDE = 1 << 12
"""A filter may reach from each pixel to all the others of its row, and each pair is listed."""


def _is_bilinear(op: Operation) -> bool:
    return op.attrs["method"] == "bilinear" and is_float(op)


@primitive(OTHERS, "CropAndResize", accepts=_is_bilinear, constant_inputs=(3,))
def _crop(builder: Builder, op: Operation) -> View:
    images, boxes, box_indices = (builder.dense(builder.view(x)) for x in op.inputs[:3])
    out = builder.allocate(shape_of(op.outputs[0]))
    count, crop_height, crop_width, channels = out.shape
    rows, lanes = out.reshape(count * crop_height, crop_width * channels), builder.target.lanes
    arguments: dict[str, Any] = {
        **dict(zip(("image_count", "height", "width", "channels"), images.shape)),
        "images": images,
        "boxes": boxes,
        "box_indices": box_indices,
        "fault": builder.fault,
        "crop_height": crop_height,
        "crop_width": crop_width,
        "filler": builder.constant(np.array(op.attrs["extrapolation_value"], np.float32)),
    }
    kernel = Crop(channels if channels < lanes else None)
    instructions = out.size // channels * (40 + 20 * ceil_div(channels, lanes))
    groups = []
    for blocks in builder.blocks(rows.shape[0], instructions):
        own: dict[str, Any] = {"first_row": PerTask(blocks.start, blocks.size), "rows": blocks.size}
        call = Call(kernel, arguments | own | {"out": rows.split(0, blocks)})
        groups.append(Group([call], blocks.count))
    builder.add_step(groups, instructions)
    return out


def _is_moderate(op: Operation) -> bool:
    sides = (*shape_of(op.inputs[0])[1:3], *shape_of(op.outputs[0])[1:3])
    return op.outputs[0].dtype is dtypes.float32 and max(sides) <= _LONGEST_SIDE


@primitive(OTHERS, "ResizeBicubic", "ResizeArea", accepts=_is_moderate, constant_inputs=(1,))
@primitive(OTHERS, "ScaleAndTranslate", accepts=_is_moderate, constant_inputs=(1, 2, 3))
def _resize(builder: Builder, op: Operation) -> View:
    rules: Any = op.rules
    x, size = builder.view(op.inputs[0]), shape_of(op.outputs[0])[1:3]
    if x.dtype is not dtypes.float32:
        x, stored = builder.allocate(x.shape), x
        builder.assign(x, load(stored).cast(dtypes.float32))
    with np.errstate(all="ignore"):
        resamplers = rules.resamplers(x.shape[1:3], size, *map(value_of, op.inputs[2:]))
    for axis in axes_in_order(x.shape[1:3], size):
        indices, weights = resamplers[axis - 1]
        targets = np.indices(indices.shape)[1]
        x = _resampled(builder, x, axis, size[axis - 1], indices, targets, weights)
    if op.type == "ResizeArea":
        x, sums = builder.allocate(x.shape), x
        normalizer = rules.normalizer(shape_of(op.inputs[0])[1:3], size)
        builder.assign(x, load(sums) * load(builder.constant(np.array(normalizer))))
    return x


def _is_enlarging(op: Operation) -> bool:
    """Otherwise the op's decomposition, which skips the rows that it does not need, is as quick."""
    is_taller = shape_of(op.outputs[0])[1] > shape_of(op.inputs[0])[1]
    return is_float(op) and _is_moderate(op) and is_taller


@primitive(OTHERS, "ResizeBilinear", accepts=_is_enlarging, constant_inputs=(1,))
def _bilinear(builder: Builder, op: Operation) -> View:
    rules: Any = op.rules
    x, size = builder.view(op.inputs[0]), shape_of(op.outputs[0])[1:3]
    resamplers = rules.resamplers(x.shape[1:3], size)
    if 2 * x.shape[3] >= builder.target.lanes:
        return _in_one_pass(builder, builder.dense(x), *resamplers)
    for axis in (2, 1):
        indices, weights = resamplers[axis - 1]
        targets = np.indices(indices.shape)[1]
        x = _resampled(
            builder, x, axis, size[axis - 1], indices, targets, weights[::-1], is_linear=True
        )
    return x


def _in_one_pass(builder: Builder, x: View, down: Resampler, across: Resampler) -> View:
    (images, _, _, channels), height, width = x.shape, down[0].shape[1], across[0].shape[1]
    out = builder.allocate((images, height, width, channels))
    rows = out.reshape(images * height, width * channels)
    arguments: dict[str, Any] = {"x": x, "x_stride": x.strides[0], "channels": channels}
    arguments |= {"height": height, "columns": width}
    for axis, (indices, weights), stride in zip(("row", "column"), (down, across), x.strides[1:]):
        offsets = indices.T.astype(np.int64, order="C") * int(stride)
        arguments[f"{axis}_sources"] = builder.constant(offsets)
        arguments[f"{axis}_fractions"] = builder.constant(weights[1].astype(np.float32))
    instructions = out.size // channels * (8 + 14 * ceil_div(channels, builder.target.lanes))
    groups = []
    for blocks in builder.blocks(rows.shape[0], instructions):
        own: dict[str, Any] = {"first_row": PerTask(blocks.start, blocks.size), "rows": blocks.size}
        call = Call(Bilinear(), arguments | own | {"out": rows.split(0, blocks)})
        groups.append(Group([call], blocks.count))
    builder.add_step(groups, instructions)
    return out


@primitive(OTHERS, "ResizeBilinearGrad", "ResizeBicubicGrad", accepts=_is_moderate)
@primitive(OTHERS, "ResizeNearestNeighborGrad", accepts=_is_moderate, constant_inputs=(1,))
def _spread(builder: Builder, op: Operation) -> View:
    rules: Any = op.rules
    dy, lengths = builder.view(op.inputs[0]), shape_of(op.outputs[0])[1:3]
    resamplers: list[Resampler] = rules.resamplers(lengths, dy.shape[1:3])
    for axis in axes_in_order(dy.shape[1:3], lengths):
        indices, weights = resamplers[axis - 1]
        sources = np.indices(indices.shape)[1]
        dy = _resampled(builder, dy, axis, lengths[axis - 1], sources, indices, weights)
    return dy


def _resampled(
    builder: Builder,
    x: View,
    axis: int,
    size: int,
    sources: Array,
    targets: Array,
    weights: Array,
    *,
    is_linear: bool = False,
) -> View:
    """Along this axis, each weight takes a share of its source to its target."""
    order = np.argsort(targets, axis=None, kind="stable")
    starts = builder.constant(np.searchsorted(targets.ravel()[order], np.arange(size + 1)))
    outer, width = math.prod(x.shape[:axis]), math.prod(x.shape[axis + 1 :])
    table = builder.dense(x).reshape(outer, x.shape[axis], width)
    out, lanes = builder.allocate((outer, size, width)), builder.target.lanes
    arguments: dict[str, Any] = {
        "sources": builder.constant(sources.ravel()[order].astype(np.int64)),
        "weights": builder.constant(weights.ravel()[order].astype(np.float32)),
        "width": width,
        "x_stride": table.strides[0],
        "out_stride": out.strides[0],
    }
    kernel = Resample(width if width < lanes else None, is_linear)
    instructions = outer * (sources.size + size) * (6 + 3 * width // lanes)
    groups = []
    for blocks in builder.blocks(max(outer, size), instructions):
        if outer > size:
            views = {"x": table.split(0, blocks), "starts": starts, "out": out.split(0, blocks)}
        else:
            bounds = starts.split(0, blocks).narrow(0, 0, blocks.size + 1)
            views = {"x": table, "starts": bounds, "out": out.split(1, blocks)}
        counts = dict(zip(("outer", "count"), views["out"].shape))
        groups.append(Group([Call(kernel, arguments | views | counts)], blocks.count))
    builder.add_step(groups, instructions)
    return out.reshape(*x.shape[:axis], size, *x.shape[axis + 1 :])
