"""Reads the tables of signatures, from which both the shim and the headers are made.

A table begins with short names for types, as `name = C type`. Then come its headers:

    [path.h]                     begins a header
    opaque A B                   declares structs that a client only points to
    @module                      names the module that has the Python functions from here on
    TF_F(graph, int n) -> text   a function; a short name alone is a parameter of that name too
    ; remark

Any other line is C, in which `$NAME` stands for the members of an enum. A function may end with a
word that says how it works: it `deletes` a handle, is `unimplemented`, or is `ignored` because it
has no meaning here. Otherwise it is native if the shim defines it, and else in Python.
"""

import re
import textwrap
from pathlib import Path
from string import Template
from typing import NamedTuple

from tensorlet.capi.lite_types import LITE_TYPES
from tensorlet.core import dtypes
from tensorlet.core.errors import Code
from tensorlet.formats.tflite.schema import OPERATORS

MARK = "Written by `tensorlet c-library`."
"""In each file, so that a later run knows what it may replace."""

_FUNCTION = re.compile(
    r"(?P<name>(?:TFE?_|TfLite)\w+)\((?P<parameters>.*)\)"
    r"(?: -> (?P<result>.+?))??(?: (?P<manner>deletes|ignored|unimplemented))?"
)


class Parameter(NamedTuple):
    type: str
    name: str


class Signature(NamedTuple):
    name: str
    parameters: tuple[Parameter, ...]
    result: str
    manner: str
    module: str

    @property
    def declaration(self) -> str:
        parameters = ", ".join(" ".join(parameter) for parameter in self.parameters)
        return f"{self.result} {self.name}({parameters or 'void'});"


class Table(NamedTuple):
    signatures: list[Signature]
    headers: dict[str, str]
    """Their texts, by path."""


def read_table(name: str) -> Table:
    aliases: dict[str, str] = {}
    signatures: list[Signature] = []
    headers: dict[str, list[str]] = {}
    lines: list[str] = []
    module = ""
    for line in Path(__file__).with_name(f"{name}.api").read_text("utf-8").splitlines():
        if line.startswith(";"):
            continue
        if line.startswith("["):
            lines = headers[line.strip("[]")] = []
        elif not headers:
            alias, _, c_type = line.partition(" = ")
            aliases[alias] = c_type
        elif line.startswith("@"):
            module = line[1:]
        elif line.startswith("opaque "):
            lines += [f"typedef struct {item} {item};" for item in line.split()[1:]]
        elif found := _FUNCTION.fullmatch(line):
            signatures.append(_signature(found, aliases, module))
            lines += textwrap.wrap(signatures[-1].declaration, 100, subsequent_indent="    ")
        else:
            lines.append(line)
    return Table(signatures, {path: _header(path, lines) for path, lines in headers.items()})


def _signature(found: re.Match[str], aliases: dict[str, str], module: str) -> Signature:
    def expanded(words: list[str]) -> str:
        return " ".join([*words[:-1], aliases.get(words[-1], words[-1])])

    parameters = []
    for item in filter(None, found["parameters"].split(", ")):
        *words, name = item.split()
        is_alone = words in ([], ["const"])
        parameters.append(Parameter(expanded([*words, name] if is_alone else words), name))
    result = expanded((found["result"] or "void").split())
    return Signature(found["name"], tuple(parameters), result, found["manner"] or "", module)


def _header(path: str, lines: list[str]) -> str:
    guard = re.sub(r"\W", "_", path).upper() + "_"
    includes = [line for line in lines if line.startswith("#include")]
    body = Template("\n".join(line for line in lines if line not in includes)).substitute(_enums())
    parts = [f"/* {MARK} */", f"#ifndef {guard}", f"#define {guard}", "", *includes, ""]
    if body.strip():
        parts += ['#ifdef __cplusplus\nextern "C" {\n#endif\n', body.strip()]
        parts.append("\n#ifdef __cplusplus\n}\n#endif\n")
    return "\n".join([*parts, "#endif\n"])


def _enums() -> dict[str, str]:
    renamed = {"float32": "float", "float64": "double", "float16": "half"}
    types = {f"TF_{renamed.get(x.name, x.name).upper()}": x.enum for x in dtypes.ALL}
    operators = (name.title().replace("_", "") for name in OPERATORS)
    enums = {
        "DTYPES": types | {"TF_COMPLEX": dtypes.complex64.enum},
        "CODES": {f"TF_{code.name}": code.value for code in Code},
        "LITE_TYPES": {f"kTfLite{name}": number for number, name in enumerate(LITE_TYPES)},
        "LITE_OPERATORS": {
            "kTfLiteBuiltin" + re.sub(r"(?<=\d)[A-Z]", lambda x: x[0].lower(), name): number
            for number, name in enumerate(operators)
        },
    }
    return {
        key: ",\n".join(f"  {name} = {number}" for name, number in members.items())
        for key, members in enums.items()
    }
