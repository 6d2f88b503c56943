"""Plans the signatures of a library: all their variants, for each target."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tensorlet.core.errors import Error
from tensorlet.executable.target import Target
from tensorlet.export.coverage import Coverage
from tensorlet.export.interface import Interface, Shape, describe
from tensorlet.export.variants import Flags, Planner, Variant
from tensorlet.runtime.runtime import Runtime

_MOST_FLAGS = 3
"""Each doubles the variants. Any further ones are data, on which the code branches."""


class _Served(NamedTuple):
    shapes: Sequence[Shape]
    flags: Flags


class Signature:
    def __init__(self, interface: Interface, runtime: Runtime) -> None:
        self.interface = interface
        self.planner = Planner(runtime, interface.body)
        self.variants: dict[Target, list[Variant]] = {}
        self.served: list[_Served] = []
        self.left_out: list[str] = []
        """The values of flags, such as `is_training`, that cannot be served, and why."""

    def plan(self, targets: Sequence[Target]) -> None:
        """The first target settles the ranges that the user has left open."""
        first, *others = targets
        self.variants, self.served, self.left_out = {x: [] for x in targets}, [], []
        for wanted in self.interface.wanted:
            faults, count = [], len(self.served)
            for flags in self._flags(wanted):
                try:
                    self.served.append(_Served(self._cover(first, wanted, flags), flags))
                except Error as error:
                    faults.append(error)
                    self.left_out.append(f"{self._settings(flags)}: {error.message}")
            if len(self.served) == count:
                raise faults[0]
        for target, (shapes, flags) in itertools.product(others, self.served):
            self._cover(target, shapes, flags)

    def _cover(self, target: Target, wanted: Sequence[Shape], flags: Flags) -> Sequence[Shape]:
        coverage = Coverage(self.planner, target, self.interface.taken, wanted, flags)
        self.variants[target] += coverage.variants
        return coverage.served

    def _flags(self, wanted: Sequence[Shape]) -> Iterator[Flags]:
        places = [x for x in self.planner.policy.keyed_by_item if not wanted[x]][:_MOST_FLAGS]
        for values in itertools.product((False, True), repeat=len(places)):
            yield dict(zip(places, values))

    def _settings(self, flags: Flags) -> str:
        taken = self.interface.taken
        return ", ".join(f"{taken[x].key!r} {str(value).lower()}" for x, value in flags.items())

    def descriptions(self) -> list[str]:
        """What it takes, in one line for each set of shapes."""
        lines = []
        for shapes, flags in self.served:
            has_both = all(
                _Served(shapes, {**flags, x: not value}) in self.served
                for x, value in flags.items()
            )
            parts = []
            for index, (port, shape) in enumerate(zip(self.interface.taken, shapes)):
                is_set = index in flags and not has_both
                value = f" = {str(flags[index]).lower()}" if is_set else ""
                parts.append(f"{port.key!r}: {port.dtype.name}{describe(shape)}{value}")
            lines.append(", ".join(parts) or "no inputs")
        return list(dict.fromkeys(lines))


def share_state(signatures: Sequence[Signature], targets: Sequence[Target]) -> None:
    """Plans again those that took a variable for a weight, though the library writes it."""
    variants = {x: [v for own in x.variants.values() for v in own] for x in signatures}
    state = {cell for own in variants.values() for variant in own for cell in variant.written}
    for signature, own in variants.items():
        if any(state & x.executable.cell_shapes.keys() - x.written for x in own):
            signature.planner.state = state
            signature.plan(targets)
