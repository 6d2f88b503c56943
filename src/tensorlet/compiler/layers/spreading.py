"""A convolution with too few filters to fill a vector makes neighbouring pixels together.

They become the channels of one wider window, whose filter holds a shifted copy for each.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tensorlet.compiler.builder import Builder
from tensorlet.compiler.kernels.reductions import RequireFinite
from tensorlet.compiler.layers.reductions import add_rows
from tensorlet.compiler.native.target import Target
from tensorlet.compiler.primitives import OTHERS, primitive
from tensorlet.compiler.views import View, ceil_div
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.spec import Array
from tensorlet.core.windows import Window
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


@dataclass(frozen=True)
class SpreadFilter:
    pack: Callable[[Array], Array]
    pixels: int
    stride: int

    def __call__(self, filter: Array) -> Array:
        height, width, depth, filters = filter.shape
        wide = width + (self.pixels - 1) * self.stride
        spread = np.zeros((height, wide, depth, self.pixels, filters), filter.dtype)
        for pixel in range(self.pixels):
            start = pixel * self.stride
            spread[:, start : start + width, :, pixel] = filter
        return self.pack(spread.reshape(height, wide, depth, -1))


def require_finite(builder: Builder, pictures: View) -> None:
    """The zeros of a spread filter would pass an infinity or a NaN on to its neighbours."""
    batch, height, width, channels = pictures.shape
    rows = builder.rows(pictures, batch * height, width * channels)
    add_rows(builder, RequireFinite(), {"x": rows}, _CHECK_COST)


@primitive(OTHERS, "_MendConv2D")
def _mend(builder: Builder, op: Operation) -> View:
    """A transposed convolution also makes several pixels together, with zeros in its filter."""
    result = builder.view(op.inputs[0])
    require_finite(builder, result)
    return result
