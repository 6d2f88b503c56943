"""A graph model is a frozen GraphDef whose constants have their values in the manifest.

A second graph may fill its tables. That one becomes a part of the first, and runs after loading.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tensorlet.core import dtypes, proto
from tensorlet.core.errors import DataLossError, Error
from tensorlet.core.spec import Array
from tensorlet.formats import tensor_proto
from tensorlet.formats.tfjs.manifest import StoredWeight
from tensorlet.formats.tfjs.messages import parse_graph, parse_message
from tensorlet.graph.graph import Graph
from tensorlet.graph.importing import load_graph
from tensorlet.models.graph_ends import placeholders_and_results
from tensorlet.models.loaded import LoadedModel, SetupStep
from tensorlet.models.signature_defs import read_signatures
from tensorlet.models.signatures import DEFAULT_SIGNATURE, Signature
from tensorlet.models.tfjs.editing import GraphEditor
from tensorlet.models.tfjs.fusions import undo_fusions

_INITIALIZER = "modelInitializer"
_LEAST_KEPT_AS_STORED = 256
"""A quantised weight with fewer elements is decoded as it is loaded."""


def graph_model(
    format: str, description: dict[str, Any], weights: Sequence[StoredWeight]
) -> LoadedModel:
    editor = GraphEditor(parse_graph(description["modelTopology"], "its modelTopology"))
    by_name = defaultdict(list)
    for weight in weights:
        by_name[weight.name].append(weight)
    # The two graphs may both have a constant of some name. The model's own is listed first.
    first, last = ({name: same[at] for name, same in by_name.items()} for at in (0, -1))
    _fill_constants(editor, list(editor.nodes.values()), first)
    metadata = description.get("userDefinedMetadata")
    stated = metadata.get("signature") if isinstance(metadata, dict) else None
    stated = stated or description.get("signature") or {}
    definition = parse_message(stated, proto.SignatureDef(), "its signature")

    setup = []
    if description.get(_INITIALIZER):
        initializer = parse_graph(description[_INITIALIZER], f"its {_INITIALIZER}")
        added = editor.merge(initializer, _INITIALIZER)
        _fill_constants(
            editor, added.values(), {added[x].name: last[x] for x in added if x in last}
        )
        setup = [SetupStep(_final_nodes(added.values()))]
        _connect_tables(editor, added, stated, description.get("initializerSignature"))
    for function in editor.graph_def.library.function:
        _fill_function(function, first)
        _mend_names(function)
    undo_fusions(editor)
    graph = load_graph(editor.graph_def, constants=editor.constants)
    return LoadedModel(format, graph, _signatures(definition, graph), setup=setup)


def _weight_of(node: Any, weights: dict[str, StoredWeight]) -> StoredWeight | None:
    """None for a constant that holds its own value."""
    if node.name in weights:
        return weights[node.name]
    tensor = node.attr["value"].tensor
    has_values = any(field.name.endswith(("_val", "_content")) for field, _ in tensor.ListFields())
    if not has_values and math.prod(dim.size for dim in tensor.tensor_shape.dim):
        raise DataLossError(f"the constant {node.name!r} is missing from the weightsManifest")
    return None


def _value(node: Any, weight: StoredWeight) -> Array:
    """In the node's dtype. The converter narrows every number to 32 bits."""
    dtype = _dtype(node, weight)
    with np.errstate(all="ignore"):
        value = np.asarray(weight.decoded(), dtype.dtype)
    value.flags.writeable = False
    return value


def _dtype(node: Any, weight: StoredWeight) -> dtypes.DType:
    own, number = dtypes.of_numpy(weight.dtype), node.attr["dtype"].type
    try:
        dtype = tensor_proto.decode_dtype(number) if number else own
    except Error as error:
        raise error.at_node(node.op, node.name) from None
    are_real = all(x.is_floating or x.is_integer or x is dtypes.bool for x in (dtype, own))
    if not (dtype is own or are_real or (dtype.is_complex and own.is_complex)):
        raise DataLossError(f"the constant {node.name!r} is {dtype}, but its weight is {own}")
    node.attr["dtype"].type = dtype.enum
    return dtype


def _fill_constants(
    editor: GraphEditor, nodes: Iterable[Any], weights: dict[str, StoredWeight]
) -> None:
    for node in nodes:
        if node.op != "Const" or (weight := _weight_of(node, weights)) is None:
            continue
        dtype = _dtype(node, weight)
        is_large = weight.stored.size >= _LEAST_KEPT_AS_STORED
        if is_large and weight.dtype.kind == "f" and dtype.dtype != weight.stored.dtype:
            _decode_with_nodes(editor, node, weight, dtype)
        elif is_large and dtype.dtype == weight.stored.dtype and weight.scale is None:
            editor.constants[node.name] = weight.stored
        else:
            editor.constants[node.name] = _value(node, weight)


def _decode_with_nodes(
    editor: GraphEditor, node: Any, weight: StoredWeight, dtype: dtypes.DType
) -> None:
    """The constant stays a view of the shards, so that the cache need not hold a copy."""
    x, stored = editor.add_constant(node, weight.stored), dtypes.of_numpy(weight.stored.dtype)
    if weight.scale is not None:
        wide = dtypes.float64
        x = editor.add(node, "Cast", [x], SrcT=stored, DstT=wide)
        for op, number in ("Mul", weight.scale), ("AddV2", weight.minimum):
            x = editor.add(node, op, [x, editor.add_constant(node, np.array(number))], T=wide)
        stored = wide
    editor.replace(node, "Cast", [x], SrcT=stored, DstT=dtype)


def _fill_function(function: Any, weights: dict[str, StoredWeight]) -> None:
    for node in function.node_def:
        if node.op == "Const" and (weight := _weight_of(node, weights)) is not None:
            value = tensor_proto.encode_tensor(_value(node, weight), _dtype(node, weight))
            node.attr["value"].tensor.CopyFrom(value)


def _mend_names(function: Any) -> None:
    """The converter puts the function's name before its constants' names, but not in every use.

    It also does that to uses of other nodes, if their names start like a constant's.
    """
    prefix = f"{function.signature.name}/"
    names = {item.name for item in (*function.node_def, *function.signature.input_arg)}

    def mended(text: str) -> str:
        mark, rest = ("^", text[1:]) if text.startswith("^") else ("", text)
        spellings = rest, prefix + rest, rest.removeprefix(prefix)
        return mark + next((x for x in spellings if x.partition(":")[0] in names), rest)

    for node in function.node_def:
        node.input[:] = map(mended, list(node.input))
    for key, text in list(function.ret.items()):
        function.ret[key] = mended(text)


def _final_nodes(nodes: Iterable[Any]) -> list[str]:
    nodes = list(nodes)
    used = {text.lstrip("^").partition(":")[0] for node in nodes for text in node.input}
    return [node.name for node in nodes if node.name not in used]


def _resource_ids(signature: Any, side: str) -> dict[str, str]:
    """The ids of the tables among a signature's inputs or outputs, by tensor."""
    infos = signature.get(side) if isinstance(signature, dict) else None
    return {
        str(info.get("name")): str(info["resourceId"])
        for info in (infos.values() if isinstance(infos, dict) else ())
        if isinstance(info, dict) and "resourceId" in info
    }


def _connect_tables(editor: GraphEditor, added: dict[str, Any], taking: Any, giving: Any) -> None:
    """From TensorFlow 2, a table is a placeholder that takes a result of the initializer."""
    sources = {key: name for name, key in _resource_ids(giving, "outputs").items()}
    for name, key in _resource_ids(taking, "inputs").items():
        source, colon, index = sources.get(key, "").partition(":")
        placeholder = editor.nodes.get(name.partition(":")[0])
        if source not in added or placeholder is None:
            raise DataLossError(f"its {_INITIALIZER} does not give the table {name!r}")
        editor.replace(
            placeholder, "Identity", [added[source].name + colon + index], T=dtypes.resource
        )


def _signatures(definition: Any, graph: Graph) -> dict[str, Signature]:
    """A signature may lack a side, or its dtypes and shapes, and name what has been pruned."""
    for infos in definition.inputs, definition.outputs:
        for key, info in list(infos.items()):
            name = info.name.partition(":")[0]
            if name not in graph or graph.output(info.name).dtype.kind == "handle":
                del infos[key]
                continue
            tensor = graph.output(info.name)
            info.name, info.dtype = tensor.name, tensor.dtype.enum
            if not info.tensor_shape.dim:
                shape = tensor.spec.shape if tensor.op.type == "Placeholder" else None
                tensor_proto.encode_shape(shape, info.tensor_shape)
    (stated,) = read_signatures({DEFAULT_SIGNATURE: definition}, graph).values()
    if not (stated.inputs or stated.outputs):
        return {}
    if not (stated.inputs and stated.outputs):
        ends = placeholders_and_results(graph)
        stated = Signature(stated.inputs or ends.inputs, stated.outputs or ends.outputs)
    return {DEFAULT_SIGNATURE: stated}
