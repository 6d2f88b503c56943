"""Pixels that are mixed from others at places which a table or a box gives."""

from typing import NamedTuple

from tensorlet.backends.cpu.codegen.emitter import Emitter
from tensorlet.backends.cpu.codegen.values import Pointer, Span, Value, at_most, select
from tensorlet.core import dtypes
from tensorlet.core.dataclasses import dataclass
from tensorlet.executable.driver import FaultCode


@dataclass(frozen=True)
class Resample:
    """out[o, i] sums weights[t] * x[o, sources[t]], for t from starts[i] up to the next start."""

    width: int | None
    """The length of a short row; None if it is an argument."""
    is_linear: bool = False
    """Whether each result has two sources, and goes its first weight from one to the other."""

    parameters = (
        *("x", "x_stride", "width", "starts", "sources", "weights", "count"),
        *("out", "out_stride", "outer"),
    )

    def emit(self, k: Emitter) -> None:
        width = self.width or k.integer("width")
        starts, sources = (k.pointer(name, dtypes.int64) for name in ("starts", "sources"))
        weights = k.pointer("weights", dtypes.float32)
        with (
            k.loop(k.integer("outer"), runs_once=True) as outer,
            k.loop(k.integer("count"), runs_once=True) as place,
        ):
            x = k.pointer("x", dtypes.float32) + outer * k.integer("x_stride")
            out = k.pointer("out", dtypes.float32) + outer * k.integer("out_stride") + place * width
            first, stop = starts[place], starts[place + 1]

            def mix(at: Value, span: Span) -> None:
                total = k.variable(k.constant(0, dtypes.float32, span.lanes))
                with k.loop(stop, start=first) as tap:
                    item = (x + sources[tap] * width + at).load(span)
                    total.set(total.get() + item * weights[tap])
                (out + at).store(total.get(), span)

            def interpolate(at: Value, span: Span) -> None:
                low, high = ((end + at).load(span) for end in ends)
                (out + at).store(_mix(low, high, fraction), span)

            if self.is_linear:
                ends, fraction = [x + sources[first + i] * width for i in (0, 1)], weights[first]
            k.sweep(width, interpolate if self.is_linear else mix, together=4)


@dataclass(frozen=True)
class Bilinear:
    """A resize of pixels that fill vectors, in one pass over the result.

    Rows are numbered through all images. For each row and each column of one, the tables have the
    offsets of two sources, and a fraction.
    """

    parameters = (
        *(
            "x",
            "x_stride",
            "channels",
            "first_row",
            "rows",
            "height",
            "row_sources",
            "row_fractions",
        ),
        *("columns", "column_sources", "column_fractions", "out"),
    )

    def emit(self, k: Emitter) -> None:
        channels, columns = k.integer("channels"), k.integer("columns")

        def ends(axis: str, index: Value) -> tuple[list[Value], Value]:
            sources = k.pointer(f"{axis}_sources", dtypes.int64) + index * 2
            return [sources[0], sources[1]], k.pointer(f"{axis}_fractions", dtypes.float32)[index]

        with k.loop(k.integer("rows"), runs_once=True) as row:
            number, height = row + k.integer("first_row"), k.integer("height")
            image = k.pointer("x", dtypes.float32) + number // height * k.integer("x_stride")
            lines, down = ends("row", number % height)
            with k.loop(columns, runs_once=True) as column:
                sides, across = ends("column", column)
                out = k.pointer("out", dtypes.float32) + (row * columns + column) * channels

                def blend(at: Value, span: Span) -> None:
                    x = image + at
                    top, bottom = (
                        _mix(
                            (x + line + sides[0]).load(span),
                            (x + line + sides[1]).load(span),
                            across,
                        )
                        for line in lines
                    )
                    (out + at).store(_mix(top, bottom, down), span)

                k.sweep(channels, blend)


class _Sample(NamedTuple):
    low: Value
    high: Value
    fraction: Value
    is_inside: Value


def _sample(start: Value, stop: Value, length: Value, size: Value, index: Value) -> _Sample:
    """In the reference kernel's order, since the rounding decides what lies outside."""
    last, steps, taken = (n.cast(dtypes.float32) for n in (length - 1, size - 1, index))
    spaced = start * last + taken * ((stop - start) * last / steps)
    position = select(size > 1, spaced, (start + stop) * 0.5 * last)
    is_inside = (position >= 0) & (position <= last)
    position = select(is_inside, position, 0)
    low, high = (
        at_most(position.intrinsic(name).cast(dtypes.int64), length - 1)
        for name in ("floor", "ceil")
    )
    return _Sample(low, high, position - position.intrinsic("floor"), is_inside)


def _mix(low: Value, high: Value, fraction: Value) -> Value:
    return low + (high - low) * fraction


@dataclass(frozen=True)
class Crop:
    """Bilinear crops, for `rows` rows from `first_row`, which are numbered through all boxes.

    A corner that is not finite, or an image that does not exist, sets `fault`.
    """

    channels: int | None
    """If they are few; else they are an argument."""

    parameters = (
        *("images", "image_count", "height", "width", "channels", "boxes", "box_indices", "filler"),
        *("first_row", "rows", "crop_height", "crop_width", "out", "fault"),
    )

    def emit(self, k: Emitter) -> None:
        channels = self.channels or k.integer("channels")
        height, width = k.integer("height"), k.integer("width")
        crop_height, crop_width = k.integer("crop_height"), k.integer("crop_width")
        filler = k.pointer("filler", dtypes.float32).load()
        with k.loop(k.integer("rows"), runs_once=True) as row:
            number = row + k.integer("first_row")
            box, line = number // crop_height, number % crop_height
            corners = [k.pointer("boxes", dtypes.float32)[box * 4 + side] for side in range(4)]
            top, left, bottom, right = corners
            index = k.pointer("box_indices", dtypes.int32)[box].cast(dtypes.int64)
            is_valid = (index >= 0) & (index < k.integer("image_count"))
            for corner in corners:
                is_valid = is_valid & (corner - corner).equals(0)
            with k.when(~is_valid):
                k.pointer("fault", dtypes.int64)[0] = FaultCode.CHECK
            down = _sample(top, bottom, height, crop_height, line)
            images = k.pointer("images", dtypes.float32)
            lines = [images + (index * height + y) * width * channels for y in down[:2]]
            with k.loop(crop_width, runs_once=True) as column:
                out = k.pointer("out", dtypes.float32) + (row * crop_width + column) * channels
                across = _sample(left, right, width, crop_width, column)
                is_read = is_valid & down.is_inside & across.is_inside

                def blend(at: Value, span: Span) -> None:
                    def along(line: Pointer) -> Value:
                        low, high = ((line + x * channels + at).load(span) for x in across[:2])
                        return _mix(low, high, across.fraction)

                    (out + at).store(_mix(along(lines[0]), along(lines[1]), down.fraction), span)

                with k.when(is_read):
                    k.sweep(channels, blend)
                with k.when(~is_read):
                    k.sweep(
                        channels, lambda at, span: (out + at).store(filler.splat(span.lanes), span)
                    )
