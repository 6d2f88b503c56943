"""Writes a library's Python module."""

import pprint
from collections.abc import Sequence
from importlib.resources import files
from string import Template

from tensorlet.export.interface import DTYPES, Interface
from tensorlet.export.layout import MAX_RANK
from tensorlet.inputs.ports import Port


def wrapper(name: str, interfaces: Sequence[Interface]) -> str:
    signatures = {
        x.name: {
            "inputs": [_port(port, x.twins) for port in x.inputs],
            "outputs": list(map(_port, x.outputs)),
            "optional": [port.key for port in x.inputs if port.has_default],
            "unused": _unused_names(x),
        }
        for x in interfaces
    }
    return Template(files(__package__).joinpath("wrapper.py.in").read_text("utf-8")).substitute(
        name=repr(name),
        signatures=pprint.pformat(signatures, width=88, sort_dicts=False),
        dtypes=pprint.pformat({x.name: x.enum for x in DTYPES}, width=88),
        rank=MAX_RANK,
    )


def _names(port: Port) -> list[str]:
    """The key first. `model.run` also takes a tensor's name, with or without its `:0`."""
    names = [port.key, port.name] if port.layout == "dense" else [port.key]
    names += [x.removesuffix(":0") if x.endswith(":0") else f"{x}:0" for x in names]
    return list(dict.fromkeys(names))


def _port(port: Port, twins: Sequence[Port] = ()) -> tuple[list[str], list[str]]:
    keys = [x.key for x in twins if x.tensors == port.tensors]
    return [*_names(port), *keys], [x.dtype.name for x in port.tensors]


def _unused_names(interface: Interface) -> list[str]:
    used = {name for port in interface.inputs for name in _names(port)}
    return [name for port in interface.unused for name in _names(port) if name not in used]
