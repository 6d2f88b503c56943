"""Tensors that have a value, or soon will."""

import operator
from collections.abc import Callable, Sequence
from numbers import Number
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorlet.core import dispatch, dtypes
from tensorlet.core.binding import natural_dtype
from tensorlet.core.conversion import frozen, to_array
from tensorlet.core.dispatch import raw
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError, InvalidTypeError, InvalidValueError
from tensorlet.core.operand import Operand
from tensorlet.core.resources import Cell
from tensorlet.core.shapes import TensorShape
from tensorlet.core.spec import SMALL, Array, Spec
from tensorlet.eager import memory
from tensorlet.runtime import devices

if TYPE_CHECKING:
    from tensorlet.backends.xla.device import Buffer, XlaDevice

_DLPACK_CPU = (1, 0)
_COMPARABLE = (Operand, Number, Sequence, np.ndarray, np.generic)


class Concrete(Operand):
    """What Tensors and Variables share: Python's protocols for a value that can be read now."""

    __slots__ = ()

    array: Array
    """The value itself, for the library's own use. It must never be written."""

    @property
    def nbytes(self) -> int:
        """The size of the value; for strings, the sum of their lengths."""
        if self.dtype is dtypes.string:
            return sum(map(len, self.array.flat))
        return self.array.size * self.dtype.size

    @property
    def ndim(self) -> int:
        return self.array.ndim

    @property
    def device(self) -> str:
        """The full name of the device that computed it."""
        return devices.CPU

    @property
    def backing_device(self) -> str:
        """The full name of the device whose memory holds it."""
        return devices.CPU

    def numpy(self) -> Array:
        """A copy of the value, which the caller owns."""
        if self.array.nbytes < memory.QUICKLY_COPIED_BYTES:
            return self.array.copy()
        is_last_use = type(self) is Tensor and memory.references(self) in memory.TEMPORARY
        if is_last_use and memory.is_whole_and_writable(self.array):
            return self.array
        return self.array.copy()

    def item(self) -> Any:
        """The only element, as a Python number or bytes."""
        if self.array.size != 1:
            raise InvalidValueError(f"a {self.spec} tensor is not a single value")
        return self.array.item()

    def equals(self, other: Any) -> bool:
        """Whether `other` has the same dtype, shape and elements."""
        if not isinstance(other, Concrete):
            try:
                other = Tensor(other, self.dtype)
            except InvalidArgumentError:
                return False
        return other.dtype is self.dtype and bool(np.array_equal(self.array, other.array))

    def __eq__(self, other: object) -> Any:
        if not isinstance(other, _COMPARABLE):
            return NotImplemented
        return raw.Equal(self, other, incompatible_shape_error=False)

    def __ne__(self, other: object) -> Any:
        if not isinstance(other, _COMPARABLE):
            return NotImplemented
        return raw.NotEqual(self, other, incompatible_shape_error=False)

    __hash__ = object.__hash__

    def __bool__(self) -> bool:
        if self.array.size != 1:
            raise InvalidValueError(
                f"a {self.spec} tensor is neither true nor false; "
                "use tl.reduce_any, tl.reduce_all or equals()"
            )
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __index__(self) -> int:
        if self.array.ndim or not self.dtype.is_integer:
            raise InvalidTypeError(f"a {self.spec} tensor is not an index")
        return operator.index(self.item())

    def __len__(self) -> int:
        if not self.array.ndim:
            raise InvalidTypeError("a scalar has no length")
        return len(self.array)

    def __format__(self, format_spec: str) -> str:
        return format(self.item(), format_spec) if format_spec else str(self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            return np.asarray(self._read_only_view(), dtype, copy=False)
        return np.array(self.array, dtype)

    def __dlpack__(self, **options: Any) -> Any:
        # A consumer may write to what it gets, so it shares our memory only if it insists.
        shares = options.get("copy") is False
        return (self._read_only_view() if shares else self.numpy()).__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU

    def _read_only_view(self) -> Array:
        view = self.array.view()
        view.flags.writeable = False
        return view

    def _describe(self, opening: str) -> str:
        values = np.array2string(self.array, separator=", ", prefix=opening)
        return f"{opening}{values}, shape={self.shape}, dtype={self.dtype.name})"


class Tensor(Concrete):
    """An immutable array on which ops run at once.

    `tl.constant` makes one too, and also takes tensors, a shape, or a place in a graph.
    """

    # Keras hangs masks on tensors, so they have a __dict__.
    __slots__ = ("__dict__", "__weakref__", "array", "dtype")

    def __init__(self, value: Any, dtype: Any = None) -> None:
        self.dtype = natural_dtype([value]) if dtype is None else dtypes.as_dtype(dtype)
        self.array = frozen(to_array(value, self.dtype))

    @property
    def spec(self) -> Spec:
        array = self.array
        if self.dtype.kind != "handle":
            return Spec(self.dtype, array.shape, array)
        held = array.flat[0] if array.size else None
        variable = (Spec(held.dtype, held.declared_shape),) if isinstance(held, Cell) else None
        return Spec(self.dtype, array.shape, handle=variable)

    @property
    def shape(self) -> TensorShape:
        return TensorShape._of_lengths(self.array.shape)

    @property
    def rank(self) -> int:
        return self.array.ndim

    def to(self, device: str) -> "Tensor":
        """The same value on that device; gradients pass. Strings and handles stay on the CPU."""
        name = devices.resolve(device)
        if name == self.backing_device:
            return self
        with dispatch.placed(name):
            return raw.Identity(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return wrap, (self.array, self.dtype)

    def __repr__(self) -> str:
        return self._describe("tl.Tensor(")


def wrap(array: Array, dtype: DType) -> Tensor:
    """A Tensor around this very array, which is of `dtype` and which nobody will change."""
    tensor = object.__new__(Tensor)
    tensor.array = array
    tensor.dtype = dtype
    return tensor


class DeviceTensor(Tensor):
    """A tensor in a device's memory. Whatever needs its value on the host fetches it."""

    __slots__ = ("_device", "_fetched", "buffer")

    def __init__(self, buffer: "Buffer", dtype: DType, device: "XlaDevice") -> None:
        self.buffer = buffer
        self.dtype = dtype
        self._device = device
        self._fetched: Array | None = None

    @property
    def array(self) -> Array:  # type: ignore[override]
        if self._fetched is None:
            self._fetched = self._device.fetch(self.buffer)
        return self._fetched

    @property
    def device(self) -> str:
        return self._device.name

    backing_device = device

    @property
    def spec(self) -> Spec:
        # Gradient rules need the values of axes and shapes.
        is_short = self.dtype.is_integer and self.buffer.size <= SMALL
        return Spec(self.dtype, self.buffer.shape, self.array if is_short else None)

    @property
    def shape(self) -> TensorShape:
        return TensorShape(self.buffer.shape)

    @property
    def rank(self) -> int:
        return self.buffer.ndim

    ndim = rank

    @property
    def nbytes(self) -> int:
        return self.buffer.nbytes


def device_among(tensors: Sequence[Tensor]) -> str:
    """Where an op that nobody placed runs: with the first of its inputs that is on a device."""
    if devices.opened:
        for tensor in tensors:
            if isinstance(tensor, DeviceTensor):
                return tensor.device
    return devices.CPU


class PendingTensor(Tensor):
    """One result of work that is queued. Whatever needs its value or shape waits for it."""

    __slots__ = ("_index", "_wait")

    def __init__(self, wait: Callable[[], Sequence[Array]], index: int, dtype: DType) -> None:
        self._wait = wait
        self._index = index
        self.dtype = dtype

    @property
    def array(self) -> Array:  # type: ignore[override]
        return self._wait()[self._index]
