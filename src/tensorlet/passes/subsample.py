"""Computes only the pixels that are read.

A 1x1 convolution with a stride skips most of its input. Where all readers of an image skip the
same pixels, as between the stages of a ResNet, the stride moves up into what produces it.
"""

from collections.abc import Sequence

from tensorlet.core import dtypes
from tensorlet.core.shapes import is_static
from tensorlet.graph.body import Body
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.rewriter import Rewriter, Values, guards_of, schedule
from tensorlet.passes.simplify import with_geometry
from tensorlet.passes.static import shape_of, windows_of

Strides = tuple[int, int]

_ALL: Strides = (1, 1)
_PIXELWISE = frozenset({"AddV2", "Sub", "Mul", "Maximum", "Minimum", "Relu", "Relu6", "LeakyRelu"})


def subsample(body: Body) -> Body:
    """The same body if there is nothing to gain."""
    if not guards_of(body).is_empty:
        return body
    wanted = dict.fromkeys([*body.outputs, *(y for op in body.targets for y in op.outputs)], _ALL)
    sampled: dict[Operation, Strides] = {}
    for op in reversed(schedule(body)):
        own = wanted.get(op.outputs[0], _ALL) if op.outputs else _ALL
        if own != _ALL and (_is_convolution(op) or _is_pixelwise(op)):
            sampled[op] = own
        for source, strides in zip(op.inputs, _reading(op, sampled.get(op, _ALL))):
            wanted[source] = strides if wanted.get(source, strides) == strides else _ALL
    return _Subsampler(sampled).rewrite(body) if sampled else body


def _has_static_images(op: Operation) -> bool:
    is_fixed = all(is_static(x.spec.shape) and x.spec.size for x in (*op.inputs, *op.outputs))
    return is_fixed and op.outputs[0].rank == 4 and op.outputs[0].dtype is dtypes.float32


def _is_convolution(op: Operation) -> bool:
    if op.type != "Conv2D" or op.attrs["data_format"] != "NHWC" or not _has_static_images(op):
        return False
    return all(window.dilation == 1 for window in windows_of(op))


def _is_pointwise(op: Operation) -> bool:
    return _is_convolution(op) and all(w.taps == 1 and not w.is_padded for w in windows_of(op))


def _is_same_in_all_pixels(source: Output) -> bool:
    return all(length == 1 for length in shape_of(source)[-3:-1])


def _is_pixelwise(op: Operation) -> bool:
    if op.type not in _PIXELWISE or not _has_static_images(op):
        return False
    return all(
        _is_same_in_all_pixels(x) or shape_of(x) == shape_of(op.outputs[0]) for x in op.inputs
    )


def _reading(op: Operation, own: Strides) -> list[Strides]:
    """With which strides this node reads each input, if it computes every `own` pixel."""
    if _is_pointwise(op):
        down, across = windows_of(op)
        return [(down.stride * own[0], across.stride * own[1]), _ALL]
    if own != _ALL and op.type in _PIXELWISE:
        return [_ALL if _is_same_in_all_pixels(x) else own for x in op.inputs]
    return [_ALL] * len(op.inputs)


class _Subsampler(Rewriter):
    def __init__(self, sampled: dict[Operation, Strides]) -> None:
        super().__init__()
        self._sampled = sampled

    def visit(self, op: Operation, inputs: Sequence[Output]) -> Values:
        own = self._sampled.get(op, _ALL)
        with self.graph.naming(op.name):
            if op.type == "Conv2D" and op.inputs[0].op in self._sampled:
                return [with_geometry(op, inputs, [(0, 0), (0, 0)], strides=[1, 1, 1, 1])]
            if op.type == "Conv2D" and own != _ALL:
                windows = windows_of(op)
                strides = [1, *(w.stride * step for w, step in zip(windows, own)), 1]
                pads = [(window.before, window.after) for window in windows]
                return [with_geometry(op, inputs, pads, strides=strides)]
            if own != _ALL:
                inputs = [
                    new if old.op in self._sampled or step == _ALL else new[:, :: own[0], :: own[1]]
                    for old, new, step in zip(op.inputs, inputs, _reading(op, own))
                ]
        return super().visit(op, inputs)
