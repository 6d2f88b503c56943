"""Brings the nodes and functions of a GraphDef into a graph."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import count
from typing import Any

from tensorlet.core import proto
from tensorlet.core.collector import bulk_work
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.errors import InvalidTypeError, InvalidValueError, suggest
from tensorlet.core.shapes import TensorShape
from tensorlet.core.spec import Array
from tensorlet.graph.body import ENTERS, forward_predecessors, topological_order
from tensorlet.graph.function import Function
from tensorlet.graph.graph import Graph, checked_name
from tensorlet.graph.node_reader import Library, NodeReader, PendingNode
from tensorlet.graph.operation import Operation, Output
from tensorlet.graph.saved_gradients import read_gradients

_FIRST_PRODUCER_OF_SCALAR_PLACEHOLDERS = 22
_COLOCATION = b"loc:@"


@dataclass(frozen=True)
class ImportResult:
    outputs: list[Output]
    """One for each name in `return_outputs`."""
    operations: list[Operation]
    """One for each name in `return_operations`."""
    unused_input_map_keys: list[str]
    """The keys that name nothing in the GraphDef."""


@bulk_work()
def load_graph(
    graph_def: Any,
    *,
    constants: Mapping[str, Array] | None = None,
    op_list: Any = None,
    parse_objects: Callable[[], Any] | None = None,
) -> Graph:
    """A file's graph, with no shape inferred and no function built until something needs it.

    `constants` has the values of Const nodes, by name. `op_list` may describe unknown ops.
    `parse_objects` gives the SavedObjectGraph, which describes the custom gradients.
    """
    graph = Graph()
    graph.checks_shapes = False
    op_defs = {} if op_list is None else {op_def.name: op_def for op_def in op_list.op}
    library = Library(op_defs=op_defs)
    if parse_objects and graph_def.library.registered_gradients:
        library.gradients = read_gradients(graph_def.library.registered_gradients, parse_objects())
    reader = _GraphReader(graph, library, {})
    reader.read_graph(graph_def, constants or {})
    reader.build({})
    return graph


@bulk_work()
def import_graph_def(
    graph: Graph,
    graph_def: Any,
    *,
    prefix: str,
    input_map: Mapping[str, Any],
    control_dependencies: Iterable[Operation | Output],
    return_outputs: Sequence[str],
    return_operations: Sequence[str],
    uniquify_names: bool,
    uniquify_prefix: bool,
) -> ImportResult:
    """See `Graph.import_graph_def`."""
    graph_def = proto.coerce(proto.GraphDef, graph_def)
    for names in (return_outputs, return_operations):
        if isinstance(names, str) or not all(isinstance(name, str) for name in names):
            raise InvalidTypeError(f"what to return is a list of names, not {names!r}")
    with graph.transaction():
        dependencies = [graph.own_operation(item) for item in control_dependencies]
        reader = _GraphReader(graph, Library(dict(graph.functions)), input_map)
        reader.read_graph(graph_def, {})
        prefix = _final_prefix(graph, prefix, uniquify_prefix)
        new_names = _new_names(graph, reader.pending, prefix, uniquify_names)
        for node in reader.pending.values():
            _rename_colocations(node, new_names)
        _rename_frames(graph, reader.pending.values(), prefix)
        reader.build(new_names, [(name, None) for name in return_outputs])

        imported = set(reader.operations.values())
        for op in reader.operations.values():
            if dependencies and imported.isdisjoint(op.predecessors()):
                op.connect((), dependencies)
        _check_shapes(reader.operations.values(), imported)
        return ImportResult(
            [reader.returned_tensor(name) for name in return_outputs],
            [reader.returned_operation(name) for name in return_operations],
            [key for key in input_map if not reader.has_met(key)],
        )


class _GraphReader(NodeReader):
    def __init__(self, graph: Graph, library: Library, input_map: Mapping[str, Any]) -> None:
        super().__init__(graph, library)
        self._mapped_tensors: dict[tuple[str, str, int], Output] = {}
        self._mapped_controls: dict[str, Operation] = {}
        self._used_keys: set[object] = set()
        for key, value in input_map.items():
            if not isinstance(key, str):
                raise InvalidTypeError(f"the keys of input_map are names, not {key!r}")
            if key.startswith("^"):
                self._mapped_controls[key[1:]] = graph.own_operation(value)
            elif isinstance(value, Operation):
                raise InvalidTypeError(f"input_map[{key!r}] must be a tensor, not an operation")
            else:
                self._mapped_tensors[self.split_input(key)] = graph.convert(value)

    def read_graph(self, graph_def: Any, constants: Mapping[str, Array]) -> None:
        for definition in graph_def.library.function:
            function = Function(definition.signature.name, definition, self.library)
            self.graph.add_function(function)
            self.library.functions[function.name] = self.graph.functions[function.name]
        self.read(graph_def.node, constants)
        if graph_def.versions.producer < _FIRST_PRODUCER_OF_SCALAR_PLACEHOLDERS:
            for node in self.pending.values():
                if node.type == "Placeholder" and node.attrs["shape"] == ():
                    node.attrs["shape"] = TensorShape(None)

    def split_input(self, text: str) -> tuple[str, str, int]:
        name, colon, index = text.rpartition(":")
        if colon and index.isascii() and index.isdigit() and len(index) < 10:
            return name, "", int(index)
        return text, "", 0

    def outside_tensor(self, text: str) -> Output | None:
        if not self._mapped_tensors:
            return None
        key = self.split_input(text)
        self._used_keys.add(key)
        return self._mapped_tensors.get(key)

    def control_input(self, name: str) -> Operation:
        if name in self._mapped_controls:
            self._used_keys.add(name)
            return self._mapped_controls[name]
        return super().control_input(name)

    def has_met(self, key: str) -> bool:
        """Whether a key of the input map names something in the file."""
        if key.startswith("^"):
            return key[1:] in self._used_keys or key[1:] in self.operations
        name, _, index = parts = self.split_input(key)
        op = self.operations.get(name)
        return parts in self._used_keys or (op is not None and index < len(op.outputs))

    def returned_tensor(self, text: str) -> Output:
        if self.outside_tensor(text) is None:
            self.returned_operation(self.split_input(text)[0])
        return self.tensor(text)

    def returned_operation(self, name: str) -> Operation:
        if name not in self.operations:
            hint = suggest(name, self.operations)
            raise InvalidValueError(f"cannot return {name!r}: the GraphDef has no such node.{hint}")
        return self.operations[name]


def _names_and_scopes(names: Iterable[str]) -> set[str]:
    taken = set()
    for name in names:
        while name and name not in taken:
            taken.add(name)
            name = name.rpartition("/")[0]
    return taken


def _first_free(name: str, taken: set[str]) -> str:
    return next(new for suffix in count(1) if (new := f"{name}_{suffix}") not in taken)


def _final_prefix(graph: Graph, prefix: str, uniquify: bool) -> str:
    if prefix == "":
        return ""
    scope = checked_name(prefix).removesuffix("/")
    if uniquify:
        taken = _names_and_scopes(op.name for op in graph.nodes)
        scope = _first_free(scope, taken) if scope in taken else scope
    return f"{scope}/"


def _new_names(graph: Graph, names: Iterable[str], prefix: str, uniquify: bool) -> dict[str, str]:
    new_names = {name: prefix + checked_name(name) for name in names}
    clashing = [name for name, new in new_names.items() if new in graph]
    if clashing and not uniquify:
        raise InvalidValueError(
            f"the graph already has a node {new_names[clashing[0]]!r}. "
            "Import with a prefix, or with uniquify_names=True."
        )
    if clashing:
        taken = _names_and_scopes([*new_names.values(), *(op.name for op in graph.nodes)])
        for name in clashing:
            new_names[name] = _first_free(new_names[name], taken)
            taken.add(new_names[name])
    return new_names


def _rename_colocations(node: PendingNode, new_names: Mapping[str, str]) -> None:
    def relocated(entry: Any) -> Any:
        if not isinstance(entry, bytes) or not entry.startswith(_COLOCATION):
            return entry
        name = entry.removeprefix(_COLOCATION).decode(errors="replace")
        return _COLOCATION + new_names[name].encode() if name in new_names else entry

    if isinstance(node.attrs.get("_class"), tuple):
        node.attrs["_class"] = tuple(map(relocated, node.attrs["_class"]))


def _rename_frames(graph: Graph, nodes: Iterable[PendingNode], prefix: str) -> None:
    """Keeps the imported TensorFlow 1 loops apart from those that the graph has."""
    enters = [node for node in nodes if node.type in ENTERS]
    if not enters:
        return
    taken = {_frame_name(op) for op in graph.nodes if op.type in ENTERS}
    new_names = {name: prefix + name for name in map(_frame_name, enters)}
    for name, new in new_names.items():
        if new in taken:
            new_names[name] = _first_free(new, taken | set(new_names.values()))
    for node in enters:
        node.attrs["frame_name"] = new_names[_frame_name(node)].encode(errors="surrogateescape")


def _frame_name(enter: Operation | PendingNode) -> str:
    return enter.attrs["frame_name"].decode(errors="surrogateescape")


def _check_shapes(operations: Iterable[Operation], imported: set[Operation]) -> None:
    """Infers every shape, and refuses a cycle that is not a loop."""

    def imported_predecessors(op: Operation) -> list[Operation]:
        return [other for other in forward_predecessors(op) if other in imported]

    for op in topological_order(operations, imported_predecessors):
        op.infer_specs()
