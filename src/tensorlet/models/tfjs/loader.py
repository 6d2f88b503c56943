"""Reads a `model.json` with its shards, and tells which of the two kinds of model it is."""

from dataclasses import replace

from tensorlet.core.errors import DataLossError, Error, ResourceExhaustedError
from tensorlet.formats.keras import json_values
from tensorlet.formats.tfjs import manifest
from tensorlet.models.loaded import LoadedModel, Source

FORMAT = "TensorFlow.js"
MAX_JSON_BYTES = 256 << 20


def load_tfjs(source: Source) -> LoadedModel:
    try:
        if len(source.data) > MAX_JSON_BYTES:
            raise ResourceExhaustedError(f"its JSON has more than {MAX_JSON_BYTES:,} bytes")
        description = json_values.parse(bytes(source.data), "its JSON")
        topology, listed = (
            description.get("modelTopology"),
            description.get("weightsManifest") or [],
        )
        if not isinstance(topology, dict):
            raise DataLossError("it has no modelTopology, so it holds weights without their model")
        parts = manifest.read_groups(listed, source.path) if source.parts is None else source.parts
        weights = manifest.read_weights(listed, parts)
        if "node" in topology:
            from tensorlet.models.tfjs.graph_model import graph_model

            return replace(graph_model(FORMAT, description, weights), parts=parts)
    except Error as error:
        raise error.within(source.name) from None
    from tensorlet.models.tfjs.layers_model import layers_model

    return replace(layers_model(topology, weights, source), format=FORMAT, parts=parts)
