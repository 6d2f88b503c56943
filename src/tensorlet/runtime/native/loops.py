"""Runs the loops of `ops/loops.py` as native code."""

import ctypes
import pickle
import struct
import sys
import threading
from array import array as Words
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from tensorlet.core.limits import check_building_deadline, check_deadline, current_run
from tensorlet.executable import cache as disk
from tensorlet.executable.loops import C_FUNCTIONS, HEADER, ArrayKind, Status
from tensorlet.executable.schema import ObjectCode
from tensorlet.executable.store import versions
from tensorlet.executable.target import Target
from tensorlet.runtime.native import code
from tensorlet.runtime.native.host import find_target

_MOST_NARROW = 4
_ARRAYS = (np.ndarray, np.generic)
_DTYPES = frozenset(np.dtype(letter) for letter in "?bBhHiIqQfd")
_failures = threading.local()


@ctypes.CFUNCTYPE(None, ctypes.POINTER(ctypes.c_int64))
def _pause(words: Any) -> None:
    try:
        check_deadline()
        check_building_deadline()
        words[0] = Status.FINE
    except BaseException as error:
        _failures.error = error


@cache
def _header() -> Words:
    library = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
    functions = [_pause, *(getattr(library, name) for name in C_FUNCTIONS)]
    addresses = [ctypes.cast(function, ctypes.c_void_p).value or 0 for function in functions]
    return Words("q", [0] * HEADER.index("pause") + addresses)


class NativeLoop:
    def __init__(
        self, function: Callable[..., Any], narrow: Sequence[int], repays: Callable[..., bool]
    ) -> None:
        self._function, self._narrow, self._repays = function, narrow, repays
        self._variants: dict[Any, tuple[Callable[[int], None], code.Code] | None] = {}

    def run(self, arguments: Sequence[Any]) -> int | None:
        """None if Python must run it."""
        context: Any = current_run.get()
        if context is not None and context.engine == "reference":
            return None
        key: list[Any] = []
        words, copies = _header()[:], []
        for x in arguments:
            kind = type(x)
            if kind is np.ndarray and x.flags.c_contiguous:
                key.append((x.dtype, x.ndim))
                words.append(id(x))
            elif isinstance(x, _ARRAYS):
                copies.append(copy := np.array(x, order="C"))
                copy.setflags(write=False)
                key.append((copy.dtype, copy.ndim))
                words.append(id(copy))
            elif kind is int or kind is float:
                key.append(kind)
                words.append(x if kind is int else struct.unpack("q", struct.pack("d", x))[0])
            else:
                key.append(x)
                words.append(0)
        for place in self._narrow:
            if (width := arguments[place].shape[-1]) <= _MOST_NARROW:
                key[place] += (width,)
        try:
            variant = self._variants[tuple(key)]
        except KeyError:
            if not self._repays(tuple(key), arguments):
                return None
            variant = self._variants[tuple(key)] = self._compiled(key)
        if variant is None:
            return None
        variant[0](words.buffer_info()[0])
        if words[0] == 0:
            return words[1]
        if words[0] == Status.FAULT:
            raise IndexError("an index, a length or a number is out of range")
        # Without an error, a signal came before the pause could catch it.
        raise vars(_failures).pop("error", KeyboardInterrupt())

    def _compiled(self, key: Sequence[Any]) -> tuple[Callable[[int], None], code.Code] | None:
        if any(isinstance(x, tuple) and x[0] not in _DTYPES for x in key):
            return None
        if (target := find_target()) is None:
            return None
        kinds = tuple(ArrayKind(x[0].name, *x[1:]) if isinstance(x, tuple) else x for x in key)
        loaded = code.load(_object_code(self._function, kinds, target))
        return code.callable_of(loaded), loaded


def _object_code(
    function: Callable[..., Any], kinds: tuple[Any, ...], target: Target
) -> ObjectCode:
    """A warm start finds it without importing the back end."""
    names = [
        f"{getattr(x, '__module__', '')}.{x.__name__}" if callable(x) else repr(x)
        for x in (function, *kinds)
    ]
    key = f"Loop {versions()} {target} {' '.join(names)}"
    if (known := disk.load(key)) is not None:
        return pickle.loads(known)
    from tensorlet.backends.cpu.codegen import jit
    from tensorlet.backends.cpu.loops.kernel import LoopKernel

    compiled = jit.compiled(LoopKernel(function, kinds, key), target)
    disk.store(key, pickle.dumps(compiled))
    return compiled
