"""Lite's C API: models, options, the interpreter and its signature runners."""

import copy
import ctypes
import struct
from collections.abc import Sequence
from typing import Any

from tensorlet.capi import handles, host, values
from tensorlet.capi.handles import Handle
from tensorlet.capi.lite_tensors import Mirror
from tensorlet.capi.lite_types import LITE_TYPES
from tensorlet.capi.shim.memory import Bytes, Ints
from tensorlet.core.errors import (
    CancelledError,
    DataLossError,
    Error,
    FailedPreconditionError,
    InvalidArgumentError,
    UnimplementedError,
)
from tensorlet.formats import files
from tensorlet.formats.tflite.reader import is_tflite
from tensorlet.lite.interpreter import Interpreter
from tensorlet.lite.subgraph import Subgraph
from tensorlet.models.tflite.loader import read_file
from tensorlet.runtime.runtime import RunContext, Runtime

_OK, _ERROR, _DELEGATE_ERROR, _CANCELLED = 0, 1, 2, 8
_MANY_BYTES = 1 << 20
_NO_DELEGATES = "tensorlet stands in for XNNPACK's delegate, and runs no other; leave it out"

_Reporter = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)


class _Reporting(Handle):
    reporter = user_data = 0

    def take_error(self, error: Error) -> bool:
        if self.reporter:
            # The message is the format, so nothing is ever read from the list of arguments.
            message = str(error).replace("%", "%%").encode(errors="backslashreplace")
            _Reporter(self.reporter)(self.user_data, message, ctypes.create_string_buffer(32))
        return bool(self.reporter)

    def report(self, error: Error) -> None:
        if not self.take_error(error):
            host.report(0, error)


class Model(_Reporting):
    c_name = "TfLiteModel"
    content = b""


class Options(_Reporting):
    c_name = "TfLiteInterpreterOptions"
    threads: int | None = None
    delegate_threads = 0
    can_cancel = False
    refusal = ""


class CpuDelegate(Handle):
    """XNNPACK's, which asks for no more than fast kernels on some threads."""

    c_name = "TfLiteDelegate"

    def __init__(self, threads: int) -> None:
        self.threads = threads


class _Cancellable(RunContext):
    is_cancelled = False

    def check_deadline(self) -> None:
        if self.is_cancelled:
            raise CancelledError("the invocation was cancelled")


class _Entry:
    """A subgraph that can be invoked, and the tensors of it that the client has asked for."""

    def __init__(self, owner: "CInterpreter", subgraph: Subgraph) -> None:
        self.owner, self.subgraph = owner, subgraph
        self.mirrors: dict[int, Mirror] = {}
        self._written: list[Mirror] = []
        self._read: list[Mirror] = []

    def tensor(self, index: int) -> int:
        if index not in self.mirrors:
            mirror = self.mirrors[index] = Mirror(self.subgraph, index)
            is_input = index in self.subgraph.inputs
            if not mirror.is_constant and (is_input or mirror.is_variable):
                self._written.append(mirror)
            if not is_input:
                self._read.append(mirror)
                if self.subgraph.is_allocated and (self.subgraph.was_invoked or mirror.is_variable):
                    mirror.pull()
        return self.mirrors[index].struct

    def resize(self, index: int, dims: Ints, rank: int) -> int:
        shape = tuple(dims.read(rank))
        if rank < 0 or min(shape, default=0) < 0:
            raise InvalidArgumentError(f"the shape {list(shape)} has a negative length")
        self.subgraph.resize(index, shape)
        if index in self.mirrors:
            self.mirrors[index].describe()
        return _OK

    def allocate(self) -> int:
        if not self.subgraph.is_allocated:
            self.owner.inner.allocate(self.subgraph)
            for mirror in self.mirrors.values():
                mirror.describe()
            self.show_variables()
        return _OK

    def show_variables(self) -> None:
        for mirror in self.mirrors.values():
            if mirror.is_variable and self.subgraph.is_allocated:
                mirror.pull()

    def invoke(self) -> int:
        self.subgraph.require_allocated()
        self.owner.inner.context.is_cancelled = False
        for mirror in self._written:
            mirror.push()
        try:
            self.subgraph.invoke()
        except CancelledError as error:
            self.owner.report(error)
            return _CANCELLED
        for mirror in self._read:
            mirror.pull()
        return _OK


class _Inner(Interpreter):
    """Opens up the parts that the Python API keeps to itself."""

    def __init__(self, content: bytes, threads: int | None) -> None:
        super().__init__(model_content=content, num_threads=threads)
        self.signatures, self.subgraphs = self._file.signatures, self._subgraphs
        runtime: Runtime = self._runtime
        self.context = runtime.context = _Cancellable(runtime)

    def allocate(self, subgraph: Subgraph) -> None:
        self._allocate(subgraph)


class CInterpreter(_Reporting):
    c_name = "TfLiteInterpreter"

    def __init__(self, model: Model, options: Options) -> None:
        self.reporter, self.user_data = options.reporter, options.user_data
        self.can_cancel, self._size = options.can_cancel, len(model.content)
        self.inner = _Inner(model.content, options.delegate_threads or options.threads)
        self.entries = {key: _Entry(self, item) for key, item in self.inner.subgraphs.items()}
        self.main, self.texts = self.entries[0], values.Texts()
        self.inputs, self.outputs = self.main.subgraph.inputs, self.main.subgraph.outputs
        self.index_arrays = [struct.pack(f"<{len(x)}i", *x) for x in (self.inputs, self.outputs)]
        self.variables = [i for i, x in enumerate(self.main.subgraph.tensors) if x.is_variable]

    def release(self) -> bool:
        for entry in self.entries.values():
            while entry.mirrors:
                entry.mirrors.popitem()[1].close()
        return self._size >= _MANY_BYTES


class Runner(Handle):
    c_name = "TfLiteSignatureRunner"

    def __init__(self, owner: CInterpreter, key: str) -> None:
        signature = owner.inner.signatures[key]
        self.owner, self.entry = owner, owner.entries[signature.subgraph]
        self.inputs, self.outputs = (
            dict(sorted(x.items())) for x in (signature.inputs, signature.outputs)
        )

    def take_error(self, error: Error) -> bool:
        return self.owner.take_error(error)

    def name_at(self, ports: dict[str, int], index: int) -> int:
        name = _item(list(ports), index)
        return 0 if name is None else self.owner.texts.address(name)

    def index_of(self, ports: dict[str, int], name: str) -> int:
        if name not in ports:
            raise InvalidArgumentError(f"the signature has no {name!r}, but {list(ports)}")
        return ports[name]


def _item(items: Sequence[Any], index: int) -> Any:
    return items[index] if 0 <= index < len(items) else None


def TfLiteTypeGetName(number: int) -> int:
    name = _item(LITE_TYPES, number)
    return values.lasting.address(name.upper() if name else "Unknown type")


def _new_model(source: bytes | str, reporter: int, user_data: int) -> Model | None:
    model = Model()
    model.reporter, model.user_data = reporter, user_data
    try:
        model.content = source if isinstance(source, bytes) else bytes(files.read(source))
        if not is_tflite(memoryview(model.content)):
            raise DataLossError("the data is not a .tflite model")
        read_file(memoryview(model.content), None, allow_files=False)
    except Error as error:
        model.report(error)
        return None
    return model


def TfLiteModelCreate(data: Bytes, size: int) -> Model | None:
    return _new_model(data.take(size), 0, 0)


def TfLiteModelCreateFromFile(path: str) -> Model | None:
    return _new_model(path, 0, 0)


def TfLiteModelCreateWithErrorReporter(
    data: Bytes, size: int, reporter: int, user_data: int
) -> Model | None:
    return _new_model(data.take(size), reporter, user_data)


def TfLiteModelCreateFromFileWithErrorReporter(
    path: str, reporter: int, user_data: int
) -> Model | None:
    return _new_model(path, reporter, user_data)


def TfLiteInterpreterOptionsCreate() -> Options:
    return Options()


def TfLiteInterpreterOptionsCopy(options: Options) -> Options:
    return copy.copy(options)


def TfLiteInterpreterOptionsSetNumThreads(options: Options, count: int) -> None:
    options.threads = None if count < 0 else max(count, 1)


def TfLiteInterpreterOptionsSetErrorReporter(options: Options, reporter: int, data: int) -> None:
    options.reporter, options.user_data = reporter, data


def TfLiteInterpreterOptionsEnableCancellation(options: Options, is_on: bool) -> int:
    options.can_cancel = is_on
    return _OK


def TfLiteInterpreterOptionsAddDelegate(options: Options, delegate: int) -> None:
    if isinstance(found := handles.live.get(delegate), CpuDelegate):
        options.delegate_threads = found.threads
    elif delegate:
        options.refusal = _NO_DELEGATES


def TfLiteXNNPackDelegateCreate(options: Ints) -> CpuDelegate:
    return CpuDelegate(max(options[0], 0) if options else 0)


def TfLiteInterpreterOptionsAddBuiltinOp(
    options: Options, code: int, registration: int, oldest: int, newest: int
) -> None:
    options.refusal = f"tensorlet cannot run a client's kernel for the builtin operator {code}"


def TfLiteInterpreterOptionsAddCustomOp(
    options: Options, name: str, registration: int, oldest: int, newest: int
) -> None:
    options.refusal = f"tensorlet cannot run a client's kernel for the operator {name!r}"


def TfLiteInterpreterCreate(model: Model, options: Options | None) -> CInterpreter | None:
    options = options or Options()
    try:
        if options.refusal:
            raise UnimplementedError(options.refusal)
        return CInterpreter(model, options)
    except Error as error:
        options.report(error)
        return None


TfLiteInterpreterCreateWithSelectedOps = TfLiteInterpreterCreate


def TfLiteInterpreterModifyGraphWithDelegate(interpreter: CInterpreter, delegate: int) -> int:
    if isinstance(handles.live.get(delegate), CpuDelegate):
        return _OK
    interpreter.report(UnimplementedError(_NO_DELEGATES))
    return _DELEGATE_ERROR


def TfLiteInterpreterGetInputTensorCount(interpreter: CInterpreter) -> int:
    return len(interpreter.inputs)


def TfLiteInterpreterGetOutputTensorCount(interpreter: CInterpreter) -> int:
    return len(interpreter.outputs)


def TfLiteInterpreterGetVariableTensorCount(interpreter: CInterpreter) -> int:
    return len(interpreter.variables)


def TfLiteInterpreterInputTensorIndices(interpreter: CInterpreter) -> int:
    return values.address_of(interpreter.index_arrays[0])


def TfLiteInterpreterOutputTensorIndices(interpreter: CInterpreter) -> int:
    return values.address_of(interpreter.index_arrays[1])


def TfLiteInterpreterGetInputTensorIndex(interpreter: CInterpreter, index: int) -> int:
    return interpreter.inputs[index] if 0 <= index < len(interpreter.inputs) else -1


def TfLiteInterpreterGetOutputTensorIndex(interpreter: CInterpreter, index: int) -> int:
    return interpreter.outputs[index] if 0 <= index < len(interpreter.outputs) else -1


def _tensor_among(interpreter: CInterpreter, indices: Sequence[int], position: int) -> int:
    index = _item(indices, position)
    return 0 if index is None else interpreter.main.tensor(index)


def TfLiteInterpreterGetTensor(interpreter: CInterpreter, index: int) -> int:
    return _tensor_among(interpreter, range(len(interpreter.main.subgraph.tensors)), index)


def TfLiteInterpreterGetInputTensor(interpreter: CInterpreter, index: int) -> int:
    return _tensor_among(interpreter, interpreter.inputs, index)


def TfLiteInterpreterGetOutputTensor(interpreter: CInterpreter, index: int) -> int:
    return _tensor_among(interpreter, interpreter.outputs, index)


def TfLiteInterpreterGetVariableTensor(interpreter: CInterpreter, index: int) -> int:
    return _tensor_among(interpreter, interpreter.variables, index)


def TfLiteInterpreterResizeInputTensor(
    interpreter: CInterpreter, index: int, dims: Ints, rank: int
) -> int:
    if not 0 <= index < len(interpreter.inputs):
        raise InvalidArgumentError(f"the model has no input {index}")
    return interpreter.main.resize(interpreter.inputs[index], dims, rank)


def TfLiteInterpreterAllocateTensors(interpreter: CInterpreter) -> int:
    return interpreter.main.allocate()


def TfLiteInterpreterInvoke(interpreter: CInterpreter) -> int:
    return interpreter.main.invoke()


def TfLiteInterpreterCancel(interpreter: CInterpreter) -> int:
    if not interpreter.can_cancel:
        raise FailedPreconditionError("the interpreter's options do not enable cancellation")
    interpreter.inner.context.is_cancelled = True
    return _OK


def TfLiteInterpreterResetVariableTensors(interpreter: CInterpreter) -> int:
    interpreter.inner.reset_all_variables()
    for entry in interpreter.entries.values():
        entry.show_variables()
    return _OK


def TfLiteInterpreterGetSignatureCount(interpreter: CInterpreter) -> int:
    return len(interpreter.inner.signatures)


def TfLiteInterpreterGetSignatureKey(interpreter: CInterpreter, index: int) -> int:
    key = _item(list(interpreter.inner.signatures), index)
    return 0 if key is None else interpreter.texts.address(key)


def TfLiteInterpreterGetSignatureRunner(
    interpreter: CInterpreter, key: str | None
) -> Runner | None:
    """Without a key, it is the first signature's."""
    signatures = interpreter.inner.signatures
    key = next(iter(signatures), None) if key is None else key
    return Runner(interpreter, key) if key is not None and key in signatures else None


def TfLiteSignatureRunnerGetInputCount(runner: Runner) -> int:
    return len(runner.inputs)


def TfLiteSignatureRunnerGetOutputCount(runner: Runner) -> int:
    return len(runner.outputs)


def TfLiteSignatureRunnerGetInputName(runner: Runner, index: int) -> int:
    return runner.name_at(runner.inputs, index)


def TfLiteSignatureRunnerGetOutputName(runner: Runner, index: int) -> int:
    return runner.name_at(runner.outputs, index)


def TfLiteSignatureRunnerGetInputTensor(runner: Runner, name: str) -> int:
    return runner.entry.tensor(runner.index_of(runner.inputs, name))


def TfLiteSignatureRunnerGetOutputTensor(runner: Runner, name: str) -> int:
    return runner.entry.tensor(runner.index_of(runner.outputs, name))


def TfLiteSignatureRunnerResizeInputTensor(runner: Runner, name: str, dims: Ints, rank: int) -> int:
    return runner.entry.resize(runner.index_of(runner.inputs, name), dims, rank)


def TfLiteSignatureRunnerAllocateTensors(runner: Runner) -> int:
    return runner.entry.allocate()


def TfLiteSignatureRunnerInvoke(runner: Runner) -> int:
    return runner.entry.invoke()


def TfLiteSignatureRunnerCancel(runner: Runner) -> int:
    return TfLiteInterpreterCancel(runner.owner)
