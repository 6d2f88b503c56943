"""What functions and datasets declare of sparse and ragged tensors."""

from dataclasses import dataclass
from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType
from tensorlet.core.shapes import TensorShape
from tensorlet.core.spec import Spec
from tensorlet.models.objects.ragged import RaggedTensor as RaggedTensor
from tensorlet.models.objects.sparse import SparseTensor as SparseTensor


@dataclass(frozen=True)
class CompositeSpec:
    """What a function declares of a sparse or a ragged tensor."""

    value_type: type[SparseTensor] | type[RaggedTensor]
    shape: TensorShape
    dtype: DType
    ragged_rank: int = 0
    row_splits_dtype: DType = dtypes.int64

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
        rows = None if dims is None or dims[0] is None else dims[0] + 1
        splits = [
            Spec(self.row_splits_dtype, (n,)) for n in (rows, *[None] * (self.ragged_rank - 1))
        ]
        return [Spec(self.dtype, dims and (None, *dims[self.ragged_rank + 1 :])), *splits]

    def assemble(self, components: list[Any]) -> Any:
        if self.value_type is SparseTensor:
            return SparseTensor(*components)
        value, *splits = components
        for axis in range(len(splits), 0, -1):
            value = RaggedTensor(value, splits[axis - 1], self.shape[axis])
        return value

    def is_compatible_with(self, value: Any) -> bool:
        return (
            (isinstance(value, self.value_type) or type(value) is type(self))
            and getattr(value, "ragged_rank", 0) == self.ragged_rank
            and value.dtype is self.dtype
            and self.shape.is_compatible_with(value.shape)
        )

    @staticmethod
    def from_value(value: Any) -> "CompositeSpec":
        return composite_spec(value)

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
        splits_dtype = dtypes.as_dtype(row_splits_dtype)
        super().__init__(RaggedTensor, shape, dtypes.as_dtype(dtype), ragged_rank, splits_dtype)


def composite_spec(value: SparseTensor | RaggedTensor) -> CompositeSpec:
    if isinstance(value, SparseTensor):
        return SparseTensorSpec(value.shape, value.dtype)
    return RaggedTensorSpec(value.shape, value.dtype, value.ragged_rank, value.row_splits.dtype)
