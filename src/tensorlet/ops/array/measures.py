"""Ops that report shapes, and ops that compute on them."""

from itertools import accumulate
from typing import Any

import numpy as np

from tensorlet.core import dtypes, shapes
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.ops.array.support import check_indices


def _shape_spec(x: Spec, dtype: DType) -> Spec:
    return Spec(dtype, (None,)) if x.shape is None else Spec.of_items(dtype, x.shape)


@op("Shape")
class ShapeOf(Op):
    out_type: DType
    differentiable = False

    def infer(self, x: Spec) -> Spec:
        return _shape_spec(x, self.out_type)

    def run(self, x: Array) -> Any:
        return x.shape


@op("ShapeN")
class ShapeN(Op):
    out_type: DType
    differentiable = False

    def infer(self, xs: list[Spec]) -> list[Spec]:
        return [_shape_spec(x, self.out_type) for x in xs]

    def run(self, xs: list[Array]) -> list[Any]:
        return [x.shape for x in xs]


@op("Size")
class Size(Op):
    out_type: DType
    differentiable = False

    def infer(self, x: Spec) -> Spec:
        return Spec.of_items(self.out_type, [x.size], scalar=True)

    def run(self, x: Array) -> int:
        return x.size


@op("Rank")
class Rank(Op):
    differentiable = False

    def infer(self, x: Spec) -> Spec:
        return Spec.of_items(dtypes.int32, [x.rank], scalar=True)

    def run(self, x: Array) -> int:
        return x.ndim


@op("BroadcastArgs")
class BroadcastArgs(Op):
    def infer(self, a: Spec, b: Spec) -> Shape | Spec:
        a.require_rank(1, "s0")
        b.require_rank(1, "s1")
        dims = shapes.broadcast(a.items(), b.items())  # TensorFlow lets a length be negative.
        return (None,) if dims is None else Spec.of_items(a.dtype, dims)

    def run(self, a: Array, b: Array) -> Shape:
        return shapes.broadcast(tuple(a.tolist()), tuple(b.tolist()))


@op("BroadcastGradientArgs")
class BroadcastGradientArgs(Op):
    differentiable = False
    has_small_result = True

    def infer(self, a: Spec, b: Spec) -> list[Shape]:
        shapes.broadcast(a.as_shape("s0"), b.as_shape("s1"))
        return [(None,), (None,)]

    def run(self, a: Array, b: Array) -> list[Any]:
        if np.array_equal(a, b):
            return [(), ()]
        rank = max(len(a), len(b))
        padded = ([1] * (rank - len(dims)) + dims.tolist() for dims in (a, b))
        return [[axis for axis, dim in enumerate(dims) if dim == 1] for dims in padded]


@op("ConcatOffset")
class ConcatOffset(Op):
    differentiable = False

    def infer(self, axis: Spec, sizes: list[Spec]) -> list[Shape]:
        axis.require_rank(0, "concat_dim")
        shape: Shape = (None,)
        for size in sizes:
            shape = shapes.merge(shape, size.require_rank(1, "each shape"), "the shapes' lengths")
        return [shape] * len(sizes)

    def run(self, axis: Array, sizes: list[Array]) -> list[Array]:
        table = np.stack(sizes)
        joined = shapes.checked_axis(axis, table.shape[1], "concat_dim")
        others = np.delete(table, joined, axis=1)
        if (others != others[0]).any():
            raise InvalidArgumentError(
                f"the shapes may differ only on axis {joined}, but are {table.tolist()}"
            )
        offsets = np.zeros_like(table)
        offsets[1:, joined] = np.cumsum(table[:-1, joined])
        return list(offsets)


@op("UnravelIndex")
class UnravelIndex(Op):
    def infer(self, indices: Spec, dims: Spec) -> Shape:
        (rank,) = dims.require_rank(1, "dims")
        if indices.shape is None:
            return None
        if len(indices.shape) > 1 or indices.size == 0:
            found = shapes.describe(indices.shape)
            raise InvalidArgumentError(
                f"indices must be a scalar or a vector with items, but has shape {found}"
            )
        return (rank, *indices.shape)

    def run(self, indices: Array, dims: Array) -> Any:
        lengths = dims.tolist()
        # Each product stops at the limit, or a long list would make ever longer numbers.
        limit = int(np.iinfo(dims.dtype).max)
        *strides, size = accumulate(
            lengths[::-1], lambda a, b: min(a * max(b, 0), limit + 1), initial=1
        )
        if not lengths or min(lengths) <= 0 or size > limit:
            raise InvalidArgumentError(
                f"dims must be positive, with a product that fits {dims.dtype}, but is {dims}"
            )
        check_indices(np.maximum(indices, 0), size)
        # The remainder and the quotient round toward zero, which shows on negative indices.
        sign, distance = np.sign(indices), np.abs(indices)
        return [sign * (distance // stride % dim) for stride, dim in zip(strides[::-1], lengths)]


class _DataFormat(Op):
    src_format: bytes
    dst_format: bytes

    def __post_init__(self) -> None:
        source, target = self.src_format, self.dst_format
        if len(source) not in (4, 5) or sorted(source) != sorted(target):
            raise InvalidArgumentError(
                "the formats must be two orders of the same 4 or 5 letters, but are "
                f"{source.decode(errors='replace')!r} and {target.decode(errors='replace')!r}"
            )


@op("DataFormatDimMap")
class DataFormatDimMap(_DataFormat):
    def infer(self, x: Spec) -> Shape:
        return x.shape

    def run(self, x: Array) -> Array:
        places = np.array([self.dst_format.index(letter) for letter in self.src_format])
        return places[x % len(places)]


@op("DataFormatVecPermute")
class DataFormatVecPermute(_DataFormat):
    def infer(self, x: Spec) -> Shape:
        rank = len(self.src_format)
        allowed = [(length, *pair) for length in (rank, rank - 2) for pair in ((), (2,))]
        if not any(shapes.are_compatible(x.shape, shape) for shape in allowed):
            raise InvalidArgumentError(
                f"the input must be {rank} or {rank - 2} items or pairs, "
                f"but has shape {shapes.describe(x.shape)}"
            )
        return x.shape

    def run(self, x: Array) -> Array:
        source, target = list(self.src_format), list(self.dst_format)
        if len(x) < len(source):
            spatial = b"DHW"[-len(x) :]
            source, target = ([c for c in letters if c in spatial] for letters in (source, target))
            if len(source) != len(x):
                raise InvalidArgumentError(f"the formats must hold the letters {spatial.decode()}")
        return x[[source.index(letter) for letter in target]]
