"""Kernels that read NumPy's arrays and Python's `bytes` where they lie, and write results back.

An operand named `array` has, in place of the address of elements, that of a NumPy array object.
"""

from tensorlet.backends.cpu.codegen.values import Pointer
from tensorlet.backends.cpu.kernels.dynamic.movement import take_strided
from tensorlet.backends.cpu.kernels.dynamic.routine import Scope, Tensor, Text
from tensorlet.core import dtypes
from tensorlet.executable.frames import (
    ARRAY_DATA,
    ARRAY_DIMS,
    ARRAY_RANK,
    ARRAY_STRIDES,
    BYTES_DATA,
    BYTES_SIZE,
    OBJECT_TYPE,
    State,
)


def read_array(k: Scope, array: Tensor, out: Tensor) -> None:
    fields = array.at(0)
    k.require(fields[ARRAY_RANK].cast(dtypes.int32).equals(out.rank))
    dims, strides = (Pointer.at(fields[x], dtypes.int64) for x in (ARRAY_DIMS, ARRAY_STRIDES))
    start, axes = Pointer.at(fields[ARRAY_DATA], dtypes.uint8), range(out.rank)
    take_strided(k, out, start, [dims[axis] for axis in axes], [strides[axis] for axis in axes])


def read_strings(k: Scope, objects: Tensor, out: Tensor) -> None:
    out.allocate(*objects.dims)
    bytes_type = k.state[State.BYTES_TYPE]
    with k.loop(out.size) as index:
        k.require(objects[index].differs(0))
        fields = Pointer.at(objects[index], dtypes.int64)
        k.require(fields[OBJECT_TYPE].equals(bytes_type))
        out[index] = Text((fields + BYTES_DATA).viewed_as(dtypes.uint8), fields[BYTES_SIZE])


def as_strings(k: Scope, pairs: Tensor, out: Tensor) -> None:
    """Takes rows of an address and a length, which the runtime has made, for strings."""
    out.view(pairs.bytes, pairs.dims[:1])


def check_string_bytes(k: Scope, texts: Tensor) -> None:
    """Strings share their bytes here, but each will have its own as a Python object."""
    total, most = k.variable(0), k.state[State.MAX_MEMORY]
    with k.loop(texts.size) as index:
        total.set(total.get() + texts.text(index).size)
        k.require(total.get() <= most)


def write_array(k: Scope, x: Tensor, array: Tensor) -> None:
    """Fills a new array of the same shape. For strings, the caller must hold the GIL."""
    target = Pointer.at(array.at(0)[ARRAY_DATA], dtypes.int64)
    if x.dtype is not dtypes.string:
        k.copy(target, x.bytes, x.size * x.item_bytes)
        return
    with k.loop(x.size) as index:
        text = x.text(index)
        made = k.emitter.call_c(k.state[State.NEW_BYTES], text.start.address, text.size)
        k.require(made.differs(0))
        k.emitter.call_c(k.state[State.RELEASE], target[index])
        target[index] = made
