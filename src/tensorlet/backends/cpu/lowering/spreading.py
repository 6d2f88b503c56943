"""A convolution with too few filters to fill a vector makes neighbouring pixels together.

They become the channels of one wider window, whose filter holds a shifted copy for each.
"""

from dataclasses import replace

from tensorlet.backends.cpu.builder import Builder
from tensorlet.backends.cpu.kernels.reductions import FlagUnlessFinite
from tensorlet.backends.cpu.lowering.reductions import add_rows
from tensorlet.backends.cpu.primitives import OTHERS, primitive
from tensorlet.backends.cpu.views import View
from tensorlet.core.windows import Window
from tensorlet.executable.layouts import ceil_div
from tensorlet.executable.target import Target
from tensorlet.graph.operation import Operation

_LONE_VECTOR_COST = 1.2
"""A tile that is one vector wide loads an input for every multiply-add."""
_WORTHWHILE_SHARE = 0.75
_CHECK_COST = 3


def pixels_at_once(target: Target, across: Window, filters: int) -> int:
    """How many pixels of a row are best made together; 1 for the plain way."""

    def cost(pixels: int) -> float:
        vectors = max(ceil_div(pixels * filters, target.lanes), _LONE_VECTOR_COST)
        return spread_window(across, pixels).taps * vectors / pixels

    most = 2 * target.lanes // filters if across.dilation == 1 else 1
    best = min((n for n in range(1, most + 1) if across.output % n == 0), key=cost, default=1)
    return best if cost(best) <= _WORTHWHILE_SHARE * cost(1) else 1


def spread_window(across: Window, pixels: int) -> Window:
    return replace(
        across,
        taps=across.taps + (pixels - 1) * across.stride,
        stride=across.stride * pixels,
        output=across.output // pixels,
    )


def flag_unless_finite(builder: Builder, images: View, flag: View) -> None:
    batch, height, width, channels = images.shape
    rows = builder.rows(images, batch * height, width * channels)
    add_rows(builder, FlagUnlessFinite(), {"x": rows}, _CHECK_COST, flag=flag)


@primitive(OTHERS, "_MendConv2D")
def _mend(builder: Builder, op: Operation) -> View:
    """A transposed convolution also makes several pixels together, with zeros in its filter."""
    result = builder.view(op.inputs[0])
    builder.may_meet_unusual_data = True
    flag_unless_finite(builder, result, builder.fault)
    return result
