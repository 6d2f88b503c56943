"""The nested arguments and results of saved functions."""

from collections import namedtuple
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import DataLossError
from tensorlet.core.shapes import TensorShape
from tensorlet.eager.tensor import Tensor
from tensorlet.formats.tensor_proto import decode_dtype, decode_shape, decode_tensor
from tensorlet.models.objects.composites import RaggedTensorSpec, SparseTensorSpec

_PLAIN_KINDS = ("float64_value", "int64_value", "string_value", "bool_value")


@dataclass(frozen=True, init=False)
class TensorSpec:
    """What a function declares of a tensor, with the argument order of `tf.TensorSpec`."""

    shape: TensorShape
    dtype: DType
    name: str | None

    def __init__(self, shape: Any, dtype: Any = dtypes.float32, name: str | None = None) -> None:
        vars(self).update(shape=TensorShape(shape), dtype=dtypes.as_dtype(dtype), name=name)

    @classmethod
    def from_tensor(cls, tensor: Any, name: str | None = None) -> Self:
        return cls(tensor.shape, tensor.dtype, name or getattr(tensor, "name", None))

    from_spec = from_tensor

    def is_compatible_with(self, other: Any) -> bool:
        return self.dtype == other.dtype and self.shape.is_compatible_with(other.shape)

    def __repr__(self) -> str:
        return f"TensorSpec(shape={self.shape}, dtype={self.dtype}, name={self.name!r})"


class VariableSpec(TensorSpec):
    """An argument that is a variable, and so is passed by its handle."""


@dataclass(frozen=True)
class ForeignSpec:
    """A kind of value that cannot be passed or returned, such as a dataset."""

    kind: str


def decode(message: Any) -> Any:
    """The Python value of a StructuredValue. Protobuf's parser bounds how deep it is."""
    kind = message.WhichOneof("kind")
    value: Any = getattr(message, kind) if kind else None
    match kind:
        case "list_value":
            return [decode(item) for item in value.values]
        case "tuple_value":
            return tuple(decode(item) for item in value.values)
        case "dict_value":
            return {key: decode(value.fields[key]) for key in sorted(value.fields)}
        case "named_tuple_value":
            fields = tuple(pair.key for pair in value.values)
            return _named_tuple(value.name, fields)(*(decode(pair.value) for pair in value.values))
        case "tensor_shape_value":
            return TensorShape(decode_shape(value))
        case "tensor_dtype_value":
            return decode_dtype(value)
        case "tensor_spec_value" | "bounded_tensor_spec_value":
            shape = decode_shape(value.shape)
            return TensorSpec(shape, decode_dtype(value.dtype), value.name or None)
        case "type_spec_value":
            return _decode_type(value)
        case "tensor_value":
            return Tensor(decode_tensor(value), decode_dtype(value.dtype))
        case "numpy_value":
            return decode_tensor(value)
    return value if kind in _PLAIN_KINDS else None


@cache
def _named_tuple(name: str, fields: tuple[str, ...]) -> Any:
    result: Any = namedtuple("Saved", fields, rename=True)  # type: ignore[misc]
    result.__name__ = name if name.isidentifier() else result.__name__
    return result


def _decode_type(message: Any) -> Any:
    kind = message.type_spec_class
    if kind not in (message.SPARSE_TENSOR_SPEC, message.RAGGED_TENSOR_SPEC, message.VARIABLE_SPEC):
        return ForeignSpec(message.type_spec_class_name or "an unknown type")
    match decode(message.type_state):
        case [TensorShape() as shape, DType() as dtype, *_] if kind == message.VARIABLE_SPEC:
            return VariableSpec(shape, dtype)
        case [TensorShape() as shape, DType() as dtype] if kind == message.SPARSE_TENSOR_SPEC:
            return SparseTensorSpec(shape, dtype)
        case [TensorShape() as shape, DType() as dtype, int(ragged_rank), *_]:
            if ragged_rank > 0:
                return RaggedTensorSpec(shape, dtype, ragged_rank)
            return TensorSpec(shape, dtype)
    raise DataLossError(f"a saved {message.type_spec_class_name} has no shape or dtype")
