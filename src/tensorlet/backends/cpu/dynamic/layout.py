"""Lays a script out as a frame of words."""

from collections.abc import Sequence
from itertools import chain

from tensorlet.backends.cpu.codegen import jit
from tensorlet.backends.cpu.dynamic.script import Call, Operand, Script
from tensorlet.backends.cpu.kernels.dynamic.routine import CallDriver
from tensorlet.core.spec import Array
from tensorlet.executable.frames import CALL_HEADER, State
from tensorlet.executable.schema import Frame, ObjectCode
from tensorlet.executable.target import Target


def lay_out(script: Script, target: Target) -> Frame:
    layout = _Layout(target)
    places = layout.places
    arguments, targets = map(layout.add_objects, (script.arguments, script.targets))
    slots = layout.add_outputs(script.slots())
    for x in chain.from_iterable(call.inputs for call in (*script.calls, *script.writes)):
        if x not in places:
            layout.add_constant(x)
    first_call, first_write = map(layout.add_calls, (script.calls, script.writes))
    return Frame(
        layout.words,
        layout.references,
        layout.relocations,
        layout.constants,
        arguments=arguments,
        strings=script.strings,
        targets=targets,
        slots=slots,
        first_call=first_call,
        first_write=first_write,
        results=[(slice(places[y] + 1, places[y] + 1 + y.rank), y.dtype) for y in script.results],
        driver=jit.compiled(CallDriver(), target),
    )


class _Layout:
    def __init__(self, target: Target) -> None:
        self._target = target
        self.words = [0] * len(State)
        self.references: list[int] = []
        self.relocations: list[tuple[int, ObjectCode]] = []
        self.constants: list[tuple[int, Array]] = []
        self.places: dict[Operand, int] = {}

    def add_objects(self, operands: Sequence[Operand]) -> slice:
        start = len(self.words)
        self.places.update({x: place for place, x in enumerate(operands, start)})
        self.words += [0] * len(operands)
        return slice(start, len(self.words))

    def add_outputs(self, slots: dict[Operand, int]) -> slice:
        """Adds the slots, which it returns, and a descriptor for each output."""
        start = len(self.words)
        self.words += [0, 0] * (max(slots.values(), default=-1) + 1)
        stop = len(self.words)
        for y, slot in slots.items():
            self._add_reference(start + 2 * slot)
            self.places[y] = len(self.words)
            self.words += [0] * (1 + y.rank)
        return slice(start, stop)

    def add_constant(self, x: Operand) -> None:
        assert x.value is not None
        self.places[x] = len(self.words)
        self.constants.append((len(self.words), x.value))
        self.words += [0, *x.value.shape]

    def add_calls(self, calls: Sequence[Call]) -> int:
        """Gives the place of the first."""
        start = len(self.words)
        for routine, inputs, outputs in calls:
            self.relocations.append((len(self.words) + 1, jit.compiled(routine, self._target)))
            self.words += [CALL_HEADER + len(inputs) + len(outputs), 0]
            for place in (0, *(self.places[x] for x in (*outputs, *inputs))):
                self._add_reference(place)
        self.words.append(0)
        return start

    def _add_reference(self, place: int) -> None:
        self.references.append(len(self.words))
        self.words.append(place)
