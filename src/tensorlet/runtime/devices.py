"""Devices and their names."""

import re
from dataclasses import dataclass

from tensorlet.core.errors import InvalidValueError, listing
from tensorlet.core.limits import physical_memory

CPU = "/job:localhost/replica:0/task:0/device:CPU:0"

_NAME = re.compile(
    r"/?(?:job:(?P<job>[\w*]+)(?:/|$))?"
    r"(?:replica:(?P<replica>\d+|\*)(?:/|$))?"
    r"(?:task:(?P<task>\d+|\*)(?:/|$))?"
    r"(?:(?:device:)?(?P<type>[A-Za-z]\w*|\*)(?::(?P<index>\d+|\*))?)?",
    re.ASCII,
)


@dataclass(frozen=True)
class Device:
    name: str
    """The full name, such as `/job:localhost/replica:0/task:0/device:CPU:0`."""
    type: str
    memory_bytes: int


def list_devices() -> list[Device]:
    """The devices that ops can run on. The CPU is always the first."""
    return [Device(CPU, "CPU", physical_memory())]


def full_name(name: str) -> str:
    """The long form of a name such as `/cpu:0`, `CPU:0` or `gpu`, whether or not it exists."""
    match = _NAME.fullmatch(name) if isinstance(name, str) else None
    if match is None:
        raise InvalidValueError(f"{name!r} is not a device name; one looks like 'CPU:0'")
    parts = {"job": "localhost", "replica": "0", "task": "0", "type": "CPU", "index": "0"}
    parts |= {key: value for key, value in match.groupdict().items() if value not in (None, "*")}
    parts["type"] = parts["type"].upper()
    return "/job:{job}/replica:{replica}/task:{task}/device:{type}:{index}".format(**parts)


def resolve(name: str | Device) -> str:
    """The full name of a device that exists."""
    if name == CPU:
        return CPU
    full = full_name(name.name if isinstance(name, Device) else name)
    present = [device.name for device in list_devices()]
    if full not in present:
        raise InvalidValueError(f"there is no device {name!r}; this machine has {listing(present)}")
    return full
