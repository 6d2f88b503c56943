"""Products of matrices and of vectors."""

from typing import Any, ClassVar

import numpy as np

from tensorlet.core import dtypes, shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.dtypes import DType
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Dims, Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait
from tensorlet.ops.gradient_support import (
    Gradients,
    broadcast_axes,
    cast,
    conj,
    unbroadcast,
)


def adjoint(matrices: Array) -> Array:
    return matrices.mT.conj() if matrices.dtype.kind == "c" else matrices.mT


def unbroadcast_batch(dy: Any, x: Any, other: Any) -> Any:
    """Like `unbroadcast`, for stacks of matrices of which only the leading axes broadcast."""
    if x.rank is None or other.rank is None or x.rank < other.rank:
        return unbroadcast(dy, x)
    stretched = broadcast_axes(x.spec.shape[:-2], other.spec.shape[:-2], x.rank - 2)
    return dy if stretched == [] else unbroadcast(dy, x)


def _product_dims(a: Dims, b: Dims, flips_a: bool, flips_b: bool) -> Dims:
    rows, depth = a[::-1] if flips_a else a
    other_depth, columns = b[::-1] if flips_b else b
    if depth != other_depth:
        what = f"the inner lengths of matrices {shapes.describe(a)} and {shapes.describe(b)}"
        shapes.merge_dims(depth, other_depth, what)
    return rows, columns


@op("MatMul", traits=Trait.HEAVY | Trait.GEMM | Trait.BATCHED | Trait.ROUNDS_ONCE)
class MatMul(Op):
    transpose_a: bool
    transpose_b: bool
    ignored: ClassVar[tuple[str, ...]] = ("grad_a", "grad_b")
    widens = True

    def infer(self, a: Spec, b: Spec) -> Shape:
        dims = a.require_rank(2, "the first matrix"), b.require_rank(2, "the second matrix")
        return _product_dims(*dims, self.transpose_a, self.transpose_b)

    def run(self, a: Array, b: Array) -> Array:
        return (a.T if self.transpose_a else a) @ (b.T if self.transpose_b else b)

    def gradient(self, dy: Any, y: Any, a: Any, b: Any) -> Gradients:
        def by_a() -> Any:
            other = conj(cast(b, dy.dtype))
            if self.transpose_a:
                return raw.MatMul(other, dy, transpose_a=self.transpose_b, transpose_b=True)
            return raw.MatMul(dy, other, transpose_b=not self.transpose_b)

        def by_b() -> Any:
            other = conj(cast(a, dy.dtype))
            if self.transpose_b:
                return raw.MatMul(dy, other, transpose_a=True, transpose_b=self.transpose_a)
            return raw.MatMul(other, dy, transpose_a=not self.transpose_a)

        return lambda: cast(by_a(), a.dtype), lambda: cast(by_b(), b.dtype)


@op("SparseMatMul", traits=Trait.HEAVY)
class SparseMatMul(MatMul):
    """A product of dense matrices; the sparseness is only a hint."""

    ignored = ("a_is_sparse", "b_is_sparse")

    def decompose(self, a: Any, b: Any) -> Any:
        a, b = cast(a, dtypes.float32), cast(b, dtypes.float32)
        return raw.MatMul(a, b, transpose_a=self.transpose_a, transpose_b=self.transpose_b)


@op("BatchMatMulV2", traits=Trait.HEAVY | Trait.GEMM | Trait.BATCHED | Trait.ROUNDS_ONCE)
class BatchMatMulV2(Op):
    adj_x: bool
    adj_y: bool
    ignored = ("grad_x", "grad_y")
    widens = True

    def batch_shape(self, x: Dims, y: Dims) -> Shape:
        return shapes.broadcast(x, y)

    def infer(self, x: Spec, y: Spec) -> Shape:
        left = x.require_min_rank(2, "the first input")
        right = y.require_min_rank(2, "the second input")
        if left is None or right is None:
            return None
        batch = self.batch_shape(left[:-2], right[:-2]) or ()
        return batch + _product_dims(left[-2:], right[-2:], self.adj_x, self.adj_y)

    def run(self, x: Array, y: Array) -> Array:
        x, y = adjoint(x) if self.adj_x else x, adjoint(y) if self.adj_y else y
        if y.ndim == 2 and x.size:  # One large product is faster than many small ones.
            return (x.reshape(-1, x.shape[-1]) @ y).reshape(*x.shape[:-1], y.shape[1])
        return x @ y

    def gradient(self, dz: Any, z: Any, x: Any, y: Any) -> Gradients:
        def by_x() -> Any:
            if self.adj_x:
                return raw.BatchMatMulV2(cast(y, dz.dtype), dz, adj_x=self.adj_y, adj_y=True)
            return raw.BatchMatMulV2(dz, cast(y, dz.dtype), adj_y=not self.adj_y)

        def by_y() -> Any:
            if self.adj_y:
                return raw.BatchMatMulV2(dz, cast(x, dz.dtype), adj_x=True, adj_y=self.adj_x)
            return raw.BatchMatMulV2(cast(x, dz.dtype), dz, adj_x=not self.adj_x)

        return (
            lambda: cast(unbroadcast_batch(by_x(), x, y), x.dtype),
            lambda: cast(unbroadcast_batch(by_y(), y, x), y.dtype),
        )


@op("BatchMatMul", traits=Trait.HEAVY | Trait.ROUNDS_ONCE)
class BatchMatMul(BatchMatMulV2):
    def batch_shape(self, x: Dims, y: Dims) -> Shape:
        return shapes.merge(x, y, "the batch shapes")

    def decompose(self, x: Any, y: Any) -> Any:
        return raw.BatchMatMulV2(x, y, adj_x=self.adj_x, adj_y=self.adj_y)


@op("BatchMatMulV3", traits=Trait.HEAVY)
class BatchMatMulV3(BatchMatMulV2):
    Tout: DType

    def run(self, x: Array, y: Array) -> Array:
        wide = np.promote_types(self.Tout.dtype, np.float32) if self.Tout.is_floating else self.Tout
        return super().run(x.astype(wide, copy=False), y.astype(wide, copy=False))

    def decompose(self, x: Any, y: Any) -> Any:
        x, y = cast(x, self.Tout), cast(y, self.Tout)
        return raw.BatchMatMulV2(x, y, adj_x=self.adj_x, adj_y=self.adj_y)


@op("Cross")
class Cross(Op):
    widens = True

    def infer(self, a: Spec, b: Spec) -> Shape:
        a.require_min_rank(1)
        shape = shapes.merge(a.shape, b.shape, "the shapes of the inputs")
        if not shape:
            return None
        return (*shape[:-1], shapes.merge_dims(shape[-1], 3, "the last length and that of space"))

    def run(self, a: Array, b: Array) -> Array:
        return np.cross(a, b)

    def gradient(self, dy: Any, y: Any, a: Any, b: Any) -> Gradients:
        return lambda: raw.Cross(b, dy), lambda: raw.Cross(dy, a)
