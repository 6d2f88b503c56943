"""Turns each primitive of a region into calls of kernels on views of memory.

Importing this package registers them with `primitives`: the common ones at once, and
those that many models do without on first use.
"""

from tensorlet.backends.cpu.lowering import (
    elementwise,
    matmul,
    movement,
    reductions,
    slicing,
    softmax,
)
from tensorlet.backends.cpu.primitives import defer

__all__ = [
    "elementwise",
    "matmul",
    "movement",
    "reductions",
    "slicing",
    "softmax",
]

defer(
    f"{__name__}.control",
    "_Scan",
    "_Loop",
    "_Branch",
    "_Checked",
    "_LiteRequire",
    "_NonZero",
    "_Require",
)
defer(f"{__name__}.convolution", "Conv", "_MendConv")
defer(f"{__name__}.filter_gradient", "Conv2DBackpropFilter", "Conv3DBackpropFilter")
defer(f"{__name__}.gathering", "Gather", "ReverseSequence")
defer(f"{__name__}.scattering", "UnsortedSegment", "ScatterNd", "TensorScatter")
defer(f"{__name__}.random", "_Philox")
defer(f"{__name__}.scans", "Cum")
defer(f"{__name__}.searching", "LowerBound", "UpperBound")
defer(f"{__name__}.windows", "Depthwise", "MaxPool", "AvgPool")
defer(f"{__name__}.window_gradients", "DepthwiseConv2dNativeBackpropFilter", "MaxPoolGrad")
defer(f"{__name__}.sampling", "CropAndResize", "Resize", "ScaleAndTranslate")
defer(f"{__name__}.block_gemm", "_LiteMatMulBlocks")
defer(f"{__name__}.quantized", "_Lite")
defer(f"{__name__}.quantized_gemm", "_Lite")
defer(f"{__name__}.quantized_rows", "_Lite")
