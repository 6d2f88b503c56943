"""Plans the signatures of a library: all their variants, for each target."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tensorlet.core.errors import Error, InvalidArgumentError, listing
from tensorlet.executable.target import Target
from tensorlet.export.coverage import Coverage
from tensorlet.export.interface import Interface, Shape, describe
from tensorlet.export.variants import Flags, Planner, Variant
from tensorlet.runtime.runtime import Runtime

_MOST_FLAGS = 3
"""Each doubles the variants. Any further ones are data, on which the code branches."""


Feed = tuple[int, ...]
"""Which of a signature's inputs a run is given."""


class _Case(NamedTuple):
    feed: Feed
    shapes: Sequence[Shape]
    flags: Flags
    """These two are by the places in the feed."""


class Signature:
    def __init__(self, interface: Interface, runtime: Runtime) -> None:
        self.interface = interface
        self.planners = {feed: Planner(runtime, interface.body(feed)) for feed in interface.feeds()}
        self.variants: dict[Target, list[tuple[Feed, Variant]]] = {}
        self.left_out: list[str] = []
        """The cases that cannot be served, such as one with `is_training` true, and why."""
        self._served: list[_Case] = []

    def plan(self, targets: Sequence[Target]) -> None:
        """The first target settles the ranges that the user has left open."""
        first, *others = targets
        self.variants, self._served, self.left_out = {x: [] for x in targets}, [], []
        interface, faults = self.interface, []
        for wanted in interface.wanted:
            try:
                self._serve(first, wanted)
            except Error as error:
                faults.append(error)
                if not interface.has_alternatives or len(faults) == len(interface.wanted):
                    if interface.guessed and isinstance(faults[0], InvalidArgumentError):
                        keys = listing(interface.guessed)
                        faults[0].message += f"\nThe model gives no rank for {keys}; try --shape."
                    raise faults[0] from None
        for target, case in itertools.product(others, self._served):
            self._cover(target, case)

    def _serve(self, target: Target, wanted: Sequence[Shape]) -> None:
        """Raises the first fault if no case can be served."""
        faults, count = [], len(self._served)
        for case in self._cases(wanted):
            try:
                self._served.append(self._cover(target, case))
            except Error as error:
                faults.append((case, error))
        if len(self._served) == count:
            raise faults[0][1]
        self.left_out += [f"{self._described(case)}: {error.message}" for case, error in faults]

    def _cases(self, wanted: Sequence[Shape]) -> Iterator[_Case]:
        for feed, planner in self.planners.items():
            shapes = [wanted[index] for index in feed]
            places = [x for x in planner.policy.keyed_by_item if not shapes[x]][:_MOST_FLAGS]
            for values in itertools.product((False, True), repeat=len(places)):
                yield _Case(feed, shapes, dict(zip(places, values)))

    def _cover(self, target: Target, case: _Case) -> _Case:
        feed, shapes, flags = case
        ports = [self.interface.taken[index] for index in feed]
        coverage = Coverage(self.planners[feed], target, ports, shapes, flags)
        self.variants[target] += [(feed, variant) for variant in coverage.variants]
        return case._replace(shapes=coverage.served)

    def descriptions(self) -> list[str]:
        """What it takes, in one line for each case. A flag shows its value if the other fails."""
        lines = []
        for case in self._served:
            fixed = {
                place: value
                for place, value in case.flags.items()
                if case._replace(flags={**case.flags, place: not value}) not in self._served
            }
            lines.append(self._described(case._replace(flags=fixed)))
        return list(dict.fromkeys(lines))

    def _described(self, case: _Case) -> str:
        parts = []
        for place, (index, shape) in enumerate(zip(case.feed, case.shapes)):
            port = self.interface.taken[index]
            value = f" = {str(case.flags[place]).lower()}" if place in case.flags else ""
            parts.append(f"{port.key!r}: {port.dtype.name}{describe(shape)}{value}")
        return ", ".join(parts) or "no inputs"


def share_state(signatures: Sequence[Signature], targets: Sequence[Target]) -> None:
    """Plans again those that took a variable for a weight, though the library writes it."""
    variants = {x: [v for own in x.variants.values() for _, v in own] for x in signatures}
    state = {cell for own in variants.values() for variant in own for cell in variant.written}
    for signature, own in variants.items():
        if any(state & x.executable.cell_shapes.keys() - x.written for x in own):
            for planner in signature.planners.values():
                planner.state = state
            signature.plan(targets)
