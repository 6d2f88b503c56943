"""Keeps int8 tensors as uint8, 128 higher, where the byte dot product wants them so.

Such a tensor's view has the dtype uint8. GEMMs read it as it is, and formulas convert it.
"""

from collections import defaultdict
from collections.abc import Sequence

from tensorlet.backends.cpu.builder import Builder
from tensorlet.backends.cpu.expressions import Expression
from tensorlet.backends.cpu.kernels.gemm_config import byte_dot_input
from tensorlet.backends.cpu.primitives import ANCHORS, ELEMENTWISE
from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType
from tensorlet.executable.target import Target
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.static import shape_of


def multiplies_bytes(op: Operation, target: Target) -> bool:
    """Whether this is a GEMM whose weights suit the byte dot product."""
    if op.type not in ("_LiteConv2D", "_LiteMatMul") or not target.has_byte_dot:
        return False
    return op.inputs[1].dtype is dtypes.int8 and op.attrs["filter_zero_point"] == 0


def place_unsigned(builder: Builder, nodes: Sequence[Operation]) -> None:
    """Gives uint8 destinations to the results that only GEMMs and formulas read."""
    target, inside = builder.target, set(nodes)
    if byte_dot_input(target.architecture) is dtypes.int8:
        return
    users: dict[Output, list[Operation]] = defaultdict(list)
    for op in nodes:
        for x in op.inputs:
            if x.dtype is dtypes.int8 and x.op in inside and x not in builder.destinations:
                users[x].append(op)
    for x, readers in users.items():
        others = [op for op in readers if op.type not in ELEMENTWISE]
        ends_in_formula = x.op.type in ELEMENTWISE or x.op.type in ANCHORS
        if ends_in_formula and others and all(multiplies_bytes(op, target) for op in others):
            builder.destinations[x] = builder.allocate(shape_of(x), dtypes.uint8)


def other_sign(x: Expression) -> Expression:
    """An int8 plus 128 as a uint8, or the reverse."""
    flipped = x.cast(dtypes.uint8).apply("xor", 128)
    return flipped if x.dtype is dtypes.int8 else flipped.cast(dtypes.int8)


def converted(x: Expression, dtype: DType) -> Expression:
    """Between a tensor's own dtype and that of its view."""
    return x if x.dtype is dtype else other_sign(x)
