"""The functions on a TfLiteTensor, which only read its struct."""

from typing import Any

from tensorlet.capi.shim.memory import Ints, Record, intrinsic, libc
from tensorlet.capi.shim.status import VERSION

DYNAMIC = 4
"""The allocation type of a tensor whose data comes from `malloc`, such as one of strings."""
_OK, _ERROR = 0, 1


class LiteTensor(Record):
    type: int
    data: int
    dims: Ints
    """Its length comes first."""
    scale_and_zero_point: int
    allocation_type: int
    size: int
    allocation: int
    name: int
    delegate: int
    handle_and_flags: int
    quantization_type: int
    quantization: int
    sparsity: int
    dims_signature: int


def TfLiteVersion() -> Any:
    return VERSION


def TfLiteExtensionApisVersion() -> Any:
    return VERSION


def TfLiteSchemaVersion() -> int:
    return 3


def TfLiteTensorType(tensor: LiteTensor) -> int:
    return tensor.type


def TfLiteTensorNumDims(tensor: LiteTensor) -> int:
    return tensor.dims[0] if tensor.dims else -1


def TfLiteTensorDim(tensor: LiteTensor, axis: int) -> int:
    return tensor.dims[1 + axis] if axis >= 0 and axis < TfLiteTensorNumDims(tensor) else -1


def TfLiteTensorByteSize(tensor: LiteTensor) -> int:
    return tensor.size


def TfLiteTensorData(tensor: LiteTensor) -> int:
    return tensor.data


def TfLiteTensorName(tensor: LiteTensor) -> int:
    return tensor.name


def TfLiteTensorQuantizationParams(tensor: LiteTensor) -> int:
    return tensor.scale_and_zero_point


def _copy(tensor: LiteTensor, target: int, source: int, size: int) -> int:
    if size != tensor.size or (size and not (target and source)):
        return _ERROR
    libc.memmove(target, source, size)
    return _OK


def TfLiteTensorCopyFromBuffer(tensor: LiteTensor, data: int, size: int) -> int:
    return _copy(tensor, tensor.data, data, size)


def TfLiteTensorCopyToBuffer(tensor: LiteTensor, data: int, size: int) -> int:
    return _copy(tensor, data, tensor.data, size)


def TfLiteTensorRealloc(size: int, tensor: LiteTensor) -> int:
    if intrinsic.int32(tensor.allocation_type) == DYNAMIC:
        data = libc.realloc(tensor.data, size or 1)
        if not data:
            return _ERROR
        tensor.data = data
        tensor.size = size
    return _OK


def TfLiteIntArrayCreate(count: int) -> int:
    array = Ints(libc.calloc(1 + count, 4) if count >= 0 else 0)
    if array:
        array[0] = count
    return array


def TfLiteIntArrayFree(array: int) -> None:
    libc.free(array)
