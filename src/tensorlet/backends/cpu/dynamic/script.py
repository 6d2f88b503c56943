"""A script: the kernel calls of a dynamic region, before any code or memory exists."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorlet.backends.cpu.kernels.dynamic import crossing
from tensorlet.backends.cpu.kernels.dynamic.routine import Form, Routine
from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType
from tensorlet.core.spec import Array

_OBJECT = Form(dtypes.int64, 0)


class Operand:
    """A tensor that the calls pass among themselves."""

    def __init__(self, form: Form, value: Array | None = None) -> None:
        self.form = form
        self.dtype, self.rank = form
        self.value = value
        self.base: Operand | None = None
        """The operand of which it may be a view."""


class Call(NamedTuple):
    routine: Routine
    inputs: Sequence[Operand]
    outputs: Sequence[Operand]


class Script:
    def __init__(self) -> None:
        self.calls: list[Call] = []
        self.arguments: list[Operand] = []
        """One for each array that a run takes; it stands for the array's object."""
        self.strings: list[int] = []
        """Which of those arrays hold Python's `bytes`."""
        self.results: list[Operand] = []
        self.targets: list[Operand] = []
        """One for each array that takes a result."""
        self.writes: list[Call] = []
        """The calls that fill those arrays."""

    def constant(self, value: Any, dtype: DType = dtypes.int64) -> Operand:
        array = np.array(value, dtype.dtype)
        return Operand(Form(dtype, array.ndim), array)

    def argument(self, form: Form, *, as_pairs: bool = False) -> Operand:
        """With `as_pairs`, a vector of strings comes as rows of an address and a length."""
        array = Operand(_OBJECT)
        self.arguments.append(array)
        if form.dtype is not dtypes.string:
            return self.view(crossing.read_array, [array], form)
        if as_pairs:
            pairs = self.view(crossing.read_array, [array], Form(dtypes.int64, 2))
            return self.view(crossing.as_strings, [pairs], form)
        self.strings.append(len(self.arguments) - 1)
        objects = self.view(crossing.read_array, [array], Form(dtypes.int64, form.rank))
        return self.one(crossing.read_strings, [objects], form)

    def result(self, x: Operand) -> None:
        if x.dtype is dtypes.string:
            self.call(crossing.check_string_bytes, [x], [])
        array = Operand(_OBJECT)
        self.results.append(x)
        self.targets.append(array)
        routine = Routine(crossing.write_array, (x.form, _OBJECT), ())
        self.writes.append(Call(routine, [x, array], []))

    def call(
        self,
        body: Callable[..., None],
        inputs: Sequence[Operand],
        forms: Sequence[Form],
        **options: Any,
    ) -> list[Operand]:
        """Any number of inputs of one form share a kernel if `repeats` is among the options."""
        repeats = options.pop("repeats", False)
        taken = tuple(x.form for x in (inputs[:1] if repeats else inputs))
        routine = Routine(body, taken, tuple(forms), tuple(options.items()), repeats)
        outputs = [Operand(form) for form in forms]
        self.calls.append(Call(routine, inputs, outputs))
        return outputs

    def one(
        self, body: Callable[..., None], inputs: Sequence[Operand], form: Form, **options: Any
    ) -> Operand:
        return self.call(body, inputs, [form], **options)[0]

    def view(
        self, body: Callable[..., None], inputs: Sequence[Operand], form: Form, **options: Any
    ) -> Operand:
        """Like `one`, for a kernel whose result may share the memory of its first input."""
        result = self.one(body, inputs, form, **options)
        result.base = inputs[0]
        return result

    def slots(self) -> dict[Operand, int]:
        """The slot of each output. One is taken again once no call reads what it holds."""
        last_use = dict.fromkeys(self.results, len(self.calls))
        for number, call in reversed(list(enumerate(self.calls))):
            for x in (*call.outputs, *call.inputs):
                last_use.setdefault(x, number)
            for y in call.outputs:
                if y.base is not None:
                    last_use[y.base] = max(last_use[y.base], last_use[y])
        slots: dict[Operand, int] = {}
        free: list[int] = []
        expiring: dict[int, list[int]] = {}
        count = 0
        for number, call in enumerate(self.calls):
            for y in call.outputs:
                slots[y] = free.pop() if free else count
                count = max(count, slots[y] + 1)
                expiring.setdefault(last_use[y], []).append(slots[y])
            free += expiring.pop(number, ())
        return slots
