"""The two ways in which Keras lays out weights in HDF5."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import field
from typing import NamedTuple

from tensorlet.core.dataclasses import dataclass
from tensorlet.core.errors import DataLossError
from tensorlet.core.spec import Array
from tensorlet.formats.keras.hdf5 import Hdf5File

_OLD_LAYERS_GROUP = "_layer_checkpoint_dependencies"
_TRAINING_STATE = re.compile(r"(^|/)_?(optimizer|metrics|compile_metrics|seed_generator)/")


class Weight(NamedTuple):
    name: str
    value: Array


@dataclass
class ListedWeights:
    """The layout of an `.h5` file: one list for each layer of the outermost model."""

    layers: dict[str, list[Weight]]


@dataclass
class WeightTree:
    """The layout of a `.keras` archive: each object's own weights, by its path of attributes."""

    own: dict[str, list[Weight]] = field(default_factory=dict)
    paths: set[str] = field(default_factory=set)
    """Those that have weights, or hold an object that does."""

    def add(self, owner: str, weights: Iterable[Weight]) -> None:
        self.own.setdefault(owner, []).extend(weights)
        while owner and owner not in self.paths:
            self.paths.add(owner)
            owner = owner.rpartition("/")[0]


@dataclass
class NamedWeights:
    """The layout of TensorFlow.js: one list, in which the names tell the layers."""

    weights: list[Weight]


def joined_shards(shards: Iterable[WeightTree]) -> WeightTree:
    """An object's weights are numbered, and may be spread over several shards."""
    whole = WeightTree()
    for shard in shards:
        for owner, weights in shard.own.items():
            whole.add(owner, weights)
    for owner, weights in whole.own.items():
        weights.sort(key=lambda weight: natural_order(weight.name))
        if len({weight.name for weight in weights}) < len(weights):
            raise DataLossError(f"two shards hold the same weight of {owner!r}")
    return whole


def read_weights(file: Hdf5File) -> ListedWeights | WeightTree | None:
    for root in "model_weights", "":
        names = file.names(root, "layer_names") if root in file.groups else None
        if names is not None:
            return ListedWeights({name: _listed(file, _joined(root, name)) for name in names})
    if file.attribute("", "nb_layers") is not None:
        return _numbered_layers(file)
    if any(_portable(path).rpartition("/")[2] == "vars" for path in file.groups):
        return weight_tree(file.groups, file.datasets, file.array)
    return None


def _listed(file: Hdf5File, group: str) -> list[Weight]:
    if group not in file.groups:
        raise DataLossError(f"the layer {group!r} is listed, but missing")
    return [
        Weight(name, file.array(_joined(group, name)))
        for name in file.names(group, "weight_names") or ()
        # The augmenting layers of Keras 2 count the state of their generator as a weight.
        if not re.search(r"(^|/)StateVar(_\d+)?:0$", name)
    ]


def _numbered_layers(file: Hdf5File) -> ListedWeights:
    """The first releases of Keras 1 store no names: `layer_0/param_0`, and so on."""
    layers: dict[str, list[Weight]] = {}
    for path in sorted(file.datasets, key=natural_order):
        layers.setdefault(path.partition("/")[0], []).append(Weight(path, file.array(path)))
    return ListedWeights(layers)


def weight_tree(
    groups: Iterable[str], paths: Iterable[str], read: Callable[[str], Array]
) -> WeightTree:
    renamed = _modern_paths({_portable(path) for path in groups})
    tree = WeightTree()
    for path in sorted(paths, key=natural_order):
        owner, found, name = f"/{_portable(path)}".rpartition("/vars/")
        if found and not _TRAINING_STATE.search(f"{owner}/"):
            owner = renamed.get(owner[1:], owner[1:])
            tree.add(owner, [Weight(name, read(path))])
    return tree


def _modern_paths(groups: set[str]) -> dict[str, str]:
    """Keras 2.12 and 2.13 have another name for `layers`, and leave gaps in the numbers."""
    renamed = {"": ""}
    counts: dict[tuple[str, str], int] = defaultdict(int)
    for group in sorted((path for path in groups if _OLD_LAYERS_GROUP in path), key=natural_order):
        old_parent = ""
        for name in group.split("/"):
            path = _joined(old_parent, name)
            if path not in renamed:
                if name == _OLD_LAYERS_GROUP:
                    name = "layers"
                elif old_parent.endswith(_OLD_LAYERS_GROUP):
                    stem = stem_of(name)
                    name = numbered(stem, counts[old_parent, stem])
                    counts[old_parent, stem] += 1
                renamed[path] = _joined(renamed[old_parent], name)
            old_parent = path
    return renamed


def numbered(stem: str, index: int) -> str:
    return f"{stem}_{index}" if index else stem


def stem_of(name: str) -> str:
    return re.sub(r"_\d+$", "", name)


def natural_order(path: str) -> list[str]:
    """A key that sorts `dense_2` before `dense_10`."""
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(9), part) for part in path.split("/")]


def _portable(path: str) -> str:
    """Keras 2 on Windows joins the parts of a path with backslashes."""
    return path.replace("\\", "/")


def _joined(group: str, name: str) -> str:
    return "/".join(part for part in f"{group}/{name}".split("/") if part)
