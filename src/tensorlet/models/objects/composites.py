"""Sparse and ragged tensors, as far as passing them to a function and reading them takes."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.dispatch import convert, raw
from tensorlet.core.dtypes import DType
from tensorlet.core.shapes import TensorShape
from tensorlet.core.spec import Spec


class SparseTensor:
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

    def __repr__(self) -> str:
        return f"SparseTensor({self.indices!r}, {self.values!r}, {self.dense_shape!r})"


class RaggedTensor:
    """Rows of different lengths: row i is `values[row_splits[i] : row_splits[i + 1]]`."""

    def __init__(self, values: Any, row_splits: Any) -> None:
        self.values = values if isinstance(values, RaggedTensor) else convert(values)
        self.row_splits = convert(row_splits, dtypes.int64)

    @classmethod
    def from_row_splits(cls, values: Any, row_splits: Any) -> "RaggedTensor":
        return cls(values, row_splits)

    @classmethod
    def from_nested_row_splits(cls, flat_values: Any, nested_row_splits: Any) -> Any:
        for row_splits in reversed(nested_row_splits):
            flat_values = cls(flat_values, row_splits)
        return flat_values

    @property
    def dtype(self) -> DType:
        return self.values.dtype

    @property
    def shape(self) -> TensorShape:
        splits = self.row_splits.shape[0]
        return TensorShape([splits and splits - 1, None]) + self.values.shape[1:]

    @property
    def flat_values(self) -> Any:
        return getattr(self.values, "flat_values", self.values)

    @property
    def nested_row_splits(self) -> tuple[Any, ...]:
        return self.row_splits, *getattr(self.values, "nested_row_splits", ())

    @property
    def components(self) -> list[Any]:
        return [self.flat_values, *self.nested_row_splits]

    def to_list(self) -> list[Any]:
        items = np.asarray(self.flat_values).tolist()
        for row_splits in reversed(self.nested_row_splits):
            items = [items[start:end] for start, end in pairwise(np.asarray(row_splits))]
        return items

    def to_tensor(self, default_value: Any = None) -> Any:
        """The rows, padded to the longest."""
        splits = list(self.nested_row_splits)
        return raw.RaggedTensorToTensor(
            convert(-1, splits[0].dtype),
            self.flat_values,
            zero_of(self.dtype) if default_value is None else default_value,
            splits,
            row_partition_types=["ROW_SPLITS"] * len(splits),
        )

    def __repr__(self) -> str:
        return f"RaggedTensor({self.values!r}, {self.row_splits!r})"


def zero_of(dtype: DType) -> Any:
    return b"" if dtype is dtypes.string else np.zeros((), dtype.dtype)


@dataclass(frozen=True)
class CompositeSpec:
    """What a function declares of a sparse or a ragged tensor."""

    value_type: type[SparseTensor] | type[RaggedTensor]
    shape: TensorShape
    dtype: DType
    ragged_rank: int = 0

    @property
    def component_count(self) -> int:
        return 3 if self.value_type is SparseTensor else 1 + self.ragged_rank

    @property
    def component_specs(self) -> list[Spec]:
        dims = self.shape.dims
        if self.value_type is SparseTensor:
            lengths = (
                Spec(dtypes.int64, (None,)) if dims is None else Spec.of_items(dtypes.int64, dims)
            )
            return [Spec(dtypes.int64, (None, self.shape.rank)), Spec(self.dtype, (None,)), lengths]
        if not self.ragged_rank:
            return [Spec(self.dtype, dims)]
        splits_dtype = getattr(self, "row_splits_dtype", dtypes.int64)
        rows = None if dims is None or dims[0] is None else dims[0] + 1
        splits = [Spec(splits_dtype, (n,)) for n in (rows, *[None] * (self.ragged_rank - 1))]
        return [Spec(self.dtype, dims and (None, *dims[self.ragged_rank + 1 :])), *splits]

    def assemble(self, components: list[Any]) -> Any:
        if self.value_type is SparseTensor:
            return SparseTensor(*components)
        return RaggedTensor.from_nested_row_splits(components[0], components[1:])

    def is_compatible_with(self, value: Any) -> bool:
        return (
            isinstance(value, self.value_type)
            and len(value.components) == self.component_count
            and value.dtype is self.dtype
            and self.shape.is_compatible_with(value.shape)
        )

    def __repr__(self) -> str:
        return f"{self.value_type.__name__}Spec(shape={self.shape}, dtype={self.dtype})"


class SparseTensorSpec(CompositeSpec):
    def __init__(self, shape: Any = None, dtype: Any = dtypes.float32) -> None:
        super().__init__(SparseTensor, TensorShape(shape), dtypes.as_dtype(dtype))


class RaggedTensorSpec(CompositeSpec):
    """With a `ragged_rank` of 0 it describes a dense tensor, of which a batch is ragged."""

    def __init__(
        self,
        shape: Any = None,
        dtype: Any = dtypes.float32,
        ragged_rank: int | None = None,
        row_splits_dtype: Any = dtypes.int64,
    ) -> None:
        shape = TensorShape(shape)
        if ragged_rank is None:
            ragged_rank = len(shape) - 1
        super().__init__(RaggedTensor, shape, dtypes.as_dtype(dtype), ragged_rank)
        vars(self)["row_splits_dtype"] = dtypes.as_dtype(row_splits_dtype)
