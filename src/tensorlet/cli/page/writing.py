"""Puts a model's facts and graphs into the page's template."""

import json
import reprlib
from importlib import resources
from pathlib import Path
from typing import Any

from tensorlet.cli import summary_text
from tensorlet.cli.summary import Facts
from tensorlet.core import shapes
from tensorlet.formats.files import write_whole
from tensorlet.formats.tflite.model import ABSENT, Subgraph
from tensorlet.graph.calls import functions_of, with_nested
from tensorlet.graph.graph import Graph
from tensorlet.graph.operation import Operation
from tensorlet.graph.support import can_run
from tensorlet.inputs.opened import OpenModel

_STORAGE_OPS = ("Const", "VariableV2", "Variable", "VarHandleOp")
_READING_OPS = ("Identity", "ReadVariableOp")


def write_page(path: Path, opened: OpenModel, facts: Facts) -> None:
    signatures = facts["signatures"] or {"": facts}
    tables: dict[str, Any] = {"Model": summary_text.overview(facts)}
    for name, signature in signatures.items():
        title = f"Signature {name}" if name else "Inputs and outputs"
        tables[title] = summary_text.port_rows(signature)
    data = {"title": facts["path"], "tables": tables, "graphs": _graphs(opened)}
    folder = resources.files(__package__)
    page = (folder / "template.html").read_text("utf-8")
    for name in "page.css", "layout.js", "page.js":
        page = page.replace(f"/* {name} */", (folder / name).read_text("utf-8"))
    # Without "<", no name in the model can end the element that holds the data.
    page = page.replace("/* data */", json.dumps(data).replace("<", "\\u003c"))
    with write_whole(path) as file:
        file.write(page.encode())


def _graphs(opened: OpenModel) -> list[dict[str, Any]]:
    if opened.lite_file is not None:
        return [
            {"name": subgraph.name or f"subgraph {index}", "nodes": _lite_nodes(subgraph)}
            for index, subgraph in enumerate(opened.lite_file.subgraphs)
        ]
    graph = opened.model.graph
    functions = {f.name: f for op in with_nested(graph.nodes) for f in functions_of(op)}
    graphs = [("main graph", graph), *((name, f.body.graph) for name, f in functions.items())]
    return [{"name": name, "nodes": _graph_nodes(item)} for name, item in graphs]


def _graph_nodes(graph: Graph) -> list[dict[str, Any]]:
    """Weights are listed with the nodes that read them, and not drawn."""
    weights: set[Operation] = set()
    for op in graph.nodes:
        is_read = op.type in _READING_OPS and all(x.op in weights for x in op.inputs)
        if op.type in _STORAGE_OPS or is_read:
            weights.add(op)
    return [
        {
            "name": op.name,
            "type": op.type,
            "sources": [source.op.index for source in op.inputs],
            "inputs": [[source.name, str(source.spec)] for source in op.inputs],
            "outputs": [[output.name, str(output.spec)] for output in op.outputs],
            "attrs": [[key, _brief(x)] for key, x in op.attrs.items() if _is_shown(op, key)],
            "calls": [function.name for function in functions_of(op)],
            "isWeight": op in weights,
            "canRun": can_run(op),
        }
        for op in graph.nodes
    ]


def _is_shown(op: Operation, attr: str) -> bool:
    is_data = op.type == "Const" and attr == "value"
    return not (attr.startswith("_") or is_data or attr in op.signature.function_attrs)


def _brief(value: Any) -> str:
    if isinstance(value, bytes):
        return value[:80].decode(errors="backslashreplace")
    return value[:80] if isinstance(value, str) else reprlib.repr(value)


def _lite_nodes(subgraph: Subgraph) -> list[dict[str, Any]]:
    def described(indices: tuple[int, ...]) -> list[list[str]]:
        tensors = (subgraph.tensors[index] for index in indices if index != ABSENT)
        return [[x.name, f"{x.dtype.name}{shapes.describe(x.shape)}"] for x in tensors]

    steps: list[tuple[str, Any, Any, Any]] = [
        ("Input", (), (index,), {}) for index in subgraph.inputs
    ]
    steps += [(op.name, op.inputs, op.outputs, op.options) for op in subgraph.operators]
    writers = {index: number for number, step in enumerate(steps) for index in step[2]}
    return [
        {
            "name": next((name for name, _ in described(outputs) if name), f"{op_type}_{number}"),
            "type": op_type,
            "sources": [writers[index] for index in inputs if index in writers],
            "inputs": described(inputs),
            "outputs": described(outputs),
            "attrs": [[key, _brief(value)] for key, value in options.items()],
            "calls": [],
            "isWeight": op_type in ("DEQUANTIZE", "DENSIFY") and writers.keys().isdisjoint(inputs),
            "canRun": True,
        }
        for number, (op_type, inputs, outputs, options) in enumerate(steps)
    ]
