"""Turns the straight-line bytecode of any CPython since 3.6 into steps that name their operands.

Nothing is evaluated here. The stack holds the numbers of steps, and the NULLs that a call of newer
versions keeps beside its function are left out.
"""

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from tensorlet.core.dataclasses import dataclass
from tensorlet.core.errors import DataLossError, ResourceExhaustedError, UnimplementedError
from tensorlet.formats.keras.marshalling import Code, Version, layout_of

MAX_STEPS = 10_000
MAX_NAME_LENGTH = 200

_TAKES_ANY_POSITIONAL, _TAKES_ANY_KEYWORDS = 0x04, 0x08
_IS_GENERATOR = 0x20 | 0x80 | 0x200
_WITHOUT_EFFECT = ("COPY_FREE_VARS", "NOP", "PRECALL", "PUSH_NULL", "RESUME")
_RETURNS = ("RETURN_VALUE", "RETURN_CONST")

# Operators go by their names in Python's `operator` module. These are in the order of BINARY_OP,
# which goes on with their in-place forms and then with the subscript.
_BINARY = {
    "ADD": "add",
    "AND": "and_",
    "FLOOR_DIVIDE": "floordiv",
    "LSHIFT": "lshift",
    "MATRIX_MULTIPLY": "matmul",
    "MULTIPLY": "mul",
    "MODULO": "mod",
    "OR": "or_",
    "POWER": "pow",
    "RSHIFT": "rshift",
    "SUBTRACT": "sub",
    "TRUE_DIVIDE": "truediv",
    "XOR": "xor",
}
_UNARY = {"UNARY_NEGATIVE": "neg", "UNARY_POSITIVE": "pos", "UNARY_INVERT": "invert"}
_COMPARISONS = ("lt", "le", "eq", "ne", "gt", "ge")
_INTRINSICS = {5: "UNARY_POSITIVE", 6: "LIST_TO_TUPLE"}
_COMMON_CONSTANTS = {7: None, 8: "", 9: True, 10: False, 11: -1}
_ROTATIONS = {"ROT_TWO": 2, "ROT_THREE": 3, "ROT_FOUR": 4}
_REFUSALS = {
    r".*JUMP.*|TO_BOOL|UNARY_NOT|IS_OP|CONTAINS_OP|COMPARE_OP": "has a condition",
    r"GET_ITER|FOR_ITER|SETUP_LOOP|LOAD_FAST_AND_CLEAR": "has a loop",
    r"MAKE_FUNCTION|LOAD_CLOSURE": "has an inner function or a comprehension",
    r"STORE_\w+|DELETE_\w+": "changes an object",
}


class Step(NamedTuple):
    """
    | Kind | Detail | Operands |
    |---|---|---|
    | `constant` | The value | |
    | `variable` | The name of a parameter, or of a free variable | |
    | `name` | A global or an import with its attributes, such as `tf.nn.relu` | |
    | `attribute` | Its name | The object |
    | `operator`, `update` | Its name; `update` is the form `+=` | One or two |
    | `list`, `slice` | | The items, of a tuple too, or the bounds |
    | `dict` | | Keys and values in turn |
    | `join`, `merge` | | What `*` or `**` puts together |
    | `unpack` | How many items there must be | A sequence |
    | `call` | | The function, a list and a dict |
    """

    kind: str
    detail: Any = None
    operands: tuple[int, ...] = ()


@dataclass(frozen=True)
class Function:
    steps: tuple[Step, ...]
    result: int
    versions: tuple[Version, ...]
    """Those of Python in which the bytecode means this."""


def read_function(code: Code) -> Function:
    if code.flags & (_TAKES_ANY_POSITIONAL | _TAKES_ANY_KEYWORDS):
        raise UnimplementedError("its function takes *args or **kwargs")
    if code.flags & _IS_GENERATOR:
        raise UnimplementedError("its function is a generator")
    if code.has_cells:
        raise _refusal("MAKE_FUNCTION")
    if len(code.code) > 20 * MAX_STEPS:
        raise _too_long()
    readings, refusals = {}, []
    for version, opcodes in _opcodes().items():
        if layout_of(version) != code.layout:
            continue
        try:
            readings[version] = _Machine(code, version).run(_instructions(code.code, opcodes))
        except UnimplementedError as refusal:
            refusals.append(refusal)
        except (LookupError, ValueError):
            continue
    if readings and not code.has_handlers:
        return Function(*next(iter(readings.values())), tuple(readings))
    if refusals or readings:
        raise refusals[0] if refusals else UnimplementedError("its function handles exceptions")
    newest = ".".join(map(str, max(_opcodes())))
    raise DataLossError(f"its bytecode is damaged, or from a Python before 3.6 or after {newest}")


def _too_long() -> ResourceExhaustedError:
    return ResourceExhaustedError(f"its function has more than {MAX_STEPS:,} steps")


@cache
def _opcodes() -> dict[Version, dict[int, tuple[str, int]]]:
    """By version and number, each opcode's name and how many words of cache follow it."""
    tables = {}
    for row in Path(__file__).with_name("opcodes.tsv").read_text("ascii").splitlines():
        version, *entries = row.split()
        major, minor = map(int, version.split("."))
        fields = (entry.split(":") for entry in entries)
        tables[major, minor] = {int(n): (name, int(words)) for name, n, words in fields}
    return tables


def _instructions(code: bytes, opcodes: dict[int, tuple[str, int]]) -> list[tuple[str, int]]:
    """Raises ValueError or LookupError for the code of another version."""
    instructions, position, high_bits = [], 0, 0
    while position < len(code):
        name, words = opcodes[code[position]]
        argument = high_bits | code[position + 1]
        start, position = position + 2, position + 2 + 2 * words
        if name == "CACHE" or code[start:position] != bytes(2 * words) or argument >> 32:
            raise ValueError("not this version's code")
        high_bits = argument << 8 if name == "EXTENDED_ARG" else 0
        if name != "EXTENDED_ARG":
            instructions.append((name, argument))
    has_resume = ("RESUME", 0) in instructions
    if has_resume != any(name == "RESUME" for name, _ in opcodes.values()):
        raise ValueError("not this version's code")
    return instructions


class _Machine:
    def __init__(self, code: Code, version: Version) -> None:
        self._code, self._version = code, version
        self._steps: list[Step] = []
        self._stack: list[int] = []
        self._keyword_names: tuple[str, ...] = ()
        parameters = code.variables[: code.positional_count + code.keyword_only_count]
        self._values = {name: self._add("variable", name) for name in (*parameters, *code.free)}

    def run(self, instructions: list[tuple[str, int]]) -> tuple[tuple[Step, ...], int]:
        previous = ""
        for name, argument in instructions:
            if name in _RETURNS:
                if name == "RETURN_CONST":
                    self._push("constant", self._code.constants[argument])
                (result,) = self._stack
                return tuple(self._steps), result
            if name == "CALL_INTRINSIC_1":
                name = _INTRINSICS.get(argument, name)
            if name == "CALL_FUNCTION_EX" and self._version >= (3, 14):
                argument = previous != "PUSH_NULL"
            groups = self._load, self._move, self._operate, self._build, self._call
            if name not in _WITHOUT_EFFECT and not any(do(name, argument) for do in groups):
                raise _refusal(name)
            previous = name
        raise ValueError("it does not return")

    def _load(self, name: str, argument: int) -> bool:
        code, version = self._code, self._version
        if name == "LOAD_CONST":
            self._push("constant", code.constants[argument])
        elif name == "LOAD_SMALL_INT":
            self._push("constant", argument)
        elif name == "LOAD_COMMON_CONSTANT" and argument in _COMMON_CONSTANTS:
            self._push("constant", _COMMON_CONSTANTS[argument])
        elif name == "LOAD_GLOBAL":
            self._push("name", code.names[argument >> (version >= (3, 11))])
        elif name in ("LOAD_ATTR", "LOAD_METHOD"):
            self._push_attribute(self._stack.pop(), code.names[argument >> (version >= (3, 12))])
        elif name == "IMPORT_FROM":
            self._push_attribute(self._stack[-1], code.names[argument])
        elif name == "IMPORT_NAME":
            level, wanted = (self._steps[index].detail for index in self._pop(2))
            module = code.names[argument >> 2 * (version >= (3, 15))]
            self._push("name", "." * bool(level) + (module if wanted else module.partition(".")[0]))
        else:
            return False
        return True

    def _move(self, name: str, argument: int) -> bool:
        """Between the variables and the stack, and within the stack."""
        stack, variables = self._stack, self._code.variables
        if re.fullmatch(r"((LOAD|STORE)_FAST(_BORROW|_CHECK)?_?)+", name):
            actions = re.findall("LOAD|STORE", name)
            for action, index in zip(actions, divmod(argument, 16) if actions[1:] else [argument]):
                if action == "LOAD":
                    stack.append(self._values[variables[index]])
                else:
                    self._values[variables[index]] = stack.pop()
        elif name == "LOAD_DEREF":
            names = variables if self._version >= (3, 11) else self._code.free
            stack.append(self._values[names[argument]])
        elif name == "POP_TOP":
            stack.pop()
        elif name in ("DUP_TOP", "COPY"):
            stack.append(stack[-argument if name == "COPY" else -1])
        elif name == "SWAP":
            stack[-1], stack[-argument] = stack[-argument], stack[-1]
        elif name in _ROTATIONS or name == "ROT_N":
            *others, top = self._pop(_ROTATIONS.get(name, argument))
            stack += [top, *others]
        elif name == "UNPACK_SEQUENCE":
            items = self._add("unpack", argument, self._pop(1))
            for index in reversed(range(argument)):
                self._push("operator", "getitem", [items, self._add("constant", index)])
        else:
            return False
        return True

    def _operate(self, name: str, argument: int) -> bool:
        form, _, operation = name.partition("_")
        if name == "BINARY_OP":
            number, index = divmod(argument, len(_BINARY))
            form = ("BINARY", "INPLACE", "BINARY")[number]
            operation = ["SUBSCR"][index] if number == 2 else list(_BINARY)[index]
        elif name == "BINARY_SLICE":
            self._push("slice", None, self._pop(2))
            operation = "SUBSCR"
        if form in ("BINARY", "INPLACE"):
            kind = "operator" if form == "BINARY" else "update"
            self._push(kind, {**_BINARY, "SUBSCR": "getitem"}[operation], self._pop(2))
        elif name in _UNARY:
            self._push("operator", _UNARY[name], self._pop(1))
        elif name == "COMPARE_OP":
            index = argument >> (5 if self._version >= (3, 13) else 4 * (self._version == (3, 12)))
            if index >= len(_COMPARISONS):
                return False
            self._push("operator", _COMPARISONS[index], self._pop(2))
        else:
            return False
        return True

    def _build(self, name: str, argument: int) -> bool:
        if name in ("BUILD_LIST", "BUILD_TUPLE", "BUILD_SLICE"):
            self._push("slice" if name == "BUILD_SLICE" else "list", None, self._pop(argument))
        elif name == "BUILD_MAP":
            self._push("dict", None, self._pop(2 * argument))
        elif name == "BUILD_CONST_KEY_MAP":
            keys = self._pop_names()
            self._stack.append(self._dict(keys, self._pop(argument)))
        elif re.match("BUILD_(LIST|TUPLE|MAP)_UNPACK", name):
            self._push("merge" if "MAP" in name else "join", None, self._pop(argument))
        elif name in ("LIST_EXTEND", "LIST_APPEND", "DICT_MERGE", "DICT_UPDATE") and argument == 1:
            if name == "LIST_APPEND":
                self._push("list", None, self._pop(1))
            self._push("merge" if "DICT" in name else "join", None, self._pop(2))
        else:
            return name == "LIST_TO_TUPLE"
        return True

    def _call(self, name: str, argument: int) -> bool:
        if name == "KW_NAMES":
            self._push("constant", self._code.constants[argument])
            self._keyword_names = self._pop_names()
        elif name == "CALL_FUNCTION_EX":
            if not argument & 1:
                self._push("dict")
            self._push("call", None, self._pop(3))
        elif name in ("CALL", "CALL_KW", "CALL_FUNCTION", "CALL_FUNCTION_KW", "CALL_METHOD"):
            keys = self._pop_names() if name.endswith("_KW") else self._keyword_names
            keywords = self._dict(keys, self._pop(len(keys)))
            positional = self._add("list", None, self._pop(argument - len(keys)))
            self._push("call", None, [*self._pop(1), positional, keywords])
            self._keyword_names = ()
        else:
            return False
        return True

    def _dict(self, keys: tuple[str, ...], values: list[int]) -> int:
        pairs = zip([self._add("constant", key) for key in keys], values, strict=True)
        return self._add("dict", None, [index for pair in pairs for index in pair])

    def _push_attribute(self, owner: int, attribute: str) -> None:
        step = self._steps[owner]
        if step.kind == "name":
            self._push("name", f"{step.detail}.{attribute}"[:MAX_NAME_LENGTH])
        else:
            self._push("attribute", attribute, [owner])

    def _pop_names(self) -> tuple[str, ...]:
        names = self._steps[self._stack.pop()].detail
        if not isinstance(names, tuple):
            raise ValueError("expected a tuple of names")
        return names

    def _pop(self, count: int) -> list[int]:
        if not 0 <= count <= len(self._stack):
            raise ValueError("the stack is empty")
        return [self._stack.pop() for _ in range(count)][::-1]

    def _push(self, kind: str, detail: Any = None, operands: Iterable[int] = ()) -> None:
        self._stack.append(self._add(kind, detail, operands))

    def _add(self, kind: str, detail: Any = None, operands: Iterable[int] = ()) -> int:
        if len(self._steps) >= MAX_STEPS:
            raise _too_long()
        self._steps.append(Step(kind, detail, tuple(operands)))
        return len(self._steps) - 1


def _refusal(name: str) -> UnimplementedError:
    found = (reason for pattern, reason in _REFUSALS.items() if re.fullmatch(pattern, name))
    return UnimplementedError(f"its function {next(found, f'has the instruction {name}')}")
