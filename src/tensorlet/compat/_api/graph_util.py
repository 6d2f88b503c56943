"""`tf.graph_util`: cutting and freezing a GraphDef."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from tensorlet.core import proto
from tensorlet.core.errors import InvalidValueError, NotFoundError
from tensorlet.formats.tensor_proto import encode_tensor
from tensorlet.models.savers import VARIABLE_OPS


def _node_name(text: str) -> str:
    return text.removeprefix("^").partition(":")[0]


def extract_sub_graph(graph_def: Any, dest_nodes: Sequence[str]) -> Any:
    """The nodes that these need, in their order."""
    by_name = {node.name: node for node in graph_def.node}
    needed = list(dict.fromkeys(dest_nodes))
    seen = set(needed)
    for name in needed:
        if name not in by_name:
            raise NotFoundError(f"{name!r} is not in the graph")
        sources = set(map(_node_name, by_name[name].input)) - seen
        needed += sources
        seen |= sources
    nodes = [node for node in graph_def.node if node.name in seen]
    return proto.GraphDef(node=nodes, library=graph_def.library, versions=graph_def.versions)


def convert_variables_to_constants(
    sess: Any,
    input_graph_def: Any,
    output_node_names: Sequence[str],
    variable_names_whitelist: Collection[str] | None = None,
    variable_names_blacklist: Collection[str] | None = None,
) -> Any:
    from tensorlet.models.setting_up import cell_of

    frozen = extract_sub_graph(input_graph_def, output_node_names)
    handles = set()
    for node in frozen.node:
        is_chosen = variable_names_whitelist is None or node.name in variable_names_whitelist
        if (
            node.op in VARIABLE_OPS
            and is_chosen
            and node.name not in (variable_names_blacklist or ())
        ):
            cell = cell_of(sess.graph.operation(node.name), sess.runtime)
            handles |= {node.name} if node.op == "VarHandleOp" else set()
            node.CopyFrom(_constant(node.name, cell.read(), cell.dtype))
    for node in list(frozen.node):
        if not handles.intersection(x.partition(":")[0] for x in node.input):
            continue
        dtype, attrs = {"type": node.attr["dtype"].type}, node.attr
        if node.op == "ReadVariableOp":
            op, inputs, typed = "Identity", node.input, {"T": dtype}
        elif node.op == "ResourceGather":
            count = attrs["batch_dims"].i
            axis = _constant(f"{node.name}/axis", np.array(count, np.int32))
            frozen.node.append(axis)
            op, inputs = "GatherV2", [*node.input[:2], axis.name, *node.input[2:]]
            typed = {"Tparams": dtype, "Tindices": attrs["Tindices"], "Taxis": axis.attr["dtype"]}
            typed["batch_dims"] = {"i": count}
        else:
            raise InvalidValueError(f"{node.name!r} ({node.op}) needs a variable, not a constant")
        node.CopyFrom(proto.NodeDef(name=node.name, op=op, input=inputs, attr=typed))
    return frozen


def _constant(name: str, value: Any, dtype: Any = None) -> Any:
    tensor = encode_tensor(value, dtype)
    attrs = {"dtype": {"type": tensor.dtype}, "value": {"tensor": tensor}}
    return proto.NodeDef(name=name, op="Const", attr=attrs)
