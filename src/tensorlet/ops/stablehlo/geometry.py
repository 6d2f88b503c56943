"""How a window slides along one axis, in a convolution or a windowed reduction."""

from dataclasses import dataclass

from tensorlet.core.properties import cached_property
from tensorlet.ops.stablehlo.dims import Dim, is_at_most, larger

MOST_UNROLLED_TAPS = 4096


@dataclass(frozen=True)
class Slide:
    length: Dim
    taps: Dim
    low: Dim = 0
    high: Dim = 0
    stride: int = 1
    dilation: int = 1
    spread: int = 1
    """The dilation of the input."""

    @property
    def span(self) -> Dim:
        return (self.taps - 1) * self.dilation + 1

    @cached_property
    def padded_length(self) -> Dim:
        inner = self.length if self.spread == 1 else larger((self.length - 1) * self.spread + 1, 0)
        return self.low + inner + self.high

    @cached_property
    def count(self) -> Dim:
        """Of the windows."""
        if self.taps == 0 and self.padded_length == 0:
            return 0
        return larger((self.padded_length - self.span + self.stride) // self.stride, 0)

    @property
    def is_plain(self) -> bool:
        """Whether TensorFlow's ops can take its padding."""
        return self.spread == 1 and all(
            isinstance(n, int) and n >= 0 for n in (self.low, self.high)
        )

    @property
    def is_trivial(self) -> bool:
        return (self.taps, self.low, self.high, self.stride, self.spread) == (1, 0, 0, 1, 1)

    @property
    def has_no_empty_window(self) -> bool:
        """Whether that is sure."""
        is_near = all(is_at_most(margin + 1, self.taps) for margin in (self.low, self.high))
        return is_near and self.dilation == self.spread == 1

    def on_padded(self) -> "Slide":
        """The same windows, over an input that holds its padding and its gaps."""
        return Slide(self.padded_length, self.taps, 0, 0, self.stride, self.dilation)
