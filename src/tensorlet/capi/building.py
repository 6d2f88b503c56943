"""TF_OperationDescription: a node that is described step by step, and checked at the end."""

from collections.abc import Iterable, Mapping
from typing import Any

from tensorlet.capi import handles, values
from tensorlet.capi.graphs import CGraph, Node, Port
from tensorlet.capi.handles import Handle
from tensorlet.capi.shim.memory import Bytes, Floats, Ints, Words
from tensorlet.core import proto
from tensorlet.core.errors import Error, InvalidArgumentError, NotFoundError
from tensorlet.core.signature import OpSignature
from tensorlet.formats import tensor_proto
from tensorlet.graph import attr_values
from tensorlet.graph.operation import Operation, Output

_COLOCATION = "_class"


class Description(Handle):
    c_name = "TF_OperationDescription"

    def __init__(self, owner: CGraph, op_type: str, name: str) -> None:
        self.owner, self.type, self.name = owner, op_type, name
        self.device = ""
        self.inputs: list[Output | list[Output]] = []
        self.control_inputs: list[Operation] = []
        self.attrs: dict[str, Any] = {}
        """AttrValue messages."""
        self.error: Error | None = None

    def take_error(self, error: Error) -> bool:
        self.error = self.error or error
        return True

    def set(self, name: str, **field: Any) -> None:
        self.attrs[name] = proto.AttrValue(**field)

    def set_list(self, name: str, **field: Iterable[Any]) -> None:
        self.set(name, list=proto.AttrValue.ListValue(**field))


def decode_attrs(signature: OpSignature, messages: Mapping[str, Any]) -> dict[str, Any]:
    """As in TensorFlow, an attr that the op does not have is passed over."""
    attrs = {}
    for name, message in messages.items():
        if name in signature.attrs:
            attrs[name] = attr_values.decode_declared(signature.attrs[name], message, {})
        elif name.startswith("_"):
            attrs[name] = attr_values.decode_undeclared(message, {})
    return attrs


def tensor_message(tensor: int) -> Any:
    return tensor_proto.encode_tensor(*values.array_at(tensor))


def TF_NewOperation(graph: CGraph, op_type: str, name: str) -> Description:
    return Description(graph, op_type, name)


def TF_FinishOperation(description: Description) -> int:
    handles.delete(id(description))
    owner, name = description.owner, description.name
    if description.error is not None:
        raise description.error.at_node(description.type, name)
    with owner.lock:
        graph = owner.graph
        if name in graph:
            raise InvalidArgumentError(f"the graph already has a node {name!r}")
        try:
            signature = graph.signature_of(description.type)
        except NotFoundError as error:
            raise InvalidArgumentError(str(error)) from None
        # A placeholder gets its value when the function that holds the node is instantiated.
        given = description.attrs
        open_attrs = {key: item for key, item in given.items() if item.HasField("placeholder")}
        try:
            attrs = decode_attrs(signature, {x: given[x] for x in given if x not in open_attrs})
        except Error as error:
            raise error.at_node(description.type, name) from None
        free = {key: attrs.pop(key) for key in list(attrs) if key not in signature.attrs}
        op = _add(description, attrs)
        free |= {key: attr_values.decode_undeclared(item, {}) for key, item in open_attrs.items()}
        op.attrs = {**op.attrs, **free}
        return owner.address_of(op)


def _add(description: Description, attrs: dict[str, Any]) -> Operation:
    """A loaded graph puts up with wrong shapes in its own nodes, but not in new ones."""
    graph = description.owner.graph
    for item in description.inputs:
        for source in item if isinstance(item, list) else [item]:
            source.op.infer_specs()
    checks_shapes, graph.checks_shapes = graph.checks_shapes, True
    try:
        return graph.add_operation(
            description.type,
            description.inputs,
            attrs,
            name=description.name,
            device=description.device,
            control_inputs=description.control_inputs,
        )
    finally:
        graph.checks_shapes = checks_shapes


TF_NewOperationLocked, TF_FinishOperationLocked = TF_NewOperation, TF_FinishOperation


def TF_SetDevice(description: Description, device: str) -> None:
    description.device = device


def TF_AddInput(description: Description, port: Port) -> None:
    description.inputs.append(description.owner.output(port))


def TF_AddInputList(description: Description, outputs: int, count: int) -> None:
    description.inputs.append(description.owner.outputs_at(outputs, count))


def TF_AddControlInput(description: Description, node: Node) -> None:
    description.control_inputs.append(description.owner.own(node))


def TF_ColocateWith(description: Description, node: Node) -> None:
    earlier = description.attrs.get(_COLOCATION, proto.AttrValue()).list.s
    description.set_list(_COLOCATION, s=sorted({*earlier, f"loc:@{node.op.name}".encode()}))


def TF_SetAttrString(description: Description, name: str, data: Bytes, size: int) -> None:
    description.set(name, s=data.take(size))


def TF_SetAttrInt(description: Description, name: str, value: int) -> None:
    description.set(name, i=value)


def TF_SetAttrFloat(description: Description, name: str, value: float) -> None:
    description.set(name, f=value)


def TF_SetAttrBool(description: Description, name: str, value: bool) -> None:
    description.set(name, b=value)


def TF_SetAttrType(description: Description, name: str, dtype: int) -> None:
    description.set(name, type=dtype)


def TF_SetAttrShape(description: Description, name: str, dims: Words, rank: int) -> None:
    description.set(name, shape=tensor_proto.encode_shape(values.shape_at(dims, rank)))


def TF_SetAttrTensor(description: Description, name: str, tensor: int) -> None:
    description.set(name, tensor=tensor_message(tensor))


def TF_SetAttrFuncName(description: Description, name: str, data: Bytes, size: int) -> None:
    description.set(name, func=proto.NameAttrList(name=data.take(size).decode()))


def TF_SetAttrPlaceholder(description: Description, name: str, placeholder: str) -> None:
    description.set(name, placeholder=placeholder)


def TF_SetAttrStringList(
    description: Description, name: str, items: Words, sizes: Words, count: int
) -> None:
    description.set_list(name, s=values.sized_items(items, sizes, count))


def TF_SetAttrIntList(description: Description, name: str, items: Words, count: int) -> None:
    description.set_list(name, i=items.read(count))


def TF_SetAttrFloatList(description: Description, name: str, items: Floats, count: int) -> None:
    description.set_list(name, f=items.read(count))


def TF_SetAttrBoolList(description: Description, name: str, items: Bytes, count: int) -> None:
    description.set_list(name, b=map(bool, items.read(count)))


def TF_SetAttrTypeList(description: Description, name: str, items: Ints, count: int) -> None:
    description.set_list(name, type=items.read(count))


def TF_SetAttrShapeList(
    description: Description, name: str, dims: Words, ranks: Ints, count: int
) -> None:
    shapes = values.shapes_at(dims, ranks, count)
    description.set_list(name, shape=map(tensor_proto.encode_shape, shapes))


def TF_SetAttrTensorList(description: Description, name: str, tensors: Words, count: int) -> None:
    description.set_list(name, tensor=map(tensor_message, tensors.read(count)))


def TF_SetAttrTensorShapeProto(description: Description, name: str, data: Bytes, size: int) -> None:
    description.set(name, shape=values.parse(proto.TensorShapeProto, data, size))


def TF_SetAttrTensorShapeProtoList(
    description: Description, name: str, items: Words, sizes: Words, count: int
) -> None:
    found = values.sized_items(items, sizes, count)
    description.set_list(name, shape=[proto.coerce(proto.TensorShapeProto, x) for x in found])


def TF_SetAttrValueProto(description: Description, name: str, data: Bytes, size: int) -> None:
    description.attrs[name] = values.parse(proto.AttrValue, data, size)
