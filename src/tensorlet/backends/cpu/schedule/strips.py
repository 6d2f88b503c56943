"""Finds strips: a window, such as a depthwise convolution, and the convolutions around it.

The images between them are the largest of such a network. Made a few rows at a time, they never
leave the cache.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import islice
from typing import TypeGuard, TypeVar

from tensorlet.backends.cpu.primitives import ELEMENTWISE
from tensorlet.backends.cpu.schedule.fusion import MAX_MEMBERS, Fused
from tensorlet.core.dataclasses import dataclass
from tensorlet.executable.target import Target
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.static import shape_of, windows_of

_Other = TypeVar("_Other")
_POOLS = frozenset({"MaxPool", "AvgPool"})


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

    def share_strips(gemm: object, window: Fused, *, gemm_is_first: bool) -> TypeGuard[Fused]:
        if not isinstance(gemm, Fused) or gemm.anchor is None or window.anchor is None:
            return False
        first, second = (gemm, window.anchor) if gemm_is_first else (window, gemm.anchor)
        is_private = second.inputs[0] is first.root and uses[first.root] == 1
        return is_private and window.anchor in _partners(gemm.anchor, target)

    found: list[Strips | Fused | _Other] = []
    for unit in units:
        last = found[-1] if found else None
        begun = Strips(None, last, None) if isinstance(last, Fused) else last
        if isinstance(unit, Fused) and share_strips(last, unit, gemm_is_first=True):
            found[-1] = Strips(last, unit, None)
        elif (
            isinstance(begun, Strips)
            and not begun.after
            and share_strips(unit, begun.window, gemm_is_first=False)
        ):
            found[-1] = Strips(begun.before, begun.window, unit)
        else:
            found.append(unit)
    return found


def is_beside_depthwise(convolution: Operation, target: Target) -> bool:
    """Whether it may share strips with one, so that direct sums serve best."""
    return any(op.type not in _POOLS for op in _partners(convolution, target))


def _partners(gemm: Operation, target: Target) -> list[Operation]:
    """The windows that make its input or read its result, where that image overflows the cache.

    They follow from the graph and not from the kernels, so chunks of a batch do not change them.
    """
    if not _is_small_gemm(gemm, target):
        return []
    x, y = gemm.inputs[0], gemm.outputs[0]
    near: list[Operation] = []
    if _overflows_cache(y, target):
        near += _beyond_elementwise(y.op, lambda op: (use.op for use in op.outputs[0].consumers))
    is_pointwise = all(w.taps == w.stride == 1 and not w.is_padded for w in windows_of(gemm))
    if is_pointwise and _overflows_cache(x, target):
        near += _beyond_elementwise(gemm, lambda op: (source.op for source in op.inputs))
    return list(filter(_is_window, near))


def _beyond_elementwise(
    start: Operation, neighbours: Callable[[Operation], Iterable[Operation]]
) -> list[Operation]:
    found = dict.fromkeys(neighbours(start))
    pending = [op for op in found if op.type in ELEMENTWISE]
    for op in islice(pending, MAX_MEMBERS):
        new = [other for other in neighbours(op) if other not in found]
        found.update(dict.fromkeys(new))
        pending += [other for other in new if other.type in ELEMENTWISE]
    return list(found)


def _overflows_cache(images: Output, target: Target) -> bool:
    size = (images.spec.size or 0) * images.dtype.size
    return size // shape_of(images)[0] > target.cache_bytes


def _is_window(op: Operation) -> bool:
    if op.type != "Conv2D":
        return op.type == "DepthwiseConv2dNative" or op.type in _POOLS
    return shape_of(op.inputs[1])[2] == 1 < shape_of(op.inputs[0])[3]


def _is_small_gemm(op: Operation, target: Target) -> bool:
    """One whose weights stay in the cache, as each strip reads them all."""
    if op.type != "Conv2D":
        return False
    x, filter = op.inputs
    is_small = (filter.spec.size or 0) * filter.dtype.size <= target.cache_bytes // 2
    return is_small and shape_of(filter)[2] == shape_of(x)[3]
