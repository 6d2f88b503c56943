"""Turns each primitive of a region into calls of kernels on views of memory.

Importing this package registers them all with `compiler.primitives`.
"""

from tensorlet.compiler.layers import (
    convolution,
    elementwise,
    matmul,
    movement,
    quantized,
    quantized_products,
    quantized_rows,
    reductions,
    softmax,
    windows,
)

__all__ = [
    "convolution",
    "elementwise",
    "matmul",
    "movement",
    "quantized",
    "quantized_products",
    "quantized_rows",
    "reductions",
    "softmax",
    "windows",
]
