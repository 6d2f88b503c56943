"""The few ops that translated modules need besides TensorFlow's own."""

import math

import numpy as np

from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.limits import check_deadline
from tensorlet.core.registry import Op, private_op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.ops.math.linalg.matrices import MatrixOp, split_shape, stacked


@private_op("_BitcastNarrow", inputs=["x: T"], outputs=["y: type"], attrs=["T: type", "type: type"])
class BitcastNarrow(Op):
    """Between dtypes of a byte or less, which `Bitcast` does not take."""

    type: DType
    differentiable = False

    def infer(self, x: Spec) -> Shape:
        if x.dtype.size != self.type.size:
            raise InvalidArgumentError(f"{x.dtype} and {self.type} differ in size")
        return x.shape

    def run(self, x: Array) -> Array:
        return x.view(self.type.dtype)


def _with_steps(x: Spec) -> list[Shape]:
    """The matrices, and a vector with an item for each step of their factorisation."""
    batch, rows, columns = split_shape(x)
    return [
        x.shape,
        stacked(batch, None if rows is None or columns is None else min(rows, columns)),
    ]


@private_op(
    "_LuWithPivots",
    inputs=["x: T"],
    outputs=["lu: T", "pivots: int32", "rows: int32"],
    attrs=["T: type"],
)
class LuWithPivots(MatrixOp):
    """LAPACK's `getrf`, which takes any matrix. Step k swaps row k with the row `pivots[k]`."""

    def infer(self, x: Spec) -> list[Shape]:
        return [*_with_steps(x), x.shape and x.shape[:-1]]

    def run(self, x: Array) -> list[Array]:
        count, (height, width) = math.prod(x.shape[:-2]), x.shape[-2:]
        lu, rows = x.reshape(count, height, width).copy(), np.tile(np.arange(height), (count, 1))
        pivots, each = np.empty((count, min(height, width)), np.int32), np.arange(count)
        for k in range(pivots.shape[1]):
            check_deadline()
            column = lu[:, k:, k]
            pivots[:, k] = best = k + (np.abs(column.real) + np.abs(column.imag)).argmax(1)
            for part in (lu, rows):
                part[each, k], part[each, best] = part[each, best], part[each, k]
            pivot = lu[:, k, k, None]
            lu[:, k + 1 :, k] /= np.where(pivot == 0, 1, pivot)
            lu[:, k + 1 :, k + 1 :] -= lu[:, k + 1 :, k, None] * lu[:, k, None, k + 1 :]
        steps = pivots.reshape(*x.shape[:-2], pivots.shape[1])
        return [lu.reshape(x.shape), steps, rows.reshape(x.shape[:-1])]


@private_op("_Householder", inputs=["x: T"], outputs=["packed: T", "tau: T"], attrs=["T: type"])
class Householder(MatrixOp):
    """LAPACK's `geqrf`: R, with the reflectors that make Q below it."""

    def infer(self, x: Spec) -> list[Shape]:
        return _with_steps(x)

    def run(self, x: Array) -> list[Array]:
        transposed, tau = np.linalg.qr(x, mode="raw")
        return [transposed.swapaxes(-1, -2), tau]


@private_op(
    "_HouseholderProduct", inputs=["packed: T", "tau: T"], outputs=["q: T"], attrs=["T: type"]
)
class HouseholderProduct(MatrixOp):
    """LAPACK's `orgqr`: the first columns of Q."""

    def infer(self, packed: Spec, tau: Spec) -> Shape:
        split_shape(packed)
        return packed.shape

    def run(self, packed: Array, tau: Array) -> Array:
        q = np.broadcast_to(np.eye(*packed.shape[-2:], dtype=packed.dtype), packed.shape).copy()
        for k in reversed(range(tau.shape[-1])):
            check_deadline()
            v = packed[..., k:, k : k + 1].copy()
            v[..., 0, :] = 1
            q[..., k:, :] -= (
                tau[..., k, None, None] * v * (v.conj().swapaxes(-1, -2) @ q[..., k:, :])
            )
        return q
