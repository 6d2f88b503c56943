"""Writes small GraphDefs by hand."""

from google.protobuf import text_format

import tensorlet as tl
from tensorlet import raw_ops as raw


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


def enter(value, frame, *, is_constant=True):
    op = raw.RefEnter if value.is_ref else raw.Enter
    return op(value, frame_name=frame, is_constant=is_constant)


def loop(frame, cond, body, initial):
    """The Exit of each variable. `cond` and `body` bring outer tensors in with `enter`."""

    def apply(op_type, first, *arguments):
        return getattr(raw, f"Ref{op_type}" if first.is_ref else op_type)(*arguments)

    entered = [enter(x, frame, is_constant=False) for x in initial]
    merged = [apply("Merge", x, [x, x]).output for x in entered]
    proceeds = raw.LoopCond(cond(*merged))
    switched = [apply("Switch", x, x, proceeds) for x in merged]
    for head, x, y in zip(merged, entered, body(*(pair[1] for pair in switched))):
        head.op.disconnect()
        head.op.connect([x, apply("NextIteration", y, y)])
    return [apply("Exit", pair[0], pair[0]) for pair in switched]
