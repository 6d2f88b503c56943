"""The graph that a trace, a loop body or a branch is recorded in."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from tensorlet.core import dispatch
from tensorlet.core.dispatch import Symbol
from tensorlet.core.errors import Error
from tensorlet.core.resources import Cell
from tensorlet.core.signature import OpSignature
from tensorlet.core.spec import Spec
from tensorlet.graph.body import Body
from tensorlet.graph.exporting import called_by
from tensorlet.graph.function import Function
from tensorlet.graph.graph import Graph
from tensorlet.graph.operation import Operation, Output

READERS = frozenset(
    {
        "LookupTableExportV2",
        "LookupTableFindV2",
        "LookupTableSizeV2",
        "ReadVariableOp",
        "ResourceGather",
        "ResourceGatherNd",
        "VarIsInitializedOp",
        "VariableShape",
    }
)
_RANDOM_PREFIXES = ("Random", "TruncatedNormal", "ParameterizedTruncatedNormal", "Multinomial")


class Capture(NamedTuple):
    outer: Any
    """An Output of another graph, or an eager Tensor."""
    inner: Output


class BodyGraph(Graph):
    """Takes what it uses from outside as extra inputs, and keeps effects in program order.

    Captured values may come from any depth: the node that calls the finished function takes them
    as inputs, and so its own graph captures them in turn.
    """

    is_body = True

    def __init__(self, outer: Graph | None = None, *, copies_constants: bool = False) -> None:
        """`outer` lends its functions. `copies_constants` copies outer Const nodes instead of
        capturing them, which is right only if they are neither fed nor differentiated."""
        super().__init__()
        self.outer = outer
        self.arguments: list[Output] = []
        self.captures: list[Capture] = []
        self._copies_constants = copies_constants
        self._captured: dict[object, Output] = {}
        self._writes: list[Operation] = []
        self._reads: list[Operation] = []

    @contextmanager
    def recording(self) -> Iterator["BodyGraph"]:
        """Sends every op here, unseen by the tapes that are open outside."""
        with dispatch.isolated(self):
            yield self

    def add_argument(self, spec: Spec, name: str = "argument") -> Output:
        self.arguments.append(self.insert_placeholder(spec, name))
        return self.arguments[-1]

    def capture(self, value: Symbol) -> Output:
        outer: Any = value
        key = capture_key(outer)
        inner = self._captured.get(key)
        if inner is not None:
            return inner
        if self._copies_constants and isinstance(outer, Output) and _is_plain_constant(outer.op):
            inner = self.insert_constant(outer.op.attrs["value"], outer.dtype)
        else:
            name = outer.op.name if isinstance(outer, Output) else "captured"
            inner = self.insert_placeholder(_captured_spec(outer), name)
            self.captures.append(Capture(outer, inner))
        self._captured[key] = inner
        return inner

    def add_operation(self, *arguments: Any, **keywords: Any) -> Operation:
        op = super().add_operation(*arguments, **keywords)
        if op.graph is self and op.signature.is_stateful:
            self._keep_in_order(op)
        return op

    def signature_of(self, type: str) -> OpSignature:
        graph: Graph | None = self
        while isinstance(graph, BodyGraph) and type not in graph.functions:
            graph = graph.outer
        if graph is not None and type in graph.functions:
            return graph.functions[type].signature
        return super().signature_of(type)

    def truncate(self, count: int) -> None:
        super().truncate(count)
        self.arguments = [x for x in self.arguments if x.op.index < count]
        self.captures = [item for item in self.captures if item.inner.op.index < count]
        self._captured = {key: x for key, x in self._captured.items() if x.op.index < count}
        self._writes = [op for op in self._writes if op.index < count]
        self._reads = [op for op in self._reads if op.index < count]

    def finish(self, name: str, outputs: Sequence[Any]) -> Function:
        """The function from the arguments, and then the captures, to `outputs`."""
        with self.recording():
            results = [self.convert(output) for output in outputs]
        inputs = [*self.arguments, *(capture.inner for capture in self.captures)]
        return Function(name, Body(self, inputs, results, self.effects))

    @property
    def effects(self) -> list[Operation]:
        """The nodes that must run, even if no result needs them."""
        return self._writes[-1:]

    def _keep_in_order(self, op: Operation) -> None:
        """Any two handles may be one resource, so only reads are free to pass each other."""
        if op.type.startswith(_RANDOM_PREFIXES) or (op.rules and op.rules.is_handle):
            return
        before = self._writes[-1:]
        if _only_reads(op):
            self._reads.append(op)
        else:
            since = before[0].index if before else -1
            for read in reversed(self._reads):
                if read.index < since:
                    break
                before.append(read)
            self._writes.append(op)
        op.connect((), before)


def capture_key(outer: Any) -> object:
    """What tells one captured value from another. All handles of a variable are one."""
    if not isinstance(outer, Output) and outer.dtype.kind == "handle" and outer.array.size:
        held = outer.array.flat[0]
        if isinstance(held, Cell):
            return held
    return id(outer)


def fresh_name(stem: str) -> str:
    """A function name that clashes with no other, even one that another process made."""
    return f"{stem}_{os.urandom(6).hex()}"


def _captured_spec(outer: Any) -> Spec:
    """Shapes may depend on integers; no other value is taken for granted."""
    spec: Spec = outer.spec
    return spec if spec.dtype.is_integer or spec.dtype.is_bool else spec.without_value()


def _is_plain_constant(op: Operation) -> bool:
    return op.type == "Const" and op.outputs[0].dtype.kind != "handle"


def _only_reads(op: Operation) -> bool:
    if op.type in READERS:
        return True
    functions = [op.callee] if op.callee else called_by([op])
    try:
        return bool(functions) and not any(function.body.targets for function in functions)
    except Error:
        return False  # The run that needs the damaged function will say so.
