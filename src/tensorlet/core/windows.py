"""Where the windows of a convolution or a pool fall along one axis."""

from collections.abc import Iterator
from typing import NamedTuple, Self

from tensorlet.core.dataclasses import dataclass
from tensorlet.core.errors import InvalidArgumentError


class Overlap(NamedTuple):
    """The outputs for which one tap lands inside the input, and the inputs that it lands on."""

    tap: int
    outputs: slice
    inputs: slice


@dataclass(frozen=True)
class Window:
    """Tap `t` of output `o` reads position `o * stride + t * dilation - before` of the input."""

    length: int
    """Of the input, without padding."""
    taps: int
    stride: int
    dilation: int
    before: int
    after: int
    output: int
    """The number of windows."""

    @classmethod
    def of(
        cls,
        length: int,
        taps: int,
        stride: int = 1,
        dilation: int = 1,
        padding: str = "VALID",
        explicit: tuple[int, int] = (0, 0),
    ) -> Self:
        """The windows under SAME, VALID or EXPLICIT padding; only the last reads `explicit`."""
        if stride < 1 or dilation < 1:
            raise InvalidArgumentError(
                f"the stride and the dilation must be positive, but are {stride} and {dilation}"
            )
        span = (taps - 1) * dilation + 1
        if padding == "SAME":
            output = -(-length // stride)
            missing = max((output - 1) * stride + span - length, 0)
            return cls(length, taps, stride, dilation, missing // 2, (missing + 1) // 2, output)
        before, after = explicit if padding == "EXPLICIT" else (0, 0)
        room = before + length + after - span
        # TensorFlow divides towards zero, so a window that nearly fits gives an empty result.
        if room <= -2 * stride:
            raise InvalidArgumentError(
                f"a window of {span} does not fit in a padded length of {before + length + after}"
            )
        return cls(length, taps, stride, dilation, before, after, max(room // stride + 1, 0))

    @property
    def span(self) -> int:
        """The distance from the first tap to the last, both included."""
        return (self.taps - 1) * self.dilation + 1

    @property
    def is_padded(self) -> bool:
        return self.before > 0 or self.after > 0

    @property
    def tiles_input(self) -> bool:
        """Whether each input falls in exactly one window, and no window in the padding."""
        is_dense = self.taps == self.stride == self.span
        return is_dense and not self.is_padded and self.output * self.taps == self.length

    def inputs_of(self, outputs: range) -> range:
        """The positions inside the input that these neighbouring windows lie over."""
        start = outputs.start * self.stride - self.before
        stop = outputs[-1] * self.stride - self.before + self.span
        return range(min(max(start, 0), self.length), min(max(stop, 0), self.length))

    def overlaps(self) -> Iterator[Overlap]:
        """One for each tap that ever lands inside the input, in order."""
        last_start = (self.output - 1) * self.stride - self.before
        first_tap = max(-(last_start // self.dilation), 0)
        last_tap = min((self.length - 1 + self.before) // self.dilation, self.taps - 1)
        for tap in range(first_tap, last_tap + 1):
            offset = tap * self.dilation - self.before
            first = max(-(offset // self.stride), 0)
            last = min((self.length - 1 - offset) // self.stride, self.output - 1)
            if first <= last:
                start, stop = first * self.stride + offset, last * self.stride + offset + 1
                yield Overlap(tap, slice(first, last + 1), slice(start, stop, self.stride))
