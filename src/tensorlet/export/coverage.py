"""Finds variants for all the shapes that are wanted.

An executable with open lengths serves only those that pass its guards. So every shape in the ranges
is tried against the guards, and one that no variant takes gets a new one. Where the user gives no
range, it grows for as long as the model takes the shapes and a few variants serve them.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from tensorlet.core.errors import (
    Error,
    InvalidArgumentError,
    InvalidValueError,
    ResourceExhaustedError,
)
from tensorlet.core.lengths import SHORTEST, StaysClosedError
from tensorlet.core.registry import NUMPY_FAULTS
from tensorlet.core.spec import Array
from tensorlet.executable.target import Target
from tensorlet.export import formulas
from tensorlet.export.interface import Axis, Shape, describe
from tensorlet.export.variants import Flags, Planner, Variant
from tensorlet.inputs.ports import Port

MOST_VARIANTS = 256
MOST_SHAPES = 1 << 24
USUAL_BATCH, USUAL_LENGTH = 256, 1024
ONLY_BATCH, ONLY_LENGTH = 1 << 16, 1 << 20
"""How far a signature's only open length grows."""
_RARE_VARIANTS = 4
"""So many may be added for lengths beyond the usual ones, if the inputs are still small."""
_USUAL_VARIANTS = 64
_USUAL_SHAPES = 1 << 20
_VARIANTS_PER_DOUBLING = 12
"""More than these mean that each length takes its own."""
_EXAMPLES = (8, 64, 256, 1024, 16384, 65536, 2, 1)
_TYPICAL_LENGTH = 128
_FEWEST_LENGTHS = 8
_OPEN_FAULTS = (StaysClosedError, Error, *NUMPY_FAULTS)


class _Length(NamedTuple):
    axes: Sequence[tuple[int, int]]
    """The inputs and axes that have it."""
    bounds: tuple[int, int] | None
    name: str


class Coverage:
    def __init__(
        self,
        planner: Planner,
        target: Target,
        ports: Sequence[Port],
        wanted: Sequence[Shape],
        flags: Flags,
    ) -> None:
        self.variants: list[Variant] = []
        self.served = list(wanted)
        """With the bounds of each open axis. An axis without any takes all lengths."""
        self._planner, self._target, self._ports = planner, target, ports
        self._wanted, self._flags = wanted, flags
        self._lengths = _named_lengths(wanted)
        self._points: list[tuple[Sequence[int], list[int]]] = []
        """For each variant: its lengths, and which of them are open."""
        if self._lengths and planner.policy.is_irregular:
            ranks = [[None if isinstance(x, Axis) else x for x in shape] for shape in wanted]
            with suppress(Error):
                self.variants.append(planner.variant(target, ranks, flags))
                self.served = [tuple(Axis() if x is None else x for x in own) for own in ranks]
                return
        self._tie(self._example())
        self._cover(self._example())

    def _is_batch(self, length: _Length) -> bool:
        return all(axis == 0 and self._ports[i].layout == "dense" for i, axis in length.axes)

    def _shapes(self, lengths: Sequence[object]) -> list[tuple]:
        shapes: list[list] = [list(shape) for shape in self._wanted]
        for length, value in zip(self._lengths, lengths):
            for index, axis in length.axes:
                shapes[index][axis] = value
        return list(map(tuple, shapes))

    def _variant(self, point: Sequence[int], opened: Sequence[int] = ()) -> Variant:
        axes = [self._lengths[number].axes for number in opened]
        return self._planner.variant(self._target, self._shapes(point), self._flags, axes)

    def _is_valid(self, point: Sequence[int]) -> bool:
        try:
            self._variant(point)
        except Error:
            return False
        return True

    def _example(self) -> list[int]:
        """Lengths that the model takes."""
        faults: dict[tuple[int, ...], Error] = {}
        are_all_batches = all(map(self._is_batch, self._lengths))
        for example in _EXAMPLES:
            point = []
            for length in self._lengths:
                is_small = self._is_batch(length) and not are_all_batches
                low, high = length.bounds or (1, _EXAMPLES[0] if is_small else example)
                point.append(min(max(example, low), high))
            try:
                if tuple(point) not in faults:
                    self._variant(point)
                    return point
            except Error as error:
                faults[tuple(point)] = error
        # Host steps are the better answer, since the model has taken those lengths.
        fault = self._at(*min(faults.items(), key=lambda x: isinstance(x[1], InvalidArgumentError)))
        if isinstance(fault, InvalidArgumentError) and not all(x.bounds for x in self._lengths):
            fault.message += "\nThese lengths are a guess. Give the right ones with --shape."
        raise fault

    def _at(self, point: Sequence[int], error: Error) -> Error:
        if not self._lengths:
            return error
        shapes = zip(self._ports, self._shapes(point))
        return error.within(f"for {', '.join(f'{x.key!r} of {describe(y)}' for x, y in shapes)}")

    def _tie(self, example: Sequence[int]) -> None:
        """Joins the lengths that the graph needs equal, and then the inputs' batches."""
        lengths, pairs = self._lengths, []
        opened = [number for number, value in enumerate(example) if value >= SHORTEST]
        if len(opened) > 1 and not all(map(self._is_batch, lengths)):
            with suppress(*_OPEN_FAULTS):
                found = self._variant(example, opened).executable.formulas
                assert found is not None
                pairs = [(opened[i], opened[j]) for i, j in formulas.equal_lengths(found)]
        lengths = _joined(lengths, pairs)
        batches = [i for i, x in enumerate(lengths) if self._is_batch(x) and not x.name]
        if len({lengths[number].bounds for number in batches} - {None}) < 2:
            lengths = _joined(lengths, [(batches[0], number) for number in batches])
        self._lengths = lengths

    def _cover(self, example: Sequence[int]) -> None:
        lengths = self._lengths
        given = [x.bounds for x in lengths if x.bounds]
        if np.prod([high - low + 1.0 for low, high in given]) > MOST_SHAPES:
            raise ResourceExhaustedError(f"the ranges hold more than {MOST_SHAPES:,} shapes")
        lows = list(example)
        for number, length in enumerate(lengths):
            lows[number] = length.bounds[0] if length.bounds else self._shortest(lows, number)
        highs = list(lows)
        self._add(lows, is_needed=True)
        for number in sorted(
            range(len(lengths)), key=lambda i: (not lengths[i].bounds, self._is_batch(lengths[i]))
        ):
            highs[number] = self._grown(lows, highs, number)
        self.served = self._shapes(
            [
                low if low == high else Axis((low, high), self._name(number))
                for number, (low, high) in enumerate(zip(lows, highs))
            ]
        )

    def _name(self, number: int) -> str:
        """Only for a length that several axes have."""
        length = self._lengths[number]
        if length.name or len(length.axes) == 1:
            return length.name
        taken, name = {x.name for x in self._lengths}, f"n{number}"
        while name in taken:
            name += "_"
        return name

    def _shortest(self, point: Sequence[int], number: int) -> int:
        def is_valid(value: int) -> bool:
            return self._is_valid([*point[:number], value, *point[number + 1 :]])

        too_short, enough = (0, 1) if point[number] == 1 or is_valid(1) else (1, point[number])
        while enough - too_short > 1:
            middle = (too_short + enough) // 2
            too_short, enough = (too_short, middle) if is_valid(middle) else (middle, enough)
        return enough

    def _grown(self, lows: Sequence[int], highs: Sequence[int], number: int) -> int:
        """Serves more of one length, along with what the others have so far. Gives its last."""
        length, low = self._lengths[number], lows[number]
        is_batch = self._is_batch(length)
        usual = max(USUAL_BATCH if is_batch else USUAL_LENGTH, 8 * low)
        if length.bounds:
            goal = length.bounds[1]
        elif len(self._lengths) == 1:
            has_rows = is_batch and any(len(self._wanted[index]) > 1 for index, _ in length.axes)
            goal = max(ONLY_BATCH if has_rows else ONLY_LENGTH, usual)
        else:
            others = int(np.prod([high - x + 1 for x, high in zip(lows, highs)]))
            goal = min(usual, low + max(_USUAL_SHAPES // others, _FEWEST_LENGTHS))
        if not is_batch and low < _TYPICAL_LENGTH <= goal:
            # A variant makes some choices by its example, so that should not be a tiny one.
            with suppress(Error):
                self._add([*highs[:number], _TYPICAL_LENGTH, *highs[number + 1 :]])
        points = _box(lows, highs, number, goal)
        reached: list[int] = []
        tried = 0
        while True:
            for place in range(tried, len(self.variants)):
                points = points[~self._serves(place, points)]
            tried = len(self.variants)
            if not len(points):
                return goal
            point = points[0].tolist()
            reached.append(point[number])
            if length.bounds:
                self._add(point, is_needed=True)
                continue
            is_large = sum(map(math.prod, self._shapes(point))) > ONLY_LENGTH
            if sum(x > usual for x in reached) > (0 if is_large else _RARE_VARIANTS):
                return point[number] - 1
            is_costly = sum(2 * x > reached[-1] for x in reached) > _VARIANTS_PER_DOUBLING
            if not is_costly and tried < _USUAL_VARIANTS:
                with suppress(Error):
                    self._add(point)
                    continue
            is_closed = is_costly or point[number] - low < _FEWEST_LENGTHS
            if is_closed and not is_batch and point[number] <= usual:
                index, axis = length.axes[0]
                raise InvalidValueError(
                    f"axis {axis} of {self._ports[index].key!r} cannot stay open in this model."
                    " Give its length with --shape, once for each shape that is to run."
                )
            return point[number] - 1

    def _add(self, point: Sequence[int], *, is_needed: bool = False) -> None:
        if len(self.variants) >= MOST_VARIANTS:
            raise ResourceExhaustedError(
                f"these shapes take more than {MOST_VARIANTS} executables. Give narrower ranges."
            )
        opened = [
            number
            for number, (length, value) in enumerate(zip(self._lengths, point))
            if value >= SHORTEST and length.bounds != (value, value)
        ]
        variant = None
        if opened:
            with suppress(*_OPEN_FAULTS):
                variant = self._variant(point, opened)
        if variant is None:
            try:
                variant, opened = self._variant(point), []
            except Error as error:
                raise self._at(point, error) if is_needed else error from None
        self.variants.append(variant)
        self._points.append((point, opened))

    def _serves(self, place: int, points: Array) -> Array:
        own, opened = self._points[place]
        closed = [number for number in range(len(own)) if number not in opened]
        serves = (points[:, closed] == [own[number] for number in closed]).all(axis=1)
        if (found := self.variants[place].executable.formulas) is not None:
            serves[serves] = formulas.passing(found, points[serves][:, opened].astype(np.int64))
        # Its own lengths pass its guards. Saying so here makes sure that the search ends.
        return serves | (points == own).all(axis=1)


def _box(lows: Sequence[int], highs: Sequence[int], number: int, goal: int) -> Array:
    """By rising values of one length, and then with the largest of the others first."""
    ranges = [np.arange(high, low - 1, -1, dtype=np.int32) for low, high in zip(lows, highs)]
    ranges[number] = np.arange(lows[number] + 1, goal + 1, dtype=np.int32)
    points = np.stack(np.meshgrid(*ranges, indexing="ij", copy=False), axis=-1)
    return np.moveaxis(points, number, 0).reshape(-1, len(lows))


def _named_lengths(wanted: Sequence[Shape]) -> list[_Length]:
    lengths = [
        _Length([(index, axis)], dim.bounds, dim.name)
        for index, shape in enumerate(wanted)
        for axis, dim in enumerate(shape)
        if isinstance(dim, Axis)
    ]
    first = {length.name: number for number, length in reversed(list(enumerate(lengths)))}
    return _joined(lengths, [(first[x.name], i) for i, x in enumerate(lengths) if x.name])


def _joined(lengths: Sequence[_Length], pairs: Sequence[tuple[int, int]]) -> list[_Length]:
    groups = list(range(len(lengths)))
    for i, j in pairs:
        kept, dropped = sorted((groups[i], groups[j]))
        groups = [kept if group == dropped else group for group in groups]
    joined = []
    for group in sorted(set(groups)):
        members = [length for length, own in zip(lengths, groups) if own == group]
        given = {length.bounds for length in members if length.bounds}
        if len(given) > 1:
            spelled = " and ".join(str(Axis(bounds)) for bounds in sorted(given))
            raise InvalidValueError(f"one length cannot have the ranges {spelled}")
        axes = [axis for length in members for axis in length.axes]
        joined.append(_Length(axes, next(iter(given), None), max(x.name for x in members)))
    return joined
