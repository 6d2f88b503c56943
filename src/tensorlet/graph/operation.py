"""The nodes and edges of a graph."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple

from tensorlet.core import registry, shapes
from tensorlet.core.attrs import to_public
from tensorlet.core.dispatch import raw
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import (
    Error,
    InvalidTypeError,
    InvalidValueError,
    UnimplementedError,
    blame,
    listing,
    suggest,
)
from tensorlet.core.inference import infer
from tensorlet.core.operand import Operand
from tensorlet.core.registry import Op
from tensorlet.core.signature import OpSignature, argument_length, ref_flags
from tensorlet.core.spec import Spec
from tensorlet.core.traits import Trait

if TYPE_CHECKING:
    from tensorlet.graph.graph import Graph

_known_spec = attrgetter("_spec")


class Input(NamedTuple):
    """One input of an operation."""

    op: "Operation"
    index: int  # type: ignore[assignment]


class Output(Operand):
    """One result of an operation: a tensor that has a value only in a run."""

    # Keras hangs masks on tensors, so they have a __dict__.
    __slots__ = ("__dict__", "_asserted", "_spec", "dtype", "graph", "index", "is_ref", "op")

    graph: "Graph"

    def __init__(self, op: "Operation", index: int, dtype: DType) -> None:
        self.op = op
        self.graph = op.graph
        self.index = index
        self.dtype = dtype
        self.is_ref = False
        """Whether it is a reference variable, which is read as each consumer runs."""
        self._spec: Spec | None = None
        self._asserted: shapes.Shape = None

    @property
    def name(self) -> str:
        return f"{self.op.name}:{self.index}"

    @property
    def consumers(self) -> list[Input]:
        return list(self.graph.uses().get(self, ()))

    @property
    def spec(self) -> Spec:
        if self._spec is None:
            _infer_with_ancestors(self.op)
        assert self._spec is not None
        return self._spec

    @spec.setter
    def spec(self, spec: Spec) -> None:
        _infer_with_ancestors(self.op)
        self._spec = spec

    def set_shape(self, shape: Any) -> None:
        """Adds to what is known of the shape. A conflict is an error."""
        try:
            self.spec = self.spec.with_shape(shapes.as_shape(shape))
        except Error as error:
            raise InvalidValueError(f"cannot set the shape of {self.name!r}: {error}") from None
        self._asserted = shapes.merge(self._asserted, shapes.as_shape(shape))
        self.graph.shape_assertions += 1

    def with_asserted_shape(self, spec: Spec) -> Spec:
        """`spec`, which was inferred anew for this tensor, plus what `set_shape` has told."""
        if self._asserted is None or not shapes.are_compatible(spec.shape, self._asserted):
            return spec
        return spec.with_shape(self._asserted)

    def __eq__(self, other: object) -> Any:
        if self.graph.is_body and other is not None:
            return raw.Equal(self, other)
        return self is other

    def __ne__(self, other: object) -> Any:
        if self.graph.is_body and other is not None:
            return raw.NotEqual(self, other)
        return self is not other

    __hash__ = object.__hash__

    def __bool__(self) -> bool:
        raise InvalidTypeError(
            f"{self.name!r} has no value until its graph runs, so Python cannot branch on it. "
            "Use tl.cond in place of `if`, and tl.while_loop in place of `while`."
        )

    def __len__(self) -> int:
        shape = self.spec.shape
        if not shape or shape[0] is None:
            raise InvalidTypeError(f"{self.spec} has no known first length; use tl.shape(x)[0]")
        return shape[0]

    def numpy(self) -> Any:
        """Raises, to explain why code that was written for eager tensors fails in a trace."""
        return self.__array__()

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        raise InvalidTypeError(f"{self.name!r} has no value until its graph runs")

    def __reduce__(self) -> tuple[Any, ...]:
        return _output_at, (self.op, self.index)

    def __repr__(self) -> str:
        return f"<tl.Output {self.name!r} {self._spec or self.dtype}>"


class Operation:
    """A node. Graph.add_operation makes them."""

    __slots__ = (
        "__weakref__",
        "_rules",
        "attrs",
        "control_inputs",
        "device",
        "function",
        "graph",
        "index",
        "inputs",
        "is_inferred",
        "name",
        "origin",
        "outputs",
        "signature",
        "type",
    )

    def __init__(
        self,
        graph: "Graph",
        index: int,
        name: str,
        signature: OpSignature,
        attrs: Mapping[str, Any],
    ) -> None:
        self.graph = graph
        self.index = index
        """Its place in `graph.operations`."""
        self.name = name
        self.type = signature.name
        self.signature = signature
        self.function: Any = getattr(signature, "function", None)
        """The Function whose name is this node's type, or None."""
        self.attrs = attrs
        """Every attr, in the inner form of `core.attrs`."""
        self.device = ""
        self.origin = ""
        """The file and line of the user's code that made it."""
        self.inputs: list[Output] = []
        self.control_inputs: list[Operation] = []
        if signature.has_single_output:
            (arg,) = signature.outputs
            self.outputs = [Output(self, 0, arg.dtype or attrs[arg.type_attr])]
        else:
            self.outputs = [Output(self, *x) for x in enumerate(signature.output_dtypes(attrs))]
        if signature.has_ref:
            for output, is_ref in zip(self.outputs, ref_flags(signature.outputs, attrs)):
                output.is_ref = is_ref
        self.is_inferred = False
        self._rules: Op | None = None

    @property
    def control_outputs(self) -> list["Operation"]:
        return [use.op for use in self.graph.uses().get(self, ())]

    @property
    def node_def(self) -> Any:
        from tensorlet.graph.exporting import to_node_def

        return to_node_def(self)

    def get_attr(self, name: str) -> Any:
        if name not in self.attrs:
            hint = suggest(name, self.attrs) or f" It has {listing(self.attrs)}."
            raise InvalidValueError(f"{self.type} {self.name!r} has no attr {name!r}.{hint}")
        return to_public(self.attrs[name])

    def input_length(self, arg_name: str) -> int:
        """How many tensors the input argument of this name holds."""
        return argument_length(self.signature.inputs, arg_name, self.attrs)

    def output_length(self, arg_name: str) -> int:
        """How many tensors the output argument of this name holds."""
        return argument_length(self.signature.outputs, arg_name, self.attrs)

    @property
    def rules(self) -> Op | None:
        """The op's rules for this node's attrs, if it has any."""
        if self._rules is None:
            self._rules = self._make_rules()
        return self._rules

    def has(self, trait: Trait) -> bool:
        return self.function is None and registry.has_trait(self.type, trait)

    def forget_rules(self) -> None:
        """For a node whose attrs or type were replaced, as a gradient does to keep residuals."""
        self._rules = None
        self.function = getattr(self.signature, "function", None)
        self.graph.op_types.add(self.type)

    def forget_specs(self) -> None:
        """For a node that has changed: it and all that follow from it are inferred anew."""
        pending = [self]
        for op in pending:
            if op.is_inferred:
                op.is_inferred = False
                for output in op.outputs:
                    output._spec = None
                    pending += [use.op for use in output.consumers]

    def learn_from(self, original: "Operation") -> None:
        """Takes over the rules and the specs of the node that this is a copy of, if they fit."""
        if not original.is_inferred or self.signature.is_stateful:
            return
        if self.name == original.name:
            self._rules = original._rules
        for new, old in zip(self.inputs, original.inputs):
            if new._spec is not old._spec or new._spec is None:
                return
        for new, old in zip(self.outputs, original.outputs):
            new._spec = old._spec
        self.is_inferred = True

    def _make_rules(self) -> Op | None:
        if self.function is not None:
            return self.function.call_rules(self.attrs, self.name)
        rules = registry.find_rules(self.type)
        return None if rules is None else rules(self.signature, self.attrs, self.name)

    @property
    def callee(self) -> Any:
        """The Function that this node just calls, directly or as a PartitionedCall; or None."""
        if self.type in ("PartitionedCall", "StatefulPartitionedCall"):
            return self.attrs["f"].function
        return self.function and self.function.instantiate(self.attrs)

    @property
    def expands(self) -> bool:
        """Whether its rules have an `expansion`."""
        return self.function is None and hasattr(registry.find_rules(self.type), "expansion")

    def infer_specs(self) -> None:
        """Applies the shape rule now, if that has not been done."""
        _infer_with_ancestors(self)

    def predecessors(self) -> Iterator["Operation"]:
        for source in self.inputs:
            yield source.op
        yield from self.control_inputs

    def connect(self, inputs: Iterable[Output], control_inputs: Iterable["Operation"] = ()) -> None:
        """Appends inputs, unchecked."""
        is_indexed = self.graph.has_index_of_uses
        if is_indexed:
            self.graph.note_uses(self, inputs := list(inputs), len(self.inputs))
        self.inputs += inputs
        if control_inputs:
            present = set(self.control_inputs)
            added = [op for op in dict.fromkeys(control_inputs) if op not in present]
            self.control_inputs += added
            if is_indexed:
                self.graph.note_uses(self, added)

    def disconnect(self) -> None:
        if self.graph.has_index_of_uses:
            uses = self.graph.uses()
            sources: set[Any] = {*self.inputs, *self.control_inputs}
            for source in sources:
                uses[source] = [use for use in uses[source] if use.op is not self]
        self.inputs, self.control_inputs = [], []

    def blame(self, error: Error, found: Sequence[Spec] | None = None) -> Error:
        return blame(self, error, found)

    def __reduce__(self) -> tuple[Any, ...]:
        return _operation_at, (self.graph, self.index)

    def __repr__(self) -> str:
        return f"<tl.Operation {self.name!r} {self.type}>"


def _operation_at(graph: "Graph", index: int) -> Operation:
    return graph.nodes[index]


def _output_at(op: Operation, index: int) -> Output:
    return op.outputs[index]


def _infer_with_ancestors(root: Operation) -> None:
    """Infers specs on demand, so that a file's unused nodes cost nothing."""
    if root.is_inferred:
        return
    if all(map(_known_spec, root.inputs)):
        _infer(root)
        return
    stack = [root]
    entered: set[Operation] = set()
    while stack:
        op = stack[-1]
        if not op.is_inferred and op not in entered:
            entered.add(op)
            stack += [x.op for x in op.inputs if x._spec is None and x.op not in entered]
            continue
        stack.pop()
        if not op.is_inferred:
            _infer(op)


def _infer(op: Operation) -> None:
    # An input without a spec is the back edge of a TensorFlow 1 loop.
    inputs = [source._spec or Spec(source.dtype) for source in op.inputs]
    output_dtypes = [output.dtype for output in op.outputs]
    try:
        specs = infer(op.rules, op.signature, op.attrs, inputs, output_dtypes)
    except Error as error:
        if op.graph.checks_shapes and not _is_left_to_the_run(op, error):
            raise op.blame(error, inputs) from None
        specs = [Spec(dtype) for dtype in output_dtypes]
    for output, spec in zip(op.outputs, specs):
        output._spec = spec
    op.is_inferred = True


def _is_left_to_the_run(op: Operation, error: Error) -> bool:
    """As in TensorFlow, a node builds with any attrs that its op's definition allows.

    The fault lies in the attrs if it shows with nothing known of the inputs.
    """
    if isinstance(error, InvalidValueError):
        return False
    unknown = [Spec(source.dtype) for source in op.inputs]
    try:
        infer(op.rules, op.signature, op.attrs, unknown, [y.dtype for y in op.outputs])
    except Error:
        return True
    return isinstance(error, UnimplementedError)
