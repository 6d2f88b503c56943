"""A layers model is a Keras config, with weights that go by their names."""

from collections.abc import Sequence
from typing import Any

from tensorlet.core.errors import DataLossError
from tensorlet.formats.keras.containers import KerasFile
from tensorlet.formats.keras.weights import NamedWeights, Weight, WeightTree, weight_tree
from tensorlet.formats.tfjs.manifest import StoredWeight
from tensorlet.models.keras import loader
from tensorlet.models.keras.writer import TFJS_BACKEND
from tensorlet.models.loaded import LoadedModel, Source

_DEEPEST_PATH = 64


def layers_model(
    topology: dict[str, Any], weights: Sequence[StoredWeight], source: Source
) -> LoadedModel:
    with loader.loading(source.name):
        config = topology.get("model_config") or topology
        if not isinstance(config, dict) or "class_name" not in config:
            raise DataLossError("its modelTopology is neither a graph nor a Keras config")
        version = topology.get("keras_version")
        file = KerasFile(config, _arranged(weights), version and str(version), TFJS_BACKEND)
        return loader.translate(file, source)


def _arranged(stored: Sequence[StoredWeight]) -> NamedWeights | WeightTree:
    """A model from a `.keras` file keeps that file's paths, such as `layers/dense/vars/0`."""
    weights = [Weight(x.name, x.decoded()) for x in stored if not x.is_of_optimizer]
    if not weights or not all("vars" in name.split("/")[-2:-1] for name, _ in weights):
        return NamedWeights(weights)
    values = dict(weights)
    paths = [name.split("/", _DEEPEST_PATH) for name in values]
    groups = {"/".join(parts[:end]) for parts in paths for end in range(1, len(parts))}
    return weight_tree(groups, values, values.__getitem__)
