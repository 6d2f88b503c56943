"""Changes the nodes of a GraphDef, before it becomes a graph."""

from collections.abc import Sequence
from itertools import count
from typing import Any

from tensorlet.core import dtypes, proto
from tensorlet.core.dtypes import DType
from tensorlet.core.spec import Array

_TABLES = ("HashTable", "HashTableV2")


class GraphEditor:
    """An attr is given as a DType or as an AttrValue."""

    def __init__(self, graph_def: Any) -> None:
        self.graph_def = graph_def
        self.nodes: dict[str, Any] = {node.name: node for node in graph_def.node}
        self.constants: dict[str, Array] = {}
        self._numbers = count(1)

    def add(self, beside: Any, op: str, inputs: Sequence[str], **attrs: Any) -> str:
        """Adds a node under the name of another, and returns its own name."""
        node = self.graph_def.node.add(name=self._free_name(f"{beside.name}/{op}"))
        self.nodes[node.name] = node
        self.replace(node, op, inputs, **attrs)
        return str(node.name)

    def add_constant(self, beside: Any, value: Array) -> str:
        name = self.add(beside, "Const", [], dtype=dtypes.of_numpy(value.dtype))
        value.flags.writeable = False
        self.constants[name] = value
        return name

    def replace(self, node: Any, op: str, inputs: Sequence[str], **attrs: Any) -> None:
        """Makes a node another op. It keeps its name and its control inputs."""
        new = proto.NodeDef(name=node.name, op=op, input=inputs)
        new.input.extend(text for text in node.input if text.startswith("^"))
        for name, value in attrs.items():
            is_dtype = isinstance(value, DType)
            new.attr[name].CopyFrom(proto.AttrValue(type=value.enum) if is_dtype else value)
        node.CopyFrom(new)

    def merge(self, other: Any, scope: str) -> dict[str, Any]:
        """Adds another GraphDef's nodes within a scope, and returns them by their former names.

        A table that both have under one name is one table.
        """
        added = {}
        for node in (*self.graph_def.node, *other.node):
            if node.op in _TABLES and not node.attr["shared_name"].s:
                node.attr["shared_name"].s = node.name.encode()
        for original in other.node:
            node = added[original.name] = self.graph_def.node.add()
            node.CopyFrom(original)
            node.name = f"{scope}/{original.name}"
            node.input[:] = [
                f"^{scope}/{text[1:]}" if text.startswith("^") else f"{scope}/{text}"
                for text in original.input
            ]
            self.nodes[node.name] = node
        functions = self.graph_def.library.function
        known = {function.signature.name for function in functions}
        functions.extend(x for x in other.library.function if x.signature.name not in known)
        return added

    def _free_name(self, wanted: str) -> str:
        name = wanted
        while name in self.nodes:
            name = f"{wanted}_{next(self._numbers)}"
        return name


def data_inputs(node: Any) -> list[str]:
    return [text for text in node.input if not text.startswith("^")]
