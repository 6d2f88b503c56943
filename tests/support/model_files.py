"""Small model files, written by hand as TensorFlow 1 would write them."""

from pathlib import Path

import numpy as np

import tensorlet as tl

DIGITS = Path(__file__).parents[2] / "examples/digits"


def output(graph, op_type, inputs=(), name=None, **attrs):
    return graph.add_operation(op_type, inputs, attrs, name=name).outputs[0]


def frozen_graph():
    """y = 2 x + 1, with the inner tensor `doubled`."""
    graph = tl.Graph()
    x = graph.placeholder(tl.float32, [None], name="x")
    output(graph, "AddV2", [output(graph, "Mul", [x, 2.0], "doubled"), 1.0], "y")
    return graph


def write_graph(path, graph):
    path.write_bytes(graph.as_graph_def().SerializeToString())
    return path


def linear_meta_graph(extend=None):
    """y = a x + b, with a reference variable `a`, a resource variable `b`, and a saver."""
    graph = tl.Graph()
    x = graph.placeholder(tl.float32, [None], name="x")
    a = output(graph, "VariableV2", name="a", dtype=tl.float32, shape=[])
    b = output(graph, "VarHandleOp", name="b", dtype=tl.float32, shape=[], shared_name="b")
    b_value = output(graph, "ReadVariableOp", [b], dtype=tl.float32)
    output(graph, "AddV2", [output(graph, "Mul", [a, x], "scaled"), b_value], "y")
    output(graph, "Identity", [output(graph, "AssignAdd", [a, 1.0])], "grown")

    prefix = graph.constant("model", name="save/Const")
    entries = [prefix, graph.constant(["a", "b"]), graph.constant(["", ""])]
    restored = graph.add_operation("RestoreV2", entries, {"dtypes": [tl.float32] * 2}).outputs
    assignments = [
        graph.add_operation("Assign", [a, restored[0]]),
        graph.add_operation("AssignVariableOp", [b, restored[1]]),
    ]
    graph.add_operation("NoOp", name="save/restore_all", control_inputs=assignments)
    save = graph.add_operation("SaveV2", [*entries, [a, b_value]])
    graph.add_operation("Identity", [prefix], name="save/done", control_inputs=[save])
    if extend:
        extend(graph)
    return tl.proto.MetaGraphDef(
        graph_def=graph.as_graph_def(),
        saver_def={
            "filename_tensor_name": "save/Const:0",
            "save_tensor_name": "save/done:0",
            "restore_op_name": "save/restore_all",
            "version": "V2",
        },
    )


def add_signature(meta, key, inputs, outputs):
    definition = meta.signature_def[key]
    for infos, names in (definition.inputs, inputs), (definition.outputs, outputs):
        for name, tensor in names.items():
            infos[name].name = tensor


def write_weights(prefix, a=0.5, b=2.0):
    tl.train.save_checkpoint(prefix, {"a": a, "b": b})


def write_checkpoint(prefix, a=0.5):
    write_weights(prefix, a)
    Path(f"{prefix}.meta").write_bytes(linear_meta_graph().SerializeToString())


def write_saved_model(folder, *metas, a=0.5):
    if not metas:
        metas = [linear_meta_graph()]
        add_signature(metas[0], "serving_default", {"value": "x:0"}, {"result": "y:0"})
        add_signature(metas[0], "grow", {}, {"a": "grown:0"})
    for meta in metas:
        meta.meta_info_def.tags[:] = list(meta.meta_info_def.tags) or ["serve"]
    write_weights(folder / "variables/variables", a)
    saved = tl.proto.SavedModel(saved_model_schema_version=1, meta_graphs=metas)
    (folder / "saved_model.pb").write_bytes(saved.SerializeToString(deterministic=True))
    return folder


def y_at(model, x):
    """The result of any of these models for one number."""
    return model.run({"x": np.float32([x])}, outputs=["y"])["y"].item()
