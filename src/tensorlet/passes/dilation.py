"""Finds the dilated convolutions that TensorFlow writes as space-to-batch, convolution and back."""

from collections.abc import Mapping

from tensorlet.core.dispatch import raw
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.simplify import is_float_image, with_geometry
from tensorlet.passes.static import shape_of, windows_of


def as_dilated(to_space: Operation, to_batches: Mapping[Output, Operation]) -> Output | None:
    """One convolution for this BatchToSpaceND, given the SpaceToBatchND behind some tensors."""
    y, blocks, crops = to_space.inputs[0], *(x.spec.value for x in to_space.inputs[1:])
    if blocks is None or crops is None or (len(blocks), y.spec.rank) not in ((1, 3), (2, 4)):
        return None
    is_line = len(blocks) == 1
    conv = (_image_of(y) if is_line else y).op
    if conv.type not in ("Conv2D", "DepthwiseConv2dNative") or not is_float_image(conv):
        return None
    to_batch = to_batches.get(_line_of(conv.inputs[0]) if is_line else conv.inputs[0])
    if to_batch is None or not conv.inputs[1].spec.size:
        return None
    x, same_blocks, margins = to_batch.inputs[0], *(x.spec.value for x in to_batch.inputs[1:])
    if margins is None or same_blocks is None or same_blocks.tolist() != blocks.tolist():
        return None

    steps = [1] * is_line + blocks.tolist()
    frames = [[0, 0]] * is_line + (margins - crops).tolist()
    windows = windows_of(conv)
    pads = [
        (before + step * window.before, after + step * window.after)
        for window, step, (before, after) in zip(windows, steps, frames)
    ]
    if any(window.stride > 1 or not window.output for window in windows) or min(map(min, pads)) < 0:
        return None
    if is_line:
        x = raw.ExpandDims(x, 1)
    dilations = [1, *(step * window.dilation for window, step in zip(windows, steps)), 1]
    result = with_geometry(conv, [x, conv.inputs[1]], pads, dilations=dilations)
    return raw.Reshape(result, shape_of(to_space.outputs[0]))


def _image_of(line: Output) -> Output:
    """The image of one row that this was reshaped from; else itself."""
    is_reshaped = line.op.type == "Reshape" and _are_alike(line, line.op.inputs[0])
    return line.op.inputs[0] if is_reshaped else line


def _line_of(image: Output) -> Output:
    """The reverse."""
    is_reshaped = image.op.type == "Reshape" and _are_alike(image.op.inputs[0], image)
    return image.op.inputs[0] if is_reshaped else image


def _are_alike(line: Output, image: Output) -> bool:
    shape = line.spec.shape
    return shape is not None and image.spec.shape == (*shape[:1], 1, *shape[1:])
