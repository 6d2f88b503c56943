"""Executables as bytes, with references in the place of what the model itself holds."""

import ctypes
import io
import os
import pickle
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from tensorlet.core.lengths import Length
from tensorlet.core.signature import OpSignature
from tensorlet.core.spec import Array
from tensorlet.executable import loading
from tensorlet.executable.loading import Environment
from tensorlet.executable.schema import Deferred
from tensorlet.graph.body import Body
from tensorlet.graph.copying import pruned_copy
from tensorlet.graph.function import Function
from tensorlet.graph.graph import Graph
from tensorlet.graph.pickling import graph_state

MAX_COPIED_BYTES = 4 << 20
"""Of arrays that lie in none of the model's files: tables of offsets, and decoded constants."""

_PLAIN_DATA = (
    *("tensorlet.executable.", "tensorlet.graph.operation", "tensorlet.graph.pickling"),
    *("tensorlet.core.attrs", "tensorlet.core.dtypes", "tensorlet.core.shapes"),
    *("tensorlet.core.spec", "tensorlet.core.lengths", "numpy", "ml_dtypes"),
    *("tensorlet.core.signature", "tensorlet.graph.named_body", "pathlib"),
    *("tensorlet.models.calls", "tensorlet.models.outline", "tensorlet.models.signatures"),
    *("tensorlet.formats.checkpoints.slices", "tensorlet.formats.checkpoints.v2.Index"),
    "tensorlet.formats.checkpoints.base.StoredTensor",
)
"""The modules and classes whose objects hold no state, so that a copy serves as well."""


class UnsavableError(Exception):
    """It holds something that another process could not find again, or too much."""


def to_bytes(item: object, environment: Environment) -> bytes:
    try:
        return _Writer(environment).encode(item)
    except (RecursionError, pickle.PicklingError) as error:
        raise UnsavableError(str(error)) from None


class _File(NamedTuple):
    number: int


class _Writer(pickle.Pickler):
    def __init__(self, environment: Environment) -> None:
        self._stream, self._environment = io.BytesIO(), environment
        super().__init__(self._stream, pickle.HIGHEST_PROTOCOL)
        self._keys = {id(resource): key for key, resource in environment.resources}
        self._files = [
            (*_bounds(np.frombuffer(data, np.uint8)), _File(number))
            for number, data in enumerate(environment.files)
        ]
        self._copied_bytes = 0
        self._plain_types: set[type] = {FunctionType, type(len), slice, complex, type(...)}

    def encode(self, item: object) -> bytes:
        self.dump(item)
        return self._stream.getvalue()

    def reducer_override(self, item: Any) -> Any:
        kind = type(item)
        if kind in self._plain_types or isinstance(item, type):
            return NotImplemented
        if kind is np.ndarray:
            return self._array(item)
        if kind is _File:
            return loading.file, (item.number,)
        if kind is Deferred:
            inner = _Writer(self._environment)
            data = inner.encode(item.get())
            self._count(inner._copied_bytes)
            return loading.deferred, (data,)
        if id(item) in self._keys:
            return loading.resource, (self._keys[id(item)],)
        if isinstance(item, OpSignature) and (function := getattr(item, "function", None)):
            return getattr, (function, "signature")
        if kind is Function:
            return self._function(item)
        if kind is Body:
            return _body(item)
        if kind is Graph:
            # Its nodes hold the functions that they call, so it needs no library.
            return Graph, (), graph_state(item)._replace(functions={})
        if kind is Length or not f"{kind.__module__}.{kind.__name__}".startswith(_PLAIN_DATA):
            raise UnsavableError(f"it holds a {kind.__name__}")
        self._plain_types.add(kind)
        return NotImplemented

    def _array(self, array: Array) -> Any:
        """With its strides, since a sum on NumPy may round differently in another layout."""
        if array.dtype.hasobject:
            self._count(sum(len(x) for x in array.flat if isinstance(x, bytes)) + array.nbytes)
            return loading.objects, (array.shape, array.ravel().tolist())
        low, high = _bounds(array)
        address = array.__array_interface__["data"][0]
        for start, stop, file in self._files:
            if start <= low and high <= stop:
                return np.ndarray, (array.shape, array.dtype, file, address - start, array.strides)
        self._count(high - low)
        copy = ctypes.string_at(low, high - low) if array.size else b""
        return np.ndarray, (array.shape, array.dtype, copy, address - low, array.strides)

    def _count(self, nbytes: int) -> None:
        self._copied_bytes += nbytes
        if self._copied_bytes > MAX_COPIED_BYTES:
            raise UnsavableError("too many of its constants lie outside the model's files")

    def _function(self, function: Function) -> Any:
        own = self._environment.functions().get(function.name)
        body: Body | bool
        if own is not None and (own is function or own.as_lowered is function):
            body = own is not function
            identity = f"{function.name} {body}"
        else:
            body, identity = function.body, os.urandom(16).hex()
        identity = self._environment.identities.setdefault(function, identity)
        return loading.function, (identity, function.name, body)


def _body(body: Body) -> Any:
    """A loop's body may lie in the graph that holds the loop, so it gets a graph of its own."""
    if any(x.is_ref for x in body.inputs):
        raise UnsavableError("a body takes a reference variable")
    copy = pruned_copy(body, keeps_specs=True)
    return Body, (copy.graph, copy.inputs, copy.outputs, copy.targets)


def _bounds(array: Array) -> tuple[int, int]:
    if not array.size:
        return (array.__array_interface__["data"][0],) * 2
    return np.lib.array_utils.byte_bounds(array)
