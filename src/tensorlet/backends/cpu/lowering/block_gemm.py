"""The GEMMs of .tflite models whose weights have 4 bits and a scale for each block."""

from typing import Any

from tensorlet.backends.cpu.builder import Builder, Result
from tensorlet.backends.cpu.kernels.block_gemm import BlockGemm
from tensorlet.backends.cpu.lowering.quantized_rows import factors_of
from tensorlet.backends.cpu.primitives import ANCHORS, primitive
from tensorlet.backends.cpu.schedule.steps import Call, Group
from tensorlet.backends.cpu.views import Blocks
from tensorlet.core import dtypes
from tensorlet.executable.layouts import WEIGHTS_PER_WORD, ceil_div
from tensorlet.executable.packing import PackBlocks
from tensorlet.graph.operation import Operation
from tensorlet.passes.static import shape_of

_LARGEST_BLOCK = 1 << 14
"""Its sums fit in int32."""


def _accepts(op: Operation) -> bool:
    size = shape_of(op.inputs[1])[2]
    return size % WEIGHTS_PER_WORD == 0 and size <= _LARGEST_BLOCK


@primitive(ANCHORS, "_LiteMatMulBlocks", accepts=_accepts, weight_inputs=(1, 2))
def _gemm(builder: Builder, op: Operation, result: Result) -> None:
    factors, offsets = factors_of(builder, op.inputs[0])
    (units, blocks, size), target = shape_of(op.inputs[1]), builder.target
    a, vectors = factors.as_words(dtypes.int32), target.registers // 8
    rows, width, words = a.shape[0], vectors * target.lanes, size // WEIGHTS_PER_WORD
    shape = (ceil_div(units, width), blocks * (2 + words) * width)
    b = builder.weight(PackBlocks(width, factors.dtype.size), op.inputs[1:], shape, dtypes.int32)
    epilogue = result.epilogue(rows, units)
    kernel = BlockGemm(factors.dtype, vectors, epilogue.formula)
    instructions = (rows + 2) * a.shape[1] * units // target.lanes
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
