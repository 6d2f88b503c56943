"""Writes small GraphDefs by hand."""

from google.protobuf import text_format

import tensorlet as tl


def graph_def(text):
    return text_format.Parse(text, tl.proto.GraphDef())


def function_def(text):
    return text_format.Parse(text, tl.proto.FunctionDef())


def imported(definition, **options):
    graph = tl.Graph()
    graph.import_graph_def(definition, **options)
    return graph


def evaluate(fetches, feeds=None):
    """Runs tensors once, in a session of their own."""
    first = fetches[0] if isinstance(fetches, list | tuple) else fetches
    with tl.Session(first.graph, engine="reference") as session:
        return session.run(fetches, feeds)


def node_names(graph):
    return [op.name for op in graph.operations]


def variable(graph, name, dtype=tl.int32):
    """The handle of a scalar resource variable."""
    attrs = {"dtype": dtype, "shape": [], "shared_name": name}
    return graph.add_operation("VarHandleOp", [], attrs, name=name).outputs[0]
