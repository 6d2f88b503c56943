"""What the nodes behind an input tell about it."""

import re

from tensorlet.core import dtypes, shapes
from tensorlet.graph.calls import with_nested
from tensorlet.graph.operation import Operation
from tensorlet.inputs.ports import Port

_SHAPE_KEEPING = ("Identity", "Cast", "Add", "AddV2", "Sub", "Mul", "RealDiv")
_DECODER = re.compile("Decode(Wav|Image|(AndCrop)?Jpeg|Png|Gif|Bmp|WebP)")
_MOST_STEPS = 8


def nodes_after(port: Port) -> list[Operation]:
    """The nodes that depend on an input, and those of the functions that they call."""
    reached = [port.tensors[0].op]
    seen = set(reached)
    for op in reached:
        users = {use.op for output in op.outputs for use in output.consumers} - seen
        reached += sorted(users, key=lambda user: user.index)
        seen |= users
    return list(with_nested(reached))


def op_types_after(port: Port) -> set[str]:
    return {op.type for op in nodes_after(port)}


def takes_base64(port: Port) -> bool:
    return port.dtype is dtypes.string and "DecodeBase64" in op_types_after(port)


def likely_shape(port: Port) -> shapes.Shape:
    """The declared shape, with what a decoder of files or a first convolution needs."""
    tensor = port.tensors[0]
    if port.shape is None and any(_DECODER.fullmatch(use.op.type) for use in tensor.consumers):
        return ()
    for _ in range(_MOST_STEPS):
        users = [use.op for use in tensor.consumers]
        for op in users:
            filter_shape = op.inputs[1].spec.shape if op.type == "Conv2D" else None
            if filter_shape and op.inputs[0] is tensor and op.attrs["data_format"] == "NHWC":
                needed = (None, None, None, filter_shape[2])
                fits = shapes.are_compatible(port.shape, needed)
                return shapes.merge(port.shape, needed) if fits else port.shape
        following = next((op for op in users if op.type in _SHAPE_KEEPING), None)
        if following is None:
            break
        tensor = following.outputs[0]
    return port.shape
