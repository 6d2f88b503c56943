"""Finds or starts Python, and takes a host's threads into it. Python is never finalised."""

import os
from typing import Any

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
from tensorlet.capi.shim.status import Status, clear, report
from tensorlet.core.errors import Code

_LEAST_STACK = 256 << 10
"""With less room than this, a call moves to a thread of its own."""
_RELAY_STACK = 16 << 20
_LOAD_GLOBALLY = getattr(os, "RTLD_NOW", 0) | getattr(os, "RTLD_GLOBAL", 0)
_UTF8_MODE = 7
"""Its place among the ints of a PyPreConfig."""
_FILE_INPUT = 257
_SIGINT = 2


class _Process(Record):
    key_once: int
    start_once: int
    key: int
    failure: Any
    resolve: int
    """Gives the Python function of a name."""


class _Thread(Record):
    stack_start: int
    stack_end: int
    state: int
    """Python's, if it was made here. Making one for each call would cost microseconds."""
    is_forking: int
    gil_at_fork: int


class _Relay(Record):
    work: int
    frame: int
    status: Status
    result: int


class Call(Record):
    """An exported function that is written in Python."""

    slot: Words
    name: int
    arguments: int
    size: int
    result: int


_PROCESS = static("process", _Process, _Process.SIZE)
_PYTHON_TABLE = static("python_table", Words)
_PYTHON_NAMES = static("python_names", Bytes)
_SERVICES = static("services", Words)
_LIBPYTHON = static("libpython_path", Bytes)
_LIBPYTHON_SONAME = static("libpython_soname", Bytes)
_NO_LIBPYTHON = static("libpython_advice", Bytes)
_EXECUTABLE = static("python_executable", Ints)
_SET_UP = static("set_up", Bytes)
_BOOTSTRAP = static("bootstrap", Bytes)


def _find_python() -> None:
    is_loaded = libc.dlsym(0, b"Py_IsInitialized") or libc.dlopen(_LIBPYTHON, _LOAD_GLOBALLY)
    if not (is_loaded or libc.dlopen(_LIBPYTHON_SONAME, _LOAD_GLOBALLY)):
        _PROCESS.failure = _NO_LIBPYTHON
        return
    name = _PYTHON_NAMES
    index = 0
    while name[0]:
        _PYTHON_TABLE[index] = libc.dlsym(0, name)
        if not _PYTHON_TABLE[index]:
            _PROCESS.failure = b"the Python in this process is not one that tensorlet runs on"
            return
        name = Bytes(name + libc.strlen(name) + 1)
        index += 1
    # Another of these libraries may be starting Python too, and this lock is one that both know.
    libc.flockfile(Words(libc.stderr)[0])
    if not intrinsic.int32(python.Py_IsInitialized()):
        _initialize()
    libc.funlockfile(Words(libc.stderr)[0])


def _initialize() -> None:
    """The isolated configuration leaves the locale, signals and C streams alone, and reads no
    environment variable."""
    outcome = Ints(intrinsic.stack(64))
    config = Ints(intrinsic.stack(4096))
    on_interrupt = intrinsic.stack(256)
    libc.sigaction(_SIGINT, 0, on_interrupt)
    python.PyPreConfig_InitIsolatedConfig(config)
    config[_UTF8_MODE] = 1
    intrinsic.call_into(outcome, python.Py_PreInitialize, config)
    if not outcome[0]:
        python.Py_SetProgramName(_EXECUTABLE)
        python.PyConfig_InitIsolatedConfig(config)
        intrinsic.call_into(outcome, python.Py_InitializeFromConfig, config)
    if outcome[0]:
        _PROCESS.failure = b"Python did not start; run `tensorlet c-library` again"
    else:
        python.PyRun_SimpleStringFlags(_SET_UP, 0)
        # The first import of this module takes SIGINT over, if the host has left it to the system.
        python.Py_DecRef(python.PyImport_ImportModule(b"_signal"))
        libc.sigaction(_SIGINT, on_interrupt, 0)
        python.PyEval_SaveThread()
        libc.__register_atfork(_before_fork, _after_fork_in_parent, _after_fork_in_child, 0)


def _before_fork() -> None:
    """A child must not inherit a GIL that another thread holds, or workers that it lacks. If
    this thread has the GIL, the fork is Python's own, and Python sees to that."""
    thread = _this_thread()
    thread.is_forking = not _holds_gil()
    if thread.is_forking:
        thread.gil_at_fork = _take_gil(thread)
        python.PyOS_BeforeFork()


def _after_fork(recover: int) -> None:
    thread = _this_thread()
    if thread.is_forking:
        intrinsic.call(recover)
        python.PyGILState_Release(thread.gil_at_fork)


def _after_fork_in_parent() -> None:
    _after_fork(python.PyOS_AfterFork_Parent)


def _after_fork_in_child() -> None:
    _after_fork(python.PyOS_AfterFork_Child)


def _make_key() -> None:
    libc.pthread_key_create(_PROCESS + 2 * WORD, _end_thread)


def _this_thread() -> _Thread:
    libc.pthread_once(_PROCESS, _make_key)
    thread = _Thread(libc.pthread_getspecific(_PROCESS.key))
    if not thread:
        thread = _Thread(libc.calloc(1, _Thread.SIZE))
        attributes = intrinsic.stack(128)
        if intrinsic.int32(libc.pthread_getattr_np(libc.pthread_self(), attributes)):
            thread.stack_end = 1 << 62
        else:
            libc.pthread_attr_getstack(attributes, thread, thread + WORD)
            libc.pthread_attr_destroy(attributes)
            thread.stack_end += thread.stack_start
        libc.pthread_setspecific(_PROCESS.key, thread)
    return thread


def _end_thread(thread: _Thread) -> None:
    if thread.state and intrinsic.int32(python.Py_IsInitialized()):
        python.PyEval_RestoreThread(thread.state)
        python.PyThreadState_Clear(thread.state)
        python.PyThreadState_DeleteCurrent()
    libc.free(thread)


def _holds_gil() -> int:
    is_initialized = libc.dlsym(0, b"Py_IsInitialized")
    if not (is_initialized and intrinsic.int32(intrinsic.call(is_initialized))):
        return 0
    return intrinsic.int32(intrinsic.call(libc.dlsym(0, b"PyGILState_Check")))


def with_python(work: Any, frame: int, status: Status) -> int:
    """Calls `work(frame, status)` with the GIL. It gives 0 if it fails, and so does this."""
    thread = _this_thread()
    relay = _Relay(intrinsic.stack(_Relay.SIZE))
    has_room = relay - thread.stack_start >= _LEAST_STACK and relay < thread.stack_end
    if has_room or _holds_gil():
        return _enter(thread, work, frame, status)
    relay.work = work
    relay.frame = frame
    relay.status = status
    relay.result = 0
    attributes = intrinsic.stack(128)
    helper = Words(intrinsic.stack(WORD))
    libc.pthread_attr_init(attributes)
    libc.pthread_attr_setstacksize(attributes, _RELAY_STACK)
    if intrinsic.int32(libc.pthread_create(helper, attributes, _run_relay, relay)):
        report(status, Code.RESOURCE_EXHAUSTED, b"this stack is small, and no thread can start")
    else:
        libc.pthread_join(helper[0], 0)
    libc.pthread_attr_destroy(attributes)
    return relay.result


def _run_relay(relay: _Relay) -> None:
    relay.result = _enter(_this_thread(), relay.work, relay.frame, relay.status)


def _take_gil(thread: _Thread) -> int:
    if not python.PyGILState_GetThisThreadState():
        python.PyGILState_Ensure()
        thread.state = python.PyEval_SaveThread()
    return python.PyGILState_Ensure()


def _enter(thread: _Thread, work: int, frame: int, status: Status) -> int:
    libc.pthread_once(_PROCESS + WORD, _find_python)
    if _PROCESS.failure or not intrinsic.int32(python.Py_IsInitialized()):
        if _PROCESS.failure or status:
            report(status, Code.FAILED_PRECONDITION, _PROCESS.failure or b"Python has shut down")
        return 0
    gil = _take_gil(thread)
    clear(status)
    result = intrinsic.call(work, frame, status)
    if not result and python.PyErr_Occurred():
        _report_exception(status)
    python.PyGILState_Release(gil)
    return result


def _report_exception(status: Status) -> None:
    """One that the Python side did not turn into a status: a failed import, or Ctrl-C."""
    interrupt = Words(python.PyExc_KeyboardInterrupt)[0]
    if intrinsic.int32(python.PyErr_ExceptionMatches(interrupt)):
        python.PyErr_Clear()
        report(status, Code.CANCELLED, b"the call was interrupted")
        python.PyErr_SetInterrupt()
        return
    parts = Words(intrinsic.stack(24))
    python.PyErr_Fetch(parts, parts + WORD, parts + 2 * WORD)
    text = parts[1] and python.PyObject_Str(parts[1])
    message = text and python.PyUnicode_AsUTF8(text)
    report(status, Code.INTERNAL, message or b"Python has failed")
    python.PyErr_Clear()
    python.Py_DecRef(text)
    for index in range(3):
        python.Py_DecRef(parts[index])


def _attach() -> int:
    names = python.Py_BuildValue(b"{sL}", b"services", _SERVICES)
    done = names and python.PyRun_StringFlags(_BOOTSTRAP, _FILE_INPUT, names, names, 0)
    if done:
        _PROCESS.resolve = python.PyMapping_GetItemString(names, b"resolve")
    python.Py_DecRef(done)
    python.Py_DecRef(names)
    return _PROCESS.resolve


def python_function(slot: Words, name: Any) -> int:
    """The function of this name, which is kept in `slot`."""
    if not slot[0] and (_PROCESS.resolve or _attach()):
        slot[0] = python.PyObject_CallFunction(_PROCESS.resolve, b"s", name)
    return slot[0]


def _forward(call: Call, status: Status) -> int:
    function = python_function(call.slot, call.name)
    arguments = function and python.PyBytes_FromStringAndSize(call.arguments, call.size)
    result = arguments and python.PyObject_CallFunction(function, b"LN", status, arguments)
    if not result:
        return 0
    is_done = result != python._Py_NoneStruct
    if is_done:
        call.result = python.PyLong_AsLongLong(result)
    python.Py_DecRef(result)
    return is_done


def call_python(
    slot: Words, name: Any, arguments: int, size: int, status: Status, failed: int
) -> int:
    """Passes the arguments as bytes. If the call fails, the result is `failed`."""
    call = Call(intrinsic.stack(Call.SIZE))
    call.slot = slot
    call.name = name
    call.arguments = arguments
    call.size = size
    call.result = failed
    with_python(_forward, call, status)
    return call.result
