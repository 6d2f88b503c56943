"""Session runs and eager ops, each of which is a single call into Python.

An op is described natively, as a log of what the client has set. Python takes the log's bytes as
the key of a prepared kernel, and reads them only the first time.
"""

from enum import IntEnum
from typing import Any

from tensorlet.capi.shim.arrays import array_of, tensor_of
from tensorlet.capi.shim.embedding import call_python, python_function, with_python
from tensorlet.capi.shim.memory import (
    WORD,
    Bytes,
    Ints,
    Record,
    Words,
    intrinsic,
    libc,
    python,
    static,
)
from tensorlet.capi.shim.status import Buffer, Status, TF_SetStatus, clear
from tensorlet.capi.shim.tensors import Tensor, TF_DeleteTensor, retain
from tensorlet.core import catalog
from tensorlet.core.errors import Code


class Entry(IntEnum):
    """The kinds of entries in a log. Each has three words (this, and the sizes of its name and its
    data), and then those bytes."""

    TYPE = 0
    DEVICE = 1
    INPUT = 2
    INPUT_LIST = 3
    ATTR_VALUE = 4
    STRING = 5
    INT = 6
    FLOAT = 7
    BOOL = 8
    DTYPE = 9
    SHAPE = 10
    INTS = 11
    FLOATS = 12
    BOOLS = 13
    DTYPES = 14


class Vector(Record):
    data: Bytes
    size: int
    room: int


class Op(Record):
    context: int
    name: int
    device: int
    log: Vector
    inputs: Vector
    has_run: int
    """A run drops the inputs. As in TensorFlow, new ones then imply no attrs."""


class _Run(Record):
    slot: Words
    function: Any
    owner: int
    key: Vector
    inputs: Words
    input_count: int
    outputs: Words
    output_count: int
    """At first the room in `outputs`."""


_NAME_SIZE = 96
_OP_NAMES = static("op_names", Bytes)
_OP_COUNT = len(catalog.names())
_EXECUTE = static("execute", Words, WORD)
_RUN_SESSION = static("run_session", Words, WORD)
_CHECK_OP_TYPE = static("check_op_type", Words, WORD)


def blobs() -> dict[str, bytes]:
    names = sorted(name.encode() for name in catalog.names())
    assert max(map(len, names)) < _NAME_SIZE
    return {"op_names": b"".join(name.ljust(_NAME_SIZE, b"\0") for name in names)}


def _new_vector() -> Vector:
    """Its first bytes lie right behind it."""
    vector = Vector(libc.malloc(Vector.SIZE + 256))
    vector.data = Bytes(vector + Vector.SIZE)
    vector.size = 0
    vector.room = 256
    return vector


def _free_data(vector: Vector) -> None:
    if vector.data != vector + Vector.SIZE:
        libc.free(vector.data)


def _delete_vector(vector: Vector) -> None:
    _free_data(vector)
    libc.free(vector)


def _extend(vector: Vector, size: int) -> Words:
    """Gives the address of so many new bytes."""
    if vector.size + size > vector.room:
        vector.room = 2 * (vector.size + size)
        larger = Bytes(libc.memcpy(libc.malloc(vector.room), vector.data, vector.size))
        _free_data(vector)
        vector.data = larger
    vector.size += size
    return Words(vector.data + vector.size - size)


def _push(vector: Vector, word: int) -> None:
    _extend(vector, WORD)[0] = word


def _append(vector: Vector, data: int, size: int) -> None:
    libc.memcpy(_extend(vector, size), data, size)


def _take_results(run: _Run, answer: int, status: Status) -> int:
    """The answer is a list of arrays, and bytes with their dtypes."""
    arrays = python.PyTuple_GetItem(answer, 0)
    dtypes = Bytes(python.PyBytes_AsString(python.PyTuple_GetItem(answer, 1)))
    count = python.PyList_Size(arrays)
    if count > run.output_count:
        TF_SetStatus(status, Code.INVALID_ARGUMENT, b"there is no room for all of the results")
        return 0
    for index in range(count):
        run.outputs[index] = tensor_of(python.PyList_GetItem(arrays, index), dtypes[index])
        if python.PyErr_Occurred():
            for made in range(index + 1):
                TF_DeleteTensor(Tensor(run.outputs[made]))
                run.outputs[made] = 0
            return 0
    run.output_count = count
    return count >= 0


def _run_in_python(run: _Run, status: Status) -> int:
    """Calls `function(status, owner, key, form, arrays, room)`. The form holds the inputs' dtypes
    and shapes."""
    function = python_function(run.slot, run.function)
    arrays = function and python.PyList_New(run.input_count)
    if not arrays:
        return 0
    form = _new_vector()
    for index in range(run.input_count):
        tensor = Tensor(run.inputs[index])
        array = array_of(tensor, status)
        if not array:
            python.Py_DecRef(arrays)
            _delete_vector(form)
            return 0
        python.PyList_SetItem(arrays, index, array)
        _push(form, tensor.dtype | tensor.rank << 32)
        _append(form, tensor.dims, WORD * tensor.rank)
    arguments = Words(intrinsic.stack(48))
    arguments[0] = python.PyLong_FromLongLong(status)
    arguments[1] = python.PyLong_FromLongLong(run.owner)
    arguments[2] = python.PyBytes_FromStringAndSize(run.key.data, run.key.size)
    arguments[3] = python.PyBytes_FromStringAndSize(form.data, form.size)
    arguments[4] = arrays
    arguments[5] = python.PyLong_FromLongLong(run.output_count)
    _delete_vector(form)
    answer = not python.PyErr_Occurred() and python.PyObject_Vectorcall(function, arguments, 6, 0)
    is_done = answer and answer != python._Py_NoneStruct and _take_results(run, answer, status)
    python.Py_DecRef(answer)
    for index in range(6):
        python.Py_DecRef(arguments[index])
    return is_done


def _push_outputs(key: Vector, outputs: Words, count: int) -> None:
    """Without the padding of each TF_Output."""
    _push(key, count)
    for index in range(count):
        _push(key, outputs[2 * index])
        _push(key, Ints(outputs)[4 * index + 2])


def TF_SessionRun(
    session: int,
    options: Buffer,
    feeds: Words,
    values: Words,
    feed_count: int,
    fetches: Words,
    results: Words,
    fetch_count: int,
    targets: Words,
    target_count: int,
    metadata: Buffer,
    status: Status,
) -> None:
    if feed_count < 0 or fetch_count < 0 or target_count < 0:
        TF_SetStatus(status, Code.INVALID_ARGUMENT, b"a count is negative")
        return
    libc.memset(results, 0, WORD * fetch_count)
    if metadata and metadata.data:
        TF_SetStatus(status, Code.INVALID_ARGUMENT, b"the buffer for the metadata is not empty")
        return
    run = _Run(intrinsic.stack(_Run.SIZE))
    run.slot = _RUN_SESSION
    run.function = b"sessions.run_session"
    run.owner = session
    run.key = _new_vector()
    run.inputs = values
    run.input_count = feed_count
    run.outputs = results
    run.output_count = fetch_count
    _push_outputs(run.key, feeds, feed_count)
    _push_outputs(run.key, fetches, fetch_count)
    _push(run.key, target_count)
    _append(run.key, targets, WORD * target_count)
    if options:
        _append(run.key, options.data, options.length)
    with_python(_run_in_python, run, status)
    _delete_vector(run.key)


def note(op: Op, kind: int, name: Any, data: int, size: int) -> None:
    name_size = libc.strlen(name)
    header = _extend(op.log, 3 * WORD)
    header[0] = kind
    header[1] = name_size
    header[2] = size if size > 0 else 0
    _append(op.log, name, name_size)
    _append(op.log, data, size if size > 0 else 0)


def _note_word(op: Op, kind: int, name: Any, value: int) -> None:
    word = Words(intrinsic.stack(WORD))
    word[0] = value
    note(op, kind, name, word, WORD)


def _is_known(context: int, name: int, status: Status) -> int:
    if name and libc.bsearch(name, _OP_NAMES, _OP_COUNT, _NAME_SIZE, libc.strcmp):
        clear(status)
        return 1
    arguments = Words(intrinsic.stack(16))
    arguments[0] = context
    arguments[1] = name
    return call_python(_CHECK_OP_TYPE, b"eager.check_op_type", arguments, 2 * WORD, status, 0)


def _drop_inputs(op: Op) -> None:
    for index in range(op.inputs.size // WORD):
        TF_DeleteTensor(Tensor(Words(op.inputs.data)[index]))
    op.inputs.size = 0


def _begin(op: Op, name: int) -> None:
    earlier = op.name
    op.name = libc.strdup(name)
    libc.free(earlier)
    op.log.size = 0
    op.has_run = 0
    note(op, Entry.TYPE, op.name, 0, 0)


def TFE_NewOp(context: int, name: int, status: Status) -> int:
    if not _is_known(context, name, status):
        return 0
    op = Op(libc.malloc(Op.SIZE))
    op.context = context
    op.name = 0
    op.device = 0
    op.log = _new_vector()
    op.inputs = _new_vector()
    _begin(op, name)
    return op


def place(op: Op, device: Any) -> None:
    earlier = op.device
    op.device = libc.strdup(device)
    libc.free(earlier)
    note(op, Entry.DEVICE, op.device, 0, 0)


def TFE_OpReset(op: Op, name: int, device: Bytes, status: Status) -> None:
    if not op:
        TF_SetStatus(status, Code.INVALID_ARGUMENT, b"the op is NULL")
    elif _is_known(op.context, name, status):
        _drop_inputs(op)
        _begin(op, name)
        if op.device or (device and device[0]):
            place(op, device or b"")


def TFE_DeleteOp(op: Op) -> None:
    if op:
        _drop_inputs(op)
        _delete_vector(op.log)
        _delete_vector(op.inputs)
        libc.free(op.name)
        libc.free(op.device)
        libc.free(op)


def TFE_OpGetName(op: Op, status: Status) -> int:
    return op.name


def TFE_OpGetContext(op: Op, status: Status) -> int:
    return op.context


def TFE_OpGetDevice(op: Op, status: Status) -> Any:
    return op.device or b""


def TFE_OpGetAttrs(op: Op) -> int:
    return op


def _add_inputs(op: Op, kind: int, handles: Words, count: int, status: Status) -> None:
    for index in range(count):
        if not handles[index]:
            TF_SetStatus(status, Code.INVALID_ARGUMENT, b"Invalid handle")
            return
    if not op.has_run:
        header = _extend(op.log, 3 * WORD)
        header[0] = kind
        header[1] = 0
        header[2] = 4 * count if count > 0 else 0
    for index in range(count):
        _push(op.inputs, retain(handles[index]))
        if not op.has_run:
            Ints(_extend(op.log, 4))[0] = Tensor(handles[index]).dtype
    clear(status)


def TFE_OpAddInput(op: Op, handle: int, status: Status) -> None:
    handles = Words(intrinsic.stack(WORD))
    handles[0] = handle
    _add_inputs(op, Entry.INPUT, handles, 1, status)


def TFE_OpAddInputList(op: Op, handles: Words, count: int, status: Status) -> None:
    _add_inputs(op, Entry.INPUT_LIST, handles, count, status)


def TFE_OpGetFlatInputCount(op: Op, status: Status) -> int:
    return op.inputs.size // WORD


def TFE_OpGetFlatInput(op: Op, index: int, status: Status) -> int:
    if index < 0 or index >= op.inputs.size // WORD:
        TF_SetStatus(status, Code.OUT_OF_RANGE, b"the op has no such input")
        return 0
    return Words(op.inputs.data)[index]


def TFE_OpSetAttrString(op: Op, name: int, data: int, size: int) -> None:
    note(op, Entry.STRING, name, data, size)


def TFE_OpSetAttrInt(op: Op, name: int, value: int) -> None:
    _note_word(op, Entry.INT, name, value)


def TFE_OpSetAttrFloat(op: Op, name: int, bits: int) -> None:
    _note_word(op, Entry.FLOAT, name, bits)


def TFE_OpSetAttrBool(op: Op, name: int, value: int) -> None:
    _note_word(op, Entry.BOOL, name, value)


def TFE_OpSetAttrType(op: Op, name: int, dtype: int) -> None:
    _note_word(op, Entry.DTYPE, name, dtype)


def TFE_OpSetAttrShape(op: Op, name: int, dims: int, rank: int, status: Status) -> None:
    """An unknown rank is noted as one byte."""
    note(op, Entry.SHAPE, name, dims if rank >= 0 else name, WORD * rank if rank >= 0 else 1)
    clear(status)


def TFE_OpSetAttrIntList(op: Op, name: int, values: int, count: int) -> None:
    note(op, Entry.INTS, name, values, WORD * count)


def TFE_OpSetAttrFloatList(op: Op, name: int, values: int, count: int) -> None:
    note(op, Entry.FLOATS, name, values, 4 * count)


def TFE_OpSetAttrBoolList(op: Op, name: int, values: int, count: int) -> None:
    note(op, Entry.BOOLS, name, values, count)


def TFE_OpSetAttrTypeList(op: Op, name: int, values: int, count: int) -> None:
    note(op, Entry.DTYPES, name, values, 4 * count)


def TFE_Execute(op: Op, results: Words, count: Ints, status: Status) -> None:
    if not op:
        TF_SetStatus(status, Code.INVALID_ARGUMENT, b"the op is NULL")
        return
    run = _Run(intrinsic.stack(_Run.SIZE))
    run.slot = _EXECUTE
    run.function = b"eager.execute"
    run.owner = op.context
    run.key = op.log
    run.inputs = Words(op.inputs.data)
    run.input_count = op.inputs.size // WORD
    run.outputs = results
    run.output_count = count[0]
    if with_python(_run_in_python, run, status):
        count[0] = run.output_count
    _drop_inputs(op)
    op.has_run = 1
