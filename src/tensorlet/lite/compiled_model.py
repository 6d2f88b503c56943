"""LiteRT's `CompiledModel`, as a front of the interpreter."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import wraps
from typing import Any, NamedTuple, ParamSpec, Self, TypeVar

import numpy as np

from tensorlet.core.errors import (
    Error,
    FailedPreconditionError,
    InvalidValueError,
    UnimplementedError,
    listing,
)
from tensorlet.formats import files
from tensorlet.lite.errors import also
from tensorlet.lite.experimental import OpResolverType
from tensorlet.lite.interpreter import Details, Interpreter, as_shape, check_strictly
from tensorlet.lite.options import CpuKernelMode, Environment, HardwareAccelerator, Options
from tensorlet.lite.subgraph import Subgraph
from tensorlet.lite.tensor_buffer import TensorBuffer
from tensorlet.models.tflite.node import working_dtype

_NO_SIGNATURE = "<placeholder signature>"
"""LiteRT's key for the first subgraph of a model without signatures."""
_HOST_MEMORY = 1

_P = ParamSpec("_P")
_R = TypeVar("_R")


def _as_litert_raises(method: Callable[_P, _R]) -> Callable[_P, _R]:
    @wraps(method)
    def checked(*arguments: _P.args, **keywords: _P.kwargs) -> _R:
        try:
            return method(*arguments, **keywords)
        except Error as error:
            raise also(RuntimeError, error) from None

    return checked


class _Signature(NamedTuple):
    key: str
    subgraph: Subgraph
    inputs: Sequence[tuple[str, int]]
    outputs: Sequence[tuple[str, int]]
    """Names with their tensors."""


class CompiledModel:
    """Runs a .tflite model on buffers. `from_file` and `from_buffer` make one."""

    def __init__(self, interpreter: Interpreter, environment: Environment) -> None:
        self.environment = environment
        self._open: tuple[Interpreter, list[_Signature]] | None
        self._open = interpreter, _signatures_of(interpreter)

    @classmethod
    @_as_litert_raises
    def from_file(
        cls,
        model_path: files.PathLike,
        hardware_accel: HardwareAccelerator | None = None,
        environment: Environment | None = None,
        options: Options | None = None,
    ) -> Self:
        interpreter = Interpreter(model_path, **_settings(hardware_accel, options))
        return cls(interpreter, environment or Environment())

    @classmethod
    @_as_litert_raises
    def from_buffer(
        cls,
        model_data: bytes,
        hardware_accel: HardwareAccelerator | None = None,
        environment: Environment | None = None,
        options: Options | None = None,
    ) -> Self:
        interpreter = Interpreter(model_content=model_data, **_settings(hardware_accel, options))
        return cls(interpreter, environment or Environment())

    def close(self) -> None:
        self._open = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def get_num_signatures(self) -> int:
        return len(self._parts()[1])

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        return {signature.key: _names(signature) for signature in self._parts()[1]}

    @_as_litert_raises
    def get_signature_by_index(self, index: int) -> dict[str, Any]:
        signature = self._at(index)
        return {"key": signature.key, **_names(signature)}

    def get_signature_index(self, key: str) -> int:
        """-1 if there is no such signature."""
        keys = [signature.key for signature in self._parts()[1]]
        return keys.index(key) if key in keys else -1

    def is_fully_accelerated(self) -> bool:
        """Always true, as no part of a model is handed to another runtime."""
        return True

    @_as_litert_raises
    def get_input_tensor_details(self, signature_key: str) -> dict[str, Details]:
        signature = self._named(signature_key)
        return {name: self._details(signature, name, index) for name, index in signature.inputs}

    @_as_litert_raises
    def get_output_tensor_details(self, signature_key: str) -> dict[str, Details]:
        signature = self._allocated(self._named(signature_key))
        return {name: self._details(signature, name, index) for name, index in signature.outputs}

    @_as_litert_raises
    def get_input_buffer_requirements(self, input_index: int, signature_index: int = 0) -> Details:
        return _requirements(
            _item(self.create_input_buffers(signature_index), input_index, "input")
        )

    @_as_litert_raises
    def get_output_buffer_requirements(
        self, output_index: int, signature_index: int = 0
    ) -> Details:
        buffers = self.create_output_buffers(signature_index)
        return _requirements(_item(buffers, output_index, "output"))

    @_as_litert_raises
    def create_input_buffers(self, signature_index: int) -> list[TensorBuffer]:
        signature = self._at(signature_index)
        return [_buffer(signature.subgraph, index) for _, index in signature.inputs]

    @_as_litert_raises
    def create_output_buffers(self, signature_index: int) -> list[TensorBuffer]:
        signature = self._allocated(self._at(signature_index))
        return [_buffer(signature.subgraph, index) for _, index in signature.outputs]

    @_as_litert_raises
    def create_input_buffer_by_name(self, signature_key: str, input_name: str) -> TensorBuffer:
        signature = self._named(signature_key)
        return _buffer(signature.subgraph, _value(dict(signature.inputs), input_name, "input"))

    @_as_litert_raises
    def create_output_buffer_by_name(self, signature_key: str, output_name: str) -> TensorBuffer:
        signature = self._allocated(self._named(signature_key))
        return _buffer(signature.subgraph, _value(dict(signature.outputs), output_name, "output"))

    @_as_litert_raises
    def resize_input_tensor(
        self, input_index: int, dims: Sequence[int], signature_index: int = 0, strict: bool = True
    ) -> None:
        """Gives an input a new shape. If `strict`, only the axes that the model leaves open."""
        signature = self._at(signature_index)
        _resize(signature.subgraph, _item(signature.inputs, input_index, "input")[1], dims, strict)

    @_as_litert_raises
    def resize_input_tensor_by_name(
        self, signature_key: str, input_name: str, dims: Sequence[int], strict: bool = True
    ) -> None:
        signature = self._named(signature_key)
        index = _value(dict(signature.inputs), input_name, "input")
        _resize(signature.subgraph, index, dims, strict)

    @_as_litert_raises
    def run_by_index(
        self,
        signature_index: int,
        input_buffers: Sequence[TensorBuffer],
        output_buffers: Sequence[TensorBuffer],
    ) -> None:
        self._run(self._at(signature_index), input_buffers, output_buffers)

    @_as_litert_raises
    def run_by_name(
        self,
        signature_key: str,
        input_map: Mapping[str, TensorBuffer],
        output_map: Mapping[str, TensorBuffer],
    ) -> None:
        signature = self._named(signature_key)
        inputs = [_value(input_map, name, "buffer for the input") for name, _ in signature.inputs]
        outputs = [
            _value(output_map, name, "buffer for the output") for name, _ in signature.outputs
        ]
        self._run(signature, inputs, outputs)

    def _run(
        self, signature: _Signature, inputs: Sequence[TensorBuffer], outputs: Sequence[TensorBuffer]
    ) -> None:
        for buffers, ports in (inputs, signature.inputs), (outputs, signature.outputs):
            if len(buffers) != len(ports) or not all(isinstance(x, TensorBuffer) for x in buffers):
                raise InvalidValueError(f"give one TensorBuffer for each of {listing(dict(ports))}")
        subgraph = signature.subgraph
        # As in LiteRT, a buffer that was made for another shape brings that shape with it.
        for buffer, (_, index) in zip(inputs, signature.inputs):
            if buffer._held().shape != subgraph.shape(index):
                with suppress(InvalidValueError):
                    _resize(subgraph, index, buffer._held().shape, strict=True)
        self._allocated(signature)
        for buffer, (_, index) in zip(inputs, signature.inputs):
            subgraph.write(index, buffer._view(subgraph.shape(index), _dtype(subgraph, index)))
        subgraph.invoke()
        for buffer, (_, index) in zip(outputs, signature.outputs):
            buffer.write(subgraph.read(index))

    def _parts(self) -> tuple[Interpreter, list[_Signature]]:
        if self._open is None:
            raise also(RuntimeError, FailedPreconditionError("the model has been closed"))
        return self._open

    def _at(self, index: int) -> _Signature:
        return _item(self._parts()[1], index, "signature")

    def _named(self, key: str) -> _Signature:
        return _value(
            {signature.key: signature for signature in self._parts()[1]}, key, "signature"
        )

    def _allocated(self, signature: _Signature) -> _Signature:
        self._parts()[0]._allocate(signature.subgraph)
        return signature

    def _details(self, signature: _Signature, name: str, index: int) -> Details:
        subgraph = signature.subgraph
        dtype, shape = working_dtype(subgraph.tensors[index]).name, list(subgraph.shape(index))
        return {"name": name, "index": index, "dtype": dtype, "shape": shape}


def _settings(accelerators: HardwareAccelerator | None, options: Options | None) -> dict[str, Any]:
    if options is not None and accelerators is not None:
        raise InvalidValueError("give either options or hardware_accel, not both")
    options = options or Options(HardwareAccelerator.CPU if accelerators is None else accelerators)
    if not int(options.hardware_accelerators) & HardwareAccelerator.CPU:
        raise UnimplementedError(
            "LiteRT's accelerators are its plug-ins. Allow HardwareAccelerator.CPU, or choose a"
            " device with tl.load(..., device=...)."
        )
    is_reference = options.cpu_options.kernel_mode == CpuKernelMode.REFERENCE
    resolver = OpResolverType.BUILTIN_REF if is_reference else OpResolverType.AUTO
    threads = options.cpu_options.num_threads or None
    return {"num_threads": threads, "experimental_op_resolver_type": resolver}


def _signatures_of(interpreter: Interpreter) -> list[_Signature]:
    found = []
    for key, stated in interpreter._file.signatures.items():
        subgraph = interpreter._subgraphs[stated.subgraph]
        sides = (stated.inputs, subgraph.inputs), (stated.outputs, subgraph.outputs)
        found.append(_Signature(key, subgraph, *(_in_order(*side) for side in sides)))
    main = interpreter._main
    own = ([(main.tensors[i].name, i) for i in side] for side in (main.inputs, main.outputs))
    return found or [_Signature(_NO_SIGNATURE, main, *own)]


def _in_order(ports: Mapping[str, int], tensors: Sequence[int]) -> list[tuple[str, int]]:
    """LiteRT counts a signature's inputs and outputs as its subgraph lists them."""
    places = {index: place for place, index in enumerate(tensors)}
    return sorted(ports.items(), key=lambda port: places.get(port[1], len(places)))


def _names(signature: _Signature) -> dict[str, list[str]]:
    sides = {"inputs": signature.inputs, "outputs": signature.outputs}
    return {side: [name for name, _ in ports] for side, ports in sides.items()}


def _dtype(subgraph: Subgraph, index: int) -> np.dtype[Any]:
    tensor = subgraph.tensors[index]
    if not working_dtype(tensor).size:
        raise UnimplementedError(
            f"{tensor.name!r} is a {tensor.dtype}, which no buffer holds; use Interpreter"
        )
    return working_dtype(tensor).dtype


def _buffer(subgraph: Subgraph, index: int) -> TensorBuffer:
    return TensorBuffer(np.zeros(subgraph.shape(index), _dtype(subgraph, index)))


def _requirements(buffer: TensorBuffer) -> Details:
    return {"buffer_size": buffer._held().nbytes, "supported_types": [_HOST_MEMORY]}


def _resize(subgraph: Subgraph, index: int, dims: Sequence[int], strict: bool) -> None:
    shape = as_shape(dims)
    if strict:
        check_strictly(subgraph, index, shape)
    subgraph.resize(index, shape)


def _item(items: Sequence[_R], index: int, what: str) -> _R:
    if index not in range(len(items)):
        raise InvalidValueError(f"the {what} index {index!r} is outside 0 to {len(items) - 1}")
    return items[index]


def _value(by_name: Mapping[str, _R], name: str, what: str) -> _R:
    if name not in by_name:
        raise InvalidValueError(f"there is no {what} {name!r}, only {listing(by_name)}")
    return by_name[name]
