"""TF_Graph and TF_Operation, and the functions that look into them."""

import struct
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

from tensorlet.capi import handles, values
from tensorlet.capi.handles import Handle
from tensorlet.capi.shim.memory import Bytes, Words
from tensorlet.capi.shim.status import Buffer
from tensorlet.core import catalog, dtypes, proto, shapes
from tensorlet.core.errors import Error, InvalidArgumentError, NotFoundError, OutOfRangeError
from tensorlet.core.resources import Lock
from tensorlet.core.shapes import Shape, TensorShape
from tensorlet.core.spec import Spec
from tensorlet.formats import tensor_proto
from tensorlet.graph.body import Body
from tensorlet.graph.exporting import PRODUCER_VERSION, UNREADABLE
from tensorlet.graph.graph import Graph
from tensorlet.graph.operation import Operation, Output

_PAIR = struct.Struct("<qi4x")
_MANY_NODES = 50


class CGraph(Handle):
    """It outlives its deletion while sessions use it."""

    c_name = "TF_Graph"

    def __init__(self) -> None:
        self.graph = Graph()
        self.lock = Lock()
        self.texts = values.Texts()
        self.gradient_functions: dict[str, str] = {}
        self.sessions: list[Any] = []
        self._nodes: dict[Operation, Node] = {}
        self._is_deleted = False

    def address_of(self, op: Operation) -> int:
        node = self._nodes.get(op) or self._nodes.setdefault(op, Node(self, op))
        return node.keep()

    def pairs(self, items: Iterable[Any]) -> bytes:
        """An array of TF_Output or of TF_Input."""
        return b"".join([_PAIR.pack(self.address_of(item.op), item.index) for item in items])

    def own(self, node: "Node") -> Operation:
        if node.owner is not self:
            raise InvalidArgumentError(f"the node {node.op.name!r} belongs to another graph")
        return node.op

    def output(self, port: "Port") -> Output:
        self.own(port.node)
        return port.output

    def outputs_at(self, address: int, count: int) -> list[Output]:
        return self.outputs_in(Bytes(address).take(_PAIR.size * count))

    def outputs_in(self, pairs: bytes) -> list[Output]:
        return [self.output(Port(Node.at(at), index)) for at, index in _PAIR.iter_unpack(pairs)]

    def operations(self, addresses: Sequence[int]) -> list[Operation]:
        return [self.own(Node.at(address)) for address in addresses]

    def note_change(self) -> None:
        """For a change to a node that sessions may have planned already."""
        self.graph.shape_assertions += 1
        for session in self.sessions:
            session.forget_plans()

    def release(self) -> bool:
        self._is_deleted = True
        return self.end_if_unused()

    def end_if_unused(self) -> bool:
        if self.sessions or not self._is_deleted:
            return False
        for node in self._nodes.values():
            handles.live.pop(id(node), None)
        self._nodes.clear()
        return len(self.graph.nodes) >= _MANY_NODES


class Node(Handle):
    c_name = "TF_Operation"

    def __init__(self, owner: CGraph, op: Operation) -> None:
        self.owner, self.op = owner, op


class Port(NamedTuple):
    """A TF_Output or a TF_Input."""

    node: Node
    position: int

    @classmethod
    def from_pair(cls, pair: bytes) -> Self:
        address, position = _PAIR.unpack(pair)
        return cls(Node.at(address), position)

    @property
    def output(self) -> Output:
        return self._among(self.node.op.outputs, "output")

    @property
    def source(self) -> Output:
        """What the input reads."""
        return self._among(self.node.op.inputs, "input")

    def _among(self, tensors: Sequence[Output], kind: str) -> Output:
        if not 0 <= self.position < len(tensors):
            op = self.node.op
            raise OutOfRangeError(f"{op.type} {op.name!r} has no {kind} {self.position}")
        return tensors[self.position]


def TF_NewGraph() -> CGraph:
    return CGraph()


def TF_GraphOperationByName(graph: CGraph, name: str) -> int:
    with graph.lock:
        return graph.address_of(graph.graph.operation(name)) if name in graph.graph else 0


def TF_GraphNextOperation(graph: CGraph, position: Words) -> int:
    with graph.lock:
        nodes, index = graph.graph.nodes, position[0]
        if not 0 <= index < len(nodes):
            return 0
        position[0] = index + 1
        return graph.address_of(nodes[index])


def _graph_def(graph: CGraph) -> Any:
    with graph.lock:
        graph_def = graph.graph.as_graph_def()
        for name, gradient in graph.gradient_functions.items():
            graph_def.library.gradient.add(function_name=name, gradient_func=gradient)
        return graph_def


def TF_GraphToGraphDef(graph: CGraph, buffer: Buffer) -> None:
    values.fill(buffer, _graph_def(graph))


def TF_GraphDebugString(graph: CGraph, size: Words) -> int:
    return values.new_text(str(_graph_def(graph)), size)


def TF_GraphVersions(graph: CGraph, buffer: Buffer) -> None:
    values.fill(buffer, proto.VersionDef(producer=PRODUCER_VERSION))


def TF_GraphGetOpDef(graph: CGraph, name: str, buffer: Buffer) -> None:
    function = graph.graph.functions.get(name)
    found = catalog.serialized(name) if function is None else function.definition.signature
    if found is None:
        raise NotFoundError(f"there is no op or function {name!r}")
    values.fill(buffer, found)


def _known_shape(graph: CGraph, port: Port) -> Shape:
    """With what the node's file has recorded."""
    output = graph.output(port)
    with graph.lock:
        shape = output.with_asserted_shape(output.spec).shape
    recorded = output.op.attrs.get("_output_shapes")
    if isinstance(recorded, tuple) and len(recorded) == len(output.op.outputs):
        dims = recorded[output.index].dims if isinstance(recorded[0], TensorShape) else None
        if shapes.are_compatible(shape, dims):
            return shapes.merge(shape, dims)
    return shape


def TF_GraphGetTensorNumDims(graph: CGraph, port: Port) -> int:
    shape = _known_shape(graph, port)
    return -1 if shape is None else len(shape)


def TF_GraphGetTensorShape(graph: CGraph, port: Port, dims: Words, rank: int) -> None:
    shape = _known_shape(graph, port)
    if rank != (actual := -1 if shape is None else len(shape)):
        raise InvalidArgumentError(f"{port.output.name!r} has the rank {actual}, not {rank}")
    dims.write(-1 if dim is None else dim for dim in shape or ())


def TF_GraphSetTensorShape(graph: CGraph, port: Port, dims: Words, rank: int) -> None:
    with graph.lock:
        graph.output(port).set_shape(values.shape_at(dims, rank))


def TF_GetHandleShapeAndType(graph: CGraph, port: Port) -> int:
    data = proto.CppShapeInferenceResult.HandleData()
    with graph.lock:
        for spec in graph.output(port).spec.handle or ():
            item = data.shape_and_type.add(dtype=spec.dtype.enum)
            tensor_proto.encode_shape(spec.shape, item.shape)
            data.is_set = True
    return values.new_buffer(data)


def TF_SetHandleShapeAndType(graph: CGraph, port: Port, data: Bytes, size: int) -> None:
    items = values.parse(proto.CppShapeInferenceResult.HandleData, data, size).shape_and_type
    held = [Spec(dtypes.as_dtype(x.dtype), tensor_proto.decode_shape(x.shape)) for x in items]
    with graph.lock:
        output = graph.output(port)
        output.spec = Spec(output.dtype, output.spec.shape, handle=tuple(held) or None)


def TF_TryEvaluateConstant(graph: CGraph, port: Port, result: Words) -> bool:
    from tensorlet.runtime.runtime import Runtime

    output, result[0] = graph.output(port), 0
    with graph.lock:
        value, body = output.spec.value, Body(graph.graph, (), [output])
        if value is None:
            nodes = body.nodes_in_order()
            if any(op.signature.is_stateful or op.type.startswith("Placeholder") for op in nodes):
                return False
            try:
                (value,) = Runtime(engine="reference").prepare(body).run([])
            except Error:
                return False
    result[0] = values.new_tensor(value.copy(), output.dtype)
    return True


def TF_OperationName(node: Node) -> int:
    return node.owner.texts.address(node.op.name)


def TF_OperationOpType(node: Node) -> int:
    return node.owner.texts.address(node.op.type.removeprefix(UNREADABLE))


def TF_OperationDevice(node: Node) -> int:
    return node.owner.texts.address(node.op.device)


def TF_OperationToNodeDef(node: Node, buffer: Buffer) -> None:
    values.fill(buffer, node.op.node_def)


def TF_OperationNumInputs(node: Node) -> int:
    return len(node.op.inputs)


def TF_OperationNumOutputs(node: Node) -> int:
    return len(node.op.outputs)


def TF_OperationInputType(port: Port) -> int:
    op, dtype = port.node.op, port.source.dtype
    flags = [arg.is_ref for arg in op.signature.inputs for _ in range(arg.length(op.attrs))]
    return dtype.enum + dtypes.REFERENCE_OFFSET * flags[port.position]


def TF_OperationOutputType(port: Port) -> int:
    return port.output.dtype.enum + dtypes.REFERENCE_OFFSET * port.output.is_ref


def TF_OperationInputListLength(node: Node, name: str) -> int:
    return node.op.input_length(name)


def TF_OperationOutputListLength(node: Node, name: str) -> int:
    return node.op.output_length(name)


def TF_OperationInput(port: Port, result: Bytes) -> None:
    if 0 <= port.position < len(port.node.op.inputs):
        result.put(port.node.owner.pairs([port.source]))


def TF_OperationAllInputs(node: Node, inputs: Bytes, room: int) -> None:
    inputs.put(node.owner.pairs(node.op.inputs[: max(room, 0)]))


def TF_OperationOutputNumConsumers(port: Port) -> int:
    with port.node.owner.lock:
        return len(port.output.consumers)


def TF_OperationOutputConsumers(port: Port, consumers: Bytes, room: int) -> int:
    with port.node.owner.lock:
        found = port.output.consumers
    consumers.put(port.node.owner.pairs(found[: max(room, 0)]))
    return len(found)


def TF_OperationNumControlInputs(node: Node) -> int:
    return len(node.op.control_inputs)


def TF_OperationNumControlOutputs(node: Node) -> int:
    return TF_OperationGetControlOutputs(node, Words(0), 0)


def TF_OperationGetControlInputs(node: Node, nodes: Words, room: int) -> int:
    nodes.write(map(node.owner.address_of, node.op.control_inputs[: max(room, 0)]))
    return len(node.op.control_inputs)


def TF_OperationGetControlOutputs(node: Node, nodes: Words, room: int) -> int:
    with node.owner.lock:
        found = node.op.control_outputs
    nodes.write(map(node.owner.address_of, found[: max(room, 0)]))
    return len(found)
