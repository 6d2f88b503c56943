"""Sparse tensors, and what they share with ragged ones."""

from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.dispatch import convert, raw
from tensorlet.core.dtypes import DType
from tensorlet.core.shapes import TensorShape


def zero_of(dtype: DType) -> Any:
    return b"" if dtype is dtypes.string else np.zeros((), dtype.dtype)


class Composite:
    """A value that is made of several tensors."""

    @property
    def components(self) -> list[Any]:
        raise NotImplementedError

    def with_components(self, components: list[Any]) -> Any:
        """One like it, of these tensors."""
        raise NotImplementedError


class CompositeTensor(Composite):
    """One that stands for a tensor."""

    @property
    def shape(self) -> TensorShape:
        raise NotImplementedError

    @property
    def rank(self) -> int | None:
        return self.shape.rank

    def get_shape(self) -> TensorShape:
        return self.shape


class SparseTensor(CompositeTensor):
    """The `values` at `indices` in a tensor of `dense_shape`."""

    def __init__(self, indices: Any, values: Any, dense_shape: Any) -> None:
        self.indices = convert(indices, dtypes.int64)
        self.values = convert(values)
        self.dense_shape = convert(dense_shape, dtypes.int64)

    @property
    def dtype(self) -> DType:
        return self.values.dtype

    @property
    def shape(self) -> TensorShape:
        return TensorShape(self.dense_shape.spec.items())

    @property
    def components(self) -> list[Any]:
        return [self.indices, self.values, self.dense_shape]

    def with_components(self, components: list[Any]) -> "SparseTensor":
        return SparseTensor(*components)

    def with_values(self, new_values: Any) -> "SparseTensor":
        return SparseTensor(self.indices, new_values, self.dense_shape)

    def __mul__(self, dense: Any) -> "SparseTensor":
        return self.with_values(raw.SparseDenseCwiseMul(*self.components, dense))

    def __truediv__(self, dense: Any) -> "SparseTensor":
        return self.with_values(raw.SparseDenseCwiseDiv(*self.components, dense))

    def __repr__(self) -> str:
        parts = f"indices={self.indices}, values={self.values}, dense_shape={self.dense_shape}"
        return f"SparseTensor({parts})"
