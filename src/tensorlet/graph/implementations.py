"""Functions that a file offers in several implementations, one for each kind of device.

TensorFlow calls the one that prefers the CPU, whichever a node names. They need not give the same
results: TensorFlow Probability's samplers draw other numbers.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from tensorlet.graph.function import Function


class Role(NamedTuple):
    interface: bytes
    part: str
    """"inference"; or "forward" and "backward", the two halves that a gradient needs."""
    device: bytes


def role_of(definition: Any) -> Role | None:
    """What a FunctionDef says that it implements."""
    attrs = definition.attr
    if "api_implements" not in attrs:
        return None
    part = "inference"
    if "backward_function_name" in attrs:
        part = "forward"
    elif "forward_function_name" in attrs:
        part = "backward"
    device = attrs["api_preferred_device"].s if "api_preferred_device" in attrs else b""
    return Role(attrs["api_implements"].s, part, device)


def by_interface(functions: Iterable["Function"]) -> dict[bytes, list["Function"]]:
    groups: dict[bytes, list[Function]] = {}
    for function in functions:
        if function.role:
            groups.setdefault(function.role.interface, []).append(function)
    return groups


def on_cpu(function: "Function", part: str) -> "Function | None":
    """That part of the CPU's implementation, if `function` belongs to another one."""
    if function.role is None or function.role.device == b"CPU":
        return None
    wanted = Role(function.role.interface, part, b"CPU")
    return next((other for other in function.implementations if other.role == wanted), None)
