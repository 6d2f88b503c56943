"""Finds strips: a window, such as a depthwise convolution, and the convolutions around it.

The images between them are the largest of such a network. Made a few rows at a time, they never
leave the cache.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import TypeGuard, TypeVar

from tensorlet.backends.cpu.primitives import ELEMENTWISE
from tensorlet.backends.cpu.schedule.fusion import Fused
from tensorlet.core.dataclasses import dataclass
from tensorlet.executable.target import Target
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.static import shape_of, windows_of

_Other = TypeVar("_Other")


@dataclass(eq=False)
class Strips:
    before: Fused | None
    window: Fused
    after: Fused | None


def fuse_strips(
    units: Sequence[Fused | _Other],
    nodes: Sequence[Operation],
    outputs: Collection[Output],
    target: Target,
) -> list[Strips | Fused | _Other]:
    uses = Counter([*(x for op in nodes for x in op.inputs), *outputs])

    def feeds(first: Fused, second: Fused) -> bool:
        image = first.root
        if second.anchor is None or second.anchor.inputs[0] is not image or uses[image] > 1:
            return False
        return _overflows_cache(image, target)

    found: list[Strips | Fused | _Other] = []
    for unit in units:
        last = found[-1] if found else None
        begun = _as_begun(last)
        if _is_window(unit) and _is_gemm(last, target) and feeds(last, unit):
            found[-1] = Strips(last, unit, None)
        elif begun and _is_gemm(unit, target) and _is_pointwise(unit) and feeds(begun.window, unit):
            found[-1] = Strips(begun.before, begun.window, unit)
        else:
            found.append(unit)
    return found


def is_beside_depthwise(convolution: Operation, target: Target) -> bool:
    """Whether a large image comes from one or goes to one, so that direct sums serve best."""
    x, y = convolution.inputs[0], convolution.outputs[0]
    while x.op.type in ELEMENTWISE:
        x = x.op.inputs[0]
    while y.consumers and y.consumers[-1].op.type in ELEMENTWISE:
        y = y.consumers[-1].op.outputs[0]
    return any(
        other.type == "DepthwiseConv2dNative" and _overflows_cache(image, target)
        for other, image in [(x.op, x), *((use.op, y) for use in y.consumers)]
    )


def _as_begun(unit: object) -> Strips | None:
    """Strips that have room for a GEMM at their end."""
    if isinstance(unit, Strips):
        return None if unit.after else unit
    return Strips(None, unit, None) if _is_window(unit) else None


def _overflows_cache(images: Output, target: Target) -> bool:
    size = (images.spec.size or 0) * images.dtype.size
    return size // shape_of(images)[0] > target.cache_bytes


def _is_window(unit: object) -> TypeGuard[Fused]:
    op = unit.anchor if isinstance(unit, Fused) else None
    if op is None or op.type != "Conv2D":
        return op is not None and op.type in ("DepthwiseConv2dNative", "MaxPool", "AvgPool")
    return shape_of(op.inputs[1])[2] == 1 < shape_of(op.inputs[0])[3]


def _is_gemm(unit: object, target: Target) -> TypeGuard[Fused]:
    """One whose weights stay in the cache, as each strip reads them all."""
    if not isinstance(unit, Fused) or unit.anchor is None or unit.anchor.type != "Conv2D":
        return False
    x, filter = unit.anchor.inputs
    is_small = (filter.spec.size or 0) * filter.dtype.size <= target.cache_bytes // 2
    return is_small and shape_of(filter)[2] == shape_of(x)[3]


def _is_pointwise(unit: Fused) -> bool:
    assert unit.anchor is not None
    return all(w.taps == w.stride == 1 and not w.is_padded for w in windows_of(unit.anchor))
