"""The facts that `show` prints, as plain values that are also its JSON."""

import math
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tensorlet.formats.checkpoints.base import Checkpoint
from tensorlet.formats.sniffing import Kind
from tensorlet.formats.tflite.model import LiteFile, Tensor
from tensorlet.graph.calls import with_nested
from tensorlet.graph.operation import Operation
from tensorlet.graph.refusals import reason_at
from tensorlet.graph.support import can_run
from tensorlet.inputs.opened import Entry, OpenModel
from tensorlet.inputs.ports import Port
from tensorlet.models.loaded import Source
from tensorlet.models.locating import Member, locate, members_in

Facts = dict[str, Any]

_LOSSES = ("SoftmaxCrossEntropyWithLogits", "SparseSoftmaxCrossEntropyWithLogits")
_CLASS_SCORES = ("Softmax", "LogSoftmax", "ArgMax")
_STORED_AS = ("uint8", "uint16")
"""Plain integers that quantised weights come in."""
_FORMATS = {
    Kind.GRAPH_DEF: "GraphDef",
    Kind.META_GRAPH: "MetaGraph",
    Kind.SAVED_MODEL: "SavedModel",
    Kind.TFLITE: "TFLite",
    Kind.TFJS: "TensorFlow.js",
    **dict.fromkeys((Kind.HDF5, Kind.KERAS_JSON), "Keras"),
    **dict.fromkeys((Kind.ZIP, Kind.TAR, Kind.COMPRESSED), "Archive"),
}


def summarize(opened: OpenModel) -> Facts:
    model, origin, file = opened.model, opened.origin, opened.lite_file
    entries = [opened.entry(name) for name in opened.signature_names]
    nodes = list(with_nested(model.graph.nodes))
    if file is None:
        op_types = [op.type for op in nodes]
    else:
        op_types = [op.name for subgraph in file.subgraphs for op in subgraph.operators]
    others = (origin.source.parts or {}, origin.checkpoint_files, origin.assets)
    contents = (origin.source.data, *(data for by_name in others for data in by_name.values()))
    facts = {
        "path": str(opened.path),
        "format": model.format,
        "bytes": sum(data.nbytes for data in contents),
        "parameters": _lite_parameters(file) if file else _graph_parameters(opened, nodes),
        "quantization": _quantization(file) if file else _graph_quantization(op_types),
        "signatures": {entry.signature: _entry(entry) for entry in entries if entry.signature},
        "ops": dict(sorted(Counter(op_types).items(), key=lambda item: (-item[1], item[0]))),
        "unsupported_ops": unsupported_ops(nodes, entries),
    }
    if not model.signatures:
        facts |= _entry(entries[0])
    if model.format == "MetaGraph":
        facts["predictions"] = _predictions(entries[0])
    if file is not None and origin.scratch:
        facts["members"] = _members(members_in(origin.scratch[-1].path))
    if opened.keras is not None:
        facts["layers"] = [_layer(row) for row in opened.keras.layers]
        facts["metadata"] = {"name": opened.keras.name, "keras": opened.keras.keras_version}
    if opened.loaded.meta_graph is not None:
        facts["tags"] = list(opened.loaded.meta_graph.header.meta_info_def.tags)
    if opened.loaded.checkpoint is not None:
        facts["checkpoint"] = checkpoint_contents(opened.loaded.checkpoint)
    if opened.metadata is not None:
        fields = ("name", "description", "version", "author", "license")
        facts["metadata"] = {field: getattr(opened.metadata, field) for field in fields}
    return facts


def summarize_archive(path: Path, members: dict[str, Member]) -> Facts:
    """For an archive of several models."""
    size = sum(member.size for member in members.values())
    return {"path": str(path), "format": "Archive", "bytes": size, "members": _members(members)}


def _members(members: dict[str, Member]) -> Facts:
    return {
        name: {"format": kind and _FORMATS.get(kind), "bytes": size}
        for name, (kind, size) in members.items()
    }


def summarize_checkpoint(checkpoint: Checkpoint) -> Facts:
    """For weights that come without a graph."""
    numbers = [item for item in checkpoint.tensors.values() if item.dtype.is_floating]
    return {
        "path": str(checkpoint.prefix),
        "format": "Checkpoint",
        "bytes": sum(data.nbytes for data in checkpoint.contents().values()),
        "parameters": _totals((item.dtype.name, math.prod(item.shape)) for item in numbers),
        "checkpoint": checkpoint_contents(checkpoint),
    }


def summarize_keras_outline(path: Path, weights: Path | None) -> Facts:
    """For a Keras file with custom layers, which gives no graph."""
    from tensorlet.models.keras import loader, outline, table

    found = locate(path)
    with loader.loading(found.name):
        file = loader.read_file(
            found.kind, Source(found.data, found.path, name=found.name, weights=weights)
        )
        model = outline.outline(file)
    values = model.translation.initial_values.values()
    return {
        "path": str(path),
        "format": "Keras",
        "bytes": found.data.nbytes,
        "parameters": _totals((value.dtype.name, value.size) for value in values),
        "layers": [_layer(row) for row in table.describe_layer(model).layers],
        "metadata": {"name": model.name, "keras": file.version},
        "custom_layers": list(dict.fromkeys(model.unsupported_reasons())),
    }


def checkpoint_contents(checkpoint: Checkpoint) -> Facts:
    return {
        name: {"dtype": stored.dtype.name, "shape": list(stored.shape)}
        for name, stored in sorted(checkpoint.tensors.items())
    }


def unsupported_ops(nodes: Iterable[Operation], entries: Iterable[Entry]) -> Facts:
    """For each op without a kernel: why, how often, and whether any of the entries reaches it."""
    missing = [op for op in nodes if not can_run(op)]
    if not missing:
        return {}
    needed = {
        op.type
        for entry in entries
        for op in with_nested(entry.needed_nodes(list(entry.inputs.values())))
        if not can_run(op)
    }
    facts: Facts = {}
    for op in sorted(missing, key=lambda op: op.type):
        blank = {"count": 0, "needed": op.type in needed, "reason": reason_at(op)}
        facts.setdefault(op.type, blank)["count"] += 1
    return facts


def _predictions(entry: Entry) -> Facts:
    """A training graph ends in losses and metrics. What they are computed from is of more use."""
    found = {}
    for op in entry.needed_nodes():
        if op.type in _LOSSES or op.type in _CLASS_SCORES:
            tensor = op.inputs[0] if op.type in _LOSSES else op.outputs[0]
            if tensor.name not in entry.outputs and tensor.op.inputs:
                found[tensor.name] = _port(entry.port(tensor.name, "outputs"))
    return found


def _layer(row: Any) -> Facts:
    return {
        "name": row.name,
        "class": row.class_name,
        "output_shapes": [None if shape is None else list(shape) for shape in row.output_shapes],
        "parameters": row.parameter_count,
        "inbound": list(row.inbound),
    }


def _entry(entry: Entry) -> Facts:
    return {
        "inputs": {key: _port(port) for key, port in entry.inputs.items()},
        "outputs": {key: _port(port) for key, port in entry.outputs.items()},
    }


def _port(port: Port) -> Facts:
    shape = None if port.shape is None else list(port.shape)
    optional = {
        "layout": port.layout != "dense" and port.layout,
        "has_default": port.has_default,
        "quantization": port.quantization and vars(port.quantization),
        "description": port.metadata.description,
        "mean": list(filter(math.isfinite, port.metadata.mean)),
        "std": list(filter(math.isfinite, port.metadata.std)),
        "labels": list(port.metadata.labels),
    }
    facts = {"tensor": port.name, "dtype": port.dtype.name, "shape": shape}
    return facts | {key: value for key, value in optional.items() if value}


def _totals(sizes: Iterable[tuple[str, int]]) -> dict[str, int]:
    totals: Counter[str] = Counter()
    for dtype, size in sizes:
        totals[dtype] += size
    return dict(totals.most_common())


def _graph_parameters(opened: OpenModel, nodes: list[Operation]) -> dict[str, int]:
    """The elements of the variables or, in a frozen graph, of the constants that hold weights."""
    if variables := opened.model.variables.values():
        specs = [variable.spec for variable in variables]
    else:
        specs = [op.outputs[0].spec for op in nodes if op.type == "Const"]
        specs = [spec for spec in specs if spec.rank]
    weights = (
        spec
        for spec in specs
        if spec.dtype.is_floating or spec.dtype.is_quantized or spec.dtype.name in _STORED_AS
    )
    return _totals((spec.dtype.name, spec.size or 0) for spec in weights)


def _lite_weights(file: LiteFile) -> list[Tensor]:
    return [
        tensor
        for subgraph in file.subgraphs
        for tensor in subgraph.tensors
        if tensor.data is not None and tensor.shape
        if tensor.dtype.is_floating or _is_quantized(tensor)
    ]


def _is_quantized(tensor: Tensor) -> bool:
    return not tensor.dtype.is_floating and bool(tensor.quantization or tensor.blocks)


def _lite_parameters(file: LiteFile) -> dict[str, int]:
    return _totals((tensor.dtype.name, tensor.size) for tensor in _lite_weights(file))


def _quantization(file: LiteFile) -> str | None:
    """The scheme in words, such as "int8 weights per channel, int8 activations"."""
    weights = [x for x in _lite_weights(file) if x.dtype.size <= 2]
    computed = [x for subgraph in file.subgraphs for x in subgraph.tensors if x.data is None]
    activations = Counter(x.dtype.name for x in computed if _is_quantized(x))
    parts = []
    if weights:
        parts.append(f"{max(weights, key=lambda x: x.size).dtype.name} weights")
        if any(x.blocks for x in weights):
            parts[0] += " in blocks"
        elif any(x.quantization and x.quantization.scales.size > 1 for x in weights):
            parts[0] += " per channel"
    if weights or activations:
        parts.append(f"{activations.most_common(1)[0][0] if activations else 'float'} activations")
    return ", ".join(parts) or None


def _graph_quantization(op_types: list[str]) -> str | None:
    if any(name.startswith("Quantized") for name in op_types):
        return "quantised ops"
    if any(name.startswith(("FakeQuant", "QuantizeAndDequantize")) for name in op_types):
        return "simulated in floats"
    return "quantised weights, float activations" if "Dequantize" in op_types else None
