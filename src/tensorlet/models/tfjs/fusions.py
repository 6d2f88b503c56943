"""Turns the ops that the converter has fused back into TensorFlow's.

The compiler fuses them again, and in between the model has gradients and can be saved.
"""

from itertools import chain
from typing import Any

import numpy as np

from tensorlet.core import catalog, dtypes, proto
from tensorlet.core.errors import DataLossError
from tensorlet.models.tfjs.editing import GraphEditor, data_inputs

_PRODUCTS = {
    "_FusedConv2D": "Conv2D",
    "_FusedMatMul": "MatMul",
    "_FusedDepthwiseConv2dNative": "DepthwiseConv2dNative",
    "FusedDepthwiseConv2dNative": "DepthwiseConv2dNative",
}
_WITH_ARGUMENT = ("BiasAdd", "Prelu")
_ACTIVATIONS = ("Elu", "LeakyRelu", "Relu", "Relu6", "Sigmoid", "Tanh")


def undo_fusions(editor: GraphEditor) -> None:
    for node in list(editor.nodes.values()):
        if node.op in _WITH_ARGUMENT:
            _unfuse(editor, node, None, [node.op])
        elif node.op in _PRODUCTS:
            steps = [name.decode(errors="replace") for name in node.attr["fused_ops"].list.s]
            steps = [step for step in steps if step != "NoOp"]
            # Any other fusion is TensorFlow's own, and runs or is refused as it is.
            if set(steps) <= {*_WITH_ARGUMENT, *_ACTIVATIONS}:
                _unfuse(editor, node, _PRODUCTS[node.op], steps)
    functions = editor.graph_def.library.function
    for node in chain(editor.graph_def.node, *(function.node_def for function in functions)):
        if node.op == "_FusedConv2D" and "TArgs" not in node.attr:  # TensorFlow added it later.
            node.attr["TArgs"].list.type[:] = [node.attr["T"].type] * (len(data_inputs(node)) - 2)


def _unfuse(editor: GraphEditor, node: Any, product: str | None, steps: list[str]) -> None:
    inputs, attrs = data_inputs(node), dict(node.attr)
    needed = (2 if product else 1) + sum(step in _WITH_ARGUMENT for step in steps)
    if len(inputs) != needed:
        fault = DataLossError(f"it takes {needed} inputs, but has {len(inputs)}")
        raise fault.at_node(node.op, node.name)

    if "T" not in attrs:  # A Prelu has none.
        slopes = editor.nodes.get(inputs[-1], node).attr
        stated = [slopes[key] for key in ("dtype", "DstT") if key in slopes]
        attrs["T"] = stated[0] if stated else proto.AttrValue(type=dtypes.float32.enum)

    def add(op: str, *sources: str, **given: Any) -> str:
        """The new node gets those of the fused node's attrs that its op has."""
        signature = catalog.find(op)
        assert signature is not None
        own = {name: attrs[name] for name in signature.attrs if name in attrs}
        return editor.add(node, op, sources, **own | given)

    x, *rest = inputs
    arguments = iter(rest)
    if product:
        x = add(product, x, next(arguments))
    for step in steps:
        if step == "Prelu":
            zero = editor.add(
                node,
                "Cast",
                [editor.add_constant(node, np.zeros((), np.float32))],
                SrcT=dtypes.float32,
                DstT=attrs["T"],
            )
            x = add("SelectV2", add("GreaterEqual", x, zero), x, add("Mul", x, next(arguments)))
        elif step == "BiasAdd":
            # The converter calls any sum after a product a BiasAdd, whatever is added.
            is_last = "data_format" not in attrs or not attrs["data_format"].s.startswith(b"NC")
            x = add("AddV2" if is_last else step, x, next(arguments))
        elif step == "LeakyRelu" and "leakyrelu_alpha" in attrs:
            x = add(step, x, alpha=attrs["leakyrelu_alpha"])
        else:
            x = add(step, x)
    editor.replace(node, "Identity", [x], T=attrs["T"])
