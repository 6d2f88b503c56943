"""Ops that reverse or rotate the items along axes."""

from typing import Any

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait
from tensorlet.ops.array.support import check_indices, vector_items
from tensorlet.ops.gradient_support import Gradients


def _flipped(x: Any, flags: Any) -> Any:
    return x[(*(slice(None, None, -1 if flag else 1) for flag in flags), ...)]


@op("Reverse")
class Reverse(Op):
    def infer(self, x: Spec, flags: Spec) -> Shape:
        vector_items(flags, x.rank, "dims")
        return x.shape

    def run(self, x: Array, flags: Array) -> Array:
        return _flipped(x, flags)

    def gradient(self, dy: Any, y: Any, x: Any, flags: Any) -> Gradients:
        return raw.Reverse(dy, flags), None

    def decompose(self, x: Any, flags: Any) -> Any:
        return None if flags.spec.value is None else _flipped(x, flags.spec.value)


def _flags(axes: Array, rank: int) -> list[bool]:
    named = {shapes.checked_axis(axis, rank) for axis in axes} if rank else set()
    if rank and len(named) < len(axes):
        raise InvalidArgumentError(f"an axis is named twice in {axes.tolist()}")
    return [axis in named for axis in range(rank)]


@op("ReverseV2", traits=Trait.SELECTING)
class ReverseV2(Op):
    def infer(self, x: Spec, axes: Spec) -> Shape:
        axes.require_rank(1, "axis")
        if x.rank is not None and axes.value is not None:
            _flags(axes.value, x.rank)
        return x.shape

    def run(self, x: Array, axes: Array) -> Array:
        return _flipped(x, _flags(axes, x.ndim))

    def gradient(self, dy: Any, y: Any, x: Any, axes: Any) -> Gradients:
        return raw.ReverseV2(dy, axes), None

    def decompose(self, x: Any, axes: Any) -> Any:
        value = axes.spec.value
        return None if value is None else _flipped(x, _flags(value, x.spec.rank))


@op("ReverseSequence")
class ReverseSequence(Op):
    seq_dim: int
    batch_dim: int

    def __post_init__(self) -> None:
        if self.seq_dim == self.batch_dim or min(self.seq_dim, self.batch_dim) < 0:
            raise InvalidArgumentError(
                "seq_dim and batch_dim must be two axes, counted from the front, "
                f"but are {self.seq_dim} and {self.batch_dim}"
            )

    def infer(self, x: Spec, lengths: Spec) -> Shape:
        (count,) = lengths.require_rank(1, "seq_lengths")
        x.require_min_rank(1 + max(self.seq_dim, self.batch_dim))
        shapes.merge_dims(x.dim(self.batch_dim), count, "the batch size and the number of lengths")
        return x.shape

    def run(self, x: Array, lengths: Array) -> Array:
        axes = (self.batch_dim, self.seq_dim)
        sequences = np.moveaxis(x, axes, (0, 1))
        check_indices(lengths, sequences.shape[1] + 1, "seq_lengths")
        steps, ends = np.arange(sequences.shape[1]), lengths[:, None]
        sources = np.where(steps < ends, ends - 1 - steps, steps)
        return np.moveaxis(sequences[np.arange(len(lengths))[:, None], sources], (0, 1), axes)

    def gradient(self, dy: Any, y: Any, x: Any, lengths: Any) -> Gradients:
        dx = raw.ReverseSequence(dy, lengths, seq_dim=self.seq_dim, batch_dim=self.batch_dim)
        return dx, None


@op("Roll")
class Roll(Op):
    def infer(self, x: Spec, shifts: Spec, axes: Spec) -> Shape:
        shape = shapes.merge(shifts.shape, axes.shape, "the shapes of shift and axis")
        if shape is not None and len(shape) > 1:
            raise InvalidArgumentError(
                f"shift and axis must be scalars or vectors, not of shape {shapes.describe(shape)}"
            )
        for axis in axes.items() or ():
            if axis is not None:
                x.dim(axis)
        return x.require_min_rank(1)

    def run(self, x: Array, shifts: Array, axes: Array) -> Array:
        return np.roll(x, shifts.ravel().tolist(), axes.ravel().tolist()) if axes.size else x

    def gradient(self, dy: Any, y: Any, x: Any, shifts: Any, axes: Any) -> Gradients:
        return raw.Roll(dy, -shifts, axes), None, None

    def decompose(self, x: Any, shifts: Any, axes: Any) -> Any:
        if shifts.spec.value is None or axes.spec.value is None or not x.spec.size:
            return None
        for shift, axis in zip(shifts.spec.items(), axes.spec.items()):
            length = x.spec.dim(axis)
            if moved := shift % length:
                head, tail = raw.SplitV(x, [length - moved, moved], axis, num_split=2)
                x = raw.ConcatV2([tail, head], axis)
        return x
