"""Ops that trade blocks of space for depth or for batch."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Dims, Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait
from tensorlet.ops.array.padding import margins_of, pad
from tensorlet.ops.array.support import add_dims, divide_dim, multiply_dims
from tensorlet.ops.gradient_support import Gradients

Shuffle = tuple[Sequence[int], Sequence[int], Sequence[int]]
"""A shape that splits the axes, an order for the parts, and a shape that merges them again."""


def _shuffle_array(x: Array, shuffle: Shuffle) -> Array:
    split, order, merged = shuffle
    parts = x.reshape(split)
    if order[-1] == len(order) - 1 and x.size and x.flags.c_contiguous and not x.dtype.hasobject:
        # NumPy moves a short row far more quickly as one record.
        records = parts.view(f"V{split[-1] * x.itemsize}").transpose(order)
        return records.reshape(-1).view(x.dtype).reshape(merged)
    return parts.transpose(order).reshape(merged)


def _shuffle_tensor(x: Any, shuffle: Shuffle) -> Any:
    split, order, merged = shuffle
    return raw.Reshape(raw.Transpose(raw.Reshape(x, split), order), merged)


class _DepthBlocks(Op):
    """In the layouts, y and x run within a block, and v over four adjacent channels."""

    block_size: int
    data_format: str

    inverse: ClassVar[str]
    DEEP: ClassVar = {"NHWC": "n h w yxc", "NCHW": "n yxc h w", "NCHW_VECT_C": "n yxc h w v"}
    WIDE: ClassVar = {"NHWC": "n hy wx c", "NCHW": "n c hy wx", "NCHW_VECT_C": "n c hy wx v"}
    layouts: ClassVar[tuple[dict[str, str], dict[str, str]]]

    def _shuffle(self, dims: Dims) -> Any:
        source, target = (layouts[self.data_format].split() for layouts in self.layouts)
        lengths: dict[str, Any] = {"y": self.block_size, "x": self.block_size}
        for axis, (letters, dim) in enumerate(zip(source, dims)):
            free = letters.strip("yx")
            block = self.block_size ** (len(letters) - 1)
            lengths[free] = divide_dim(dim, block, f"the length of axis {axis}")
        parts = "".join(source)
        return (
            [lengths[letter] for letter in parts],
            [parts.index(letter) for letter in "".join(target)],
            tuple(multiply_dims(*(lengths[letter] for letter in letters)) for letters in target),
        )

    def infer(self, x: Spec) -> Shape:
        return self._shuffle(x.require_rank(5 if self.data_format == "NCHW_VECT_C" else 4))[2]

    def run(self, x: Array) -> Array:
        return _shuffle_array(x, self._shuffle(x.shape))

    def gradient(self, dy: Any, y: Any, x: Any) -> Gradients:
        undo = getattr(raw, self.inverse)
        return (undo(dy, block_size=self.block_size, data_format=self.data_format),)

    def decompose(self, x: Any) -> Any:
        return _shuffle_tensor(x, self._shuffle(x.spec.shape))


@op("DepthToSpace", traits=Trait.SELECTING)
class DepthToSpace(_DepthBlocks):
    inverse = "SpaceToDepth"
    layouts = (_DepthBlocks.DEEP, _DepthBlocks.WIDE)


@op("SpaceToDepth", traits=Trait.SELECTING)
class SpaceToDepth(_DepthBlocks):
    inverse = "DepthToSpace"
    layouts = (_DepthBlocks.WIDE, _DepthBlocks.DEEP)


def _blocks_and_margins(x: Spec, block_shape: Spec, margins: Spec, what: str) -> Any:
    """The block's lengths and each one's margins, or None if their number is unknown."""
    (count,) = block_shape.require_rank(1, "block_shape")
    pairs = margins_of(margins, count, what)
    if pairs is None:
        return None
    blocks = block_shape.items() or (None,) * len(pairs)
    if any(block is not None and block < 1 for block in blocks):
        raise InvalidArgumentError(f"block_shape must be positive: {shapes.describe(blocks)}")
    x.require_min_rank(1 + len(pairs))
    return blocks, pairs


def _to_batch(dims: Sequence[int], blocks: Sequence[int]) -> Shuffle:
    count = len(blocks)
    batch, rest = dims[0], dims[1 + count :]
    grid = [dim // block for dim, block in zip(dims[1:], blocks)]
    split = [batch, *(n for pair in zip(grid, blocks) for n in pair), math.prod(rest)]
    order = [*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count + 2, 2)]
    return split, order, [batch * math.prod(blocks), *grid, *rest]


def _to_space(dims: Sequence[int], blocks: Sequence[int]) -> Shuffle:
    count = len(blocks)
    batch, grid, rest = dims[0] // math.prod(blocks), dims[1 : 1 + count], dims[1 + count :]
    split = [*blocks, batch, *grid, math.prod(rest)]
    order = [count, *(n for i in range(count) for n in (count + 1 + i, i)), 2 * count + 1]
    return split, order, [batch, *(dim * block for dim, block in zip(grid, blocks)), *rest]


def _all_margins(rank: int, spatial: Array) -> list[Any]:
    return [(0, 0), *spatial.tolist(), *[(0, 0)] * (rank - 1 - len(spatial))]


@op("SpaceToBatchND", traits=Trait.SELECTING)
class SpaceToBatchND(Op):
    def infer(self, x: Spec, block_shape: Spec, paddings: Spec) -> Shape:
        found = _blocks_and_margins(x, block_shape, paddings, "paddings")
        if found is None or x.shape is None:
            return shapes.unknown(x.rank)
        blocks, margins = found
        grid = [
            divide_dim(add_dims(dim, *pair), block, f"the padded length of axis {axis}")
            for axis, (dim, pair, block) in enumerate(zip(x.shape[1:], margins, blocks), 1)
        ]
        return (multiply_dims(x.shape[0], *blocks), *grid, *x.shape[1 + len(blocks) :])

    def run(self, x: Array, block_shape: Array, paddings: Array) -> Array:
        padded = pad(x, _all_margins(x.ndim, paddings))
        return _shuffle_array(padded, _to_batch(padded.shape, block_shape.tolist()))

    def gradient(self, dy: Any, y: Any, x: Any, block_shape: Any, paddings: Any) -> Gradients:
        return raw.BatchToSpaceND(dy, block_shape, paddings), None, None

    def decompose(self, x: Any, block_shape: Any, paddings: Any) -> Any:
        if block_shape.spec.value is None or paddings.spec.value is None:
            return None
        padded = raw.Pad(x, _all_margins(x.spec.rank, paddings.spec.value))
        return _shuffle_tensor(padded, _to_batch(padded.spec.shape, block_shape.spec.items()))


def _cropped(x: Any, dims: Sequence[int], crops: Array) -> Any:
    margins = _all_margins(len(dims), crops)
    return x[tuple(slice(before, dim - after) for dim, (before, after) in zip(dims, margins))]


@op("BatchToSpaceND", traits=Trait.SELECTING)
class BatchToSpaceND(Op):
    def infer(self, x: Spec, block_shape: Spec, crops: Spec) -> Shape:
        found = _blocks_and_margins(x, block_shape, crops, "crops")
        if found is None or x.shape is None:
            return shapes.unknown(x.rank)
        blocks, margins = found
        dims = [divide_dim(x.shape[0], multiply_dims(*blocks), "the batch size")]
        for dim, block, pair in zip(x.shape[1:], blocks, margins):
            whole, cut = multiply_dims(dim, block), add_dims(*pair)
            if whole is not None and cut is not None and cut > whole:
                raise InvalidArgumentError(
                    f"crops {list(pair)} exceed their axis's length, {whole}"
                )
            dims.append(None if whole is None or cut is None else whole - cut)
        return (*dims, *x.shape[1 + len(blocks) :])

    def run(self, x: Array, block_shape: Array, crops: Array) -> Array:
        whole = _shuffle_array(x, _to_space(x.shape, block_shape.tolist()))
        return _cropped(whole, whole.shape, crops)

    def gradient(self, dy: Any, y: Any, x: Any, block_shape: Any, crops: Any) -> Gradients:
        return raw.SpaceToBatchND(dy, block_shape, crops), None, None

    def decompose(self, x: Any, block_shape: Any, crops: Any) -> Any:
        if block_shape.spec.value is None or crops.spec.value is None:
            return None
        whole = _shuffle_tensor(x, _to_space(x.spec.shape, block_shape.spec.items()))
        return _cropped(whole, whole.spec.shape, crops.spec.value)


class _SquareBlocks(Op):
    """The older spelling of an op, for square blocks of a batch of images."""

    block_size: int

    general: ClassVar[Any]
    inverse: ClassVar[str]

    def __post_init__(self) -> None:
        self.block_shape = np.array([self.block_size] * 2)

    def infer(self, x: Spec, margins: Spec) -> Shape:
        images = Spec(x.dtype, x.require_rank(4))
        return self.general.infer(
            self, images, Spec(margins.dtype, (2,), self.block_shape), margins
        )

    def run(self, x: Array, margins: Array) -> Array:
        return self.general.run(self, x, self.block_shape, margins)

    def gradient(self, dy: Any, y: Any, x: Any, margins: Any) -> Gradients:
        return getattr(raw, self.inverse)(dy, margins, block_size=self.block_size), None

    def decompose(self, x: Any, margins: Any) -> Any:
        return getattr(raw, f"{self.op_type}ND")(x, self.block_shape, margins)


@op("SpaceToBatch")
class SpaceToBatch(_SquareBlocks):
    general = SpaceToBatchND
    inverse = "BatchToSpace"


@op("BatchToSpace")
class BatchToSpace(_SquareBlocks):
    general = BatchToSpaceND
    inverse = "SpaceToBatch"
