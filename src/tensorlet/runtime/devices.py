"""Devices and their names."""

import re
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, NamedTuple

from tensorlet.core.dataclasses import dataclass
from tensorlet.core.errors import InvalidValueError, UnavailableError, listing
from tensorlet.core.extras import require_extra
from tensorlet.core.machine import usable_memory

if TYPE_CHECKING:
    from tensorlet.backends.xla.device import XlaDevice

_LOCAL = "/job:localhost/replica:0/task:0/device:"
CPU = f"{_LOCAL}CPU:0"
XLA_CPU = f"{_LOCAL}XLA_CPU:0"

opened: dict[str, "XlaDevice"] = {}
"""The devices in use, by full name. While it is empty, every tensor is on the CPU."""

_NAME = (
    r"/?(?:job:(?P<job>[\w*]+)(?:/|$))?"
    r"(?:replica:(?P<replica>\d+|\*)(?:/|$))?"
    r"(?:task:(?P<task>\d+|\*)(?:/|$))?"
    r"(?:(?:device:)?(?P<type>[A-Za-z]\w*|\*)(?::(?P<index>\d+|\*))?)?"
)


@dataclass(frozen=True)
class Device:
    name: str
    """The full name, such as `/job:localhost/replica:0/task:0/device:CPU:0`."""
    type: str
    memory_bytes: int


def list_devices() -> list[Device]:
    """The devices that ops can run on. The CPU is always the first."""
    found = [Device(CPU, "CPU", usable_memory())]
    if find_spec("jax") is not None:
        found.append(Device(XLA_CPU, "XLA_CPU", usable_memory()))
    for name, handle in _gpus().handles.items():
        found.append(Device(name, "GPU", (handle.memory_stats() or {}).get("bytes_limit", 0)))
    return found


class _Gpus(NamedTuple):
    handles: dict[str, Any]
    """JAX's, by full name."""
    absence: str = ""
    """Why there is none. JAX says so only the first time that it is asked."""


@cache
def _gpus() -> _Gpus:
    """Without a plugin there is none, so JAX stays unimported."""
    if find_spec("jax") is None or find_spec("jax_plugins") is None:
        return _Gpus({}, "For an NVIDIA GPU: pip install 'tensorlet[cuda]'")
    from tensorlet.backends.xla.device import handles_of

    try:
        return _Gpus({f"{_LOCAL}GPU:{index}": x for index, x in enumerate(handles_of("gpu"))})
    except UnavailableError as error:
        return _Gpus({}, error.message)


def full_name(name: str) -> str:
    """The long form of a name such as `/cpu:0`, `CPU:0` or `gpu`, whether or not it exists."""
    match = re.fullmatch(_NAME, name, re.ASCII) if isinstance(name, str) else None
    if match is None:
        raise InvalidValueError(f"{name!r} is not a device name; one looks like 'CPU:0'")
    parts = {"job": "localhost", "replica": "0", "task": "0", "type": "CPU", "index": "0"}
    parts |= {key: value for key, value in match.groupdict().items() if value not in (None, "*")}
    parts["type"] = parts["type"].upper()
    return "/job:{job}/replica:{replica}/task:{task}/device:{type}:{index}".format(**parts)


def resolve(name: str | Device) -> str:
    """The full name of a device that exists."""
    name = name.name if isinstance(name, Device) else name
    full = CPU if name == CPU else full_name(name)
    is_gpu = full.startswith(f"{_LOCAL}GPU:")
    if full == CPU or full in opened or (is_gpu and full in _gpus().handles):
        return full
    if full == XLA_CPU:
        require_extra("xla", "jax")
        return full
    present = listing(device.name for device in list_devices())
    hint = f". {_gpus().absence}" if is_gpu and _gpus().absence else ""
    raise InvalidValueError(f"there is no device {name!r}; this machine has {present}{hint}")


def accelerator(name: str) -> "XlaDevice":
    """The device of this resolved name, which is not the CPU's. The first call imports JAX."""
    if name not in opened:
        from tensorlet.backends.xla.device import XlaDevice, handles_of

        handle = handles_of("cpu")[0] if name == XLA_CPU else _gpus().handles[name]
        opened.setdefault(name, XlaDevice(name, handle))
    return opened[name]
