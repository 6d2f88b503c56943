"""What a library takes and gives: its signatures, their tensors, and the shapes that are wanted."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

from tensorlet.core import dtypes, shapes
from tensorlet.core.errors import InvalidValueError, UnimplementedError, listing
from tensorlet.core.lengths import LONGEST
from tensorlet.export.layout import MAX_RANK
from tensorlet.graph.body import Body
from tensorlet.inputs import usage
from tensorlet.inputs.opened import Entry
from tensorlet.inputs.ports import Port
from tensorlet.models.signatures import DEFAULT_SIGNATURE

DTYPES = (
    *(dtypes.float32, dtypes.float64, dtypes.float16, dtypes.complex64, dtypes.complex128),
    *(dtypes.int8, dtypes.int16, dtypes.int32, dtypes.int64, dtypes.bool, dtypes.string),
    *(dtypes.uint8, dtypes.uint16, dtypes.uint32, dtypes.uint64),
)
_MOST_OPTIONAL = 3
"""Each doubles the variants, so any more inputs with defaults are given either all or none."""
_GUESSED_RANKS = (0, 1, 2)
"""Tried where no input has a rank. Beside one that has, such an input is taken for a scalar."""
_AXIS = re.compile(
    r"(?:(?P<name>[A-Za-z_]\w*)(?::|$))?(?:(?P<low>\d{1,10})\.\.(?P<high>\d{1,10}))?"
)


class Axis(NamedTuple):
    """An open axis. Those of one name have one length."""

    bounds: tuple[int, int] | None = None
    name: str = ""

    def __str__(self) -> str:
        bounds = self.bounds and "{}..{}".format(*self.bounds)
        return ":".join(filter(None, (self.name, bounds))) or "?"


Shape = tuple[int | Axis, ...]


def parse_shape(spelled: str) -> Shape:
    """Such as `1,224,224,3`, `?,40`, `1..64,40` or `batch:1..8,length`."""
    dims: list[int | Axis] = []
    for part in re.split(r"[\s,]+|(?<=[\d?])x(?=[\d?])", spelled.strip("[]()")):
        found = _AXIS.fullmatch(part)
        if part.isdecimal() and len(part) <= 10 and int(part) <= LONGEST:
            dims.append(int(part))
        elif part in ("?", "-1", "None"):
            dims.append(Axis())
        elif part and found and not found["low"]:
            dims.append(Axis(None, found["name"]))
        elif part and found and 0 < int(found["low"]) <= int(found["high"]) <= LONGEST:
            dims.append(Axis((int(found["low"]), int(found["high"])), found["name"] or ""))
        elif part:
            raise InvalidValueError(
                f"--shape takes lengths such as 1,224,224,3 or 1..64,?,40, not {spelled!r}"
            )
    return tuple(dims)


def describe(shape: Sequence[object]) -> str:
    return f"[{', '.join(map(str, shape))}]"


class Interface:
    """One signature. C sees each component of a sparse or ragged tensor as a tensor of its own."""

    def __init__(self, entry: Entry, given: Mapping[str, Sequence[Shape]]) -> None:
        """`given` has shapes for some inputs or inner tensors. Those at one place go together."""
        if not entry.outputs:
            raise InvalidValueError("there is nothing to compute. Name a tensor with --output.")
        self.name = entry.signature or DEFAULT_SIGNATURE
        self.inputs, self.outputs = _fed_ports(entry, list(given)), list(entry.outputs.values())
        fed = {port.tensors for port in self.inputs}
        self.unused = [port for port in entry.inputs.values() if port.tensors not in fed]
        """A caller may pass these, though nothing reads them."""
        self.twins = [x for x in entry.inputs.values() if x.tensors in fed and x not in self.inputs]
        """A signature may have several keys for one tensor. These are the later ones."""
        self.taken, self.given = _components(self.inputs), _components(self.outputs)
        for port in (*self.taken, *self.given):
            if port.dtype not in DTYPES:
                raise UnimplementedError(f"{port.key!r} is {port.dtype.name}, which C lacks")
        by_tensors = {entry.port(key).tensors: list(x) for key, x in given.items()}
        choices = [by_tensors.get(port.tensors) or [_declared(port)] for port in self.taken]
        self.wanted = _together(self.taken, choices)
        """Each item has a shape for each of `taken`."""
        open_ports = (x for x in self.taken if x.tensors not in by_tensors)
        self.guessed = [x.key for x in open_ports if usage.likely_shape(x) is None]
        """The inputs whose rank neither the file nor the user gives."""
        self.has_alternatives = 0 < len(self.guessed) == len(self.taken) and not any(self.wanted[0])
        """Whether `wanted` has several guesses, of which one is enough."""
        if self.has_alternatives:
            self.wanted = [[(Axis(),) * rank] * len(self.taken) for rank in _GUESSED_RANKS]
        self._entry = entry

    def feeds(self) -> list[tuple[int, ...]]:
        """The sets of inputs that a run may be given, since some have defaults."""
        optional = [index for index, port in enumerate(self.taken) if port.has_default]
        counts = range(len(optional) + 1) if len(optional) <= _MOST_OPTIONAL else (0, len(optional))
        absent = (x for count in reversed(counts) for x in combinations(optional, count))
        return [
            tuple(i for i in range(len(self.taken)) if i not in left_out) for left_out in absent
        ]

    def body(self, feed: Sequence[int]) -> Body:
        return self._entry.body([self.taken[index] for index in feed])


def _fed_ports(entry: Entry, keys: Sequence[str]) -> list[Port]:
    """In the signature's order, and then the inner tensors."""
    named = [entry.port(key) for key in keys]
    for port in named:
        if port.layout != "dense":
            raise InvalidValueError(f"{port.key!r} is {port.layout}, so it takes no shape")
    needed = set(entry.needed_nodes(named))
    wanted = {port.tensors for port in named}
    wanted |= {port.tensors for port in entry.inputs.values() if port.tensors[0].op in needed}
    ports: dict[object, Port] = {}
    for port in (*entry.inputs.values(), *named):
        if port.tensors in wanted:
            ports.setdefault(port.tensors, port)
    return list(ports.values())


def _components(ports: Sequence[Port]) -> list[Port]:
    def of(port: Port) -> Iterator[Port]:
        for index, x in enumerate(port.tensors):
            key = f"{port.key}/{index}"
            yield replace(port, key=key, dtype=x.dtype, shape=x.spec.shape, tensors=(x,))

    return [x for port in ports for x in ([port] if port.layout == "dense" else of(port))]


def _declared(port: Port) -> Shape:
    """Where the file gives no rank, a batch of records is a vector, and anything else a scalar."""
    shape = usage.likely_shape(port)
    if shape is None:
        is_batch = any(x.op.type.startswith("ParseExample") for x in port.tensors[0].consumers)
        shape = (None,) * is_batch
    return tuple(Axis() if dim is None else dim for dim in shape)


def _together(ports: Sequence[Port], choices: Sequence[Sequence[Shape]]) -> list[list[Shape]]:
    count = max(map(len, choices), default=1)
    if uneven := [port.key for port, own in zip(ports, choices) if len(own) not in (1, count)]:
        raise InvalidValueError(f"give either one shape or {count} for {listing(uneven)}")
    return [
        [_checked(port, own[place % len(own)]) for port, own in zip(ports, choices)]
        for place in range(count)
    ]


def _checked(port: Port, shape: Shape) -> Shape:
    """With the lengths that the graph fixes."""
    if len(shape) > MAX_RANK:
        raise UnimplementedError(f"{port.key!r} has more than {MAX_RANK} axes")
    op = port.tensors[0].op
    declared = op.attrs["shape"].dims if op.type.startswith("Placeholder") else None
    if declared is None:
        return shape
    pairs = list(zip(declared, shape))
    if len(declared) != len(shape) or not all(_allows(dim, own) for dim, own in pairs):
        wanted = shapes.describe(declared)
        raise InvalidValueError(f"{port.key!r} takes {wanted}, not {describe(shape)}")
    return tuple(own if dim is None else dim for dim, own in pairs)


def _allows(declared: int | None, dim: int | Axis) -> bool:
    bounds = dim.bounds if isinstance(dim, Axis) else (dim, dim)
    return declared is None or bounds in (None, (declared, declared))
