"""Gives each layer its weights from the file."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from tensorlet.core.errors import DataLossError
from tensorlet.core.spec import Array
from tensorlet.formats.keras.containers import KerasFile
from tensorlet.formats.keras.weights import (
    ListedWeights,
    NamedWeights,
    Weight,
    WeightTree,
    natural_order,
    numbered,
    stem_of,
)
from tensorlet.models.keras.building import Foreign
from tensorlet.models.keras.layer import Layer
from tensorlet.models.keras.layers.optimization import ToolkitWrapper
from tensorlet.models.keras.networks import Network
from tensorlet.models.keras.old_weights import modern_values, stored_counts
from tensorlet.models.keras.translation import reporting

_DEEPEST_SCOPE = 32


def bind_weights(model: Network, file: KerasFile) -> None:
    if isinstance(file.weights, ListedWeights):
        for member, weights in _pair_layers(model.members, file.weights):
            _bind_list(member, weights)
    elif isinstance(file.weights, NamedWeights):
        _bind_named(model, file.weights.weights)
    else:
        _TreeBinder(file, file.weights).bind(model, "")


def _assign(layer: Layer, weights: Sequence[Weight]) -> None:
    if isinstance(layer, Foreign):
        layer.stored = weights
        for name, value in weights:
            name = name.removesuffix(":0").rpartition(f"{layer.name}/")[2]
            layer.values[f"{name}_{len(layer.values)}" if name in layer.values else name] = value
        return
    if layer.has_tables:
        layer.tables += [weight.value for weight in weights]
        return
    layer.adapt_to([weight.value for weight in weights])
    expected = sum(stored_counts(layer))
    if len(weights) != expected:
        raise _mismatch(layer, expected, len(weights))
    if weights:
        names = [*layer.trainable_weights(), *layer.fixed_weights()]
        with reporting(f"the weights of {layer.path!r} ({layer.class_name})"):
            values = modern_values(layer, _in_order(weights, names))
        layer.values = dict(zip(names, values))


def _in_order(weights: Sequence[Weight], names: Sequence[str]) -> list[Array]:
    """Those that have the layer's own names go to their places, and the others fill the rest.

    A kernel that is quantised or wrapped is stored after its bias.
    """
    stored = [name.removesuffix(":0").rpartition("/")[2] for name, _ in weights]
    if len(set(stored)) != len(weights) or len(weights) != len(names):
        return [weight.value for weight in weights]
    values = dict(zip(stored, (weight.value for weight in weights)))
    others = (value for name, value in values.items() if name not in names)
    return [values[name] if name in values else next(others) for name in names]


def _mismatch(layer: Layer, expected: int, found: int) -> DataLossError:
    return DataLossError(
        f"the weights do not fit the architecture: {layer.path!r} ({layer.class_name}) has"
        f" {expected}, but the file holds {found} for it"
    )


def _pair_layers(members: Sequence[Layer], file: ListedWeights) -> list[tuple[Layer, list[Weight]]]:
    """By name if the names agree; weights saved apart from their model may go only by order."""
    stored = {name: weights for name, weights in file.layers.items() if weights}
    weighted = [x for x in members if any(sum(stored_counts(part)) for part in x.family())]
    if all(member.name in stored for member in weighted):
        return [(member, stored.get(member.name, [])) for member in members]
    proper = [member for member in members if member.class_name != "InputLayer"]
    for layers in members, proper:
        if len(layers) == len(file.layers) and len(weighted) != len(stored):
            return list(zip(layers, file.layers.values()))
    if len(weighted) != len(stored):
        raise DataLossError(
            f"the weights do not fit the architecture: it has {len(weighted)} layers with weights,"
            f" but the file has {len(stored)}"
        )
    return list(zip(weighted, stored.values()))


def _bind_named(model: Network, weights: Sequence[Weight]) -> None:
    """A weight's name holds its layer's, and perhaps those of models around and cells within."""
    leaves = dict(_leaves(model, ()))
    by_scope: dict[str, list[Layer]] = {}
    for leaf, parents in leaves.items():
        for start in range(len(parents) + 1):
            by_scope.setdefault("/".join([*parents[start:], leaf.name]), []).append(leaf)
    # A wrapper's weights may go by the layers within it.
    inner = {part.name: [leaf] for leaf in leaves for part in leaf.family()}
    taken: dict[Layer, list[Weight]] = {leaf: [] for leaf in leaves}
    for weight in weights:
        owners = _owners(weight.name, by_scope) or _owners(weight.name, inner)
        if not owners:
            raise DataLossError(f"the weight {weight.name!r} belongs to none of the layers")
        for owner in owners:
            taken[owner].append(weight)
    for leaf, own in taken.items():
        _bind_list(leaf, own)


def _leaves(model: Network, parents: tuple[str, ...]) -> Iterator[tuple[Layer, tuple[str, ...]]]:
    """The layers that are no models, with the names of the models around them."""
    parents = (*parents, model.name)
    for member in model.members:
        if isinstance(member, Network):
            yield from _leaves(member, parents)
        else:
            yield member, parents


def _owners(name: str, by_scope: Mapping[str, list[Layer]]) -> list[Layer]:
    """Those of the first scope in a name, taken as long as it can be. Names may hold slashes."""
    parts = name.split("/")[:-1][:_DEEPEST_SCOPE]
    starts, ends = range(len(parts)), range(len(parts), 0, -1)
    scopes = ("/".join(parts[start:end]) for start in starts for end in ends if end > start)
    return next((by_scope[scope] for scope in scopes if scope in by_scope), [])


def _bind_list(top: Layer, weights: list[Weight]) -> None:
    """An `.h5` file has one list for a layer and all within it."""
    if not top.children:
        _assign(top, weights)
    elif top.class_name == "TimeDistributed":
        _bind_list(top.children["layer"], weights)
    elif not (isinstance(top, Network) and _bind_by_names(top, weights)):
        _bind_by_order(top, weights)


def _bind_by_names(model: Network, weights: list[Weight]) -> bool:
    """The order depends on what was frozen, so the names are safer if they fit without a doubt."""
    groups: dict[str, list[Weight]] = {member.name: [] for member in model.members}
    for weight in weights:
        owners = [part for part in weight.name.split("/")[:-1] if part in groups]
        if len(owners) != 1:
            return False
        groups[owners[0]].append(weight)
    for member in model.members:
        family = list(member.family())
        is_open = any(map(_takes_any_number, family))
        expected = sum(sum(stored_counts(part)) for part in family)
        if not is_open and len(groups[member.name]) != expected:
            return False
    for member in model.members:
        _bind_list(member, groups[member.name])
    return True


def _bind_by_order(top: Layer, weights: list[Weight]) -> None:
    """First come the weights that are being trained, of all layers, and then the rest."""
    layers = list(_with_trainability(top, True))
    taken: dict[Layer, list[Weight]] = {layer: [] for layer, _ in layers}
    position = 0
    for is_first_round in True, False:
        for layer, trains in layers:
            trainable, fixed = stored_counts(layer)
            count = trainable * (trains == is_first_round) + fixed * (not is_first_round)
            if _takes_any_number(layer):
                count = _count_by_names(layer, weights[position:], taken)
            taken[layer] += weights[position : position + count]
            position += count
    if position != len(weights):
        raise _mismatch(top, position, len(weights))
    for layer, own in taken.items():
        _assign(layer, own)


def _takes_any_number(layer: Layer) -> bool:
    return isinstance(layer, Foreign) or layer.has_tables


def _count_by_names(layer: Layer, rest: list[Weight], taken: dict[Layer, list[Weight]]) -> int:
    others = [other for other in taken if other is not layer]
    if not any(_takes_any_number(other) or sum(stored_counts(other)) for other in others):
        return len(rest)
    is_own = [layer.name in weight.name.split("/") for weight in rest]
    return [*is_own, False].index(False)


def _with_trainability(layer: Layer, trains: bool) -> Iterator[tuple[Layer, bool]]:
    trains = trains and layer.is_trainable
    is_last = isinstance(layer, ToolkitWrapper)
    if not is_last:
        yield layer, trains
    for child in layer.children.values():
        yield from _with_trainability(child, trains)
    if is_last:
        yield layer, trains


def _share(first: Layer, second: Layer) -> None:
    for original, copy in zip(first.family(), second.family()):
        copy.values, copy.variables = original.values, original.variables
        copy.tables, copy.vocabulary_file = original.tables, original.vocabulary_file


class _TreeBinder:
    def __init__(self, file: KerasFile, tree: WeightTree) -> None:
        self._assets = file.assets
        self._tree = tree
        self._bound: dict[tuple[str, str], Layer] = {}

    def bind(self, layer: Layer, path: str) -> None:
        layer.vocabulary_file = self._assets.get(f"{path}/vocabulary.txt")
        if isinstance(layer, Foreign):
            _assign(layer, self._all_within(path))
        elif isinstance(layer, ToolkitWrapper):
            self._bind_wrapper(layer, path)
        elif layer.class_name == "SpectralNormalization":
            # Before its own weight comes a second copy of the inner layer's kernel.
            _assign(layer, self._tree.own.get(path, [])[-1:])
        else:
            _assign(layer, self._tree.own.get(path, []))
        shared: Counter[str] = Counter()
        for key, child in layer.children.items():
            stem = stem_of(key)
            first = self._bound.get((child.name, child.class_name))
            if first is not None and self._is_stored_elsewhere(layer, path, key):
                _share(first, child)
                shared[stem] += 1
                continue
            if shared[stem] and layer.writer.generation < 3:
                # Keras 2 gives no number to a layer that it has stored already.
                key = numbered(stem, int(key.rpartition("_")[2]) - shared[stem])
            child_path = self._path_of(path, key)
            self.bind(child, child_path)
            if child_path in self._tree.paths:
                self._bound[child.name, child.class_name] = child

    def _bind_wrapper(self, wrapper: ToolkitWrapper, path: str) -> None:
        stored, inner_path = self._tree.own.get(path, []), f"{path}/layer"
        _assign(wrapper, stored[max(len(stored) - sum(stored_counts(wrapper)), 0) :])
        inner = self._tree.own.get(inner_path, [])
        if len(inner) < sum(stored_counts(wrapper.inner)):
            taken = [Weight(name, x.value) for name, x in zip(wrapper.taken_weights(), stored)]
            self._tree.add(inner_path, taken)

    def _is_stored_elsewhere(self, parent: Layer, path: str, key: str) -> bool:
        """A layer that two models share is stored where it is met first, so a path is missing."""
        if parent.writer.generation < 3:
            stem = stem_of(key)
            key = [other for other in parent.children if stem_of(other) == stem][-1]
        return self._path_of(path, key) not in self._tree.paths

    def _path_of(self, parent: str, key: str) -> str:
        """The attribute that holds a layer is private in some versions."""
        spellings = [f"{parent}/{prefix}{key}".lstrip("/") for prefix in ("", "_", "_pipeline_")]
        return next((path for path in spellings if path in self._tree.paths), spellings[0])

    def _all_within(self, path: str) -> list[Weight]:
        owners = [owner for owner in self._tree.own if f"{owner}/".startswith(f"{path}/")]
        return [
            Weight(f"{owner[len(path) :]}/{name}".lstrip("/"), value)
            for owner in sorted(owners, key=natural_order)
            for name, value in self._tree.own[owner]
        ]
