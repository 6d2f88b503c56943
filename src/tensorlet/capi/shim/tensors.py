"""TF_Tensor and TFE_TensorHandle, which are one record. None of this needs Python."""

from typing import Any

from tensorlet.capi.shim.memory import WORD, Bytes, Record, Words, intrinsic, libc, static
from tensorlet.capi.shim.status import Status, TF_SetStatus, clear
from tensorlet.capi.shim.strings import STRING_SIZE
from tensorlet.core import dtypes
from tensorlet.core.errors import Code

STRING, RESOURCE, VARIANT = dtypes.string.enum, dtypes.resource.enum, dtypes.variant.enum
DTYPE_COUNT = 1 + max(dtype.enum for dtype in dtypes.ALL)
CPU = b"/job:localhost/replica:0/task:0/device:CPU:0"
_ALIGNMENT = 64
_LARGEST = (1 << 63) - 1
_DTYPE_SIZES = static("dtype_sizes", Bytes)


def blobs() -> dict[str, bytes]:
    sizes = {dtype.enum: dtype.size for dtype in dtypes.ALL}
    return {"dtype_sizes": bytes(sizes.get(enum, 0) for enum in range(DTYPE_COUNT))}


class Storage(Record):
    """Memory that tensors, handles and NumPy arrays share."""

    references: int
    data: int
    size: int
    deallocator: Any
    argument: int
    is_foreign: int
    """Whether the client owns the memory."""


class Tensor(Record):
    references: int
    dtype: int
    rank: int
    dims: Words
    storage: Storage


def TF_DataTypeSize(dtype: int) -> int:
    return _DTYPE_SIZES[dtype] if dtype > 0 and dtype < DTYPE_COUNT else 0


def TF_TensorDefaultAlignment() -> int:
    return _ALIGNMENT


def element_count(dims: Words, rank: int) -> int:
    """Negative if these are not the lengths of a tensor."""
    count = 1
    if rank < 0 or (rank and not dims):
        return -1
    for axis in range(rank):
        if dims[axis] < 0 or (dims[axis] and count > _LARGEST // dims[axis]):
            return -1
        count *= dims[axis]
    return count


def new_storage(size: int) -> Storage:
    storage = Storage(libc.malloc(Storage.SIZE + _ALIGNMENT + size) if size >= 0 else 0)
    if storage:
        libc.memset(storage, 0, Storage.SIZE)
        storage.references = 1
        storage.data = (storage + Storage.SIZE + _ALIGNMENT - 1) & -_ALIGNMENT
        storage.size = size
    return storage


def borrowed_storage(data: int, size: int, deallocator: Any, argument: int) -> Storage:
    storage = Storage(libc.calloc(1, Storage.SIZE))
    storage.references = 1
    storage.data = data
    storage.size = size
    storage.deallocator = deallocator
    storage.argument = argument
    return storage


def retain(shared: int) -> int:
    """A tensor or a storage."""
    intrinsic.atomic_add(shared, 1)
    return shared


def release_storage(storage: Storage) -> None:
    if intrinsic.atomic_add(storage, -1) == 1:
        if storage.deallocator:
            intrinsic.call(storage.deallocator, storage.data, storage.size, storage.argument)
        libc.free(storage)


def new_tensor(dtype: int, dims: Words, rank: int, storage: Storage) -> Tensor:
    """It takes over a reference to the storage, and is NULL if that is too small."""
    if not storage:
        return Tensor(0)
    count = element_count(dims, rank)
    item_size = TF_DataTypeSize(dtype)
    if count < 0 or (item_size and count > storage.size // item_size):
        release_storage(storage)
        return Tensor(0)
    tensor = Tensor(libc.malloc(Tensor.SIZE + WORD * rank))
    tensor.references = 1
    tensor.dtype = dtype
    tensor.rank = rank
    tensor.dims = Words(tensor + Tensor.SIZE)
    tensor.storage = storage
    libc.memcpy(tensor.dims, dims, WORD * rank)
    return tensor


def TF_AllocateTensor(dtype: int, dims: Words, rank: int, size: int) -> Tensor:
    storage = new_storage(size)
    if storage and dtype == STRING:
        libc.memset(storage.data, 0, size)
    return new_tensor(dtype, dims, rank, storage)


def TF_NewTensor(
    dtype: int, dims: Words, rank: int, data: int, size: int, deallocator: int, argument: int
) -> Tensor:
    """Clients have come to rely on TensorFlow's copying of numbers that are not aligned."""
    if data & _ALIGNMENT - 1 and TF_DataTypeSize(dtype):
        storage = new_storage(size)
        if storage:
            libc.memcpy(storage.data, data, size)
        if deallocator:
            intrinsic.call(deallocator, data, size, argument)
    else:
        storage = borrowed_storage(data, size if data else 0, deallocator, argument)
        storage.is_foreign = 1
    return new_tensor(dtype, dims, rank, storage)


def _free_dims(tensor: Tensor) -> None:
    if tensor.dims != tensor + Tensor.SIZE:
        libc.free(tensor.dims)


def TF_DeleteTensor(tensor: Tensor) -> None:
    if tensor and intrinsic.atomic_add(tensor, -1) == 1:
        release_storage(tensor.storage)
        _free_dims(tensor)
        libc.free(tensor)


def TF_TensorMaybeMove(tensor: Tensor) -> int:
    return tensor if tensor.storage.references == 1 and not tensor.storage.is_foreign else 0


def TF_TensorType(tensor: Tensor) -> int:
    return tensor.dtype


def TF_NumDims(tensor: Tensor) -> int:
    return tensor.rank


def TF_Dim(tensor: Tensor, axis: int) -> int:
    return tensor.dims[axis] if axis >= 0 and axis < tensor.rank else -1


def TF_TensorByteSize(tensor: Tensor) -> int:
    return tensor.storage.size


def TF_TensorData(tensor: Tensor) -> int:
    return tensor.storage.data


def TF_TensorElementCount(tensor: Tensor) -> int:
    return element_count(tensor.dims, tensor.rank)


def TF_TensorIsAligned(tensor: Tensor) -> int:
    """Well enough for this runtime, which no tensor fails to be."""
    return tensor != 0


def TF_SetShape(tensor: Tensor, dims: Words, rank: int) -> None:
    if element_count(dims, rank) >= 0:
        copy = Words(libc.malloc(WORD * rank + 1))
        libc.memcpy(copy, dims, WORD * rank)
        _free_dims(tensor)
        tensor.dims = copy
        tensor.rank = rank


def become(tensor: Tensor, source: Tensor, dtype: int, dims: Words, rank: int) -> None:
    """Makes a tensor a view of another's memory."""
    earlier = tensor.storage
    tensor.storage = Storage(retain(source.storage))
    tensor.dtype = dtype
    TF_SetShape(tensor, dims, rank)
    release_storage(earlier)


def TF_TensorBitcastFrom(
    source: Tensor, dtype: int, target: Tensor, dims: Words, rank: int, status: Status
) -> None:
    size = TF_TensorElementCount(source) * TF_DataTypeSize(source.dtype)
    item_size = TF_DataTypeSize(dtype)
    count = element_count(dims, rank)
    if not (item_size and TF_DataTypeSize(source.dtype)):
        TF_SetStatus(status, Code.INVALID_ARGUMENT, b"only a tensor of numbers can be bitcast")
    elif count < 0 or count > size or count * item_size != size:
        TF_SetStatus(status, Code.INVALID_ARGUMENT, b"a bitcast must keep the number of bytes")
    else:
        become(target, source, dtype, dims, rank)
        clear(status)


def _is_usable(tensor: Tensor, status: Status) -> int:
    if tensor:
        clear(status)
    else:
        TF_SetStatus(status, Code.INVALID_ARGUMENT, b"Invalid handle")
    return tensor


def TFE_NewTensorHandle(tensor: Tensor, status: Status) -> int:
    if not _is_usable(tensor, status):
        return 0
    shared = new_tensor(tensor.dtype, tensor.dims, tensor.rank, Storage(retain(tensor.storage)))
    if not shared:
        TF_SetStatus(status, Code.INVALID_ARGUMENT, b"the tensor has too few bytes for its shape")
    return shared


def TFE_NewTensorHandleFromTensor(context: int, tensor: Tensor, status: Status) -> int:
    return TFE_NewTensorHandle(tensor, status)


def TFE_TensorHandleResolve(handle: Tensor, status: Status) -> int:
    return TFE_NewTensorHandle(handle, status)


def _as_handle(tensor: Tensor, status: Status) -> Tensor:
    if tensor:
        clear(status)
    else:
        TF_SetStatus(status, Code.INVALID_ARGUMENT, b"no tensor has this shape and this size")
    return tensor


def TFE_NewTensorHandleFromScalar(dtype: int, data: int, size: int, status: Status) -> int:
    tensor = TF_AllocateTensor(dtype, Words(0), 0, size)
    if tensor:
        libc.memcpy(tensor.storage.data, data, size)
    return _as_handle(tensor, status)


def TFE_NewTensorHandleFromDeviceMemory(
    context: int,
    device: int,
    dtype: int,
    dims: Words,
    rank: int,
    data: int,
    size: int,
    deallocator: int,
    argument: int,
    status: Status,
) -> int:
    if not (device and libc.strcasestr(device, b"cpu")):
        TF_SetStatus(status, Code.UNIMPLEMENTED, b"a handle can only hold the CPU's memory")
        return 0
    storage = borrowed_storage(data, size, deallocator, argument)
    storage.is_foreign = 1
    return _as_handle(new_tensor(dtype, dims, rank, storage), status)


def TFE_AllocateHostTensor(context: int, dtype: int, dims: Words, rank: int, status: Status) -> int:
    size = element_count(dims, rank) * (STRING_SIZE if dtype == STRING else TF_DataTypeSize(dtype))
    return _as_handle(TF_AllocateTensor(dtype, dims, rank, size), status)


def TFE_DeleteTensorHandle(handle: Tensor) -> None:
    TF_DeleteTensor(handle)


def TFE_TensorHandleCopySharingTensor(handle: Tensor, status: Status) -> int:
    return _is_usable(handle, status) and retain(handle)


def TFE_TensorHandleDataType(handle: Tensor) -> int:
    return handle.dtype


def TFE_TensorHandleNumDims(handle: Tensor, status: Status) -> int:
    return handle.rank if _is_usable(handle, status) else -1


def TFE_TensorHandleNumElements(handle: Tensor, status: Status) -> int:
    return TF_TensorElementCount(handle) if _is_usable(handle, status) else -1


def TFE_TensorHandleDim(handle: Tensor, axis: int, status: Status) -> int:
    if not _is_usable(handle, status):
        return -1
    if axis < 0 or axis >= handle.rank:
        TF_SetStatus(status, Code.INVALID_ARGUMENT, b"the tensor has no such axis")
    return TF_Dim(handle, axis)


def TFE_TensorHandleDeviceName(handle: Tensor, status: Status) -> Any:
    return _is_usable(handle, status) and CPU


def TFE_TensorHandleBackingDeviceName(handle: Tensor, status: Status) -> Any:
    return _is_usable(handle, status) and CPU


def TFE_TensorHandleDeviceType(handle: Tensor, status: Status) -> Any:
    return _is_usable(handle, status) and b"CPU"


def TFE_TensorHandleDeviceID(handle: Tensor, status: Status) -> int:
    return 0 if _is_usable(handle, status) else -1


def TFE_TensorHandleGetStatus(handle: Tensor, status: Status) -> None:
    _is_usable(handle, status)


def TFE_TensorHandleDevicePointer(handle: Tensor, status: Status) -> int:
    return _is_usable(handle, status) and handle.storage.data


def TFE_TensorHandleDeviceMemorySize(handle: Tensor, status: Status) -> int:
    return _is_usable(handle, status) and handle.storage.size


def TFE_TensorHandleTensorDebugInfo(handle: Tensor, status: Status) -> int:
    return TFE_TensorHandleCopySharingTensor(handle, status)


def TFE_DeleteTensorDebugInfo(info: Tensor) -> None:
    TF_DeleteTensor(info)


def TFE_TensorDebugInfoOnDeviceNumDims(info: Tensor) -> int:
    return info.rank


def TFE_TensorDebugInfoOnDeviceDim(info: Tensor, axis: int) -> int:
    return TF_Dim(info, axis)
