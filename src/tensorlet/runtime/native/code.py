"""Memory that the CPU may execute. It is never writable and executable at once."""

import ctypes
import errno
import mmap
import os
import sys
import weakref
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

from tensorlet.executable.schema import ObjectCode

_NO_ROOM = "there is no room for compiled code"
_NativeFunction = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


class Code:
    """A loaded function. It is unloaded when the last reference to this goes.

    PermissionError if the system forbids a process to execute what it has written, as systemd's
    `MemoryDenyWriteExecute`, SELinux and macOS's hardened runtime can.
    """

    def __init__(self, image: bytes | bytearray, entry: int = 0) -> None:
        self.address = self._map(bytes(image)) + entry

    if sys.platform == "win32":

        def _map(self, image: bytes) -> int:
            commit_and_reserve, release, read_write, execute_read = 0x3000, 0x8000, 0x04, 0x20
            system, size = _system(), ctypes.c_size_t(len(image))
            address = system.VirtualAlloc(None, size, commit_and_reserve, read_write)
            if not address:
                raise MemoryError(_NO_ROOM)
            start, before = ctypes.c_void_p(address), ctypes.c_ulong()
            # Daemon threads may still run this code while the interpreter exits.
            weakref.finalize(self, system.VirtualFree, start, None, release).atexit = False
            ctypes.memmove(start, image, len(image))
            if not system.VirtualProtect(start, size, execute_read, ctypes.byref(before)):
                raise PermissionError(ctypes.FormatError(ctypes.get_last_error()))
            system.FlushInstructionCache(ctypes.c_void_p(-1), start, size)  # -1 is this process.
            return address

    else:

        def _map(self, image: bytes) -> int:
            try:
                self._memory = memory = mmap.mmap(-1, len(image), flags=mmap.MAP_PRIVATE)
            except OSError as error:
                raise MemoryError(f"{_NO_ROOM}: {error.strerror}") from None
            memory.write(image)
            address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
            start, size = ctypes.c_void_p(address), ctypes.c_size_t(len(image))
            if _system().mprotect(start, size, mmap.PROT_READ | mmap.PROT_EXEC):
                if ctypes.get_errno() == errno.ENOMEM:
                    raise MemoryError(_NO_ROOM)
                raise PermissionError(os.strerror(ctypes.get_errno()))
            # Linux brings Arm's instruction cache up to date when a page first becomes executable.
            if sys.platform == "darwin":
                _system().sys_icache_invalidate(start, size)
            return address


@lru_cache(maxsize=512)
def load(kernel: ObjectCode) -> Code:
    """Plans share recent code. Each holds on to what it uses."""
    return Code(kernel.image, kernel.entry)


def callable_of(code: Code) -> Callable[[int], None]:
    """Calls the code with the GIL released. The caller keeps `code` alive."""
    return _NativeFunction(code.address)


@cache
def _system() -> Any:
    if sys.platform != "win32":
        return ctypes.CDLL(None, use_errno=True)
    library = ctypes.WinDLL("kernel32", use_last_error=True)
    library.VirtualAlloc.restype = ctypes.c_void_p
    return library
