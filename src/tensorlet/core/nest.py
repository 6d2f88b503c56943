"""Nested lists, tuples and dicts, taken apart and put together again."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any


def flatten(structure: Any) -> list[Any]:
    """The leaves, in order; those of a dict in the order of their sorted keys."""
    if isinstance(structure, Mapping):
        return [leaf for key in _sorted_keys(structure) for leaf in flatten(structure[key])]
    if isinstance(structure, list | tuple):
        return [leaf for item in structure for leaf in flatten(item)]
    return [structure]


def map_leaves(
    function: Callable[[Any], Any], structure: Any, is_leaf: Callable[[Any], bool] | None = None
) -> Any:
    """The same structure around `function` of each leaf, visited in the order of `flatten`."""
    if is_leaf is not None and is_leaf(structure):
        return function(structure)
    if isinstance(structure, Mapping):
        keys = _sorted_keys(structure)
        mapped = {key: map_leaves(function, structure[key], is_leaf) for key in keys}
        return {key: mapped[key] for key in structure}
    if not isinstance(structure, list | tuple):
        return function(structure)
    items = [map_leaves(function, item, is_leaf) for item in structure]
    if hasattr(structure, "_fields"):
        return type(structure)(*items)
    return tuple(items) if isinstance(structure, tuple) else items


def pack_as(structure: Any, leaves: Iterable[Any]) -> Any:
    """The inverse of `flatten`."""
    remaining = iter(leaves)
    return map_leaves(lambda _: next(remaining), structure)


def outline(structure: Any, describe: Callable[[Any], Hashable] = lambda _: None) -> Hashable:
    """A key that is equal for like structures whose leaves are described alike."""
    if isinstance(structure, Mapping):
        keys = _sorted_keys(structure)
        return dict, *[(key, outline(structure[key], describe)) for key in keys]
    if isinstance(structure, list | tuple):
        return type(structure), *[outline(item, describe) for item in structure]
    return describe(structure)


def _sorted_keys(mapping: Mapping[Any, Any]) -> list[Any]:
    try:
        return sorted(mapping)
    except TypeError:
        return sorted(mapping, key=repr)
