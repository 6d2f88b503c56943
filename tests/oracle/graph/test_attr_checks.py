"""Whatever attrs we refuse to build a node with, TensorFlow refuses too."""

import pytest
import tensorflow as tf

import tensorlet as tl
from fuzz import recorded
from tensorlet.core import registry

ODD = {
    "int": [-2, 0, 3, 100],
    "float": [-1.0, 0.0, 2.0],
    "bool": [True, False],
    "string": [b"", b"(x"],
    "shape": [None, [], [None, None]],
}


def odd_values(definition, usual):
    items = list(definition.allowed) or ODD[definition.kind]
    if not definition.is_list:
        return items
    return [[], [*usual, items[-1]], *([*usual[:-1], item] for item in items)]


def refused_graphs(op_type):
    signature, (attrs, _) = registry.signature_of(op_type), recorded.some_call(op_type, 0)
    counts = {arg.number_attr for arg in (*signature.inputs, *signature.outputs)}
    for name, definition in signature.attrs.items():
        if definition.kind not in ODD or name in counts:
            continue
        for value in odd_values(definition, attrs[name]):
            try:
                changed = attrs | {name: definition.normalize(value)}
            except tl.errors.Error:
                continue  # The op's definition does not allow it.
            graph = tl.Graph()
            inputs = [graph.placeholder(dtype) for dtype in signature.input_dtypes(changed)]
            try:
                graph.insert(signature, changed, "op", inputs).infer_specs()
            except tl.errors.Error:
                yield f"{op_type} with {name}={value}", graph.as_graph_def().SerializeToString()


def test_we_build_all_that_tensorflow_builds():
    public = [name for name in recorded.op_types() if not name.startswith("_")]
    refused = [case for name in public for case in refused_graphs(name)]
    assert refused
    for description, data in refused:
        with tf.Graph().as_default(), pytest.raises(ValueError):
            tf.graph_util.import_graph_def(tf.compat.v1.GraphDef.FromString(data))
            pytest.fail(f"TensorFlow builds {description}")
