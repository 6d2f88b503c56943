"""Ops that put a border around a tensor."""

from typing import Any

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Dim, Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait
from tensorlet.ops.array.support import add_dims, known, shape_vector, zeros
from tensorlet.ops.gradient_support import Gradients


def margins_of(paddings: Spec, rank: Dim, what: str = "paddings") -> list[tuple[Dim, Dim]] | None:
    """What goes before and after each of `rank` axes; None if the rank is unknown."""
    rows, _ = dims = paddings.require_rank(2, what)
    if not shapes.are_compatible(dims, (rank, 2)):
        wanted, found = shapes.describe((rank, 2)), shapes.describe(dims)
        raise InvalidArgumentError(f"{what} must have shape {wanted}, but has shape {found}")
    if paddings.value is None:
        unknown = shapes.unknown(rows if rank is None else rank)
        return None if unknown is None else [(None, None)] * len(unknown)
    if (paddings.value < 0).any():
        raise InvalidArgumentError(f"{what} must not be negative: {paddings.value.tolist()}")
    return [(before, after) for before, after in paddings.value.tolist()]


def _padded_shape(x: Spec, paddings: Spec) -> Shape:
    margins = margins_of(paddings, x.rank)
    if margins is None:
        return None
    return tuple(add_dims(dim, *pair) for dim, pair in zip(x.require_rank(len(margins)), margins))


def pad(x: Array, margins: list[Any], fill: Array | None = None) -> Array:
    """`x` in a border of `fill`, or of zeros."""
    if not any(map(any, margins)):
        return x
    shape = [dim + before + after for dim, (before, after) in zip(x.shape, margins)]
    y = zeros(shape, x.dtype) if fill is None else np.full(shape, fill, x.dtype)
    y[tuple(slice(before, before + dim) for dim, (before, _) in zip(x.shape, margins))] = x
    return y


def _interior(dy: Any, x: Any, paddings: Any) -> Any:
    return raw.Slice(dy, known(paddings)[:, 0], shape_vector(x, paddings.dtype))


@op("Pad", traits=Trait.SELECTING)
class Pad(Op):
    def infer(self, x: Spec, paddings: Spec) -> Shape:
        return _padded_shape(x, paddings)

    def run(self, x: Array, paddings: Array) -> Array:
        return pad(x, paddings.tolist())

    def gradient(self, dy: Any, y: Any, x: Any, paddings: Any) -> Gradients:
        return _interior(dy, x, paddings), None

    def decompose(self, x: Any, paddings: Any) -> Any:
        return raw.PadV2(x, paddings, zeros((), x.dtype.dtype))


@op("PadV2", traits=Trait.BATCHED | Trait.SELECTING)
class PadV2(Op):
    def infer(self, x: Spec, paddings: Spec, fill: Spec) -> Shape:
        fill.require_rank(0, "constant_values")
        return _padded_shape(x, paddings)

    def run(self, x: Array, paddings: Array, fill: Array) -> Array:
        return pad(x, paddings.tolist(), fill)

    def gradient(self, dy: Any, y: Any, x: Any, paddings: Any, fill: Any) -> Gradients:
        # TensorFlow gives the border's value no gradient.
        return _interior(dy, x, paddings), None, None


class _Mirror(Op):
    mode: str

    @property
    def skipped(self) -> int:
        """How many items at an edge stay out of the mirror image."""
        return int(self.mode == "REFLECT")

    def check_margins(self, dim: Dim, margins: tuple[Dim, Dim]) -> None:
        widest = max(margin or 0 for margin in margins)
        if dim is not None and widest > dim - self.skipped:
            raise InvalidArgumentError(
                f"paddings {list(margins)} are too wide for {self.mode} on an axis of length {dim}"
            )


@op("MirrorPad", traits=Trait.SELECTING)
class MirrorPad(_Mirror):
    def infer(self, x: Spec, paddings: Spec) -> Shape:
        for dim, margins in zip(x.shape or (), margins_of(paddings, x.rank) or ()):
            self.check_margins(dim, margins)
        return _padded_shape(x, paddings)

    def run(self, x: Array, paddings: Array) -> Array:
        if not paddings.any():
            return x
        return np.pad(x, paddings, "reflect" if self.skipped else "symmetric")

    def gradient(self, dy: Any, y: Any, x: Any, paddings: Any) -> Gradients:
        return raw.MirrorPadGrad(dy, paddings, mode=self.mode), None

    def decompose(self, x: Any, paddings: Any) -> Any:
        if paddings.spec.value is None:
            return None
        for axis, (before, after) in enumerate(paddings.spec.value.tolist()):
            leading = (slice(None),) * axis
            last = x.spec.shape[axis] - 1 - self.skipped
            pieces = [x]
            if before:
                pieces.insert(0, x[(*leading, _downward(before - 1 + self.skipped, before))])
            if after:
                pieces.append(x[(*leading, _downward(last, after))])
            if len(pieces) > 1:
                x = raw.ConcatV2(pieces, axis)
        return x


def _downward(start: int, count: int) -> slice:
    return slice(start, start - count if start >= count else None, -1)


@op("MirrorPadGrad")
class MirrorPadGrad(_Mirror):
    def infer(self, dy: Spec, paddings: Spec) -> Shape:
        margins = margins_of(paddings, dy.rank)
        if margins is None:
            return None
        dims = []
        for dim, pair in zip(dy.require_rank(len(margins)), margins):
            border = add_dims(*pair)
            dims.append(None if dim is None or border is None else dim - border)
            self.check_margins(dims[-1], pair)
        return tuple(dims)

    def run(self, dy: Array, paddings: Array) -> Array:
        edge = self.skipped
        for axis, (before, after) in enumerate(paddings.tolist()):
            if before or after:
                outer = np.moveaxis(dy, axis, 0)
                end = len(outer) - after
                inner = outer[before:end].copy(order="K")
                inner[edge : edge + before] += outer[:before][::-1]
                inner[::-1][edge : edge + after] += outer[end:]
                dy = np.moveaxis(inner, 0, axis)
        return dy

    def gradient(self, ddx: Any, dx: Any, dy: Any, paddings: Any) -> Gradients:
        return raw.MirrorPad(ddx, paddings, mode=self.mode), None
