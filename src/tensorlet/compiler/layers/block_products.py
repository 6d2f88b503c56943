"""The products of .tflite models whose weights have 4 bits and a scale for each block."""

from typing import Any

import numpy as np

from tensorlet.compiler.builder import Builder, Result, aligned_zeros
from tensorlet.compiler.kernels.block_product import BYTE_FACTOR, WEIGHTS_PER_WORD, BlockProduct
from tensorlet.compiler.layers.quantized_rows import factors_of
from tensorlet.compiler.primitives import ANCHORS, primitive
from tensorlet.compiler.table import Call, Group
from tensorlet.compiler.views import Blocks, ceil_div
from tensorlet.core import dtypes
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.spec import Array
from tensorlet.graph.operation import Operation
from tensorlet.passes.static import shape_of

_LARGEST_BLOCK = 1 << 14
"""Its sums fit in int32."""


@dataclass(frozen=True)
class _PackBlocks:
    width: int
    factor_bytes: int

    def __call__(self, weights: Array, scales: Array) -> Array:
        units, blocks, size = weights.shape
        panels, words = ceil_div(units, self.width), size // WEIGHTS_PER_WORD
        # [unit, block, word, which word of the inputs, which input of that word]
        nibbles = (weights.view(np.uint8) & 15).reshape(
            units, blocks, words, -1, 4 // self.factor_bytes
        )
        parts = np.zeros_like(nibbles[..., 0, :], f"u{self.factor_bytes}", order="C")
        for index in range(nibbles.shape[3]):
            parts |= nibbles[..., index, :].astype(parts.dtype) << 4 * index
        factor = BYTE_FACTOR if self.factor_bytes == 1 else 1
        by_unit = np.zeros((panels * self.width, blocks, 2 + words), np.int32)
        by_unit[:units, :, 0] = (scales / factor).view(np.int32)
        by_unit[:units, :, 1] = (weights << 4 >> 4).sum(2, np.int32) * factor
        by_unit[:units, :, 2:] = parts.view(np.int32)[..., 0]
        packed = aligned_zeros((panels, blocks * (2 + words), self.width), dtypes.int32)
        packed[...] = by_unit.reshape(panels, self.width, -1).mT
        return packed


def _accepts(op: Operation) -> bool:
    size = shape_of(op.inputs[1])[2]
    return size % WEIGHTS_PER_WORD == 0 and size <= _LARGEST_BLOCK


@primitive(ANCHORS, "_LiteMatMulBlocks", accepts=_accepts, weight_inputs=(1, 2))
def _product(builder: Builder, op: Operation, result: Result) -> None:
    factors, offsets = factors_of(builder, op.inputs[0])
    (units, blocks, size), target = shape_of(op.inputs[1]), builder.target
    a, vectors = factors.as_words(dtypes.int32), target.registers // 8
    rows, width, words = a.shape[0], vectors * target.lanes, size // WEIGHTS_PER_WORD
    shape = (ceil_div(units, width), blocks * (2 + words) * width)
    b = builder.weight(_PackBlocks(width, factors.dtype.size), op.inputs[1:], shape, dtypes.int32)
    epilogue = result.epilogue(rows, units)
    kernel = BlockProduct(
        "quads" if factors.dtype.size == 1 else "pairs", vectors, epilogue.formula
    )
    instructions = (rows + 2) * a.shape[1] * units / target.lanes
    groups = []
    for cut in builder.blocks(units, instructions, width):
        arguments: dict[str, Any] = {
            "a": a,
            "a_stride": a.strides[0],
            "offsets": offsets,
            "rows": rows,
            "b": b.split(0, Blocks(cut.start // width, ceil_div(cut.size, width), cut.count)),
            "columns": cut.size,
            "panel_stride": b.strides[0],
            "blocks": blocks,
            "words": words,
        }
        arguments |= epilogue.split(1, cut).arguments()
        groups.append(Group([Call(kernel, arguments)], cut.count))
    builder.add_step(groups, instructions, 2 * rows * units * blocks * size)
