"""The inputs, outputs and attrs of an op or a function."""

import ast
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.attrs import REQUIRED, AttrDef, read_attr_value
from tensorlet.core.conversion import frozen, to_array
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError, listing
from tensorlet.core.properties import cached_property


@dataclass(frozen=True)
class ArgDef:
    """One input or output argument: a tensor, or a list of them."""

    name: str
    dtype: DType | None = None
    type_attr: str = ""
    number_attr: str = ""
    type_list_attr: str = ""
    is_ref: bool = False

    @property
    def is_list(self) -> bool:
        return bool(self.number_attr or self.type_list_attr)

    def length(self, attrs: Mapping[str, Any]) -> int:
        if self.type_list_attr:
            return len(attrs[self.type_list_attr])
        return attrs[self.number_attr] if self.number_attr else 1

    def dtypes(self, attrs: Mapping[str, Any]) -> Sequence[DType]:
        if self.type_list_attr:
            return attrs[self.type_list_attr]
        return (self.dtype or attrs[self.type_attr],) * self.length(attrs)


@dataclass(frozen=True, eq=False)
class OpSignature:
    name: str
    inputs: tuple[ArgDef, ...]
    outputs: tuple[ArgDef, ...]
    attrs: Mapping[str, AttrDef]
    is_stateful: bool = False

    @cached_property
    def defaults(self) -> Mapping[str, Any]:
        return {a.name: a.default for a in self.attrs.values() if a.default is not REQUIRED}

    @cached_property
    def inferred_attrs(self) -> frozenset[str]:
        """The type and count attrs that follow from the inputs."""
        names = ((arg.type_attr, arg.number_attr, arg.type_list_attr) for arg in self.inputs)
        return frozenset(name for group in names for name in group if name)

    @cached_property
    def function_attrs(self) -> tuple[str, ...]:
        return tuple(attr.name for attr in self.attrs.values() if attr.kind == "func")

    @cached_property
    def has_list_input(self) -> bool:
        return any(arg.is_list for arg in self.inputs)

    @cached_property
    def has_list_output(self) -> bool:
        return any(arg.is_list for arg in self.outputs)

    @cached_property
    def has_single_output(self) -> bool:
        return len(self.outputs) == 1 and not self.outputs[0].is_list

    @cached_property
    def has_ref(self) -> bool:
        return any(arg.is_ref for arg in self.inputs + self.outputs)

    def input_dtypes(self, attrs: Mapping[str, Any]) -> list[DType]:
        if not self.has_list_input:
            return [arg.dtype or attrs[arg.type_attr] for arg in self.inputs]
        return [dtype for arg in self.inputs for dtype in arg.dtypes(attrs)]

    def output_dtypes(self, attrs: Mapping[str, Any]) -> list[DType]:
        if self.has_single_output:
            return [self.outputs[0].dtype or attrs[self.outputs[0].type_attr]]
        return [dtype for arg in self.outputs for dtype in arg.dtypes(attrs)]

    def group_inputs(self, flat: Sequence[Any], attrs: Mapping[str, Any]) -> Sequence[Any]:
        """One item per input argument, a list for a list argument."""
        return group(self.inputs, flat, attrs) if self.has_list_input else flat

    @classmethod
    def from_proto(cls, op_def: Any) -> "OpSignature":
        """From an OpDef message."""
        return cls(
            op_def.name,
            tuple(map(_read_arg, op_def.input_arg)),
            tuple(map(_read_arg, op_def.output_arg)),
            {attr.name: _read_attr(attr) for attr in op_def.attr},
            op_def.is_stateful,
        )

    @classmethod
    def parse(
        cls,
        name: str,
        inputs: Iterable[str] = (),
        outputs: Iterable[str] = (),
        attrs: Iterable[str] = (),
        *,
        is_stateful: bool = False,
    ) -> "OpSignature":
        """From declarations in the notation of TensorFlow's op registry.

        Arguments look like `x: T`, `x: float32`, `xs: N * T` or `x: Ref(T)`; attrs like `T: type`,
        `T: {int32, int64}`, `strides: list(int) = [1, 1]` or `mode: {'UP', 'DOWN'} = 'UP'`.
        """
        defs = {attr.name: attr for attr in map(_parse_attr, attrs)}
        ins, outs = (tuple(_parse_arg(arg, defs) for arg in args) for args in (inputs, outputs))
        return cls(name, ins, outs, defs, is_stateful)


def group(args: Sequence[ArgDef], flat: Sequence[Any], attrs: Mapping[str, Any]) -> list[Any]:
    """Cuts flat items into one per argument, a list for a list argument."""
    if len(args) == 1 and args[0].is_list:
        return [list(flat)]
    grouped: list[Any] = []
    start = 0
    for arg in args:
        if arg.number_attr or arg.type_list_attr:
            stop = start + arg.length(attrs)
            grouped.append(list(flat[start:stop]))
            start = stop
        else:
            grouped.append(flat[start])
            start += 1
    return grouped


def ref_flags(args: Sequence[ArgDef], attrs: Mapping[str, Any]) -> list[bool]:
    """For each tensor of these arguments, whether it is a reference to a variable."""
    return [arg.is_ref for arg in args for _ in range(arg.length(attrs))]


def argument_length(args: Sequence[ArgDef], name: str, attrs: Mapping[str, Any]) -> int:
    for arg in args:
        if arg.name == name:
            return arg.length(attrs)
    valid = listing(arg.name for arg in args)
    raise InvalidArgumentError(f"there is no argument {name!r}; the arguments are {valid}")


def _read_arg(arg: Any) -> ArgDef:
    dtype = dtypes.as_dtype(arg.type) if arg.type else None
    return ArgDef(arg.name, dtype, arg.type_attr, arg.number_attr, arg.type_list_attr, arg.is_ref)


def _split_kind(text: str) -> tuple[str, bool]:
    return (text[5:-1], True) if text.startswith("list(") else (text, False)


def _read_colour(tensor: Any) -> Any:
    """The one tensor among the catalogue's defaults is ImageSummary's vector `bad_color`."""
    return frozen(to_array(list(tensor.int_val), dtypes.as_dtype(tensor.dtype)))


def _read_attr(attr: Any) -> AttrDef:
    kind, is_list = _split_kind(attr.type)
    allowed = read_attr_value(attr.allowed_values, _read_colour)
    default = REQUIRED
    if attr.HasField("default_value"):
        default = read_attr_value(attr.default_value, _read_colour)
    if kind == "string" and allowed:
        allowed = tuple(choice.decode() for choice in allowed)
        default = default.decode() if isinstance(default, bytes) else default
    minimum = attr.minimum if attr.has_minimum else None
    return AttrDef(attr.name, kind, is_list, default, allowed, minimum)


def _parse_attr(text: str) -> AttrDef:
    declaration, _, default = text.partition(" = ")
    name, kind = declaration.split(": ")
    if re.fullmatch(r"\{[\w, ]+\}", kind):
        attr = AttrDef(name, "type", allowed=tuple(map(dtypes.as_dtype, re.findall(r"\w+", kind))))
    elif kind.startswith("{"):
        attr = AttrDef(name, "string", allowed=tuple(sorted(ast.literal_eval(kind))))
    else:
        attr = AttrDef(name, *_split_kind(kind))
    return replace(attr, default=attr.normalize(ast.literal_eval(default))) if default else attr


def _parse_arg(text: str, attrs: Mapping[str, AttrDef]) -> ArgDef:
    match = re.fullmatch(r"(\w+): (Ref\()?(?:(\w+) \* )?(\w+)\)?", text)
    assert match, f"malformed argument {text!r}"
    name, ref, count, kind = match.groups(default="")
    arg = ArgDef(name, number_attr=count, is_ref=bool(ref))
    if kind not in attrs:
        return replace(arg, dtype=dtypes.as_dtype(kind))
    if attrs[kind].is_list:
        return replace(arg, type_list_attr=kind)
    return replace(arg, type_attr=kind)
