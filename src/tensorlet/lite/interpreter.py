"""The interpreter's two faces: LiteRT's Python interface, and a typed one."""

import operator
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.collector import bulk_work
from tensorlet.core.conversion import to_array
from tensorlet.core.errors import (
    DataLossError,
    Error,
    InvalidArgumentError,
    InvalidTypeError,
    InvalidValueError,
    listing,
    suggest,
)
from tensorlet.core.spec import Array
from tensorlet.formats import files
from tensorlet.formats.tflite import model, values
from tensorlet.formats.tflite.reader import is_tflite
from tensorlet.lite import tensors
from tensorlet.lite.errors import (
    InvalidTensorDataCountError,
    InvalidTensorIndexError,
    InvokeRequiredError,
    ModelLoadError,
    also,
)
from tensorlet.lite.experimental import OpResolverType, load_delegate
from tensorlet.lite.subgraph import Shape, Subgraph
from tensorlet.models import setting_up
from tensorlet.models.file_policy import FilePolicy
from tensorlet.models.tflite.loader import loaded_model, read_file
from tensorlet.models.tflite.node import working_dtype
from tensorlet.models.tflite.translation import Translation
from tensorlet.runtime.runtime import Runtime

__all__ = [
    "Interpreter",
    "InterpreterWithCustomOps",
    "OpResolverType",
    "SignatureRunner",
    "load_delegate",
]

Details = dict[str, Any]


class Interpreter:
    """Runs a .tflite model. Like LiteRT's, it serves one thread at a time.

    The options after `experimental_preserve_all_tensors` tune LiteRT's delegates and memory, and
    are accepted only so that programs need no change.
    """

    def __init__(
        self,
        model_path: files.PathLike | None = None,
        model_content: bytes | None = None,
        experimental_delegates: Sequence[Any] | None = None,
        num_threads: int | None = None,
        experimental_op_resolver_type: OpResolverType = OpResolverType.AUTO,
        experimental_preserve_all_tensors: bool = False,
        experimental_disable_delegate_clustering: bool = False,
        experimental_default_delegate_latest_features: bool = False,
        experimental_compress_quantization_zero_points: bool = False,
        experimental_disable_delegate_node_fusion: bool = False,
        experimental_force_delegate_node_profiling: bool = False,
    ) -> None:
        if experimental_delegates:
            load_delegate(experimental_delegates[0])
        if num_threads is not None and not (isinstance(num_threads, int) and num_threads >= 1):
            raise InvalidValueError(f"num_threads must be an int of 1 or more, not {num_threads!r}")
        engine = _engine(experimental_op_resolver_type)
        self._runtime = Runtime(threads=num_threads, engine=engine, files=FilePolicy(None, ()))
        self._translation = _translate(model_path, model_content)
        self._file = self._translation.file
        self._subgraphs = {
            index: Subgraph(scope, self._runtime, keeps_all=experimental_preserve_all_tensors)
            for index, scope in self._translation.entry_points.items()
        }
        self._main = self._subgraphs[0]
        self._is_set_up = False
        self.experimental_compress_quantization_zero_points = (
            experimental_compress_quantization_zero_points
        )

    def allocate_tensors(self) -> None:
        """Checks that the model can run on the present input shapes, and works out the rest."""
        self._allocate(self._main)

    def resize_tensor_input(self, input_index: int, tensor_size: Any, strict: bool = False) -> None:
        """Gives a tensor a new shape. If `strict`, only the axes that the model leaves open."""
        shape = as_shape(tensor_size)
        try:
            index = _checked_index(input_index, self._main.tensors)
            if strict:
                check_strictly(self._main, index, shape)
            self._main.resize(index, shape)
        except Error as error:
            raise also(RuntimeError, error) from None

    def set_tensor(self, tensor_index: int, value: Any) -> None:
        """Copies a value, of exactly the tensor's dtype and shape, into a tensor."""
        index = _checked_index(tensor_index, self._main.tensors)
        self._main.write(index, _fitted(self._main, index, value))

    def get_tensor(self, tensor_index: int, subgraph_index: int = 0) -> Any:
        """A copy of any tensor.

        The first request for an inner one repeats the latest invocation, without changing the
        model's state; later invocations keep it.
        """
        all_tensors = self._tensors(subgraph_index)
        index = _checked_index(tensor_index, all_tensors)
        if subgraph_index in self._subgraphs:
            return _as_result(self._subgraphs[subgraph_index].read(index))
        if all_tensors[index].data is None:
            raise InvalidValueError(
                f"subgraph {subgraph_index} runs inside an operator, so only its constants are kept"
            )
        return _as_result(tensors.constant_value(all_tensors[index]))

    def tensor(self, tensor_index: int) -> Callable[[], Array]:
        """A function that gives a view of a tensor, to read or write without a copy."""
        return lambda: self._main.view(_checked_index(tensor_index, self._main.tensors))

    def invoke(self) -> None:
        _invoke(self._main)

    def reset_all_variables(self) -> None:
        """Resets the state of LSTM, RNN and SVDF operators. Resource variables are left alone."""
        for subgraph in self._subgraphs.values():
            subgraph.reset_variables()

    def get_input_details(self) -> list[Details]:
        return [self._get_tensor_details(index, 0) for index in self._main.inputs]

    def get_output_details(self) -> list[Details]:
        return [self._get_tensor_details(index, 0) for index in self._main.outputs]

    def get_tensor_details(self, subgraph_index: int = 0) -> list[Details]:
        indices = range(len(self._tensors(subgraph_index)))
        return [self._get_tensor_details(index, subgraph_index) for index in indices]

    def num_subgraphs(self) -> int:
        return len(self._file.subgraphs)

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        return {
            key: {side: list(ports) for side, ports in signature.items()}
            for key, signature in self._get_full_signature_list().items()
        }

    def get_signature_runner(self, signature_key: str | None = None) -> "SignatureRunner":
        """The key may be left out if the model has just one signature."""
        keys = self._file.signatures
        if signature_key is None and len(keys) != 1:
            raise InvalidValueError(f"give a signature's key; the model has {listing(keys)}")
        return SignatureRunner(self, next(iter(keys)) if signature_key is None else signature_key)

    @property
    def input_count(self) -> int:
        return len(self._main.inputs)

    @property
    def output_count(self) -> int:
        return len(self._main.outputs)

    def resize_input(self, index: int, shape: Any) -> None:
        """Like `resize_tensor_input`, but `index` counts the inputs."""
        self.resize_tensor_input(_item(self._main.inputs, index), shape)

    def copy_to_input(self, index: int, data: Any) -> tensors.Tensor:
        """Fills an input from an array or from raw bytes, and returns it."""
        tensor_index = _item(self._main.inputs, index)
        self._main.require_allocated()
        tensor, shape = self._main.tensors[tensor_index], self._main.shape(tensor_index)
        self.set_tensor(tensor_index, _from_data(data, working_dtype(tensor), shape))
        return self.input(index)

    def input(self, index: int) -> tensors.Tensor:
        return self._typed(_item(self._main.inputs, index))

    def output(self, index: int) -> tensors.Tensor:
        tensor_index = _item(self._main.outputs, index)
        if not self._main.was_invoked:
            raise InvokeRequiredError
        return self._typed(tensor_index)

    # Tools that inspect models call the next three, though LiteRT does not make them public.

    def _get_tensor_details(self, tensor_index: int, subgraph_index: int = 0) -> Details:
        all_tensors = self._tensors(subgraph_index)
        index = _checked_index(tensor_index, all_tensors)
        live = self._subgraphs.get(subgraph_index)
        shape = all_tensors[index].shape if live is None else live.shape(index)
        return tensors.details(all_tensors, index, shape)

    def _get_ops_details(self) -> list[Details]:
        def types(indices: Sequence[int]) -> list[type]:
            return [tensors.numpy_type(self._main.tensors[i]) for i in indices if i != model.ABSENT]

        return [
            {
                "index": index,
                "op_name": item.name,
                "inputs": np.array(item.inputs, np.int32),
                "outputs": np.array(item.outputs, np.int32),
                "operand_types": types(item.inputs),
                "result_types": types(item.outputs),
            }
            for index, item in enumerate(self._file.subgraphs[0].operators)
        ]

    def _get_full_signature_list(self) -> dict[str, dict[str, dict[str, int]]]:
        return {
            key: {"inputs": _sorted(signature.inputs), "outputs": _sorted(signature.outputs)}
            for key, signature in self._file.signatures.items()
        }

    def _typed(self, index: int) -> tensors.Tensor:
        return tensors.typed_tensor(self._main.tensors[index], self._main.read(index))

    def _tensors(self, subgraph_index: int) -> Sequence[model.Tensor]:
        if subgraph_index in self._subgraphs:
            return self._subgraphs[subgraph_index].tensors
        if subgraph_index not in range(self.num_subgraphs()):
            raise InvalidValueError(
                f"the subgraph index {subgraph_index!r} is outside 0 to {self.num_subgraphs() - 1}"
            )
        return self._file.subgraphs[subgraph_index].tensors

    def _allocate(self, subgraph: Subgraph) -> None:
        try:
            if not self._is_set_up:
                setting_up.set_up(loaded_model(self._translation), self._runtime)
                self._is_set_up = True
            subgraph.allocate()
        except Error as error:
            raise also(RuntimeError, error) from None


class InterpreterWithCustomOps(Interpreter):
    """The registerers are LiteRT's native code, and are never called.

    A custom operator runs if tensorlet has it, or if `tl.register_op` has supplied it.
    """

    def __init__(self, custom_op_registerers: Sequence[Any] | None = None, **options: Any) -> None:
        super().__init__(**options)


class SignatureRunner:
    """Calls one signature with arrays as keywords, resizing and allocating as they require."""

    def __init__(self, interpreter: Interpreter, signature_key: str) -> None:
        signatures = interpreter._file.signatures
        if not isinstance(signature_key, str) or signature_key not in signatures:
            raise InvalidValueError(
                f"the model has no signature {signature_key!r}."
                f"{suggest(signature_key, signatures)} It has {listing(signatures)}."
            )
        signature = signatures[signature_key]
        self._interpreter = interpreter
        self._subgraph_index = signature.subgraph
        self._inputs, self._outputs = _sorted(signature.inputs), _sorted(signature.outputs)

    def __call__(self, /, **inputs: Any) -> dict[str, Any]:
        if inputs.keys() != self._inputs.keys():
            raise InvalidValueError(
                f"the signature takes {listing(self._inputs)}, but was given {listing(inputs)}"
            )
        subgraph = self._interpreter._subgraphs[self._subgraph_index]
        arrays = {self._inputs[name]: _as_array(value) for name, value in inputs.items()}
        for index, array in arrays.items():
            subgraph.resize(index, array.shape)
        self._interpreter._allocate(subgraph)
        for index, array in arrays.items():
            subgraph.write(index, _fitted(subgraph, index, array))
        _invoke(subgraph)
        return {name: _as_result(subgraph.read(index)) for name, index in self._outputs.items()}

    def get_input_details(self) -> dict[str, Details]:
        return self._details(self._inputs)

    def get_output_details(self) -> dict[str, Details]:
        return self._details(self._outputs)

    def _details(self, ports: Mapping[str, int]) -> dict[str, Details]:
        describe = self._interpreter._get_tensor_details
        return {name: describe(index, self._subgraph_index) for name, index in ports.items()}


def _engine(resolver: Any) -> str:
    """Takes LiteRT's own enum too, for programs that change only some of their imports."""
    name = getattr(resolver, "name", None)
    if name not in OpResolverType.__members__:
        raise InvalidValueError(f"{resolver!r} is not an OpResolverType")
    return "reference" if name == "BUILTIN_REF" else "auto"


@bulk_work()
def _translate(model_path: Any, model_content: Any) -> Translation:
    if bool(model_path) == bool(model_content):
        problem = InvalidValueError("give either model_path or model_content, and not an empty one")
        raise also(ModelLoadError, problem)
    if model_content and not isinstance(model_content, bytes | bytearray | memoryview):
        raise InvalidTypeError(f"model_content must be bytes, not {type(model_content).__name__}")
    place = None
    try:
        path = files.as_path(model_path) if model_path else None
        if path is None:
            data = memoryview(bytes(model_content))
        else:
            data = files.read(path) if os.path.isfile(path) else memoryview(b"")  # noqa: PTH113
        if not is_tflite(data):
            found = _located(path or data)
            data, path = found.data, found.path
        place = path or "model_content"
        return Translation(read_file(data, path, allow_files=True))
    except Error as error:
        raise also(ModelLoadError, error.within(place) if place else error) from None


def _located(source: Any) -> Any:
    """A .tflite file within a folder or an archive. Any other file is named for what it is."""
    from tensorlet.formats.sniffing import Kind
    from tensorlet.models.locating import locate

    try:
        found = locate(source)
    except InvalidArgumentError as error:
        raise DataLossError(error.message) from None
    if found.kind is not Kind.TFLITE:
        raise DataLossError(f"{found.name} is not a .tflite model. Open it with tl.load.")
    return found


def _invoke(subgraph: Subgraph) -> None:
    try:
        subgraph.invoke()
    except Error as error:
        raise also(RuntimeError, error) from None


def _sorted(ports: Mapping[str, int]) -> dict[str, int]:
    return dict(sorted(ports.items()))


def _checked_index(index: Any, items: Sequence[Any]) -> int:
    try:
        number = operator.index(index)
    except TypeError:
        raise InvalidTypeError(f"an index is an integer, not {index!r}") from None
    if not 0 <= number < len(items):
        raise InvalidTensorIndexError(number, len(items) - 1)
    return number


def _item(indices: Sequence[int], position: Any) -> int:
    return indices[_checked_index(position, indices)]


def as_shape(sizes: Any) -> Shape:
    try:
        array = np.array(list(sizes), np.int32)
    except (TypeError, ValueError, OverflowError):
        raise InvalidValueError(f"{sizes!r} is not a shape") from None
    if array.ndim != 1:
        raise InvalidValueError(f"a shape is a flat list, not {sizes!r}")
    shape = tuple(array.tolist())
    if shape and min(shape) < 0:
        raise also(
            RuntimeError, InvalidValueError(f"the shape {list(shape)} has a negative length")
        )
    return shape


def check_strictly(subgraph: Subgraph, index: int, shape: Shape) -> None:
    tensor = subgraph.tensors[index]
    allowed = tensors.signature_of(tensor, subgraph.shape(index))
    if len(shape) != len(allowed) or any(old not in (-1, new) for old, new in zip(allowed, shape)):
        raise InvalidValueError(
            f"{tensor.name!r} has the shape signature {list(allowed)}, so a strict resize "
            f"cannot make it {list(shape)}: only an axis of -1 may change"
        )


def _as_array(value: Any) -> Array:
    """As NumPy converts, so a list of Python floats is float64. Text becomes bytes."""
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise InvalidValueError(f"the value is not an array: {error}") from None
    return to_array(value) if array.dtype.kind in "OSUT" else array


def _fitted(subgraph: Subgraph, index: int, value: Any) -> Array:
    tensor, array = subgraph.tensors[index], _as_array(value)
    dtype, shape = working_dtype(tensor), subgraph.shape(index)
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    if array.dtype != dtype.dtype or array.shape != shape or dtype.kind == "handle":
        hint = "; resize it first" if array.dtype == dtype.dtype else ""
        raise InvalidValueError(
            f"cannot set tensor {index}, {tensor.name!r}: it is {dtype}{list(shape)}, "
            f"but the value is {array.dtype}{list(array.shape)}{hint}"
        )
    return array


def _from_data(data: Any, dtype: dtypes.DType, shape: Shape) -> Array:
    """Raw bytes or any array with the right number of bytes, in a tensor's shape."""
    is_raw = isinstance(data, bytes | bytearray | memoryview)
    if dtype is dtypes.string:
        try:
            return values.decode_strings(bytes(data), shape) if is_raw else _as_array(data)
        except DataLossError as error:
            raise InvalidValueError(error.message) from None
    if is_raw:
        array = np.frombuffer(bytes(data), np.uint8)
    else:
        array = _as_array(data) if hasattr(data, "dtype") else to_array(data, dtype)
        if array.dtype != dtype.dtype:
            raise InvalidValueError(f"the input is {dtype}, but the array is {array.dtype}")
    required = int(np.prod(shape)) * dtype.size
    if array.nbytes != required:
        raise InvalidTensorDataCountError(array.nbytes, required)
    return array.view(dtype.dtype).reshape(shape) if is_raw else array.reshape(shape)


def _as_result(array: Array) -> Any:
    """A copy. As in LiteRT, a tensor without axes is a NumPy scalar."""
    return array.copy() if array.ndim or array.dtype.hasobject else array[()]
