"""Functions: named bodies that nodes call."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from tensorlet.core import proto
from tensorlet.core.attrs import normalize_undeclared, to_public
from tensorlet.core.binding import complete_attrs
from tensorlet.core.context import KernelContext
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import (
    Error,
    InvalidArgumentError,
    InvalidTypeError,
    InvalidValueError,
    listing,
    suggest,
)
from tensorlet.core.properties import cached_property
from tensorlet.core.registry import Op
from tensorlet.core.signature import ArgDef, OpSignature
from tensorlet.core.spec import Array, Spec
from tensorlet.graph import attr_values, function_def
from tensorlet.graph.body import Body
from tensorlet.graph.body_shapes import BodyShapes
from tensorlet.graph.exporting import called_by
from tensorlet.graph.implementations import Role, on_cpu, role_of
from tensorlet.graph.node_reader import Library
from tensorlet.graph.saved_gradients import link_gradients


@dataclass(frozen=True, eq=False)
class CallSignature(OpSignature):
    """The signature of nodes whose type is a function's name."""

    function: Any = None


class Function:
    """A named computation. `Graph.to_function` and `Function.from_definition` make one."""

    def __init__(self, name: str, source: Any, library: Library | None = None) -> None:
        """`source` is a Body, or a FunctionDef that nobody will change."""
        if not isinstance(name, str) or not name:
            raise InvalidValueError(f"{name!r} is not a name for a function")
        self.name = name
        self.library = library
        """Where the names in its FunctionDef are looked up."""
        self._source = source
        self._template: dict[str, Any] = {}
        self._new_attrs: dict[str, Any] = {}
        self._instances: list[Function] = []
        self._runs_unlisted_effects = True

    @classmethod
    def from_definition(cls, function_def: Any) -> "Function":
        """From a FunctionDef. It may call the functions of the first graph that it is added to."""
        definition = proto.FunctionDef()
        definition.CopyFrom(proto.coerce(proto.FunctionDef, function_def))
        return cls(definition.signature.name, definition)

    @property
    def definition(self) -> Any:
        """A new FunctionDef."""
        if isinstance(self._source, Body):
            definition = function_def.write_definition(self.signature, self._source)
        else:
            definition = proto.FunctionDef()
            definition.CopyFrom(self._source)
        for name, value in self._new_attrs.items():
            definition.attr[name].Clear()
            attr_values.encode(value, definition.attr[name])
        return definition

    def get_attr(self, name: str) -> Any:
        stored = {} if isinstance(self._source, Body) else self._source.attr
        if name in self._new_attrs:
            return to_public(self._new_attrs[name])
        if name in stored:
            return to_public(attr_values.decode_undeclared(stored[name], {}))
        names = [*stored, *self._new_attrs]
        hint = suggest(name, names) or f" It has {listing(names)}."
        raise InvalidValueError(f"the function {self.name!r} has no attr {name!r}.{hint}")

    def set_attr(self, name: str, value: Any) -> None:
        """Sets an attr, of the kind that the Python type of `value` stands for."""
        if getattr(getattr(value, "DESCRIPTOR", None), "name", "") == "AttrValue":
            value = attr_values.decode_undeclared(proto.coerce(proto.AttrValue, value), {})
        else:
            value = normalize_undeclared(name, value)
        self._new_attrs[name] = value

    @cached_property
    def signature(self) -> CallSignature:
        if isinstance(self._source, Body):
            inputs, outputs = function_def.name_arguments(self._source)
            is_stateful = any(op.signature.is_stateful for op in self._source.nodes_in_order())
            return CallSignature(self.name, inputs, outputs, {}, is_stateful, self)
        try:
            read = OpSignature.from_proto(self._source.signature)
            for arg in read.inputs + read.outputs:
                _check_argument(arg, read)
        except Error as error:
            raise error.within(f"function {self.name!r}") from None
        return CallSignature(
            self.name, read.inputs, read.outputs, read.attrs, read.is_stateful, self
        )

    @property
    def role(self) -> Role | None:
        return None if isinstance(self._source, Body) else role_of(self._source)

    @property
    def implementations(self) -> list["Function"]:
        """The functions of its library that implement the same interface."""
        role = self.role
        return self.library.implementing(role.interface) if role and self.library else []

    @cached_property
    def body(self) -> Body:
        """What a call runs, which may be another function's implementation for the CPU."""
        if isinstance(self._source, Body):
            return self._source
        chosen = self._chosen_implementation()
        library = self.library or Library({self.name: self})
        try:
            body = function_def.read_body(
                chosen._source, chosen.signature, library, chosen._bound_attrs
            )
        except Error as error:
            raise error.within(f"function {self.name!r}") from None
        if library.gradients:
            link_gradients(chosen.name, body, library.gradients, library.functions)
        return body if self._runs_unlisted_effects else replace(body, targets=())

    def _chosen_implementation(self) -> "Function":
        """Forward and backward functions differ in their signatures, so the inliner swaps those."""
        role = self.role
        other = on_cpu(self, "inference") if role and role.part == "inference" else None
        other = other.instantiate(self._template) if other else self
        fits = (other.input_dtypes, other.output_dtypes) == (self.input_dtypes, self.output_dtypes)
        return other if fits else self

    @cached_property
    def as_lowered(self) -> "Function":
        """The function as TensorFlow runs it once it has turned a branch or a loop into Switch
        and Merge nodes: without a `control_ret`, only what the results need."""
        if isinstance(self._source, Body) or self._source.control_ret or self._template:
            return self
        lowered = Function(self.name, self._source, self.library)
        lowered._new_attrs, lowered._runs_unlisted_effects = self._new_attrs, False
        return lowered

    @property
    def input_dtypes(self) -> list[DType]:
        return self.signature.input_dtypes(self._bound_attrs)

    @property
    def output_dtypes(self) -> list[DType]:
        return self.signature.output_dtypes(self._bound_attrs)

    @property
    def callees(self) -> list["Function"]:
        """The functions that it names, or that may stand in for it. No body is built for this."""
        if isinstance(self._source, Body):
            found = called_by(self._source.nodes_in_order())
        else:
            functions = self.library.functions if self.library else {}
            found = [functions[name] for name in _names_used(self._source) if name in functions]
            found += self.implementations
        refs = (ref for item in self._new_attrs.values() for ref in attr_values.function_refs(item))
        return found + [ref.function for ref in refs if ref.function is not None]

    def instantiate(self, attrs: Mapping[str, Any]) -> "Function":
        """The function with these values for its attr placeholders; itself if it has none."""
        if isinstance(self._source, Body) or self._template or not self._source.signature.attr:
            return self
        declared = self.signature.attrs
        values = {name: declared[name].normalize(attrs[name]) for name in declared if name in attrs}
        for instance in self._instances:
            if repr(instance._template) == repr(values) and _has_no_arrays(values):
                return instance
        instance = Function(self.name, self._source, self.library)
        instance._template, instance._new_attrs = values, self._new_attrs
        self._instances.append(instance)
        return instance

    def use_library(self, functions: dict[str, "Function"]) -> None:
        """Lets its FunctionDef call these functions, unless it came with others."""
        if self.library is None and not isinstance(self._source, Body):
            self.library = Library(functions)

    def infer(self, inputs: Sequence[Spec]) -> list[Spec]:
        """What is known of the results, given what is known of the arguments."""
        return self._shapes.infer(inputs)

    def is_same_as(self, other: "Function") -> bool:
        return self._source is other._source or self.definition == other.definition

    def call_rules(self, attrs: Mapping[str, Any], node_name: str) -> Op:
        """The rules of a node whose type is this function's name."""
        return Call(self.signature, attrs, node_name)

    @cached_property
    def _shapes(self) -> BodyShapes:
        return BodyShapes(self)

    @cached_property
    def _bound_attrs(self) -> dict[str, Any]:
        attrs = dict(self._template)
        complete_attrs(self.signature, attrs)
        return attrs

    def __getstate__(self) -> dict[str, Any]:
        derived = ("body", "signature", "_shapes")
        return {key: value for key, value in vars(self).items() if key not in derived}

    def __repr__(self) -> str:
        return f"<tl.Function {self.name!r}>"


class Call(Op):
    """The rules of every node whose type is a function's name."""

    needs_context = True

    def __init__(self, signature: CallSignature, attrs: Mapping[str, Any], node_name: str = ""):
        super().__init__(signature, attrs, node_name)
        self.callee: Function = signature.function.instantiate(attrs)

    def infer(self, *arguments: Any) -> Any:
        # No value is passed on: it would let a pass drop the function's effects.
        results = self.callee.infer(_flatten(arguments))
        return self._as_results([spec.without_value() for spec in results])

    def run(self, context: KernelContext, *arguments: Any) -> Any:
        return self._as_results(context.call(self.callee, _flatten(arguments)))

    def _as_results(self, flat: Sequence[Spec | Array]) -> Any:
        return flat[0] if self.callee.signature.has_single_output else flat


def _flatten(arguments: Sequence[Any]) -> list[Any]:
    return [x for item in arguments for x in (item if isinstance(item, list) else [item])]


def _has_no_arrays(attrs: Mapping[str, Any]) -> bool:
    """Whether `repr` tells these attrs from all others."""
    return "array(" not in repr(attrs)


def _check_argument(arg: ArgDef, signature: OpSignature) -> None:
    needs = [(arg.number_attr, "int", False), (arg.type_attr, "type", False)]
    for name, kind, is_list in [*needs, (arg.type_list_attr, "type", True)]:
        attr = signature.attrs.get(name)
        if name and (attr is None or (attr.kind, attr.is_list) != (kind, is_list)):
            raise InvalidArgumentError(f"argument {arg.name!r} needs an attr {name!r}, a {kind}")
    if not (arg.dtype or arg.type_attr or arg.type_list_attr):
        raise InvalidTypeError(f"argument {arg.name!r} has no dtype")


def _names_used(definition: Any) -> Iterator[str]:
    """The types of a FunctionDef's nodes, and the functions in its attrs and theirs."""
    attr_maps = [definition.attr]
    for node_def in definition.node_def:
        yield node_def.op
        attr_maps.append(node_def.attr)
    for attr_map in attr_maps:
        for value in attr_map.values():
            for ref in [value.func] if value.HasField("func") else value.list.func:
                yield ref.name
                attr_maps.append(ref.attr)
