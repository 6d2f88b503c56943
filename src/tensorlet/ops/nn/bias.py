"""Adding one number to each channel."""

from typing import Any

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait
from tensorlet.ops.gradient_support import Gradients, shape_of


class PerChannel(Op):
    """An op that pairs a tensor of any rank with vectors that hold one item for each channel."""

    data_format: str = "NHWC"

    @property
    def channel_axis(self) -> int:
        return 1 if self.data_format.startswith("NC") else -1

    def other_axes(self, rank: int) -> tuple[int, ...]:
        return tuple(axis for axis in range(rank) if axis != self.channel_axis % rank)

    def spread(self, vector: Array, rank: int) -> Array:
        """`vector` in a shape that broadcasts along the channels of a tensor of this rank."""
        return vector if self.channel_axis == -1 else vector.reshape(-1, *[1] * (rank - 2))

    def spread_with_ops(self, vector: Any, rank: int) -> Any:
        return vector if self.channel_axis == -1 else raw.Reshape(vector, [-1, *[1] * (rank - 2)])

    def channel_sums(self, x: Array) -> Array:
        # A sum down the rows of a long array is not pairwise, so it needs the longer type.
        wide = np.float64 if x.dtype == np.float32 else x.dtype
        return x.sum(self.other_axes(x.ndim), dtype=wide).astype(x.dtype)


@op("BiasAdd", "BiasAddV1", traits=Trait.ROUNDS_ONCE)
class BiasAdd(PerChannel):
    def infer(self, x: Spec, bias: Spec) -> Shape:
        (length,) = bias.require_rank(1, "the bias")
        shape = x.require_min_rank(2)
        if shape is None:
            return None
        dims = list(shape)
        dims[self.channel_axis] = shapes.merge_dims(
            dims[self.channel_axis], length, "the input's channels and the length of the bias"
        )
        return tuple(dims)

    def run(self, x: Array, bias: Array) -> Array:
        return x + self.spread(bias, x.ndim)

    def gradient(self, dy: Any, y: Any, x: Any, bias: Any) -> Gradients:
        return dy, lambda: raw.BiasAddGrad(dy, data_format=self.data_format)

    def decompose(self, x: Any, bias: Any) -> Any:
        return x + self.spread_with_ops(bias, x.spec.rank)


@op("BiasAddGrad", traits=Trait.BULK)
class BiasAddGrad(PerChannel):
    widens = True

    def infer(self, dy: Spec) -> Shape:
        dy.require_min_rank(2)
        return (dy.dim(self.channel_axis),)

    def run(self, dy: Array) -> Array:
        return self.channel_sums(dy)

    def gradient(self, d_sums: Any, sums: Any, dy: Any) -> Gradients:
        if self.channel_axis == -1:
            return (raw.BroadcastTo(d_sums, shape_of(dy)),)
        return (raw.BiasAdd(raw.ZerosLike(dy), d_sums, data_format=self.data_format),)

    def decompose(self, dy: Any) -> Any:
        return raw.Sum(dy, self.other_axes(dy.spec.rank))
