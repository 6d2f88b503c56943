"""The nested arguments and results of saved functions."""

from collections import namedtuple
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

from tensorlet.core import dtypes, proto
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import DataLossError, UnimplementedError
from tensorlet.core.shapes import TensorShape
from tensorlet.eager.tensor import Tensor
from tensorlet.formats.tensor_proto import decode_dtype, decode_shape, decode_tensor, encode_shape
from tensorlet.models.objects.composites import CompositeSpec, RaggedTensorSpec, SparseTensorSpec

_PLAIN_KINDS = {float: "float64_value", int: "int64_value", str: "string_value", bool: "bool_value"}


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
        is_dense = not isinstance(other, CompositeSpec) and not hasattr(other, "components")
        return is_dense and self.dtype == other.dtype and self.shape.is_compatible_with(other.shape)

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
    return value if kind in _PLAIN_KINDS.values() else None


def encode(value: Any, message: Any) -> None:
    """Fills a StructuredValue."""
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        message.dict_value.SetInParent()
        for key, item in value.items():
            encode(item, message.dict_value.fields[key])
    elif isinstance(value, tuple) and hasattr(value, "_fields"):
        message.named_tuple_value.name = type(value).__name__
        for key, item in zip(value._fields, value):
            encode(item, message.named_tuple_value.values.add(key=key).value)
    elif isinstance(value, list | tuple):
        items = message.list_value if isinstance(value, list) else message.tuple_value
        items.SetInParent()
        for item in value:
            encode(item, items.values.add())
    elif isinstance(value, TensorSpec):
        spec = message.tensor_spec_value
        spec.name, spec.dtype = value.name or "", value.dtype.enum
        encode_shape(value.shape.dims, spec.shape)
    elif isinstance(value, RaggedTensorSpec | SparseTensorSpec):
        encode_type(value, message.type_spec_value)
    elif isinstance(value, TensorShape):
        encode_shape(value.dims, message.tensor_shape_value)
    elif isinstance(value, DType):
        message.tensor_dtype_value = value.enum
    elif type(value) in _PLAIN_KINDS:
        setattr(message, _PLAIN_KINDS[type(value)], value)
    elif value is None:
        message.none_value.SetInParent()
    else:
        raise UnimplementedError(f"a saved function cannot take or return {value!r}")


def encode_type(spec: CompositeSpec, message: Any) -> None:
    """Fills a TypeSpecProto."""
    state: tuple[Any, ...] = spec.shape, spec.dtype
    message.type_spec_class = message.SPARSE_TENSOR_SPEC
    if isinstance(spec, RaggedTensorSpec):
        message.type_spec_class = message.RAGGED_TENSOR_SPEC
        state += spec.ragged_rank, spec.row_splits_dtype
    message.type_spec_class_name = type(spec).__name__
    message.num_flat_components = spec.component_count
    encode(state, message.type_state)


def can_encode(value: Any) -> bool:
    try:
        encode(value, proto.StructuredValue())
    except UnimplementedError:
        return False
    return True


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
