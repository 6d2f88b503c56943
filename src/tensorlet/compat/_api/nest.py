"""`tf.nest`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tensorlet.compat import _parts
from tensorlet.core import nest
from tensorlet.core.errors import InvalidValueError


def is_nested(seq: Any) -> bool:
    return isinstance(seq, list | tuple | Mapping)


def flatten(structure: Any, expand_composites: bool = False) -> list[Any]:
    return _parts.flatten(structure) if expand_composites else nest.flatten(structure)


def pack_sequence_as(
    structure: Any, flat_sequence: Sequence[Any], expand_composites: bool = False
) -> Any:
    if (count := len(flatten(structure, expand_composites))) != len(flat_sequence):
        raise InvalidValueError(f"the structure has {count} leaves, not {len(flat_sequence)}")
    return (_parts.pack_as if expand_composites else nest.pack_as)(structure, flat_sequence)


def assert_same_structure(
    nest1: Any, nest2: Any, check_types: bool = True, expand_composites: bool = False
) -> None:
    first, second = (nest.map_leaves(lambda _: 0, x) for x in (nest1, nest2))
    if _parts.outline(first) != _parts.outline(second):
        raise InvalidValueError(f"{nest1!r} and {nest2!r} are not nested alike")


def map_structure(
    func: Callable[..., Any],
    first: Any,
    *others: Any,
    check_types: bool = True,
    expand_composites: bool = False,
) -> Any:
    for other in others:
        assert_same_structure(first, other)
    columns = (flatten(x, expand_composites) for x in (first, *others))
    return pack_sequence_as(first, list(map(func, *columns)), expand_composites)
