"""The shim's functions that Python calls in turn, and what ties a library to this code."""

import ctypes
import zlib
from pathlib import Path
from types import SimpleNamespace

from tensorlet.capi.shim.memory import Words

SERVICES = {
    "report": 3,
    "fill_buffer": 3,
    "TF_NewBufferFromString": 2,
    "array_of": 2,
    "tensor_of": 2,
    "become": 5,
    "TF_DeleteTensor": 1,
    "TFE_TensorHandleCopySharingTensor": 2,
    "note": 5,
    "place": 2,
}
"""With their numbers of arguments."""

native = SimpleNamespace()
"""They take and give words, and hold the GIL."""


def bind(table: int) -> None:
    for (name, count), address in zip(SERVICES.items(), Words(table).read(len(SERVICES))):
        prototype = ctypes.PYFUNCTYPE(ctypes.c_int64, *[ctypes.c_void_p] * count)
        setattr(native, name, prototype(address))


def fingerprint() -> int:
    """It differs if a library that is written now could not stand in for an earlier one."""
    folder = Path(__file__).parent
    sources = sorted([*folder.glob("*.py"), *folder.parent.glob("*.api")])
    return zlib.crc32(b"".join(map(Path.read_bytes, sources)), object.__basicsize__)
