"""Sparse gradients: a few rows of a tensor that is zero elsewhere."""

from typing import Any, NamedTuple

import numpy as np

from tensorlet.core.dispatch import convert, raw
from tensorlet.core.dtypes import DType
from tensorlet.core.operand import Operand
from tensorlet.core.spec import Array, Spec


class IndexedSlices(Operand):
    """The tensor of shape `dense_shape` in which row `indices[i]` holds `values[i]`.

    `indices` is a vector, and rows that it repeats add up. An op takes it as the dense tensor.
    """

    __slots__ = ("dense_shape", "dtype", "graph", "indices", "values")

    def __init__(self, values: Any, indices: Any, dense_shape: Any) -> None:
        self.values = convert(values, beside=(indices, dense_shape))
        self.indices = convert(indices, beside=self.values)
        self.dense_shape = convert(dense_shape, beside=self.values)
        self.dtype = self.values.dtype
        self.graph = self.values.graph

    @property
    def spec(self) -> Spec:
        return Spec(self.dtype, self.dense_shape.spec.as_shape())

    @property
    def parts(self) -> tuple[Any, Any, Any]:
        return self.values, self.indices, self.dense_shape

    def resolve(self, dtype: DType | None = None) -> Any:
        return raw.UnsortedSegmentSum(self.values, self.indices, self.dense_shape[0])

    def numpy(self) -> Any:
        """The dense value."""
        return self.resolve().numpy()

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(self.resolve(), dtype, copy=copy)

    def __repr__(self) -> str:
        return f"<tl.IndexedSlices {self.spec} with the rows {self.indices!r}>"


class IndexedSlicesValue(NamedTuple):
    """What a Session gives for IndexedSlices. `np.asarray` makes it dense."""

    values: Array
    indices: Array
    dense_shape: Array

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        dense = np.zeros(self.dense_shape, self.values.dtype)
        np.add.at(dense, self.indices, self.values)
        return np.asarray(dense, dtype)


def densify(gradient: Any) -> Any:
    """A sparse gradient as a dense tensor; anything else as it is."""
    return gradient.resolve() if isinstance(gradient, IndexedSlices) else gradient
