"""Adds the nodes that save and restore variables to a graph that has none."""

from collections.abc import Sequence
from typing import Any

from tensorlet.core import dtypes, proto
from tensorlet.core.dtypes import DType
from tensorlet.formats.tensor_proto import encode_tensor
from tensorlet.graph import attr_values
from tensorlet.graph.graph import Graph
from tensorlet.graph.operation import Operation


def add_saver(meta: Any, graph: Graph, variables: Sequence[Operation]) -> None:
    """Each variable's key in the checkpoint is the name of its node."""
    scope = "saver"
    while any(op.name.startswith(f"{scope}/") for op in graph.nodes):
        scope += "_"

    def add(op_type: str, name: str, inputs: Sequence[str] = (), **attrs: Any) -> str:
        node = meta.graph_def.node.add(name=f"{scope}/{name}", op=op_type, input=inputs)
        for key, value in attrs.items():
            attr_values.encode(value, node.attr[key])
        return node.name

    def strings(name: str, value: Any) -> str:
        added = add("Const", name, dtype=dtypes.string)
        encode_tensor(value, dtypes.string, meta.graph_def.node[-1].attr["value"].tensor)
        return added

    kinds: tuple[DType, ...] = tuple(op.attrs["dtype"] for op in variables)
    filename = strings("Const", b"model")
    keys = strings("tensor_names", [op.name for op in variables])
    slices = strings("shape_and_slices", [b""] * len(variables))
    restored = add("RestoreV2", "RestoreV2", [filename, keys, slices], dtypes=kinds)
    reads, assignments = [], []
    for index, (op, dtype) in enumerate(zip(variables, kinds)):
        inputs = [op.name, f"{restored}:{index}"]
        if op.type == "VarHandleOp":
            reads.append(add("ReadVariableOp", f"Read_{index}", [op.name], dtype=dtype))
            assignments.append(add("AssignVariableOp", f"Assign_{index}", inputs, dtype=dtype))
        else:
            reads.append(op.name)
            assignments.append(
                add("Assign", f"Assign_{index}", inputs, T=dtype, validate_shape=False)
            )
    save = add("SaveV2", "SaveV2", [filename, keys, slices, *reads], dtypes=kinds)
    saved = add("Identity", "saved", [filename, f"^{save}"], T=dtypes.string)
    meta.saver_def.CopyFrom(
        proto.SaverDef(
            filename_tensor_name=f"{filename}:0",
            save_tensor_name=f"{saved}:0",
            restore_op_name=add("NoOp", "restore_all", [f"^{name}" for name in assignments]),
            version=proto.SaverDef.V2,
        )
    )
