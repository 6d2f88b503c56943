"""How the interpreter describes a tensor: LiteRT's dicts, and the typed `Tensor`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType
from tensorlet.core.shapes import TensorShape
from tensorlet.core.spec import Array
from tensorlet.formats.tflite import model, values
from tensorlet.formats.tflite.schema import PACKED_BITS
from tensorlet.models.tflite.node import working_dtype


@dataclass(frozen=True)
class Quantization:
    """real = scale * (stored - zero_point). The scale is a float32, as in the file."""

    scale: float
    zero_point: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "scale", np.float32(self.scale))


@dataclass(frozen=True)
class Tensor:
    """A copy of an input or an output. `data` holds its elements as a .tflite file would."""

    name: str
    dtype: DType
    shape: TensorShape
    data: bytes
    quantization: Quantization | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "dtype", dtypes.as_dtype(self.dtype))
        object.__setattr__(self, "shape", TensorShape(self.shape))
        object.__setattr__(self, "data", bytes(memoryview(self.data)))


def typed_tensor(tensor: model.Tensor, array: Array) -> Tensor:
    data = values.encode_strings(array) if tensor.dtype is dtypes.string else array.tobytes()
    quantization = Quantization(float(tensor.scale), tensor.zero_point) if tensor.scale else None
    return Tensor(tensor.name, working_dtype(tensor), TensorShape(array.shape), data, quantization)


def numpy_type(tensor: model.Tensor) -> type[Any]:
    return np.bytes_ if tensor.dtype is dtypes.string else working_dtype(tensor).as_numpy_dtype


def constant_value(tensor: model.Tensor) -> Array:
    """As in LiteRT, a sparse tensor gives only the values that it keeps."""
    stored = values.stored_array(tensor)
    if tensor.dtype.name not in PACKED_BITS or tensor.sparsity:
        return stored
    bits, signed = PACKED_BITS[tensor.dtype.name], not tensor.dtype.is_unsigned
    return values.unpack_bits(stored, bits, signed, tensor.size).reshape(tensor.shape)


def signature_of(tensor: model.Tensor, shape: tuple[int, ...]) -> tuple[int, ...]:
    """A tensor for which the file gives no signature of its own has its present shape."""
    return shape if tensor.shape_signature == tensor.shape else tensor.shape_signature


def details(tensors: Any, index: int, shape: tuple[int, ...]) -> dict[str, Any]:
    """The dict of one of a subgraph's `tensors`, which has this shape at present."""
    tensor = tensors[index]
    return {
        "name": tensor.name,
        "index": index,
        "shape": _int32(shape),
        "shape_signature": _int32(signature_of(tensor, shape)),
        "dtype": numpy_type(tensor),
        "quantization": (float(tensor.scale), tensor.zero_point),
        "quantization_parameters": _quantization_parameters(tensors, tensor),
        "sparsity_parameters": _sparsity_parameters(tensor.sparsity) if tensor.sparsity else {},
    }


def _int32(items: Any) -> Array:
    return np.array(items, np.int32)


def _quantization_parameters(tensors: Any, tensor: model.Tensor) -> dict[str, Any]:
    scales, zero_points, axis, block_size = np.zeros(0, np.float32), _int32(()), 0, 0
    if affine := tensor.quantization:
        scales, zero_points, axis = affine.scales.copy(), _int32(affine.zero_points), affine.axis
    elif (blocks := tensor.blocks) and blocks.block_shape is None:  # LiteRT shows no others.
        scales = constant_value(tensors[blocks.scales]).flatten()
        axis, block_size = blocks.axis, blocks.block_size
        if blocks.zero_points != model.ABSENT:
            zero_points = _int32(constant_value(tensors[blocks.zero_points]).ravel())
    return {
        "scales": scales,
        "zero_points": zero_points,
        "quantized_dimension": axis,
        "block_size": block_size,
    }


def _sparsity_parameters(sparsity: model.Sparsity) -> dict[str, Any]:
    parameters: dict[str, Any] = {"traversal_order": _int32(sparsity.traversal_order)}
    if sparsity.block_map:
        parameters["block_map"] = _int32(sparsity.block_map)
    parameters["dim_metadata"] = [
        {"format": 0, "dense_size": level.dense_size}
        if level.segments is None
        else {
            "format": 1,
            "array_segments": _int32(level.segments),
            "array_indices": _int32(level.indices),
        }
        for level in sparsity.levels
    ]
    return parameters
