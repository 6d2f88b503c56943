"""What is known of nodes whose shapes are all static."""

from typing import Any

from tensorlet.core.shapes import is_static
from tensorlet.core.windows import Window
from tensorlet.graph.operation import Operation, Output


def shape_of(output: Output) -> tuple[int, ...]:
    shape = output.spec.shape
    assert is_static(shape)
    return shape


def windows_of(op: Operation) -> list[Window]:
    """Those of a convolution or a pool, one for each spatial axis."""
    rules: Any = op.rules
    return rules.windows(*map(shape_of, op.inputs))


def transposing_attrs(matmul: Operation) -> tuple[str, str]:
    return ("transpose_a", "transpose_b") if matmul.type == "MatMul" else ("adj_x", "adj_y")


def is_transposed(matmul: Operation, index: int) -> bool:
    return matmul.attrs[transposing_attrs(matmul)[index]]
