"""Reads which layer is called on which results, from each generation's spelling of it."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

from tensorlet.core.dataclasses import dataclass
from tensorlet.core.errors import InvalidArgumentError

_CONSTANT = "_CONSTANT_VALUE"
_KEEP_LISTS = ("TFOpLambda", "SlicingOpLambda", "InstanceMethod", "InstanceProperty", "ClassMethod")


@dataclass(frozen=True)
class Reference:
    """One result of one call of a layer."""

    layer: str
    call: int
    index: int


@dataclass
class Call:
    arguments: list[Any]
    options: dict[str, Any]
    fault: InvalidArgumentError | None = None
    """Keras 2 also stores calls that a shared layer has in another model. Nothing uses those."""


class Topology:
    """The calls within a functional model, with References in place of tensors."""

    def __init__(self, config: Mapping[str, Any], entries: Mapping[str, Mapping[str, Any]]) -> None:
        self.calls = {
            name: [
                _call_or_fault(node, entry, entries) for node in entry.get("inbound_nodes") or ()
            ]
            for name, entry in entries.items()
        }
        self.inputs = with_references(config["input_layers"], entries)
        self.outputs = with_references(config["output_layers"], entries)
        if any(isinstance(node, dict) and "args" in node for node in _nodes(entries)):
            self.outputs = substitute(self.outputs, lambda found: _from_zero(found, entries))
        self._numbers = self._call_numbers()

    def key(self, reference: Reference) -> tuple[str, int]:
        """The layer, and the position among its calls."""
        name = reference.layer
        return name, self._numbers[name].get(reference.call, reference.call)

    def calls_in_order(self) -> list[tuple[str, int]]:
        """The needed calls in Keras's order: those farthest from the outputs come first.

        Order matters because a call can change a mask, a state or `training` for the later ones.
        """
        needed = self._needed_calls()
        depths: dict[tuple[str, int], int] = {}
        deepest: dict[str, int] = {}
        for key in reversed(needed):
            name = key[0]
            depths[key] = deepest[name] = max(depths.get(key, 0), deepest.get(name, 0))
            for source in map(self.key, self.sources(*key)):
                depths[source] = max(depths.get(source, 0), depths[key] + 1)
        return sorted(filter(set(needed).__contains__, depths), key=lambda key: -depths[key])

    def _needed_calls(self) -> list[tuple[str, int]]:
        """The calls that the outputs depend on, each after those that it takes results from."""
        is_done = {(found.layer, 0): True for found in references(self.inputs)}
        order = []
        pending = [(self.key(found), False) for found in references(self.outputs)][::-1]
        while pending:
            key, has_sources = pending.pop()
            name, number = key
            if has_sources:
                is_done[key] = True
                order.append(key)
            elif key not in is_done:
                if not 0 <= number < len(self.calls[name]):
                    raise InvalidArgumentError(f"call {number} of {name!r} is used, but not stored")
                if fault := self.calls[name][number].fault:
                    raise fault
                is_done[key] = False
                pending.append((key, True))
                pending += [(self.key(found), False) for found in self.sources(name, number)][::-1]
            elif not is_done[key]:
                raise InvalidArgumentError(f"the layer {name!r} depends on its own result")
        return order

    def sources(self, name: str, number: int) -> list[Reference]:
        call = self.calls[name][number]
        return references([call.arguments, list(call.options.values())])

    def _call_numbers(self) -> dict[str, dict[int, int]]:
        """Some writers count calls that they do not store, such as a nested model's own.

        Every stored call is used, so the order of the numbers in use tells which is meant.
        """
        used = defaultdict(set)
        inner = (self.sources(name, n) for name in self.calls for n in range(len(self.calls[name])))
        for group in references(self.outputs), *inner:
            for found in group:
                used[found.layer].add(found.call)
        numbers: dict[str, dict[int, int]] = defaultdict(dict)
        for name, found_numbers in used.items():
            if len(found_numbers) == len(self.calls[name]):
                numbers[name] = {number: n for n, number in enumerate(sorted(found_numbers))}
        return numbers


def substitute(structure: Any, function: Any) -> Any:
    """Puts `function(reference)` in the place of each Reference."""
    if isinstance(structure, Reference):
        return function(structure)
    if isinstance(structure, dict):
        return {key: substitute(item, function) for key, item in structure.items()}
    if isinstance(structure, list):
        return [substitute(item, function) for item in structure]
    if isinstance(structure, slice):
        return slice(*substitute([structure.start, structure.stop, structure.step], function))
    return structure


def references(structure: Any) -> list[Reference]:
    found: list[Reference] = []
    substitute(structure, found.append)
    return found


def _nodes(entries: Mapping[str, Mapping[str, Any]]) -> Iterator[Any]:
    return (node for entry in entries.values() for node in entry.get("inbound_nodes") or ())


def _from_zero(output: Reference, entries: Mapping[str, Mapping[str, Any]]) -> Reference:
    """Keras 3 counts the calls of a functional model from 1 here, and from 0 everywhere else."""
    config = entries[output.layer]["config"]
    is_functional = isinstance(config, dict) and "output_layers" in config
    return replace(output, call=output.call - 1) if is_functional and output.call else output


def _call_or_fault(node: Any, entry: Mapping[str, Any], names: Collection[str]) -> Call:
    try:
        return _call(node, entry, names)
    except InvalidArgumentError as fault:
        return Call([], {}, fault)


def _call(node: Any, entry: Mapping[str, Any], names: Collection[str]) -> Call:
    if isinstance(node, dict) and "args" in node:
        return Call(*with_references([node["args"], node.get("kwargs", {})], names))
    # Up to Keras 2 a node is the first argument, and each of its leaves repeats the others.
    options: dict[str, Any] = {}

    def first_argument(item: Any) -> Any:
        match item:
            case [str(name), int(), value, *rest]:
                if rest and rest[0]:
                    options.update(with_references(rest[0], names))
                return value if name == _CONSTANT else _reference(item[:3], names)
            case dict():
                return {key: first_argument(value) for key, value in item.items()}
            case list():
                return [first_argument(value) for value in item]
        raise InvalidArgumentError(f"{entry.get('name')!r} has the input {item!r}")

    argument = first_argument(node)
    if isinstance(argument, list) and len(argument) == 1 and entry["class_name"] not in _KEEP_LISTS:
        argument = argument[0]
    return Call([argument], options)


def with_references(value: Any, names: Collection[str]) -> Any:
    match value:
        case {"class_name": "__keras_tensor__", "config": {"keras_history": history}}:
            return _reference(history, names)
        case [str(), int(), int()]:
            return _reference(value, names)
        case dict():
            return {key: with_references(item, names) for key, item in value.items()}
        case list():
            return [with_references(item, names) for item in value]
        case slice():
            return slice(
                *(with_references(x, names) for x in (value.start, value.stop, value.step))
            )
    return value


def _reference(triple: Any, names: Collection[str]) -> Reference:
    match triple:
        case [str(name), int(call), int(index)] if name in names:
            return Reference(name, call, index)
    raise InvalidArgumentError(f"{triple!r} does not refer to a layer of the model")
