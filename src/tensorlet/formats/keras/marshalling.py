"""Reads a marshalled code object of CPython 3.6 or later into plain data.

Python's own `marshal` is never used: it reads only its own version, and damage can crash it.
"""

import base64
import contextlib
import struct
from typing import Any

from tensorlet.core.dataclasses import dataclass
from tensorlet.core.errors import DataLossError, ResourceExhaustedError

MAX_BYTES = 1 << 20
MAX_DEPTH = 32
MAX_NAMES = 1000

Version = tuple[int, int]

_IS_REFERRED_TO = 0x80
_SINGLETONS = {"N": None, "F": False, "T": True, ".": ...}
_DIGIT_BITS = 15
_MOST_DIGITS = 64
_IS_CELL, _IS_FREE = 0x40, 0x80
_UNFINISHED = object()

# The fields of a code object, by the first version that has them. Those before `|` are int32.
_LAYOUTS = {
    (3, 6): "arguments keyword_only _ _ flags | code constants names variables free cells _ name",
    (3, 8): "arguments _ keyword_only _ _ flags | code constants names variables free cells _ name",
    (3, 11): "arguments _ keyword_only _ flags | code constants names variables kinds _ name _",
}


@dataclass(frozen=True)
class Code:
    layout: Version
    """The first version of Python that stores code in this way."""
    name: str
    flags: int
    code: bytes
    constants: tuple[Any, ...]
    names: tuple[str, ...]
    variables: tuple[str, ...]
    """The parameters come first."""
    free: tuple[str, ...]
    """The variables whose values are in the closure."""
    positional_count: int
    keyword_only_count: int
    has_cells: bool
    """Whether an inner function uses its variables."""
    has_handlers: bool


def layout_of(version: Version) -> Version:
    return max(first for first in _LAYOUTS if first <= version)


def read_code(text: str) -> Code:
    """`text` is as Keras stores it: in Base64, or before Keras 2.1 a character for each byte."""
    if len(text) > MAX_BYTES:
        raise ResourceExhaustedError(f"its bytecode is longer than {MAX_BYTES:,} bytes")
    try:
        data = base64.b64decode("".join(text.split()), validate=True)
    except ValueError:
        data = text.encode("raw_unicode_escape")
    # The data does not say which Python wrote it, but only one layout fits it to the end.
    for layout in _LAYOUTS:
        with contextlib.suppress(ValueError, LookupError, struct.error):
            reader = _Reader(data, layout)
            if isinstance(code := reader.value(0), Code) and reader.position == len(data):
                return code
    raise DataLossError("its bytecode is damaged, or from a Python before 3.6")


class _Reader:
    def __init__(self, data: bytes, layout: Version) -> None:
        self._data, self._layout = data, layout
        self._referred: list[Any] = []
        self.position = 0

    def value(self, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise ValueError("nested too deeply")
        mark = self._number("<B")
        kind = chr(mark & ~_IS_REFERRED_TO)
        if kind in _SINGLETONS:
            return _SINGLETONS[kind]
        if kind == "r":
            if (value := self._referred[self._number("<I")]) is _UNFINISHED:
                raise ValueError("an object holds itself")
            return value
        if not mark & _IS_REFERRED_TO:
            return self._content(kind, depth + 1)
        place = len(self._referred)
        self._referred.append(_UNFINISHED)
        value = self._referred[place] = self._content(kind, depth + 1)
        return value

    def _content(self, kind: str, depth: int) -> Any:
        length = "<B" if kind in "zZ)" else "<I"
        if kind in "ig":
            return self._number("<i" if kind == "i" else "<d")
        if kind == "y":
            return complex(self._number("<d"), self._number("<d"))
        if kind == "l":
            return self._long()
        if kind == "s":
            return self._bytes(self._number(length))
        if kind in "utaAzZ":
            return self._bytes(self._number(length)).decode(errors="surrogatepass")
        if kind in "()>":  # A frozen set is only ever tested or looped over.
            return tuple(self.value(depth) for _ in range(self._number(length)))
        if kind == ":":
            return slice(self.value(depth), self.value(depth), self.value(depth))
        if kind == "c":
            return self._code(depth)
        raise ValueError(f"no constant has the type {kind!r}")

    def _long(self) -> int:
        count = self._number("<i")
        if abs(count) > _MOST_DIGITS:
            raise ValueError("too many digits")
        size = sum(self._number("<H") << _DIGIT_BITS * place for place in range(abs(count)))
        return -size if count < 0 else size

    def _code(self, depth: int) -> Code:
        numbers, objects = _LAYOUTS[self._layout].split("|")
        fields: dict[str, Any] = {key: self._number("<I") for key in numbers.split()}
        fields |= {key: self.value(depth) for key in objects.split()}
        self._number("<i")  # The first line, and then the table of lines.
        self.value(depth)
        variables, handlers = _strings(fields["variables"]), b""
        if "kinds" in fields:
            kinds = zip(variables, _checked(fields["kinds"], bytes), strict=True)
            fields["free"] = tuple(name for name, kind in kinds if kind & _IS_FREE)
            fields["cells"] = any(kind & _IS_CELL for kind in fields["kinds"])
            handlers = self.value(depth)
        if fields["arguments"] + fields["keyword_only"] > len(variables):
            raise ValueError("more parameters than variables")
        return Code(
            layout=self._layout,
            name=_checked(fields["name"], str),
            flags=fields["flags"],
            code=_checked(fields["code"], bytes),
            constants=_checked(fields["constants"], tuple),
            names=_strings(fields["names"]),
            variables=variables,
            free=_strings(fields["free"]),
            positional_count=fields["arguments"],
            keyword_only_count=fields["keyword_only"],
            has_cells=bool(fields["cells"]),
            has_handlers=bool(handlers),
        )

    def _number(self, layout: str) -> Any:
        return struct.unpack(layout, self._bytes(struct.calcsize(layout)))[0]

    def _bytes(self, count: int) -> bytes:
        start, self.position = self.position, self.position + count
        if self.position > len(self._data):
            raise ValueError("cut off")
        return self._data[start : self.position]


def _checked(value: Any, kind: type) -> Any:
    if not isinstance(value, kind):
        raise ValueError(f"expected {kind.__name__}")
    return value


def _strings(value: Any) -> tuple[str, ...]:
    if len(_checked(value, tuple)) > MAX_NAMES:
        raise ValueError("too many names")
    return tuple(_checked(item, str) for item in value)
