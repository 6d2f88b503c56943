"""The gradients of a maximum pool, and of a depthwise convolution's filter."""

import math
from collections.abc import Sequence
from typing import Any

from tensorlet.backends.cpu.builder import Builder
from tensorlet.backends.cpu.expressions import literal
from tensorlet.backends.cpu.kernels.window_gradients import (
    AXIS_FIELDS,
    DepthwiseFilterGradient,
    MaxGradient,
)
from tensorlet.backends.cpu.lowering.windows import repeated_channels
from tensorlet.backends.cpu.primitives import OTHERS, is_float, primitive
from tensorlet.backends.cpu.schedule.steps import Call, Group
from tensorlet.backends.cpu.views import View
from tensorlet.core.windows import Window
from tensorlet.executable.layouts import ceil_div
from tensorlet.graph.operation import Operation
from tensorlet.passes.static import shape_of

_MOST_TAPS = 128
"""A task takes whole images, and cannot be stopped."""


def _windows(op: Operation) -> list[Window]:
    rules: Any = op.rules
    filter_shape = [] if op.type == "MaxPoolGrad" else [shape_of(op.outputs[0])]
    return rules.windows(shape_of(op.inputs[0]), *filter_shape)


def _accepts(op: Operation) -> bool:
    is_plain = is_float(op) and op.attrs["data_format"] == "NHWC"
    return is_plain and math.prod(window.taps for window in _windows(op)) <= _MOST_TAPS


@primitive(OTHERS, "MaxPoolGrad", accepts=_accepts)
def _of_maximum(builder: Builder, op: Operation) -> View:
    x, dy = (builder.dense(builder.view(op.inputs[index])) for index in (0, 2))
    views = {"x": x, "dy": dy, "out": builder.allocate(x.shape)}
    _accumulate(builder, MaxGradient(), _windows(op), views, axis=0 if x.shape[0] > 1 else -1)
    return views["out"]


@primitive(OTHERS, "DepthwiseConv2dNativeBackpropFilter", accepts=_accepts, constant_inputs=(1,))
def _of_filter(builder: Builder, op: Operation) -> View:
    shape, dy = shape_of(op.outputs[0]), builder.dense(builder.view(op.inputs[2]))
    x = builder.dense(repeated_channels(builder, builder.view(op.inputs[0]), dy.shape[3]))
    views = {"x": x, "dy": dy, "out": builder.allocate((*shape[:2], dy.shape[3]))}
    _accumulate(builder, DepthwiseFilterGradient(), _windows(op), views, axis=-1)
    return views["out"].reshape(*shape)


def _accumulate(
    builder: Builder, kernel: Any, windows: Sequence[Window], views: dict[str, View], axis: int
) -> None:
    """Clears `out` and runs the kernel, in tasks that share out the images or the channels."""
    builder.assign(views["out"], literal(0, views["out"].dtype))
    dy, lanes = views["dy"], builder.target.lanes
    arguments: dict[str, Any] = {"pixel_stride": dy.shape[3]}
    for name, window in zip(("down", "across"), windows):
        arguments |= {f"{name}_{field}": getattr(window, field) for field in AXIS_FIELDS}
    vectors = math.prod(dy.shape[:3]) * ceil_div(dy.shape[3], lanes)
    instructions = 6 * vectors * math.prod(window.taps for window in windows)
    groups = []
    for blocks in builder.blocks(dy.shape[axis], instructions, 4 * lanes if axis else 1):
        parts = {name: view.split(axis, blocks) for name, view in views.items()}
        counts = {"images": parts["x"].shape[0], "channels": parts["x"].shape[3]}
        groups.append(Group([Call(kernel, arguments | parts | counts)], blocks.count))
    builder.add_step(groups, instructions)
